"""What reach and peg-in-box each consist of: objects, success, reward and a scripted expert.

`offset_m` is always the tool's position minus the goal's, and the goal lies on the table top.
"""

from __future__ import annotations

from math import hypot, tanh
from typing import Protocol

import numpy as np

from t2rd_core.errors import InputError

Point = tuple[float, float, float]


class Task(Protocol):
    action_axes: str
    tool_length_m: float  # from the flange
    finger_gap_m: float
    start_height_m: tuple[float, float]
    workspace_height_m: tuple[float, float]
    goal_rgb: Point
    tool_mjcf: str
    goal_mjcf: str
    goal_landmarks_m: tuple[Point, ...]  # in the goal's frame

    def succeeded(self, offset_m: np.ndarray) -> bool: ...

    def progress(self, offset_m: np.ndarray) -> float:
        """The dense part of the reward, from 0 to 1."""
        ...

    def waypoint_m(self, offset_m: np.ndarray) -> Point:
        """The offset that the scripted expert heads for next."""
        ...

    def near_offset_m(self, rng: np.random.Generator) -> Point:
        """A free place close to the goal, for training episodes to start from."""
        ...


def _closeness(path_m: float) -> float:
    """One slope that is felt across the table, and one that rewards the last centimetres."""
    return 1 - (tanh(4 * path_m) + tanh(15 * path_m)) / 2


class Reach:
    DISC_RADIUS_M = 0.035
    SUCCESS_RADIUS_M = 0.03
    HOVER_M = 0.03

    action_axes = "xy"
    tool_length_m = 0.1034
    finger_gap_m = 0.0
    start_height_m = (HOVER_M, HOVER_M)
    workspace_height_m = (0.02, 0.04)
    goal_rgb = (0.9, 0.05, 0.05)
    tool_mjcf = ""
    goal_mjcf = f'<geom type="cylinder" size="{DISC_RADIUS_M} 0.002" material="goal"/>'
    goal_landmarks_m: tuple[Point, ...] = ((0.0, 0.0, 0.0),)

    def succeeded(self, offset_m: np.ndarray) -> bool:
        return hypot(*offset_m[:2]) < self.SUCCESS_RADIUS_M

    def progress(self, offset_m: np.ndarray) -> float:
        return _closeness(hypot(*offset_m[:2]))

    def waypoint_m(self, offset_m: np.ndarray) -> Point:
        return (0.0, 0.0, self.HOVER_M)

    def near_offset_m(self, rng: np.random.Generator) -> Point:
        return (rng.uniform(-0.06, 0.06), rng.uniform(-0.06, 0.06), self.HOVER_M)


def _box_mjcf(opening_m: float, height_m: float, thickness_m: float) -> str:
    middle, outer = (opening_m + thickness_m) / 2, opening_m / 2 + thickness_m
    walls = [(side * middle, 0.0, thickness_m / 2, outer) for side in (-1, 1)]
    walls += [(0.0, side * middle, outer, thickness_m / 2) for side in (-1, 1)]
    floor = f'<geom type="box" size="{outer} {outer} 0.002" material="goal"/>'
    return floor + "".join(
        f'<geom class="solid" type="box" pos="{x} {y} {height_m / 2}" '
        f'size="{half_x} {half_y} {height_m / 2}" material="goal"/>'
        for x, y, half_x, half_y in walls
    )


class PegInBox:
    PEG_RADIUS_M = 0.02
    OPENING_M = 0.08
    WALL_HEIGHT_M = 0.06
    WALL_THICKNESS_M = 0.01
    SUCCESS_HEIGHT_M = 0.04
    ABOVE_RIM_M = 0.08
    FUNNEL_HEIGHT_M = 0.04
    INSERTED_M = 0.02

    action_axes = "xyz"
    tool_length_m = 0.19
    finger_gap_m = 2 * PEG_RADIUS_M
    start_height_m = (0.10, 0.13)
    workspace_height_m = (0.012, 0.15)
    goal_rgb = (0.7, 0.08, 0.08)
    tool_mjcf = (
        f'<geom class="solid" type="cylinder" pos="0 0 {tool_length_m - 0.06}" '
        f'size="{PEG_RADIUS_M} 0.06" mass="0.05" material="peg"/>'
    )
    goal_mjcf = _box_mjcf(OPENING_M, WALL_HEIGHT_M, WALL_THICKNESS_M)
    goal_landmarks_m: tuple[Point, ...] = (
        (0.05, -0.05, WALL_HEIGHT_M),
        (0.05, 0.05, WALL_HEIGHT_M),
        (-0.05, -0.05, WALL_HEIGHT_M),
        (-0.05, 0.05, WALL_HEIGHT_M),
    )

    def _over_opening(self, offset_m: np.ndarray) -> bool:
        return bool(max(abs(offset_m[0]), abs(offset_m[1])) < self.OPENING_M / 2)

    def succeeded(self, offset_m: np.ndarray) -> bool:
        return self._over_opening(offset_m) and bool(offset_m[2] < self.SUCCESS_HEIGHT_M)

    def progress(self, offset_m: np.ndarray) -> float:
        """By the length of the way in, which leads down a funnel over the opening."""
        sideways_m, above_rim_m = hypot(*offset_m[:2]), offset_m[2] - self.WALL_HEIGHT_M
        if above_rim_m < 0 and self._over_opening(offset_m):
            return _closeness(abs(offset_m[2] - self.INSERTED_M))
        # A peg below the funnel has to climb first, or it would graze the rim.
        funnel_m = min(self.FUNNEL_HEIGHT_M, max(0.0, sideways_m - self.PEG_RADIUS_M / 2))
        climb_m = max(0.0, funnel_m - above_rim_m)
        to_opening_m = climb_m + hypot(sideways_m, above_rim_m + climb_m)
        return _closeness(to_opening_m + self.WALL_HEIGHT_M - self.INSERTED_M)

    def waypoint_m(self, offset_m: np.ndarray) -> Point:
        lined_up = hypot(*offset_m[:2]) < (self.OPENING_M / 2 - self.PEG_RADIUS_M) * 0.75
        return (0.0, 0.0, self.INSERTED_M if lined_up else self.ABOVE_RIM_M)

    def near_offset_m(self, rng: np.random.Generator) -> Point:
        """In the box, on its rim or low beside it: the goal, and the places to recover from."""
        x, y = rng.uniform(-1, 1, 2) * rng.choice((0.02, 0.05, 0.1))
        to_wall_m = abs(max(abs(x), abs(y)) - (self.OPENING_M + self.WALL_THICKNESS_M) / 2)
        over_wall = to_wall_m < self.PEG_RADIUS_M + self.WALL_THICKNESS_M / 2
        lowest_m = self.WALL_HEIGHT_M if over_wall else self.INSERTED_M
        return (x, y, rng.uniform(lowest_m, self.ABOVE_RIM_M))


TASKS: dict[str, Task] = {"reach": Reach(), "peg": PegInBox()}


def find_task(name: str) -> Task:
    if name not in TASKS:
        raise InputError(f"unknown task {name!r}; choose from {', '.join(TASKS)}")
    return TASKS[name]
