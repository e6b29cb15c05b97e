"""The servo of fingers that move, which `t2rd_sim.arms.arm.add_grip` puts into the model."""

from __future__ import annotations

import numpy as np

from t2rd_core.runtime.robot import GRIPPER
from t2rd_sim.gl import mujoco

FINGER_SPEED_M_S = 0.05  # of each, as the Franka Hand's


class Grip:
    """An opening goes from -1 (closed) to 1 (open). The fingers head for `desired_opening`."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        self._data, self._slide, self._servo = data, data.joint(GRIPPER), data.actuator(GRIPPER)
        self.travel_m = model.joint(GRIPPER).range[1]
        is_tie = model.eq_type == mujoco.mjtEq.mjEQ_JOINT
        is_tie &= model.eq_obj2id == model.joint(GRIPPER).id
        self._followers = model.jnt_qposadr[model.eq_obj1id[is_tie]]
        self._closed, self._slopes = model.eq_data[is_tie, :2].T
        self.desired_opening = 1.0

    @property
    def opening(self) -> float:
        return float(2 * self._slide.qpos[0] / self.travel_m - 1)

    def place(self, opening: float) -> None:
        self._slide.qpos = self._servo.ctrl = half_gap_m = self._half_gap_m(opening)
        self._data.qpos[self._followers] = self._closed + self._slopes * half_gap_m
        self.desired_opening = opening

    def drive(self, dt_s: float) -> None:
        now_m, target_m = self._slide.qpos[0], self._servo.ctrl[0]
        desired_m, step_m = self._half_gap_m(self.desired_opening), FINGER_SPEED_M_S * dt_s
        # A squeeze leaves the servo's target inside the object, and letting go starts from outside.
        from_m = max(target_m, now_m) if desired_m > now_m + step_m else target_m
        self._servo.ctrl = np.clip(desired_m, from_m - step_m, from_m + step_m)

    def _half_gap_m(self, opening: float) -> float:
        return self.travel_m * (opening + 1) / 2
