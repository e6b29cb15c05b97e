"""Describes a cell for the policy file, from which everything else reads it."""

from __future__ import annotations

from math import radians
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError

from t2rd_core.errors import InputError
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.metadata import first_problem
from t2rd_core.runtime.parts import CameraSpec
from t2rd_core.runtime.robot import GRIPPER, YAW, RobotSpec
from t2rd_sim.cell import mounts

if TYPE_CHECKING:
    from t2rd_sim.cell.cell import Cell

CONTROL_RATE_HZ = 10.0
MAX_SPEED_M_S = 0.25
MAX_ACCELERATION_M_S2 = 1.5
MAX_YAW_RATE_RAD_S = 0.8
_YAW_MARGIN_RAD = radians(10)  # beyond the task's range, for errors of the grip


def describe(cell: Cell, task_name: str) -> RobotSpec:
    """With the arm at its start."""
    try:
        robot = _described(cell, task_name)
    except ValidationError as error:
        cause = " ".join(cell.arm.warnings) or first_problem(error)
        raise InputError(f"a policy file cannot describe the task {task_name}: {cause}") from None
    listed = {point for thing in robot.things[2:] for point in thing.keypoint_names}
    if missing := listed - set(robot.keypoint_names):
        raise InputError(
            f"{task_name}: `things` needs the keypoint {min(missing)!r} in keypoints_m"
        )
    return robot


def _described(cell: Cell, task_name: str) -> RobotSpec:
    arm, task, is_own = cell.arm, cell.task, bool(cell.arm.source)
    hand = Pose.of((0, 0, 0), np.roll(cell.hand_at_start_wxyz, -1).tolist())
    flange = Pose(hand.position_m, hand.rotation @ arm.flange_in_hand)
    turns, range_rad = task.yaw_range_rad is not None, task.yaw_range_rad or 0.0
    if fingers := task.fingers(cell):
        range_rad = max(map(abs, fingers.yaws_rad))
    return RobotSpec(
        arm=arm.name,
        task=task_name,
        joint_names=arm.joint_names,
        control_rate_hz=CONTROL_RATE_HZ,
        metres_per_action=MAX_SPEED_M_S / CONTROL_RATE_HZ,
        action_axes=task.action_axes,
        max_acceleration_m_s2=MAX_ACCELERATION_M_S2,
        workspace_min_m=rounded(cell.workspace_m[0]),
        workspace_max_m=rounded(cell.workspace_m[1]),
        start_min_m=rounded(cell.start_m[0]),
        start_max_m=rounded(cell.start_m[1]),
        start_joint_positions_rad=rounded(cell.joint_positions_rad),
        flange_orientation_xyzw=rounded(flange.orientation_xyzw),
        tool_offset_m=rounded(cell.tool_offset_m),
        goal_rgb=task.goal_rgb,
        cameras=tuple(_camera(cell, name) for name in cell.mounts),
        table_height_m=cell.scene.table_height_m,
        base_frame=arm.base_frame if is_own else None,
        flange_frame=arm.flange_frame if is_own else None,
        fingertips_m=cell.fingertips_m,
        hand_ends_m=tuple(map(rounded, arm.hand_ends_m @ arm.flange_in_hand)),
        keypoint_names=tuple(task.keypoints_m(cell)),
        extra_actions=(YAW,) * turns + (GRIPPER,) * task.has_gripper,
        max_yaw_rad=round(min(range_rad + _YAW_MARGIN_RAD, 3.14), 6) * turns,
        max_yaw_rate_rad_s=MAX_YAW_RATE_RAD_S * turns,
        jaws=arm.jaws,
        things=task.things or task.tool_and_goal(),
        goal=task.goal_condition(),
        height_tolerance_m=task.height_tolerance_m,
        fingers=fingers,
    )


def _camera(cell: Cell, name: str) -> CameraSpec:
    pose, keys = cell.camera_pose(name), cell.scene.cameras[name]
    position_m, turn = rounded(pose.position_m), rounded(pose.orientation_xyzw)
    return CameraSpec(name, position_m, turn, mounts.fov_deg(keys), keys.on_wrist)


def rounded(numbers: ArrayLike, digits: int = 8) -> tuple[float, ...]:
    return tuple((np.round(np.asarray(numbers), digits) + 0.0).tolist())
