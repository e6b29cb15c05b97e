"""The policy node's side of its cameras: frames come in, and the policy's wishes come out."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from sensor_msgs.msg import Image

from t2rd_core.cameras import image_checks
from t2rd_core.cameras.annotation import annotate
from t2rd_core.cameras.perception import Decision
from t2rd_core.control.controller import Controller
from t2rd_core.control.diagnostics import DEFAULT_DELAY_S
from t2rd_core.runtime.limits import TICK_S
from t2rd_ros import messages
from t2rd_ros.links.camera_stream import CameraStream
from t2rd_ros.node_settings import WRIST_PREFIX
from t2rd_ros.process import T2rdNode
from t2rd_ros.reporter import Reporter
from t2rd_ros.worker import NewestOnlyWorker


class CameraTopics:
    """Runs the policy on a thread of its own, which calls `on_wish` with each answer.

    That returns the time at which the command went out.
    """

    def __init__(
        self,
        node: T2rdNode,
        camera_info_topic: str | None,
        controller: Controller,
        reporter: Reporter,
        on_wish: Callable[[], float],
        wrist_camera_info_topic: str | None = None,
    ) -> None:
        self._node, self._controller, self._reporter = node, controller, reporter
        self._on_wish = on_wish
        self._tolerated_s = controller.policy.info.tolerance.get("delay_s", DEFAULT_DELAY_S)
        self._worker = NewestOnlyWorker(self._act_on)
        self._debug_publisher = node.create_publisher(Image, "~/debug_image", 1)
        perception = controller.perception
        self._streams = [
            CameraStream(node, "", camera_info_topic, perception, reporter, self._on_image)
        ]
        if perception.wrist:
            place = (WRIST_PREFIX, wrist_camera_info_topic, perception.wrist)
            on_image = partial(self._on_image, is_wrist=True)
            self._streams.append(CameraStream(node, *place, reporter, on_image))

    def refresh(self) -> None:
        for stream in self._streams:
            stream.refresh()

    def close(self) -> None:
        self._worker.close(timeout_s=1.0)

    def _on_image(self, message: Any, is_wrist: bool = False) -> None:
        arrival_s, age_s = time.monotonic(), self._node.age_s(message.header)
        if frames := self._controller.take_frame(message, arrival_s, age_s, is_wrist):
            self._worker.submit((*frames, arrival_s), patience_s=TICK_S / 2)
        if not is_wrist:
            stamp_s = messages.seconds(message.header.stamp)
            self._reporter.count_frame(self._node.clock_s() - stamp_s)
        late = f"frames are {age_s:.2f} s late, and the policy stands {self._tolerated_s:g} s"
        warning = "wrist " * is_wrist + late if age_s > self._tolerated_s else None
        key = WRIST_PREFIX * is_wrist + "delay"
        self._reporter.set_warning(key, warning, image_checks.WARN_AFTER_S)

    def _act_on(self, frames: tuple[Any, Any, float]) -> None:
        message, wrist_message, arrival_s = frames

        def command() -> None:
            self._reporter.count_latency(self._on_wish() - arrival_s)

        if decision := self._controller.act_on(message, arrival_s, command, wrist_message):
            self._show(decision, message)
        cause = self._controller.supervisor.readings.dropped_because
        topics = " and ".join(stream.topic for stream in self._streams)
        self._reporter.set_warning("frame", cause and f"dropping frames from {topics}: {cause}")

    def _show(self, decision: Decision, message: Any) -> None:
        controller, robot = self._controller, self._controller.robot
        oddity = image_checks.find_unfamiliar(decision.image, robot.goal_rgb)
        warning = image_checks.WARNINGS[oddity] if oddity else None
        self._reporter.set_warning("picture", warning, image_checks.WARN_AFTER_S)
        if self._debug_publisher.get_subscription_count():
            picture = annotate(decision, robot, controller.mode.value, controller.tool_position_m)
            self._debug_publisher.publish(messages.image_message(message.header, picture))
