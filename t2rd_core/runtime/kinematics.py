"""Forward and differential inverse kinematics of the chain from an arm's base to its tool."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pinocchio as pin

from t2rd_core.runtime.arm import ArmSettings
from t2rd_core.runtime.problem import Problem

# Small beside a healthy Jacobian, and enough to keep joint speeds finite at a singularity.
_DAMPING = 1e-4 * np.eye(6)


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

    def carrying(self, inner: Pose) -> Pose:
        """The pose that is `inner` in this pose's own frame."""
        return Pose(self.shifted(inner.position_m).position_m, self.rotation @ inner.rotation)

    def inverse(self) -> Pose:
        return Pose(-self.rotation.T @ self.position_m, self.rotation.T)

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
            raise Problem(f"robot_description is not a readable URDF ({error})") from error
        base, flange = (_find_link(model, name) for name in (base_frame, flange_frame))
        chain = [model.names[index] for index in model.supports[_joint_of(model, flange)]][1:]
        if sorted(chain) != sorted(joint_names) or _joint_of(model, base) != 0:
            raise Problem(
                f"in robot_description, {flange_frame} is moved by "
                f"{', '.join(chain) or 'no joint'}",
                "the arm's settings must list just those, and a base_frame that none moves",
            )
        self.tool_offset_m = np.array(tool_offset_m, float)
        placement = model.frames[flange].placement * pin.SE3(np.eye(3), self.tool_offset_m)
        tool = pin.Frame(
            "t2rd_tool", _joint_of(model, flange), flange, placement, pin.FrameType.OP_FRAME
        )
        self._tool = model.addFrame(tool)
        self._flange = flange
        self._model, self._data = model, model.createData()
        self._neutral, self._from_neutral = pin.neutral(model), np.zeros(model.nv)
        self._base_from_world = model.frames[base].placement.inverse()
        self._twist_to_base = np.kron(np.eye(2), self._base_from_world.rotation)

        joints = [model.joints[model.getJointId(name)] for name in joint_names]
        self._columns = np.array([joint.idx_v for joint in joints])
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
        self._from_neutral[self._columns] = joints_rad
        configuration = pin.integrate(self._model, self._neutral, self._from_neutral)
        pin.computeJointJacobians(self._model, self._data, configuration)  # also places the joints
        in_world = pin.updateFramePlacement(self._model, self._data, self._tool)
        in_base = (self._base_from_world * in_world).homogeneous
        return Pose(in_base[:3, 3], in_base[:3, :3])

    def in_flange(self, link: str) -> Pose | None:
        """The pose of a link in the flange's frame, or None unless it is fixed to the flange."""
        model = self._model
        if not model.existBodyName(link):
            return None
        frame = model.getBodyId(link)
        if _joint_of(model, frame) != _joint_of(model, self._flange):
            return None
        relative = model.frames[self._flange].placement.actInv(model.frames[frame].placement)
        return Pose(relative.translation.copy(), relative.rotation.copy())

    def joint_step_rad(
        self, joints_rad: np.ndarray, goal: Pose, preferred_rad: np.ndarray | None = None
    ) -> np.ndarray:
        """The joint motion that takes the tool to a nearby `goal`, by damped least squares.

        Spare joints also make the part of `preferred_rad` that leaves the tool still.
        """
        step = self.tool_pose(joints_rad).step_to(goal)
        in_world = pin.getFrameJacobian(
            self._model, self._data, self._tool, pin.LOCAL_WORLD_ALIGNED
        )
        jacobian = self._twist_to_base @ in_world[:, self._columns]
        preferred_rad = np.zeros(len(joints_rad)) if preferred_rad is None else preferred_rad
        return damped_step_rad(jacobian, step, preferred_rad)


def damped_step_rad(
    jacobian: np.ndarray, step: np.ndarray, preferred_rad: np.ndarray
) -> np.ndarray:
    """The joint motion nearest to `preferred_rad` that makes `step`; `jacobian` is [6, joints]."""
    rest = np.linalg.solve(jacobian @ jacobian.T + _DAMPING, step - jacobian @ preferred_rad)
    return preferred_rad + rest @ jacobian


def kinematics_of(arm: ArmSettings, urdf: str) -> Kinematics:
    return Kinematics(urdf, arm.joint_names, arm.base_frame, arm.flange_frame, arm.tool_offset_m)


def _find_link(model: pin.Model, name: str) -> int:
    if not model.existBodyName(name):
        links = [frame.name for frame in model.frames if frame.type == pin.FrameType.BODY]
        raise Problem(f"robot_description has no link {name!r}", f"it has {', '.join(links)}")
    return model.getBodyId(name)


def _joint_of(model: pin.Model, frame_id: int) -> int:
    frame = model.frames[frame_id]
    return frame.parentJoint if hasattr(frame, "parentJoint") else frame.parent  # Pinocchio 2
