"""Solve a camera's pose from its image of the sheet."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from t2rd_core.calibration.sheet import PATTERNS, Placement, board
from t2rd_core.errors import InputError
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.lens import Lens

_LEAST_CORNERS = 8
_WORKING_WIDTH_PX = 1600  # markers of a few pixels are read better enlarged
_MOST_MISFIT_PX = 1.5  # at 640 px of width
# On the sheet. A bend or a wrong lens moves a corner less, and is to show in the misfit.
_STRAY_MM = 15.0
_MARKERS_OF_A_SHEET = 3  # so many in their printed arrangement are no accident


@dataclass(frozen=True)
class Fix:
    camera: Pose  # the optical frame, with z measured from the table top
    pattern: str
    corners: int
    misfit_px: float  # the root mean square, between seen and expected corners
    strays: tuple[int, ...] = ()  # the numbers of markers that were seen off the sheet


@dataclass(frozen=True, eq=False)
class _Marker:
    number: int
    places_mm: np.ndarray  # [4, 2] in the pattern
    seen_px: np.ndarray  # [4, 2] in the working image
    rays: np.ndarray  # [4, 2] at a depth of 1


def locate_camera(rgb: np.ndarray, lens: Lens, placement: Placement) -> Fix:
    lens = lens.resized(rgb.shape[1], rgb.shape[0])
    scale = _WORKING_WIDTH_PX / rgb.shape[1]
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    kind = cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA
    grey = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=kind)

    def to_rays(working_px: np.ndarray) -> np.ndarray:
        seen_px = (np.reshape(working_px, (1, -1, 2)).astype(float) + 0.5) / scale - 0.5
        distortion = np.array(lens.distortion)
        return lens.opencv.undistortPoints(seen_px, lens.matrix, distortion).reshape(-1, 2)

    suspect = "check that the calibration is this camera's"
    suspect += f" ({lens.doubt})" if lens.doubt else ""
    found = _find_markers(grey, to_rays)
    sheets = {pattern: _on_one_sheet(markers) for pattern, markers in found.items()}
    pattern = max(sheets, key=lambda name: len(sheets[name]))
    kept = sheets[pattern]
    others = [[x for x in markers if x not in kept] for markers in found.values()]
    if any(len(_on_one_sheet(markers)) >= _MARKERS_OF_A_SHEET for markers in others):
        raise InputError(
            "the markers lie on two sheets, or on one that is folded; leave one flat sheet in "
            f"view, and {suspect}"
        )
    places_mm, seen_px = _corners(grey, pattern, kept)
    if len(seen_px) < _LEAST_CORNERS:
        raise InputError(
            f"found {len(seen_px)} of the sheet's corners, and {_LEAST_CORNERS} are needed; lay "
            "the sheet from `t2rd align --write-sheet` in full view, move the arm aside, and check "
            "the focus and that the image is not mirrored"
        )
    points_m, rays = placement.on_table_m(pattern, places_mm), to_rays(seen_px)
    _, turn, shift = cv2.solvePnP(points_m, rays, np.eye(3), np.zeros(5), flags=cv2.SOLVEPNP_SQPNP)
    turn, shift = cv2.solvePnPRefineLM(points_m, rays, np.eye(3), np.zeros(5), turn, shift)
    expected = cv2.projectPoints(points_m, turn, shift, np.eye(3), np.zeros(5))[0][:, 0]
    misfit_px = float(np.sqrt(np.square((expected - rays) * lens.focal_px).sum(1).mean()))
    if misfit_px > _MOST_MISFIT_PX * lens.width_px / 640:
        raise InputError(
            f"no camera pose fits the sheet to better than {misfit_px:.1f} px; flatten the sheet, "
            f"and {suspect}"
        )
    camera = Pose(shift.ravel(), cv2.Rodrigues(turn)[0]).inverse()
    strays = tuple(sorted(marker.number for markers in others for marker in markers))
    return Fix(camera, pattern, len(rays), misfit_px, strays)


def _options() -> Any:
    options = cv2.aruco.DetectorParameters()
    options.adaptiveThreshWinSizeMax, options.adaptiveThreshWinSizeStep = 63, 20
    return options


def _find_markers(
    grey: np.ndarray, to_rays: Callable[[np.ndarray], np.ndarray]
) -> dict[str, list[_Marker]]:
    """By the pattern that has their number."""
    options, dictionary = _options(), board(PATTERNS[0]).getDictionary()
    options.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_APRILTAG  # fits whole edges
    corners, ids, _ = cv2.aruco.ArucoDetector(dictionary, options).detectMarkers(grey)
    numbers = [] if ids is None else [int(number) for number in ids.ravel()]
    found = {}
    for pattern in PATTERNS:
        sheet = board(pattern)
        known = dict(zip(np.ravel(sheet.getIds()), sheet.getObjPoints(), strict=True))
        found[pattern] = [
            _Marker(number, known[number][:, :2], seen_px.reshape(4, 2), to_rays(seen_px))
            for number, seen_px in zip(numbers, corners, strict=True)
            if number in known
        ]
    return found


def _on_one_sheet(markers: list[_Marker]) -> list[_Marker]:
    """The most of them that one view of one sheet explains."""
    if len(markers) < 2:
        return markers
    rays = np.vstack([marker.rays for marker in markers])
    places_mm = np.vstack([marker.places_mm for marker in markers])
    _, fits = cv2.findHomography(rays, places_mm, cv2.RANSAC, _STRAY_MM)
    if fits is None:
        return []
    return [marker for marker, fit in zip(markers, fits.reshape(-1, 4), strict=True) if fit.all()]


def _corners(
    grey: np.ndarray, pattern: str, markers: list[_Marker]
) -> tuple[np.ndarray, np.ndarray]:
    """[N, 2] places in the pattern, and the same in the image: the markers', and the squares'."""
    places_mm = [place for marker in markers for place in marker.places_mm]
    seen_px = [place for marker in markers for place in marker.seen_px]
    if pattern == "charuco" and markers:
        sheet = board(pattern)
        seen, ids, *_ = cv2.aruco.CharucoDetector(sheet, detectorParams=_options()).detectBoard(
            grey,
            markerCorners=[marker.seen_px[None] for marker in markers],
            markerIds=np.array([[marker.number] for marker in markers], np.int32),
        )
        if ids is not None:
            places_mm += list(sheet.getChessboardCorners()[ids.ravel(), :2])
            seen_px += list(seen.reshape(-1, 2))
    return np.array(places_mm, float), np.array(seen_px, float)
