"""Whole runs in the simulator, behind the stand-in controllers, and how they end."""

import runpy
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from desk import IMAGE, Desk, Puppet
from stand_ins import robot, write_policy

from t2rd_core.control.controller import Controller
from t2rd_core.errors import InputError
from t2rd_core.runtime.outcome import Refusal
from t2rd_core.runtime.policy import PolicyOutput
from t2rd_sim.arms import panda
from t2rd_sim.as_node import Setup, largest_step_back_m, run_episode_as_node
from t2rd_sim.cell.cell import Cell
from t2rd_sim.driven_arm import CYCLE_S, DrivenArm
from t2rd_sim.env import CellEnv
from t2rd_sim.randomisation.appearance import CameraError
from t2rd_sim.rendering.camera import pinhole_with
from t2rd_sim.tasks import load_task

EXAMPLES = Path(__file__).parents[2] / "examples"
ASKEW = CameraError((0.02, 0.03, -0.01), (0.02, -0.02, 0.03), 1.5)  # as well as people manage


class BlindEnv(CellEnv):
    """Saves drawing images that no one looks at."""

    def observe(self):
        return IMAGE, {"peak_force_n": 0.0}


@cache
def blind_env(task):
    return BlindEnv(task, "plain", image_size_px=len(IMAGE))


class Seer(Puppet):
    """The expert, with the true keypoints: 5 mm of noise, and now and then a frame of nonsense."""

    def __init__(self, folder, task):
        super().__init__(folder, task, sees=True)
        self.env, self.answer, self._rng = blind_env(task), self._see, np.random.default_rng(0)
        self.camera, self.confidence, self.aside_m = ASKEW, [0.9, 0.9], np.zeros(3)

    def run(self, seed=1, setup=None, at_s=0.0, **changes):
        """The `changes` to this policy's attributes come about at `at_s`."""

        def change(_, run_s):
            vars(self).update(changes if run_s >= at_s else {})

        return run_episode_as_node(self, self.env, seed, setup, change)

    def _see(self):
        cell, rng = self.env.cell, self._rng
        points_m = cell.landmarks_m() + rng.normal(0, 0.005 / 2**0.5, cell.landmarks_m().shape)
        keypoints = pinhole_with(cell, self.camera).project(points_m)
        action = self._act(cell)
        if rng.random() < 0.04:
            return PolicyOutput(action, rng.uniform(-1, 1, keypoints.shape), rng.random(2))
        return PolicyOutput(action, keypoints, np.array(self.confidence))

    def _act(self, cell):
        waypoint_m = cell.task.waypoint_m(cell.offset_m - self.aside_m)
        return cell.action_towards(cell.goal_position_m + self.aside_m + waypoint_m)


@pytest.mark.parametrize("task", ["reach", "peg"])
@pytest.mark.parametrize("output", ["trajectory", "pose", "twist"])
def test_each_output_arrives_under_its_controllers_defaults(tmp_path, task, output):
    setup = Setup({"output": output}, lag_s=0.03, joint_rate_hz=25)
    episode = Seer(tmp_path, task).run(setup=setup)
    assert episode.success and episode.outcome == "arrived", episode.reason
    assert episode.step_back_m < 0.001 and "struck" not in episode.reason


@pytest.mark.parametrize("task", ["reach", "peg"])
@pytest.mark.parametrize(("aside_m", "outcome"), [(0.0, "arrived"), (-0.085, "stalled")])
def test_rest_at_the_goal_is_told_from_rest_beside_it(tmp_path, task, aside_m, outcome):
    episode = Seer(tmp_path, task).run(aside_m=np.array([aside_m, 0, 0]))
    assert (episode.outcome, episode.success) == (outcome, outcome == "arrived")


@pytest.mark.parametrize(
    ("moved_s", "outcome"), [(0.6, "arrived"), (0.0, "object_lost"), (99, "stalled")]
)
def test_the_own_task_of_the_docs_arrives_if_the_run_moved_its_puck(tmp_path, moved_s, outcome):
    page = (Path(__file__).parents[2] / "docs/guides/extending.md").read_text()
    (path := tmp_path / "push.py").write_text(page.split("```python")[1].split("```")[0])

    class Still(Seer):
        def _act(self, cell):
            return np.zeros(2)

    def push(env, run_s):
        if run_s >= moved_s:
            env.cell.data.joint("puck").qpos[:2] = env.cell.goal_position_m[:2]
            env.cell.advance(0.005)

    policy = Still(tmp_path, load_task(path))
    episode = run_episode_as_node(policy, policy.env, 1, before_image=push)
    assert (episode.outcome, episode.success) == (outcome, outcome != "stalled"), episode.reason


def test_a_peg_that_hovers_over_the_box_has_not_arrived(tmp_path):
    episode = Seer(tmp_path, "peg").run(aside_m=np.array([0, 0, 0.075]))
    assert (episode.outcome, episode.success) == ("stalled", False)


@pytest.mark.parametrize(
    ("changes", "outcome"),
    [
        ({"confidence": [0.9, 0.1]}, "goal_lost"),
        ({"confidence": [0.1, 0.9]}, "tool_lost"),
        ({"camera": replace(ASKEW, turn_rad=(0.02, -0.25, 0.03))}, "camera_moved"),
    ],
)
@pytest.mark.parametrize("at_s", [0.0, 0.4])
def test_a_policy_that_does_not_see_is_not_followed(tmp_path, changes, outcome, at_s):
    episode = Seer(tmp_path, "reach").run(at_s=at_s, **changes)
    assert episode.outcome == outcome and episode.duration_s < 1.4
    assert episode.travel_m < 0.001 if at_s == 0 else 0.03 < episode.travel_m < 0.2


def test_a_bump_that_leaves_the_camera_within_its_allowance_still_stops_the_run(tmp_path):
    bumped = replace(ASKEW, shift_m=(0.02, -0.06, -0.01))
    assert Seer(tmp_path, "reach").run(camera=bumped).outcome == "arrived"
    episode = Seer(tmp_path, "reach").run(at_s=0.4, camera=bumped)
    assert episode.outcome == "camera_moved" and "shifted" in episode.reason


def test_a_policy_without_confidence_never_claims_to_have_arrived(tmp_path):
    desk = Desk(tmp_path)
    desk.drive((0, 0, 0), 1.5)
    assert desk.outcome == "stalled" and "cannot tell" in desk.controller.outcome.reason


@pytest.mark.parametrize(
    ("task", "aside_m", "arrival", "outcome"),
    [("reach", 0, 0.9, "arrived"), ("reach", 0, 0.3, "stalled"), ("peg", 0.075, 0.9, "stalled")],
)
def test_a_policy_with_no_labels_arrives_by_its_own_word_unless_the_joints_deny_it(
    tmp_path, task, aside_m, arrival, outcome
):
    seer, sure = Seer(tmp_path, task), np.array([0.9, 0.9])
    seer.answer = lambda: PolicyOutput(seer._act(seer.env.cell), None, sure, arrival=[arrival])
    assert seer.run(aside_m=np.array([0, 0, aside_m])).outcome == outcome


def test_humbles_servo_makes_a_third_of_a_twist_and_is_refused(tmp_path):
    arm = DrivenArm(Cell("reach"), "humble", "speed_units", lag_s=0.03)
    arm.active, start_m = arm.controllers["twist"], arm.cell.tool_position_m
    for now_s in np.arange(100) * CYCLE_S:
        arm.active.accept(np.array([0.1, 0, 0, 0, 0, 0]), now_s, now_s)
        arm.cycle(now_s + CYCLE_S)
    assert 0.01 < arm.cell.tool_position_m[0] - start_m[0] < 0.035
    episode = Seer(tmp_path, "reach").run(setup=Setup({"output": "twist"}, servo="humble"))
    assert episode.outcome == "controller" and "output: trajectory" in episode.reason
    assert episode.travel_m < 0.001


def test_single_trajectory_points_make_the_set_point_step_back():
    """Which is why the node sends two."""
    arm, path_m = DrivenArm(Cell("reach"), lag_s=0.03), []
    arm.active, start_rad = arm.controllers["trajectory"], arm.cell.joint_positions_rad
    for cycle, now_s in enumerate(np.arange(50) * CYCLE_S):
        if cycle % 2 == 0:
            point_rad = start_rad + 0.5 * now_s * np.eye(7)[:1]
            arm.active.accept(
                np.array([now_s + 0.04]), point_rad, now_s, arm.cell.joint_positions_rad
            )
        arm.cycle(now_s + CYCLE_S)
        path_m.append(arm.set_point_m)
    assert largest_step_back_m(np.array(path_m)) > 0.001


def test_homing_over_twists_turns_about_the_tool(tmp_path):
    cell = Cell("peg")
    cell.pose_joints(cell.joint_positions_rad + 0.4 * np.eye(7)[5])
    arm, policy = DrivenArm(cell), write_policy(tmp_path / "peg.onnx", "peg")
    controller = Controller(policy, "sim", arm.urdf, max_lag_m=0.02)
    controller.suit_controller(arm.parameters)
    controller.home(0.0, wait=True)
    now_s = 0.0
    while controller.is_busy:
        if command := controller.step(now_s, joints_rad=cell.joint_positions_rad):
            arm.send("twist", command, now_s)
        arm.cycle(now_s := now_s + CYCLE_S)
    assert controller.state == "disabled: at the start pose"


@pytest.mark.parametrize(
    ("output", "parameters", "remedy"),
    [
        ("pose", {"robot_base_link": "world"}, "robot_base_link, world; set that to.*panda_link0"),
        ("pose", {"end_effector_link": "panda_link5"}, "set it to panda_link8"),
        (
            "twist",
            {
                "moveit_servo.command_in_type": "speed_units",
                "moveit_servo.command_out_type": "std_msgs/Float64MultiArray",
            },
            "command_out_type.*trajectory_msgs/JointTrajectory",
        ),
    ],
)
def test_a_controllers_setting_that_cannot_work_is_named(tmp_path, output, parameters, remedy):
    desk = Desk(tmp_path, output)
    desk.controller.suit_controller(parameters)
    with pytest.raises(Refusal, match=remedy):
        desk.controller.enable(desk.now_s)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"arm": "sim", "urdf": "absent.urdf"}, "cannot read the URDF absent.urdf"),
        ({"urdf": panda.urdf()}, "without an arm"),
        ({"max_run": 3}, "did you mean max_run_s"),
        ({"arm": "sim", "speed_scale": 2}, "speed_scale is 2"),
    ],
)
def test_a_bad_argument_is_named(tmp_path, arguments, cause):
    with pytest.raises(InputError, match=cause):
        Controller(write_policy(tmp_path / "tiny.onnx"), **arguments)


def test_an_image_buffer_may_be_reused_but_must_be_rgb(tmp_path):
    controller = Controller(write_policy(tmp_path / "tiny.onnx"))
    controller.enable(0.0)
    buffer = np.full((48, 64, 3), 200, np.uint8)
    for tick in range(50):
        buffer[0, 0] = tick
        command = controller.step(tick / 50, buffer)
    assert command.linear_m_s[0] > 0.1
    for tick in range(50, 80):
        controller.step(tick / 50, buffer / 255)
    assert controller.outcome.name == "no_image" and "uint8 RGB" in controller.outcome.reason


def test_the_example_drives_the_simulator(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["simulated_arm.py"])
    runpy.run_path(str(EXAMPLES / "simulated_arm.py"), run_name="__main__")
    assert "at the goal: True" in capsys.readouterr().out


def test_the_pick_example_puts_the_cube_into_the_bowl(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["pick_and_place.py"])
    runpy.run_path(str(EXAMPLES / "pick_and_place.py"), run_name="__main__")
    outcome, truth = capsys.readouterr().out.splitlines()
    assert outcome.startswith("arrived") and truth == "Really in the bowl: True"


def test_a_policy_with_a_gripper_is_refused_by_name(tmp_path):
    policy = Puppet(tmp_path)
    policy.info = replace(policy.info, robot=replace(robot(), extra_actions=("gripper",)))
    with pytest.raises(InputError, match="also needs gripper"):
        Controller(policy)
