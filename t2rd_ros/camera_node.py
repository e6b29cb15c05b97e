"""Publishes a webcam or a video file through OpenCV, for users who have no camera driver."""

from __future__ import annotations

from pathlib import Path

import cv2
from sensor_msgs.msg import CameraInfo, Image

from t2rd_core.errors import CheckFailed, InputError
from t2rd_core.runtime.lens import Lens, camera_info_topic
from t2rd_ros import messages
from t2rd_ros.node_settings import CameraSettings
from t2rd_ros.process import T2rdNode, run_node

_USUAL_RATE_HZ = 30.0


class CameraNode(T2rdNode):
    """A video plays once, at its own rate, from the moment that somebody subscribes."""

    def __init__(self) -> None:
        super().__init__("t2rd_camera")
        self._settings = settings = self.declare_settings(CameraSettings)
        source = settings.camera_device
        path = Path(source).expanduser()
        self._is_video = not source.isdecimal() and path.is_file()
        self._capture = cv2.VideoCapture()
        if source.isdecimal() or path.exists():
            self._capture.open(int(source) if source.isdecimal() else str(path.absolute()))
        if not self._capture.isOpened():
            raise InputError(
                f"cannot open camera_device {source}; give a webcam's number or path "
                "(`ls /dev/video*`) that no other program is using, or a video file"
            )
        if not self._is_video:
            self._capture.set(cv2.CAP_PROP_FRAME_WIDTH, settings.width_px)
            self._capture.set(cv2.CAP_PROP_FRAME_HEIGHT, settings.height_px)
        rate_hz = self._capture.get(cv2.CAP_PROP_FPS)
        rate_hz = rate_hz if rate_hz > 0 else _USUAL_RATE_HZ

        self._images = self.create_publisher(Image, "image", 1)
        if settings.camera_fov_deg:
            info_topic = camera_info_topic(self._images.topic_name)
            self._infos = self.create_publisher(CameraInfo, info_topic, 1)
        self._is_playing = not self._is_video
        # Reading a webcam blocks until its next frame. Asking early keeps its queue empty.
        self.every((1.0 if self._is_video else 0.5) / rate_hz, self._publish)
        self.get_logger().info(f"publishing {source} on {self._images.topic_name}")

    def wind_down(self) -> None:
        self._capture.release()

    def _publish(self) -> None:
        self._is_playing = self._is_playing or self._images.get_subscription_count() > 0
        if not self._is_playing:
            return
        has_frame, bgr = self._capture.read()
        if not has_frame:
            if not self._is_video:
                raise CheckFailed("the webcam sends no more frames; check its cable")
            self.get_logger().info("the video has ended")
            self.done = True
            return
        header = self.header("camera_optical")
        if fov_deg := self._settings.camera_fov_deg:
            lens = Lens.ideal(bgr.shape[1], bgr.shape[0], fov_deg)
            self._infos.publish(messages.camera_info_message(header, lens))
        self._images.publish(messages.image_message(header, bgr, "bgr8"))


def main() -> int:
    return run_node(CameraNode)
