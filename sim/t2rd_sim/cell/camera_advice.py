"""Notices a camera's quaternion that was typed in another convention, and converts it."""

from __future__ import annotations

from itertools import product

import numpy as np

from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.parts import CameraSpec
from t2rd_core.settings.scene import CAMERA_PREFIXES, Scene

_MOST_ROLL = 0.5  # its sine
_CAMERA_FRAMES = {  # the optical frame's axes in each
    "the optical frame": np.eye(3),
    "the body frame (x forward, z up)": np.array([(0.0, 0, 1), (-1, 0, 0), (0, -1, 0)]),
    "a MuJoCo or OpenGL camera (z backward, y up)": np.diag([1.0, -1, -1]),
}


def shows(view: Pinhole, points_m: np.ndarray) -> np.ndarray:
    return (np.abs(view.project(points_m)).max(-1) <= 1) & (view.depths_m(points_m) > 0)


def _is_upright(view: Pinhole) -> bool:
    right_rises, down_rises, _ = view.pose.rotation[2]
    return bool(max(abs(right_rises), down_rises) < _MOST_ROLL)


def convention_advice(scene: Scene, camera: CameraSpec, target_m: np.ndarray) -> str:
    """Sentences on the convention, if the scene gives a quaternion and that is in doubt."""
    is_sound = shows(camera.pinhole, target_m) and _is_upright(camera.pinhole)
    if is_sound or not scene.cameras[camera.name].orientation_xyzw:
        return ""
    return (
        f" {CAMERA_PREFIXES[camera.name]}_orientation_xyzw must be that of the optical frame "
        f"(z forward, y down), with w last.{_other_readings(scene, camera, target_m)}"
    )


def rolled_notice(scene: Scene, camera: CameraSpec, target_m: np.ndarray) -> str:
    """A quaternion of another convention may happen to look the right way, but rolled."""
    is_rolled = shows(camera.pinhole, target_m) and not _is_upright(camera.pinhole)
    if not (is_rolled and _other_readings(scene, camera, target_m)):
        return ""
    name = CAMERA_PREFIXES[camera.name].replace("_", " ")
    return (
        f"The {name} lies on its side or upside down.{convention_advice(scene, camera, target_m)}"
    )


def _other_readings(scene: Scene, camera: CameraSpec, target_m: np.ndarray) -> str:
    """A sentence for each convention by which the scene's quaternion shows the target upright."""
    if not (given := scene.cameras[camera.name].orientation_xyzw):
        return ""
    position_m, orders = camera.position_m, {"": given, " with w first": (*given[1:], given[0])}
    # For a wrist camera this is the flange's rotation.
    to_base = camera.pinhole.pose.rotation @ Pose.of(position_m, given).rotation.T
    sentences = ""
    for (order, xyzw), (frame, to_optical) in product(orders.items(), _CAMERA_FRAMES.items()):
        meant = Pose(np.array(position_m), Pose.of(position_m, xyzw).rotation @ to_optical)
        view = Pinhole(Pose(meant.position_m, to_base @ meant.rotation), camera.fov_deg)
        if shows(view, target_m) and _is_upright(view):
            numbers = (meant.orientation_xyzw.round(4) + 0.0).tolist()
            sentences += f" If yours is that of {frame}{order}, write {numbers}."
    return sentences
