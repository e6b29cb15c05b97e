"""The life of a run: who may move the arm, when it stops, and what is said about it."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from t2rd_core.control.calibrating import Calibrating
from t2rd_core.control.gripper import Gripper
from t2rd_core.control.judge import UNKNOWN, Judge, Verdict
from t2rd_core.motion.arm_motion import ArmMotion
from t2rd_core.motion.contact import ContactGuard
from t2rd_core.motion.force import ForceGuard
from t2rd_core.motion.free_motion import FreeMotion
from t2rd_core.motion.targets import Command
from t2rd_core.runtime import safety
from t2rd_core.runtime.outcome import Outcome, Refusal
from t2rd_core.runtime.robot import RobotSpec

# A late tick or a clock that leaps forward must not become one long step.
MAX_STEP_S = 0.1
# Controllers may subscribe best effort, so one stop could be lost.
STOP_REPEATS = 3
MAX_HOMING_S = 120.0
AT_HOME = "at the start pose"  # the reason that a homing which succeeded leaves
_LAST_CAUSE_S, _LEAST_TIME_SHARE = 0.7, 1 / 3
_LEVER_M = 0.05  # a turn counts as the travel of a point this far from the axis
_ENDS_OF_A_DROP = ("stalled", "timed_out", "goal_lost", "object_lost")


class Mode(str, Enum):
    DISABLED = "disabled"
    WAITING = "waiting"
    RUNNING = "running"
    HOMING = "homing"
    CALIBRATING = "calibrating"
    FINISHED = "finished"
    FAULT = "fault"


_DOINGS = {
    Mode.RUNNING: "following the policy",
    Mode.HOMING: "moving slowly to the trained start pose",
    Mode.CALIBRATING: "moving slowly above the workspace",
}


@dataclass(frozen=True)
class Rules:
    max_run_s: float = 90.0
    max_retries: int = 2
    latch_faults: bool = True
    refuse_frozen: bool = True
    max_wait_s: float = math.inf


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
        force: ForceGuard,
        judge: Judge | None = None,
        gripper: Gripper | None = None,
    ) -> None:
        self.motion, self.force, self.gripper = motion, force, gripper
        self._contact = ContactGuard(force, rules.max_retries, "z" in robot.action_axes)
        is_patient = bool(robot.extra_actions)
        self._stall_s = safety.PATIENT_WINDOW_S if is_patient else safety.REST_WINDOW_S
        self.speed_scale = speed_scale
        self.readings = safety.Readings()
        self.mode, self.reason = Mode.DISABLED, "call ~/enable to start"
        self.outcome: Outcome | None = None  # of the last run, until the next motion is asked for
        self.last_stop = ""
        self.faults = 0
        self._rules, self._robot, self.judge = rules, robot, judge
        self.calibrating: Calibrating | None = None  # the last one, until its owner takes it
        self._clock_s: float | None = None
        self._now_s = self._elapsed_s = self._excused_s = self._travel_m = 0.0
        self._awaited_mode, self._give_up_s = Mode.RUNNING, math.inf
        self._awaited_fault: safety.Fault | None = None
        self._trail: deque[tuple[float, list[float]]] = deque()
        self._stops_left = 0

    @property
    def state(self) -> str:
        return f"{self.mode.value}: {self.reason}"

    @property
    def is_moving(self) -> bool:
        return self.mode in _DOINGS

    @property
    def is_stopping(self) -> bool:
        return self._stops_left > 0

    @property
    def is_following(self) -> bool:
        """The policy moves the arm, which does not back off from a contact."""
        return self.mode is Mode.RUNNING and not self._contact.is_backing_off

    @property
    def contacts(self) -> int:
        return self._contact.count

    @property
    def purpose(self) -> Mode:
        """The mode, or the one that is waited for."""
        return self._awaited_mode if self.mode is Mode.WAITING else self.mode

    def take_over(self, before: Supervisor) -> None:
        """From that of another policy, on the same arm."""
        self.readings.awaited, self.faults = before.readings.awaited, before.faults
        self.speed_scale = before.speed_scale
        if isinstance(before.motion, ArmMotion):
            self.motion = before.motion

    def enable(self, now_s: float, wait: bool = False) -> None:
        """With `wait`, an input that is missing or faulty is waited for instead of refused."""
        if self.mode is Mode.RUNNING:
            return
        self._check_is_free(Mode.RUNNING)
        try:
            if not wait:
                self._check(now_s, Mode.RUNNING)
        except Refusal as refusal:
            if self.mode is not Mode.WAITING:
                self.outcome = refusal.outcome
            raise
        self._await(Mode.RUNNING, now_s + self._rules.max_wait_s)
        self._start_if_ready(now_s)

    def enable_when_ready(self) -> None:
        """However long that takes."""
        self._await(Mode.RUNNING, math.inf)

    def home(self, now_s: float, wait: bool = False) -> None:
        self._ask_for(Mode.HOMING, now_s, wait)

    def calibrate(self, now_s: float, wait: bool, make: Callable[[], Calibrating]) -> None:
        """`make` is called once the arm is known and the motion begins."""
        self._make_calibrating = make
        self._ask_for(Mode.CALIBRATING, now_s, wait)

    def disable(self, reason: str) -> None:
        if self.purpose in (Mode.RUNNING, Mode.CALIBRATING):
            self._conclude("disabled", reason)
        self._stop(Mode.DISABLED, reason)

    def tick(self, now_s: float, clock_s: float) -> Command | None:
        """`now_s` is steady time, and `clock_s` is ROS time, which the arm moves in."""
        dt_s = self._read_clock(now_s, clock_s)
        steady_dt_s, self._now_s = min(max(now_s - self._now_s, 0.0), MAX_STEP_S), now_s
        if self.motion and not (self.is_moving or self.is_stopping):
            self.motion.watch(self.readings.is_arm_known)
        if self.mode is Mode.WAITING and not (self.is_stopping or self._awaits_solver(now_s)):
            self._start_if_ready(now_s)
        if isinstance(self.motion, ArmMotion) and (self.is_moving or self.is_stopping):
            self.motion.track(now_s - steady_dt_s)
        if self.is_moving:
            try:
                if fault := self._find_fault(now_s, self.mode):
                    raise fault
                if dt_s > 0 and (command := self._move(dt_s)):
                    return command
            except safety.Fault as fault:
                self._interrupt(fault, now_s)
        if not (self.motion and self.is_stopping):
            return None
        command = self.motion.hold(self.readings.is_arm_known, steady_dt_s, self.force.is_loaded)
        self._stops_left = STOP_REPEATS if self.motion.is_settling else self._stops_left - 1
        return command

    def _ask_for(self, mode: Mode, now_s: float, wait: bool) -> None:
        if isinstance(self.motion, FreeMotion):
            raise Refusal("no arm is configured")
        self._check_is_free(mode)
        if self.purpose is not mode:
            if not wait:
                self._check(now_s, mode)
            self._await(mode, now_s + self._rules.max_wait_s)
            self._start_if_ready(now_s)

    def _check_is_free(self, mode: Mode) -> None:
        if self.purpose is Mode.RUNNING is not mode:
            raise Refusal("the policy is enabled; disable it first")
        if self.purpose in _DOINGS and self.purpose is not mode:
            raise Refusal(f"the arm is {self.purpose.value}; wait for it, or disable first")

    def _interrupt(self, fault: safety.Fault, now_s: float) -> None:
        self.faults += 1
        if fault.cause == "lag" and isinstance(self.motion, ArmMotion):
            self.motion.distrust_command()
        if self._contact.has_given_up:
            self.fail(fault)  # backing off has cleared it, so carrying on would hammer
        elif not self._rules.latch_faults and (
            self.calibrating.may_resume(fault) if self.calibrating else self.mode is Mode.RUNNING
        ):
            self._stop(Mode.WAITING, str(fault))
            self._give_up_s = now_s + self._rules.max_wait_s
        else:
            self.fail(fault)

    def _read_clock(self, now_s: float, clock_s: float) -> float:
        # Simulated time is zero until /clock speaks, and its first word is no step.
        dt_s = clock_s - self._clock_s if self._clock_s else 0.0
        self._clock_s = clock_s
        self.readings.clock_went_back = dt_s < 0
        if dt_s > 0:
            self.readings.clock_advanced_s = now_s
        return min(dt_s, MAX_STEP_S)

    def _find_fault(self, now_s: float, mode: Mode) -> safety.Fault | None:
        fault = safety.find_arm_fault(now_s, self.readings) or self.force.find_fault(now_s)
        if not (fault or self.is_moving):
            fault = self.force.find_start_fault(mode is not Mode.RUNNING)
        # Backing off needs no camera, and must not end with the tool still on the obstacle.
        if fault or mode is Mode.HOMING or (self.is_moving and self._contact.is_backing_off):
            return fault
        period_s, refuse_frozen = 1 / self._robot.control_rate_hz, self._rules.refuse_frozen
        of_images = safety.find_policy_fault(now_s, self.readings, period_s, refuse_frozen)
        if mode is Mode.CALIBRATING:
            return of_images
        of_gripper = self.gripper.find_fault(now_s, self.is_moving) if self.gripper else None
        return of_gripper or of_images or self.readings.view_fault

    def _check(self, now_s: float, mode: Mode) -> None:
        if self.motion is None:
            raise Refusal("no usable robot_description has come")
        if self.readings.unmeasured and mode is not Mode.CALIBRATING:
            raise Refusal(self.readings.unmeasured)
        if fault := self._find_fault(now_s, mode):
            raise Refusal(self._refusal_behind(fault, mode) or fault)
        if mode is not Mode.RUNNING and self.readings.clock_advanced_s is None:
            raise Refusal("the ROS clock has not started")
        if refusal := self._start_refusal(mode):
            raise Refusal(refusal)

    def _start_refusal(self, mode: Mode) -> str | None:
        if mode is Mode.RUNNING and isinstance(self.motion, ArmMotion):
            return self.motion.start_refusal()
        return None

    def _refusal_behind(self, fault: safety.Fault | None, mode: Mode) -> str | None:
        """A tool outside the trained region explains a fault of the view, and has a remedy."""
        return self._start_refusal(mode) if fault and fault is self.readings.view_fault else None

    def _await(self, mode: Mode, give_up_s: float) -> None:
        self.mode, self.reason = Mode.WAITING, "for the first image"
        self._awaited_mode, self._give_up_s, self._awaited_fault = mode, give_up_s, None
        self.outcome, self._elapsed_s, self._travel_m, self.calibrating = None, 0.0, 0.0, None
        self._excused_s = 0.0
        self._contact.begin()
        if self.gripper:
            self.gripper.begin()
        if self.judge:
            self.judge.begin()

    def _awaits_solver(self, now_s: float) -> bool:
        """Or has just ended the calibration with the solver's answer."""
        if (calibrating := self.calibrating) is None:
            return False
        if calibrating.is_solving:
            self._give_up_s = now_s + self._rules.max_wait_s
        elif not calibrating.has_returned:
            return False
        elif fault := calibrating.conclude():
            self.fail(fault)
        else:
            self._stop(Mode.DISABLED, f"calibrated: {calibrating.result}")
        return True

    def _start_if_ready(self, now_s: float) -> None:
        mode, fault = self._awaited_mode, self._find_fault(now_s, self._awaited_mode)
        missing = self._missing(mode, fault)
        # One odd frame at the end must not hide why the motion never began.
        if fault or now_s < self._give_up_s - _LAST_CAUSE_S:
            self._awaited_fault = fault
        if self.readings.unmeasured and mode is not Mode.CALIBRATING:
            self._refuse(self.readings.unmeasured)
        elif now_s > self._give_up_s and (refusal := self._refusal_behind(fault, mode)):
            self._refuse(refusal)
        elif now_s > self._give_up_s:
            waited = f"waited {self._rules.max_wait_s:g} s {missing or 'to start'}"
            self.fail(self._awaited_fault or safety.Fault("timed_out", waited))
        elif missing:
            self.reason = missing
        elif refusal := self._start_refusal(mode):
            self._refuse(refusal)
        else:
            self._begin(mode)

    def _refuse(self, reason: str) -> None:
        self._conclude("refused", reason)
        self._stop(Mode.DISABLED, reason)

    def _missing(self, mode: Mode, fault: safety.Fault | None) -> str | None:
        readings = self.readings
        if self.motion is None:
            return "for robot_description"
        if readings.clock_advanced_s is None:
            return "for the ROS clock"
        if fault or readings.awaited:
            return str(fault or readings.awaited)
        if mode is not Mode.HOMING and readings.decided_s is None:
            return "for the first image"
        if mode is Mode.RUNNING and readings.is_looking:
            return "to see the tool and the goal"
        if self.is_stopping:
            return "for the stop to end"
        needs_still_arm = isinstance(self.motion, ArmMotion) and self.motion.needs_still_arm
        return "for the arm to stand still" if needs_still_arm and readings.arm_is_moving else None

    def _begin(self, mode: Mode) -> None:
        assert self.motion is not None
        self.motion.begin()
        self.force.begin(mode is not Mode.RUNNING)
        self._contact.resume()
        if self.gripper:
            self.gripper.resume()
        if mode is Mode.CALIBRATING and self.calibrating is None:
            self.calibrating = self._make_calibrating()
        self.mode, self.reason = mode, _DOINGS[mode]
        self._trail = deque([(self._elapsed_s, [0.0] * 4)])

    def _move(self, dt_s: float) -> Command | None:
        """The next command, or None when the motion has just ended."""
        assert self.motion is not None
        self._elapsed_s += dt_s
        if isinstance(self.motion, ArmMotion) and (command := self._back_off(self.motion, dt_s)):
            return command
        if self.mode is Mode.HOMING and isinstance(self.motion, ArmMotion):
            if self._elapsed_s > MAX_HOMING_S:
                raise safety.Fault("not_home", f"not at the start pose after {MAX_HOMING_S:.0f} s")
            if command := self.motion.go_home(dt_s):
                return command
            struck = f"; {self._contact.history()}" if self._contact.count else ""
            self.force.take_new_zero()
            if self.readings.homing_fault:
                raise self.readings.homing_fault
            self._stop(Mode.DISABLED, AT_HOME + struck)
        elif self.calibrating and isinstance(self.motion, ArmMotion):
            speed_m_s = self.speed_scale * self._robot.max_speed_m_s
            if command := self.calibrating.step(self.motion, speed_m_s, dt_s):
                return command
            self._stop(Mode.WAITING, "for the calibration's solver")
            self._give_up_s = self._now_s + self._rules.max_wait_s
        elif self._elapsed_s - self._excused_s > self._rules.max_run_s:
            reason = f"max_run_s ({self._rules.max_run_s:g} s) is over"
            self._conclude("timed_out", reason)
            self._stop(Mode.FINISHED, f"{reason}; disabled")
        elif verdict := self._verdict_at_rest():
            self._conclude(verdict.name, verdict.reason)
            has_ended = self.judge and self.judge.ending
            reason = verdict.reason if has_ended else "the policy has come to rest"
            self._stop(Mode.FINISHED, f"{reason}; disabled")
        else:
            return self._follow(self.motion, dt_s)
        return None

    def _back_off(self, motion: ArmMotion, dt_s: float) -> Command | None:
        is_running = self.mode is Mode.RUNNING
        has_slipped = is_running and self.judge is not None and self.judge.has_slipped
        command = self._contact.step(motion, self._now_s, dt_s, is_running, has_slipped)
        if command is None:
            return None
        self._travel_m += math.hypot(*command.linear_m_s) * dt_s
        self._trail = deque([(self._elapsed_s, self._trail[-1][1])])  # this is no rest
        return replace(command, gripper_position=self.gripper.position if self.gripper else None)

    def _follow(self, motion: ArmMotion | FreeMotion, dt_s: float) -> Command:
        readings, scale = self.readings, self.speed_scale
        may_move = not (readings.joints_are_overdue or self.force.is_overdue(self._now_s))
        least_m_s, most_m_s = self.judge.rise_bounds_m_s if self.judge else (-math.inf, math.inf)
        least_m_s = self.gripper.least_rise_m_s if self.gripper else least_m_s
        x, y, z = readings.desired_m_s
        desired_m_s = np.array([x, y, min(max(z, least_m_s), most_m_s)]) * may_move
        command = motion.follow(desired_m_s, scale, dt_s, readings.desired_rad_s * may_move)
        self._travel_m += math.hypot(*command.linear_m_s) * dt_s
        if self._robot.fingers:  # pick-any may have far to creep, past tall things
            self._excused_s += dt_s * (1 - max(motion.pace, _LEAST_TIME_SHARE))
        turn_m_s = _LEVER_M * command.angular_rad_s[2] * bool(readings.desired_rad_s)
        at_full_speed_m_s = np.append(command.linear_m_s, turn_m_s) / (scale * motion.pace)
        travel_m = self._trail[-1][1] + at_full_speed_m_s * dt_s
        self._trail.append((self._elapsed_s, travel_m.tolist()))
        while self._trail[0][0] < self._elapsed_s - 2 * self._stall_s:
            self._trail.popleft()
        if self.gripper is None:
            return command
        before = self.gripper.position
        self.gripper.tell(readings.opens if may_move else None, self._now_s)
        if self.gripper.position != before:  # the pause that follows is no rest
            self._trail = deque([self._trail[-1]])
        return replace(command, gripper_position=self.gripper.position)

    def _verdict(self) -> Verdict:
        return self.judge.verdict() if self.judge else UNKNOWN

    def _verdict_at_rest(self) -> Verdict | None:
        if self.judge and self.judge.is_over:
            return self._verdict()
        if not safety.has_come_to_rest(self._trail, safety.REST_AT_GOAL_M):
            return None
        verdict = self._verdict()
        has_stalled = safety.has_come_to_rest(self._trail, window_s=self._stall_s)
        is_done = verdict.arrived and not (self.judge and self.judge.is_nearing)
        return verdict if is_done or has_stalled else None

    def _conclude(self, name: str, reason: str) -> None:
        verdict = self._verdict()
        figures = {"duration_s": self._elapsed_s, "travel_m": self._travel_m}
        if self.force.is_heard and self._elapsed_s:
            figures["peak_force_n"] = self.force.peak_n
        if isinstance(self.motion, ArmMotion):
            figures["contacts"] = self._contact.count
        if gripper := self.gripper:
            figures |= {"grasps": gripper.grasps, "holding": float(gripper.holds)}
            is_lost = gripper.has_held and not (gripper.holds or verdict.arrived)
            if is_lost and name in _ENDS_OF_A_DROP:
                name, reason = "dropped", f"the object was in the hand, and is not now; {reason}"
            if name in ("dropped", *_ENDS_OF_A_DROP) and (oddity := gripper.oddity):
                reason = f"{reason}; {oddity}"
        if self._contact.count and not self._contact.has_given_up:
            reason = f"{reason}; {self._contact.history()}"
        self.outcome = Outcome(name, reason, {**figures, **verdict.figures})

    def fail(self, fault: safety.Fault) -> None:
        self._conclude(fault.cause, fault.detail)
        self._stop(Mode.FAULT, str(fault))

    def _stop(self, mode: Mode, reason: str) -> None:
        # An arm that we are not moving may be in another program's hands, so it gets no hold.
        if self.is_moving:
            self._stops_left, self.last_stop = STOP_REPEATS, reason
        self.mode, self.reason = mode, reason
