"""What the three nodes share: checked parameters, a steady timer and an orderly end."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Callable, Collection
from typing import TypeVar

import cv2
import rclpy
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import Header

from t2rd_core.errors import InputError, T2rdError
from t2rd_core.runtime.safety import OTHER_CLOCK_S
from t2rd_core.validation import CheckedSettings
from t2rd_ros.messages import seconds

_Settings = TypeVar("_Settings", bound=CheckedSettings)


class T2rdNode(Node):
    """Set `done` to end the process."""

    done = False

    def declare_settings(
        self, settings: type[_Settings], changeable: Collection[str] = ()
    ) -> _Settings:
        values = {}
        for name, field in settings.model_fields.items():
            # Typed by the settings class instead, which lets 1 stand for 1.0.
            descriptor = ParameterDescriptor(
                description=field.description, dynamic_typing=True, read_only=name not in changeable
            )
            values[name] = self.declare_parameter(name, field.default, descriptor).value
        return settings.checked(values, f"parameters of {self.get_name()}")

    def every(self, period_s: float, callback: Callable[[], None]) -> None:
        """A timer that keeps running when simulated time pauses."""
        self.create_timer(period_s, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def header(self, frame: str = "") -> Header:
        return Header(stamp=self.get_clock().now().to_msg(), frame_id=frame)

    def clock_s(self) -> float:
        return self.get_clock().now().nanoseconds * 1e-9

    def age_s(self, header: Header) -> float:
        """How long ago a message was stamped; 0 if it has no stamp, or one by another clock."""
        stamp_s = seconds(header.stamp)
        age_s = self.clock_s() - stamp_s
        return age_s if stamp_s and abs(age_s) < OTHER_CLOCK_S else 0.0

    def wind_down(self) -> None:
        """Runs last, whatever ended the node, while it can still publish."""


def run_node(make_node: Callable[[], T2rdNode]) -> int:
    # rclpy's own handlers would close the context before a last stop could go out.
    signalled = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: signalled.set())
    cv2.setNumThreads(0)  # a thread on every core would compete with the arm's controller
    try:
        _start_ros()
        node = make_node()
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        try:
            while not (signalled.is_set() or node.done):
                executor.spin_once()
        finally:
            node.wind_down()
            node.destroy_node()
    except T2rdError as error:
        print(f"t2rd: {error}", file=sys.stderr)
        return error.exit_status
    finally:
        rclpy.try_shutdown()
    return 0


def _start_ros() -> None:
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(f"cannot start ROS with these arguments: {error}") from error
