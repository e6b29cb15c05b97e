"""Between arrays and ROS messages. Numbers go in as Python floats: rclpy garbles any other."""

from __future__ import annotations

import array
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, PoseStamped, Quaternion, TwistStamped, Vector3
from rclpy.duration import Duration
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from t2rd_core.runtime.encodings import COMPRESSED_TYPE, RAW_TYPE
from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.motion import Command
from t2rd_core.runtime.supervisor import TICK_S

IMAGE_CLASSES = {RAW_TYPE: Image, COMPRESSED_TYPE: CompressedImage}
CAMERA_INFO_CLASSES = {"sensor_msgs/msg/CameraInfo": CameraInfo}
COMMAND_CLASSES = {"twist": TwistStamped, "trajectory": JointTrajectory, "pose": PoseStamped}
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# The next point comes before this one is reached, so the controller never halts between two.
_TRAJECTORY_HORIZON_S = 2 * TICK_S


def seconds(time: Any) -> float:
    """Of a Time or a Duration message."""
    return time.sec + time.nanosec * 1e-9


def xyz(vector: Any) -> list[float]:
    return [vector.x, vector.y, vector.z]


def twist_message(header: Header, command: Command) -> TwistStamped:
    message = TwistStamped(header=header)
    message.twist.linear = Vector3(**_named("xyz", command.linear_m_s))
    message.twist.angular = Vector3(**_named("xyz", command.angular_rad_s))
    return message


def pose_message(header: Header, command: Command) -> PoseStamped:
    assert command.flange is not None
    message = PoseStamped(header=header)
    message.pose.position = Point(**_named("xyz", command.flange.position_m))
    message.pose.orientation = Quaternion(**_named("xyzw", command.flange.orientation_xyzw))
    return message


def trajectory_message(joint_names: tuple[str, ...], command: Command) -> JointTrajectory:
    """A zero stamp and one point without velocities: the form that every distribution accepts."""
    assert command.joints_rad is not None
    point = JointTrajectoryPoint(
        positions=command.joints_rad.tolist(),
        time_from_start=Duration(seconds=_TRAJECTORY_HORIZON_S).to_msg(),
    )
    return JointTrajectory(joint_names=list(joint_names), points=[point])


def image_message(header: Header, pixels: np.ndarray, encoding: str = "rgb8") -> Image:
    height, width, channels = pixels.shape
    message = Image(header=header, height=height, width=width, encoding=encoding)
    message.step = width * channels
    message.data = array.array("B", pixels.tobytes())  # bytes would be checked one at a time
    return message


def camera_info_message(header: Header, lens: Lens) -> CameraInfo:
    return CameraInfo(
        header=header,
        width=lens.width_px,
        height=lens.height_px,
        distortion_model=lens.model or "plumb_bob",
        d=list(lens.distortion),
        k=lens.matrix.ravel(),
        r=np.eye(3).ravel(),
        p=np.column_stack([lens.matrix, np.zeros(3)]).ravel(),
    )


def _named(names: str, values: np.ndarray) -> dict[str, float]:
    return dict(zip(names, map(float, values), strict=True))
