"""The physical cell: an arm at a table with one task's objects. It knows nothing of pictures."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from t2rd_core.errors import InputError
from t2rd_core.runtime.kinematics import Pose
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.scene import load_scene
from t2rd_sim import mount
from t2rd_sim.arm import Arm, Outfit
from t2rd_sim.drawing import DRAWING, DRAWINGS, FACES
from t2rd_sim.gl import mujoco
from t2rd_sim.ik import Upright
from t2rd_sim.model import MAX_TEXTURE_PX as MAX_TEXTURE_PX
from t2rd_sim.model import TEXTURE_SLOTS as TEXTURE_SLOTS
from t2rd_sim.model import build_model
from t2rd_sim.panda import Panda
from t2rd_sim.tasks import make_task

CONTROL_RATE_HZ = 10.0
MAX_SPEED_M_S = 0.25
MAX_ACCELERATION_M_S2 = 1.5
# The IK's target may lead a blocked tool by no more than this, which bounds the contact force.
MAX_LEAD_M = 0.02

_WORKSPACE_SCALES = (0.9, 1.2, 0.8, 0.7, 1.5, 0.55, 0.45, 0.35)  # tried for a suggestion
_UNDER_THE_FLOOR_M = -2.0
_GRIP_LANDMARKS_M = np.array([(0.0, -0.02, -0.06), (0.0, 0.02, -0.06)])  # from the tool's tip
# The search takes half a second, and a worker builds many cells with one arm.
_POSTURES: WeakKeyDictionary[Arm, dict[Any, tuple[np.ndarray, float]]] = WeakKeyDictionary()


class Cell:
    """Positions and velocities are in the arm's base frame, with z measured from the table top."""

    def __init__(
        self,
        task: str,
        robot: str | None = None,
        tool_frame: str | None = None,
        base_frame: str | None = None,
        scene: str | dict[str, Any] | None = None,
        drawing: int = DRAWING,
        faces: int = FACES,
    ) -> None:
        if drawing not in DRAWINGS:
            raise InputError(f"drawing {drawing!r} is not one of {DRAWINGS}; upgrade T2RD")
        self.drawing = drawing
        self.scene = load_scene(scene or {})
        self.task = make_task(task, self.scene)
        gripper_joints = tuple(self.scene.gripper_joints.items())
        outfit = Outfit(drawing, faces, self.task.finger_gap_m, gripper_joints)
        self.arm = _load_arm(robot, tool_frame, base_frame, outfit)
        self._fingertips_m = self.scene.fingertips_m or self.arm.fingertips_m
        beyond_m = self.task.tool_length_m * self.arm.flange_in_hand[2]
        self._tool_offset_m = (self._fingertips_m + beyond_m).round(6)
        self.model = build_model(self.scene, self.arm, self.task, self._tool_offset_m)
        self.data = mujoco.MjData(self.model)
        self._hand, self._tool = self.data.body("hand"), self.data.site("tool")
        self._ik = Upright(self.model, self.data)
        self._target_m = np.zeros(3)

        self._start_m = _with_heights(self.scene.start_xy_m, self.task.start_height_m)
        workspace_xy_m = (self.scene.workspace_min_xy_m, self.scene.workspace_max_xy_m)
        self._workspace_m = _with_heights(workspace_xy_m, self.task.workspace_height_m)
        self._choose_posture()
        self.reset(self._start_m.mean(0), np.array(self.scene.goal_xy_m[1]))
        self.camera_mount = (
            mount.on_wrist(self.scene, self.flange, self._tool_offset_m)
            if self.scene.camera_on_wrist
            else mount.on_stand(self.scene)
        )
        self.robot = self._describe(task)

    @property
    def notices(self) -> tuple[str, ...]:
        """What was assumed about the user's arm."""
        if isinstance(self.arm, Panda):
            return ()
        pose = ", ".join(f"{angle:.2f}" for angle in self.robot.start_joint_positions_rad)
        return (
            *self.arm.notices,
            f"The {self.arm.name} starts at [{pose}] rad. Its tool's tip is at "
            f"{list(self.robot.tool_offset_m)} m in {self.arm.flange_frame}, and places are "
            f"measured from {self.arm.base_frame}.",
        )

    @property
    def flange(self) -> Pose:
        return Pose(self._hand.xpos.copy(), self._hand.xmat.reshape(3, 3) @ self.arm.flange_in_hand)

    def camera_pose(self, mount: Pose) -> Pose:
        """Where a camera with this mount, such as `camera_mount`, is now."""
        return self.flange.carrying(mount) if self.scene.camera_on_wrist else mount

    @property
    def joint_positions_rad(self) -> np.ndarray:
        return self.data.qpos.copy()

    @property
    def joint_velocities_rad_s(self) -> np.ndarray:
        return self.data.qvel.copy()

    @property
    def tool_position_m(self) -> np.ndarray:
        return self._tool.xpos.copy()

    @property
    def goal_position_m(self) -> np.ndarray:
        return self.data.mocap_pos[0].copy()

    @property
    def offset_m(self) -> np.ndarray:
        return self._tool.xpos - self.data.mocap_pos[0]

    def succeeded(self) -> bool:
        return self.task.succeeded(self.offset_m)

    def contact_force_n(self) -> float:
        total_n, wrench = 0.0, np.zeros(6)
        for index in range(self.data.ncon):
            mujoco.mj_contactForce(self.model, self.data, index, wrench)
            total_n += wrench[0]
        return total_n

    def landmarks_m(self) -> np.ndarray:
        """[K, 3]: the tool, two points on the hand or its grip, then the goal's landmarks."""
        to_base = self._hand.xmat.reshape(3, 3).T
        hand = self._hand.xpos + self.arm.hand_ends_m @ to_base
        if self.scene.camera_on_wrist:  # it cannot see the hand's ends
            hand = self._tool.xpos + _GRIP_LANDMARKS_M @ to_base
        goal = self.data.mocap_pos[0] + self.task.goal_landmarks_m
        return np.vstack([self._tool.xpos, hand, goal])

    def start_episode(self, rng: np.random.Generator) -> None:
        tool_m = rng.uniform(self.robot.start_min_m, self.robot.start_max_m)
        self.reset(tool_m, rng.uniform(*self.scene.goal_xy_m))

    def move_near_goal(self, rng: np.random.Generator) -> None:
        goal_m = self.goal_position_m
        self.reset(goal_m + self.task.near_offset_m(rng), goal_m[:2])

    def reset(self, tool_position_m: np.ndarray, goal_xy_m: np.ndarray) -> None:
        """Put the arm at rest with its tool at the given place."""
        mujoco.mj_resetData(self.model, self.data)
        self.data.mocap_pos[0] = (*goal_xy_m, 0.0)
        self._target_m = np.array(tool_position_m, dtype=float)
        self._ik.place(self._target_m)
        self.data.ctrl = self.data.qpos

    def move_tool(self, velocity_m_s: np.ndarray, dt_s: float) -> None:
        """Set the joint targets that carry the tool along for `dt_s`, pointing down."""
        lead_m = self._target_m + velocity_m_s * dt_s - self._tool.xpos
        self._target_m = self._tool.xpos + lead_m.clip(-MAX_LEAD_M, MAX_LEAD_M)
        self.set_joint_targets(self._ik.towards(self._target_m))

    def set_joint_targets(self, positions_rad: np.ndarray) -> None:
        self.data.ctrl = positions_rad

    def advance(self, dt_s: float) -> None:
        mujoco.mj_step(self.model, self.data, nstep=round(dt_s / self.model.opt.timestep))
        self._ik.update_frames()

    def hide_goal(self) -> None:
        """Until the next reset."""
        self.data.mocap_pos[0, 2] = _UNDER_THE_FLOOR_M
        self._ik.update_frames()

    def pose_joints(self, positions_rad: Iterable[float]) -> None:
        self.data.qpos = self.data.ctrl = self._one_for_each_joint(positions_rad)
        self._ik.update_frames()

    def _one_for_each_joint(self, positions_rad: Iterable[float]) -> np.ndarray:
        names, positions = self.arm.joint_names, np.array(list(positions_rad))
        if len(positions) != len(names) or not (np.abs(positions) <= 2 * np.pi + 0.01).all():
            raise InputError(f"give one position in radians for each of {', '.join(names)}")
        return positions

    def _choose_posture(self) -> None:
        given_rad, ready_rad = self.scene.start_joints_rad, self.arm.ready_pose_rad
        # Our own arm is known to reach all of our own workspace.
        if ready_rad and all(name.startswith(("camera", "gripper")) for name in self.scene.given):
            self._ik.hold(np.array(ready_rad), yaw_rad=0.0)
            return
        guess = given_rad or ready_rad
        guess_rad = self._one_for_each_joint(guess) if guess else None
        known = _POSTURES.setdefault(self.arm, {})
        question: tuple[Any, ...] = (self._start_m.tobytes(), self._workspace_m.tobytes(), guess)
        question += (self._tool_offset_m.tobytes(), self.scene.table_height_m)
        if question in known:
            self._ik.hold(*known[question])
            return
        missed_m = self._ik.find_start(self._start_m.mean(0), self._workspace_m, guess_rad)
        if not missed_m:
            known[question] = (self._ik.ready_pose_rad, self._ik.yaw_rad)
            return
        places = ", ".join(dict.fromkeys(f"({x:.2f}, {y:.2f}) m" for x, y, _ in missed_m))
        remedy = "change workspace_min_xy_m and workspace_max_xy_m in a --scene file"
        for scale in _WORKSPACE_SCALES:
            start_m, box_m = (m * (scale, scale, 1) for m in (self._start_m, self._workspace_m))
            if not self._ik.find_start(start_m.mean(0), box_m.round(2), guess_rad):
                remedy += ", say to {} and {}".format(*box_m[:, :2].round(2).tolist())
                break
        else:
            remedy += f", or its {'start_joints_rad' if given_rad else 'table_height_m'}"
        raise InputError(
            f"with its tool pointing down, the {self.arm.name} cannot reach {places}; {remedy}"
        )

    def _describe(self, task: str) -> RobotSpec:
        """With the arm at its start."""
        camera, is_own = self.camera_pose(self.camera_mount), not isinstance(self.arm, Panda)
        hand = Pose.of((0, 0, 0), np.roll(self._ik.hand_wxyz, -1).tolist())
        flange = Pose(hand.position_m, hand.rotation @ self.arm.flange_in_hand)
        return RobotSpec(
            arm=self.arm.name,
            task=task,
            joint_names=self.arm.joint_names,
            control_rate_hz=CONTROL_RATE_HZ,
            metres_per_action=MAX_SPEED_M_S / CONTROL_RATE_HZ,
            action_axes=self.task.action_axes,
            max_acceleration_m_s2=MAX_ACCELERATION_M_S2,
            workspace_min_m=_rounded(self._workspace_m[0]),
            workspace_max_m=_rounded(self._workspace_m[1]),
            start_min_m=_rounded(self._start_m[0]),
            start_max_m=_rounded(self._start_m[1]),
            start_joint_positions_rad=_rounded(self.data.qpos),
            flange_orientation_xyzw=_rounded(flange.orientation_xyzw),
            tool_offset_m=_rounded(self._tool_offset_m),
            goal_rgb=self.task.goal_rgb,
            camera_position_m=_rounded(camera.position_m),
            camera_orientation_xyzw=_rounded(camera.orientation_xyzw),
            camera_fov_deg=mount.fov_deg(self.scene),
            camera_on_wrist=self.scene.camera_on_wrist,
            table_height_m=self.scene.table_height_m,
            base_frame=self.arm.base_frame if is_own else None,
            flange_frame=self.arm.flange_frame if is_own else None,
            fingertips_m=self._fingertips_m,
        )


def _load_arm(
    file: str | None, tool_frame: str | None, base_frame: str | None, outfit: Outfit
) -> Arm:
    if file is None:
        return Panda(outfit)
    from t2rd_sim.own_arm.load import load_own_arm  # its mesh readers are slow to import

    return load_own_arm(file, tool_frame, base_frame, outfit)


def _with_heights(
    corners_xy_m: Iterable[Iterable[float]], heights_m: Iterable[float]
) -> np.ndarray:
    return np.array([(*xy_m, z_m) for xy_m, z_m in zip(corners_xy_m, heights_m, strict=True)])


def _rounded(numbers: np.ndarray) -> tuple[float, ...]:
    return tuple((numbers.round(8) + 0.0).tolist())
