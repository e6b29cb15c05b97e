"""Lay the simulated arm's outline on the edges that move in a recording.

This asks nothing about how the real arm looks, so it works where the detector is lost or biased.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import minimize

from t2rd_core.adapting.footage import DETAIL_PX, MOVING_LEVELS, levelled
from t2rd_core.adapting.twin import Twin
from t2rd_core.geometry.pinhole import Pinhole

_REACH_PX, _STEP_PX = 12, 0.5  # of the search across the outline
_OFFSETS_PX = np.arange(-_REACH_PX, _REACH_PX + _STEP_PX, _STEP_PX, dtype=np.float32)
_MIDDLE = len(_OFFSETS_PX) // 2
_BESIDE = np.abs(_OFFSETS_PX) >= 3
_MOST_POINTS = 200  # in a frame
# One unit of each thing that is fitted: metres, radians, and degrees of the field of view.
_UNITS = np.array([0.01] * 3 + [0.01] * 3 + [0.5])
_DAMPING = 1e-3  # against what the outline leaves open, in squared pixels for a squared unit


@dataclass(frozen=True)
class Outline:
    view: Pinhole
    points_m: np.ndarray  # [P, 3], on the arm's rim in any of the frames
    normals: np.ndarray  # [P, 2], out of the arm
    edges: np.ndarray  # [P, offsets]: from 0 to 1, that the real rim lies so far out

    @classmethod
    def of(
        cls,
        twin: Twin,
        view: Pinhole,
        joints_rad: np.ndarray,
        details: np.ndarray,
        background: np.ndarray,
    ) -> Outline:
        parts = [(np.empty((0, 3)), np.empty((0, 2)), np.empty((0, len(_OFFSETS_PX))))]
        for pose_rad, image in zip(joints_rad, details, strict=True):
            places_px, normals, depths_m = _rim(twin.arm_depths_m(pose_rad, view, DETAIL_PX))
            if len(places_px):
                points_m = view.unproject((places_px + 0.5) * 2 / DETAIL_PX - 1, depths_m)
                edges = _edges(levelled(image, background), background, places_px, normals)
                parts.append((points_m, normals, edges))
        return cls(view, *map(np.concatenate, zip(*parts, strict=True)))

    @property
    def match(self) -> float:
        """How much stronger the moving edges are on the outline than beside it; 0 is chance."""
        if not len(self.edges):
            return 0.0
        profile = self.edges.sum(0) / max(len(self.edges), _MOST_POINTS)
        return float(profile[_MIDDLE - 1 : _MIDDLE + 2].mean() - profile[_BESIDE].mean())

    def refined(self, blurs_px: tuple[float, ...], fits_lens: bool) -> Pinhole:
        """The view nearby whose outline has the strongest edges, from coarse to fine."""
        if not len(self.edges):
            return self.view
        basis = np.diag(_UNITS)[: 6 + fits_lens]
        here = self.view.project(self.points_m)
        shifts = (_stepped(self.view, 0.01 * step).project(self.points_m) - here for step in basis)
        jacobian = np.column_stack([(shift * self.normals).sum(1) for shift in shifts])
        jacobian *= 100 * DETAIL_PX / 2
        # Whitened, a step of one moves the outline by one pixel, whatever its direction.
        gram = jacobian.T @ jacobian / len(jacobian) + _DAMPING * np.eye(len(basis))
        whitening = np.linalg.inv(np.linalg.cholesky(gram)).T
        step = np.zeros(len(basis))
        for blur_px in blurs_px:
            edges = gaussian_filter1d(self.edges, blur_px / _STEP_PX, axis=1, mode="nearest")
            given = (jacobian @ whitening, edges / max(edges.mean(), 1e-6))
            bounds = [(-_REACH_PX / 2, _REACH_PX / 2)] * len(basis)
            step = minimize(_cost, step, given, jac=True, bounds=bounds, options={"maxiter": 25}).x
        return _stepped(self.view, whitening @ step @ basis)


def _stepped(view: Pinhole, step: np.ndarray) -> Pinhole:
    return Pinhole(view.pose.moved(step[:6]), view.fov_deg + float(step[6]))


def _cost(step: np.ndarray, jacobian: np.ndarray, edges: np.ndarray) -> tuple[float, np.ndarray]:
    free = _MIDDLE + jacobian @ step / _STEP_PX
    at = free.clip(0, edges.shape[1] - 1.001)
    rows, left = np.arange(len(at)), at.astype(int)
    low, rise = edges[rows, left], edges[rows, left + 1] - edges[rows, left]
    slopes = rise * (at == free) / _STEP_PX
    return -(low + rise * (at - left)).mean(), -slopes @ jacobian / len(at)


def _rim(depths_m: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Places in pixels, outward normals and depths, where the arm ends."""
    mask = np.isfinite(depths_m).astype(np.float32)
    on_rim = mask > cv2.erode(mask, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    rows, columns = np.nonzero(on_rim)
    every = len(rows) // _MOST_POINTS + 1
    rows, columns = rows[::every], columns[::every]
    soft = cv2.GaussianBlur(mask, (0, 0), 1.0)
    slopes = [cv2.Sobel(soft, -1, *axis)[rows, columns] for axis in ((1, 0), (0, 1))]
    normals = -np.column_stack(slopes) / np.hypot(*slopes).clip(1e-6)[:, None]
    # The rim's pixels lie inside the true edge, on average by half of their spacing.
    outward_px = normals * np.abs(normals).max(1, keepdims=True, initial=0) / 2
    return np.column_stack([columns, rows]) + outward_px, normals, depths_m[rows, columns]


def _edges(
    image: np.ndarray, background: np.ndarray, places_px: np.ndarray, normals: np.ndarray
) -> np.ndarray:
    """An edge of the arm shows in the image, is new, and has the background on its far side."""
    lines_px = (places_px[:, None] + _OFFSETS_PX[:, None] * normals[:, None]).astype(np.float32)
    x_px, y_px = cv2.split(lines_px)
    seen, new = (
        cv2.remap(levels, x_px, y_px, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        for levels in (image, image - background)
    )
    steps = np.minimum(*(_length(_along(part, 1) - _along(part, -1)) for part in (seen, new)))
    beyond = _length(_along(new, 4))
    return steps / (steps + MOVING_LEVELS) * (1 - 0.7 * beyond / (beyond + MOVING_LEVELS))


def _along(lines: np.ndarray, steps: int) -> np.ndarray:
    count = lines.shape[1]
    return lines[:, (np.arange(count) + steps).clip(0, count - 1)]


def _length(rgb: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("psc,psc->ps", rgb, rgb))
