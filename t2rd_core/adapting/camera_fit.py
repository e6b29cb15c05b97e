"""Find the camera from a recording with joints: extrinsic calibration with no printed sheet."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from t2rd_core.adapting.camera_search import guess_views
from t2rd_core.adapting.footage import Footage
from t2rd_core.adapting.outline import Outline
from t2rd_core.adapting.twin import Twin
from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.runtime.policy import Policy

LEAST_MATCH = 0.06
_FRAMES_TO_GUESS, _FRAMES_TO_CHOOSE, _FRAMES_TO_FINISH = 40, 16, 60
_COARSE_PX, _FINE_PX = (3.0, 1.5), (1.2, 0.5)
_LAGS_S = (0.0, 0.04, 0.08, 0.12, 0.16, 0.2)


@dataclass(frozen=True)
class CameraFit:
    view: Pinhole
    lag_s: float  # by which images were recorded later than the joint states
    match: float  # of the arm's outline; under LEAST_MATCH the view is not to be trusted


def fit_camera(
    policy: Policy, twin: Twin, trained: Pinhole, footage: Footage, rng: np.random.Generator
) -> CameraFit:
    """With no calibration in the recording, the field of view is fitted as well."""
    background = footage.background

    def outline(view: Pinhole, frames: int, lag_s: float = 0.0) -> Outline:
        part = footage.spread(frames)
        return Outline.of(twin, view, part.joints_rad(lag_s), part.details, background)

    def settled(view: Pinhole) -> Outline:
        for blurs_px in (_COARSE_PX, _COARSE_PX, _FINE_PX):
            view = outline(view, _FRAMES_TO_CHOOSE).refined(blurs_px, fits_lens=False)
        return outline(view, _FRAMES_TO_CHOOSE)

    few = footage.spread(_FRAMES_TO_GUESS)
    skeletons_m = np.array([twin.skeleton_m(pose_rad) for pose_rad in few.joints_rad()])
    keypoints = detect(policy, few.images)[0]
    guesses = guess_views(trained, skeletons_m, keypoints, few.moving(background), rng)
    view = max(map(settled, [trained, *guesses]), key=lambda found: found.match).view
    lag_s = max(_LAGS_S, key=lambda lag_s: outline(view, _FRAMES_TO_CHOOSE, lag_s).match)
    for _ in range(3):
        found = outline(view, _FRAMES_TO_FINISH, lag_s)
        view = found.refined(_FINE_PX, fits_lens=not footage.has_lens)
    return CameraFit(view, lag_s, found.match)


def detect(policy: Policy, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keypoints and confidences. Neither depends on the tool's position, so any will do."""
    seen = [policy.observe(np.tile(image, policy.frames), np.zeros(3)) for image in images]
    return np.array([one.keypoints for one in seen]), np.array([one.confidence for one in seen])
