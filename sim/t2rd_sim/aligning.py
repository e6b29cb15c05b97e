"""The simulator's side of `t2rd align`: the trained view, and the scene for a camera's place."""

from __future__ import annotations

import numpy as np

from t2rd_core.calibration import overlay
from t2rd_core.calibration.advice import with_camera
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.lens import Lens
from t2rd_core.settings.scene import Scene
from t2rd_sim.cell.cell import Cell
from t2rd_sim.preview import plain_view
from t2rd_sim.rendering.camera import project


def draw_overlay(
    cell: Cell, rgb: np.ndarray, lens: Lens, sheet_outline_m: np.ndarray
) -> np.ndarray:
    fov_deg = cell.robot.camera_fov_deg
    outline = project(sheet_outline_m, cell.camera_pose(cell.camera_mount), fov_deg)
    cell.hide_goal()
    return overlay.overlay(rgb, lens, fov_deg, plain_view(cell, overlay.SIDE_PX), outline)


def scene_for(cell: Cell, camera: Pose, lens: Lens) -> Scene:
    """The node crops a wider lens to the trained field of view, so only a narrower one counts."""
    mount = cell.flange.inverse().carrying(camera) if cell.scene.camera_on_wrist else camera
    return with_camera(cell.scene, mount, min(lens.fov_deg, cell.robot.camera_fov_deg))
