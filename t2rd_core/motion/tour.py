"""The path of the calibration motion: up, across the workspace, over the goal, and back.

It never leads below its start. It is planned a leg at a time with the arm's own kinematics, so that
a small arm, or one with five joints, gets a smaller tour and not a fault.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from t2rd_core.geometry.kinematics import Kinematics
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.safety import JOINT_MARGIN_RAD, Fault

TOUR_SPEED_M_S, TOUR_TURN_RAD_S = 0.06, 0.2  # on each axis
# x, y and the height as shares of their ranges, the yaw and the tilt in radians. Turning shows
# where the tip is, and tilting how long the tool is.
_SWEEP = (
    (-1, -1, 0, -0.3, 0.2),
    (1, -1, 1, 0.3, -0.2),
    (1, 0, 0, 0.0, -0.2),
    (1, 1, 1, -0.4, 0.2),
    (0, 1, 0, 0.0, 0.2),
    (-1, 1, 1, 0.4, -0.2),
    (-1, 0, 0.3, 0.0, 0.0),
)
_SECOND_SWEEP = ((0, -1, 1, -0.4, 0.2), (0.5, -1, 0, 0.0, -0.2), (0, 0, 0.5, 0.4, 0.0))
_CLOSE_UP = (
    (0, -1, 0, -0.3, 0.2),
    (1, 0, 1, -0.6, -0.2),
    (-1, 1, 0, -0.2, -0.2),
    (-1, -1, 1, 0.2, 0.2),
    (1, 1, 0, 0.6, 0.2),
    (0, -1, 0, 0.3, -0.2),
    (0, 1, 1, 0.0, 0.0),
)
_SWEPT_SHARES = np.array([0.52, 0.6])  # of the workspace's sides
_LOWEST_SHARE, _HIGHEST_SHARE, _LEAST_RISE_SHARE = 0.19, 0.44, 0.13  # of its longer side
_MARGIN_SHARE = 0.04
_CLOSE_UP_M, _USUAL_SIZE_M = np.array([0.04, 0.04, 0.06]), 0.52
_ABOVE_START_M, _ARRIVED_M, _ARRIVED_RAD = 0.01, 0.002, 0.02
_POSE_APART_S, _LOOK_AHEAD_S = 0.15, 0.3
_SHRUNK = (1.0, 0.75, 0.5, 0.25)
_REACHED_M, _MOST_LEAN_RAD, _MOST_STEP_RAD = 0.003, 0.5, 0.15


class _Leg(NamedTuple):
    poses: list[Pose]  # as far as the arm gets
    joints_rad: np.ndarray  # at the last of them
    is_whole: bool


class Tour:
    """Places are in the base frame. All that is on the table is lower than `clear_m`."""

    def __init__(
        self,
        kinematics: Kinematics,
        joints_rad: np.ndarray,
        workspace_m: tuple[np.ndarray, np.ndarray],
        table_m: float | None,
        clear_m: float,
    ) -> None:
        """The top of `workspace_m` is the tour's ceiling. An unknown table may be at the tool."""
        self._kinematics, self._joints_rad, self._workspace_m = kinematics, joints_rad, workspace_m
        self.start = self._end = kinematics.tool_pose(joints_rad)
        self._start_rad = joints_rad.copy()
        start_m = float(self.start.position_m[2])
        self.table_m = start_m if table_m is None else min(table_m, start_m)
        self._sides_m = (workspace_m[1] - workspace_m[0])[:2]
        self._size_m = float(self._sides_m.max())
        self._clear_m = clear_m + _MARGIN_SHARE * self._size_m
        self._low_m = self._above(self.table_m, max(self._clear_m, _LOWEST_SHARE * self._size_m))
        # The higher the hand, the more likely it is to leave the image.
        top_m = -math.inf if table_m is None else table_m + _HIGHEST_SHARE * self._size_m
        self._rise_m = max(top_m - self._low_m, _LEAST_RISE_SHARE * self._size_m)
        self._poses: deque[Pose] = deque()
        self._stops: deque[tuple[np.ndarray, np.ndarray, float, float]] = deque()
        self._opening: list[Pose] = []
        self._upright, self.is_returning = self.start.rotation, False

    def sweep(self, straightening_rad: np.ndarray, upright: Pose | None, twice: bool) -> None:
        """Rise, point the tool down, and cross the workspace, with `upright`'s yaw if given."""
        start_m = self.start.position_m
        self._take(self._leg(Pose(np.append(start_m[:2], self._low_m), self.start.rotation)))
        self._low_m = float(self._end.position_m[2])
        if self._low_m < start_m[2] + _ABOVE_START_M / 2:
            remedy = "lower it, or move it towards the middle of the workspace, and try again"
            raise Fault("workspace", f"the tool cannot rise from here; {remedy}")
        straightened = self._leg(self._end.moved(np.append(np.zeros(3), straightening_rad)))
        if not straightened.is_whole:
            raise Fault("joint_limit", "the tool cannot point down from here; move it by hand")
        self._take(straightened)
        self._opening = [self.start, *self._poses]
        self._upright = (upright or self._end).rotation
        centre_m = np.append(np.mean(self._workspace_m, axis=0)[:2], self._low_m)
        ranges_m = np.append(_SWEPT_SHARES * self._sides_m / 2, self._rise_m)
        self._visit(centre_m, ranges_m, _SWEEP + _SECOND_SWEEP * twice)

    def close_up(self, goal_foot_m: np.ndarray) -> None:
        """Hover over the goal. The table is known by now, so the tool may come nearer to it."""
        self.table_m = min(self.table_m, goal_foot_m[2])
        centre_m = np.append(goal_foot_m[:2], self._above(self.table_m, self._clear_m))
        self._visit(centre_m, _CLOSE_UP_M * math.sqrt(self._size_m / _USUAL_SIZE_M), _CLOSE_UP)

    def go_back(self) -> None:
        """Straight to where the sweep began, and from there the way that it came."""
        self.is_returning, (*earlier, above) = True, self._opening
        across_m = np.append(self._end.position_m[:2], above.position_m[2])
        if across_m[2] > self._end.position_m[2]:
            self._take(self._leg(Pose(across_m, self._end.rotation)))
        self._poses += [*self._leg(above, must_end=True).poses, *reversed(earlier)]

    def posture_error_rad(self, joints_rad: np.ndarray) -> np.ndarray:
        """A spare joint drifts on the tour, and might leave the start out of reach."""
        return np.asarray((self._start_rad - joints_rad) * self.is_returning)

    def is_over_start(self, now: Pose) -> bool:
        return math.dist(now.position_m[:2], self.start.position_m[:2]) < _REACHED_M

    def twist(self, now: Pose, measured: Pose, speed_m_s: float) -> np.ndarray | None:
        """From the last command towards a pose a little ahead. None once all asked for is done."""
        # An arm that sags is back at its start before its command is.
        is_down = measured.position_m[2] < self.start.position_m[2] + _ARRIVED_M
        if self.is_returning and is_down and self.is_over_start(now):
            self._poses.clear()
        while self._stops and len(self._poses) < 2 * _LOOK_AHEAD_S / _POSE_APART_S:
            self._plan(*self._stops.popleft())
        while len(self._poses) > 1 and _duration_s(now.step_to(self._poses[0])) < _LOOK_AHEAD_S:
            self._poses.popleft()
        if not self._poses:
            return None
        step = now.step_to(self._poses[0])
        if math.hypot(*step[:3]) < _ARRIVED_M and math.hypot(*step[3:]) < _ARRIVED_RAD:
            self._poses.popleft()
        return step / max(_duration_s(step, speed_m_s), _LOOK_AHEAD_S)

    def _above(self, table_m: float, height_m: float) -> float:
        least_m = self.start.position_m[2] + _ABOVE_START_M
        return min(max(table_m + height_m, least_m), self._workspace_m[1][2])

    def _visit(
        self, centre_m: np.ndarray, ranges_m: np.ndarray, stops: Iterable[tuple[float, ...]]
    ) -> None:
        self._stops += [(centre_m, ranges_m * stop[:3], stop[3], stop[4]) for stop in stops]

    def _plan(
        self, centre_m: np.ndarray, way_m: np.ndarray, yaw_rad: float, tilt_rad: float
    ) -> None:
        """A stop that the arm cannot reach is drawn towards the centre, or else left out."""
        low_m, high_m = self._workspace_m
        for share in _SHRUNK:
            place_m = centre_m + way_m * (math.sqrt(share), math.sqrt(share), share**2)
            place_m = place_m.clip(np.append(low_m[:2], -math.inf), high_m)
            # Five joints can tilt the tool only towards the base and away from it.
            across = np.array([-place_m[1], place_m[0], 0.0]) / max(math.hypot(*place_m[:2]), 1e-6)
            turned = Pose(place_m, self._upright).moved(np.array([0, 0, 0, 0, 0, share * yaw_rad]))
            leg = self._leg(turned.moved(np.append(np.zeros(3), share * tilt_rad * across)))
            if leg.is_whole:
                self._take(leg)
                return

    def _take(self, leg: _Leg) -> None:
        self._poses += leg.poses
        self._end, self._joints_rad = (leg.poses or [self._end])[-1], leg.joints_rad

    def _leg(self, goal: Pose, must_end: bool = False) -> _Leg:
        """It ends early where the arm cannot reach, or is near a singularity.

        One that must end goes straight on there, and leaves the limits to the motion's guards.
        """
        joints_rad, poses, step = self._joints_rad, list[Pose](), self._end.step_to(goal)
        for share in np.linspace(0, 1, math.ceil(_duration_s(step) / _POSE_APART_S) + 1)[1:]:
            wanted = self._end.moved(share * step)
            reached, next_rad = self._nearest(wanted, joints_rad)
            miss_m, lean_rad = np.linalg.norm(reached.step_to(wanted).reshape(2, 3), axis=1)
            is_gentle = np.abs(next_rad - joints_rad).max() < _MOST_STEP_RAD
            if is_gentle and miss_m < _REACHED_M and lean_rad < _MOST_LEAN_RAD:
                poses, joints_rad = [*poses, reached], next_rad
            elif must_end:
                poses.append(wanted)
            else:
                return _Leg(poses, joints_rad, False)
        return _Leg(poses, joints_rad, True)

    def _nearest(self, wanted: Pose, joints_rad: np.ndarray) -> tuple[Pose, np.ndarray]:
        """The position comes first. The tool leans if the joints, or their limits, ask for that."""
        kinematics, reached = self._kinematics, wanted
        lower_rad = np.minimum(kinematics.lower_rad + 2 * JOINT_MARGIN_RAD, joints_rad)
        upper_rad = np.maximum(kinematics.upper_rad - 2 * JOINT_MARGIN_RAD, joints_rad)
        for _ in range(8):
            target = Pose(wanted.position_m, reached.rotation)
            next_rad = joints_rad + kinematics.joint_step_rad(joints_rad, target)
            if not (is_free := (lower_rad <= next_rad) & (next_rad <= upper_rad)).all():
                # The other joints' shares of that step are wrong without the one that is stopped.
                step_rad = kinematics.leaning_step_rad(joints_rad, wanted.position_m, is_free)
                next_rad = (joints_rad + step_rad).clip(lower_rad, upper_rad)
            reached = kinematics.tool_pose(joints_rad := next_rad)
            if math.dist(reached.position_m, wanted.position_m) < _REACHED_M / 6:
                break
        return reached, joints_rad


def _duration_s(step: np.ndarray, speed_m_s: float = TOUR_SPEED_M_S) -> float:
    return float(max(np.abs(step[:3]).max() / speed_m_s, np.abs(step[3:]).max() / TOUR_TURN_RAD_S))
