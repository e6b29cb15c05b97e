"""Runs on the MuJoCo arm in simulated time, with no ROS."""

import numpy as np
import pytest
from stand_ins import robot

from t2rd_core.arms.joints import JointTracker
from t2rd_core.arms.settings import kinematics_of, load_arm
from t2rd_core.control.supervisor import Mode, Refusal, Rules, Supervisor
from t2rd_core.geometry.pose import Pose
from t2rd_core.motion.arm_motion import ArmMotion
from t2rd_core.motion.contact_zone import ContactZone
from t2rd_core.motion.force import ForceGuard
from t2rd_core.motion.free_motion import FreeMotion
from t2rd_core.motion.homing import HOME_SPEED_M_S
from t2rd_core.runtime import safety
from t2rd_core.runtime.limits import TICK_S
from t2rd_sim.arms import panda
from t2rd_sim.cell.cell import Cell

every_output = pytest.mark.parametrize("output", ["twist", "trajectory", "pose"])


class Bench:
    def __init__(self, output="trajectory", task="reach", rules=None, urdf=None, **settings):
        self.cell, self.output = Cell(task), output
        arm = load_arm("sim", robot(task), {"output": output, **settings})
        self.kinematics = kinematics_of(arm, urdf or panda.urdf())
        self.joints = JointTracker(arm.joint_names)
        zone, force = ContactZone(robot(task)), ForceGuard(15, is_required=False)
        motion = ArmMotion(arm, robot(task), self.kinematics, self.joints, zone)
        self.supervisor = Supervisor(robot(task), motion, rules or Rules(), arm.speed_scale, force)
        self.now_s = self.clock_s = 100.0
        self.servo_share = 1.0
        self.path_m = []
        self.run(0.1)

    @property
    def pose(self):
        return self.kinematics.tool_pose(self.cell.joint_positions_rad)

    def enable(self):
        self.supervisor.enable(self.now_s)
        return self

    def run(self, duration_s, desired_m_s=(0, 0, 0), images=True, clock_step_s=TICK_S):
        commands = []
        for _ in range(round(duration_s / TICK_S)):
            self.now_s += TICK_S
            self.clock_s += clock_step_s
            self.joints.update(panda.JOINT_NAMES, self.cell.joint_positions_rad, self.now_s)
            if images:
                self.supervisor.readings.note_decision(
                    np.array(desired_m_s, float), self.now_s, 0.0
                )
            if command := self.supervisor.tick(self.now_s, self.clock_s):
                commands.append(command)
                self._obey(command)
            self.cell.advance(TICK_S)
            self.path_m.append(self.cell.tool_position_m)
        return commands

    def _obey(self, command):
        targets_rad = self.cell.data.ctrl.copy()
        if self.output == "trajectory":
            return self.cell.set_joint_targets(command.joints_rad)
        goal = command.flange.shifted(self.kinematics.tool_offset_m)
        if self.output == "twist":
            step = np.append(command.linear_m_s, command.angular_rad_s) * TICK_S
            goal = self.kinematics.tool_pose(targets_rad).moved(step * self.servo_share)
        step_rad = self.kinematics.joint_step_rad(targets_rad, goal)
        return self.cell.set_joint_targets(targets_rad + step_rad)


def velocities_m_s(commands):
    return np.array([command.linear_m_s for command in commands])


def test_nothing_is_commanded_until_enabled():
    bench = Bench()
    bench.supervisor.disable("on request")
    assert bench.run(1, (0.2, 0, 0)) == []


@every_output
def test_speed_and_acceleration_are_limited_from_the_first_tick(output):
    bench = Bench(output, speed_scale=0.5).enable()
    sent = velocities_m_s(bench.run(0.5, (0.25, 0.25, 0)) + bench.run(0.5, (-0.25, -0.25, 0)))
    assert np.abs(sent).max() == pytest.approx(0.125)
    changes = np.diff(sent, axis=0, prepend=0)
    assert np.abs(changes).max() == pytest.approx(robot().max_acceleration_m_s2 * TICK_S)


@every_output
def test_reach_keeps_its_height_its_orientation_and_the_workspace(output):
    bench = Bench(output)
    start = bench.enable().pose
    bench.run(4, (0.25, -0.25, 0))
    corner_m = [robot().workspace_max_m[0], robot().workspace_min_m[1], start.position_m[2]]
    np.testing.assert_allclose(bench.pose.step_to(Pose(corner_m, start.rotation)), 0, atol=0.003)
    assert np.max(bench.path_m, axis=0)[0] < corner_m[0] + 0.001
    assert np.ptp(bench.path_m, axis=0)[2] < 0.003
    assert bench.supervisor.state == "finished: the policy has come to rest; disabled"


@every_output
def test_the_peg_stays_above_a_raised_table(output):
    bench = Bench(output, "peg", table_height_m=0.02, table_clearance_m=0.03).enable()
    bench.run(8, (0, 0, -0.25))
    assert np.min(bench.path_m, axis=0)[2] == pytest.approx(0.05, abs=0.002)


@pytest.mark.parametrize(("share", "mode"), [(0.9, Mode.RUNNING), (0.4, Mode.FAULT)])
def test_a_servo_that_takes_speeds_as_unitless_is_noticed(share, mode):
    bench = Bench("twist", max_lag_m=0.02, speed_scale=0.25).enable()
    bench.servo_share = share
    bench.run(4, (0.25, 0, 0))
    assert bench.supervisor.mode is mode


def test_a_blocked_tool_is_noticed_however_gently_it_is_pushed():
    bench = Bench("twist", max_lag_m=0.02, speed_scale=0.1).enable()
    bench.servo_share = 0.0
    bench.run(4.5, (0.05, 0, 0))
    assert bench.supervisor.state.startswith("fault: lag")


@every_output
def test_a_joint_stops_short_of_its_limit_and_may_come_back(output):
    urdf = panda.urdf().replace('upper="2.8973"', 'upper="0.15"', 1)
    bench = Bench(output, urdf=urdf, speed_scale=0.25).enable()
    bench.run(3, (0, 0.25, 0))
    assert bench.supervisor.state.startswith("fault: joint_limit: panda_joint1")
    assert 0.08 < bench.cell.joint_positions_rad[0] < 0.11
    bench.run(0.1, (0, -0.25, 0))
    bench.enable().run(0.5, (0, -0.25, 0))
    assert bench.supervisor.mode is Mode.RUNNING


def test_slow_joints_slow_the_tool():
    bench = Bench(urdf=panda.urdf().replace('velocity="2.175"', 'velocity="0.2"')).enable()
    joints_rad = [command.joints_rad for command in bench.run(1, (0.25, 0, 0))]
    assert np.abs(np.diff(joints_rad, axis=0))[:, :4].max() == pytest.approx(0.1 * TICK_S)
    assert bench.supervisor.mode is Mode.RUNNING


@pytest.mark.parametrize("latch_faults", [True, False])
def test_a_fault_comes_on_time_and_is_latched(latch_faults):
    bench = Bench(rules=Rules(latch_faults=latch_faults)).enable()
    bench.run(0.2, (0.1, 0, 0))
    moving = velocities_m_s(bench.run(1, images=False))[:, 0] > 0
    assert moving.sum() == int(safety.IMAGE_TIMEOUT_S / TICK_S)
    with pytest.raises(Refusal, match="no_image"):
        bench.enable()
    assert bool(bench.run(0.2, (0.1, 0, 0))) != latch_faults
    assert bench.enable().run(0.1, (0.1, 0, 0))


def test_waiting_for_the_first_image_is_no_fault():
    supervisor = Supervisor(robot(), FreeMotion(robot()), Rules(), 1.0, ForceGuard(15, False))
    supervisor.enable(0.0)
    assert [supervisor.tick(time_s, time_s) for time_s in range(1, 100)] == [None] * 99
    assert supervisor.state == "waiting: for the first image"
    supervisor.readings.note_decision(np.array([0.1, 0, 0]), 100.0, 0.0)
    assert supervisor.tick(100.0, 100.0).linear_m_s[0] > 0


@pytest.mark.parametrize("clock_step_s", [0.0, -TICK_S])
def test_a_paused_or_backward_clock_causes_no_motion(clock_step_s):
    bench = Bench().enable()
    bench.run(0.2, (0.2, 0, 0))
    commands = bench.run(0.5, (0.2, 0, 0), clock_step_s=clock_step_s)
    assert commands and not velocities_m_s(commands).any()
    assert bench.supervisor.state.startswith("fault: clock")


def test_a_clock_that_leaps_forward_makes_no_leap():
    bench = Bench(speed_scale=0.25).enable()
    before = bench.run(0.2, (0.25, 0, 0))[-1]
    (after,) = bench.run(TICK_S, (0.25, 0, 0), clock_step_s=20.0)
    assert np.linalg.norm(after.flange.position_m - before.flange.position_m) < 0.01


def test_a_slow_run_is_not_taken_for_rest_but_ends_in_time():
    bench = Bench(rules=Rules(max_run_s=3), speed_scale=0.05).enable()
    bench.run(2.9, (0.02, 0, 0))
    assert bench.supervisor.mode is Mode.RUNNING
    bench.run(0.2, (0.02, 0, 0))
    assert bench.supervisor.state == "finished: max_run_s (3 s) is over; disabled"


def test_dithering_counts_as_rest():
    bench = Bench().enable()
    for sign in (1, -1) * 8:
        bench.run(0.1, (sign * 0.02, 0, 0))
    assert bench.supervisor.mode is Mode.FINISHED


@every_output
def test_home_lifts_the_peg_out_of_the_box_and_slowly_finds_the_start(output):
    bench = Bench(output, "peg")
    bench.cell.reset(np.array([0.55, 0.1, 0.02]), goal_xy_m=np.array([0.55, 0.1]))
    bench.run(0.1)
    bench.supervisor.home(bench.now_s)
    sent = velocities_m_s(bench.run(12, images=False))
    assert bench.supervisor.state == "disabled: at the start pose"
    assert np.linalg.norm(sent, axis=1).max() < HOME_SPEED_M_S * 1.2
    np.testing.assert_allclose(bench.pose.position_m, robot("peg").start_position_m, atol=0.006)
    assert all(np.allclose(at[:2], (0.55, 0.1), atol=0.002) for at in bench.path_m if at[2] < 0.09)


@every_output
@pytest.mark.parametrize(("joint", "turn_rad", "why"), [(1, -0.3, "z is"), (5, 0.22, "tilted")])
def test_enable_refuses_outside_the_trained_region_until_homed(output, joint, turn_rad, why):
    bench = Bench(output)
    bench.cell.data.qpos[joint] += turn_rad
    bench.cell.set_joint_targets(bench.cell.joint_positions_rad)
    bench.run(0.1)
    with pytest.raises(Refusal, match=f"outside the trained region.*{why}.*call ~/home"):
        bench.enable()
    bench.supervisor.home(bench.now_s)
    bench.run(20)
    assert bench.enable().supervisor.mode is Mode.RUNNING
    with pytest.raises(Refusal, match="disable it first"):
        bench.supervisor.home(bench.now_s)


def test_homing_that_gets_nowhere_ends_in_a_fault():
    bench = Bench(urdf=panda.urdf().replace('velocity="2.175"', 'velocity="0.001"'))
    bench.cell.reset(np.array([0.6, 0.2, 0.03]), goal_xy_m=np.zeros(2))
    bench.run(0.1)
    bench.supervisor.home(bench.now_s)
    bench.run(25, clock_step_s=0.1)
    assert bench.supervisor.state.startswith("fault: not_home")
