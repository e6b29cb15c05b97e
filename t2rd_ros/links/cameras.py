"""The policy node's side of its cameras: frames come in, and the policy's commands come out."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from sensor_msgs.msg import Image

from t2rd_core.cameras import image_checks
from t2rd_core.cameras.annotation import annotate, draw_pointed
from t2rd_core.cameras.perception import Decision
from t2rd_core.control.controller import Controller
from t2rd_core.control.diagnostics import DEFAULT_DELAY_S
from t2rd_core.runtime.limits import TICK_S
from t2rd_core.runtime.parts import CameraSpec
from t2rd_core.runtime.spec import IMAGE
from t2rd_ros import messages
from t2rd_ros.links.camera_stream import CameraStream
from t2rd_ros.process import T2rdNode
from t2rd_ros.reporter import Reporter
from t2rd_ros.worker import NewestOnlyWorker


class CameraTopics:
    """Runs the policy on a thread of its own, which calls `on_decision` with each answer.

    That returns the time at which the command went out.
    """

    def __init__(
        self,
        node: T2rdNode,
        camera_info_topics: Mapping[str, str | None],  # by input, where they are not the usual
        controller: Controller,
        reporter: Reporter,
        on_decision: Callable[[], float],
    ) -> None:
        self._node, self._controller, self._reporter = node, controller, reporter
        self._on_decision, self._camera_info_topics = on_decision, camera_info_topics
        self.optical_frames: dict[str, str] = {}  # of the newest images, by input
        self.pointed_places: Callable[[], Mapping[str, np.ndarray]] = dict  # for the debug image
        self._worker = NewestOnlyWorker(self._act_on)
        self._debug_publisher = node.create_publisher(Image, "~/debug_image", 1)
        self._streams: dict[str, CameraStream] = {}
        self.follow_policy()

    def follow_policy(self) -> None:
        """Listen to the cameras that the controller's policy has, and to no others."""
        controller, views = self._controller, self._controller.perception.views
        self._tolerated_s = controller.policy.info.tolerance.get("delay_s", DEFAULT_DELAY_S)
        for name in self._streams.keys() - views.keys():
            self._streams[name].close()
        self._streams = {name: self._streams.get(name) or self._open(name) for name in views}
        for name, stream in self._streams.items():
            stream.use(views[name])

    def refresh(self) -> None:
        for stream in self._streams.values():
            stream.refresh()

    def close(self) -> None:
        self._worker.close(timeout_s=1.0)

    def _open(self, name: str) -> CameraStream:
        view, info_topic = (
            self._controller.perception.views[name],
            self._camera_info_topics.get(name),
        )
        on_image = partial(self._on_image, view.camera)
        return CameraStream(self._node, info_topic, view, self._reporter, on_image)

    def _on_image(self, camera: CameraSpec, message: Any) -> None:
        if camera.name not in self._streams:  # the executor had taken it before a switch
            return
        self.optical_frames[camera.name] = message.header.frame_id
        arrival_s, age_s = time.monotonic(), self._node.age_s(message.header)
        if frames := self._controller.take_frame(message, arrival_s, age_s, camera.name):
            self._worker.submit((frames, arrival_s), patience_s=TICK_S / 2)
        if camera.name == IMAGE:
            stamp_s = messages.seconds(message.header.stamp)
            self._reporter.count_frame(self._node.clock_s() - stamp_s)
        late = f"frames are {age_s:.2f} s late, and the policy stands {self._tolerated_s:g} s"
        warning = camera.blamed(late) if age_s > self._tolerated_s else None
        key = f"{camera.topic_prefix}delay"
        self._reporter.set_warning(key, warning, image_checks.WARN_AFTER_S)

    def _act_on(self, job: tuple[dict[str, Any], float]) -> None:
        frames, arrival_s = job

        def command() -> None:
            self._reporter.count_latency(self._on_decision() - arrival_s)

        if decision := self._controller.act_on(frames, arrival_s, command):
            self._show(decision, frames[IMAGE])
        cause = self._controller.supervisor.readings.dropped_because
        topics = " and ".join(stream.topic for stream in self._streams.values())
        self._reporter.set_warning("frame", cause and f"dropping frames from {topics}: {cause}")

    def _show(self, decision: Decision, message: Any) -> None:
        controller, robot = self._controller, self._controller.robot
        oddity = image_checks.find_unfamiliar(decision.image, robot.expected_rgb)
        warning = image_checks.WARNINGS[oddity] if oddity else None
        self._reporter.set_warning("picture", warning, image_checks.WARN_AFTER_S)
        if self._debug_publisher.get_subscription_count():
            image = annotate(decision, robot, controller.mode.value, controller.tool_position_m)
            for name, place in self.pointed_places().items():
                draw_pointed(image, name, place)
            self._debug_publisher.publish(messages.image_message(message.header, image))
