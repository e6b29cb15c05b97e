"""Where the tool may touch something, and how fast it may move near there."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from t2rd_core.motion.piles import nearness_to_pile, over_pile_m, past_pile_m_s
from t2rd_core.runtime.robot import RobotSpec

# How far the commands may run on after a touch, before the arm feels them turn back.
_OVERSHOOT_M, _REACTION_S = 0.0013, 0.04
_APPROACH_PER_S = 3.0  # the speed grows by this many times the distance from the zone
_MARGIN_M = 0.022  # for a table, a tool or an object that is not quite as stated
_FINGER_OVERHANG_M, _FINGER_REACH_M = 0.009, 0.05  # below and beside the tool's tip, when open
_ONE_CAMERA_ERROR_M = 0.01  # of a place that no wrist camera sees from close by
_MOST_RIM_ERROR_M = 0.013  # further from the rim's height, a contact is with something else
_LEVER_M = 0.03  # a turn counts as the travel of a point this far from the axis
_SIDEWAYS_SHARES, _SINKING_SHARES = (0.15, 0.4), (1.0, 0.1)  # of the top speed, and of a wish


class Obstacle(NamedTuple):
    """An upright cylinder, inside which the tool's tip may be in contact."""

    place: int  # index of the seen place that it stands on: the goal's, then any object's
    radius_m: float
    top_m: float


class ContactZone:
    """Places are in the policy's frame. What has not been seen may be anywhere on the table."""

    def __init__(self, robot: RobotSpec, contact_lag_m: float = 0.0) -> None:
        # An arm that gives by centimetres presses no harder for a longer overshoot.
        self._overshoot_m = max(_OVERSHOOT_M, contact_lag_m / 3)
        self._obstacles, self._max_speed_m_s = _obstacles(robot), robot.max_speed_m_s
        # Pick-any turns among obstacles that the ends of its hand may meet.
        self._lever_m = np.abs(robot.hand_keypoints_m()[:, 1]).max() if robot.fingers else _LEVER_M
        self._rim_m = robot.things[1].height_m if robot.goal and robot.goal.depth_m else math.inf
        self._robot, self._over_pile_m = robot, over_pile_m(robot)
        self.places_m: Sequence[np.ndarray | None] = ()  # [x, y] each; None is out of the way
        self.touched_m: list[np.ndarray] = []  # where the tool has met something in this motion
        self.holds = False  # the fingers hold an object
        self.clutter_m = 0.0  # from this height down, the tool may touch something anywhere

    @property
    def top_m(self) -> float:
        """Above this height, the tool touches nothing of the task's."""
        return max([_MARGIN_M, *(obstacle.top_m for obstacle in self._obstacles)])

    @property
    def rim_error_m(self) -> float:
        """How much higher than stated the tool has last met the rim of a hole, if it has."""
        errors_m = [place_m[2] - self._rim_m for place_m in self.touched_m]
        return next((m for m in reversed(errors_m) if abs(m) < _MOST_RIM_ERROR_M), 0.0)

    def distance_m(self, tool_m: np.ndarray) -> float:
        """From the nearest place of possible contact, but for the table. Zero inside the zone."""
        distances_m = [math.dist(tool_m, place_m) - _MARGIN_M for place_m in self.touched_m]
        distances_m += [tool_m[2] - self.clutter_m] * bool(self.clutter_m)
        for index, radius_m, top_m in self._obstacles:
            place_m = self.places_m[index] if self.places_m else tool_m[:2]
            if place_m is not None:
                aside_m = max(0.0, math.dist(tool_m[:2], place_m) - radius_m)
                distances_m.append(math.hypot(aside_m, max(0.0, tool_m[2] - top_m)))
        return max(0.0, min(distances_m, default=math.inf))

    def lined_up(self, tool_m: np.ndarray, velocity_m_s: np.ndarray) -> np.ndarray:
        """Just over a hole that has no seen place, the tool goes across before it goes down.

        A policy with no labels comes in at a slant, and clears the rim by the length of its steps.
        At a gentle pace it would land there, and no joint shows a part that slides and jams.
        """
        if self.places_m or not 0 < tool_m[2] - self._rim_m < _MARGIN_M or velocity_m_s[2] > 0:
            return velocity_m_s
        sideways = math.hypot(*velocity_m_s[:2]) / self._max_speed_m_s
        return velocity_m_s * (1, 1, np.interp(sideways, _SIDEWAYS_SHARES, _SINKING_SHARES))

    def past_pile(self, tool_m: np.ndarray, velocity_m_s: np.ndarray) -> np.ndarray:
        if not (nearness := self._nearness_to_pile(tool_m)):
            return velocity_m_s
        past_m_s = past_pile_m_s(self._robot, tool_m[2], velocity_m_s, self.holds)
        return velocity_m_s + nearness * (past_m_s - velocity_m_s)

    def pace(
        self,
        tool_m: np.ndarray,
        velocity_m_s: np.ndarray,
        yaw_rate_rad_s: float,
        delay_s: float,
        floor_m: float = _MARGIN_M,
    ) -> float:
        """The share of this motion that is gentle. Below `floor_m`, sinking is slow anywhere."""
        sinking_m_s = max(0.0, -velocity_m_s[2])  # rising does not count
        floor_m = max(floor_m, self._over_pile_m * self._nearness_to_pile(tool_m))
        speed_m_s = math.hypot(*velocity_m_s[:2], sinking_m_s, self._lever_m * yaw_rate_rad_s)
        near = ((speed_m_s, self.distance_m(tool_m)), (sinking_m_s, max(0.0, tool_m[2] - floor_m)))
        at_contact_m_s = self.contact_speed_m_s(delay_s)
        return 1 / max(1.0, *(v / (at_contact_m_s + _APPROACH_PER_S * gap_m) for v, gap_m in near))

    def contact_speed_m_s(self, delay_s: float) -> float:
        """For an arm that trails its commands by this long."""
        return self._overshoot_m / (delay_s + _REACTION_S)

    def _nearness_to_pile(self, tool_m: np.ndarray) -> float:
        if not (self._over_pile_m and self.places_m) or (bowl_m := self.places_m[0]) is None:
            return 0.0
        return nearness_to_pile(self._robot, tool_m, bowl_m)


def _obstacles(robot: RobotSpec) -> list[Obstacle]:
    tool, *others = robot.things
    reach_m = _FINGER_REACH_M if robot.jaws else math.hypot(*tool.half_size_m)
    reach_m += _ONE_CAMERA_ERROR_M * (robot.wrist_camera is None)
    above_m = _MARGIN_M + _FINGER_OVERHANG_M * bool(robot.jaws)
    obstacles = [
        Obstacle(index, math.hypot(*thing.half_size_m) + reach_m, thing.height_m + above_m)
        for index, thing in enumerate(others)
        if thing.height_m
    ]
    if robot.seated_depth_m:  # another such part may stand in the goal already
        top_m = others[0].height_m + robot.held_length_m
        obstacles.append(Obstacle(0, 2 * reach_m + _MARGIN_M / 4, top_m))
    return obstacles
