"""Read a video as a player shows it: upright, with square pixels, and each frame at its time.

It needs nothing but OpenCV, because the camera node plays videos on a robot's bare install.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from t2rd_core.errors import InputError

USUAL_RATE_HZ = 30.0
_MAX_RATE_HZ = 240.0  # a file that names no rate may give that of its clock
_MAX_STRETCH = 8
_CLOCKWISE = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


class Video:
    """Iterating gives (seconds from the start, the frame as it is stored), once."""

    def __init__(self, path: Path) -> None:
        self._capture = capture = cv2.VideoCapture(str(path.absolute()))
        if not capture.isOpened():
            raise InputError(
                f"cannot read {path} as a video: it is something else, or its recording was not "
                "finished; unpack an archive, and convert a rare format to .mp4"
            )
        # Whether OpenCV turns frames by itself depends on its version, and 4.6 has the wrong sign.
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)
        sign = -1 if cv2.__version__.startswith("4.6.") else 1
        self._turn = _CLOCKWISE.get(sign * round(capture.get(cv2.CAP_PROP_ORIENTATION_META)) % 360)
        wide, high = capture.get(cv2.CAP_PROP_SAR_NUM), capture.get(cv2.CAP_PROP_SAR_DEN)
        self._stretch = wide / high if min(wide, high) > 0 else 1.0
        if not 1 / _MAX_STRETCH <= self._stretch <= _MAX_STRETCH:
            raise InputError(f"{path} says that its pixels are {wide:g}:{high:g}; export it again")
        has_frame, self._first = capture.read()
        if not has_frame:
            raise InputError(f"OpenCV decodes no frame of {path}; convert it to H.264")

    def __iter__(self) -> Iterator[tuple[float, np.ndarray]]:
        """Phones vary their frame rate, so the frames' own stamps count wherever they have any."""
        capture = self._capture
        rate_hz = capture.get(cv2.CAP_PROP_FPS)
        step_s = 1 / (rate_hz if 0 < rate_hz <= _MAX_RATE_HZ else USUAL_RATE_HZ)
        time_s, previous_ms = 0.0, capture.get(cv2.CAP_PROP_POS_MSEC)
        try:
            yield time_s, self._first
            while (frame := capture.read())[0]:
                stamp_ms = capture.get(cv2.CAP_PROP_POS_MSEC)
                if stamp_ms > previous_ms:
                    step_s = (stamp_ms - previous_ms) / 1e3
                time_s, previous_ms = time_s + step_s, stamp_ms
                yield time_s, frame[1]
        finally:
            capture.release()

    def as_shown(self, stored: np.ndarray) -> np.ndarray:
        """In BGR, as it is stored."""
        if self._stretch != 1:
            size = (max(1, round(stored.shape[1] * self._stretch)), stored.shape[0])
            kind = cv2.INTER_CUBIC if self._stretch > 1 else cv2.INTER_AREA
            stored = cv2.resize(stored, size, interpolation=kind)
        return stored if self._turn is None else cv2.rotate(stored, self._turn)

    def as_rgb(self, stored: np.ndarray) -> np.ndarray:
        return cv2.cvtColor(self.as_shown(stored), cv2.COLOR_BGR2RGB)
