"""Where the arm has been sent: a position that leads it, or the sum of the twists that it got."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np
import pinocchio as pin

from t2rd_core.arms.downstream import DownstreamController
from t2rd_core.arms.settings import ArmSettings
from t2rd_core.geometry.kinematics import Kinematics
from t2rd_core.geometry.pose import Pose
from t2rd_core.motion.gate import Bounds, Gate, Place
from t2rd_core.runtime import safety
from t2rd_core.runtime.limits import TICK_S

# The next point comes before this one is reached, so the controller never halts between two.
TRAJECTORY_HORIZON_S = 2 * TICK_S
# The target moves away from the tool at no more than this many times what is left of max_lag_m.
_YIELD_PER_S = 25.0
# A tool is blocked when it trails by this share of max_lag_m, and makes no headway.
_BLOCKED_SHARE, _HEADWAY_M, _BLOCKED_S = 0.8, 0.002, 0.3
# Servo falls a little short of every twist, and those shortfalls must not add up to a fault. They
# fade with the way that the tool really travels, so a blocked tool is forgiven nothing.
_TWIST_LAG_MEMORY_M = 0.1


@dataclass(frozen=True)
class Command:
    """In the base frame. With no arm, or no reading to trust, there is no position to send."""

    linear_m_s: np.ndarray = field(default_factory=lambda: np.zeros(3))  # of the tool
    angular_rad_s: np.ndarray = field(default_factory=lambda: np.zeros(3))
    flange: Pose | None = None
    joints_rad: np.ndarray | None = None
    # The same, as each kind of controller needs it.
    joints_now_rad: np.ndarray | None = None  # `joints_rad` is due TRAJECTORY_HORIZON_S later
    end_effector: Pose | None = None
    servo_twist: np.ndarray = field(default_factory=lambda: np.zeros(6))
    gripper_position: float | None = None  # of its joint; None, as in any stop, leaves it alone


class PositionTarget:
    """For trajectories and poses. It steers from itself: following the readings, it would sag."""

    def __init__(
        self,
        arm: ArmSettings,
        kinematics: Kinematics,
        downstream: DownstreamController,
        reading: Place,
    ) -> None:
        assert reading.joints_rad is not None
        self._arm, self._kinematics, self._downstream = arm, kinematics, downstream
        self._has_joints = arm.output == "trajectory"
        self.tool, self._joints_rad = reading.tool, reading.joints_rad
        self._joints_now_rad = self._joints_rad
        self._gate = Gate(reading if self._has_joints else Place(self.tool), arm.max_lag_m)
        self.begin()

    def begin(self) -> None:
        self._gate = Gate(self.sent, self._arm.max_lag_m)
        self._headway_m, self._blocked_s = self.tool.position_m, 0.0

    @property
    def sent(self) -> Place:
        return self._gate.sent

    @property
    def due_m(self) -> np.ndarray:
        """Where the tool would be if it had followed."""
        return self.sent.tool.position_m

    def origin(self, reading: Place) -> tuple[Pose, np.ndarray]:
        """The tool and the joints that the next step starts from."""
        assert reading.joints_rad is not None
        return self.tool, self._joints_rad if self._has_joints else reading.joints_rad

    def followable(self, velocity_m_s: np.ndarray, reading: Place, dt_s: float) -> np.ndarray:
        """Waits for an arm that trails, and so bounds the push on one that is blocked."""
        tool_m, max_lag_m = reading.tool.position_m, self._arm.max_lag_m
        lead_m = self.tool.position_m - tool_m
        lag_m = math.hypot(*lead_m)
        self._blocked_s += dt_s
        if lag_m < _BLOCKED_SHARE * max_lag_m or math.dist(tool_m, self._headway_m) > _HEADWAY_M:
            self._headway_m, self._blocked_s = tool_m, 0.0
        if self._blocked_s > _BLOCKED_S:
            raise safety.lag_fault(lag_m, max_lag_m)
        most_m_s = max(0.0, max_lag_m - lag_m) * min(_YIELD_PER_S, 0.5 / dt_s)
        return np.where(
            velocity_m_s * lead_m >= 0, velocity_m_s.clip(-most_m_s, most_m_s), velocity_m_s
        )

    def move(
        self, twist: np.ndarray, step_rad: np.ndarray, reading: Place, bounds: Bounds, dt_s: float
    ) -> Command:
        tool, joints_rad = self.tool.moved(twist * dt_s), self.origin(reading)[1] + step_rad
        place = Place(tool)
        if self._has_joints:
            place = Place(self._kinematics.tool_pose(joints_rad), joints_rad)
        self._gate.admit(place, reading, bounds, dt_s)
        done = min(1.0, dt_s / TRAJECTORY_HORIZON_S)
        now_rad = self._joints_now_rad + done * (self._joints_rad - self._joints_now_rad)
        self.tool, self._joints_rad, self._joints_now_rad = tool, joints_rad, now_rad
        flange, link = tool.shifted(-self._kinematics.tool_offset_m), self._downstream.end_effector
        end_effector = flange.carrying(link) if link else flange
        return Command(twist[:3], twist[3:], flange, joints_rad, now_rad, end_effector)


class TwistTarget:
    """For Servo, which keeps a target of its own. Ours only tells how far the tool falls short."""

    def __init__(
        self,
        arm: ArmSettings,
        kinematics: Kinematics,
        downstream: DownstreamController,
        reading: Place,
    ) -> None:
        self._arm, self._kinematics, self._downstream = arm, kinematics, downstream
        self.due_m = self._tool_before_m = reading.tool.position_m
        self._time_s = 0.0
        self._queue: deque[tuple[float, np.ndarray]] = deque()  # steps that Servo still holds back
        self._queued = np.zeros(6)

    def origin(self, reading: Place) -> tuple[Pose, np.ndarray]:
        assert reading.joints_rad is not None
        return reading.tool.moved(self._queued), reading.joints_rad

    def followable(self, velocity_m_s: np.ndarray, reading: Place, dt_s: float) -> np.ndarray:
        lag_m = self.due_m - reading.tool.position_m
        if fault := safety.find_lag_fault(lag_m, self._arm.max_lag_m):
            raise fault
        return self._downstream.capped(velocity_m_s)

    def move(
        self, twist: np.ndarray, step_rad: np.ndarray, reading: Place, bounds: Bounds, dt_s: float
    ) -> Command:
        if not np.abs(twist[:3]).max() <= bounds.speed_m_s + 1e-9:
            raise safety.Fault("jump", f"a command asked for {twist[:3].round(3).tolist()} m/s")
        tool_m = reading.tool.position_m
        forgiven = min(1.0, math.dist(tool_m, self._tool_before_m) / _TWIST_LAG_MEMORY_M)
        self.due_m, self._tool_before_m = self.due_m + forgiven * (tool_m - self.due_m), tool_m
        self._time_s += dt_s
        self._queue.append((self._time_s + self._downstream.delay_s, twist * dt_s))
        self._queued = self._queued + twist * dt_s
        while self._queue and self._queue[0][0] <= self._time_s:
            step = self._queue.popleft()[1]
            self.due_m, self._queued = self.due_m + step[:3], self._queued - step
        tool, joints_rad = self.origin(reading)
        flange = tool.shifted(-self._kinematics.tool_offset_m)
        # Servo turns about the flange, which has to circle a tool that is to keep its place.
        flange_m_s = twist[:3] - pin.skew(twist[3:]) @ (tool.position_m - flange.position_m)
        servo_twist = self._downstream.twist(flange_m_s, twist[3:])
        return Command(twist[:3], twist[3:], flange, joints_rad + step_rad, servo_twist=servo_twist)
