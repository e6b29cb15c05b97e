"""Image preparation, shared by training, evaluation and the node."""

from __future__ import annotations

from collections import deque

import cv2
import numpy as np


def prepare_image(rgb: np.ndarray, size_px: int) -> np.ndarray:
    """Cut the central square from a uint8 [H, W, 3] image and area-resize it to `size_px`."""
    height, width = rgb.shape[:2]
    side = min(height, width)
    top, left = (height - side) // 2, (width - side) // 2
    square = rgb[top : top + side, left : left + side]
    return cv2.resize(square, (size_px, size_px), interpolation=cv2.INTER_AREA)


def resize_square(stack: np.ndarray, size_px: int) -> np.ndarray:
    """A square image, or several side by side on the channel axis, at another size."""
    if len(stack) == size_px:
        return stack
    how = cv2.INTER_AREA if len(stack) > size_px else cv2.INTER_CUBIC
    frames = np.dsplit(stack, stack.shape[2] // 3)  # OpenCV's area mean takes four channels at most
    return np.dstack([cv2.resize(frame, (size_px, size_px), interpolation=how) for frame in frames])


class FrameStack:
    """The newest `frames` images side by side on the channel axis, oldest first."""

    def __init__(self, frames: int) -> None:
        self._length = frames
        self._frames: deque[np.ndarray] = deque(maxlen=frames)

    def clear(self) -> None:
        self._frames.clear()

    def push(self, image: np.ndarray) -> np.ndarray:
        """Add an image and return the stack. The first one after `clear` fills every place."""
        self._frames.extend([image] * (1 if self._frames else self._length))
        return np.concatenate(self._frames, axis=-1)
