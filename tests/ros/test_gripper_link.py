"""The gripper's goals over real actions and topics.

No wheel has control_msgs or franka_msgs, so the action here is test_msgs' Fibonacci, and the
payloads are built in mocks of control_msgs' goals.
"""

import json
import re
import sys
import time
from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from rclpy.action import ActionServer, CancelResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.serialization import deserialize_message, serialize_message
from rclpy.task import Future
from rig import wait_for
from sensor_msgs.msg import JointState
from stand_ins import robot
from test_msgs.action import Fibonacci

from t2rd_cli.main import main
from t2rd_core.arms.gripper_goals import Goal
from t2rd_core.arms.settings import load_arm
from t2rd_core.errors import InputError
from t2rd_ros.launch_plan import plan_launch
from t2rd_ros.links import gripper as gripper_link


def link_for(rig, kind, **keys):
    arm, jaws = load_arm("sim", robot("pick"), {"gripper": kind, **keys}), robot("pick").jaws
    return gripper_link.GripperLink(rig.node, arm, jaws, jaws.joint), jaws


class Hand:
    """An action server whose goals last until `finish`."""

    def __init__(self, rig):
        self.goals, self.cancels, self._ends = [], [], []
        self.is_finishing = False
        rig.node.create_timer(0.02, self._finish)
        ActionServer(
            rig.node,
            Fibonacci,
            "hand",
            self._execute,
            callback_group=ReentrantCallbackGroup(),
            cancel_callback=lambda handle: self.cancels.append(handle) or CancelResponse.ACCEPT,
        )

    async def _execute(self, handle):
        self.goals.append(handle.request.order)
        self._ends.append(end := Future())
        await end
        handle.abort()  # as ros2_control's do by default, on stalling
        return Fibonacci.Result()

    def _finish(self):
        while self.is_finishing and self._ends:
            self._ends.pop().set_result(None)


def goal_for(arm, joint, position, opens):
    return Goal("hand", "test_msgs/action/Fibonacci", {"order": int(opens)})


@pytest.mark.parametrize(("kind", "waits"), [("franka", True), ("gripper_command", False)])
def test_each_change_is_one_goal_and_a_stop_sends_nothing(rig, monkeypatch, kind, waits):
    monkeypatch.setattr(gripper_link, "goal_for", goal_for)
    monkeypatch.setattr(gripper_link, "STUCK_S", 600.0)
    link, jaws = link_for(rig, kind)
    assert link.missing == "hand"
    hand = Hand(rig)
    rig.node.create_timer(0.02, link.flush)
    wait_for(lambda: not link.missing, "the server")
    link.wanted = jaws.closed
    wait_for(lambda: hand.goals == [0], "the grasp")
    link.wanted = jaws.open
    if waits:  # and the run stops before the hand is free, so that goal must never leave
        time.sleep(0.3)
        link.wanted = None
    else:
        wait_for(lambda: hand.goals == [0, 1], "the opening")
    hand.is_finishing = True
    time.sleep(0.5)
    assert (hand.goals, hand.cancels) == ([0] if waits else [0, 1], [])
    link.wanted = jaws.closed
    wait_for(lambda: hand.goals[1:] and hand.goals[-1] == 0, "the next run's grasp")


@dataclass(slots=True)
class GripperCommand:
    """As a ROS message does, it refuses a field that it does not have."""

    position: float = 0.0
    max_effort: float = 0.0


@dataclass(slots=True)
class GripperCommandGoal:
    command: GripperCommand = field(default_factory=GripperCommand)


@dataclass(slots=True)
class ParallelGripperCommandGoal:
    command: JointState = field(default_factory=JointState)


def sent_commands(rig, monkeypatch, kind):
    """The commands that close and then open the gripper, and its jaws."""
    actions = SimpleNamespace(
        GripperCommand=SimpleNamespace(Goal=GripperCommandGoal),
        ParallelGripperCommand=SimpleNamespace(Goal=ParallelGripperCommandGoal),
    )
    monkeypatch.setitem(sys.modules, "control_msgs.action", actions)
    monkeypatch.setattr(gripper_link, "ActionClient", client := Mock())
    link, jaws = link_for(rig, kind, gripper_topic="/hand/gripper_cmd", gripper_effort=25)
    for position in (jaws.closed, jaws.open):
        link.wanted = position
        link.flush()
    assert client.call_args.args[2] == "/hand/gripper_cmd"
    return [call.args[0].command for call in client().send_goal_async.call_args_list], jaws


def test_a_gripper_command_holds_the_joints_position_and_the_effort(rig, monkeypatch):
    commands, jaws = sent_commands(rig, monkeypatch, "gripper_command")
    assert commands == [GripperCommand(jaws.closed, 25), GripperCommand(jaws.open, 25)]
    # A float64 field refuses an int.
    assert {type(x) for sent in commands for x in (sent.position, sent.max_effort)} == {float}


def test_a_parallel_gripper_command_names_the_joint_and_limits_no_speed(rig, monkeypatch):
    commands, jaws = sent_commands(rig, monkeypatch, "parallel_gripper_command")
    assert [deserialize_message(serialize_message(sent), JointState) for sent in commands] == [
        JointState(name=[jaws.joint], position=[position], effort=[25.0])
        for position in (jaws.closed, jaws.open)
    ]


def test_a_franka_hand_that_still_holds_gets_no_second_grasp(rig, monkeypatch):
    monkeypatch.setattr(gripper_link, "goal_for", goal_for)
    (link, jaws), hand = link_for(rig, "franka"), Hand(rig)
    hand.is_finishing = True
    wait_for(lambda: not link.missing, "the server")

    def run_again(is_on_object):
        link.wanted = None
        link.flush(is_on_object)
        link.wanted = jaws.closed
        for _ in range(25):
            link.flush(is_on_object)
            time.sleep(0.02)

    wait_for(lambda: run_again(is_on_object=False) or hand.goals, "the grasp")
    grasps = len(hand.goals)
    run_again(is_on_object=True)
    assert len(hand.goals) == grasps
    wait_for(lambda: run_again(is_on_object=False) or len(hand.goals) > grasps, "a new grasp")


def test_the_grippers_controller_is_asked_whether_it_limits_the_force(rig, monkeypatch):
    monkeypatch.setattr(gripper_link, "goal_for", goal_for)
    keys = {"gripper_topic": f"{rig.namespace}/rig/gripper_cmd", "gripper_force_is_set": False}
    rig.node.declare_parameter("max_effort_interface", "finger/effort")
    link, _ = link_for(rig, "parallel_gripper_command", **keys)
    assert "ignores gripper_effort" in link.force_notice()
    Hand(rig)
    wait_for(lambda: link.force_notice() is None, "the controller's answer")


def test_enable_and_doctor_say_that_the_gripping_force_is_ignored(rig, capsys):
    arm = rig.folder / "arm.yaml"
    arm.write_text(
        "format_version: 1\npreset: sim\ngripper_force_is_set: false\n"
        "table_height_m: 0\ntool_offset_m: [0, 0, 0.1034]\n"
    )
    rig.start("sim_node", model="pick", look="plain", episode_s=600.0, noise_levels=1)
    rig.start("policy_node", model="pick", arm=str(arm), speed_scale=0.05)
    assert "ignores gripper_effort" in wait_for(lambda: (a := rig.enable()).success and a).message
    flags = ["--model", "pick", "--arm", str(arm), "--namespace", rig.namespace, "--seconds", "1"]
    main(["doctor", *flags, "--json"])
    assert "ignores gripper_effort" in json.loads(capsys.readouterr().out)["notices"][0]


def test_a_message_package_that_is_missing_is_named(rig, monkeypatch):
    goal = Goal("hand", "no_such_msgs/action/Grasp", {})
    monkeypatch.setattr(gripper_link, "goal_for", lambda *_, **__: goal)
    with pytest.raises(InputError, match="source the workspace that has no_such_msgs"):
        link_for(rig, "franka")


@pytest.mark.parametrize("model", ["pick", "insert"])
def test_the_launch_runs_the_shipped_policy_with_both_cameras(rig, model):
    _, sim = map(rig.launch, plan_launch({"model": model, "episodes": "2", "look": "plain"}))
    assert sim.exit_status() == 0
    assert re.search(r"episode \d succeeded; the policy reports arrived", sim.log)
