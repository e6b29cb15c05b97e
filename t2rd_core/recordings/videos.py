"""Read a video as a player shows it, and write one that browsers and phones play."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np

from t2rd_core.errors import InputError
from t2rd_core.files import refuse_lfs_pointer, replacing_path, user_path

SUFFIXES = (".mp4", ".mkv", ".mov")
_USUAL_RATE_HZ, _MAX_RATE_HZ = 30, 240  # a file that names no rate may give that of its clock
_MAX_STRETCH = 8


def read_video(path: Path) -> Iterator[tuple[float, Callable[[], np.ndarray]]]:
    """Each frame's seconds from the start, and a function that gives it as RGB.

    The image is upright and has square pixels. Phones vary their frame rate, so the frames' own
    stamps count wherever they have any.
    """
    refuse_lfs_pointer(path)
    try:
        container = av.open(str(path.absolute()), metadata_errors="ignore")
    except av.FFmpegError:
        raise InputError(
            f"cannot read {path} as a video: it is something else, or its recording was not "
            "finished; unpack an archive, and convert a rare format to .mp4"
        ) from None
    with container:
        if not container.streams.video or not container.streams.video[0].codec_context:
            raise InputError(f"{path} holds no video that can be decoded; convert it to H.264")
        stream = container.streams.video[0]
        stretch, rate_hz = stream.sample_aspect_ratio or 1, stream.guessed_rate or 0
        if not 1 / _MAX_STRETCH <= stretch <= _MAX_STRETCH:
            raise InputError(f"{path} gives its pixels the shape {stretch}; export it again")
        step_s = 1 / float(rate_hz if 0 < rate_hz <= _MAX_RATE_HZ else _USUAL_RATE_HZ)
        time_s = previous = None
        for frame in _whole_frames(container, stream):
            stamp = frame.dts if container.format.name == "avi" else frame.pts  # AVI has no pts
            if stamp is not None and previous is not None and stamp > previous:
                step_s = float((stamp - previous) * (stream.time_base or 0))
            time_s, previous = 0.0 if time_s is None else time_s + step_s, stamp
            yield time_s, partial(_as_shown, frame, stretch)
        if time_s is None:
            raise InputError(f"no frame of {path} can be decoded; convert it to H.264")


def _whole_frames(
    container: av.container.InputContainer, stream: av.VideoStream
) -> Iterator[av.VideoFrame]:
    """A damaged packet is passed over, and a file that is cut short ends early."""
    with suppress(av.FFmpegError):
        for packet in container.demux(stream):
            with suppress(av.InvalidDataError):
                yield from stream.decode(packet)


def _as_shown(frame: av.VideoFrame, stretch: float | Fraction) -> np.ndarray:
    rgb = frame.to_ndarray(format="rgb24", width=max(1, round(frame.width * stretch)))
    return np.ascontiguousarray(np.rot90(rgb, round(frame.rotation / 90)))


class VideoWriter:
    """A context manager. The first image fixes the size. The file is whole, or not there."""

    def __init__(self, path: str | Path, rate_hz: float) -> None:
        self._path = user_path(path).absolute()
        if self._path.suffix.lower() not in SUFFIXES:
            raise InputError(f"{path} is no name for a video; end it in {', '.join(SUFFIXES)}")
        self._rate_hz = Fraction(rate_hz).limit_denominator(1001)
        self._stack = ExitStack()
        self._stream: av.VideoStream | None = None

    def write(self, rgb: np.ndarray) -> None:
        if self._stream is None:
            partial_path = self._stack.enter_context(replacing_path(self._path))
            self._container = self._stack.enter_context(av.open(str(partial_path), "w"))
            self._stream = self._container.add_stream("libx264", self._rate_hz, {"crf": "25"})
            # H.264 halves the chroma, and so needs even sides.
            self._stream.height, self._stream.width = (side + side % 2 for side in rgb.shape[:2])
            self._stack.callback(self._encode, None)  # the frames that the encoder holds back
        self._encode(av.VideoFrame.from_ndarray(rgb, "rgb24"))

    def _encode(self, frame: av.VideoFrame | None) -> None:
        assert self._stream
        self._container.mux(self._stream.encode(frame))

    def __enter__(self) -> VideoWriter:
        return self

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)
