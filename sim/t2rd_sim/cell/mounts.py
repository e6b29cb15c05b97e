"""Where a scene puts the camera: on a stand, or on the wrist."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.spec import IMAGE, WRIST_IMAGE
from t2rd_core.settings.scene import CAMERA_PREFIXES, CameraKeys, Scene

STAND_FOV_DEG, WRIST_FOV_DEG = 50.0, 100.0
# From the middle of the workspace, which it faces along -x, looking down by 40 degrees.
_STAND_OFFSET_M = np.array([0.55, 0.0, 0.55])
_STAND_ORIENTATION_XYZW = (0.6408563821, 0.6408563821, -0.2988362387, -0.2988362387)
_USUAL_WORKSPACE_M = 0.52  # its longer side
_BRACKET_M, _LEAST_ABOVE_TOOL_M = 0.08, 0.19
CLOSE_UP_FOV_DEG = 58.0  # a RealSense D405
_CLOSE_UP_AHEAD_M, _CLOSE_UP_ABOVE_M, _CLOSE_UP_AIMS_BELOW_M = 0.08, 0.06, 0.05  # the fingertips


def fov_deg(camera: CameraKeys) -> float:
    return camera.fov_deg or (WRIST_FOV_DEG if camera.on_wrist else STAND_FOV_DEG)


def with_usual_mount(scene: Scene, usual: Mapping[str, Any]) -> Scene:
    """A second camera that the scene does not place sits where this arm's owners have it."""
    camera = scene.cameras.get(WRIST_IMAGE)
    if camera is None or camera.position_m:
        return scene
    prefix = CAMERA_PREFIXES[WRIST_IMAGE]
    keys = {f"{prefix}_{key}": getattr(camera, key) or value for key, value in usual.items()}
    return scene.model_copy(update=keys)


def on_stand(scene: Scene, name: str = IMAGE) -> Pose:
    """The optical frame, with z measured from the table top."""
    camera = scene.cameras[name]
    low_m, high_m = np.array(scene.workspace_min_xy_m), np.array(scene.workspace_max_xy_m)
    middle_m, table_m = np.append((low_m + high_m) / 2, 0), np.array([0, 0, scene.table_height_m])
    if camera.position_m is None:
        offset_m = _STAND_OFFSET_M * (high_m - low_m).max() / _USUAL_WORKSPACE_M
        return Pose.of((middle_m + offset_m).round(6), _STAND_ORIENTATION_XYZW)
    position_m = camera.position_m - table_m
    if camera.orientation_xyzw:
        return Pose.of(position_m, camera.orientation_xyzw)
    target_m = camera.looks_at_m - table_m if camera.looks_at_m else middle_m
    return Pose.level(position_m, target_m)


def on_wrist(camera: CameraKeys, flange: Pose, tool_offset_m: np.ndarray) -> Pose:
    """The optical frame in the flange's. `flange` is its pose at the start, in the base frame."""
    ahead, _, up = flange.rotation  # the base's axes
    if camera.position_m is None:
        raised_m = max(0.0, _LEAST_ABOVE_TOOL_M + tool_offset_m @ up)
        position_m = _BRACKET_M * ahead + raised_m * up
    else:
        position_m = np.array(camera.position_m)
    if camera.orientation_xyzw:
        return Pose.of(position_m.tolist(), camera.orientation_xyzw)
    target_m = np.array(camera.looks_at_m or position_m - up)
    # The tool is at the bottom of the image.
    return Pose.looking_at(
        position_m, target_m, down=up * (position_m @ up) - position_m - 1e-6 * ahead
    )


def close_up(
    camera: CameraKeys, flange: Pose, fingertips_m: np.ndarray, tool_length_m: float
) -> Pose:
    """As `on_wrist`, but unless the scene says otherwise it looks at the tip from close by."""
    if camera.orientation_xyzw:
        return on_wrist(camera, flange, fingertips_m)
    ahead, _, up = flange.rotation
    usual_m = fingertips_m + _CLOSE_UP_AHEAD_M * ahead + _CLOSE_UP_ABOVE_M * up
    aim_m = camera.looks_at_m or fingertips_m - max(_CLOSE_UP_AIMS_BELOW_M, tool_length_m) * up
    return Pose.looking_at(np.array(camera.position_m or usual_m), np.array(aim_m), down=-up)
