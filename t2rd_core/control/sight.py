"""What the controller keeps of its cameras: which frames to use, and what they say of a run."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from t2rd_core.arms.settings import ArmSettings
from t2rd_core.calibration.result import Calibration
from t2rd_core.calibration.samples import Samples
from t2rd_core.calibration.views import apply_calibration
from t2rd_core.cameras.pairing import Pairer
from t2rd_core.cameras.perception import Decision, FreezeTimer, Perception
from t2rd_core.control.camera_check import CAUSE, CameraCheck
from t2rd_core.control.supervisor import Mode
from t2rd_core.control.visibility import VisibilityMonitor
from t2rd_core.errors import InputError
from t2rd_core.motion.arm_motion import ToolPlace
from t2rd_core.runtime.safety import Fault


class Timing(NamedTuple):
    """Of one camera's frame."""

    waited_s: float = 0.0  # for the other cameras' frames
    age_s: float = 0.0  # when it arrived, by its stamp


class Sight:
    """Its owner holds the lock, except around `unchanged_for_s` and `explain`."""

    def __init__(self, perception: Perception, arm: ArmSettings | None) -> None:
        self._perception, self._arm = perception, arm
        self.pairer: Pairer[tuple[Any, float, float]] = Pairer(perception.robot.cameras)
        self.timings = dict.fromkeys(perception.views, Timing())  # of the frames last taken
        self._freeze_timers = {name: FreezeTimer() for name in perception.views}
        self._delays_s = dict.fromkeys(perception.views, 0.0)
        self.unfit: Fault | None = None  # the calibrated cameras are too far off for the policy
        self.homing_fault: Fault | None = None  # holds until the next homing or calibration
        self._watch()

    @property
    def fault(self) -> Fault | None:
        """Why the images do not allow a run."""
        if present := self._present_fault:
            hint = self._check.hint * (present.cause in (CAUSE, "tool_lost"))
            present = Fault(present.cause, present.detail + hint)
        return self.unfit or present or self.homing_fault

    @property
    def is_looking(self) -> bool:
        """Tool and goal have not been in view for long enough to start."""
        return self.visibility is not None and (
            self._check.is_looking or not self.visibility.is_sure
        )

    def calibrate(self, calibration: Calibration, arm: ArmSettings | None) -> None:
        """This makes a new `visibility`."""
        problem, self._arm = apply_calibration(self._perception, calibration, arm), arm
        self.unfit = Fault(CAUSE, problem) if problem else None
        self._delays_s = {name: calibration.camera(name).delay_s for name in self._delays_s}
        self._watch()

    def take(self, frame: Any, now_s: float, age_s: float, camera: str) -> dict[str, Any] | None:
        """A frame of each camera, once all have come."""
        if camera not in self._perception.views:
            path, inputs = self._perception.policy.path, " and ".join(self._perception.views)
            raise InputError(f"{path} takes no {camera}; it was trained with {inputs}")
        if not (pair := self.pairer.add((frame, now_s, age_s), now_s, camera)):
            return None
        self.timings = {
            name: Timing(now_s - at_s, age_s) for name, (_, at_s, age_s) in pair.items()
        }
        return {name: frame for name, (frame, _, _) in pair.items()}

    def taken_s(self, camera: str, arrival_s: float) -> float:
        """When this camera took its frame of the pair that was complete at `arrival_s`."""
        waited_s, age_s = self.timings[camera]
        return arrival_s - waited_s - max(age_s, self._delays_s[camera])

    def unchanged_for_s(self, rgbs: Mapping[str, np.ndarray], arrival_s: float) -> float:
        timers = self._freeze_timers
        return max(timers[name].unchanged_for_s(rgb, arrival_s) for name, rgb in rgbs.items())

    def note(
        self,
        decision: Decision,
        tool_m: np.ndarray | None,
        then: ToolPlace | None,
        arrival_s: float,
        mode: Mode,
    ) -> None:
        """`tool_m` is where the tool is now, and `then` where it was when the image was taken."""
        if self.visibility is None or decision.confidence is None:
            return
        self.visibility.note(decision, tool_m, arrival_s, mode is Mode.RUNNING)
        then = (
            then if then and mode is not Mode.CALIBRATING and self._check.can_judge(then) else None
        )
        self._check.note(decision, then, mode is Mode.RUNNING)
        if then and mode is Mode.HOMING:
            for fault in (self.visibility.fault, self._check.is_certain and self._check.fault):
                if fault and fault.cause == CAUSE:
                    self.homing_fault = Fault(CAUSE, f"while homing, {fault.detail}")

    def sample(self, samples: Samples, rgbs: Mapping[str, np.ndarray], arrival_s: float) -> None:
        """Offer these frames to a calibration, which measures their delay anew."""
        for name, rgb in rgbs.items():
            waited_s, age_s = self.timings[name]
            if samples.wants_image(name, time_s := arrival_s - waited_s - age_s):
                samples.add_image(name, time_s, rgb, self._perception.views[name].lens, age_s)

    def explain(self, decision: Decision, tool_m: np.ndarray | None, arrival_s: float) -> None:
        """It runs the policy several times, so call it only while the arm stands."""
        if (fault := self._present_fault) and fault.cause in (CAUSE, "tool_lost"):
            self._check.explain(decision, tool_m, arrival_s)
        else:
            self._check.hint = ""

    @property
    def _present_fault(self) -> Fault | None:
        return (self.visibility.fault if self.visibility else None) or self._check.fault

    def _watch(self) -> None:
        perception, arm = self._perception, self._arm
        self.visibility: VisibilityMonitor | None = None
        if perception.policy.spec.confidence:
            most_m = arm.max_tool_error_m if arm else math.inf
            self.visibility = VisibilityMonitor(perception.robot, most_m)
        self._check = CameraCheck(perception, bool(arm and arm.is_trained_arm(perception.robot)))
        self.homing_fault = None
