"""Where and when pick lets go, if the bowl may hold other objects."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from t2rd_core.motion.piles import over_pile_m
from t2rd_core.runtime.robot import RobotSpec

_REMEMBERED = 3
_TOO_CLOSE, _RING = 0.8, 0.45  # of the object's width, and of the goal's radius
_WELL_INSIDE = 0.7  # of the goal's radius
_INTO_PILE = 0.75  # of the object's height; over less, it slides in the fingers and nothing is felt
_LEANING = 0.25  # of the object's height: so much higher is one that leans on the bowl's wall
_PRIED = 0.015  # of the fingers' opening, which spans 2; more than a step of a Robotiq's reading
_SLID_M, _FREE_FRAMES, _SLID_FRAMES = 0.0015, 5, 2
_PATIENCE_S, _NEARER_M = 1.5, 0.001
_THERE_M, _GAIN_PER_S = 0.004, 6.0
_TURNS_RAD = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_WAYS = np.column_stack([np.cos(_TURNS_RAD), np.sin(_TURNS_RAD)])


class ReleasePlaces:
    """It goes by the joints, since the held object hides the bowl's floor."""

    def __init__(self, robot: RobotSpec) -> None:
        assert robot.carried and robot.goal
        self._least_m = _TOO_CLOSE * 2 * min(robot.carried.half_size_m)
        self._radius_m, self._over_pile_m = robot.goal.radius_m, over_pile_m(robot)
        # A tool that gets so low has no pile under it.
        self._no_pile_m = (self._over_pile_m or math.inf) - _INTO_PILE * robot.carried.height_m
        self._leaning_m = self._no_pile_m + _LEANING * robot.carried.height_m
        self._workspace_m = robot.workspace_min_m[:2], robot.workspace_max_m[:2]
        self._patience = round(_PATIENCE_S * robot.control_rate_hz)
        self._taken_m: deque[np.ndarray] = deque(maxlen=_REMEMBERED)
        self._held_rows, self._rise_m = -len(robot.carried.points_m), _rise_per_shift_m(robot)
        self._free_views: deque[np.ndarray] = deque(maxlen=_FREE_FRAMES)
        self._slid_at_m: list[np.ndarray]  # where the tool was as a slide began
        self._slid_frames: int
        self._chosen_m: np.ndarray | None
        self._free_opening: float | None
        self._is_over_it: bool
        self._is_rising: bool
        self._was_pried: bool
        self.is_full: bool
        self.forget_choice()

    def note_grip(self, tool_m: np.ndarray, goal_m: np.ndarray, opening: float) -> None:
        """On a pile's edge the object twists and wedges. That moves the fingers, but no joint.

        An object may also just settle in the fingers, so the hand rises and tries once more.
        """
        may_touch = self._may_touch(tool_m, goal_m) and tool_m[2] > self._no_pile_m
        self._is_rising &= bool(may_touch)
        if self._free_opening is None or self._is_rising or not may_touch:
            self._free_opening = opening
        if abs(opening - self._free_opening) > _PRIED:
            self.is_full |= self._was_pried
            self._is_rising = self._was_pried = True

    def note_view(self, tool_m: np.ndarray, goal_m: np.ndarray, keypoints: np.ndarray) -> None:
        """On a pile's top the object slides up in the fingers. Only the wrist camera shows that."""
        held, may_touch = keypoints[self._held_rows :], self._may_touch(tool_m, goal_m)
        # A second try is compared with the grip before the first, which may have moved it already.
        if not (self._free_views and (may_touch or self._was_pried)):
            self._free_views.append(held)
        rise_m = np.median((held - np.median(self._free_views, axis=0)) @ self._rise_m)
        self._slid_frames = self._slid_frames + 1 if may_touch and rise_m > _SLID_M else 0
        if self._slid_frames == _SLID_FRAMES:
            self._slid_at_m.append(tool_m + (0, 0, rise_m))
            self._free_views.clear()

    def detour_m_s(
        self, tool_m: np.ndarray, goal_m: np.ndarray, opens: bool, touched_m: Sequence[np.ndarray]
    ) -> np.ndarray | None:
        """For a hand that holds. With zero it is to open, unless the bowl `is_full`.

        None leaves it to the policy, which `opens` or not.
        """
        met_m = [m for m in touched_m if math.dist(m[:2], goal_m) < self._radius_m]
        met_m += self._slid_at_m
        met_at_m = max((m[2] for m in met_m), default=0.0)
        self.is_full |= bool(met_at_m > self._leaning_m)
        if self.is_full or self._is_rising:
            rise_m = self._over_pile_m - tool_m[2]
            return np.array([0, 0, _GAIN_PER_S * rise_m * (rise_m > _THERE_M)])
        if self._chosen_m is None:
            if not (opens or met_m or self._gets_no_nearer(tool_m, goal_m)):
                return None
            self._taken_m.extend(m[:2] for m in met_m)
            self._chosen_m = self._free_m(tool_m[:2], goal_m)
            self._taken_m.append(self._chosen_m)
        way_m = self._chosen_m - tool_m[:2]
        self._is_over_it |= math.hypot(*way_m) < _THERE_M
        if not self._is_over_it:
            return _GAIN_PER_S * np.append(way_m, max(self._over_pile_m - tool_m[2], 0))
        sink_m = tool_m[2] - max(self._no_pile_m, met_at_m + _THERE_M)
        return np.array([0, 0, -_GAIN_PER_S * (sink_m + _THERE_M) if sink_m > 0 else 0])

    def forget_choice(self) -> None:
        """The hand is empty, or the run is over."""
        self._chosen_m = self._free_opening = None
        self._free_views.clear()
        self._slid_at_m, self._slid_frames = [], 0
        self._least_left_m, self._waited = np.full(2, math.inf), 0
        self.is_full = self._is_over_it = self._is_rising = self._was_pried = False

    def _may_touch(self, tool_m: np.ndarray, goal_m: np.ndarray) -> bool:
        is_over_goal = math.dist(tool_m[:2], goal_m) < self._radius_m
        return bool(is_over_goal and tool_m[2] < self._over_pile_m - _THERE_M)

    def _gets_no_nearer(self, tool_m: np.ndarray, goal_m: np.ndarray) -> bool:
        """Down in the bowl a shift is not given, so a policy may wait for ever, or rise again."""
        left_m = np.array([math.dist(tool_m[:2], goal_m), tool_m[2]])  # across, and down
        if left_m[0] > self._radius_m:
            self._least_left_m, self._waited = np.full(2, math.inf), 0
            return False
        is_nearer = left_m < self._least_left_m - _NEARER_M
        self._least_left_m = np.where(is_nearer, left_m, self._least_left_m)
        self._waited = 1 if is_nearer.any() else self._waited + 1
        has_turned_back = self._least_left_m[1] < min(self._no_pile_m, tool_m[2] - _NEARER_M)
        return has_turned_back or self._waited > self._patience

    def _free_m(self, here_m: np.ndarray, goal_m: np.ndarray) -> np.ndarray:
        if (out_m := math.dist(here_m, goal_m)) > _WELL_INSIDE * self._radius_m:
            here_m = goal_m + (here_m - goal_m) * _RING * self._radius_m / out_m  # off the wall
            here_m = here_m.clip(*self._workspace_m)
        if all(math.dist(here_m, other_m) > self._least_m for other_m in self._taken_m):
            return here_m
        ring_m = goal_m + _RING * self._radius_m * _WAYS
        places_m = np.vstack([here_m, ring_m.clip(*self._workspace_m)])
        rooms_m = np.linalg.norm(places_m[:, None] - self._taken_m, axis=2).min(1)
        return np.asarray(places_m[rooms_m.argmax()])


def _rise_per_shift_m(robot: RobotSpec) -> np.ndarray:
    """Turns a shift of the held object in the wrist camera's image into a rise in the fingers."""
    if not (robot.wrist_camera and robot.carried):
        return np.zeros(2)
    heights_m = robot.carried.height_m - robot.workspace_min_m[2] + np.array([0, _SLID_M])
    tops_m = robot.start_position_m + np.outer(heights_m, (0, 0, 1))
    shift = np.diff(robot.wrist_camera.pinhole.project(tops_m), axis=0)[0]
    return np.asarray(_SLID_M * shift / (shift @ shift))
