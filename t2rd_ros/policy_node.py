"""Runs a policy file on a camera's images and commands an arm. docs/node.md is its manual."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import TwistStamped
from rcl_interfaces.msg import SetParametersResult
from rclpy.parameter import Parameter
from std_srvs.srv import SetBool, Trigger

from t2rd_core.errors import InputError
from t2rd_core.runtime.motion import Command, FreeMotion
from t2rd_core.runtime.perception import Perception
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.supervisor import TICK_S, Refusal, Supervisor
from t2rd_ros import messages
from t2rd_ros.arm_link import ArmLink
from t2rd_ros.camera_link import CameraLink
from t2rd_ros.node_settings import PolicySettings
from t2rd_ros.process import T2rdNode, run_node
from t2rd_ros.reporter import DISCOVERY_S, Reporter

_GRAPH_PERIOD_S = 0.25
_DIAGNOSTICS_PERIOD_S = 1.0


class PolicyNode(T2rdNode):
    """Two threads share the supervisor under one lock: the executor, and inference.

    The executor ticks at a fixed rate, which repeats the command and watches for faults. Inference
    adds a tick whenever it has a new wish, so that the wish does not wait for the timer.
    """

    def __init__(self) -> None:
        super().__init__("t2rd_policy")
        settings = self.declare_settings(PolicySettings, changeable={"speed_scale"})
        policy = Policy(settings.model, settings.device)
        perception = Perception(policy)
        robot = perception.robot
        arm = settings.load_arm(robot)
        if arm is None and policy.needs_tool_position:
            raise InputError(f"{policy.path} reads the tool's position, so it needs an arm")
        self.get_logger().info(f"running {policy.path} on {policy.provider}")

        self._lock = lock = threading.Lock()
        speed_scale = arm.speed_scale if arm else settings.speed_scale or 1.0
        motion = None if arm else FreeMotion(robot)
        self._supervisor = supervisor = Supervisor(robot, motion, settings.rules, speed_scale)
        self._reporter = Reporter(self, policy, supervisor)
        self._arm = ArmLink(self, arm, robot, supervisor, lock) if arm else None
        self._camera = CameraLink(
            self,
            settings.camera_info_topic,
            perception,
            supervisor,
            self._reporter,
            lock,
            locate_tool=self._arm.tool_above_table_m if self._arm else lambda: None,
            on_wish=self._tick,
        )
        self._base_frame = arm.base_frame if arm else "base_link"
        self._twist_publisher = self.create_publisher(TwistStamped, "~/twist", 1)
        self._has_commanded = False

        self.set_parameters([Parameter("speed_scale", value=speed_scale)])
        self.add_on_set_parameters_callback(self._on_parameters)
        self.create_service(SetBool, "~/enable", self._on_enable)
        self.create_service(Trigger, "~/home", self._on_home)
        self.every(TICK_S, self._on_timer)
        self.every(_GRAPH_PERIOD_S, self._camera.refresh)
        self.every(_DIAGNOSTICS_PERIOD_S, self._on_diagnostics_timer)
        if settings.start_enabled:
            supervisor.enable_when_ready()

    def wind_down(self) -> None:
        with self._lock:
            self._supervisor.disable("the node is shutting down")
        self._on_timer()
        while self._supervisor.is_stopping:
            time.sleep(TICK_S)
            self._on_timer()
        self._camera.close()
        time.sleep(2 * TICK_S)  # lets the last messages leave

    def _on_timer(self) -> None:
        with self._lock:
            self._tick()

    def _tick(self) -> None:
        # Stamped with the present, never with the image's time: Servo ignores an old command.
        now_s, header = time.monotonic(), self.header(self._base_frame)
        if self._arm:
            self._supervisor.readings.stale_joints = self._arm.stale_joints(now_s)
        command = self._supervisor.tick(now_s, messages.seconds(header.stamp))
        if command is not None:
            self._has_commanded = True
            if self._arm:
                self._arm.send(header, command)
            self._twist_publisher.publish(messages.twist_message(header, command))
        elif self._has_commanded and not self._supervisor.is_moving:
            # Whoever follows ~/twist may have no time-out, so it goes on saying "stand still".
            self._twist_publisher.publish(messages.twist_message(header, Command()))
        self._reporter.publish_state()

    def _on_diagnostics_timer(self) -> None:
        if self._arm:
            self._reporter.set_warning("listener", self._arm.listener_warning(), DISCOVERY_S)
        self._reporter.publish_diagnostics(self._camera.pacer)

    def _on_enable(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        if request.data:
            return self._answer(self._supervisor.enable, response)
        return self._answer(lambda _: self._supervisor.disable("on request"), response)

    def _on_home(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        return self._answer(self._supervisor.home, response)

    def _answer(self, request: Callable[[float], None], response: Any) -> Any:
        with self._lock:
            try:
                request(time.monotonic())
                response.success, response.message = True, self._supervisor.state
            except Refusal as refusal:
                response.success, response.message = False, str(refusal)
                self.get_logger().warning(f"refused: {refusal}")
            self._tick()
        return response

    def _on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        for parameter in parameters:
            if parameter.name == "speed_scale":
                try:
                    changed = PolicySettings.checked({parameter.name: parameter.value}, "refused")
                except InputError as error:
                    return SetParametersResult(successful=False, reason=str(error))
                if changed.speed_scale is None:
                    return SetParametersResult(successful=False, reason="speed_scale needs a value")
                with self._lock:
                    self._supervisor.speed_scale = changed.speed_scale
        return SetParametersResult(successful=True)


def main() -> int:
    status = run_node(PolicyNode)
    if threading.active_count() > 1:  # inference hangs, and would abort Python's own clean-up
        os._exit(status)
    return status
