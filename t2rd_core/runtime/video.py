"""Write pictures to a video file that browsers and phones play."""

from __future__ import annotations

from collections.abc import Generator
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from t2rd_core.errors import InputError

SUFFIXES = (".mp4", ".mkv", ".mov")


class VideoWriter:
    """A context manager. The first picture fixes the size."""

    def __init__(self, path: str | Path, rate_hz: float) -> None:
        self._path = Path(path).expanduser().absolute()
        if self._path.suffix.lower() not in SUFFIXES:
            raise InputError(f"{path} is no name for a video; end it in {', '.join(SUFFIXES)}")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._rate_hz = rate_hz
        self._encoder: Generator[None, np.ndarray | None, None] | None = None

    def write(self, rgb: np.ndarray) -> None:
        if self._encoder is None:
            size = (rgb.shape[1], rgb.shape[0])
            self._encoder = imageio_ffmpeg.write_frames(
                str(self._path), size, fps=self._rate_hz, macro_block_size=2
            )
            self._encoder.send(None)
        self._encoder.send(np.ascontiguousarray(rgb))

    def __enter__(self) -> VideoWriter:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._encoder is not None:
            self._encoder.close()
