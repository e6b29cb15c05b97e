"""Whether a run has done its task. `arrived` needs evidence from this very run."""

from __future__ import annotations

import math

import numpy as np

from t2rd_core.cameras.perception import Decision
from t2rd_core.control.gripper import Gripper
from t2rd_core.control.held_part import HeldPart
from t2rd_core.control.visibility import UNKNOWN, Sight, Verdict
from t2rd_core.runtime.robot import RobotSpec

_IDLE_S = 3.0
_DEPTH_MARGIN = 1.06  # for the error of the depth that is seen


class Judge:
    """Adds what the gripper did, or what the wrist camera shows, to the places that are seen."""

    def __init__(self, robot: RobotSpec, sight: Sight | None, gripper: Gripper | None) -> None:
        self._robot, self._sight, self._gripper = robot, sight, gripper
        inserts = robot.things and robot.held_length_m and robot.goal_depth_m
        self._part = HeldPart(robot) if inserts and not robot.carried else None
        self.begin()

    @property
    def has_slipped(self) -> bool:
        return self._part is not None and self._part.has_slid

    @property
    def has_nothing_to_fetch(self) -> bool:
        """The policy takes an object that already lay in the goal for its own, and only drifts."""
        return self._idle_frames > _IDLE_S * self._robot.control_rate_hz

    def begin(self) -> None:
        # An object that is in the hand already was fetched by the run that this one carries on.
        self._held = self._has_fetched = self._gripper is not None and self._gripper.holds
        self._has_delivered, self._idle_frames = False, 0
        if self._part:
            self._part.begin()

    def forget(self) -> None:
        if self._part:
            self._part.forget()

    def note(self, decision: Decision, tool_m: np.ndarray, yaw_rad: float) -> None:
        """A frame in which the policy sees all that it needs."""
        if self._part and decision.wrist_image is not None and decision.wrist_keypoints is not None:
            self._part.note(decision.wrist_image, decision.wrist_keypoints, tool_m[2], yaw_rad)
        if self._gripper and self._robot.carried and decision.offsets_m is not None:
            is_over_goal = math.hypot(*decision.offsets_m[0]) < self._robot.goal_radius_m
            if self._gripper.holds or self._held:  # the frame after letting go tells where
                self._has_fetched |= not is_over_goal
                self._has_delivered = self._has_fetched and is_over_goal
            self._held = self._gripper.holds
            is_there = math.dist(*decision.offsets_m[[0, -1]]) < self._robot.goal_radius_m
            is_idle = is_there and not (self._held or self._has_delivered)
            self._idle_frames = (self._idle_frames + 1) * is_idle

    def verdict(self) -> Verdict:
        """For a tool that stands still."""
        verdict = self._sight.judge() if self._sight else UNKNOWN
        if self._gripper:
            return self._of_grasp(verdict, self._gripper)
        return self._of_depth(verdict, self._part) if self._part and verdict.arrived else verdict

    def _of_grasp(self, verdict: Verdict, gripper: Gripper) -> Verdict:
        if not verdict.arrived:
            return verdict
        if not gripper.has_let_go:
            return verdict.denied("stalled", f"{verdict.reason}, but still in the hand")
        if self._robot.carried and not self._has_delivered:
            reason = "the object in view lies in the goal, but this run did not put it there"
            return verdict.denied("object_lost", reason)
        return verdict._replace(reason=f"placed; {verdict.reason}")

    def _of_depth(self, verdict: Verdict, part: HeldPart) -> Verdict:
        if (depth_m := part.depth_m()) is None:
            reason = "the part's end was never seen above the fixture, so its depth is unknown"
            return verdict.denied("stalled", f"{reason}; call ~/home and run again")
        verdict = verdict._replace(figures={**verdict.figures, "seen_depth_m": depth_m})
        if depth_m > (needed_m := _DEPTH_MARGIN * self._robot.goal_depth_m):
            return verdict
        return verdict.denied(
            "blocked",
            f"the tool is as low as it may go, but the wrist camera shows the part "
            f"{1000 * (needed_m - depth_m):.0f} mm short of its depth; check table_height_m, "
            "tool_offset_m, how far the part sticks out of the fingers, and the camera's mount",
        )
