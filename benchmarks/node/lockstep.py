"""The real nodes on real topics in this process, by a clock that waits for them.

A long run then works however busy the computer is, and takes only the time of its work.
"""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import rclpy
from rclpy.action import ActionClient, ActionServer
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rclpy.time import Time

from t2rd_core.runtime.limits import TICK_S
from t2rd_ros import policy_node, reporter, run_action, sim_node
from t2rd_ros.links import arm, cameras, controller_probe, gripper, points
from t2rd_ros.process import T2rdNode
from t2rd_ros.worker import NewestOnlyWorker

_READ_THE_TIME = [policy_node, reporter, run_action, sim_node]
_READ_THE_TIME += [arm, cameras, controller_probe, gripper, points]
_SPINS = 8  # more than a tick's messages


class Lockstep:
    sim: sim_node.SimNode
    policy: policy_node.PolicyNode

    def __init__(self) -> None:
        self.now_s, self.spin_began_s = 1000.0, 0.0  # the second is this thread's CPU time
        self.executor = SingleThreadedExecutor()
        self._timers: list[SimpleNamespace] = []

    def add(self, node: Node) -> Any:
        self.executor.add_node(node)
        return node

    def every(self, period_s: float, callback: Callable[[], object]) -> None:
        self._timers.append(SimpleNamespace(period_s=period_s, due_s=self.now_s, call=callback))

    def run_until(self, condition: Callable[[], Any], most_s: float = 90.0) -> Any:
        give_up_s = self.now_s + most_s
        while not (result := condition()):
            if self.now_s > give_up_s:
                raise TimeoutError(f"{most_s} simulated seconds have passed")
            self.now_s += TICK_S
            for timer in self._timers:
                if timer.due_s <= self.now_s + 1e-6:
                    timer.due_s += timer.period_s
                    timer.call()
            for _ in range(_SPINS):  # within a process, DDS delivers a message as it is published
                self.spin_began_s = time.thread_time()
                self.executor.spin_once(timeout_sec=0)
        return result

    def close(self) -> None:
        self.sim.wind_down()
        self.policy._camera.close()
        for node in self.executor.get_nodes():
            for waitable in list(node.waitables):  # an action's topics would outlive its node
                if isinstance(waitable, ActionClient | ActionServer):
                    waitable.destroy()
            node.destroy_node()


@contextmanager
def lockstep(sim: Mapping[str, Any], policy: Mapping[str, Any]) -> Iterator[Lockstep]:
    """With these parameters for the two nodes."""
    words = ["--ros-args"]
    for node, parameters in {"t2rd_sim": sim, "t2rd_policy": policy}.items():
        for name, value in parameters.items():
            words += ["-p", f"{node}:{name}:={json.dumps(value)}"]
    rclpy.init(args=words, signal_handler_options=SignalHandlerOptions.NO)
    with ExitStack() as stack:
        stack.callback(rclpy.shutdown)
        world, submit = Lockstep(), NewestOnlyWorker.submit
        steady = SimpleNamespace(monotonic=lambda: world.now_s)
        clock = SimpleNamespace(now=lambda: Time(seconds=world.now_s))
        timed = SimpleNamespace(get_clock=lambda: clock)
        for replaced in [
            *((one, "time", steady) for one in _READ_THE_TIME),
            (T2rdNode, "header", T2rdNode.header.__get__(timed)),
            (T2rdNode, "clock_s", T2rdNode.clock_s.__get__(timed)),
            (T2rdNode, "every", world.every),
            (NewestOnlyWorker, "submit", lambda own, item, patience_s: submit(own, item, 60.0)),
        ]:
            stack.enter_context(patch.object(*replaced))
        world.sim, world.policy = world.add(sim_node.SimNode()), world.add(policy_node.PolicyNode())
        stack.callback(world.close)
        yield world
