"""Point pick-any at what a detector finds. Here that is the largest light green patch.

python examples/ros_detector.py --ros-args -r image:=/camera/image_raw \\
    -r camera_info:=/camera/camera_info

Replace `detect` with your own detector. It needs no depth and no tf: the pixel is published as a
direction in the camera's optical frame, and the policy finds the object along it.
"""

import cv2
import numpy as np
import rclpy
from geometry_msgs.msg import Point, PointStamped
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image

from t2rd_core.cameras.encodings import decode
from t2rd_core.runtime.lens import Lens
from t2rd_ros.links.subscription import MatchedSubscription


def detect(rgb: np.ndarray) -> tuple[int, int] | None:
    """Return a pixel on the object. The middle of a box can miss a ring or a bent thing."""
    mask = cv2.inRange(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV), (35, 60, 60), (85, 255, 255))
    _, depth_px, _, pixel = cv2.minMaxLoc(cv2.distanceTransform(mask, cv2.DIST_L2, 3))
    return pixel if depth_px > 2 else None


class Detector(Node):
    def __init__(self) -> None:
        super().__init__("detector")
        self._lens: Lens | None = None
        self._points = self.create_publisher(PointStamped, "t2rd_policy/object", 1)
        # These take on the camera's QoS, whichever that is.
        images = MatchedSubscription(self, "image", {"sensor_msgs/msg/Image": Image}, self._look)
        kinds = {"sensor_msgs/msg/CameraInfo": CameraInfo}
        infos = MatchedSubscription(self, "camera_info", kinds, self._fit, takes_latched=True)
        self.create_timer(0.5, images.refresh)
        self.create_timer(0.5, infos.refresh)

    def _fit(self, info: CameraInfo) -> None:
        self._lens = Lens.from_camera_info(info, self.resolve_topic_name("image"))

    def _look(self, image: Image) -> None:
        if self._lens and (pixel := detect(decode(image))):
            x, y, z = self._lens.resized(image.width, image.height).ray_of(pixel).tolist()
            # The image's own header gives the optical frame, and tells the node the point's age.
            self._points.publish(PointStamped(header=image.header, point=Point(x=x, y=y, z=z)))


if __name__ == "__main__":
    rclpy.init()
    rclpy.spin(Detector())
