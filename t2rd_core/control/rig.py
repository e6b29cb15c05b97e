"""Puts a controller's parts together, and again for another policy or calibration."""

from __future__ import annotations

import math
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from t2rd_core.arms.competitors import Competitors
from t2rd_core.arms.downstream import DownstreamController
from t2rd_core.arms.joints import JointTracker
from t2rd_core.arms.settings import USUAL_MAX_FORCE_N, ArmSettings, policy_for
from t2rd_core.calibration.result import Calibration
from t2rd_core.cameras.perception import Perception, RateLimiter, robot_of
from t2rd_core.control.arm_setup import ArmSetup, read_urdf
from t2rd_core.control.calibrating import CAUSE
from t2rd_core.control.gripper import Gripper
from t2rd_core.control.judge import Judge
from t2rd_core.control.pointed_runs import PointedRuns
from t2rd_core.control.run_settings import RunSettings, check_needs
from t2rd_core.control.sight import Sight
from t2rd_core.control.supervisor import Mode, Supervisor
from t2rd_core.errors import InputError
from t2rd_core.motion.arm_motion import ArmMotion
from t2rd_core.motion.contact_zone import ContactZone
from t2rd_core.motion.force import ForceGuard
from t2rd_core.motion.free_motion import FreeMotion
from t2rd_core.motion.release import ReleasePlaces
from t2rd_core.picking.pointing import Pointing
from t2rd_core.recordings.failures import FailureRecorder, folder_for
from t2rd_core.runtime import safety
from t2rd_core.runtime.clock import ForwardClock
from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.outcome import Refusal
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.robot import RobotSpec

_ANSWER_S = 2.0  # for a policy that is at work when it is to be replaced


class Rig:
    """The half of `Controller` that knows its parts, and how they depend on each other."""

    def __init__(
        self,
        policy: str | PathLike[str] | Policy,
        arm: str | Path | ArmSettings | ArmSetup | None = None,
        urdf: str | Path | None = None,
        *,
        device: str = "auto",
        lens: Lens | None = None,
        calibration: str | PathLike[str] | Calibration | None = None,
        **settings: Any,
    ) -> None:
        if not isinstance(policy, Policy):
            named = arm.settings if isinstance(arm, ArmSetup) else arm
            policy = Policy(policy_for(fspath(policy), named), device)
        robot, self._device = robot_of(policy), device
        check_needs(policy, robot, settings, has_arm=arm is not None)
        if isinstance(arm, str | Path):
            keys = [key for key in settings if key in ArmSettings.model_fields]
            arm = ArmSetup(arm, robot, {key: settings.pop(key) for key in keys})
        self._setup = ArmSetup(arm, robot, {}) if isinstance(arm, ArmSettings) else arm
        arm, self._settings = self.arm, RunSettings.checked(settings, "Controller")

        self.lock = threading.RLock()
        self._acting = threading.Lock()  # taken before `lock`, for as long as the policy works
        self._switched_s = -math.inf
        self.competitors = Competitors()
        self.calibration: Calibration | None = None
        self._joints = JointTracker(arm.joint_names, arm.max_joint_age_s) if arm else None
        self._clock = ForwardClock(self._forget)
        self._force = ForceGuard(USUAL_MAX_FORCE_N, is_required=False)
        if arm:
            limit_n = arm.max_force_n or USUAL_MAX_FORCE_N
            self._force = ForceGuard(limit_n, arm.needs_wrench, arm.max_joint_age_s)
        # These two outlast a policy that has no use for them, since the hand may hold something.
        self._fingers: Gripper | None = None
        self._runs = PointedRuns()
        folder = folder_for(
            self._settings.recordings, bool(self._setup and self._setup.is_simulated)
        )
        most_mb = self._settings.max_recordings_mb
        self._recorder = FailureRecorder(folder, most_mb) if folder else None
        self._pointing = Pointing()
        self.recording: Path | None = None  # in which the last run is saved, if it failed
        self._parameters: Mapping[str, Any] = {}
        self._downstream_fault: safety.Fault | None = None
        self._ticked_s = math.inf
        perception = Perception(policy)
        perception.lens = lens
        self._take(perception, Sight(perception, arm))
        if calibration is not None:
            if not isinstance(calibration, Calibration):
                calibration = Calibration.load(calibration)
            self._adopt(calibration)
            if unfit := self._sight.unfit:
                raise InputError(f"{self.policy.path} cannot use this calibration: {unfit.detail}")
        if urdf is not None:
            self.describe(read_urdf(urdf))

    @property
    def robot(self) -> RobotSpec:
        """The policy's cell, with the calibrated cameras if there are any."""
        return self.perception.robot

    @property
    def arm(self) -> ArmSettings | None:
        """With the table and the tool as they were calibrated."""
        return self._setup.settings if self._setup else None

    @property
    def is_busy(self) -> bool:
        """Until a motion is over, and the last command of its stop has been given."""
        supervisor = self.supervisor
        return supervisor.mode is Mode.WAITING or supervisor.is_moving or supervisor.is_stopping

    @property
    def is_pointed(self) -> bool:
        """Whether a run needs points, as one of pick-any does."""
        return self.policy.is_pointed

    def switch(self, policy: str | PathLike[str] | Policy) -> None:
        """Take another policy while idle. The arm, the calibration and what the hand holds stay."""
        if not isinstance(policy, Policy):
            policy = Policy(policy_for(fspath(policy), self.arm), self._device)
        perception = Perception(policy)
        check_needs(policy, perception.robot, (), has_arm=self._setup is not None)
        if not self._acting.acquire(timeout=_ANSWER_S):
            raise Refusal("the present policy hangs; start again")
        with ExitStack() as locks, self.lock:
            locks.callback(self._acting.release)
            if self.is_busy:
                raise Refusal("the arm is busy; wait for it, or disable first")
            setup = self._setup.for_robot(perception.robot) if self._setup else None
            sight = Sight(perception, arm := setup.settings if setup else None)
            for name in perception.views.keys() & self.perception.views.keys():
                perception.views[name].take_over(self.perception.views[name])
            if self.calibration:
                sight.calibrate(self.calibration, arm)
            if sight.unfit:
                raise InputError(f"{policy.path} cannot use the calibration: {sight.unfit.detail}")
            before, self._setup = self.supervisor, setup
            self._take(perception, sight)
            if self._recorder:
                self._recorder.clear()
            self.supervisor.take_over(before)
            self._switched_s = self._clock.latest_s
            if isinstance(before.motion, ArmMotion):
                self._set_up_motion()

    def disable(self, reason: str = "on request") -> None:
        """Go on stepping while `is_busy`, so that the stop goes out."""
        with self.lock:
            self.supervisor.disable(reason)

    def describe(self, urdf: str | bytes) -> None:
        """Give the arm's URDF text. Only the first that fits counts."""
        if self._setup is None:
            raise InputError("a URDF is of no use without an arm; choose one with `arm`")
        if self.supervisor.motion is None:  # an arm's geometry must not change under a run
            self._setup.describe(urdf)
            self._set_up_motion()

    def suit_controller(self, parameters: Mapping[str, Any]) -> None:
        """Give the ROS parameters of the arm's own controller: `downstream.PARAMETERS`."""
        with self.lock:
            self._parameters, motion = parameters, self.supervisor.motion
            if self.arm is None or not isinstance(motion, ArmMotion):
                return
            if self.supervisor.is_moving:
                self.disable("the arm's controller has changed")
            try:
                motion.use(DownstreamController.of(self.arm, motion.kinematics, parameters))
                self._downstream_fault = None
            except InputError as error:
                self._downstream_fault = safety.Fault("controller", str(error))

    @property
    def _gripper(self) -> Gripper | None:
        """If the present policy moves it."""
        return self._fingers if self.robot.jaws else None

    @property
    def _pointed(self) -> PointedRuns | None:
        return self._runs if self.is_pointed else None

    def _take(self, perception: Perception, sight: Sight) -> None:
        """Set up all that depends on the policy, but for the arm's motion."""
        self.policy, self.perception, self._sight = perception.policy, perception, sight
        arm, robot = self.arm, self.robot
        self.rate_limiter = RateLimiter(robot.control_rate_hz)
        self._zone = ContactZone(robot, arm.contact_lag_m if arm else 0.0)
        fills_goal = robot.carried and robot.things[1].holds_several and not self.is_pointed
        self._releases = ReleasePlaces(robot) if fills_goal else None
        if arm and robot.jaws and (joint := arm.gripper_joint_for(robot)):
            self._fingers = self._fingers or Gripper(robot.jaws, joint, arm.gripper_reports_at_rest)
            self._fingers.suit(robot.jaws, takes_any_width=self.is_pointed)
        self._watch()
        speed_scale = self._settings.speed_scale or (arm.speed_scale if arm else 1.0)
        motion, rules = None if arm else FreeMotion(robot), self._settings.rules
        self.supervisor = Supervisor(
            robot, motion, rules, speed_scale, self._force, self._judge, self._gripper
        )
        self._readings = self.supervisor.readings

    def _watch(self) -> None:
        """Set up all that depends on where the cameras stand."""
        self._judge = Judge(self.robot, self._sight.visibility, self._gripper)
        if self._pointed and self.arm and self._gripper:
            self._pointed.use(self.perception, self.arm, self._gripper)

    def _end_calibrating(self, result: Calibration | None) -> None:
        self.supervisor.calibrating = None
        if result is None:
            return
        try:
            self._adopt(result)
        except InputError as error:
            self.supervisor.fail(safety.Fault(CAUSE, str(error)))
            return
        self._set_up_motion()
        if unfit := self._sight.unfit:
            self.supervisor.fail(unfit)

    def _adopt(self, calibration: Calibration) -> None:
        if self._setup:
            self._setup.correct(calibration)
        self._sight.calibrate(calibration, self.arm)
        self._watch()
        self.calibration, self.supervisor.judge = calibration, self._judge

    def _set_up_motion(self) -> None:
        assert self._setup is not None and self._joints is not None
        kinematics, before = self._setup.kinematics(), self.supervisor.motion
        arm, robot = self._setup.settings, self.robot
        # Keypoints find a turned hand, but a camera on the wrist turns the whole image with it.
        needs_yaw = not self.policy.spec.keypoints or any(one.on_wrist for one in robot.cameras)
        motion = ArmMotion(arm, robot, kinematics, self._joints, self._zone, needs_yaw)
        if isinstance(before, ArmMotion):
            motion.tracking = before.tracking  # which has learned the arm's delay
        with self.lock:
            self.supervisor.motion = motion
            self.suit_controller(self._parameters)

    def _forget(self) -> None:
        """The clock has gone back, as when a simulator is reset, so anything may have changed."""
        self._judge.forget()
        self.perception.memory.forget()
        if self._fingers:
            self._fingers.forget()
