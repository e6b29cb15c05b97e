"""A bag as one run of messages: of ROS 1 or 2, in one file or many, finished or not."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import zstandard
from rosbags.typesys import Stores, get_typestore

from t2rd_core.errors import InputError
from t2rd_core.files import read_yaml, refuse_lfs_pointer
from t2rd_core.recordings.bag_files import (
    ZSTD_MAGIC,
    BagFile,
    Damage,
    Topic,
    open_bag_file,
    parsing,
    starts_as_a_bag,
)

METADATA_NAME = "metadata.yaml"
_SUFFIXES = (".mcap", ".db3", ".bag", ".bag.active")
_PACKED_SUFFIXES = (".zstd", ".zst")


def find_bag_files(path: Path, warn: Callable[[str], object]) -> list[Path]:
    """Empty if `path` is no bag."""
    if not path.is_dir():
        return [path] if _is_named_as_a_bag(path) or starts_as_a_bag(path) else []
    found = [
        file
        for file in sorted(path.iterdir())
        if file.is_file() and not file.name.startswith(".") and _is_named_as_a_bag(file)
    ]
    # `ros2 bag play` leaves an unpacked twin beside a packed file.
    by_name = {_plain_name(file): file for file in reversed(found)}
    listed = _listed_names(path / METADATA_NAME)
    if not by_name.keys() & listed:
        if listed and not found:
            raise InputError(f"the bag {path} lacks {', '.join(listed)}; copy its whole folder")
        return sorted(by_name.values())
    for name in listed:
        if name not in by_name:
            warn(f"{name} is missing from the bag, and is left out")
    return [by_name[name] for name in listed if name in by_name]


def _is_named_as_a_bag(path: Path) -> bool:
    return _plain_name(path).lower().endswith(_SUFFIXES)


def _plain_name(path: Path) -> str:
    return path.stem if path.suffix.lower() in _PACKED_SUFFIXES else path.name


def _listed_names(metadata: Path) -> list[str]:
    """The recorder writes this list last, so it may be absent or cut."""
    with suppress(InputError, KeyError, TypeError):
        names = read_yaml(metadata)["rosbag2_bagfile_information"]["relative_file_paths"]
        return [_plain_name(Path(name)) for name in names]
    return []


class Bag:
    """`warn` is told of each part that cannot be read. The files stay open as long as `stack`."""

    def __init__(self, paths: list[Path], stack: ExitStack, warn: Callable[[str], object]) -> None:
        self._warn = warn
        # The messages that we read have had one layout in every distribution.
        self._types = get_typestore(Stores.ROS2_HUMBLE)
        self._files: list[tuple[Path, BagFile]] = []
        faults = []
        for path in paths:
            refuse_lfs_pointer(path)
            try:
                self._files.append((path, open_bag_file(path, stack)))
            except (Damage, OSError) as error:
                faults.append(f"cannot read the bag {path}: {error}")
        if not self._files:
            raise InputError(faults[0])
        for fault in faults:
            warn(fault)
        self._files.sort(key=lambda item: item[1].start_ns)
        self.topics = {topic for _, file in self._files for topic in file.topics}

    def messages(self, topics: Collection[Topic]) -> Iterator[tuple[Topic, float, Any]]:
        """Each with its seconds from the start of the recording."""
        start_ns = self._files[0][1].start_ns
        for path, file in self._files:
            time_s = (file.start_ns - start_ns) * 1e-9
            try:
                for topic, time_ns, data in file.records(topics):
                    time_s = (time_ns - start_ns) * 1e-9
                    if (message := self._deserialize(topic, data)) is not None:
                        yield topic, time_s, message
            except Damage:
                used = f"its whole messages are used, the last at {time_s:.1f} s"
                self._warn(f"{path.name} is unfinished or damaged; {used}")

    def _deserialize(self, topic: Topic, data: bytes) -> Any:
        types, type_name = self._types, topic.type_name
        is_packed = data.startswith(ZSTD_MAGIC)  # recorded with `--compression-mode message`
        with suppress(Damage), parsing():
            if topic.is_ros1:
                data = bytes(types.ros1_to_cdr(data, type_name))
            elif is_packed:
                data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
            return types.deserialize_cdr(data, type_name)
        self._warn(f"a message on {topic.name} is no {type_name}, and is left out")
        return None
