"""The ideal cameras to which the images of calibrated ones are resampled for a policy.

Each stands where the real one does, so resampling needs no depth.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from t2rd_core.arms.settings import ArmSettings
from t2rd_core.calibration.result import Calibration
from t2rd_core.cameras.perception import Aim, Perception, robot_of
from t2rd_core.geometry.pinhole import Pinhole, elevation_deg
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.parts import CameraSpec
from t2rd_core.runtime.robot import RobotSpec

# As seen from the workspace or the tip: how far a camera may be from its trained place.
_MOST_ASIDE_DEG, _MOST_ASIDE_ON_WRIST_DEG, _MOST_NEARER = 12.0, 20.0, 1.5
_LEAST_ELEVATION_DEG = 15.0


def flange_at_start(robot: RobotSpec, tool_offset_m: tuple[float, ...]) -> Pose:
    tool = Pose.of(robot.start_position_m.tolist(), robot.flange_orientation_xyzw)
    return tool.shifted(-np.array(tool_offset_m))


def view_like(trained: Pinhole, position_m: np.ndarray, point_m: np.ndarray) -> Pinhole:
    """The camera at this position that shows the point at its trained place and scale."""
    before_m, now_m = point_m - trained.pose.position_m, point_m - position_m
    axis = np.cross(before_m, now_m)
    turn_rad = axis / max(math.hypot(*axis), 1e-12) * _angle_rad(before_m, now_m)
    rotation = trained.pose.moved(np.append(np.zeros(3), turn_rad)).rotation
    half_view = trained.half_view * math.hypot(*before_m) / math.hypot(*now_m)
    return Pinhole(Pose(position_m, rotation), math.degrees(2 * math.atan(half_view)))


def apply_calibration(
    perception: Perception, calibration: Calibration, arm: ArmSettings | None = None
) -> str | None:
    """Says why the policy cannot work with these cameras, if so. `arm` is corrected already.

    A camera that the calibration lacks stays as it was trained.
    """
    policy, cameras, aims, problem = perception.policy, [], {}, None
    robot, table_m = robot_of(policy), arm.table_height_m if arm else calibration.table_height_m
    table_m = robot.table_height_m if table_m is None else table_m
    flange = flange_at_start(robot, arm.tool_offset_m if arm else robot.tool_offset_m)
    for camera in robot.cameras:
        if (pose := calibration.poses.get(camera.name)) is None:
            cameras.append(camera)
            continue
        if camera.on_wrist:
            pose, point_m = flange.carrying(pose), robot.start_position_m
        else:
            pose, point_m = Pose(pose.position_m - (0, 0, table_m), pose.rotation), robot.middle_m
        if policy.takes_cameras and not camera.on_wrist:
            view = robot.view_from(pose.position_m)
            problem = problem or _too_low(pose.position_m - point_m)
        else:
            view = view_like(camera.pinhole, pose.position_m, point_m)
            problem = problem or _too_far(camera, pose.position_m, point_m)
        placed = (tuple(view.pose.position_m), tuple(view.pose.orientation_xyzw))
        cameras.append(CameraSpec(camera.name, *placed, view.fov_deg, camera.on_wrist))
        known, turn = calibration.camera(camera.name), pose.rotation.T @ view.pose.rotation
        fov_deg = calibration.fovs_deg[camera.name] or camera.fov_deg
        aims[camera.name] = Aim(turn, fov_deg, known.lens, known.lens_is_fitted)
    perception.use(replace(robot, cameras=tuple(cameras)), aims)
    return problem


def _too_low(way_m: np.ndarray) -> str | None:
    if (above_deg := elevation_deg(way_m)) >= _LEAST_ELEVATION_DEG:
        return None
    return (
        f"the camera stands only {above_deg:.0f} degrees above the table; raise it to 25 or "
        "more, and calibrate again"
    )


def _too_far(camera: CameraSpec, position_m: np.ndarray, point_m: np.ndarray) -> str | None:
    trained_m, found_m = camera.position_m - point_m, position_m - point_m
    aside_deg = math.degrees(_angle_rad(trained_m, found_m))
    most_deg = _MOST_ASIDE_ON_WRIST_DEG if camera.on_wrist else _MOST_ASIDE_DEG
    nearer = math.hypot(*trained_m) / math.hypot(*found_m)
    if aside_deg <= most_deg and 1 / _MOST_NEARER <= nearer <= _MOST_NEARER:
        return None
    return (
        f"the {camera.label or 'fixed'} camera is {100 * math.dist(trained_m, found_m):.0f} cm and "
        f"{aside_deg:.0f} degrees from the one place that this policy knows; move it back, or "
        "train with the calibration as --scene"
    )


def _angle_rad(a: np.ndarray, b: np.ndarray) -> float:
    return math.atan2(math.hypot(*np.cross(a, b)), a @ b)
