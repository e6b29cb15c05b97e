"""Labels for real frames: from the joints and the camera, or else from the policy itself."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from t2rd_core.adapting.camera_fit import detect
from t2rd_core.adapting.footage import Footage
from t2rd_core.adapting.twin import GOAL, TOOL, Layers, Twin
from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.spec import IN_VIEW

_SHIFTS_PX = ((0, 0), (2, 1), (-1, 2), (-2, -1), (1, -2))  # against the detector's grid of four
_GAINS = (1.0, 0.8, 1.2, 0.9, 1.1)
_STEADY = 0.04  # of half the image's side
_EDGE_COVER = 0.2  # of a pixel; of a pale hand on a pale table, only thin edges are seen to move
_SAME_HUE = 0.95  # the cosine between two colours, once their grey is taken off
_GOAL_AREAS = (0.03, 2.5)  # of a patch of its colour, as shares of its width squared


class RealFrames(NamedTuple):
    image: np.ndarray
    keypoints: np.ndarray  # [N, 3, 2], the tool's
    is_labelled: np.ndarray  # [N]
    cover: np.ndarray  # of the arm; both as in `Layers`
    depth_m: np.ndarray


def by_joints(footage: Footage, arms: Layers) -> RealFrames:
    everything = np.ones(len(footage), bool)
    return RealFrames(footage.images, arms.keypoints[:, TOOL], everything, arms.cover, arms.depth_m)


def by_policy(policy: Policy, footage: Footage, background: np.ndarray) -> RealFrames:
    """It is believed where it finds the same tool in several views, on something that moves."""
    views, side_px = [], policy.image_size_px
    for (x, y), gain in zip(_SHIFTS_PX, _GAINS, strict=True):
        shifted = np.roll(footage.images, (y, x), (1, 2))
        keypoints, confidence = detect(policy, (shifted * gain).clip(0, 255).astype(np.uint8))
        views.append((keypoints[:, TOOL] - np.array([x, y]) * 2 / side_px, confidence[:, 0]))
    places, confidences = map(np.array, zip(*views, strict=True))
    keypoints, moving = np.median(places, axis=0), footage.moving(background)
    is_steady = np.median(np.linalg.norm(places - keypoints, axis=-1).max(-1), axis=0) < _STEADY
    is_sure = is_steady & (confidences.mean(0) >= IN_VIEW) & on_motion(keypoints, moving)
    is_sure &= np.abs(keypoints).max((1, 2)) < 1  # beyond the image's edge they are guesses
    return RealFrames(
        footage.images, keypoints.astype(np.float32), is_sure, moving, np.zeros_like(moving)
    )


def on_motion(keypoints: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """[N]: whether all of the tool's keypoints lie on, or next to, something that moves."""
    count, side_px, _ = moving.shape
    near = np.array([cv2.dilate(mask, np.ones((5, 5), np.uint8)) for mask in moving])
    x, y = ((keypoints[:, TOOL] + 1) / 2 * side_px).clip(0, side_px - 1).astype(int).T
    return (near[np.arange(count), y, x] > _EDGE_COVER).all(0)


def without_goals(policy: Policy, real: RealFrames, view: Pinhole, twin: Twin) -> RealFrames:
    """Paint over whatever may be the real goal or object, which would be unlearned."""
    robot, side_px = policy.info.robot, policy.image_size_px
    assert robot is not None
    px_per_m = side_px / 2 / view.half_width_m(robot.middle_m).clip(0.05)
    of_goal = slice(GOAL.start, GOAL.start + len(robot.things[1].keypoint_names))
    images = []
    for image, cover, keypoints, confidence in zip(
        real.image, real.cover, *detect(policy, real.image), strict=True
    ):
        patches = [_patches(image, rgb, width_m * px_per_m) for rgb, width_m in twin.colours]
        coloured = np.any(patches, axis=0)
        mask = coloured.astype(np.uint8)
        if confidence[1] >= IN_VIEW:
            centre_px = ((keypoints[of_goal].mean(0) + 1) / 2 * side_px).astype(int)
            cv2.circle(
                mask, centre_px.tolist(), round(0.6 * twin.colours[0][1] * px_per_m), (1,), -1
            )
        # What moves may be the arm, unless it has the goal's colour and no joints say that it is.
        is_arm = (cover > 0.5) & (real.depth_m.any() | ~coloured)
        mask = cv2.dilate(mask, np.ones((3, 3), np.uint8)) * ~is_arm
        images.append(cv2.inpaint(image, mask, 2, cv2.INPAINT_TELEA))
    return real._replace(image=np.array(images))


def _patches(image: np.ndarray, rgb: tuple[float, ...], width_px: float) -> np.ndarray:
    """Those of about this colour and size."""
    coloured = _has_hue(image, np.array(rgb))
    _, patches, statistics, _ = cv2.connectedComponentsWithStats(coloured.astype(np.uint8))
    areas = statistics[:, cv2.CC_STAT_AREA] / width_px**2
    return coloured & ((areas > _GOAL_AREAS[0]) & (areas < _GOAL_AREAS[1])).take(
        patches.astype(int)
    )


def _has_hue(image: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """Half as saturated will do, as gloss and a camera's tone curve wash colours out."""
    chroma, wanted = image - image.mean(2, keepdims=True), rgb - rgb.mean()
    is_alike = chroma @ wanted > _SAME_HUE * np.linalg.norm(chroma, axis=2) * np.linalg.norm(wanted)
    return is_alike & (2.0 * np.ptp(image, axis=2) * rgb.max() > image.max(2) * np.ptp(rgb))
