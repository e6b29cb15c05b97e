"""Read frames from a ROS bag, a LeRobot data set, a video or images, with no ROS installed."""

from __future__ import annotations

import heapq
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import repeat
from pathlib import Path

import numpy as np

from t2rd_core import photos
from t2rd_core.arms.joints import JointTracker
from t2rd_core.arms.settings import ArmSettings, kinematics_of
from t2rd_core.cameras.encodings import IMAGE_TYPES, BadFrame, decode, encoding_of
from t2rd_core.cameras.pairing import Pairer
from t2rd_core.errors import InputError
from t2rd_core.files import refuse_lfs_pointer
from t2rd_core.geometry.kinematics import Kinematics
from t2rd_core.geometry.pose import Pose
from t2rd_core.recordings.bag_files import Topic, absolute_topic
from t2rd_core.recordings.bags import METADATA_NAME, Bag, find_bag_files
from t2rd_core.recordings.image_folders import camera_images
from t2rd_core.recordings.lerobot import Dataset, find_dataset
from t2rd_core.recordings.lerobot_joints import Joints, find_missing
from t2rd_core.recordings.videos import read_video
from t2rd_core.runtime.lens import Lens, camera_info_topic
from t2rd_core.runtime.parts import CameraSpec
from t2rd_core.runtime.spec import IMAGE

_log = logging.getLogger(__name__)
_IMAGE_SIDE_PX = 512  # twice the largest image that a policy takes
_LENS_TYPE, _JOINTS_TYPE = "sensor_msgs/msg/CameraInfo", "sensor_msgs/msg/JointState"
_DESCRIPTION_TYPE = "std_msgs/msg/String"


@dataclass(frozen=True)
class Frame:
    time_s: float
    decode: Callable[[], np.ndarray]  # to uint8 RGB; put off, since most frames are passed over
    lens: Lens | None = None
    tool_position_m: np.ndarray | None = None  # in the policy's frame
    name: str | None = None  # of an image in a folder
    encoding: str | None = None  # of a message in a bag
    joints_rad: np.ndarray | None = None  # in the order of the arm's joint names
    others: Mapping[str, Frame] = field(default_factory=dict)  # of further cameras, by input
    tool: Pose | None = None  # in the base frame
    every_joint: Mapping[str, float] = field(default_factory=dict)  # a gripper's among them
    episode: tuple[int, int] | None = None  # of a data set, with the frame's index in it


def read_frames(
    path: Path,
    topic: str | None,
    arm: ArmSettings | None,
    image_rate_hz: float = 10.0,
    joint_names: Sequence[str] = (),
    warn: Callable[[str], object] = _log.warning,
    joint_unit: str | None = None,
    urdf: str | bytes | None = None,
) -> Iterator[Frame]:
    """`topic` names a camera. Images have no times, so they are dealt out at `image_rate_hz`.

    With `arm`, frames have the tool's pose, for which a data set needs `urdf`. Without it,
    `joint_names` are read if the recording has them. `warn` is told of each part that is left out.
    """
    if not path.exists():
        raise InputError(
            f"there is no {path}; give a bag, a LeRobot data set, a video or a folder of images"
        )
    names = arm.joint_names if arm else joint_names
    kinematics = kinematics_of(arm, urdf) if arm and urdf else None
    if root := find_dataset(path):
        dataset = Dataset(root, warn)
        missing = find_missing(dataset, names) if names else None
        if missing and arm:
            raise InputError(missing)
        if missing:
            warn(missing)
        if not dataset.tables and (root / "images").is_dir():  # as before an episode is saved
            return _image_frames(root / "images", topic, dataset.info.fps)
        camera = dataset.choose_camera(topic)
        joints = Joints(dataset, names, joint_unit, warn) if names and not missing else None
        return _dataset_frames(dataset, camera, joints, names, arm, kinematics)
    if joint_unit:
        raise InputError(f"--joint-unit is for a LeRobot data set, and {path} is none")
    if path.name == METADATA_NAME:
        path = path.parent
    if files := find_bag_files(path, warn):
        return _bag_frames(files, topic, arm, kinematics, names, warn)
    if arm or (topic and not path.is_dir()):
        raise InputError(f"{path} is not a bag, so it has neither topics nor an arm")
    if path.is_dir():
        return _image_frames(path, topic, image_rate_hz)
    if path.suffix.lower() in photos.SUFFIXES:
        refuse_lfs_pointer(path)
        return iter([Frame(0.0, partial(_decode_image, path), name=path.name)])
    return (Frame(time_s, as_rgb) for time_s, as_rgb in read_video(path))


def paired(cameras: Sequence[CameraSpec], streams: Iterable[Iterable[Frame]]) -> Iterator[Frame]:
    """Pairs a stream of each camera as the node does. A pair has its latest frame's time."""
    pairer: Pairer[Frame] = Pairer(cameras)
    tagged = (zip(one, repeat(camera.name)) for camera, one in zip(cameras, streams, strict=True))
    for frame, name in heapq.merge(*tagged, key=lambda item: item[0].time_s):
        if pair := pairer.add(frame, frame.time_s, name):
            yield replace(pair.pop(IMAGE), time_s=frame.time_s, others=pair)


def _image_frames(folder: Path, camera: str | None, rate_hz: float) -> Iterator[Frame]:
    return (
        Frame(time_s, partial(_decode_image, path), name=str(path.relative_to(folder)))
        for time_s, path in camera_images(folder, camera, rate_hz)
    )


def _decode_image(path: Path, content: bytes | None = None) -> np.ndarray:
    try:
        return photos.read_image(path, _IMAGE_SIDE_PX, content)
    except InputError as error:
        raise BadFrame(str(error)) from error


def _dataset_frames(
    dataset: Dataset,
    camera: str,
    joints: Joints | None,
    joint_names: Sequence[str],
    arm: ArmSettings | None,
    kinematics: Kinematics | None,
) -> Iterator[Frame]:
    for step in dataset.steps(camera, _decode_image):
        frame = Frame(step.time_s, step.decode, episode=(step.episode, step.frame_index))
        positions = joints.read(step.state) if joints and step.state else {}
        if positions and positions.keys() >= set(joint_names):
            joints_rad = np.array([positions[name] for name in joint_names])
            frame = replace(frame, joints_rad=joints_rad, every_joint=positions)
        yield _with_tool(frame, arm, kinematics)


def _with_tool(frame: Frame, arm: ArmSettings | None, kinematics: Kinematics | None) -> Frame:
    if not arm or not kinematics or frame.joints_rad is None:
        return frame
    tool = kinematics.tool_pose(frame.joints_rad)
    return replace(frame, tool=tool, tool_position_m=tool.position_m - arm.table_origin_m)


def _bag_frames(
    files: list[Path],
    wanted: str | None,
    arm: ArmSettings | None,
    kinematics: Kinematics | None,
    joint_names: Sequence[str],
    warn: Callable[[str], object],
) -> Iterator[Frame]:
    """Timed by when they were recorded, as the node goes by arrival."""
    lens, joints = None, JointTracker(tuple(joint_names))
    every_joint: dict[str, float] = {}
    with ExitStack() as stack:
        bag = Bag(files, stack, warn)
        image_topic = _choose_topic(bag, wanted)
        topics = _named(bag, image_topic, *IMAGE_TYPES)
        topics |= _named(bag, camera_info_topic(image_topic), _LENS_TYPE)
        if arm:
            topics |= _arm_topics(bag, arm, is_described=kinematics is not None)
        elif joint_names:
            topics |= {topic for topic in bag.topics if topic.type_name == _JOINTS_TYPE}
        for topic, time_s, message in bag.messages(topics):
            if topic.type_name == _LENS_TYPE:
                try:
                    lens = Lens.from_camera_info(message, image_topic)
                except InputError as error:
                    warn(f"ignoring CameraInfo: {error}")
            elif topic.type_name == _JOINTS_TYPE:
                joints.update(message.name, message.position, time_s)
                every_joint = every_joint | dict(zip(message.name, message.position, strict=False))
            elif topic.type_name == _DESCRIPTION_TYPE and arm:
                kinematics = kinematics_of(arm, message.data)
            else:
                joints_rad = joints.positions_rad.copy() if joint_names and joints.has_all else None
                frame = Frame(
                    time_s,
                    partial(decode, message),
                    lens,
                    encoding=encoding_of(message),
                    joints_rad=joints_rad,
                    every_joint=every_joint,
                )
                yield _with_tool(frame, arm, kinematics)
    if every_joint and not every_joint.keys() >= set(joint_names):
        warn(
            f"the bag's joints are {', '.join(every_joint)}, and the arm's are "
            f"{', '.join(joint_names)}; give --arm an arm file with the bag's joint_names"
        )


def _choose_topic(bag: Bag, wanted: str | None) -> str:
    names = sorted({topic.name for topic in bag.topics if topic.type_name in IMAGE_TYPES})
    if not names:
        raise InputError("the bag holds no Image or CompressedImage; record the camera too")
    cameras = [name for name in names if not name.endswith("/debug_image")] or names
    if wanted is None and len(cameras) == 1:
        return cameras[0]
    if wanted is None or absolute_topic(wanted) not in names:
        raise InputError(f"choose one of the bag's image topics with --topic: {', '.join(names)}")
    return absolute_topic(wanted)


def _arm_topics(bag: Bag, arm: ArmSettings, is_described: bool) -> set[Topic]:
    types = {arm.joint_states_topic: _JOINTS_TYPE}
    if not is_described:
        types[arm.robot_description_topic] = _DESCRIPTION_TYPE
    found = {absolute_topic(name): _named(bag, name, kind) for name, kind in types.items()}
    if missing := sorted(name for name, topics in found.items() if not topics):
        raise InputError(f"the bag lacks {', '.join(missing)}, which the arm's position needs")
    of_gripper = _named(bag, arm.gripper_states_topic or arm.joint_states_topic, _JOINTS_TYPE)
    return of_gripper.union(*found.values())


def _named(bag: Bag, name: str, *type_names: str) -> set[Topic]:
    name = absolute_topic(name)
    return {topic for topic in bag.topics if topic.name == name and topic.type_name in type_names}
