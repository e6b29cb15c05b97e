"""Write a ROS 2 bag of an arm before a camera, as `t2rd adapt` reads it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

from t2rd_core.runtime.lens import Lens

_STORE = get_typestore(Stores.ROS2_JAZZY)
_TOPICS = {"JointState": "/joint_states", "CameraInfo": "/camera_info", "Image": "/image_raw"}


def write_bag(
    path: Path,
    frames: Iterable[tuple[float, np.ndarray, np.ndarray]],
    joint_names: Sequence[str],
    lens: Lens | None,
) -> None:
    """A frame is its time in seconds, the joints in radians, and a uint8 RGB image."""
    types = _STORE.types
    with Writer(path, version=9) as bag:
        connections = {
            kind: bag.add_connection(topic, f"sensor_msgs/msg/{kind}", typestore=_STORE)
            for kind, topic in _TOPICS.items()
        }
        for time_s, joints_rad, rgb in frames:
            (height, width, _), none = rgb.shape, np.empty(0)
            fields = {"JointState": (list(joint_names), joints_rad, none, none)}
            if lens:
                whole = types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
                matrices = (np.zeros(5), lens.matrix.ravel(), np.eye(3).ravel(), np.zeros(12))
                fields["CameraInfo"] = (height, width, "plumb_bob", *matrices, 0, 0, whole)
            fields["Image"] = (height, width, "rgb8", 0, 3 * width, rgb.ravel())
            time_ns = 10**18 + round(time_s * 1e9)
            for order, (kind, values) in enumerate(fields.items()):
                stamp = types["builtin_interfaces/msg/Time"](*divmod(time_ns, 10**9))
                name, header = f"sensor_msgs/msg/{kind}", types["std_msgs/msg/Header"](stamp, "")
                message = _STORE.serialize_cdr(types[name](header, *values), name)
                bag.write(connections[kind], time_ns + order, message)
