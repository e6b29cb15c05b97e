"""The simulator's side of `t2rd align`: the trained view, and the scene for a camera's place."""

from __future__ import annotations

import numpy as np

from t2rd_core.calibration import overlay
from t2rd_core.calibration.advice import with_camera
from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.parts import CameraSpec
from t2rd_core.settings.scene import Scene
from t2rd_sim.cell.cell import Cell
from t2rd_sim.preview import plain_view


def draw_overlay(
    cell: Cell, rgb: np.ndarray, lens: Lens, sheet_outline_m: np.ndarray, camera: CameraSpec
) -> np.ndarray:
    outline = Pinhole(cell.camera_pose(camera.name), camera.fov_deg).project(sheet_outline_m)
    cell.hide_goal()
    trained = plain_view(cell, overlay.SIDE_PX, name=camera.name)
    return overlay.overlay(rgb, lens, camera.fov_deg, trained, outline)


def scene_for(cell: Cell, found: Pose, lens: Lens, camera: CameraSpec) -> Scene:
    """The node crops a wider lens to the trained field of view, so only a narrower one counts."""
    mount = cell.flange.inverse().carrying(found) if camera.on_wrist else found
    return with_camera(cell.scene, mount, min(lens.fov_deg, camera.fov_deg), camera.name)
