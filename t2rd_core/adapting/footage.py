"""A recording as the policy sees it, split into frames to learn from and frames to hold out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from t2rd_core.cameras.encodings import BadFrame
from t2rd_core.cameras.perception import Perception, RateLimiter
from t2rd_core.errors import InputError
from t2rd_core.recordings.frames import Frame
from t2rd_core.runtime.images import prepare_image
from t2rd_core.runtime.lens import rectify
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.robot import RobotSpec

DETAIL_PX = 160  # outlines need finer images than a policy does
MOVING_LEVELS = 25.0  # from the background, well above a camera's noise
LEAST_FRAMES, MOST_FRAMES = 10, 500
_RATE_HZ = 5.0
_MOVED_SHARE = 0.002  # of the image, from the last frame that was kept
_STRETCHES, _HELD_OUT_EVERY = 20, 5


@dataclass(frozen=True)
class Footage:
    images: np.ndarray  # uint8 [N, H, W, 3], the policy's input
    details: np.ndarray  # the same at DETAIL_PX
    times_s: np.ndarray
    has_lens: bool
    # Times and joints of all the recording's frames, also of those that were passed over.
    joint_log: tuple[np.ndarray, np.ndarray] | None
    skipped: dict[str, int]  # cause -> frames

    def __len__(self) -> int:
        return len(self.images)

    def only(self, chosen: np.ndarray) -> Footage:
        parts = {name: getattr(self, name)[chosen] for name in ("images", "details", "times_s")}
        return replace(self, **parts)

    def spread(self, most: int) -> Footage:
        return self.only(np.linspace(0, len(self) - 1, min(most, len(self))).astype(int))

    def split(self) -> tuple[Footage, Footage]:
        """Whole stretches are held out, since a frame is much like the one before it."""
        stretches = np.arange(len(self)) * min(_STRETCHES, len(self)) // len(self)
        held_out = stretches % _HELD_OUT_EVERY == _HELD_OUT_EVERY // 2
        return self.only(~held_out), self.only(held_out)

    def joints_rad(self, lag_s: float = 0.0) -> np.ndarray:
        """For each frame, if its image came `lag_s` late. Any gripper's opening comes last."""
        assert self.joint_log is not None
        times_s, joints_rad = self.joint_log
        return np.column_stack([np.interp(self.times_s - lag_s, times_s, j) for j in joints_rad.T])

    @cached_property
    def background(self) -> np.ndarray:
        """Whatever stays put, at DETAIL_PX."""
        return np.median(self.spread(100).details, axis=0).astype(np.float32)

    def moving(self, background: np.ndarray) -> np.ndarray:
        """[N, H, W] at the policy's size: how much of each pixel differs from the background."""
        size = self.images.shape[1:3]
        masks = (differs(levelled(each, background), background) for each in self.details)
        return np.array([cv2.resize(mask, size, interpolation=cv2.INTER_AREA) for mask in masks])


def levelled(image: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Undoes what auto-exposure and white balance did between two images of one scene."""
    gains = np.median((like[::4, ::4] + 8.0) / (image[::4, ::4] + 8.0), axis=(0, 1))
    return (image * gains).astype(np.float32)


def differs(image: np.ndarray, other: np.ndarray) -> np.ndarray:
    red, green, blue = cv2.split(cv2.absdiff(image, other))
    return (np.maximum(np.maximum(red, green), blue) > MOVING_LEVELS).astype(np.float32)


def collect(policy: Policy, frames: Iterable[Frame]) -> Footage:
    """Keeps frames in which something has moved. A long recording is thinned evenly."""
    perception, rate_limiter, size_px = (
        Perception(policy),
        RateLimiter(_RATE_HZ),
        policy.image_size_px,
    )
    kept: list[tuple[np.ndarray, np.ndarray, float, bool]] = []
    log, skipped = {}, Counter[str]()
    last, fresh, stride = None, 0, 1
    for frame in frames:
        if frame.joints_rad is not None:
            log[frame.time_s] = _with_opening(frame, perception.robot)
        if not (frame.name or rate_limiter.accepts(frame.time_s)):
            continue
        perception.lens = frame.lens
        try:
            image = perception.view(rgb := frame.decode())
        except BadFrame as error:
            skipped[str(error)] += 1
            continue
        if last is not None and differs(image, last).mean() < _MOVED_SHARE:
            continue
        last, fresh = image, fresh + 1
        if (fresh - 1) % stride:
            continue
        if frame.lens:
            rgb = rectify(rgb, frame.lens, perception.camera.fov_deg, DETAIL_PX)
        kept.append((image, prepare_image(rgb, DETAIL_PX), frame.time_s, bool(frame.lens)))
        if len(kept) > MOST_FRAMES:
            kept, stride = kept[::2], 2 * stride
    # A bag's first images may come before its first calibration or joint state.
    has_lens = any(item[3] for item in kept)
    kept = [item for item in kept if item[3] == has_lens and item[2] >= min(log, default=-np.inf)]
    if len(kept) < LEAST_FRAMES:
        cause = next(iter(skipped), "record the arm as it moves about, from a fixed camera")
        raise InputError(
            f"the recording has {len(kept)} usable frames that differ at the policy's {size_px} "
            f"px, and adapting needs {LEAST_FRAMES}; {cause}"
        )
    images, details, times_s, _ = map(np.array, zip(*kept, strict=True))
    joint_log = (np.array(list(log)), np.array(list(log.values()))) if log else None
    return Footage(images, details, times_s, has_lens, joint_log, dict(skipped))


def _with_opening(frame: Frame, robot: RobotSpec) -> np.ndarray:
    """A gripper that was not recorded is taken to be open."""
    assert frame.joints_rad is not None
    if (jaws := robot.jaws) is None:
        return frame.joints_rad
    return np.append(frame.joints_rad, jaws.opening(frame.every_joint.get(jaws.joint, jaws.open)))
