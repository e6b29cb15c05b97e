"""The shipped pick-any on the simulated cell, by the launch and by the examples."""

import itertools
import math
import runpy
from contextlib import ExitStack
from pathlib import Path

import pytest
from geometry_msgs.msg import PointStamped
from rclpy.action import ActionClient
from rclpy.node import Node
from sensor_msgs.msg import Image
from t2rd_interfaces.action import RunPolicy

from benchmarks.node.lockstep import lockstep
from t2rd_core.runtime.outcome import Refusal
from t2rd_ros import messages
from t2rd_ros.launch_plan import plan_launch

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def start(rig):
    """The rig gives it a domain of its own."""
    with ExitStack() as stack:
        yield lambda **nodes: stack.enter_context(lockstep(**nodes))


def heard(node, kind, topic):
    node.create_subscription(kind, topic, (found := []).append, 1)
    return found


def test_the_launch_points_at_the_simulated_object(start):
    policy, sim = plan_launch({"model": "pick-any", "look": "plain"})
    world = start(sim=sim.parameters, policy=policy.parameters)
    node, cell = world.add(Node("listener")), world.sim._cell
    seen = heard(node, PointStamped, "t2rd_policy/seen_object")
    images = heard(node, Image, "image")
    world.run_until(lambda: seen, most_s=10)
    assert math.dist(messages.xyz(seen[0].point)[:2], cell.task.middle_m(cell)[:2]) < 0.04
    assert images[0].height >= 320
    with pytest.raises(Refusal, match="point at an object first"):  # the run has used it up
        world.policy._points.for_run()


def test_the_examples_detect_a_part_pick_it_and_keep_it_for_insert(start, monkeypatch, capsys):
    """Ctrl-C comes on the way to insert's start, since the rest is slow and is tested in Python."""
    sim = {"task": "pick-and-insert", "look": "plain", "episode_s": 600, "frame_rate_hz": 10}
    world = start(sim=sim, policy={"arm": "sim", "output": "trajectory", "refuse_frozen": False})
    detector = runpy.run_path(str(EXAMPLES / "ros_detector.py"))["Detector"]
    monkeypatch.setattr(detector, "create_timer", world.every, raising=False)
    world.add(detector())
    program = runpy.run_path(str(EXAMPLES / "ros_pick_and_insert.py"))["pick_and_insert"]
    cell, controller = world.sim._cell, world.policy._controller

    def is_interrupted():
        is_insert = controller.robot.task == "insert" and controller.state.startswith("homing")
        return is_insert and next(ticks) == 50

    def wait(_, future):
        if world.run_until(lambda: future.done() or is_interrupted()) and not future.done():
            raise KeyboardInterrupt
        return future.result()

    program.__globals__["wait"], ticks = wait, itertools.count()
    node = world.add(Node("program"))
    client = ActionClient(node, RunPolicy, "t2rd_policy/run_policy")
    world.run_until(client.server_is_ready)
    assert not program(node, client)
    picked, cancelled = capsys.readouterr().out.splitlines()
    assert picked.startswith("pick-any: arrived")
    assert cancelled == "insert: disabled: the goal was cancelled"
    world.run_until(lambda: next(ticks) > 80)
    assert cell.task.middle_m(cell)[2] > 0.1 and not controller.is_busy
