"""The motion of a tool whose arm is not known."""

from __future__ import annotations

import numpy as np

from t2rd_core.motion.targets import Command
from t2rd_core.runtime.robot import RobotSpec


class FreeMotion:
    """With no arm configured, only speed and acceleration can be limited."""

    is_settling = False
    pace = 1.0

    def __init__(self, robot: RobotSpec) -> None:
        self._limiter = robot.limiter()

    def begin(self) -> None:
        self._limiter.reset()

    def follow(
        self, desired_m_s: np.ndarray, speed_scale: float, dt_s: float, desired_rad_s: float = 0.0
    ) -> Command:
        """A policy that turns needs an arm."""
        return Command(self._limiter.step(desired_m_s * speed_scale, None, dt_s))

    def hold(self, joints_are_fresh: bool, dt_s: float, is_loaded: bool) -> Command:
        return Command()

    def watch(self, joints_are_fresh: bool) -> None:
        """There is no arm to watch."""
