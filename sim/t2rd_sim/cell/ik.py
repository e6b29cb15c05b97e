"""Inverse kinematics for a hand that points straight down, and the search for a start pose."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from math import atan2, cos, hypot, pi, sin

import numpy as np

from t2rd_core.geometry.kinematics import damped_step_rad
from t2rd_core.runtime.safety import JOINT_MARGIN_RAD
from t2rd_sim.gl import mujoco

_POSTURE_GAIN = 0.1
_MAX_STEP_RAD = 0.3
_SETTLING_STEPS, _SEARCH_STEPS, _GUESSES = 8, 40, 120
_TILTING_STEPS, _POSES_TRIED = 3, 12
_ARRIVED = 2e-3  # m and rad
_STRIDE_M = 0.02
_SINKS_IN_M = 0.005


def pointing_down_wxyz(yaw_rad: float) -> np.ndarray:
    return np.array([0.0, cos(yaw_rad / 2), sin(yaw_rad / 2), 0.0])


class IkSolver:
    """Works on the cell's own state. With a `yaw_rad` of 0 the hand's x axis is the base's."""

    def __init__(
        self, model: mujoco.MjModel, data: mujoco.MjData, joint_names: Sequence[str]
    ) -> None:
        self._model, self._data = model, data
        self._hand, self._tool = data.body("hand"), data.site("tool")
        self.tool_in_hand_m = model.site("tool").pos
        self._joints = [model.joint(name).id for name in joint_names]
        self.qpos_indices = model.jnt_qposadr[self._joints]
        self.dof_indices = model.jnt_dofadr[self._joints]
        self._jacobian = np.zeros((6, model.nv))
        self._error = np.zeros(6)
        self.start_yaws_rad: tuple[float, ...] = ()  # to which a start is held; any if empty
        self.hold(np.zeros(len(self._joints)), 0.0)

    @property
    def positions_rad(self) -> np.ndarray:
        return self._data.qpos[self.qpos_indices]

    @property
    def tool_m(self) -> np.ndarray:
        return self._tool.xpos.copy()

    @property
    def first_joint_m(self) -> np.ndarray:
        return self._data.xanchor[self._joints[0]].copy()

    def pose(self, positions_rad: np.ndarray) -> None:
        self._data.qpos[self.qpos_indices] = positions_rad
        self.update_frames()

    def hold(self, ready_pose_rad: np.ndarray, yaw_rad: float) -> None:
        self.ready_pose_rad, self.yaw_rad = ready_pose_rad, yaw_rad
        self.turn_to(0.0)

    def turn_to(self, turn_rad: float) -> None:
        """Aim for this much more yaw than is held."""
        self.hand_wxyz = pointing_down_wxyz(self.yaw_rad + turn_rad)

    @contextmanager
    def tilted(self, tilt_rad: tuple[float, ...]) -> Iterator[None]:
        """Meanwhile the hand rotates about the base's axes, if it can, and its tip stays put."""
        if not any(tilt_rad):
            yield
            return
        positions_rad, held_wxyz, tilt_wxyz = self.positions_rad, self.hand_wxyz, np.eye(4)[0]
        mujoco.mju_quatIntegrate(tilt_wxyz, np.array(tilt_rad), 1.0)
        self.hand_wxyz = np.empty(4)
        mujoco.mju_mulQuat(self.hand_wxyz, tilt_wxyz, self._hand.xquat)
        tip_m = self.tool_m
        self._solve(tip_m, _TILTING_STEPS)
        self._bring_tip_to(tip_m)  # five joints would trade its place for a lean to the side
        try:
            yield
        finally:
            self.hand_wxyz = held_wxyz
            self.pose(positions_rad)

    def can_turn(self, place_m: np.ndarray, turn_rad: float) -> bool:
        self.turn_to(0.0)
        if fits := self._can_walk_to(place_m):
            self.turn_to(turn_rad)
            self._solve(place_m, _SEARCH_STEPS)
            fits = self._is_fit()
            self.turn_to(0.0)
        return fits

    def update_frames(self) -> None:
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_comPos(self._model, self._data)

    def towards(self, target_m: np.ndarray) -> np.ndarray:
        """The joints after one damped least-squares step; a spare one drifts to the ready pose."""
        jacobian, error, turn_in_hand_rad = self._jacobian, self._error, np.empty(3)
        mujoco.mj_jacSite(self._model, self._data, jacobian[:3], jacobian[3:], self._tool.id)
        mujoco.mju_subQuat(turn_in_hand_rad, self.hand_wxyz, self._hand.xquat)
        mujoco.mju_rotVecQuat(error[3:], turn_in_hand_rad, self._hand.xquat)
        error[:3] = target_m - self._tool.xpos
        now_rad = self.positions_rad
        posture_rad = _POSTURE_GAIN * (self.ready_pose_rad - now_rad)
        return now_rad + damped_step_rad(jacobian[:, self.dof_indices], error, posture_rad)

    def place(self, target_m: np.ndarray) -> None:
        """Go there from the ready pose, in strides, so as to stay in its configuration."""
        self.pose(self.ready_pose_rad)
        for waypoint_m in self._waypoints(target_m, 5 * _STRIDE_M):
            self._solve(waypoint_m, 1)
        self._solve(target_m, _SETTLING_STEPS)

    def find_start(
        self, start_m: np.ndarray, workspace_m: np.ndarray, guess_rad: np.ndarray | None
    ) -> list[np.ndarray]:
        """Hold the best pose at `start_m` that leads to all corners, or list what is missed."""
        corners_m = np.array(list(product(*workspace_m.T)))
        poses = self._near(guess_rad, start_m) if guess_rad is not None else self._anywhere(start_m)
        misses = []
        for pose_rad, yaw_rad in poses[:_POSES_TRIED]:
            self.hold(pose_rad, yaw_rad)
            misses.append([corner_m for corner_m in corners_m if not self._can_walk_to(corner_m)])
            if not misses[-1]:
                break
        return min(misses, key=len, default=[start_m])

    def upright_poses(self, count: int) -> Iterator[tuple[np.ndarray, float, np.ndarray]]:
        """From `count` tries: joints and a yaw that point the tool down, and where it then is."""
        middle_rad, low, high = self._search_range_rad
        for index, guess_rad in enumerate(
            np.random.default_rng(0).uniform(low, high, (count, len(low)))
        ):
            self.hold(middle_rad, index % 4 * pi / 2)
            if self.point_down(guess_rad):
                yield self.positions_rad, self.yaw_rad, self.tool_m

    def point_down(self, guess_rad: np.ndarray) -> bool:
        """Turn the tool down from that pose, and let it drift where it must."""
        low, high = self._limits_rad + np.array([[2], [-2]]) * JOINT_MARGIN_RAD
        self.pose(guess_rad)
        for _ in range(_SEARCH_STEPS):
            self._solve(self.tool_m, 1)
            if self._is_fit():
                return True
            self.pose(self.positions_rad.clip(low, high))
        return False

    def walk(self, target_m: np.ndarray, stride_m: float = _STRIDE_M) -> bool:
        """Go straight there from the present pose, or stop at the last place that is fit."""
        for waypoint_m in self._waypoints(target_m, stride_m):
            before_rad = self.positions_rad
            self._solve(waypoint_m, 4)
            if not self._is_fit():
                self.pose(before_rad)
                return False
        return True

    def yaw_of(self, positions_rad: np.ndarray) -> float:
        self.pose(positions_rad)
        return atan2(self._hand.xmat[3], self._hand.xmat[0])

    def off_centre(self, positions_rad: np.ndarray) -> float:
        """From 0, with each joint in the middle of its range, to 1, with each at a limit."""
        _, low, high = self._search_range_rad
        return float(np.mean(((2 * positions_rad - low - high) / (high - low)) ** 2))

    def set_table_height(self, height_m: float) -> None:
        """In the base frame. Places are measured from the table, so it is the base that moves."""
        self._model.body("base").pos[2] = -height_m
        self.update_frames()

    def _near(self, guess_rad: np.ndarray, start_m: np.ndarray) -> list[tuple[np.ndarray, float]]:
        own_rad = self.yaw_of(guess_rad)
        yaw_rad = max(self.start_yaws_rad or [own_rad], key=lambda rad: cos(rad - own_rad))
        self.hold(guess_rad, yaw_rad)
        self.place(start_m)
        return [(self.positions_rad, yaw_rad)] if self._is_fit() else []

    def _anywhere(self, start_m: np.ndarray) -> list[tuple[np.ndarray, float]]:
        """Best first: the joints high up, near the base and far from their limits."""
        middle_rad, low, high = self._search_range_rad
        found: dict[tuple[float, ...], tuple[float, np.ndarray, float]] = {}
        # The same guesses always, so that an arm and a scene give one pose.
        guesses_rad = np.random.default_rng(0).uniform(low, high, (_GUESSES, len(low)))
        yaws_rad = self.start_yaws_rad or (0.0, pi / 2, pi, 3 * pi / 2)
        for index, guess_rad in enumerate(guesses_rad):
            yaw_rad = yaws_rad[index % len(yaws_rad)]
            self.hold(middle_rad, yaw_rad)
            self.pose(guess_rad)
            self._solve(start_m, _SEARCH_STEPS)
            self.ready_pose_rad = self.positions_rad
            self._solve(start_m, _SETTLING_STEPS)
            if self._is_fit():
                pose_rad = self.positions_rad
                *out_m, up_m = self._data.xanchor[self._joints].mean(0)
                cost = self.off_centre(pose_rad) + 0.1 * (index % 2) + 5 * hypot(*out_m) - 10 * up_m
                found[tuple(pose_rad.round(1))] = (cost, pose_rad, yaw_rad)
        return [pose[1:] for pose in sorted(found.values(), key=lambda pose: pose[0])]

    def _can_walk_to(self, target_m: np.ndarray) -> bool:
        self.pose(self.ready_pose_rad)
        return self.walk(target_m)

    def _waypoints(self, target_m: np.ndarray, stride_m: float) -> Iterator[np.ndarray]:
        count = int(np.linalg.norm(target_m - self._tool.xpos) / stride_m) + 2
        return iter(np.linspace(self._tool.xpos.copy(), target_m, count)[1:])

    def _solve(self, target_m: np.ndarray, steps: int) -> None:
        for _ in range(steps):
            step_rad = self.towards(target_m) - self.positions_rad
            step_rad /= max(1.0, np.abs(step_rad).max() / _MAX_STEP_RAD)
            self.pose(self.positions_rad + step_rad)

    def _bring_tip_to(self, target_m: np.ndarray) -> None:
        """Solve for the tip's place alone, and leave the hand's direction free."""
        jacobian, still_rad = np.zeros_like(self._jacobian), np.zeros(len(self._joints))
        for _ in range(_TILTING_STEPS):
            mujoco.mj_jacSite(self._model, self._data, jacobian[:3], None, self._tool.id)
            error = np.append(target_m - self.tool_m, (0, 0, 0))
            step_rad = damped_step_rad(jacobian[:, self.dof_indices], error, still_rad)
            self.pose(self.positions_rad + step_rad)

    def _is_fit(self) -> bool:
        """It has arrived, with all joints above the table and within the node's limits."""
        low, high = self._limits_rad
        room_rad = np.minimum(self.positions_rad - low, high - self.positions_rad).min()
        above_table = self._data.xanchor[self._joints[1:], 2].min() > -_SINKS_IN_M
        return np.abs(self._error).max() < _ARRIVED and room_rad > JOINT_MARGIN_RAD and above_table

    @property
    def _search_range_rad(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each joint's middle, and its limits within half a turn of that."""
        middle_rad = self._model.jnt_range[self._joints].mean(1)
        low, high = np.clip(self._limits_rad, middle_rad - pi, middle_rad + pi)
        return middle_rad, low, high

    @property
    def _limits_rad(self) -> np.ndarray:
        limited, ranges = self._model.jnt_limited[self._joints], self._model.jnt_range[self._joints]
        return np.where(limited, ranges.T, [[-np.inf], [np.inf]])
