"""What a policy's keypoints and confidence say: what is in view, and where it lies."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from t2rd_core.cameras.perception import Decision
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.runtime.safety import Fault
from t2rd_core.runtime.spec import CONFIDENCE_NAMES, IN_VIEW

# Each must last this long, since any single frame may be wrong.
FOUND_S, LOST_S, MISPLACED_S = 0.15, 0.5, 0.5
# A camera may stand some way from its trained pose, but that error does not change in a run.
BUMP_M = 0.05
_WINDOW_S = 0.65  # of the frames that a verdict rests on, and the longest delay of an image
_BETWEEN = np.linspace(0, 1, 4)[:, None, None]


class Seen(NamedTuple):
    """The medians of the last few frames."""

    is_clear: bool  # the tool and the goal are in view
    offsets_m: np.ndarray | None  # [T - 1, 2], from the tool to the other things
    tool_height_m: float
    figures: Mapping[str, float]


def loss_of(name: str, robot: RobotSpec, offset_confidence: np.ndarray | None) -> Fault:
    """For the tool's or the goal's confidence. The goal's is also that of any object."""
    missing = name
    if name == "goal" and robot.carried:
        if offset_confidence is None:
            missing = "goal, or not the object"
        elif offset_confidence[0] >= IN_VIEW:
            name, missing = "object", "object, though it sees the goal"
    return Fault(f"{name}_lost", f"the policy does not see the {missing}")


class _Frame(NamedTuple):
    time_s: float
    confidence: np.ndarray
    tool_m: np.ndarray | None  # by the joints, in the policy's frame
    offsets_m: np.ndarray | None


class VisibilityMonitor:
    """For a policy with `confidence`. Without an arm there is no tool position to compare."""

    def __init__(self, robot: RobotSpec, max_tool_error_m: float) -> None:
        self._robot, self._max_tool_error_m = robot, max_tool_error_m
        self._frames: deque[_Frame] = deque()
        self._errors_m: deque[np.ndarray] = deque(maxlen=5)
        self._usual_error_m: np.ndarray | None = None
        self._since_s: dict[str, float] = {}
        self.fault: Fault | None = None
        self.is_sure = False  # of tool and goal, for long enough to start
        self.is_misplaced = False  # the tool, in the last frame
        self.places_m: list[np.ndarray] = []  # [x, y] of the goal and any object, as last seen

    def note(
        self, decision: Decision, tool_m: np.ndarray | None, time_s: float, is_running: bool
    ) -> None:
        keypoints, confidence = decision.keypoints, decision.confidence
        assert confidence is not None
        while self._frames and self._frames[0].time_s < time_s - _WINDOW_S:
            self._frames.popleft()
        if not self._frames:
            self._since_s.clear()
            self._errors_m.clear()
        offsets_m = self._offsets_m(decision, tool_m)
        self._frames.append(_Frame(time_s, confidence, tool_m, offsets_m))
        self.fault, seen = None, confidence >= IN_VIEW
        for name, is_seen in zip(CONFIDENCE_NAMES, seen, strict=True):
            if self._has_lasted(name, not is_seen, time_s, LOST_S):
                self.fault = loss_of(name, self._robot, decision.offset_confidence)
        if keypoints is None or (self.fault and not seen[0]):
            self._since_s.pop("misplaced", None)  # or two odd frames would count as a lasting error
        if seen.all() and tool_m is not None and offsets_m is not None:
            self.places_m = list(tool_m[:2] + offsets_m)
        self.is_misplaced = False
        if seen[0] and keypoints is not None and tool_m is not None:
            fault = self._compare(keypoints, is_running)
            self.is_misplaced = fault is not None
            if self._has_lasted("misplaced", self.is_misplaced, time_s, MISPLACED_S):
                self.fault = fault
        is_sound = bool(seen.all()) and not self.is_misplaced
        self.is_sure = self._has_lasted("found", is_sound, time_s, FOUND_S)

    @property
    def offsets_m(self) -> np.ndarray | None:
        """Of the last frame."""
        return self._frames[-1].offsets_m if self._frames else None

    def recent(self) -> Seen | None:
        """For a tool that stands still. None before the first frame."""
        if not self._frames:
            return None
        confidence = np.median([frame.confidence for frame in self._frames], axis=0)
        names = (f"{name}_confidence" for name in CONFIDENCE_NAMES)
        figures = dict(zip(names, confidence.tolist(), strict=True))
        if self._errors_m:
            figures["seen_tool_error_m"] = math.hypot(*np.median(self._errors_m, axis=0))
        every_m = [frame.offsets_m for frame in self._frames if frame.offsets_m is not None]
        offsets_m = np.median(every_m, axis=0) if every_m else None
        is_clear = bool((confidence >= IN_VIEW).all())
        return Seen(is_clear, offsets_m, self._height_m(self._frames[-1].tool_m), figures)

    def _height_m(self, tool_m: np.ndarray | None) -> float:
        return float((self._robot.start_position_m if tool_m is None else tool_m)[2])

    def _offsets_m(self, decision: Decision, tool_m: np.ndarray | None) -> np.ndarray | None:
        """With no arm, the tool's height is known only if the policy cannot change it."""
        if tool_m is None and "z" in self._robot.action_axes:
            return None
        if decision.offsets_m is not None or decision.keypoints is None:
            return decision.offsets_m
        return self._robot.seen_offsets_m(decision.keypoints, self._height_m(tool_m))

    def _compare(self, keypoints: np.ndarray, is_running: bool) -> Fault | None:
        """An image is late by an unknown time, so any recent place of the tool may be the one."""
        path_m = np.array([frame.tool_m for frame in self._frames if frame.tool_m is not None])
        if len(path_m) > 1:
            path_m = (path_m[:-1] + _BETWEEN * (path_m[1:] - path_m[:-1])).reshape(-1, 3)
        errors_m = self._robot.tool_misses_m(keypoints, path_m)
        self._errors_m.append(errors_m[-1])
        if not is_running:
            self._usual_error_m = None
        elif self._usual_error_m is None:
            self._usual_error_m = np.median(self._errors_m, axis=0)
        if not (error_m := np.linalg.norm(errors_m, axis=1).min()) <= self._max_tool_error_m:
            return Fault(
                "camera_moved",
                f"the policy sees the tool {1000 * error_m:.0f} mm from where the joints put it "
                f"(max_tool_error_m is {self._max_tool_error_m:g}); call ~/calibrate",
            )
        if self._usual_error_m is None:
            return None
        if (change_m := np.linalg.norm(errors_m - self._usual_error_m, axis=1).min()) > BUMP_M:
            shift = f"{1000 * change_m:.0f} mm"
            return Fault("camera_moved", f"the seen tool has shifted {shift} against the joints")
        return None

    def _has_lasted(self, what: str, holds: bool, time_s: float, duration_s: float) -> bool:
        if not holds:
            self._since_s.pop(what, None)
            return False
        return time_s - self._since_s.setdefault(what, time_s) >= duration_s
