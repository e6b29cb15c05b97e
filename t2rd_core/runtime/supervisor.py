"""The life of a run: who may move the arm, when it stops, and what is said about it."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from enum import Enum

import numpy as np

from t2rd_core.runtime import safety
from t2rd_core.runtime.limits import TICK_S as TICK_S
from t2rd_core.runtime.motion import ArmMotion, Command, FreeMotion
from t2rd_core.runtime.robot import RobotSpec

# A late tick or a clock that leaps forward must not become one long step.
MAX_STEP_S = 0.1
# Controllers may subscribe best effort, so one stop could be lost.
STOP_REPEATS = 3
MAX_HOMING_S = 60.0


class Mode(str, Enum):
    DISABLED = "disabled"
    WAITING = "waiting"
    RUNNING = "running"
    HOMING = "homing"
    FINISHED = "finished"
    FAULT = "fault"


class Refusal(Exception):
    """A request that cannot be granted now; the message says why."""


@dataclass(frozen=True)
class Rules:
    max_run_s: float = 30.0
    latch_faults: bool = True
    refuse_frozen: bool = True


class Supervisor:
    """Its owner keeps `readings` up to date, calls `tick` and sends whatever that returns.

    `motion` is None while an arm is configured whose description has not come.
    """

    def __init__(
        self,
        robot: RobotSpec,
        motion: ArmMotion | FreeMotion | None,
        rules: Rules,
        speed_scale: float,
    ) -> None:
        self.motion = motion
        self.speed_scale = speed_scale
        self.readings = safety.Readings()
        self.mode, self.reason = Mode.DISABLED, "call ~/enable to start"
        self.last_stop = ""
        self.faults = 0
        self._rules = rules
        self._control_period_s = 1 / robot.control_rate_hz
        self._clock_s: float | None = None
        self._elapsed_s = 0.0
        self._trail: deque[tuple[float, np.ndarray]] = deque()
        self._stops: list[Command] = []

    @property
    def state(self) -> str:
        return f"{self.mode.value}: {self.reason}"

    @property
    def is_moving(self) -> bool:
        return self.mode in (Mode.RUNNING, Mode.HOMING)

    @property
    def is_stopping(self) -> bool:
        return bool(self._stops)

    def enable(self, now_s: float) -> None:
        if self.mode is Mode.RUNNING:
            return
        if self.mode is Mode.HOMING:
            raise Refusal("the arm is homing; wait for it, or disable first")
        self._check_arm(now_s)
        if fault := self._find_fault(now_s, Mode.RUNNING):
            raise Refusal(str(fault))
        if isinstance(self.motion, ArmMotion) and (refusal := self.motion.start_refusal()):
            raise Refusal(refusal)
        self.enable_when_ready()
        self._start_if_ready(now_s)

    def enable_when_ready(self) -> None:
        self.mode, self.reason = Mode.WAITING, "for the first image"
        self._elapsed_s = 0.0

    def home(self, now_s: float) -> None:
        if isinstance(self.motion, FreeMotion):
            raise Refusal("no arm is configured")
        if self.mode in (Mode.RUNNING, Mode.WAITING):
            raise Refusal("the policy is enabled; disable it first")
        if self.mode is not Mode.HOMING:
            self._check_arm(now_s)
            if self.readings.clock_advanced_s is None:
                raise Refusal("the ROS clock has not started")
            self._elapsed_s = 0.0
            self._begin(Mode.HOMING, "moving slowly to the trained start pose")

    def disable(self, reason: str) -> None:
        self._stop(Mode.DISABLED, reason)

    def tick(self, now_s: float, clock_s: float) -> Command | None:
        """`now_s` is steady time, and `clock_s` is ROS time, which the arm moves in."""
        dt_s = self._read_clock(now_s, clock_s)
        if self.mode is Mode.WAITING and not self._stops:
            self._start_if_ready(now_s)
        if self.is_moving:
            try:
                if fault := self._find_fault(now_s, self.mode):
                    raise fault
                if dt_s > 0 and (command := self._move(dt_s)):
                    return command
            except safety.Fault as fault:
                resumes = self.mode is Mode.RUNNING and not self._rules.latch_faults
                self.faults += 1
                self._stop(Mode.WAITING if resumes else Mode.FAULT, str(fault))
        return self._stops.pop() if self._stops else None

    def _read_clock(self, now_s: float, clock_s: float) -> float:
        # Simulated time is zero until /clock speaks, and its first word is no step.
        dt_s = clock_s - self._clock_s if self._clock_s else 0.0
        self._clock_s = clock_s
        self.readings.clock_went_back = dt_s < 0
        if dt_s > 0:
            self.readings.clock_advanced_s = now_s
        return min(dt_s, MAX_STEP_S)

    def _find_fault(self, now_s: float, mode: Mode) -> safety.Fault | None:
        fault = safety.find_arm_fault(now_s, self.readings)
        if fault or mode is Mode.HOMING:
            return fault
        period_s, refuse_frozen = self._control_period_s, self._rules.refuse_frozen
        return safety.find_policy_fault(now_s, self.readings, period_s, refuse_frozen)

    def _check_arm(self, now_s: float) -> None:
        if self.motion is None:
            raise Refusal("no usable robot_description has come")
        if fault := safety.find_arm_fault(now_s, self.readings):
            raise Refusal(str(fault))

    def _start_if_ready(self, now_s: float) -> None:
        if self.motion is None:
            self.reason = "for robot_description"
        elif self.readings.clock_advanced_s is None:
            self.reason = "for the ROS clock"
        elif fault := self._find_fault(now_s, Mode.RUNNING):
            self.reason = str(fault)
        elif self.readings.decided_s is None:
            self.reason = "for the first image"
        elif isinstance(self.motion, ArmMotion) and (refusal := self.motion.start_refusal()):
            self._stop(Mode.DISABLED, refusal)
        else:
            self._begin(Mode.RUNNING, "following the policy")

    def _begin(self, mode: Mode, reason: str) -> None:
        assert self.motion is not None
        self.motion.begin()
        self.mode, self.reason = mode, reason
        self._stops.clear()
        self._trail = deque([(self._elapsed_s, np.zeros(3))])

    def _move(self, dt_s: float) -> Command | None:
        """The next command, or None when the run or the homing has just ended."""
        assert self.motion is not None
        self._elapsed_s += dt_s
        if self.mode is Mode.HOMING and isinstance(self.motion, ArmMotion):
            if self._elapsed_s > MAX_HOMING_S:
                raise safety.Fault("not_home", f"not at the start pose after {MAX_HOMING_S:.0f} s")
            if command := self.motion.go_home(dt_s):
                return command
            self._stop(Mode.DISABLED, "at the start pose")
        elif self._elapsed_s > self._rules.max_run_s:
            self._stop(Mode.FINISHED, f"max_run_s ({self._rules.max_run_s:g} s) is over; disabled")
        elif safety.has_come_to_rest(self._trail):
            self._stop(Mode.FINISHED, "the policy has come to rest; disabled")
        else:
            command = self.motion.follow(self.readings.wish_m_s, self.speed_scale, dt_s)
            travel_m = self._trail[-1][1] + command.linear_m_s / self.speed_scale * dt_s
            self._trail.append((self._elapsed_s, travel_m))
            while self._trail[0][0] < self._elapsed_s - 2 * safety.REST_WINDOW_S:
                self._trail.popleft()
            return command
        return None

    def _stop(self, mode: Mode, reason: str) -> None:
        # An arm that we are not moving may be in another program's hands, so it gets no hold.
        if self.is_moving:
            assert self.motion is not None
            self._stops = [self.motion.hold(not self.readings.stale_joints)] * STOP_REPEATS
            self.last_stop = reason
        self.mode, self.reason = mode, reason
