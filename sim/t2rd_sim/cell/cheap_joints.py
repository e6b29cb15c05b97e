"""The joints of a cheap arm: zeros that are off, and servos that sag under the arm's weight."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import numpy as np

from t2rd_core.errors import InputError
from t2rd_sim.cell.bench_errors import BenchErrors
from t2rd_sim.cell.ik import IkSolver
from t2rd_sim.gl import mujoco


class CheapJoints:
    """MuJoCo turns a link by `qpos - qpos0`. So `qpos` is what an encoder reads, which shows the
    sag but not a wrong zero, and `qpos0` is that wrong zero."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, ik: IkSolver) -> None:
        self._model, self._data, self._ik = model, data, ik
        self._turns = model.jnt_type[model.dof_jntid[ik.dof_indices]] == mujoco.mjtJoint.mjJNT_HINGE
        self._jacobian = np.zeros((3, model.nv))
        self._zeros_rad, self._compliance = np.zeros(len(self._turns)), 0.0
        self.sag_rad = np.zeros(len(self._turns))  # from the last command to where they hang

    @property
    def are_off(self) -> bool:
        return bool(self._compliance or self._zeros_rad.any())

    def set_errors(self, errors: BenchErrors) -> None:
        ik, zeros_rad = self._ik, errors.joint_zeros_rad or (0.0,) * len(self._turns)
        if len(zeros_rad) != len(self._turns):
            raise InputError(f"give joint_zeros_rad for each of the {len(self._turns)} joints")
        self._zeros_rad, self._compliance = self._turns * np.array(zeros_rad), 0.0
        self._model.qpos0[ik.qpos_indices] = self._zeros_rad
        if errors.sag_m:
            ik.pose(ik.ready_pose_rad)
            load, jacobian = self._load(), self._jacobian
            mujoco.mj_jacSite(self._model, self._data, jacobian, None, self._model.site("tool").id)
            drop_m = -jacobian[2, ik.dof_indices] @ load
            self._compliance = errors.sag_m / drop_m if drop_m > 0 else 0.0  # a SCARA has none
        self.sag_rad = np.zeros(len(self._turns))

    def sagged_rad(self, commanded_rad: np.ndarray) -> np.ndarray:
        """Where the servos come to rest, under the load of the present pose."""
        if self._compliance:
            self.sag_rad = self._compliance * self._load()
        return commanded_rad + self.sag_rad

    def as_reported(self) -> AbstractContextManager[None]:
        """Meanwhile, the cell's frames are where the encoders and the URDF put them."""
        return self._counted_from(0.0)

    def as_commanded(self) -> AbstractContextManager[None]:
        """Meanwhile, they are also where they would be with no sag."""
        return self._counted_from(self.sag_rad)

    @contextmanager
    def _counted_from(self, zeros_rad: np.ndarray | float) -> Iterator[None]:
        if not self.are_off:
            yield
            return
        self._model.qpos0[self._ik.qpos_indices] = zeros_rad
        self._ik.update_frames()
        try:
            yield
        finally:
            self._model.qpos0[self._ik.qpos_indices] = self._zeros_rad
            self._ik.update_frames()

    def _load(self) -> np.ndarray:
        """Gravity's torque on each joint, for each newton that the arm weighs."""
        mujoco.mj_jacSubtreeCom(
            self._model, self._data, self._jacobian, self._model.body("base").id
        )
        return -self._jacobian[2, self._ik.dof_indices] * self._turns
