"""The arm as the controller knows it: its stated settings, and what a calibration corrects."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from t2rd_core.arms.settings import ArmSettings, arm_values, kinematics_of, load_arm
from t2rd_core.calibration.result import TABLE, TOOL_LENGTH, Calibration
from t2rd_core.calibration.solver import Solver
from t2rd_core.control.calibrating import Calibrating
from t2rd_core.errors import InputError, Problem
from t2rd_core.files import refuse_lfs_pointer, user_path
from t2rd_core.geometry.kinematics import Kinematics
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.robot import RobotSpec

TOOL = "tool_offset_m"
_SAME_LENGTH_M = 0.001
_SAME_ARM_M = 0.02  # a calibrated arm differs from its model by far less


class _OffsetKinematics(Kinematics):
    """Of an arm whose joints read less than their true positions by `offsets_rad`."""

    offsets_rad: np.ndarray

    def tool_pose(self, joints_rad: np.ndarray) -> Pose:
        return super().tool_pose(joints_rad + self.offsets_rad)


class ArmSetup:
    """`unknown` names the keys that nobody has stated or measured. They are as trained."""

    def __init__(
        self, arm: str | Path | ArmSettings, robot: RobotSpec, overrides: Mapping[str, Any]
    ) -> None:
        self._robot, self.unknown, self.is_simulated = robot, list[str](), arm == "sim"
        if not isinstance(arm, ArmSettings):
            stated = arm_values(str(arm), robot, overrides)
            self.unknown = [key for key in (TABLE, TOOL) if key not in stated]
            assumed = {key: getattr(robot, key) for key in self.unknown}
            arm = load_arm(str(arm), robot, {**overrides, **assumed})
        self.settings, self._offsets_rad = arm, np.zeros(len(arm.joint_names))
        self.urdf: str | bytes | None = None

    @property
    def refusal(self) -> str | None:
        """Why the arm may neither run nor home."""
        if not self.unknown:
            return None
        return (
            f"{' and '.join(self.unknown)} must be given in the arm's file, or be measured by "
            "~/calibrate"
        )

    def for_robot(self, robot: RobotSpec) -> ArmSetup:
        """The same arm under another policy, whose tool ends as far out as what it holds."""
        other, longer_m = (
            copy.copy(self),
            np.subtract(robot.tool_offset_m, self._robot.tool_offset_m),
        )
        tool_m = tuple((self.settings.tool_offset_m + longer_m).round(6).tolist())
        other._robot, other.settings = robot, self.settings.model_copy(update={TOOL: tool_m})
        other.settings.check_suits(robot)
        if self.urdf is not None:
            other.describe(self.urdf)
        return other

    def describe(self, urdf: str | bytes) -> None:
        check_link_lengths(self.settings, self._robot, kinematics_of(self.settings, urdf))
        self.urdf = urdf

    def begin_calibrating(self, policy: Policy) -> Calibrating:
        knows_table = TABLE not in self.unknown
        return Calibrating(self.solver(policy, knows_table), knows_table)

    def solver(self, policy: Policy, knows_table: bool) -> Solver:
        return Solver(policy, self.settings, knows_table, self.kinematics(with_offsets=False))

    def kinematics(self, with_offsets: bool = True) -> Kinematics:
        """A new one at each call, since it cannot be shared between threads."""
        assert self.urdf is not None
        arm = self.settings
        chain = (arm.joint_names, arm.base_frame, arm.flange_frame, arm.tool_offset_m)
        kinematics = _OffsetKinematics(self.urdf, *chain)
        kinematics.offsets_rad = self._offsets_rad * with_offsets
        return kinematics

    def by_name(
        self, positions_rad: Mapping[str, float] | Sequence[float] | np.ndarray, gripper: str | None
    ) -> dict[str, float]:
        """A sequence has the order of `joint_names`, and then any gripper's. None becomes NaN."""
        if not isinstance(positions_rad, Mapping):
            names = self.settings.joint_names
            if gripper and len(positions_rad) > len(names):
                names = (*names, gripper)
            if len(positions_rad) != len(names):
                raise InputError(f"give one position in radians for each of {', '.join(names)}")
            positions_rad = dict(zip(names, positions_rad, strict=True))
        return {name: math.nan if x is None else x for name, x in positions_rad.items()}

    def correct(self, calibration: Calibration) -> None:
        """What it has measured replaces what was stated. What it only repeats fills a gap."""
        arm, details, measured = self.settings, calibration.details, calibration.errors
        offsets_rad = details.joint_offsets_rad
        if strange := [name for name in offsets_rad if name not in arm.joint_names]:
            raise InputError(f"the calibration is of another arm, which has the joint {strange[0]}")
        if offsets_rad and arm.output != "trajectory":
            raise InputError(
                "the calibration has joint offsets, which need the output trajectory; choose that, "
                "or calibrate again"
            )
        changes: dict[str, Any] = {}
        if calibration.table_height_m is not None and (TABLE in measured or TABLE in self.unknown):
            changes[TABLE] = calibration.table_height_m
        # The table is measured from the tip, so the two are right together even if both are off.
        holds_the_same = abs(details.held_length_m - self._robot.held_length_m) < _SAME_LENGTH_M
        if details.tool_offset_m and holds_the_same and measured.keys() & {TABLE, TOOL_LENGTH}:
            changes[TOOL] = details.tool_offset_m
        corrected = arm.model_copy(update=changes | {"allow_other_geometry": True})
        corrected.check_suits(self._robot)
        self.settings, self.unknown = corrected, [key for key in self.unknown if key not in changes]
        self._offsets_rad = np.array([offsets_rad.get(name, 0.0) for name in arm.joint_names])


def check_link_lengths(arm: ArmSettings, robot: RobotSpec, kinematics: Kinematics) -> None:
    """A UR3 has the very joints and frames of a UR10."""
    if robot.flange_frame is None or arm.allow_other_arm:
        return
    tool = kinematics.tool_pose(np.array(robot.start_joint_positions_rad))
    as_trained_m = tool.shifted(robot.tool_offset_m - kinematics.tool_offset_m).position_m
    apart_m = math.dist(as_trained_m, robot.start_position_m + (0, 0, robot.table_height_m))
    if apart_m > _SAME_ARM_M:
        raise Problem(
            f"robot_description is not the {robot.arm} that the policy was trained with: the start "
            f"pose puts its tool {apart_m:.2f} m elsewhere",
            "set allow_other_arm to true to try it",
        )


def read_urdf(urdf: str | Path) -> str | bytes:
    """From its file, or the text itself."""
    if isinstance(urdf, str) and urdf.lstrip("\ufeff").lstrip().startswith("<"):
        return urdf
    refuse_lfs_pointer(path := user_path(urdf))
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the URDF {urdf}: {error}") from error
