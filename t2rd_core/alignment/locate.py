"""Solve a camera's pose from its picture of the sheet."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from t2rd_core.alignment.sheet import PATTERNS, Placement, board
from t2rd_core.errors import InputError
from t2rd_core.runtime.kinematics import Pose
from t2rd_core.runtime.lens import Lens

_LEAST_CORNERS = 8
_WORKING_WIDTH_PX = 1600  # markers of a few pixels are read better enlarged
_MOST_MISFIT_PX = 1.5  # at 640 px of width


@dataclass(frozen=True)
class Fix:
    camera: Pose  # the optical frame, with z measured from the table top
    pattern: str
    corners: int
    misfit_px: float  # the root mean square, between seen and expected corners


def locate_camera(rgb: np.ndarray, lens: Lens, placement: Placement) -> Fix:
    lens = lens.resized(rgb.shape[1], rgb.shape[0])
    scale = _WORKING_WIDTH_PX / rgb.shape[1]
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    kind = cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA
    grey = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=kind)
    found = {pattern: _find_corners(grey, pattern) for pattern in PATTERNS}
    pattern = max(found, key=lambda name: len(found[name][0]))
    places_mm, seen_px = found[pattern]
    if len(seen_px) < _LEAST_CORNERS:
        raise InputError(
            f"found {len(seen_px)} of the sheet's corners, and {_LEAST_CORNERS} are needed; lay "
            "the sheet from `t2rd align --write-sheet` in full view, move the arm aside, and check "
            "the focus and that the picture is not mirrored"
        )
    seen_px = (seen_px + 0.5) / scale - 0.5
    rays = lens.opencv.undistortPoints(seen_px[None], lens.matrix, np.array(lens.distortion))
    points_m, rays = placement.on_table_m(pattern, places_mm), rays.reshape(-1, 2)
    _, turn, shift = cv2.solvePnP(points_m, rays, np.eye(3), np.zeros(5), flags=cv2.SOLVEPNP_SQPNP)
    turn, shift = cv2.solvePnPRefineLM(points_m, rays, np.eye(3), np.zeros(5), turn, shift)
    expected = cv2.projectPoints(points_m, turn, shift, np.eye(3), np.zeros(5))[0][:, 0]
    misfit_px = float(np.sqrt(np.square((expected - rays) * lens.focal_px).sum(1).mean()))
    if misfit_px > _MOST_MISFIT_PX * lens.width_px / 640:
        raise InputError(
            f"no camera pose fits the sheet to better than {misfit_px:.1f} px; flatten the sheet, "
            "and check that the calibration is this camera's"
        )
    camera = Pose(shift.ravel(), cv2.Rodrigues(turn)[0]).inverse()
    return Fix(camera, pattern, len(rays), misfit_px)


def _find_corners(grey: np.ndarray, pattern: str) -> tuple[np.ndarray, np.ndarray]:
    """[N, 2] places in the pattern, and the same in the picture: the markers', and the squares'."""
    sheet, options = board(pattern), cv2.aruco.DetectorParameters()
    options.adaptiveThreshWinSizeMax, options.adaptiveThreshWinSizeStep = 63, 20
    pairs: list[tuple[Any, Any]] = []
    if pattern == "charuco":
        seen, ids, *_ = cv2.aruco.CharucoDetector(sheet, detectorParams=options).detectBoard(grey)
        if ids is not None:
            pairs.append((sheet.getChessboardCorners()[ids.ravel()], seen))
    options.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_APRILTAG  # fits whole edges
    markers, ids, _ = cv2.aruco.ArucoDetector(sheet.getDictionary(), options).detectMarkers(grey)
    known = dict(zip(np.ravel(sheet.getIds()), sheet.getObjPoints(), strict=True))
    if ids is not None:
        pairs += [
            (known[n], seen) for n, seen in zip(ids.ravel(), markers, strict=True) if n in known
        ]
    places_mm = [place[:2] for places, _ in pairs for place in places]
    seen_px = [place for _, seen in pairs for place in seen.reshape(-1, 2)]
    return np.array(places_mm, float), np.array(seen_px, float)
