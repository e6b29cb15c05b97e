"""Write pictures to a video file that browsers and phones play."""

from __future__ import annotations

import subprocess
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

import imageio_ffmpeg
import numpy as np

from t2rd_core.errors import InputError
from t2rd_core.files import replacing_path, user_path

SUFFIXES = (".mp4", ".mkv", ".mov")
# H.264 with halved chroma, which needs even sides.
_ENCODING = "-vf scale=ceil(iw/2)*2:ceil(ih/2)*2 -c:v libx264 -pix_fmt yuv420p -crf 25"


class VideoWriter:
    """A context manager. The first picture fixes the size. The file is whole, or not there."""

    def __init__(self, path: str | Path, rate_hz: float) -> None:
        self._path = user_path(path).absolute()
        if self._path.suffix.lower() not in SUFFIXES:
            raise InputError(f"{path} is no name for a video; end it in {', '.join(SUFFIXES)}")
        self._rate_hz = rate_hz
        self._encoder: Generator[None, np.ndarray | None, None] | None = None

    def write(self, rgb: np.ndarray) -> None:
        if self._encoder is None:
            self._encoder = self._encode(rgb.shape[1], rgb.shape[0])
            next(self._encoder)
        self._encoder.send(rgb)

    def __enter__(self) -> VideoWriter:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._encoder is not None:
            if not any(exception):
                next(self._encoder, None)
            self._encoder.close()

    def _encode(self, width_px: int, height_px: int) -> Generator[None, np.ndarray | None, None]:
        """Takes pictures until None. imageio_ffmpeg's writer would not tell that FFmpeg failed."""
        source = f"-f rawvideo -pix_fmt rgb24 -s {width_px}x{height_px} -r {self._rate_hz} -i -"
        command = [imageio_ffmpeg.get_ffmpeg_exe(), *f"-y -v error {source} {_ENCODING}".split()]
        with replacing_path(self._path) as partial, TemporaryFile() as log:
            ffmpeg = subprocess.Popen([*command, partial], stdin=subprocess.PIPE, stderr=log)
            assert ffmpeg.stdin
            with suppress(BrokenPipeError), ffmpeg:
                while (rgb := (yield)) is not None:
                    ffmpeg.stdin.write(rgb.tobytes())
            log.seek(0)
            if (said := log.readline().decode(errors="replace").strip()) or ffmpeg.returncode:
                cause = said or f"FFmpeg ended with status {ffmpeg.returncode}"
                raise InputError(f"cannot write {self._path} ({cause}); is the disk full?")
