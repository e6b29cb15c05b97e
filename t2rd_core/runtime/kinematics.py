"""Forward and differential inverse kinematics of the chain from an arm's base to its tool."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pinocchio as pin

from t2rd_core.errors import InputError
from t2rd_core.runtime.arm import ArmSettings

# Small beside a healthy Jacobian, and enough to keep joint speeds finite at a singularity.
_DAMPING = 0.01


@dataclass(frozen=True)
class Pose:
    """In the arm's base frame."""

    position_m: np.ndarray
    rotation: np.ndarray  # [3, 3]

    @classmethod
    def of(cls, position_m: Sequence[float], orientation_xyzw: Sequence[float]) -> Pose:
        quaternion = pin.Quaternion(np.array(orientation_xyzw, float)).normalized()
        return cls(np.array(position_m, float), quaternion.toRotationMatrix())

    @property
    def orientation_xyzw(self) -> np.ndarray:
        return pin.Quaternion(self.rotation).coeffs().copy()

    def shifted(self, offset_m: np.ndarray) -> Pose:
        """The point at `offset_m` in this pose's own frame."""
        return Pose(self.position_m + self.rotation @ offset_m, self.rotation)

    def moved(self, step: np.ndarray) -> Pose:
        """After a step of [x, y, z in metres, rotation vector in radians]."""
        return Pose(self.position_m + step[:3], pin.exp3(step[3:]) @ self.rotation)

    def step_to(self, goal: Pose) -> np.ndarray:
        """The step for `moved` that ends at `goal`."""
        turn_rad = pin.log3(goal.rotation @ self.rotation.T)
        return np.concatenate([goal.position_m - self.position_m, turn_rad])


class Kinematics:
    """Joint vectors follow the order of `joint_names`, whatever the URDF's order is."""

    def __init__(
        self,
        urdf: str,
        joint_names: Sequence[str],
        base_frame: str,
        flange_frame: str,
        tool_offset_m: Sequence[float],
    ) -> None:
        try:
            model = pin.buildModelFromXML(urdf)
        except (ValueError, RuntimeError) as error:
            raise InputError(f"robot_description is not a readable URDF ({error})") from error
        base, flange = (_find_link(model, name) for name in (base_frame, flange_frame))
        chain = [model.names[index] for index in model.supports[_joint_of(model, flange)]][1:]
        if sorted(chain) != sorted(joint_names) or _joint_of(model, base) != 0:
            raise InputError(
                f"in robot_description, {flange_frame} is moved by {', '.join(chain) or 'no joint'}"
                f"; the arm's settings must list just those, and a base_frame that none moves"
            )
        self._model, self._data, self._flange = model, model.createData(), flange
        self._neutral = pin.neutral(model)
        self._base_from_world = model.frames[base].placement.inverse()
        self.tool_offset_m = np.array(tool_offset_m, float)

        joints = [model.joints[model.getJointId(name)] for name in joint_names]
        self._columns = [joint.idx_v for joint in joints]
        # A continuous joint is stored as a cosine and a sine, and has no limits.
        limits_rad = [
            (model.lowerPositionLimit[joint.idx_q], model.upperPositionLimit[joint.idx_q])
            if joint.nq == 1
            else (-np.inf, np.inf)
            for joint in joints
        ]
        self.lower_rad, self.upper_rad = np.array(limits_rad).T
        speeds_rad_s = model.velocityLimit[self._columns]
        self.max_speeds_rad_s = np.where(speeds_rad_s > 0, speeds_rad_s, np.inf)

    def tool_pose(self, joints_rad: np.ndarray) -> Pose:
        pin.forwardKinematics(self._model, self._data, self._configuration(joints_rad))
        in_world = pin.updateFramePlacement(self._model, self._data, self._flange)
        flange = self._base_from_world * in_world
        return Pose(flange.translation.copy(), flange.rotation.copy()).shifted(self.tool_offset_m)

    def joint_step_rad(
        self, joints_rad: np.ndarray, goal: Pose, preferred_rad: np.ndarray | None = None
    ) -> np.ndarray:
        """The joint motion that takes the tool to a nearby `goal`, by damped least squares.

        Spare joints also make the part of `preferred_rad` that leaves the tool still.
        """
        pose = self.tool_pose(joints_rad)
        jacobian = self._jacobian(joints_rad, pose.rotation)
        preferred_rad = np.zeros(len(joints_rad)) if preferred_rad is None else preferred_rad
        rest = pose.step_to(goal) - jacobian @ preferred_rad
        damped = jacobian @ jacobian.T + _DAMPING**2 * np.eye(6)
        return preferred_rad + jacobian.T @ np.linalg.solve(damped, rest)

    def _jacobian(self, joints_rad: np.ndarray, flange_rotation: np.ndarray) -> np.ndarray:
        local = pin.computeFrameJacobian(
            self._model, self._data, self._configuration(joints_rad), self._flange, pin.LOCAL
        )[:, self._columns]
        linear = local[:3] - pin.skew(self.tool_offset_m) @ local[3:]
        return np.vstack([flange_rotation @ linear, flange_rotation @ local[3:]])

    def _configuration(self, joints_rad: np.ndarray) -> np.ndarray:
        from_neutral = np.zeros(self._model.nv)
        from_neutral[self._columns] = joints_rad
        return pin.integrate(self._model, self._neutral, from_neutral)


def kinematics_of(arm: ArmSettings, urdf: str) -> Kinematics:
    return Kinematics(urdf, arm.joint_names, arm.base_frame, arm.flange_frame, arm.tool_offset_m)


def _find_link(model: pin.Model, name: str) -> int:
    if not model.existBodyName(name):
        links = [frame.name for frame in model.frames if frame.type == pin.FrameType.BODY]
        raise InputError(f"robot_description has no link {name!r}; it has {', '.join(links)}")
    return model.getBodyId(name)


def _joint_of(model: pin.Model, frame_id: int) -> int:
    frame = model.frames[frame_id]
    return frame.parentJoint if hasattr(frame, "parentJoint") else frame.parent  # Pinocchio 2
