"""The policy node without ROS: images, joint readings and the time in, limited commands out."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from t2rd_core.cameras.encodings import BadFrame, as_rgb
from t2rd_core.cameras.perception import Decision, Hand
from t2rd_core.control.judge import FULL
from t2rd_core.control.rig import Rig
from t2rd_core.control.supervisor import Mode
from t2rd_core.errors import InputError
from t2rd_core.motion.arm_motion import ArmMotion, ToolPlace
from t2rd_core.motion.targets import Command
from t2rd_core.picking.pointing import Pointing
from t2rd_core.recordings.failures import Run, reduced
from t2rd_core.runtime import safety
from t2rd_core.runtime.limits import TICK_S
from t2rd_core.runtime.outcome import Outcome, Refusal
from t2rd_core.runtime.spec import IMAGE, IN_VIEW, WRIST_IMAGE, as_inputs


class Controller(Rig):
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

    @property
    def mode(self) -> Mode:
        return self.supervisor.mode

    @property
    def state(self) -> str:
        """`WORD: reason`, for people."""
        return self.supervisor.state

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
            decision = self._beside_earlier_objects(decision, sees)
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

    def _run_with(self, outcome: Outcome) -> Run:
        values = {"policy": self.policy.path, **self._pointing.model_dump(exclude_none=True)}
        lenses = {name: view.lens for name, view in self.perception.views.items()}
        cell = (self.robot, self.arm, lenses, self._setup.urdf if self._setup else None)
        return Run(outcome.name, outcome.reason, values | dict(outcome.figures), *cell)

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
            if self.robot.wrist_camera is None and self.mode is Mode.RUNNING:
                # To one camera, a rim that is higher than stated looks further away.
                return place.position_m - (0, 0, self._zone.rim_error_m), Hand(place.yaw_rad)
            if (gripper := self._gripper) is None:
                return place.position_m, Hand(place.yaw_rad)
            has_delivered = self._judge.has_delivered and self.supervisor.purpose is Mode.RUNNING
            if gripper.holds or has_delivered:  # the object is no longer where it was seen
                self.perception.memory.forget(slice(-1, None))
            if gripper.holds and not self._pointed:
                self.perception.memory.carry(self.robot, place.position_m)
            return place.position_m, Hand(place.yaw_rad, gripper.opening_for_policy, has_delivered)

    def _beside_earlier_objects(self, decision: Decision, sees: bool) -> Decision:
        if (releases := self._releases) is None:
            return decision
        tool_m, goal_m = self.tool_position_m, next(iter(self._seen_places_m()), None)
        if not (self._gripper and self.holds) or tool_m is None or goal_m is None:
            releases.forget_choice()
            return decision
        releases.note_grip(tool_m, goal_m, self._gripper.opening)
        if sees and decision.wrist_keypoints is not None:
            releases.note_view(tool_m, goal_m, decision.wrist_keypoints)
        opens = sees and bool(decision.opens)
        detour_m_s = releases.detour_m_s(tool_m, goal_m, opens, self._zone.touched_m)
        if detour_m_s is None:
            return decision
        opens = not detour_m_s.any()
        if opens and releases.is_full:
            self._judge.ending, opens = FULL, False
        return replace(decision, velocity_m_s=detour_m_s, yaw_rate_rad_s=0.0, opens=opens)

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
        self._zone.holds = self.holds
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
