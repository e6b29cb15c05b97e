"""Between arrays and ROS messages. Numbers go in as Python floats: rclpy garbles any other."""

from __future__ import annotations

import array
from collections.abc import Iterable
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, PoseStamped, Quaternion, TwistStamped, Vector3
from rclpy.duration import Duration
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from t2rd_core.cameras.encodings import COMPRESSED_TYPE, RAW_TYPE
from t2rd_core.motion.targets import TRAJECTORY_HORIZON_S, Command
from t2rd_core.runtime.lens import Lens

IMAGE_CLASSES = {RAW_TYPE: Image, COMPRESSED_TYPE: CompressedImage}
CAMERA_INFO_CLASSES = {"sensor_msgs/msg/CameraInfo": CameraInfo}
COMMAND_CLASSES = {"twist": TwistStamped, "trajectory": JointTrajectory, "pose": PoseStamped}
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_HORIZON = Duration(seconds=TRAJECTORY_HORIZON_S).to_msg()


def seconds(time: Any) -> float:
    """Of a Time or a Duration message."""
    return time.sec + time.nanosec * 1e-9


def xyz(vector: Any) -> list[float]:
    return [vector.x, vector.y, vector.z]


def twist_message(header: Header, command: Command) -> TwistStamped:
    """Of the tool, in m/s and rad/s."""
    return _twist_message(header, command.linear_m_s, command.angular_rad_s)


def servo_message(header: Header, command: Command) -> TwistStamped:
    """Of the flange, in the units that the arm's Servo takes."""
    return _twist_message(header, command.servo_twist[:3], command.servo_twist[3:])


def point_message(position_m: Iterable[float]) -> Point:
    return Point(**_named("xyz", position_m))


def pose_message(header: Header, command: Command) -> PoseStamped:
    pose = command.end_effector or command.flange
    assert pose is not None
    message = PoseStamped(header=header)
    message.pose.position = point_message(pose.position_m)
    message.pose.orientation = Quaternion(**_named("xyzw", pose.orientation_xyzw))
    return message


def trajectory_message(joint_names: tuple[str, ...], command: Command) -> JointTrajectory:
    """A zero stamp and no velocities: the form that every distribution accepts.

    The first point is due at once. Without it the controller would start from the measured joints,
    which trail, and its set point would step back with every message.
    """
    assert command.joints_rad is not None
    points = [
        JointTrajectoryPoint(positions=_doubles(command.joints_rad), time_from_start=_HORIZON)
    ]
    if command.joints_now_rad is not None:
        points.insert(0, JointTrajectoryPoint(positions=_doubles(command.joints_now_rad)))
    return JointTrajectory(joint_names=list(joint_names), points=points)


def numbers_of(command: Any) -> tuple[float, ...] | None:
    """What tells one command message from another. None for a zero twist."""
    if isinstance(command, JointTrajectory):
        return tuple(command.points[-1].positions) if command.points else ()
    if isinstance(command, PoseStamped):
        return (*xyz(command.pose.position), *xyz(command.pose.orientation))
    twist = (*xyz(command.twist.linear), *xyz(command.twist.angular))
    return twist if any(twist) else None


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


def _twist_message(header: Header, linear: np.ndarray, angular: np.ndarray) -> TwistStamped:
    message = TwistStamped(header=header)
    message.twist.linear = Vector3(**_named("xyz", linear))
    message.twist.angular = Vector3(**_named("xyz", angular))
    return message


def _doubles(values: np.ndarray) -> array.array[float]:
    return array.array("d", values.tolist())  # a list would be checked one number at a time


def _named(names: str, values: Iterable[float]) -> dict[str, float]:
    return dict(zip(names, map(float, values), strict=True))
