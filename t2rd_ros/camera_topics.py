"""The policy node's side of a camera: frames come in, and the policy's wishes come out."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from sensor_msgs.msg import CameraInfo, Image

from t2rd_core.errors import InputError
from t2rd_core.runtime import familiarity, lens
from t2rd_core.runtime.annotation import annotate
from t2rd_core.runtime.checkup import DEFAULT_DELAY_S
from t2rd_core.runtime.controller import Controller
from t2rd_core.runtime.limits import TICK_S
from t2rd_core.runtime.perception import Decision
from t2rd_ros import messages
from t2rd_ros.process import T2rdNode
from t2rd_ros.reporter import DISCOVERY_S, Reporter
from t2rd_ros.subscription import MatchedSubscription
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
    ) -> None:
        self._node, self._controller, self._reporter = node, controller, reporter
        self._on_wish = on_wish
        self._tolerated_s = controller.policy.info.tolerance.get("delay_s", DEFAULT_DELAY_S)
        self._worker = NewestOnlyWorker(self._act_on)
        self._debug_publisher = node.create_publisher(Image, "~/debug_image", 1)
        self._topic = node.resolve_topic_name("image")
        self._images = MatchedSubscription(node, "image", messages.IMAGE_CLASSES, self._on_image)
        self._infos = MatchedSubscription(
            node,
            camera_info_topic or lens.camera_info_topic(self._topic),
            messages.CAMERA_INFO_CLASSES,
            self._on_camera_info,
            takes_latched=True,
        )

    def refresh(self) -> None:
        self._infos.refresh()
        silence = f"nobody publishes images on {self._topic}; `t2rd doctor` lists those that exist"
        warning = None if self._images.refresh() else silence
        self._reporter.set_warning("publisher", warning, DISCOVERY_S)

    def close(self) -> None:
        self._worker.close(timeout_s=1.0)

    def _on_camera_info(self, message: CameraInfo) -> None:
        perception = self._controller.perception
        try:
            perception.lens = lens.Lens.from_camera_info(message, self._topic)
        except InputError as error:
            self._reporter.set_warning("lens", f"ignoring CameraInfo: {error}")
        else:
            self._reporter.set_warning("lens", perception.lens_warning())

    def _on_image(self, message: Any) -> None:
        arrival_s, age_s = time.monotonic(), self._node.age_s(message.header)
        if self._controller.wants_image(arrival_s, age_s):
            self._worker.submit((message, arrival_s), patience_s=TICK_S / 2)
        self._reporter.count_frame(self._node.clock_s() - messages.seconds(message.header.stamp))
        late = f"frames are {age_s:.2f} s late, and the policy stands {self._tolerated_s:g} s"
        warning = late if age_s > self._tolerated_s else None
        self._reporter.set_warning("delay", warning, familiarity.WARN_AFTER_S)

    def _act_on(self, frame: tuple[Any, float]) -> None:
        message, arrival_s = frame

        def command() -> None:
            self._reporter.count_latency(self._on_wish() - arrival_s)

        if decision := self._controller.act_on(message, arrival_s, command):
            self._show(decision, message)
        cause = self._controller.supervisor.readings.dropped_because
        self._reporter.set_warning(
            "frame", cause and f"dropping frames from {self._topic}: {cause}"
        )

    def _show(self, decision: Decision, message: Any) -> None:
        controller, robot = self._controller, self._controller.robot
        oddity = familiarity.find_unfamiliar(decision.image, robot.goal_rgb)
        warning = familiarity.WARNINGS[oddity] if oddity else None
        self._reporter.set_warning("picture", warning, familiarity.WARN_AFTER_S)
        if self._debug_publisher.get_subscription_count():
            picture = annotate(decision, robot, controller.mode.value, controller.tool_position_m)
            self._debug_publisher.publish(messages.image_message(message.header, picture))
