"""Other places for the fixed camera than the cell's own."""

from __future__ import annotations

from dataclasses import replace
from math import cos, radians, sin

import cv2
import numpy as np

from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.runtime.spec import IMAGE
from t2rd_sim.cell.cell import Cell
from t2rd_sim.randomisation.appearance import Appearance, CameraError
from t2rd_sim.shapes.clutter import triple

_LEAST_SIZE_M = 0.27  # a camera stands no closer to a small arm than to a workspace of this size


def size_of_m(robot: RobotSpec) -> float:
    return max(np.subtract(robot.workspace_max_m, robot.workspace_min_m).max(), _LEAST_SIZE_M)


def direction(around_rad: float, up_rad: float) -> np.ndarray:
    return np.array([cos(up_rad) * cos(around_rad), cos(up_rad) * sin(around_rad), sin(up_rad)])


def calibrated_view(robot: RobotSpec, rng: np.random.Generator) -> Pinhole:
    """From anywhere around the table, as the controller resamples a calibrated camera's image."""
    back = direction(radians(rng.uniform(-100, 100)), radians(rng.uniform(20, 70)))
    view = robot.view_from(robot.middle_m + back * size_of_m(robot) * rng.triangular(1.1, 1.5, 3))
    return Pinhole(view.pose, view.fov_deg * rng.uniform(1.0, 1.14))


def seen_from(
    view: Pinhole, appearance: Appearance, cell: Cell, rng: np.random.Generator
) -> Appearance:
    """With the fixed camera there, and aimed a little off."""
    mount = cell.mounts[IMAGE]
    turn_rad = cv2.Rodrigues(mount.rotation.T @ view.pose.rotation)[0].ravel()
    camera = CameraError(
        triple(view.pose.position_m - mount.position_m),
        triple(turn_rad + rng.normal(0, radians(1.5), 3)),
        view.fov_deg - cell.robot.camera.fov_deg,
        appearance.camera.of_wrist,
    )
    return replace(appearance, camera=camera)
