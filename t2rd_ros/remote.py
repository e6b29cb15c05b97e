"""Asks a running policy node to calibrate, and sees the motion through."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import rclpy
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import String
from std_srvs.srv import SetBool, Trigger

from t2rd_core.errors import CheckFailed, InputError
from t2rd_ros import messages

_DISCOVERY_S, _SETTLING_S, _SPIN_S = 5.0, 1.0, 0.05
_BUSY = ("waiting", "calibrating", "homing")


class RemoteNode:
    """Ctrl-C during a motion stops the arm."""

    def __init__(self, node: Node, name: str) -> None:
        self._node, self._name, self._heard = node, name, dict[str, str]()
        kinds = {"calibrate": Trigger, "home": Trigger, "enable": SetBool}
        self._clients = {x: node.create_client(kind, f"{name}/{x}") for x, kind in kinds.items()}
        for topic in ("state", "calibration"):
            node.create_subscription(
                String, f"{name}/{topic}", partial(self._hear, topic), messages.LATCHED
            )
        if not self._spin_until(lambda: "state" in self._heard and self._is_there, _DISCOVERY_S):
            raise InputError(
                f"no policy node {name} answers; start policy.launch.py, name the node with "
                "--node, or give a recording"
            )
        self._spin_until(bool, _SETTLING_S)  # a request that is sent during discovery can be lost

    def calibrate(self) -> tuple[str, str | None]:
        """The file's text, and why the node's policy cannot use it, if it cannot."""
        state = self._move("calibrate")
        problem = state.partition("camera_moved: ")[2] or None
        is_done = problem or state.startswith("disabled: calibrated")
        self._spin_until(bool, _SETTLING_S * bool(is_done))  # for the text, on a topic of its own
        if not (is_done and "calibration" in self._heard):
            raise CheckFailed(f"the calibration failed: {state.partition(': ')[2]}")
        return self._heard["calibration"], problem

    def home(self) -> None:
        if not (state := self._move("home")).startswith("disabled: at the start pose"):
            raise CheckFailed(f"homing failed: {state.partition(': ')[2]}")

    @property
    def _is_there(self) -> bool:
        return all(client.service_is_ready() for client in self._clients.values())

    def _hear(self, topic: str, message: String) -> None:
        self._heard[topic] = message.data

    def _move(self, service: str) -> str:
        """The state in which the motion ends."""
        try:
            answer = self._call(service, Trigger.Request())
            if not answer.success:
                raise CheckFailed(f"the node refuses to {service}: {answer.message}")
            self._spin_until(lambda: self._heard["state"].startswith(_BUSY), _SETTLING_S)
            while self._heard["state"].startswith(_BUSY):
                rclpy.spin_once(self._node, timeout_sec=_SPIN_S)
                if not self._is_there:
                    raise CheckFailed(f"{self._name} has ended")
        except KeyboardInterrupt:
            self._call("enable", SetBool.Request(data=False))
            raise
        return self._heard["state"]

    def _call(self, service: str, request: Any) -> Any:
        future = self._clients[service].call_async(request)
        if not self._spin_until(future.done, _DISCOVERY_S):
            raise CheckFailed(f"{self._name}/{service} does not answer")
        return future.result()

    def _spin_until(self, condition: Callable[[], object], patience_s: float) -> bool:
        end_s = time.monotonic() + patience_s
        while not condition() and time.monotonic() < end_s:
            rclpy.spin_once(self._node, timeout_sec=_SPIN_S)
        return bool(condition())


@contextmanager
def remote_node(name: str) -> Iterator[RemoteNode]:
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    node = Node(f"t2rd_calibrate_{os.getpid()}")
    try:
        yield RemoteNode(node, name)
    finally:
        node.destroy_node()
        rclpy.shutdown()
