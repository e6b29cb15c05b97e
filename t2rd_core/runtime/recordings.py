"""Read frames from a ROS 2 bag, a video or a folder of pictures, with no ROS installed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from t2rd_core.errors import InputError
from t2rd_core.pictures import find_pictures, read_picture
from t2rd_core.runtime.arm import ArmSettings
from t2rd_core.runtime.encodings import IMAGE_TYPES, BadFrame, decode
from t2rd_core.runtime.joints import JointTracker
from t2rd_core.runtime.kinematics import kinematics_of
from t2rd_core.runtime.lens import Lens, camera_info_topic

_BAG_SUFFIXES = (".mcap", ".db3")
_PICTURE_SIDE_PX = 512  # twice the largest picture that a policy takes


@dataclass(frozen=True)
class Frame:
    time_s: float
    decode: Callable[[], np.ndarray]  # to uint8 RGB; put off, since most frames are passed over
    lens: Lens | None = None
    tool_position_m: np.ndarray | None = None  # in the policy's frame
    name: str | None = None  # of a picture in a folder


def read_frames(
    path: Path, topic: str | None, arm: ArmSettings | None, picture_rate_hz: float = 10.0
) -> Iterator[Frame]:
    """The pictures of a folder have no times, so they are dealt out at `picture_rate_hz`."""
    if not path.exists():
        raise InputError(f"there is no {path}; give a bag, a video or a folder of pictures")
    if path.name == "metadata.yaml":
        path = path.parent
    files = path.iterdir() if path.is_dir() else [path]
    if any(file.suffix in _BAG_SUFFIXES or file.name == "metadata.yaml" for file in files):
        return _guarded_bag_frames(path, topic, arm)
    if topic or arm:
        raise InputError(f"{path} is not a bag, so it has neither topics nor an arm")
    return _picture_frames(path, picture_rate_hz) if path.is_dir() else _video_frames(path)


def _picture_frames(folder: Path, rate_hz: float) -> Iterator[Frame]:
    def with_padded_numbers(path: Path) -> str:  # so that 2.png comes before 10.png
        return re.sub(r"\d+", lambda number: number[0].zfill(20), str(path))

    for index, path in enumerate(sorted(find_pictures(folder), key=with_padded_numbers)):
        name = str(path.relative_to(folder.expanduser()))
        yield Frame(index / rate_hz, partial(_decode_picture, path), name=name)


def _decode_picture(path: Path) -> np.ndarray:
    try:
        return read_picture(path, _PICTURE_SIDE_PX)
    except InputError as error:
        raise BadFrame(str(error)) from error


def _video_frames(path: Path) -> Iterator[Frame]:
    capture = cv2.VideoCapture(str(path.absolute()))
    try:
        if not capture.isOpened():
            raise InputError(f"cannot read {path} as a video; convert it to .mp4")
        while (frame := capture.read())[0]:
            time_s = capture.get(cv2.CAP_PROP_POS_MSEC) / 1e3  # phones vary their frame rate
            yield Frame(time_s, partial(cv2.cvtColor, frame[1], cv2.COLOR_BGR2RGB))
    finally:
        capture.release()


def _guarded_bag_frames(path: Path, topic: str | None, arm: ArmSettings | None) -> Iterator[Frame]:
    try:
        # Bags from Humble do not carry their message definitions.
        with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as bag:
            yield from _bag_frames(bag, _choose_topic(bag, topic), arm)
    except InputError:
        raise
    except Exception as error:  # a damaged file surfaces as any error of the layers under rosbags
        raise InputError(f"cannot read the bag {path} ({error}); try `ros2 bag reindex`") from error


def _choose_topic(bag: AnyReader, wanted: str | None) -> str:
    topics = sorted({item.topic for item in bag.connections if item.msgtype in IMAGE_TYPES})
    if not topics:
        raise InputError("the bag holds no Image or CompressedImage topic; record the camera too")
    if wanted is None and len(topics) == 1:
        return topics[0]
    if wanted is None or _absolute(wanted) not in topics:
        raise InputError(f"choose one of the bag's image topics with --topic: {', '.join(topics)}")
    return _absolute(wanted)


def _bag_frames(bag: AnyReader, image_topic: str, arm: ArmSettings | None) -> Iterator[Frame]:
    """Timed by when they were recorded, as the node goes by arrival."""
    roles = {image_topic: "image", camera_info_topic(image_topic): "lens"}
    if arm:
        roles[_absolute(arm.joint_states_topic)] = "joints"
        roles[_absolute(arm.robot_description_topic)] = "description"
        if missing := sorted(roles.keys() - bag.topics.keys() - {camera_info_topic(image_topic)}):
            raise InputError(f"the bag lacks {', '.join(missing)}, which the arm's position needs")
    lens, kinematics, joints = None, None, JointTracker(arm.joint_names if arm else ())
    for connection, time_ns, data in bag.messages([c for c in bag.connections if c.topic in roles]):
        role, time_s = roles[connection.topic], (time_ns - bag.start_time) * 1e-9
        message: Any = bag.deserialize(data, connection.msgtype)
        if role == "lens":
            lens = Lens.from_camera_info(message, image_topic)
        elif role == "joints":
            joints.update(message.name, message.position, time_s)
        elif role == "description" and arm:
            kinematics = kinematics_of(arm, message.data)
        else:
            tool_m = None
            if arm and kinematics and joints.has_all:
                tool_m = kinematics.tool_pose(joints.positions_rad).position_m - arm.table_origin_m
            yield Frame(time_s, partial(decode, message), lens, tool_m)


def _absolute(topic: str) -> str:
    return "/" + topic.lstrip("/")
