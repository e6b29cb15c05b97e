"""The policy node without ROS: images, joint readings and the time in, limited commands out."""

from __future__ import annotations

import copy
import math
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from t2rd_core.arms.competitors import Competitors
from t2rd_core.arms.downstream import DownstreamController
from t2rd_core.arms.joints import JointTracker
from t2rd_core.arms.settings import USUAL_MAX_FORCE_N, ArmSettings, policy_for
from t2rd_core.calibration.result import Calibration
from t2rd_core.cameras.encodings import BadFrame, as_rgb
from t2rd_core.cameras.perception import Decision, Hand, Perception, RateLimiter, robot_of
from t2rd_core.control.arm_setup import ArmSetup, read_urdf
from t2rd_core.control.calibrating import CAUSE
from t2rd_core.control.clock import ForwardClock
from t2rd_core.control.gripper import Gripper
from t2rd_core.control.judge import Judge
from t2rd_core.control.pointed_runs import PointedRuns
from t2rd_core.control.run_settings import RunSettings, check_needs
from t2rd_core.control.sight import Sight
from t2rd_core.control.supervisor import Mode, Supervisor
from t2rd_core.errors import InputError
from t2rd_core.motion.arm_motion import ArmMotion, FreeMotion, ToolPlace
from t2rd_core.motion.contact_zone import ContactZone
from t2rd_core.motion.force import ForceGuard
from t2rd_core.motion.targets import Command
from t2rd_core.picking.pointing import Pointing
from t2rd_core.recordings.failures import FailureRecorder, Run, folder_for, reduced
from t2rd_core.runtime import safety
from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.limits import TICK_S
from t2rd_core.runtime.outcome import Outcome, Refusal
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.runtime.spec import IMAGE, IN_VIEW, WRIST_IMAGE, as_inputs

_ANSWER_S = 2.0  # for a policy that is at work when it is to be replaced


class Controller:
    """Runs a policy on an arm, with the limits and stops of docs/reference/safety.md.

        controller.enable(time.monotonic(), wait=True)
        while controller.is_busy:  # about 50 times a second
            command = controller.step(time.monotonic(), camera.read(), arm.read())
            if command and command.joints_rad is not None:
                arm.send(command.joints_rad)
        print(controller.outcome)

    `arm` is a preset or a YAML file, and `urdf` a file or its text. `settings` are the keys of
    `RunSettings` and of the arm's file. Times are seconds on any steady clock. Any thread may
    call any method, but only one at a time may pass images.
    """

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
        self._recorder = folder and FailureRecorder(folder, self._settings.max_recordings_mb)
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
    def mode(self) -> Mode:
        return self.supervisor.mode

    @property
    def state(self) -> str:
        """`WORD: reason`, for people."""
        return self.supervisor.state

    @property
    def is_busy(self) -> bool:
        """Until a motion is over, and the last command of its stop has been given."""
        supervisor = self.supervisor
        return supervisor.mode is Mode.WAITING or supervisor.is_moving or supervisor.is_stopping

    @property
    def outcome(self) -> Outcome | None:
        """How the last run ended, or why another motion failed. None while busy."""
        return None if self.is_busy else self.supervisor.outcome

    @property
    def tool_position_m(self) -> np.ndarray | None:
        """By the joints, with z from the table top. None before the arm has told it."""
        place = self._place_at()
        return place.position_m if place else None

    @property
    def holds(self) -> bool:
        """Whether the fingers were closed on something, under this policy or an earlier one."""
        return self._fingers is not None and self._fingers.holds

    @property
    def is_pointed(self) -> bool:
        """Whether a run needs points, as one of pick-any does."""
        return self.policy.is_pointed

    @property
    def seen_m(self) -> dict[str, np.ndarray]:
        """Where the goal and any object were last seen, by their names and in the base frame."""
        with self.lock:
            if self.arm is None or (visibility := self._sight.visibility) is None:
                return {}
            things = zip(self.robot.things[1:], visibility.places_m, strict=False)
            seen_m = {thing.name: np.append(xy_m, thing.height_m) for thing, xy_m in things}
            seen_m = self._pointed.seen_m if self._pointed else seen_m
            return {name: place_m + self.arm.table_origin_m for name, place_m in seen_m.items()}

    def enable(self, now_s: float, wait: bool = False, **points: Any) -> None:
        """Start a run, or raise `Refusal`. With `wait`, faults get `max_wait_s` to pass instead.

        `points` are for pick-any: `object_px` or `object_m`, `goal_px` or `goal_m`, and
        `grasp_height_m`.
        """
        with self.lock:
            if self._pointed and self.supervisor.purpose is Mode.RUNNING:
                raise Refusal("a run is under way; wait for it, or disable first")
            pointing = self.check_points(points)
            self.recording = None
            self.supervisor.enable(self._review(now_s), wait)
            self._pointing = pointing
            if self._pointed:
                self._pointed.ask(pointing)

    def check_points(self, points: Mapping[str, Any]) -> Pointing:
        """Raises what `enable` would raise for them."""
        pointing = Pointing.checked(points, "enable")
        if self._pointed is None and pointing != Pointing():
            raise InputError(f"{self.policy.path} cannot be pointed at things; use pick-any")
        if self._pointed and pointing.is_empty:
            raise Refusal("point at an object first, with its pixel or its point")
        return pointing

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

    def home(self, now_s: float, wait: bool = False) -> None:
        """Start the slow move to the trained start pose, or raise `Refusal`."""
        with self.lock:
            if not self.is_busy:
                self._sight.homing_fault = None
            self.supervisor.home(self._review(now_s), wait)

    def calibrate(self, now_s: float, wait: bool = False) -> None:
        """Start the motion that measures the cell, or raise `Refusal`. It sets `calibration`."""
        if self._setup is None or self.robot.camera.on_wrist:
            raise Refusal("calibrating needs an arm, and a policy with a fixed camera")
        with self.lock:
            begin = partial(self._setup.begin_calibrating, self.policy)
            self.supervisor.calibrate(self._review(now_s), wait, begin)

    def disable(self, reason: str = "on request") -> None:
        """Go on stepping while `is_busy`, so that the stop goes out."""
        with self.lock:
            self.supervisor.disable(reason)

    def await_recordings(self) -> None:
        """Returns once failed runs are saved. Python also waits for them before it exits."""
        if self._recorder:
            self._recorder.wait()

    def step(
        self,
        now_s: float,
        image: np.ndarray | None = None,
        joints_rad: Mapping[str, float] | Sequence[float] | np.ndarray | None = None,
        force_n: Sequence[float] | np.ndarray | None = None,
        wrist_image: np.ndarray | None = None,
        image_age_s: float = 0.0,
        **other_images: np.ndarray | None,
    ) -> Command | None:
        """Pass whatever is new, and send what comes back. Images are uint8 RGB of any size."""
        if joints_rad is not None:
            self.read_joints(joints_rad, now_s)
        if force_n is not None:
            self.read_force(force_n, now_s)
        for camera, frame in {IMAGE: image, WRIST_IMAGE: wrist_image, **other_images}.items():
            if frame is None:
                continue
            # A frame that waits for its pair must not change when the caller refills its array.
            kept = copy.copy(frame) if len(self.robot.cameras) > 1 else frame
            if frames := self.take_frame(kept, now_s, image_age_s, camera):
                self.act_on(frames, now_s)
        if calibrating := self.supervisor.calibrating:  # or a simulated clock would race ahead
            calibrating.await_solver(TICK_S)
        return self.tick(now_s)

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

    def await_controller(self, is_unknown: bool) -> None:
        """While it is unknown, no motion starts."""
        self._readings.awaited = "for the arm's controller and its settings" if is_unknown else None

    def read_joints(
        self,
        positions_rad: Mapping[str, float] | Sequence[float] | np.ndarray,
        now_s: float,
        age_s: float = 0.0,
    ) -> None:
        """Any joints by name, or all in the order of `joint_names`, and then any gripper's."""
        if self._setup is None or self._joints is None:
            raise InputError("joint readings are of no use without an arm; choose one with `arm`")
        gripper_joint = self._fingers.joint if self._fingers else None
        positions_rad = self._setup.by_name(positions_rad, gripper_joint)
        with self.lock:
            now_s = self._clock.read(now_s)
            self._joints.update(list(positions_rad), list(positions_rad.values()), now_s, age_s)
            if self._fingers:
                self._fingers.read(positions_rad, now_s, age_s)
            if self._recorder:
                self._recorder.note_joints(positions_rad)

    def read_force(
        self, force_n: Sequence[float] | np.ndarray, now_s: float, age_s: float = 0.0
    ) -> None:
        """[x, y, z] on the tool, in any one frame and with any steady bias."""
        if self.arm is None:
            raise InputError("force readings are of no use without an arm; choose one with `arm`")
        if np.shape(force_n) != (3,):
            raise InputError("give the force as x, y and z in newtons, without the torque")
        with self.lock:
            self.supervisor.force.update(force_n, self._clock.read(now_s), age_s)
            if self._recorder:
                self._recorder.note_force(np.array(force_n, float))

    def hear_command(self, command: Hashable, now_s: float) -> None:
        """One that reached the arm, from us (see `competitors.note_sent`) or from anyone else."""
        with self.lock:
            self.competitors.note_heard(command, self._clock.read(now_s), self.supervisor.is_moving)

    def take_frame(
        self, frame: Any, now_s: float, age_s: float = 0.0, camera: str = IMAGE
    ) -> dict[str, Any] | None:
        """`wants_image` for any of the cameras. It gives the frames to `act_on` now, if any."""
        with self.lock:
            if not (frames := self._sight.take(frame, self._clock.read(now_s), age_s, camera)):
                return None
            oldest_s = max(timing.age_s for timing in self._sight.timings.values())
            return frames if self.wants_image(now_s, oldest_s) else None

    def wants_image(self, now_s: float, age_s: float = 0.0) -> bool:
        """Note that an image has come, and tell whether it is one to `act_on`."""
        with self.lock:
            now_s, most_s = self._clock.read(now_s), self._settings.max_image_age_s
            self._readings.late_fault = safety.find_late_image_fault(age_s, most_s)
            is_dropping = self._readings.dropped_because is not None
            if not is_dropping:
                self._readings.image_s = now_s
            # After a bad frame, the very next one is tried.
            return self.rate_limiter.accepts(now_s) or is_dropping

    def act_on(
        self, frames: Any, arrival_s: float, on_decision: Callable[[], object] = bool
    ) -> Decision | None:
        """Run the policy without holding up `tick`, on what `take_frame` gave or on one frame.

        A frame is an array or an image message.
        A failure is no exception, since the arm has to be stopped: it becomes a fault.
        `on_decision` is called as soon as a tick would follow the answer.
        """
        frames, arrival_s = as_inputs(frames), self._clock.of(arrival_s)
        with self._acting:
            if arrival_s <= self._switched_s and frames.keys() != self.perception.views.keys():
                return None  # they were paired for the policy before
            return self._act_on(frames, arrival_s, on_decision)

    def _act_on(
        self, frames: Mapping[str, Any], arrival_s: float, on_decision: Callable[[], object]
    ) -> Decision | None:
        readings, sight, rgbs = self._readings, self._sight, {}
        # To a wrist camera, a height that is out of date looks sideways.
        read_s = sight.taken_s(WRIST_IMAGE, arrival_s) if self.perception.wrist else arrival_s
        (tool_m, hand), pointed = self._arm_at(read_s), self._pointed
        with self.lock:
            moment = pointed and pointed.moment(self.supervisor, read_s)
        if moment:  # its servo goes by the joints, and not by the images
            tool_m, hand = moment.now.position_m, Hand(moment.now.yaw_rad)
        try:
            for name, frame in frames.items():
                with self.perception.views[name].blaming():
                    rgbs[name] = as_rgb(frame)
            if self.policy.needs_tool_position and tool_m is None:
                return None
            others = pointed.inputs(rgbs, moment) if pointed and moment else {}
            decision = self.perception.decide(rgbs, arrival_s, tool_m, hand, **others)
            if pointed and moment:
                decision = pointed.take(decision, rgbs, moment)
        except BadFrame as error:
            with self.lock:
                readings.dropped_because, readings.image_s = str(error), readings.decided_s
            return None
        except Exception as error:  # whatever it was, the arm must stop and we must say so
            with self.lock:
                readings.inference_error = " ".join(str(error).split()) or repr(error)
            return None
        # The caller may fill its array again; a message is never written to.
        kept = {name: rgb.copy() if rgb is frames[name] else rgb for name, rgb in rgbs.items()}
        unchanged_for_s = sight.unchanged_for_s(kept, arrival_s)
        confidence = decision.confidence
        sees = confidence is None or all(level >= IN_VIEW for level in confidence.tolist())
        with self.lock:
            # A policy that does not see is not followed. Nor is one that saw the tool in the wrong
            # place a frame ago; to compare this frame first would delay the command.
            sees &= not (sight.visibility and sight.visibility.is_misplaced)
            readings.note_decision(decision.velocity_m_s * sees, arrival_s, unchanged_for_s)
            readings.desired_rad_s = decision.yaw_rate_rad_s * sees
            readings.opens = decision.opens if sees else None
            on_decision()
            then, now_m = self._place_at(sight.taken_s(IMAGE, arrival_s)), self.tool_position_m
            sight.note(decision, now_m, then, arrival_s, self.mode)
            if self.mode is Mode.CALIBRATING and self.supervisor.calibrating:
                sight.sample(self.supervisor.calibrating.samples, rgbs, arrival_s)
            elif pointed and self.supervisor.purpose is Mode.RUNNING:
                self._judge.ending = pointed.ending
            elif sees:
                self._judge.note(decision, tool_m, hand.yaw_rad)
        if self._recorder and self.supervisor.purpose is Mode.RUNNING:
            images = {name: reduced(rgb) for name, rgb in kept.items()}
            with self.lock:
                if self.supervisor.purpose is Mode.RUNNING:  # still
                    self._recorder.note_look(arrival_s, images, decision, now_m)
        if not (self.supervisor.is_moving or self.supervisor.calibrating):
            sight.explain(decision, now_m, arrival_s)
        return decision

    def tick(self, now_s: float, clock_s: float | None = None) -> Command | None:
        """The command to send, if any. The arm moves in `clock_s`, such as simulated time."""
        with self.lock:
            self._ticked_s, supervisor = self._review(now_s), self.supervisor
            command = supervisor.tick(self._ticked_s, now_s if clock_s is None else clock_s)
            if (calibrating := supervisor.calibrating) and self._joints:
                calibrating.samples.add_joints(self._joints.measured_s, self._joints.positions_rad)
                if supervisor.purpose is not Mode.CALIBRATING:
                    self._end_calibrating(calibrating.result)
            if recorder := self._recorder:
                recorder.note_tick(self._ticked_s, command)
                # A failure is saved in the tick that ends the run, before a request can replace it.
                if supervisor.purpose is not Mode.RUNNING:
                    path = recorder.conclude(supervisor.outcome, self._ticked_s, self._run_with)
                    self.recording = path or self.recording
            return command

    @property
    def _gripper(self) -> Gripper | None:
        """If the present policy moves it."""
        return self._fingers if self.robot.jaws else None

    @property
    def _pointed(self) -> PointedRuns | None:
        return self._runs if self.is_pointed else None

    def _run_with(self, outcome: Outcome) -> Run:
        values = {"policy": self.policy.path, **self._pointing.model_dump(exclude_none=True)}
        lenses = {name: view.lens for name, view in self.perception.views.items()}
        cell = (self.robot, self.arm, lenses, self._setup.urdf if self._setup else None)
        return Run(outcome.name, outcome.reason, values | dict(outcome.figures), *cell)

    def _take(self, perception: Perception, sight: Sight) -> None:
        """Set up all that depends on the policy, but for the arm's motion."""
        self.policy, self.perception, self._sight = perception.policy, perception, sight
        arm, robot = self.arm, self.robot
        self.rate_limiter = RateLimiter(robot.control_rate_hz)
        self._zone = ContactZone(robot, arm.contact_lag_m if arm else 0.0)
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
        motion = ArmMotion(self._setup.settings, self.robot, kinematics, self._joints, self._zone)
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

    def _place_at(self, time_s: float | None = None) -> ToolPlace | None:
        with self.lock:
            motion = self.supervisor.motion
            return motion.place_at(time_s) if isinstance(motion, ArmMotion) else None

    def _arm_at(self, time_s: float) -> tuple[np.ndarray | None, Hand]:
        """What the policy reads."""
        with self.lock:
            is_needed = self.policy.needs_tool_position or self.policy.takes_cameras
            if not (is_needed and (place := self._place_at(time_s))):
                return None, Hand()
            if (gripper := self._gripper) is None:
                return place.position_m, Hand(place.yaw_rad)
            has_delivered = self._judge.has_delivered and self.supervisor.purpose is Mode.RUNNING
            if gripper.holds or has_delivered:  # the object is no longer where it was seen
                self.perception.memory.forget(slice(-1, None))
            return place.position_m, Hand(place.yaw_rad, gripper.opening_for_policy, has_delivered)

    def _seen_places_m(self) -> list[np.ndarray | None]:
        """Of the goal and any object on the table. Only a run trusts the camera for them."""
        if (visibility := self._sight.visibility) is None or self.mode is not Mode.RUNNING:
            return []
        if self._pointed:
            return [None]
        is_held = self._gripper is not None and self._gripper.holds
        return [None if is_held and n else xy for n, xy in enumerate(visibility.places_m)]

    def _review(self, given_s: float) -> float:
        """Bring the supervisor's readings up to the caller's time, and give our own."""
        readings, joints, sight = self._readings, self._joints, self._sight
        now_s, self._zone.places_m = self._clock.read(given_s), self._seen_places_m()
        is_picking = self._pointed and self.mode is Mode.RUNNING
        self._zone.clutter_m = self._pointed.touches_below_m if self._pointed and is_picking else 0
        readings.view_fault, readings.homing_fault = sight.fault, sight.homing_fault
        readings.pair_fault = sight.pairer.find_fault(now_s)
        readings.is_looking = sight.is_looking
        readings.unmeasured = self._setup.refusal if self._setup else None
        if joints is None:
            return now_s
        readings.stale_joints = joints.unheard_since(now_s - safety.JOINT_TIMEOUT_S)
        readings.joints_are_overdue = bool(joints.unheard_since(now_s - safety.JOINTS_OVERDUE_S))
        readings.arm_is_moving = not joints.is_still(now_s)
        is_commanding = self.supervisor.is_moving or self.supervisor.is_stopping
        readings.arm_fault = (
            (safety.find_pause_fault(now_s - self._ticked_s) if is_commanding else None)
            or self._downstream_fault
            or self.competitors.find_fault(now_s)
            or joints.find_fault(now_s)
        )
        return now_s
