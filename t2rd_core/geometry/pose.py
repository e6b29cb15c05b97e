"""A position and an orientation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pinocchio as pin


def about_z(yaw_rad: float) -> np.ndarray:
    c, s = math.cos(yaw_rad), math.sin(yaw_rad)
    return np.array([[c, -s, 0.0], [s, c, 0.0], [0.0, 0.0, 1.0]])


@dataclass(frozen=True)
class Pose:
    """In the arm's base frame."""

    position_m: np.ndarray
    rotation: np.ndarray  # [3, 3]

    @classmethod
    def of(cls, position_m: Sequence[float], orientation_xyzw: Sequence[float]) -> Pose:
        quaternion = pin.Quaternion(np.array(orientation_xyzw, float)).normalized()
        return cls(np.array(position_m, float), quaternion.toRotationMatrix())

    @classmethod
    def looking_at(cls, position_m: np.ndarray, target_m: np.ndarray, down: np.ndarray) -> Pose:
        """An optical frame, in whose image the direction `down` points downwards."""
        forward = (target_m - position_m) / np.linalg.norm(target_m - position_m)
        right = np.cross(down, forward)
        right /= np.linalg.norm(right)
        return cls(position_m, np.column_stack([right, np.cross(forward, right), forward]))

    @classmethod
    def level(cls, position_m: np.ndarray, target_m: np.ndarray) -> Pose:
        """With a level horizon. Looking straight down, it has the arm's base at its image's top."""
        return cls.looking_at(position_m, target_m, down=np.array([1e-6, 0, -1]))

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

    def yaw_from(self, other: Pose) -> float:
        """How far this is turned from the other about the base's z axis."""
        turn = self.rotation @ other.rotation.T
        return math.atan2(turn[1, 0] - turn[0, 1], turn[0, 0] + turn[1, 1])

    def step_to(self, goal: Pose) -> np.ndarray:
        """The step for `moved` that ends at `goal`."""
        turn_rad = pin.log3(goal.rotation @ self.rotation.T)
        return np.concatenate([goal.position_m - self.position_m, turn_rad])
