"""Publishes a webcam or a video file, for users who have no camera driver."""

from __future__ import annotations

import time
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
from sensor_msgs.msg import CameraInfo, Image

from t2rd_core.errors import CheckFailed, InputError
from t2rd_core.runtime.lens import Lens, camera_info_topic
from t2rd_ros import messages
from t2rd_ros.node_settings import CameraSettings
from t2rd_ros.process import T2rdNode, run_node

_VIDEO_TICK_S = 0.004
_USUAL_RATE_HZ = 30.0


class CameraNode(T2rdNode):
    """A video plays once, at its own rate, from the moment that somebody subscribes."""

    def __init__(self) -> None:
        super().__init__("t2rd_camera")
        self._settings = settings = self.declare_settings(CameraSettings)
        source = settings.camera_device
        path = Path(source).expanduser()
        self._webcam = cv2.VideoCapture()
        if not source.isdecimal() and path.is_file():
            if find_spec("av") is None:
                raise InputError("playing a video needs PyAV; run `pip install 'av<19'`")
            from t2rd_core.recordings.videos import read_video

            self._frames = read_video(path)
            self._due = next(self._frames)
            self._start_s: float | None = None
            self.every(_VIDEO_TICK_S, self._play)
        else:
            self._open_webcam(source, path)
        self._images = self.create_publisher(Image, "image", 1)
        if settings.camera_fov_deg:
            info_topic = camera_info_topic(self._images.topic_name)
            self._infos = self.create_publisher(CameraInfo, info_topic, 1)
        self.get_logger().info(f"publishing {source} on {self._images.topic_name}")

    def wind_down(self) -> None:
        self._webcam.release()

    def _open_webcam(self, source: str, path: Path) -> None:
        if source.isdecimal() or path.exists():
            self._webcam.open(int(source) if source.isdecimal() else str(path.absolute()))
        if not self._webcam.isOpened():
            raise InputError(
                f"cannot open camera_device {source}; give a webcam's number or path "
                "(`ls /dev/video*`) that no other program is using, or a video file"
            )
        self._webcam.set(cv2.CAP_PROP_FRAME_WIDTH, self._settings.width_px)
        self._webcam.set(cv2.CAP_PROP_FRAME_HEIGHT, self._settings.height_px)
        rate_hz = self._webcam.get(cv2.CAP_PROP_FPS)
        # Reading a webcam blocks until its next frame. Asking early keeps its queue empty.
        self.every(0.5 / (rate_hz if rate_hz > 0 else _USUAL_RATE_HZ), self._capture)

    def _capture(self) -> None:
        has_frame, bgr = self._webcam.read()
        if not has_frame:
            raise CheckFailed("the webcam sends no more frames; check its cable")
        self._publish(bgr)

    def _play(self) -> None:
        if self._start_s is None and self._images.get_subscription_count():
            self._start_s = time.monotonic()
        time_s, as_rgb = self._due
        if self.done or self._start_s is None or time.monotonic() < self._start_s + time_s:
            return
        self._publish(cv2.cvtColor(as_rgb(), cv2.COLOR_RGB2BGR))
        try:
            self._due = next(self._frames)
        except StopIteration:
            self.get_logger().info("the video has ended")
            self.done = True

    def _publish(self, bgr: np.ndarray) -> None:
        header = self.header("camera_optical")
        if fov_deg := self._settings.camera_fov_deg:
            lens = Lens.ideal(bgr.shape[1], bgr.shape[0], fov_deg)
            self._infos.publish(messages.camera_info_message(header, lens))
        self._images.publish(messages.image_message(header, bgr, "bgr8"))


def main() -> int:
    return run_node(CameraNode)
