"""The physical cell: a Panda at a table with one task's objects. It knows nothing of pictures."""

from __future__ import annotations

from importlib import resources
from string import Template

import numpy as np

from t2rd_core.runtime.robot import RobotSpec
from t2rd_sim import panda
from t2rd_sim.gl import mujoco
from t2rd_sim.tasks import Task, find_task

CONTROL_RATE_HZ = 10.0
MAX_SPEED_M_S = 0.25
MAX_ACCELERATION_M_S2 = 1.5
START_MIN_XY_M, START_MAX_XY_M = (0.30, -0.10), (0.45, 0.10)
GOAL_MIN_XY_M, GOAL_MAX_XY_M = (0.45, -0.20), (0.65, 0.20)
WORKSPACE_MIN_XY_M, WORKSPACE_MAX_XY_M = (0.29, -0.26), (0.71, 0.26)
CAMERA_POSITION_M = (1.05, 0.0, 0.55)
# The optical frame, facing the arm and looking down by 40 degrees.
CAMERA_ORIENTATION_XYZW = (0.6408563821, 0.6408563821, -0.2988362387, -0.2988362387)
CAMERA_FOV_DEG = 50.0
MAX_TEXTURE_PX = 256
# Enough for a view and its paired view, so that switching between them uploads nothing.
TEXTURE_SLOTS = tuple(f"surface{n}" for n in range(7))

# The IK's target may lead a blocked tool by no more than this, which bounds the contact force.
MAX_LEAD_M = 0.02
_IK_DAMPING = 1e-4 * np.eye(6)
_POSTURE_GAIN = 0.1
_HAND_DOWN_WXYZ = np.array([0.0, 1.0, 0.0, 0.0])
_HAND_LANDMARKS_M = ((0.0, -0.085, 0.04), (0.0, 0.085, 0.04))


def _build_model(task: Task) -> mujoco.MjModel:
    tool = f'<site name="tool" pos="0 0 {task.tool_length_m}" group="5"/>{task.tool_mjcf}'
    xml = Template((resources.files("t2rd_sim") / "cell.xml").read_text()).substitute(
        surfaces="".join(
            f'<texture name="{name}" type="2d" builtin="flat" width="{MAX_TEXTURE_PX}" '
            f'height="{MAX_TEXTURE_PX}"/><material name="{name}" texture="{name}"/>'
            for name in TEXTURE_SLOTS
        ),
        goal_rgb=" ".join(map(str, task.goal_rgb)),
        goal=task.goal_mjcf,
        arm_assets=panda.mjcf_assets(),
        arm=panda.mjcf_body(tool, task.finger_gap_m),
        actuators=panda.mjcf_actuators(),
    )
    return mujoco.MjModel.from_xml_string(xml, panda.mesh_files())


class Cell:
    """Positions and velocities are in the arm's base frame."""

    def __init__(self, task: str) -> None:
        self.task = find_task(task)
        self.model = _build_model(self.task)
        self.data = mujoco.MjData(self.model)
        self._hand = self.data.body("hand")
        self._tool = self.data.site("tool")
        self._jacobian = np.zeros((6, self.model.nv))
        self._ready_pose_rad = np.array(panda.READY_POSE_RAD)
        self._target_m = np.zeros(3)

        start_min_m = (*START_MIN_XY_M, self.task.start_height_m[0])
        start_max_m = (*START_MAX_XY_M, self.task.start_height_m[1])
        self.reset(np.add(start_min_m, start_max_m) / 2, np.array(GOAL_MAX_XY_M))
        self.robot = RobotSpec(
            arm="franka_panda",
            task=task,
            joint_names=panda.JOINT_NAMES,
            control_rate_hz=CONTROL_RATE_HZ,
            metres_per_action=MAX_SPEED_M_S / CONTROL_RATE_HZ,
            action_axes=self.task.action_axes,
            max_acceleration_m_s2=MAX_ACCELERATION_M_S2,
            workspace_min_m=(*WORKSPACE_MIN_XY_M, self.task.workspace_height_m[0]),
            workspace_max_m=(*WORKSPACE_MAX_XY_M, self.task.workspace_height_m[1]),
            start_min_m=start_min_m,
            start_max_m=start_max_m,
            start_joint_positions_rad=tuple(self.data.qpos.round(6).tolist()),
            flange_orientation_xyzw=panda.FLANGE_ORIENTATION_XYZW,
            tool_offset_m=(0.0, 0.0, self.task.tool_length_m),
            goal_rgb=self.task.goal_rgb,
            camera_position_m=CAMERA_POSITION_M,
            camera_orientation_xyzw=CAMERA_ORIENTATION_XYZW,
            camera_fov_deg=CAMERA_FOV_DEG,
        )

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
        """[K, 3]: the tool, both ends of the hand, then the goal's landmarks."""
        hand = self._hand.xpos + _HAND_LANDMARKS_M @ self._hand.xmat.reshape(3, 3).T
        goal = self.data.mocap_pos[0] + self.task.goal_landmarks_m
        return np.vstack([self._tool.xpos, hand, goal])

    def start_episode(self, rng: np.random.Generator) -> None:
        tool_m = rng.uniform(self.robot.start_min_m, self.robot.start_max_m)
        self.reset(tool_m, rng.uniform(GOAL_MIN_XY_M, GOAL_MAX_XY_M))

    def move_near_goal(self, rng: np.random.Generator) -> None:
        goal_m = self.goal_position_m
        self.reset(goal_m + self.task.near_offset_m(rng), goal_m[:2])

    def reset(self, tool_position_m: np.ndarray, goal_xy_m: np.ndarray) -> None:
        """Put the arm at rest with its tool at the given place."""
        mujoco.mj_resetData(self.model, self.data)
        self.data.mocap_pos[0] = (*goal_xy_m, 0.0)
        self.data.qpos = self._ready_pose_rad
        self._target_m = np.array(tool_position_m, dtype=float)
        for _ in range(8):
            self._update_frames()
            self.data.qpos = self._joints_towards_target()
        self._update_frames()
        self.data.ctrl = self.data.qpos

    def move_tool(self, velocity_m_s: np.ndarray, dt_s: float) -> None:
        """Set the joint targets that carry the tool along for `dt_s`, pointing down."""
        lead_m = self._target_m + velocity_m_s * dt_s - self._tool.xpos
        self._target_m = self._tool.xpos + lead_m.clip(-MAX_LEAD_M, MAX_LEAD_M)
        self.set_joint_targets(self._joints_towards_target())

    def set_joint_targets(self, positions_rad: np.ndarray) -> None:
        self.data.ctrl = positions_rad

    def advance(self, dt_s: float) -> None:
        mujoco.mj_step(self.model, self.data, nstep=round(dt_s / self.model.opt.timestep))
        self._update_frames()

    def _update_frames(self) -> None:
        mujoco.mj_kinematics(self.model, self.data)
        mujoco.mj_comPos(self.model, self.data)

    def _joints_towards_target(self) -> np.ndarray:
        """One damped least-squares step; the spare joint drifts towards the ready pose."""
        jacobian = self._jacobian
        mujoco.mj_jacSite(self.model, self.data, jacobian[:3], jacobian[3:], self._tool.id)
        error, turn_in_hand_rad = np.empty(6), np.empty(3)
        mujoco.mju_subQuat(turn_in_hand_rad, _HAND_DOWN_WXYZ, self._hand.xquat)
        mujoco.mju_rotVecQuat(error[3:], turn_in_hand_rad, self._hand.xquat)
        error[:3] = self._target_m - self._tool.xpos
        posture_rad = _POSTURE_GAIN * (self._ready_pose_rad - self.data.qpos)
        error -= jacobian @ posture_rad
        step_rad = np.linalg.solve(jacobian @ jacobian.T + _IK_DAMPING, error) @ jacobian
        return self.data.qpos + posture_rad + step_rad
