"""The physical cell: an arm at a table with one task's objects. It knows nothing of images."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import cached_property
from itertools import product
from math import atan2, cos, hypot, pi, remainder, sin
from typing import Any

import numpy as np

from t2rd_core.arms.built_in import BUILT_IN_ARMS, PANDA
from t2rd_core.errors import InputError
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.spec import GRIPPER_OPENING, IMAGE, TOOL_POSITION, TOOL_YAW
from t2rd_core.settings.scene import load_scene
from t2rd_sim.arms.arm import Arm, ArmOptions, one_for_each_joint
from t2rd_sim.arms.panda import Panda
from t2rd_sim.cell import mounts
from t2rd_sim.cell.bench_errors import OBJECT_BODY, BenchErrors, scale_body
from t2rd_sim.cell.cheap_joints import CheapJoints
from t2rd_sim.cell.description import MAX_SPEED_M_S, describe
from t2rd_sim.cell.finger_servo import Grip
from t2rd_sim.cell.ik import IkSolver, pointing_down_wxyz
from t2rd_sim.cell.model import HELD_BODY, build_model
from t2rd_sim.cell.posture import check_turning, hold_posture
from t2rd_sim.gl import mujoco
from t2rd_sim.meshes import DRAWING, DRAWINGS, FACES
from t2rd_sim.tasks import Task, make_task
from t2rd_sim.tasks.task import EXPERT_GAIN_PER_S

# The IK's target may lead a blocked tool by no more than this, which bounds the contact force.
MAX_LEAD_M = 0.02

_ARM, _FIXED = 1, 2  # bits, for the geoms of a contact
_UNDER_THE_FLOOR_M = -2.0
_GRIP_LANDMARKS_M = np.array([(0.0, -0.02, -0.06), (0.0, 0.02, -0.06)])  # from the tool's tip


class Cell:
    """Positions and velocities are in the arm's base frame, with z measured from the table top."""

    def __init__(
        self,
        task: str | type[Task],
        robot: str | Arm | None = None,
        tool_frame: str | None = None,
        base_frame: str | None = None,
        scene: str | dict[str, Any] | None = None,
        drawing: int = DRAWING,
        faces: int = FACES,
        tolerant: bool = True,
    ) -> None:
        if drawing not in DRAWINGS:
            raise InputError(f"drawing {drawing!r} is not one of {DRAWINGS}; upgrade T2RD")
        self.drawing = drawing
        self.scene = load_scene(scene or {}, robot if isinstance(robot, str) else None)
        self.task = make_task(task, self.scene)
        if tolerant:
            self.task.tolerate()
        if self.task.has_wrist_camera:
            self.scene = self.scene.model_copy(update={"wrist_camera": True})
        gripper_joints = tuple(self.scene.gripper_joints.items())
        options = ArmOptions(
            drawing, faces, self.task.finger_gap_m, gripper_joints, self.task.has_gripper
        )
        self.arm = _load_arm(robot, tool_frame, base_frame, options)
        self.scene = mounts.with_usual_mount(self.scene, self.arm.wrist_camera or {})
        if self.task.wrist_camera_is_close:
            fov_deg = self.scene.wrist_camera_fov_deg or mounts.CLOSE_UP_FOV_DEG
            self.scene = self.scene.model_copy(update={"wrist_camera_fov_deg": fov_deg})
        self.task.suit(self.arm)
        self.fingertips_m = self.scene.fingertips_m or self.arm.fingertips_m
        beyond_m = self.task.tool_length_m * self.arm.flange_in_hand[2]
        self.tool_offset_m = (self.fingertips_m + beyond_m).round(6)
        self.model = build_model(self.scene, self.arm, self.task, self.tool_offset_m)
        self.data = mujoco.MjData(self.model)
        self._hand, self._tool = self.data.body("hand"), self.data.site("tool")
        goal = self.model.body("goal").mocapid[0]
        self._goal_m, self._goal_wxyz = self.data.mocap_pos[goal], self.data.mocap_quat[goal]
        self._ik = IkSolver(self.model, self.data, self.arm.joint_names)
        self.joints = CheapJoints(self.model, self.data, self._ik)
        self._servos = [self.model.actuator(name).id for name in self.arm.joint_names]
        # Nothing that is fixed gives way, so pressing on it is what `contact_force_n` counts.
        roots = self.model.body_rootid[self.model.geom_bodyid]
        is_free = self.model.body_treeid[self.model.geom_bodyid] >= 0
        self._sides = np.where(
            roots == self.model.body("base").id, _ARM, ~is_free * _FIXED
        ).tolist()
        self._is_of_arm = self.model.body_rootid == self.model.body("base").id
        self._peak_force_n, self.errors = 0.0, BenchErrors()
        self._target_m: np.ndarray = np.zeros(3)
        self._target_yaw_rad = 0.0

        self.start_m = _with_heights(self.scene.start_xy_m, self.task.start_height_m)
        workspace_xy_m = (self.scene.workspace_min_xy_m, self.scene.workspace_max_xy_m)
        self.workspace_m = _with_heights(workspace_xy_m, self.task.workspace_height_m)
        self._find_posture()
        self.reset(self.start_m.mean(0), np.array(self.scene.goal_xy_m[1]))
        # By the policy's input. A mount on the wrist is in the flange's frame.
        self.mounts = {name: self._mount(name) for name in self.scene.cameras}
        self._on_wrist = {name for name, camera in self.scene.cameras.items() if camera.on_wrist}
        self.robot = describe(self, task if isinstance(task, str) else task.name or task.__name__)

    @property
    def notices(self) -> tuple[str, ...]:
        """What was assumed about the user's arm."""
        if not self.arm.source:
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

    def camera_pose(self, name: str = IMAGE, mount: Pose | None = None) -> Pose:
        """Where this camera is now, on its own mount or on the one that is given."""
        mount = mount or self.mounts[name]
        return self.flange.carrying(mount) if name in self._on_wrist else mount

    @property
    def joint_positions_rad(self) -> np.ndarray:
        """As the encoders read them. The true ones are less by `errors.joint_zeros_rad`."""
        return self._ik.positions_rad

    @property
    def joint_velocities_rad_s(self) -> np.ndarray:
        return self.data.qvel[self._ik.dof_indices]

    @property
    def tool_position_m(self) -> np.ndarray:
        return self._tool.xpos.copy()

    @property
    def reported_tool_m(self) -> np.ndarray:
        """Where the joints and the stated table height and tool length put the tool."""
        with self.joints.as_reported():
            return self._tool.xpos + (0.0, 0.0, self.errors.table_m + self.errors.tool_m)

    @property
    def reported_yaw_rad(self) -> float:
        with self.joints.as_reported():
            return self.tool_yaw_rad

    @property
    def reported_opening(self) -> float:
        return self.opening + self.errors.finger_gap_m / self.grip.travel_m

    @property
    def goal_position_m(self) -> np.ndarray:
        return self._goal_m.copy()

    @property
    def tool_yaw_rad(self) -> float:
        """From the start's."""
        return remainder(atan2(self._hand.xmat[3], self._hand.xmat[0]) - self._ik.yaw_rad, 2 * pi)

    @property
    def goal_yaw_rad(self) -> float:
        return 2 * atan2(self._goal_wxyz[3], self._goal_wxyz[0])

    @property
    def hand_at_start_wxyz(self) -> np.ndarray:
        return pointing_down_wxyz(self._ik.yaw_rad)

    @property
    def offset_m(self) -> np.ndarray:
        return self._tool.xpos - self._goal_m

    @property
    def opening(self) -> float:
        """Of a task's gripper, from -1 (closed) to 1 (open)."""
        return self.grip.opening

    @cached_property
    def grip(self) -> Grip:
        return Grip(self.model, self.data)

    def readings(self) -> dict[str, np.ndarray]:
        """What a policy with `proprio` knows of the arm, by its inputs' names."""
        readings: dict[str, Any] = {TOOL_POSITION: self.reported_tool_m}
        if self.robot.max_yaw_rad:
            readings[TOOL_YAW] = [self.reported_yaw_rad]
        if self.robot.jaws:
            readings[GRIPPER_OPENING] = np.clip([self.task.opening_for_policy(self)], -1, 1)
        return {name: np.array(value, np.float32) for name, value in readings.items()}

    def succeeded(self) -> bool:
        return bool(self.task.is_success(self))

    def contact_force_n(self) -> float:
        """With which the arm and its tool press on the table and on other fixed things."""
        total_n, wrench = 0.0, np.zeros(6)
        for index, (first, second) in enumerate(self.data.contact.geom.tolist()):
            if self._sides[first] | self._sides[second] == _ARM | _FIXED:
                mujoco.mj_contactForce(self.model, self.data, index, wrench)
                total_n += float(wrench[0])
        return total_n

    def sensed_force_n(self) -> np.ndarray:
        """What everything else exerts on the arm, friction included, as a wrist sensor sums it."""
        mujoco.mj_rnePostConstraint(self.model, self.data)
        return self.data.cfrc_ext[self._is_of_arm, 3:].sum(axis=0)

    def take_peak_force_n(self) -> float:
        """The largest contact force in any physics step since the last call or reset."""
        peak_n, self._peak_force_n = self._peak_force_n, 0.0
        return peak_n

    def tool_keypoints_m(self) -> dict[str, np.ndarray]:
        """The tip, and two points on the hand, or on its grip where a wrist camera sees no more."""
        to_base = self._hand.xmat.reshape(3, 3).T
        right_m, left_m = (
            self._tool.xpos + _GRIP_LANDMARKS_M @ to_base
            if self.scene.camera_on_wrist
            else self._hand.xpos + self.arm.hand_ends_m @ to_base
        )
        return {"tool_tip": self.tool_position_m, "hand_right": right_m, "hand_left": left_m}

    def landmarks_m(self) -> np.ndarray:
        """[K, 3]: the task's keypoints, in the order of `robot.keypoint_names`."""
        return np.array(list(self.task.keypoints_m(self).values()))

    def action_towards(self, place_m: np.ndarray) -> np.ndarray:
        """The part of an action that moves the tool there, more slowly as it arrives."""
        desired_m_s = EXPERT_GAIN_PER_S * (place_m - self._tool.xpos)
        return (desired_m_s / MAX_SPEED_M_S).clip(-1, 1)[: len(self.task.action_axes)]

    def start_episode(self, rng: np.random.Generator) -> None:
        mujoco.mj_resetData(self.model, self.data)
        self.task.reset(self, rng)
        self._ik.update_frames()
        # A real arm starts where it is sent to, and not where that truly is.
        if (error_m := self.errors.table_m + self.errors.tool_m) or self.joints.are_off:
            self._send_tool(self.tool_position_m - (0.0, 0.0, error_m), self.tool_yaw_rad)

    def set_errors(self, errors: BenchErrors) -> None:
        """Call it before `start_episode`. The errors last until they are set again."""
        before, self.errors = self.errors, errors
        self.joints.set_errors(errors)
        if self.task.tool_length_m:  # with nothing in the hand, only the stated length can be wrong
            for carried in (self.model.site("tool"), self.model.body(HELD_BODY)):
                carried.pos[2] += errors.tool_m - before.tool_m
        if errors.object_scale != before.object_scale:
            scale_body(self.model, OBJECT_BODY, errors.object_scale / before.object_scale)

    def move_near_goal(self, rng: np.random.Generator) -> None:
        self.task.start_near(self, rng)
        self._ik.update_frames()
        self.task.scatter(self, rng, on_table=False)

    def reset(self, tool_position_m: np.ndarray, goal_xy_m: np.ndarray) -> None:
        """Put all at rest, the tool at that place and a gripper open. Free objects stay put."""
        qpos = self.data.qpos.copy()
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos, self._peak_force_n = qpos, 0.0
        if self.task.has_gripper:
            self.grip.place(1.0)
        self.place_goal(goal_xy_m)
        self.place_tool(tool_position_m)

    def place_goal(self, goal_xy_m: np.ndarray, yaw_rad: float = 0.0) -> None:
        self._goal_m[:] = (*goal_xy_m, 0.0)
        self._goal_wxyz[:] = (cos(yaw_rad / 2), 0.0, 0.0, sin(yaw_rad / 2))

    def place_tool(self, position_m: np.ndarray, yaw_rad: float = 0.0) -> None:
        """Truly there, whatever the joints' errors are."""
        self._send_tool(position_m, yaw_rad)
        for _ in range(2 * self.joints.are_off):
            miss_m, miss_rad = self._tool.xpos - position_m, self.tool_yaw_rad - yaw_rad
            self._send_tool(self._target_m - miss_m, self._target_yaw_rad - miss_rad)

    def move_tool(self, velocity_m_s: np.ndarray, dt_s: float, yaw_rate_rad_s: float = 0.0) -> None:
        """Set the joint targets that carry the tool along for `dt_s`, pointing down."""
        if yaw_rate_rad_s:
            self._target_yaw_rad += yaw_rate_rad_s * dt_s
            self._ik.turn_to(self._target_yaw_rad)
        with self.joints.as_commanded():
            lead_m = self._target_m + velocity_m_s * dt_s - self._tool.xpos
            self._target_m = self._tool.xpos + lead_m.clip(-MAX_LEAD_M, MAX_LEAD_M)
            commanded_rad = self._ik.towards(self._target_m) - self.joints.sag_rad
        self.set_joint_targets(commanded_rad)

    def set_joint_targets(self, positions_rad: np.ndarray) -> None:
        self.data.ctrl[self._servos] = self.joints.sagged_rad(positions_rad)

    def set_gripper(self, opening: float) -> None:
        """The fingers head there at their own speed."""
        self.grip.desired_opening = opening

    def advance(self, dt_s: float) -> None:
        if self.task.has_gripper:
            self.grip.drive(dt_s)
        for _ in range(round(dt_s / self.model.opt.timestep)):
            mujoco.mj_step(self.model, self.data)
            if self.data.ncon:  # fingers that press an object on the table touch nothing fixed
                forces_n = (self.contact_force_n(), hypot(*self.sensed_force_n()))
                self._peak_force_n = max(self._peak_force_n, *forces_n)
        self._ik.update_frames()

    def hide_goal(self) -> None:
        """Until the next reset."""
        self._goal_m[2] = _UNDER_THE_FLOOR_M
        self._ik.update_frames()

    def tilted(self, tilt_rad: tuple[float, ...]) -> AbstractContextManager[None]:
        """For drawing only: take no step meanwhile."""
        return self._ik.tilted(tilt_rad)

    def pose_joints(self, positions_rad: Iterable[float]) -> None:
        self._ik.pose(one_for_each_joint(self.arm, positions_rad))
        self.set_joint_targets(self._ik.positions_rad)

    def _send_tool(self, position_m: np.ndarray, yaw_rad: float) -> None:
        """Put the arm where it comes to rest after this command."""
        self._target_m, self._target_yaw_rad = np.array(position_m, dtype=float), yaw_rad
        self._ik.turn_to(yaw_rad)
        with self.joints.as_reported():
            self._ik.place(self._target_m)
        self.set_joint_targets(self._ik.positions_rad)
        if self.errors.sag_m:
            self._ik.pose(self.data.ctrl[self._servos])

    def can_turn(self, turn_rad: float) -> bool:
        """Whether the tool has this yaw all over the workspace. Ask it between episodes."""
        corners_m, positions = product(*self.workspace_m.T), self.data.qpos.copy()
        can = all(self._ik.can_turn(np.array(corner_m), turn_rad) for corner_m in corners_m)
        self.data.qpos = positions
        self._ik.update_frames()
        return can

    def _find_posture(self) -> None:
        ik, range_rad = self._ik, self.task.yaw_range_rad
        if range_rad is not None:  # such a task has the fingers close along the base's y
            x, y, _ = self.arm.hand_ends_m[1] - self.arm.hand_ends_m[0]
            ik.start_yaws_rad = (atan2(y, x) - pi / 2, atan2(y, x) + pi / 2)
        hold_posture(ik, self.arm, self.scene, self.start_m.mean(0), self.workspace_m)
        if range_rad:
            check_turning(ik, self.arm, self.scene, self.workspace_m[0, 2], range_rad)

    def _mount(self, name: str) -> Pose:
        camera, task = self.scene.cameras[name], self.task
        if not camera.on_wrist:
            return mounts.on_stand(self.scene, name)
        if not task.wrist_camera_is_close:
            return mounts.on_wrist(camera, self.flange, self.tool_offset_m)
        return mounts.close_up(camera, self.flange, np.array(self.fingertips_m), task.tool_length_m)


def _load_arm(
    robot: str | Arm | None, tool_frame: str | None, base_frame: str | None, options: ArmOptions
) -> Arm:
    if isinstance(robot, Arm):
        return robot
    if robot in BUILT_IN_ARMS and (tool_frame or base_frame):
        raise InputError(f"the built-in {robot} has its own frames; give them only with a file")
    if robot is None or robot == PANDA:
        return Panda(options)
    from t2rd_sim.arms.built_in import built_in_arm  # their libraries are slow to import
    from t2rd_sim.arms.load import load_own_arm

    if robot in BUILT_IN_ARMS:
        return built_in_arm(robot, options)
    return load_own_arm(robot, tool_frame, base_frame, options)


def _with_heights(
    corners_xy_m: Iterable[Iterable[float]], heights_m: Iterable[float]
) -> np.ndarray:
    return np.array([(*xy_m, z_m) for xy_m, z_m in zip(corners_xy_m, heights_m, strict=True)])
