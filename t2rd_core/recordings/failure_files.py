"""Writes a failed run as a ROS 2 bag in one MCAP file, and removes the oldest of these.

`failures` starts this module as a program, and hands it the run through a pipe.
"""

from __future__ import annotations

import io
import pickle
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mcap.writer import Writer
from rosbags.typesys import Stores, get_typestore

from t2rd_core.cameras.annotation import annotate
from t2rd_core.errors import InputError
from t2rd_core.files import write_whole
from t2rd_core.recordings.bag_files import absolute_topic
from t2rd_core.recordings.failures import Failure, Look, Run, Tick
from t2rd_core.runtime.lens import Lens

_MARK = "t2rd failure recording"  # in the file's header
_NAME = re.compile(r"\.?\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d-\d{6}Z_\w+(\.partial)?\.mcap")
_JPEG_QUALITY, _WARN = 92, 1
_TYPES = get_typestore(Stores.ROS2_HUMBLE)

Messages = Iterator[tuple[str, Any]]  # each with its topic


def save(failure: Failure) -> None:
    content = _bag_of(failure)
    if len(content) > failure.most_folder_bytes:
        raise InputError(f"its {len(content) / 1e6:.1f} MB are more than max_recordings_mb")
    _make_room(failure.path.parent, failure.most_folder_bytes - len(content))
    write_whole(failure.path, content)


def _make_room(folder: Path, most_bytes: float) -> None:
    """A file is ours by both its name and its header, so one that the user renames is kept."""
    ours = [path for path in folder.glob("*.mcap") if _NAME.fullmatch(path.name)]
    for path in sorted(ours, key=lambda path: path.name.lstrip("."), reverse=True):
        with suppress(OSError):  # another node may be making room too
            if path.is_symlink() or not path.is_file():
                continue
            with path.open("rb") as file:
                if _MARK.encode() not in file.read(64):
                    continue
            most_bytes -= path.stat().st_size
            if most_bytes < 0:
                path.unlink()


def _bag_of(failure: Failure) -> bytes:
    run, content, channels = failure.run, io.BytesIO(), {}
    writer = Writer(content)
    writer.start(profile="ros2", library=_MARK)

    def write(time_ns: int, messages: Iterable[tuple[str, Any]]) -> None:
        for topic, message in messages:
            kind = message.__msgtype__
            if topic not in channels:
                definition = _TYPES.generate_msgdef(kind, ros_version=2)[0].encode()
                schema = writer.register_schema(kind, "ros2msg", definition)
                channels[topic] = writer.register_channel(absolute_topic(topic), "cdr", schema)
            data = bytes(_TYPES.serialize_cdr(message, kind))
            writer.add_message(channels[topic], time_ns, data, time_ns)

    events: list[Look | Tick] = [*failure.looks, *failure.ticks]
    for index, event in enumerate(sorted(events, key=lambda event: event.time_s)):
        time_ns = round((event.time_s + failure.to_wall_s) * 1e9)
        stamp = _new("builtin_interfaces/Time", *divmod(time_ns, 10**9))
        if index == 0:
            write(time_ns, _of_run(run))
        if run.arm and event.joints:
            write(time_ns, [(run.arm.joint_states_topic, _joints(stamp, event.joints))])
        if isinstance(event, Look):  # after the joints, which a reader needs first
            write(time_ns + 1, _of_look(run, stamp, event))
        else:
            write(time_ns, _of_tick(run, stamp, event))
    writer.finish()
    return content.getvalue()


def _of_run(run: Run) -> Messages:
    values = [_new("diagnostic_msgs/KeyValue", key, str(x)) for key, x in run.values.items()]
    status = (_WARN, run.outcome, run.reason, "", values)
    yield "outcome", _new("diagnostic_msgs/DiagnosticStatus", *status)
    if run.arm and run.urdf:
        text = run.urdf if isinstance(run.urdf, str) else run.urdf.decode(errors="replace")
        yield run.arm.robot_description_topic, _new("std_msgs/String", text)


def _of_look(run: Run, stamp: Any, look: Look) -> Messages:
    decision = look.decision
    for camera in run.robot.cameras:
        prefix, rgb = camera.topic_prefix, look.images[camera.name]
        header = _new("std_msgs/Header", stamp, f"{prefix}camera_optical")
        if lens := run.lenses[camera.name]:
            with suppress(InputError):  # a CameraInfo that came later may not fit this image
                yield f"{prefix}camera_info", _camera_info(header, lens.resized(*rgb.shape[1::-1]))
        yield f"{prefix}image", _image(header, rgb)
        places = decision.wrist_keypoints if camera.on_wrist and prefix else decision.keypoints
        if places is not None:
            points = [_new("geometry_msgs/Point32", x, y, 0.0) for x, y in places.tolist()]
            polygon = _new("geometry_msgs/Polygon", points)
            yield f"{prefix}keypoints", _new("geometry_msgs/PolygonStamped", header, polygon)
    drawn = annotate(decision, run.robot, f"ends as {run.outcome}", look.tool_position_m)
    yield "debug_image", _image(_new("std_msgs/Header", stamp, ""), drawn)
    for name, level in zip(("tool", "goal"), _listed(decision.confidence), strict=False):
        yield f"{name}_confidence", _new("std_msgs/Float64", level)
    turn_rad_s = (0.0, 0.0, decision.yaw_rate_rad_s)
    yield "policy_twist", _twist(run, stamp, decision.velocity_m_s, np.array(turn_rad_s))


def _of_tick(run: Run, stamp: Any, tick: Tick) -> Messages:
    if command := tick.command:
        yield "twist", _twist(run, stamp, command.linear_m_s, command.angular_rad_s)
        if run.arm and command.joints_rad is not None:
            positions = dict(zip(run.arm.joint_names, command.joints_rad.tolist(), strict=True))
            yield "joint_commands", _joints(stamp, positions)
        if command.gripper_position is not None:
            yield "gripper_command", _new("std_msgs/Float64", command.gripper_position)
    if tick.force_n is not None:
        yield "force", _vector(tick.force_n)


def _new(kind: str, *fields: Any) -> Any:
    """`fields` are in the order of the message's definition."""
    return _TYPES.types[kind.replace("/", "/msg/")](*fields)


def _listed(values: np.ndarray | None) -> list[float]:
    return [] if values is None else values.tolist()


def _vector(xyz: np.ndarray) -> Any:
    return _new("geometry_msgs/Vector3", *xyz.tolist())


def _twist(run: Run, stamp: Any, linear_m_s: np.ndarray, angular_rad_s: np.ndarray) -> Any:
    header = _new("std_msgs/Header", stamp, run.arm.base_frame if run.arm else "base_link")
    twist = _new("geometry_msgs/Twist", _vector(linear_m_s), _vector(angular_rad_s))
    return _new("geometry_msgs/TwistStamped", header, twist)


def _joints(stamp: Any, positions: Mapping[str, float]) -> Any:
    header, none = _new("std_msgs/Header", stamp, ""), np.zeros(0)
    values = np.array(list(positions.values()), float)
    return _new("sensor_msgs/JointState", header, list(positions), values, none, none)


def _image(header: Any, rgb: np.ndarray) -> Any:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    data = cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))[1]
    return _new("sensor_msgs/CompressedImage", header, "jpeg", data.ravel())


def _camera_info(header: Any, lens: Lens) -> Any:
    projection = np.column_stack([lens.matrix, np.zeros(3)])
    return _new(
        "sensor_msgs/CameraInfo",
        *(header, lens.height_px, lens.width_px, lens.model or "plumb_bob"),
        *(np.array(lens.distortion), lens.matrix.ravel(), np.eye(3).ravel(), projection.ravel()),
        *(0, 0, _new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)),
    )


if __name__ == "__main__":
    cv2.setNumThreads(0)
    try:
        save(pickle.load(sys.stdin.buffer))
    except (InputError, OSError) as error:
        sys.exit(str(error))
