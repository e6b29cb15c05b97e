"""Speed, acceleration and workspace limits. Policies train through the ones the node applies."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

# Commands go out, and the limits act, once a tick, in the simulator as on an arm. It puts five
# commands within MoveIt Servo's time-out of 0.1 s.
TICK_S = 0.02
# Speed towards a face of the workspace is at most this many times the distance left. The approach
# is exponential, so an arm that lags by 50 ms still does not overshoot the face.
APPROACH_RATE_PER_S = 5.0
YAW_ACCELERATION_RAD_S2 = 5.0
# How fast an error in a held height, orientation or posture is closed.
CORRECTION_PER_S = 2.0


class VelocityLimiter:
    """Turns desired tool velocities into ones that are safe to send, starting from rest.

    All limits hold per axis, and all vectors are [x, y, z] in the arm's base frame.
    """

    def __init__(
        self,
        max_speed_m_s: float,
        max_acceleration_m_s2: float,
        workspace_min_m: Sequence[float],
        workspace_max_m: Sequence[float],
    ) -> None:
        self.max_speed_m_s = max_speed_m_s
        self.max_acceleration_m_s2 = max_acceleration_m_s2
        self._workspace_min_m = np.array(workspace_min_m, dtype=float)
        self._workspace_max_m = np.array(workspace_max_m, dtype=float)
        self.velocity_m_s = np.zeros(3)

    def reset(self) -> None:
        self.velocity_m_s = np.zeros(3)

    def step(
        self, desired_m_s: np.ndarray, position_m: np.ndarray | None, dt_s: float
    ) -> np.ndarray:
        """The velocity for the next `dt_s`. With no position, the workspace is not enforced."""
        change_m_s = self.max_acceleration_m_s2 * dt_s
        low = np.maximum(self.velocity_m_s - change_m_s, -self.max_speed_m_s)
        high = np.minimum(self.velocity_m_s + change_m_s, self.max_speed_m_s)
        velocity = np.minimum(np.maximum(desired_m_s, low), high)
        if position_m is not None:
            # Applied last, so the workspace wins over smoothness. A tool that is already outside
            # may move back in, but is never pushed.
            room_below_m = np.minimum(self._workspace_min_m - position_m, 0.0)
            room_above_m = np.maximum(self._workspace_max_m - position_m, 0.0)
            velocity = np.maximum(velocity, APPROACH_RATE_PER_S * room_below_m)
            velocity = np.minimum(velocity, APPROACH_RATE_PER_S * room_above_m)
        self.velocity_m_s = velocity
        return velocity


class YawLimiter:
    """The same limits for the tool's turn about the base's z axis."""

    def __init__(self, max_rate_rad_s: float, max_yaw_rad: float) -> None:
        ends_rad = [-max_yaw_rad] * 3, [max_yaw_rad] * 3
        self._limiter = VelocityLimiter(max_rate_rad_s, YAW_ACCELERATION_RAD_S2, *ends_rad)

    def reset(self) -> None:
        self._limiter.reset()

    def step(self, desired_rad_s: float, yaw_rad: float, dt_s: float) -> float:
        return float(self._limiter.step(np.full(3, desired_rad_s), np.full(3, yaw_rad), dt_s)[0])


def towards(error: np.ndarray, max_speed: float) -> np.ndarray:
    """A velocity straight at the goal that slows as it arrives."""
    velocity = CORRECTION_PER_S * error
    return velocity / max(1.0, float(np.linalg.norm(velocity)) / max_speed)
