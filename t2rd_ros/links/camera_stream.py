"""One camera's subscriptions: its images, and the CameraInfo that gives its lens."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sensor_msgs.msg import CameraInfo

from t2rd_core.cameras.perception import CameraView
from t2rd_core.errors import InputError
from t2rd_core.runtime import lens
from t2rd_ros import messages
from t2rd_ros.links.subscription import MatchedSubscription
from t2rd_ros.process import T2rdNode
from t2rd_ros.reporter import DISCOVERY_S, Reporter


class CameraStream:
    """The camera's prefix goes before its topics, and keeps its warnings apart."""

    def __init__(
        self,
        node: T2rdNode,
        camera_info_topic: str | None,
        view: CameraView,
        reporter: Reporter,
        on_image: Callable[[Any], None],
    ) -> None:
        prefix = view.camera.topic_prefix
        self._prefix, self._view, self._reporter = prefix, view, reporter
        self.topic = node.resolve_topic_name(f"{prefix}image")
        self._images = MatchedSubscription(node, f"{prefix}image", messages.IMAGE_CLASSES, on_image)
        self._infos = MatchedSubscription(
            node,
            camera_info_topic or lens.camera_info_topic(self.topic),
            messages.CAMERA_INFO_CLASSES,
            self._on_camera_info,
            takes_latched=True,
        )

    def refresh(self) -> None:
        self._infos.refresh()
        silence = f"nobody publishes images on {self.topic}; `t2rd doctor` lists those that exist"
        warning = None if self._images.refresh() else silence
        self._reporter.set_warning(f"{self._prefix}publisher", warning, DISCOVERY_S)

    def use(self, view: CameraView) -> None:
        """Another policy's view of this camera."""
        self._view = view
        self._reporter.set_warning(f"{self._prefix}lens", view.lens_warning())

    def close(self) -> None:
        self._images.close()
        self._infos.close()
        for subject in ("publisher", "lens", "delay"):
            self._reporter.set_warning(self._prefix + subject, None)

    def _on_camera_info(self, message: CameraInfo) -> None:
        try:
            self._view.lens = lens.Lens.from_camera_info(message, self.topic)
            warning = self._view.lens_warning()
        except InputError as error:
            warning = self._view.camera.blamed(f"ignoring CameraInfo: {error}")
        self._reporter.set_warning(f"{self._prefix}lens", warning)
