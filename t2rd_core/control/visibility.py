"""What a policy's keypoints and confidence say: in view or lost, in place or not, there or not."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from t2rd_core.cameras.perception import Decision
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.arrival import Goal, judge_things
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.runtime.safety import Fault
from t2rd_core.runtime.spec import CONFIDENCE_NAMES, IN_VIEW

# Each must last this long, since any single frame may be wrong.
FOUND_S, LOST_S, MISPLACED_S = 0.15, 0.5, 0.5
# A camera may stand some way from its trained pose, but that error does not change in a run.
BUMP_M = 0.05
_WINDOW_S = 0.65  # of the frames that a verdict rests on, and the longest delay of a picture
_BETWEEN = np.linspace(0, 1, 4)[:, None, None]


class Verdict(NamedTuple):
    name: str  # of the outcome
    reason: str
    figures: Mapping[str, float]

    @classmethod
    def of(cls, arrived: bool, reason: str, figures: Mapping[str, float]) -> Verdict:
        return cls("arrived" if arrived else "stalled", reason, figures)

    @property
    def arrived(self) -> bool:
        return self.name == "arrived"

    def denied(self, name: str, reason: str) -> Verdict:
        return self._replace(name=name, reason=reason)


UNKNOWN = Verdict("stalled", "came to rest, but the policy cannot tell whether at the goal", {})


def loss_of(name: str, robot: RobotSpec, offset_confidence: np.ndarray | None) -> Fault:
    """For the tool's or the goal's confidence. The goal's is also that of any object."""
    missing = name
    if name == "goal" and robot.carried:
        if offset_confidence is None:
            missing = "goal, or not the object"
        elif offset_confidence[0] >= IN_VIEW:
            name, missing = "object", "object, though it sees the goal"
    return Fault(f"{name}_lost", f"the policy does not see the {missing}")


class _Glance(NamedTuple):
    time_s: float
    keypoints: np.ndarray | None
    confidence: np.ndarray
    tool_m: np.ndarray | None  # by the joints, in the policy's frame
    offsets_m: np.ndarray | None


class Sight:
    """For a policy with `confidence`. Without an arm there is no tool position to compare."""

    def __init__(self, robot: RobotSpec, goal: Goal | None, max_tool_error_m: float) -> None:
        self._robot, self._goal, self._max_tool_error_m = robot, goal, max_tool_error_m
        self._camera = Pose.of(robot.camera_position_m, robot.camera_orientation_xyzw)
        self._glances: deque[_Glance] = deque()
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
        keypoints, confidence, offsets_m = (
            decision.keypoints,
            decision.confidence,
            decision.offsets_m,
        )
        assert confidence is not None
        while self._glances and self._glances[0].time_s < time_s - _WINDOW_S:
            self._glances.popleft()
        if not self._glances:
            self._since_s.clear()
            self._errors_m.clear()
        self._glances.append(_Glance(time_s, keypoints, confidence, tool_m, offsets_m))
        self.fault, seen = None, confidence >= IN_VIEW
        for name, is_seen in zip(CONFIDENCE_NAMES, seen, strict=True):
            if self._has_lasted(name, not is_seen, time_s, LOST_S):
                self.fault = loss_of(name, self._robot, decision.offset_confidence)
        if seen.all() and tool_m is not None:
            self._locate(decision, tool_m)
        self.is_misplaced = False
        if seen[0] and keypoints is not None and tool_m is not None:
            fault = self._compare(keypoints[0], is_running)
            self.is_misplaced = fault is not None
            if self._has_lasted("misplaced", self.is_misplaced, time_s, MISPLACED_S):
                self.fault = fault
        is_sound = bool(seen.all()) and not self.is_misplaced
        self.is_sure = self._has_lasted("found", is_sound, time_s, FOUND_S)

    def judge(self) -> Verdict:
        """From the last few frames, for a tool that stands still."""
        if not self._glances:
            return UNKNOWN
        confidence = np.median([glance.confidence for glance in self._glances], axis=0)
        names = (f"{name}_confidence" for name in CONFIDENCE_NAMES)
        figures = dict(zip(names, confidence.tolist(), strict=True))
        if self._errors_m:
            figures["seen_tool_error_m"] = math.hypot(*np.median(self._errors_m, axis=0))
        if not (confidence >= IN_VIEW).all():
            return Verdict("stalled", "came to rest without a clear view of tool and goal", figures)
        _, keypoints, _, tool_m, offsets_m = self._glances[-1]
        if offsets_m is not None and tool_m is not None:
            offsets_m = np.median(np.array([glance.offsets_m for glance in self._glances]), axis=0)
            arrived, reason, more = judge_things(self._robot, offsets_m, tool_m[2])
            return Verdict.of(arrived, reason, figures | more)
        if tool_m is None and "z" not in self._robot.action_axes:
            tool_m = self._robot.start_position_m  # of which only the height matters
        if self._goal is None or keypoints is None or tool_m is None:
            return UNKNOWN._replace(figures=figures)
        keypoints = np.median(np.array([glance.keypoints for glance in self._glances]), axis=0)
        offset_m = self._goal.offset_m(keypoints, tool_m[2])
        figures |= {"goal_distance_m": math.hypot(*offset_m[:2]), "tool_height_m": offset_m[2]}
        place = f"{1000 * figures['goal_distance_m']:.0f} mm from the goal's centre"
        reason = f"came to rest {place}, {1000 * offset_m[2]:.0f} mm above the table"
        return Verdict.of(self._goal.is_reached(offset_m), reason, figures)

    def _locate(self, decision: Decision, tool_m: np.ndarray) -> None:
        if decision.offsets_m is not None:
            self.places_m = list(tool_m[:2] + decision.offsets_m)
        elif self._goal and decision.keypoints is not None:
            self.places_m = [tool_m[:2] - self._goal.offset_m(decision.keypoints, tool_m[2])[:2]]

    def _compare(self, seen: np.ndarray, is_running: bool) -> Fault | None:
        """A picture is late by an unknown time, so any recent place of the tool may be the one."""
        robot = self._robot
        path_m = np.array([glance.tool_m for glance in self._glances if glance.tool_m is not None])
        if robot.camera_on_wrist:  # it sees the tool in the same place wherever that is
            path_m = robot.start_position_m[None]
        if len(path_m) > 1:
            path_m = (path_m[:-1] + _BETWEEN * (path_m[1:] - path_m[:-1])).reshape(-1, 3)
        optical_m = (path_m - self._camera.position_m) @ self._camera.rotation
        errors_m = seen * robot.half_view * optical_m[:, 2:] - optical_m[:, :2]
        self._errors_m.append(errors_m[-1])
        if not is_running:
            self._usual_error_m = None
        elif self._usual_error_m is None:
            self._usual_error_m = np.median(self._errors_m, axis=0)
        if not (error_m := np.hypot(*errors_m.T).min()) <= self._max_tool_error_m:
            return Fault(
                "camera_moved",
                f"the policy sees the tool {1000 * error_m:.0f} mm from where the joints put it "
                f"(max_tool_error_m is {self._max_tool_error_m:g}); realign the camera",
            )
        if self._usual_error_m is None:
            return None
        if (change_m := np.hypot(*(errors_m - self._usual_error_m).T).min()) > BUMP_M:
            shift = f"{1000 * change_m:.0f} mm"
            return Fault("camera_moved", f"the seen tool has shifted {shift} against the joints")
        return None

    def _has_lasted(self, what: str, holds: bool, time_s: float, duration_s: float) -> bool:
        if not holds:
            self._since_s.pop(what, None)
            return False
        return time_s - self._since_s.setdefault(what, time_s) >= duration_s
