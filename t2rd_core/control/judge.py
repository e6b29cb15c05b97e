"""Whether a run has done its task. `arrived` needs evidence from this very run."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from t2rd_core.cameras.perception import Decision
from t2rd_core.control.gripper import Gripper
from t2rd_core.control.held_part import HeldPart
from t2rd_core.control.visibility import Seen, VisibilityMonitor
from t2rd_core.motion.piles import on_others_m
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.runtime.spec import IN_VIEW, WRIST_IMAGE

_IDLE_S = 3.0
_LASTING_FRAMES = 3  # since any single frame may be wrong
_ARRIVAL_FRAMES = 6
_NEARER_M = 0.003  # in a second
_DEPTH_MARGIN = 1.11  # for the error of the depth that is seen
_SHARES_STILL_SINKING = (0.6, 1.08 * _DEPTH_MARGIN)  # of the depth that counts as seated
_SHARE_AT_REST, _LEAST_BEYOND_M = 1.35, 0.005  # the seen depth errs as much in a shallow hole
_SEATING_M_S, _BRAKING_PER_S = 0.012, 3.0


class Verdict(NamedTuple):
    name: str  # of the outcome
    reason: str
    figures: Mapping[str, float]

    @property
    def arrived(self) -> bool:
        return self.name == "arrived"

    def denied(self, name: str, reason: str) -> Verdict:
        return self._replace(name=name, reason=reason)


UNKNOWN = Verdict("stalled", "came to rest, but the policy cannot tell whether at the goal", {})
FULL = Verdict("blocked", "the object does not get down into the bowl; empty it and run again", {})


class Judge:
    """Holds the places that are seen against the goal condition, and asks for more where it can.

    An object must have been moved by this run, and a part must be seen deep in its fixture.
    """

    def __init__(
        self, robot: RobotSpec, visibility: VisibilityMonitor | None, gripper: Gripper | None
    ) -> None:
        self._robot, self._visibility, self._gripper = robot, visibility, gripper
        self._part = HeldPart(robot) if robot.seated_depth_m else None
        # Its row in the offsets, which begin with the goal's.
        self._carried = robot.things.index(robot.carried) - 1 if robot.carried else None
        self._arrivals: deque[float] = deque(maxlen=_ARRIVAL_FRAMES)
        self._distances_m: deque[float] = deque(maxlen=round(robot.control_rate_hz))
        self._yaw_rad = 0.0
        self.begin()

    @property
    def has_slipped(self) -> bool:
        return self._part is not None and self._part.has_slid

    @property
    def is_nearing(self) -> bool:
        """The tool still closes in on its goal, which leaves more room for the camera's errors."""
        return bool(self._distances_m) and self._distances_m[0] - self._distances_m[-1] > _NEARER_M

    @property
    def rise_bounds_m_s(self) -> tuple[float, float]:
        """A part that is well into its hole goes on until its depth is confirmed, and no further.

        The policy judges that depth from one frame, in which the hole hides the part's end.
        """
        seen, goal, seated_m = self._visibility, self._robot.goal, self._robot.seated_depth_m
        if not (self._part and goal and seen and seen.is_sure):  # an unsure frame brakes the arm
            return -math.inf, math.inf
        depth_m, offsets_m = self._part.depth_m or 0.0, seen.offsets_m
        if depth_m <= 0 or offsets_m is None or not self._distance_m(offsets_m) < goal.radius_m:
            return -math.inf, math.inf
        least, most = _SHARES_STILL_SINKING
        most_m_s = -_SEATING_M_S if least < depth_m / seated_m < most else math.inf
        if not self._robot.height_tolerance_m:  # then the workspace's floor stops it
            return -math.inf, most_m_s
        rest_m = max(_SHARE_AT_REST * seated_m, seated_m + _LEAST_BEYOND_M)
        return _BRAKING_PER_S * min(depth_m - rest_m, 0.0), most_m_s

    @property
    def is_over(self) -> bool:
        """The picker says so, or the policy only drifts, with an object that lay in the goal."""
        return bool(self.ending) or self._idle_frames > _IDLE_S * self._robot.control_rate_hz

    def begin(self) -> None:
        # An object that is in the hand already was fetched by the run that this one carries on.
        self._held = self._has_fetched = self._gripper is not None and self._gripper.holds
        self.has_delivered, self._idle_frames, self._frames_away = False, 0, 0
        self._arrivals.clear()
        self._distances_m.clear()
        self.ending: Verdict | None = None  # of pick-any or a full bowl, on other evidence
        if self._part:
            self._part.begin()

    def forget(self) -> None:
        if self._part:
            self._part.forget()

    def note(self, decision: Decision, tool_m: np.ndarray | None, yaw_rad: float) -> None:
        """A frame in which the policy sees all that it needs."""
        self._yaw_rad = yaw_rad
        if decision.arrival is not None:
            self._arrivals.append(float(decision.arrival[0]))
        image, keypoints = decision.other_images.get(WRIST_IMAGE), decision.wrist_keypoints
        if self._part and image is not None and keypoints is not None and tool_m is not None:
            self._part.note(image, keypoints, tool_m[2], yaw_rad)
        offsets_m, goal = self._visibility.offsets_m if self._visibility else None, self._robot.goal
        if offsets_m is None or goal is None:
            return
        if self._carried is None:
            if not goal.depth_m:  # else the goal's walls confirm the place
                self._distances_m.append(self._distance_m(offsets_m))
            return
        is_there = self._distance_m(offsets_m) < goal.radius_m
        if self._gripper is None:  # the object is pushed
            self._frames_away = (self._frames_away + 1) * (not is_there)
            self.has_delivered |= self._frames_away >= _LASTING_FRAMES
        else:
            is_over_goal = math.hypot(*offsets_m[0]) < goal.radius_m
            if self._gripper.holds or self._held:  # the frame after letting go tells where
                self._has_fetched |= not is_over_goal
                self.has_delivered = self._has_fetched and is_over_goal
            self._held = self._gripper.holds
        is_idle = is_there and not (self._held or self.has_delivered)
        self._idle_frames = (self._idle_frames + 1) * is_idle

    def verdict(self) -> Verdict:
        """For a tool that stands still."""
        if self.ending:
            return self.ending
        verdict = self._of_places(self._visibility.recent() if self._visibility else None)
        if not verdict.arrived:
            return verdict
        if self._gripper and not self._gripper.has_let_go:
            return verdict.denied("stalled", f"{verdict.reason}, but still in the hand")
        if self._robot.carried and not self.has_delivered:
            reason = "the object in view lies in the goal, but this run did not put it there"
            return verdict.denied("object_lost", reason)
        if self._gripper:
            return verdict._replace(reason=f"placed; {verdict.reason}")
        return self._of_depth(verdict, self._part) if self._part else verdict

    def _distance_m(self, offsets_m: np.ndarray) -> float:
        """From the carried thing, or else the tool, to the goal's axis."""
        return math.dist(
            offsets_m[0], (0, 0) if self._carried is None else offsets_m[self._carried]
        )

    def _of_places(self, seen: Seen | None) -> Verdict:
        robot, goal = self._robot, self._robot.goal
        if seen is None:
            return UNKNOWN
        if not seen.is_clear:
            reason = "came to rest without a clear view of tool and goal"
            return Verdict("stalled", reason, seen.figures)
        if len(self._arrivals) >= _LASTING_FRAMES:
            return self._of_reward(seen)
        if goal is None or seen.offsets_m is None:
            return UNKNOWN._replace(figures=seen.figures)
        distance_m, height_m = self._distance_m(seen.offsets_m), seen.tool_height_m
        if self._gripper and self.has_delivered and distance_m >= goal.radius_m:
            higher_m = on_others_m(robot, seen.offsets_m, height_m, self._yaw_rad)
            distance_m = min(distance_m, higher_m)
        depth_m = robot.things[1].height_m - height_m
        place = f"{1000 * distance_m:.0f} mm from the goal's centre"
        if robot.carried:
            reason = f"the {robot.carried.name} is {place}"
        elif goal.depth_m:
            side = "below" if depth_m > 0 else "above"
            reason = f"came to rest {place}, {1000 * abs(depth_m):.0f} mm {side} its top"
        else:
            reason = f"came to rest {place}, {1000 * height_m:.0f} mm above the table"
        # The joints know the depth only as well as the table's height. `_of_depth` checks it.
        is_deep = not goal.depth_m or depth_m + robot.height_tolerance_m > goal.depth_m
        is_there = distance_m < goal.radius_m and is_deep
        figures = {**seen.figures, "goal_distance_m": distance_m, "tool_height_m": height_m}
        return Verdict("arrived" if is_there else "stalled", reason, figures)

    def _of_reward(self, seen: Seen) -> Verdict:
        """A policy with no labels sees no places, but knows the views that earned its reward."""
        arrival, goal = float(np.median(self._arrivals)), self._robot.goal
        figures = {**seen.figures, "arrival": arrival}
        if not arrival >= IN_VIEW:
            return Verdict("stalled", "came to rest, but does not see the task done", figures)
        depth_m = self._robot.things[1].height_m - seen.tool_height_m
        if goal and goal.depth_m and not depth_m > goal.depth_m:
            reason = "sees the task done, but no joints show that the tool is low enough"
            return Verdict("stalled", reason, figures)
        return Verdict("arrived", "came to rest, and sees the task done", figures)

    def _of_depth(self, verdict: Verdict, part: HeldPart) -> Verdict:
        if (depth_m := part.depth_m) is None:
            reason = "the part's end was never seen above the fixture, so its depth is unknown"
            return verdict.denied("stalled", f"{reason}; call ~/home and run again")
        verdict = verdict._replace(figures={**verdict.figures, "seen_depth_m": depth_m})
        if depth_m > (needed_m := _DEPTH_MARGIN * self._robot.seated_depth_m):
            return verdict
        return verdict.denied(
            "blocked",
            f"the tool is as low as it may go, but the wrist camera shows the part "
            f"{math.ceil(1000 * (needed_m - depth_m))} mm short of its depth; check "
            "table_height_m, tool_offset_m, how far the part sticks out of the fingers, and the "
            "camera's mount",
        )
