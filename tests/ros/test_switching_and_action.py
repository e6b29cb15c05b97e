"""A node that changes its policy, and runs as the goals of an action."""

import math
import signal

from action_msgs.msg import GoalStatus
from geometry_msgs.msg import PointStamped
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.action import ActionClient
from rclpy.parameter import Parameter
from rig import FakeArm, FakeCamera, asking, settled_count, wait_for
from stand_ins import write_policy
from std_msgs.msg import Float64MultiArray, Header
from std_srvs.srv import Trigger
from t2rd_interfaces.action import RunPolicy


def set_parameter(rig, name, value):
    parameters = [Parameter(name, value=value).to_parameter_msg()]
    return rig.call(SetParameters, "set_parameters", patience_s=30, parameters=parameters).results[
        0
    ]


def model_of(rig):
    return rig.call(GetParameters, "get_parameters", names=["model"]).values[0].string_value


class Goal:
    def __init__(self, client, **fields):
        self.feedback = []

        async def send():
            self.handle = await client.send_goal_async(
                RunPolicy.Goal(**fields), lambda message: self.feedback.append(message.feedback)
            )
            self.ending = self.handle.get_result_async()

        # From another thread, the answer can come before rclpy expects it, and is then dropped.
        sent = client._node.executor.create_task(send)
        wait_for(sent.done, "the goal's acceptance")
        sent.result()

    def reaches(self, word):
        """False if it ends before, which a stall of a busy computer can rightly cause."""
        wait_for(lambda: self.ending.done() or self.is_in(word), word)
        return not self.ending.done() and self

    def is_in(self, word):
        return self.feedback and self.feedback[-1].state.startswith(word)

    def end(self):
        wait_for(self.ending.done, "the result")
        return self.ending.result().status, self.ending.result().result


def client_of(rig):
    client = ActionClient(rig.node, RunPolicy, "t2rd_policy/run_policy")
    wait_for(client.server_is_ready, "the action")
    return client


def test_an_idle_node_switches_and_needs_no_interface_package(rig, monkeypatch):
    (rig.folder / "sitecustomize.py").write_text(
        "import sys; sys.modules['t2rd_interfaces'] = None"
    )
    monkeypatch.setenv("PYTHONPATH", str(rig.folder), prepend=":")
    FakeArm(rig)
    FakeCamera(rig, asking(x=0.2))
    FakeCamera(rig, asking(y=0.2), topic="wrist/image")
    to_gripper = rig.listen(Float64MultiArray, "gripper/commands")
    rig.start_policy(arm="sim", output="trajectory")
    one, two = model_of(rig), write_policy(rig.folder / "two.onnx", wrist=True)
    assert not rig.node.count_publishers("t2rd_policy/run_policy/_action/status")
    assert set_parameter(rig, "speed_scale", 0.05).successful

    assert "no policy file" in set_parameter(rig, "model", "absent.onnx").reason
    assert "trained with a" in set_parameter(rig, "model", "pick-so101").reason
    assert model_of(rig) == one
    assert set_parameter(rig, "model", two).successful and model_of(rig) == two
    assert rig.enable().success  # it waits for the second camera
    rig.drive_until(lambda: rig.speed_m_s()[1] > 0.001)
    rig.drive_until(lambda: "busy" in set_parameter(rig, "model", two).reason)
    rig.enable(False)

    wait_for(lambda: set_parameter(rig, "model", "pick-any").successful)
    assert "point at an object first" in rig.enable().message
    assert set_parameter(rig, "model", one).successful
    wait_for(lambda: not rig.node.count_subscribers("wrist/image"), "the second camera's release")
    rig.drive_until(lambda: rig.speed_m_s()[0] > 0.001 > abs(rig.speed_m_s()[1]) * 4)
    assert rig.diagnostics()["speed_scale"] == "0.05" and not to_gripper


def test_a_goal_ends_with_its_outcome_and_a_cancel_stops_the_arm(rig):
    arm, camera = FakeArm(rig), FakeCamera(rig, asking())
    node = rig.start_policy(arm="sim", output="trajectory", speed_scale=0.1)
    client, seeing = client_of(rig), write_policy(rig.folder / "seeing.onnx", sees=True)

    for fields, cause in [
        ({"policy": "absent.onnx"}, "no policy file"),
        ({"object_px": [1.0, 2.0], "home_first": True}, "cannot be pointed"),
        ({"goal_point": PointStamped(header=Header(frame_id="map"))}, "'map'"),
        ({"policy": "pick-any", "home_first": True}, "point at an object"),
    ]:
        status, result = Goal(client, **fields).end()
        assert (status, result.outcome) == (GoalStatus.STATUS_ABORTED, "refused")
        assert cause in result.reason and not arm.commands

    def arrives():
        goal = Goal(client, policy=seeing, home_first=True)
        return goal.end()[1].outcome == "arrived" and goal

    status, result = (goal := wait_for(arrives, "an arrival")).end()
    assert status == GoalStatus.STATUS_SUCCEEDED and model_of(rig) == seeing
    assert dict(zip(result.figure_names, result.figures, strict=True))["duration_s"] >= 1
    assert goal.feedback[-1].tool.header.frame_id == "panda_link0"
    assert goal.feedback[-1].elapsed_s > 0.5 and not goal.feedback[-1].seen_object.header.frame_id

    camera.source, start_m = asking(x=0.5), arm.flange_m

    def running(**fields):
        return wait_for(lambda: Goal(client, **fields).reaches("running"), "a run")

    def is_cancelled():
        goal = running()
        others = [Goal(client).end()[1].reason, rig.call(Trigger, "home").message]
        wait_for(lambda: goal.ending.done() or math.dist(arm.flange_m, start_m) > 0.012, "a move")
        goal.handle.cancel_goal_async()
        return goal.end()[0] == GoalStatus.STATUS_CANCELED and (goal.end()[1], others)

    result, others = wait_for(is_cancelled, "a cancel")
    assert result.outcome == "disabled" and "busy" in others[0] and "has the arm" in others[1]
    settled_count(arm.commands)
    assert rig.speed_m_s() == [0, 0, 0] and rig.state == "disabled: the goal was cancelled"

    goal = Goal(client, home_first=True)
    wait_for(lambda: goal.feedback, "the homing")
    rig.enable(False)
    assert goal.end()[0] == GoalStatus.STATUS_ABORTED
    assert not any(one.state.startswith("running") for one in goal.feedback)

    # A client that has gone leaves a run that ends by itself, and a node that serves the next.
    running()
    gone, client = client, client_of(rig)
    rig.node.executor.create_task(gone.destroy)
    camera.source = asking(z=1)  # on which this policy does not see the goal
    wait_for(lambda: rig.state.startswith("fault"), "the run's own end")
    camera.source = asking(x=0.1)
    goal = running()
    node.process.send_signal(signal.SIGINT)
    assert goal.end()[0] == GoalStatus.STATUS_ABORTED and node.exit_status() == 0
