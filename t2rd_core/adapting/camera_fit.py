"""Find the camera of a recording: by calibration, and then exactly by the arm's outline.

Calibration inherits the detector's errors, which are what adapting is to remove.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from t2rd_core.adapting.footage import DETAIL_PX, Footage
from t2rd_core.adapting.outline import Outline
from t2rd_core.adapting.twin import Twin
from t2rd_core.calibration.detection import GOAL, TOOL, Detector
from t2rd_core.calibration.samples import Samples
from t2rd_core.cameras.perception import robot_of
from t2rd_core.control.arm_setup import ArmSetup
from t2rd_core.errors import CheckFailed
from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.spec import IMAGE

LEAST_MATCH = 0.06
_FRAMES_TO_CHOOSE, _FRAMES_TO_FINISH = 16, 60
_COARSE_PX, _FINE_PX = (3.0, 1.5), (1.2, 0.5)
_LAGS_S = (0.0, 0.04, 0.08, 0.12, 0.16, 0.2)


@dataclass(frozen=True)
class CameraFit:
    view: Pinhole
    lag_s: float  # by which images were recorded later than the joint states
    match: float  # of the arm's outline; under LEAST_MATCH the view is not to be trusted


def fit_camera(policy: Policy, twin: Twin, footage: Footage) -> CameraFit:
    """With no calibration in the recording, the field of view is fitted as well."""
    background = footage.background

    def outline(view: Pinhole, frames: int, lag_s: float = 0.0) -> Outline:
        part = footage.spread(frames)
        return Outline.of(twin, view, part.joints_rad(lag_s), part.details, background)

    def settled(view: Pinhole) -> Outline:
        for blurs_px in (_COARSE_PX, _COARSE_PX, _FINE_PX):
            view = outline(view, _FRAMES_TO_CHOOSE).refined(blurs_px, fits_lens=False)
        return outline(view, _FRAMES_TO_CHOOSE)

    guesses = filter(None, (robot_of(policy).camera.pinhole, _calibrated(policy, twin, footage)))
    view = max(map(settled, guesses), key=lambda found: found.match).view
    lag_s = max(_LAGS_S, key=lambda lag_s: outline(view, _FRAMES_TO_CHOOSE, lag_s).match)
    for _ in range(3):
        found = outline(view, _FRAMES_TO_FINISH, lag_s)
        view = found.refined(_FINE_PX, fits_lens=not footage.has_lens)
    return CameraFit(view, lag_s, found.match)


def detect(policy: Policy, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The fixed camera's keypoints, and its confidences of the tool and the goal."""
    detector, keypoints, confidences = Detector(policy), [], []
    for image in images:
        seen = detector.see(IMAGE, image, TOOL)
        assert seen.confidence is not None
        of_goal = detector.look(IMAGE, image, GOAL)[1] if detector.has_wrist else seen.confidence[1]
        keypoints.append(seen.keypoints)
        confidences.append((seen.confidence[0], of_goal))
    return np.array(keypoints), np.array(confidences)


def _calibrated(policy: Policy, twin: Twin, footage: Footage) -> Pinhole | None:
    """With z from the table top. None if the policy does not find the hand."""
    robot, samples = robot_of(policy), Samples()
    lens = Lens.ideal(DETAIL_PX, DETAIL_PX, robot.camera.fov_deg) if footage.has_lens else None
    poses_rad = footage.joints_rad()[:, : len(robot.joint_names)]
    for time_s, joints_rad, image in zip(footage.times_s, poses_rad, footage.details, strict=True):
        samples.add_joints(time_s, joints_rad)
        if samples.wants_image(IMAGE, time_s):
            samples.add_image(IMAGE, time_s, image, lens)
    arm = ArmSetup("sim", robot, {})
    arm.describe(twin.urdf)
    solver = arm.solver(policy, knows_table=True)
    try:
        solver.survey(samples)
    except CheckFailed:
        return None
    found = solver.camera
    return Pinhole(
        found.pose.moved(np.array([0, 0, -robot.table_height_m, 0, 0, 0])), found.fov_deg
    )
