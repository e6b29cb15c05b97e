"""Runs a policy file on a camera's images and commands an arm. See docs/reference/ros.md."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from geometry_msgs.msg import TwistStamped
from rcl_interfaces.msg import SetParametersResult
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.parameter import Parameter
from rclpy.task import Future
from std_srvs.srv import SetBool, Trigger

from t2rd_core.arms.settings import policy_for
from t2rd_core.cameras.perception import robot_of
from t2rd_core.control.controller import Controller
from t2rd_core.control.supervisor import Mode
from t2rd_core.errors import InputError
from t2rd_core.motion.targets import Command
from t2rd_core.runtime.limits import TICK_S
from t2rd_core.runtime.outcome import Outcome, Refusal
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.spec import IMAGE, WRIST_IMAGE
from t2rd_ros import messages
from t2rd_ros.cell_topics import CellTopics
from t2rd_ros.links.arm import ArmTopics
from t2rd_ros.links.cameras import CameraTopics
from t2rd_ros.links.points import PointTopics
from t2rd_ros.node_settings import PolicySettings
from t2rd_ros.process import T2rdNode, run_node
from t2rd_ros.reporter import DISCOVERY_S, Reporter

if TYPE_CHECKING:
    from t2rd_ros.run_action import RunAction

_GRAPH_PERIOD_S = 0.25
_DIAGNOSTICS_PERIOD_S = 1.0
_CHANGEABLE = ("model", "speed_scale")


class PolicyNode(T2rdNode):
    """Two threads share the controller under its lock: the executor, and inference.

    The executor ticks at a fixed rate, which repeats the command and watches for faults. Inference
    adds a tick whenever it has a new command, so that the command does not wait for the timer.
    """

    def __init__(self) -> None:
        super().__init__("t2rd_policy")
        settings = self.declare_settings(PolicySettings, _CHANGEABLE)
        policy = Policy(policy_for(settings.model, settings.arm), settings.device)
        setup = settings.load_arm(robot_of(policy))
        controller = Controller(policy, setup, calibration=settings.calibration, **settings.of_run)
        if settings.start_enabled and controller.is_pointed:
            raise InputError("start_enabled cannot start pick-any, which has to be pointed first")
        self._controller, self._settings, arm = controller, settings, controller.arm
        self.get_logger().info(f"running {policy.path} on {policy.provider}")

        self._base_frame = arm.base_frame if arm else "base_link"
        self._twist_publisher = self.create_publisher(TwistStamped, "~/twist", 1)
        self._has_commanded, self._patient_until_s = False, 0.0
        self._runs: list[tuple[Future, Outcome | None]] = []  # callers of ~/run, and their answer
        self._reporter = Reporter(self, controller)
        self._cell = CellTopics(self, controller, self._base_frame)
        self._arm = ArmTopics(self, arm, controller) if arm else None
        self._camera = CameraTopics(
            self,
            {IMAGE: settings.camera_info_topic, WRIST_IMAGE: settings.wrist_camera_info_topic},
            controller,
            self._reporter,
            self._tick,
        )
        self._points = PointTopics(
            self, controller, self._camera.optical_frames, settings.max_point_age_s
        )
        self._camera.pointed_places = self._points.places
        self._action: RunAction | None = None
        if find_spec("t2rd_interfaces"):
            from t2rd_ros import run_action

            self._action = run_action.RunAction(
                self, controller, self._points, self._set_model, self._request
            )

        self.set_parameters([Parameter("speed_scale", value=controller.supervisor.speed_scale)])
        self.add_on_set_parameters_callback(self._on_parameters)
        self.create_service(SetBool, "~/enable", self._on_enable)
        self.create_service(Trigger, "~/home", self._on_home)
        self.create_service(Trigger, "~/calibrate", self._on_calibrate)
        # In a group of its own, so that the other callbacks go on while it waits.
        self.create_service(Trigger, "~/run", self._on_run, callback_group=ReentrantCallbackGroup())
        self.every(TICK_S, self._on_timer)
        self.every(_GRAPH_PERIOD_S, self._on_graph_timer)
        self.every(_DIAGNOSTICS_PERIOD_S, self._on_diagnostics_timer)
        self._on_graph_timer()
        if settings.start_enabled:
            controller.supervisor.enable_when_ready()

    def wind_down(self) -> None:
        assert self.executor is not None
        self.done = True
        self._stop("the node is shutting down")
        self._on_timer()
        while self._controller.is_busy:
            self.executor.spin_once(timeout_sec=TICK_S)
        end_s = time.monotonic() + 3 * TICK_S  # lets ~/run answer, and the last messages leave
        while time.monotonic() < end_s:
            self.executor.spin_once(timeout_sec=TICK_S)
        self._camera.close()
        self._controller.await_recordings()

    def _on_timer(self) -> None:
        with self._controller.lock:
            if self._arm:
                self._arm.read()
            self._tick()
            if self._arm:
                self._arm.flush()
            ended = [(future, outcome) for future, outcome in self._runs if outcome]
            self._runs = [(future, outcome) for future, outcome in self._runs if not outcome]
        for future, outcome in ended:  # here, since futures belong to the executor's thread
            future.set_result(outcome)
        if self._action:
            self._action.wake()

    def _tick(self) -> float:
        """The time at which the command, if there was one, had been published."""
        controller = self._controller
        with controller.lock:
            # Stamped with the present, never with the image's time: Servo ignores an old command.
            now_s, header = time.monotonic(), self.header(self._base_frame)
            if controller.supervisor.purpose is Mode.RUNNING:
                self._points.forget()  # each serves one run, and a run moves what was pointed at
            command = controller.tick(now_s, messages.seconds(header.stamp))
            if command is not None:
                self._has_commanded = True
                if self._arm:
                    self._arm.send(header, command)
            elif self._has_commanded and not controller.supervisor.is_moving:
                # Whoever follows ~/twist may have no time-out, so it goes on saying "stand still".
                command = Command()
            if command is not None and self._twist_publisher.get_subscription_count():
                self._twist_publisher.publish(messages.twist_message(header, command))
            sent_s = time.monotonic()
            self._cell.publish_if_changed()
            self._reporter.publish_state()
            self._runs = [(future, known or controller.outcome) for future, known in self._runs]
        return sent_s

    def _on_graph_timer(self) -> None:
        self._camera.refresh()
        if self._arm:
            self._arm.refresh()
        with self._controller.lock:
            self._cell.publish_seen()

    def _on_diagnostics_timer(self) -> None:
        if self._arm:
            self._reporter.set_warning("listener", self._arm.listener_warning(), DISCOVERY_S)
        self._reporter.publish_diagnostics()

    def _on_enable(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        if request.data:
            return self._answer(self._enable, response)
        self._request(lambda _: self._stop("on request"))
        response.success, response.message = True, self._controller.state
        return response

    def _on_home(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        return self._answer(self._controller.home, response)

    def _on_calibrate(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        return self._answer(self._controller.calibrate, response)

    async def _on_run(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        ending = Future()
        with self._controller.lock:
            if not self._answer(self._enable, response).success:
                return response
            self._runs.append((ending, self._controller.outcome))
        outcome = await ending
        response.success, response.message = outcome.arrived, str(outcome)
        return response

    def _enable(self, now_s: float, wait: bool) -> None:
        controller = self._controller
        needs_points = controller.is_pointed and controller.supervisor.purpose is not Mode.RUNNING
        controller.enable(now_s, wait, **(self._points.for_run() if needs_points else {}))

    def _stop(self, reason: str) -> None:
        self._controller.disable(reason)
        self._points.forget()
        if self._action:
            self._action.note_stop()

    def _answer(self, start: Callable[[float, bool], None], response: Any) -> Any:
        """For a service that starts a motion."""
        try:
            if self.done:
                raise Refusal("the node is shutting down")
            if self._action and self._action.has_arm:
                raise Refusal("a goal of ~/run_policy has the arm; cancel it, or disable first")
            self._request(lambda now_s: start(now_s, now_s < self._patient_until_s))
        except Refusal as refusal:
            response.success, response.message = False, str(refusal)
            self.get_logger().warning(f"refused: {refusal}")
            return response
        response.success, response.message = True, self._controller.state
        is_run = self._controller.supervisor.purpose is Mode.RUNNING
        if is_run and self._arm and (notice := self._arm.force_notice):
            response.message += f"; {notice}"
        return response

    def _request(self, request: Callable[[float], None]) -> None:
        """On the newest readings, and with a tick that acts on it at once."""
        if self._arm:
            self._arm.refresh()
            self._arm.read()
        with self._controller.lock:
            try:
                request(time.monotonic())
                is_run = self._controller.supervisor.purpose is Mode.RUNNING
                if is_run and self._arm and (notice := self._arm.force_notice):
                    self.get_logger().warning(notice, once=True)
            finally:
                self._tick()

    def _on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        values = {one.name: one.value for one in parameters if one.name in _CHANGEABLE}
        try:
            changed = PolicySettings.checked(values, "refused")
            if "speed_scale" in values and changed.speed_scale is None:
                raise InputError("speed_scale needs a value")
            if "model" in values:
                self._switch(changed.model)
        except (InputError, Refusal) as error:
            return SetParametersResult(successful=False, reason=str(error))
        if changed.speed_scale:
            with self._controller.lock:
                self._controller.supervisor.speed_scale = changed.speed_scale
        return SetParametersResult(successful=True)

    def _set_model(self, model: str) -> None:
        """Through the parameter, so that it goes on naming the policy."""
        if model != self.get_parameter("model").value:
            (result,) = self.set_parameters([Parameter("model", value=model)])
            if not result.successful:
                raise Refusal(result.reason)

    def _switch(self, model: str) -> None:
        controller, settings = self._controller, self._settings
        # Asked before loading, which holds up the ticks.
        if controller.is_busy or (self._action and self._action.has_arm):
            raise Refusal("the arm is busy; wait for it, or disable first")
        policy = Policy(policy_for(model, controller.arm), settings.device)
        if self._arm:
            self._arm.prepare_for(robot_of(policy))
        controller.switch(policy)
        with controller.lock:
            self._camera.follow_policy()
            if self._arm:
                self._arm.follow_policy()
        self._on_graph_timer()
        # A request that follows at once must not be refused for a camera that is not yet heard.
        self._patient_until_s = time.monotonic() + settings.max_wait_s
        self.get_logger().info(f"running {policy.path} on {policy.provider}")


def main() -> int:
    status = run_node(PolicyNode)
    if threading.active_count() > 1:  # inference hangs, and would abort Python's own clean-up
        os._exit(status)
    return status
