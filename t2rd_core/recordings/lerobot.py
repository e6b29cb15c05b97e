"""A LeRobot data set of version 2 or 3, read without LeRobot.

Its parquet files have a row for each frame. A camera's images are in videos, in those rows, or in
files. In version 2 each episode has files of its own, and in version 3 many episodes share them.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow
from pyarrow.parquet import ParquetFile
from pydantic import BaseModel, Field, ValidationError

from t2rd_core.errors import InputError
from t2rd_core.files import refuse_lfs_pointer
from t2rd_core.recordings.image_folders import EPISODE_GAP_S, choose_camera
from t2rd_core.recordings.videos import read_video

INFO_PATH = Path("meta", "info.json")
_STATE_KEYS = ("observation.state", "state")
_IMAGE_PATHS = (
    "images/{key}/episode-{episode:06d}/frame-{index:06d}.png",
    "images/{key}/episode_{episode:06d}/frame_{index:06d}.png",
)
_BATCH_ROWS = 64  # few, since a row may hold an image
Decode = Callable[[], np.ndarray]
ReadImage = Callable[[Path, bytes | None], np.ndarray]  # from a file, or from its content


class _Feature(BaseModel):
    dtype: str
    names: list[Any] | dict[str, Any] | str | None = None
    info: dict[str, Any] | None = None

    @property
    def is_camera(self) -> bool:
        is_depth = any(v for k, v in (self.info or {}).items() if k.endswith("is_depth_map"))
        return self.dtype in ("image", "video") and not is_depth


class _Info(BaseModel):
    fps: float = Field(gt=0, allow_inf_nan=False)
    features: dict[str, _Feature]
    robot_type: str | None = None
    chunks_size: int = Field(1000, gt=0)
    video_path: str | None = None


class Step(NamedTuple):
    episode: int
    frame_index: int
    time_s: float  # the same for every camera
    decode: Decode
    state: Sequence[float | None] | None  # in the order of `state_names`


def find_dataset(path: Path) -> Path | None:
    """Its root, from that folder or from its info.json."""
    root = path.absolute().parents[1] if path.absolute().match(str(INFO_PATH)) else path
    return root if (root / INFO_PATH).is_file() else None


class Dataset:
    """`warn` is told of each part that cannot be read."""

    def __init__(self, root: Path, warn: Callable[[str], object]) -> None:
        self.root, self._warn = root, warn
        refuse_lfs_pointer(root / INFO_PATH)
        try:
            text = (root / INFO_PATH).read_bytes().removeprefix(b"\xef\xbb\xbf")
            self.info = _Info.model_validate_json(text)
        except ValidationError as error:
            first = error.errors()[0]
            cause = " ".join([*map(str, first["loc"]), first["msg"].lower()])
            raise InputError(f"{root / INFO_PATH} describes no LeRobot data set: {cause}") from None
        self.tables = _parquet_files(root / "data")
        self._state_key = next((key for key in _STATE_KEYS if key in self.info.features), "")
        self._video: _Video | None = None

    @property
    def state_names(self) -> list[str]:
        names = self.info.features[self._state_key].names if self._state_key else None
        return [name.removesuffix(".pos") for name in _flattened(names)]

    def states(self) -> np.ndarray:
        """[frames, names] of all episodes, in the data set's own units."""
        rows = (row.get(self._state_key) for row in self._rows(self.tables, [self._state_key]))
        states, count = [row for row in rows if row is not None], len(self.state_names)
        if any(np.shape(state) != (count,) for state in states):
            raise InputError(f"{self._state_key} in {self.root} does not fit its {count} names")
        return np.array(states, float).reshape(-1, count)

    def choose_camera(self, wanted: str | None) -> str:
        if not (names := [key for key, x in self.info.features.items() if x.is_camera]):
            raise InputError(f"{self.root} was recorded without a colour camera")
        return choose_camera(names, wanted, self.root)

    def steps(self, camera: str, read_image: ReadImage) -> Iterator[Step]:
        is_video = self.info.features[camera].dtype == "video"
        columns = ["episode_index", "frame_index", self._state_key, camera]
        last_episode, start_s, time_s, found = None, 0.0, -EPISODE_GAP_S, False
        for row in self._rows(self.tables, columns):
            episode, index = row.get("episode_index"), row.get("frame_index")
            if not isinstance(episode, int) or not isinstance(index, int):
                raise InputError(f"the tables of {self.root} lack episode_index or frame_index")
            if episode != last_episode:
                last_episode, start_s = episode, time_s + EPISODE_GAP_S - index / self.info.fps
            time_s = start_s + index / self.info.fps
            if is_video:
                decode = self._video_frame(camera, episode, index)
            else:
                decode = partial(read_image, *self._image(camera, episode, index, row.get(camera)))
            if decode:
                found = True
                yield Step(episode, index, time_s, decode, row.get(self._state_key))
        if not found:
            raise InputError(f"no image of {camera} can be read from {self.root}")

    def _image(self, key: str, episode: int, index: int, cell: Any) -> tuple[Path, bytes | None]:
        """A cell holds a file's bytes, or its path on the computer that recorded it."""
        cell = cell if isinstance(cell, dict) else {"path": cell}
        names = [form.format(key=key, episode=episode, index=index) for form in _IMAGE_PATHS]
        if content := cell.get("bytes"):
            return self.root / names[0], content
        paths = [self.root / name for name in (*names, cell.get("path")) if isinstance(name, str)]
        return next(filter(Path.is_file, paths), paths[0]), None

    def _video_frame(self, key: str, episode: int, index: int) -> Decode | None:
        place = {"video_key": key, "episode_index": episode}
        place["episode_chunk"] = episode // self.info.chunks_size
        if "file_index" in (self.info.video_path or ""):
            row = self._episodes.get(episode, {})
            for name in ("chunk_index", "file_index", "from_timestamp", "to_timestamp"):
                if row.get(f"videos/{key}/{name}") is None:
                    self._warn(f"meta/episodes names no video for episode {episode}")
                    return None
                place[name] = row[f"videos/{key}/{name}"]
        return self._frame_at(place, index)

    def _frame_at(self, place: dict[str, Any], index: int) -> Decode | None:
        path, slack_s = self.root / self._video_name(place), 0.5 / self.info.fps
        time_s = place.get("from_timestamp", 0.0) + index / self.info.fps
        if not path.is_file():
            self._warn(f"{path} is missing, and its frames are left out")
            return None
        if not self._video or self._video.path != path or time_s < self._video.asked_s:
            self._video = _Video(path, self._warn)
        is_inside = time_s + slack_s < place.get("to_timestamp", math.inf)
        if not (decode := self._video.at(time_s, slack_s) if is_inside else None):
            self._warn(f"{path} lacks a frame, which is left out")
        return decode

    def _video_name(self, place: dict[str, Any]) -> str:
        """Not by `str.format`, which would follow attributes that the file names."""

        def filled(match: re.Match[str]) -> str:
            value = place.get(match[1], match[0])
            return str(int(value) if isinstance(value, float) else value).zfill(int(match[2] or 0))

        return re.sub(r"\{(\w+)(?::0(\d)d)?\}", filled, self.info.video_path or "videos")

    @cached_property
    def _episodes(self) -> dict[Any, dict[str, Any]]:
        rows = self._rows(_parquet_files(self.root / "meta" / "episodes"), None)
        return {row.get("episode_index"): row for row in rows}

    def _rows(self, paths: list[Path], columns: list[str] | None) -> Iterator[dict[str, Any]]:
        for path in paths:
            refuse_lfs_pointer(path)
            try:
                with ParquetFile(path) as file:
                    held = file.schema_arrow.names
                    wanted = [x for x in columns or held if x in held and x[:6] != "stats/"]
                    for batch in file.iter_batches(_BATCH_ROWS, columns=wanted):
                        yield from batch.to_pylist()
            except (pyarrow.ArrowException, OSError):
                self._warn(f"{path} is damaged, or its recording was not finished; it is left out")


class _Video:
    """Read forward only. `asked_s` is the latest time that was asked for."""

    def __init__(self, path: Path, warn: Callable[[str], object]) -> None:
        refuse_lfs_pointer(path)
        self.path, self.asked_s, self._warn = path, -math.inf, warn
        self._frames = read_video(path)
        self._next: tuple[float, Decode | None] = (-math.inf, None)

    def at(self, time_s: float, slack_s: float) -> Decode | None:
        self.asked_s = time_s
        try:
            while self._next[0] < time_s - slack_s:
                self._next = next(self._frames, (math.inf, None))
        except InputError as error:
            self._warn(str(error))
        return self._next[1] if self._next[0] <= time_s + slack_s else None


def _parquet_files(folder: Path) -> list[Path]:
    return sorted(folder.rglob("[!.]*.parquet"))


def _flattened(names: Any) -> list[str]:
    """Ported data sets nest them, as in {"motors": [...]}."""
    if isinstance(names, dict):
        names = list(names.values())
    if isinstance(names, list):
        return [name for part in names for name in _flattened(part)]
    return [names] if isinstance(names, str) else []
