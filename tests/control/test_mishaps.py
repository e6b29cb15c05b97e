"""Ordinary mishaps in a lab, none of which may make the arm jump."""

import math

import numpy as np
import pytest
from desk import Desk, largest_step_m, places_m

from t2rd_core.control.supervisor import Mode
from t2rd_core.geometry.pose import Pose
from t2rd_core.motion.gate import Bounds, Gate, Place
from t2rd_core.motion.homing import HOME_JOINT_SPEED_RAD_S
from t2rd_core.runtime import safety
from t2rd_core.runtime.limits import TICK_S
from t2rd_core.runtime.outcome import Refusal
from t2rd_sim.arms import panda

positions = pytest.mark.parametrize("output", ["trajectory", "pose"])
FORWARD, FULL_STEP_M = (1, 0, 0), 0.25 * TICK_S + 1e-4


@positions
def test_a_stop_neither_steps_back_nor_goes_on(tmp_path, output):
    desk = Desk(tmp_path, output)
    last_m = places_m(desk.drive(FORWARD, 0.6))[-1]
    assert last_m[0] - desk.tool_m[0] > 0.005  # the arm trails
    desk.controller.disable()
    assert desk.outcome is None and desk.controller.is_busy
    stop_m = places_m(desk.run(1))
    assert len(stop_m) >= 3 and np.abs(stop_m - last_m).max() < 1e-6
    assert desk.outcome == "disabled"


@positions
@pytest.mark.parametrize("lasts_s", [TICK_S, 2.0])
def test_another_source_of_joint_states_gets_no_say(tmp_path, output, lasts_s):
    desk = Desk(tmp_path, output)
    desk.drive(FORWARD, 0.4)
    desk.readings = lambda joints_rad: [joints_rad, np.zeros(7)]
    assert desk.run(lasts_s) == []
    for request in (desk.controller.home, desk.controller.enable):
        with pytest.raises(Refusal, match="joint_jump.*second publisher"):
            request(desk.now_s)
    desk.readings = lambda joints_rad: [joints_rad]
    assert desk.run(0.5) == [] and desk.outcome == "joint_jump"
    assert desk.drive(FORWARD, 0.2) and largest_step_m(desk.sent) < FULL_STEP_M


@positions
@pytest.mark.parametrize(("pause_s", "joint"), [(3.0, 0), (0.15, 0), (0.15, 6)])
def test_an_arm_that_was_jogged_during_a_pause_is_left_where_it_is(
    tmp_path, output, pause_s, joint
):
    desk = Desk(tmp_path, output)
    desk.drive(FORWARD, 0.4)
    desk.now_s += pause_s
    desk.put(desk.joints_rad + 0.4 * np.eye(7)[joint])
    assert desk.run(1) == [] and desk.outcome == ("paused" if pause_s > 1 else "lag")


def test_a_joint_that_is_reported_wrapped_makes_no_turn(tmp_path):
    urdf = panda.urdf().replace("revolute", "continuous")
    desk = Desk(tmp_path, urdf=urdf, name="other", allow_other_arm=True)  # whose yaw may be any
    desk.put(np.append(desk.joints_rad[:6], math.pi - 0.05))
    desk.readings = lambda joints_rad: [(joints_rad + math.pi) % math.tau - math.pi]
    desk.run(0.5)
    for _ in range(2):
        desk.drive((0, 1, 0), 0.5)
        desk.controller.disable()
        desk.run(0.5)
        assert desk.outcome == "disabled"
    wrist_rad = [command.joints_rad[6] for _, _, command in desk.sent]
    assert wrist_rad[-1] > math.pi and np.abs(np.diff(wrist_rad)).max() < 0.02


def test_joint_states_that_are_stamped_late_are_refused(tmp_path):
    desk = Desk(tmp_path)
    desk.joint_age_s = 0.5
    desk.run(0.3)
    with pytest.raises(Refusal, match="late_joints.*0.50 s.*max_joint_age_s"):
        desk.controller.enable(desk.now_s)


def test_late_joint_states_with_fresh_stamps_cause_no_step(tmp_path):
    desk = Desk(tmp_path)
    desk.run(0.2)
    desk.readings = lambda _: [desk.history_rad[-25]]
    for _ in range(40):
        desk.put(desk.joints_rad + 0.005 * np.eye(7)[[0, 6]].sum(0))  # the hand keeps its yaw
        desk.tick()
    at_rest_m = desk.tool_m
    assert desk.drive(FORWARD, 0.4) == []
    assert desk.controller.state == "waiting: for the arm to stand still"
    assert math.dist(places_m(desk.run(0.6))[0], at_rest_m) < 0.001


def test_homing_near_a_singularity_is_slow_in_every_joint(tmp_path):
    desk = Desk(tmp_path)
    desk.put((0.3, 1.0, 0.2, -0.48, 0.1, 1.5, 0.8))  # the elbow is almost straight
    desk.run(0.5)
    desk.controller.home(desk.now_s)
    joints_rad = [command.joints_rad for _, _, command in desk.run(4)]
    fastest_rad_s = np.abs(np.diff(joints_rad, axis=0)).max() / TICK_S
    assert fastest_rad_s == pytest.approx(HOME_JOINT_SPEED_RAD_S)


def test_a_tip_below_the_table_may_home_but_not_run(tmp_path):
    desk = Desk(tmp_path, task="peg")
    goal = desk.kinematics.tool_pose(desk.joints_rad)
    goal = Pose(np.append(goal.position_m[:2], -0.004), goal.rotation)
    for _ in range(9):
        desk.put(desk.joints_rad + desk.kinematics.joint_step_rad(desk.joints_rad, goal))
    desk.run(0.5)
    with pytest.raises(Refusal, match="below the table.*tool_offset_m"):
        desk.controller.enable(desk.now_s)
    desk.controller.home(desk.now_s)
    assert np.diff(places_m(desk.run(1))[:, 2]).min() > 0


@positions
def test_sag_does_not_add_up(tmp_path, output):
    desk = Desk(tmp_path, output)
    desk.sag_rad[1] = 0.015
    desk.run(0.6)
    heights_m = [desk.tool_m[2]]
    for _ in range(12):
        desk.drive((0, 0, 0), 0.1)
        desk.controller.disable()
        desk.run(0.5)
        heights_m.append(desk.tool_m[2])
    assert heights_m[0] < 0.025 and min(heights_m) > heights_m[1] - 0.001
    assert largest_step_m(desk.sent) < 0.001


@positions
def test_a_blocked_tool_is_pushed_no_further_than_max_lag_and_then_eased_off(tmp_path, output):
    desk = Desk(tmp_path, output)
    desk.is_blocked = True
    leads_m = np.linalg.norm(places_m(desk.drive(FORWARD, 2)) - desk.tool_m, axis=1)
    assert desk.outcome == "lag" and 0.016 < leads_m.max() < 0.0201 and leads_m[-1] < 0.001
    assert largest_step_m(desk.sent) < FULL_STEP_M


@positions
def test_the_motion_after_a_lag_stop_starts_at_the_arm(tmp_path, output):
    desk = Desk(tmp_path, output, "peg")
    desk.drive((0, 0, -1), 12)
    desk.is_blocked = True  # as behind an inactive controller
    for _ in range(2):
        desk.controller.home(desk.now_s, wait=True)
        sent_m = places_m(desk.run(8))
        assert desk.outcome == "lag" and math.dist(sent_m[0], desk.tool_m) < 0.001


@pytest.mark.parametrize("sloppy", [False, True])
def test_noisy_joints_and_friction_are_not_taken_for_contact(tmp_path, sloppy):
    """A precise arm's encoders, or a hobby arm's with the setting for it."""
    desk = Desk(
        tmp_path, task="peg", speed_scale=0.25, **{"contact_lag_m": 0.015} if sloppy else {}
    )
    rng, noise_rad = np.random.default_rng(0), 1.5e-3 if sloppy else 5e-5
    desk.readings = lambda joints_rad: [joints_rad + rng.uniform(-noise_rad, noise_rad, 7)]
    for action in [(0.5, 0.3, -0.3), (-0.2, 0, -0.6), (0, -0.3, 0.5), (0.1, 0, -0.5)]:
        desk.drive(action, 2.5)
    desk.controller.disable()
    desk.run(1)
    assert desk.outcome == "disabled" and desk.controller.outcome.figures["contacts"] == 0


def test_a_wait_ends_and_the_arm_does_not_start_afterwards(tmp_path):
    desk = Desk(tmp_path, max_wait_s=1)
    desk.controller.await_controller(True)
    desk.drive(FORWARD, 1.1)
    assert desk.outcome == "timed_out" and desk.controller.mode is Mode.FAULT
    desk.controller.await_controller(False)
    assert desk.run(1) == []


def test_frames_that_are_seconds_late_stop_the_arm(tmp_path):
    desk = Desk(tmp_path)
    desk.drive(FORWARD, 0.2)
    desk.image_age_s = 2.0
    desk.run(0.5)
    assert desk.outcome == "late_image"


def test_a_rival_stops_the_run_but_two_may_take_turns(tmp_path):
    desk = Desk(tmp_path)
    hear = desk.controller.hear_command
    for command in ((1,), (2,), (2,), (2,)):  # another's run, and its stop
        hear(command, desk.now_s)
    desk.controller.enable(desk.now_s)
    desk.controller.competitors.note_sent((3,))
    hear((3,), desk.now_s)
    assert desk.run(0.1)
    hear((4,), desk.now_s)
    assert desk.run(0.1) == [] and desk.outcome == "other_commander"


@pytest.mark.parametrize(
    ("step_m", "step_rad", "reading_m", "cause"),
    [
        (0.01, 0, 0.01, "jump"),
        (0, 0.1, 0, "jump"),
        (math.nan, 0, 0, "jump"),
        (-0.004, 0, 0, "workspace"),
        (0, 0, 0.03, "lag"),
    ],
)
def test_the_gate_refuses(step_m, step_rad, reading_m, cause):
    def place(x_m, joint_rad=0.0):
        return Place(Pose(np.array([x_m, 0, 0]), np.eye(3)), np.full(7, joint_rad))

    gate, bounds = Gate(place(0), 0.02), Bounds(0.25, 1.0, np.zeros(3), np.ones(3))
    with pytest.raises(safety.Fault, match=cause):
        gate.admit(place(step_m, step_rad), place(reading_m), bounds, TICK_S)
    gate.admit(place(0.005, 0.02), place(0), bounds, TICK_S)
