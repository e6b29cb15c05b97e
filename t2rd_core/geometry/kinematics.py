"""Forward and differential inverse kinematics of the chain from an arm's base to its tool."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pinocchio as pin

from t2rd_core.errors import Problem
from t2rd_core.geometry.links import Joint, Link, arm_joints, pose_in_root, way_to
from t2rd_core.geometry.pose import Pose
from t2rd_core.geometry.urdf import read_description

# Small beside a healthy Jacobian, and enough to keep joint speeds finite at a singularity.
_DAMPING = 1e-4 * np.eye(6)


class Kinematics:
    """Joint vectors follow the order of `joint_names`, whatever the URDF's order is."""

    def __init__(
        self,
        urdf: str | bytes,
        joint_names: Sequence[str],
        base_frame: str,
        flange_frame: str,
        tool_offset_m: Sequence[float],
    ) -> None:
        self._links = links = read_description(urdf)
        for name in (base_frame, flange_frame):
            if name not in links:
                known = f"it has {', '.join(links)}"
                raise Problem(f"robot_description has no link {name!r}", known)
        chain, self.notices = arm_joints(links, flange_frame)
        names = [joint.name for joint in chain.values()]
        if sorted(names) != sorted(joint_names) or _last_moved(links, base_frame) or not names:
            raise Problem(
                f"in robot_description, {flange_frame} is moved by "
                f"{', '.join(names) or 'no joint'}",
                "the arm's settings must list just those, and a base_frame that none moves",
            )
        self._model = model = _model_of(links, chain, base_frame)
        self.tool_offset_m = np.array(tool_offset_m, float)
        self._last_link, self._flange_frame = list(chain)[-1], flange_frame
        flange = _pose_in(links, self._last_link, flange_frame)
        placement = flange * pin.SE3(np.eye(3), self.tool_offset_m)
        tool = pin.Frame("t2rd_tool", len(chain), 0, placement, pin.FrameType.OP_FRAME)
        self._tool = model.addFrame(tool)
        self._data, self._configuration = model.createData(), np.zeros(model.nq)

        self._columns = np.array([names.index(name) for name in joint_names])
        limits = np.array([(j.lower, j.upper, j.speed_per_s) for j in chain.values()])
        self.lower_rad, self.upper_rad, speeds_rad_s = limits[self._columns].T
        self.max_speeds_rad_s = np.where(speeds_rad_s > 0, speeds_rad_s, np.inf)

    def tool_pose(self, joints_rad: np.ndarray) -> Pose:
        self._configuration[self._columns] = joints_rad
        # It also places the joints.
        pin.computeJointJacobians(self._model, self._data, self._configuration)
        in_base = pin.updateFramePlacement(self._model, self._data, self._tool).homogeneous
        return Pose(in_base[:3, 3], in_base[:3, :3])

    def in_flange(self, link: str) -> Pose | None:
        """The pose of a link in the flange's frame, or None unless it is fixed to the flange."""
        if link not in self._links or _last_moved(self._links, link) != self._last_link:
            return None
        relative = _pose_in(self._links, self._flange_frame, link)
        return Pose(relative.translation.copy(), relative.rotation.copy())

    def joint_step_rad(
        self, joints_rad: np.ndarray, goal: Pose, preferred_rad: np.ndarray | None = None
    ) -> np.ndarray:
        """The joint motion that takes the tool to a nearby `goal`, by damped least squares.

        Spare joints also make the part of `preferred_rad` that leaves the tool still.
        """
        step = self.tool_pose(joints_rad).step_to(goal)
        preferred_rad = np.zeros(len(joints_rad)) if preferred_rad is None else preferred_rad
        return damped_step_rad(self._jacobian(), step, preferred_rad)

    def leaning_step_rad(
        self, joints_rad: np.ndarray, goal_m: np.ndarray, is_free: np.ndarray
    ) -> np.ndarray:
        """The least motion of the free joints that takes the tip there, however the tool turns."""
        step = np.append(goal_m - self.tool_pose(joints_rad).position_m, np.zeros(3))
        jacobian = self._jacobian() * is_free
        jacobian[3:] = 0
        return damped_step_rad(jacobian, step, np.zeros(len(joints_rad)))

    def _jacobian(self) -> np.ndarray:
        """[6, joints], at the last `tool_pose`."""
        full = pin.getFrameJacobian(self._model, self._data, self._tool, pin.LOCAL_WORLD_ALIGNED)
        return np.asarray(full.reshape(6, -1)[:, self._columns])


def damped_step_rad(
    jacobian: np.ndarray, step: np.ndarray, preferred_rad: np.ndarray
) -> np.ndarray:
    """The joint motion nearest to `preferred_rad` that makes `step`; `jacobian` is [6, joints]."""
    rest = np.linalg.solve(jacobian @ jacobian.T + _DAMPING, step - jacobian @ preferred_rad)
    return preferred_rad + rest @ jacobian


def _model_of(links: Mapping[str, Link], chain: dict[str, Joint], base_frame: str) -> pin.Model:
    """A model of the chain alone, whose world is the base frame."""
    model, parents = pin.Model(), (base_frame, *chain)
    for index, (name, joint) in enumerate(chain.items()):
        if joint.kind not in ("revolute", "prismatic", "mimic"):
            raise Problem(
                f"in robot_description, the arm hangs on the {joint.kind} joint {joint.name}",
                "make that joint fixed",
            )
        kind = pin.JointModelPrismaticUnaligned if joint.slides else pin.JointModelRevoluteUnaligned
        model.addJoint(index, kind(*joint.axis), _pose_in(links, parents[index], name), joint.name)
    return model


def _last_moved(links: Mapping[str, Link], link: str) -> str | None:
    """The link with a joint that this one is fixed to, or None if it is fixed to the root."""
    return next((name for name in reversed(way_to(links, link)) if links[name].joint), None)


def _pose_in(links: Mapping[str, Link], frame: str, link: str) -> pin.SE3:
    """The pose of one link in the frame of another, with every joint at zero."""
    return pin.SE3(pose_in_root(links, frame)).actInv(pin.SE3(pose_in_root(links, link)))
