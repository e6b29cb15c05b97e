"""What reach and peg-in-box each consist of: objects, success, reward and a scripted expert.

`offset_m` is always the tool's position minus the goal's, and the goal lies on the table top.
"""

from __future__ import annotations

from collections.abc import Callable
from math import hypot, tanh
from typing import Protocol

import numpy as np

from t2rd_core.errors import InputError
from t2rd_core.scene import Scene

Point = tuple[float, float, float]


class Task(Protocol):
    action_axes: str
    tool_length_m: float  # beyond the fingertips
    finger_gap_m: float
    start_height_m: tuple[float, float]
    workspace_height_m: tuple[float, float]
    goal_rgb: tuple[float, ...]
    goal_width_m: float
    tool_mjcf: str  # in a frame at the tool's tip, whose z points down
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
    SUCCESS_RADIUS_M = 0.03
    HOVER_M = 0.03

    action_axes = "xy"
    tool_length_m = 0.0
    finger_gap_m = 0.0
    start_height_m = (HOVER_M, HOVER_M)
    workspace_height_m = (0.02, 0.04)
    tool_mjcf = ""
    goal_landmarks_m: tuple[Point, ...] = ((0.0, 0.0, 0.0),)

    def __init__(self, scene: Scene) -> None:
        self.goal_rgb = scene.goal_rgb or (0.9, 0.05, 0.05)
        self.goal_width_m = 2 * scene.disc_radius_m
        size = f"{scene.disc_radius_m} 0.002"
        self.goal_mjcf = f'<geom type="cylinder" size="{size}" material="goal"/>'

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
    WALL_THICKNESS_M = 0.01
    GRIPPED_M = 0.0334  # of the peg's length
    FUNNEL_HEIGHT_M = 0.04

    action_axes = "xyz"

    def __init__(self, scene: Scene) -> None:
        self._radius_m, self._opening_m = scene.peg_radius_m, scene.box_opening_m
        self._play_m = self._opening_m / 2 - self._radius_m
        self._rim_m = rim_m = scene.box_height_m
        self._inserted_m, self._above_rim_m = rim_m / 3, rim_m + 0.02
        self.tool_length_m = scene.peg_length_m
        self.finger_gap_m = 2 * self._radius_m
        self.start_height_m = (round(rim_m + 0.04, 6), round(rim_m + 0.07, 6))
        self.workspace_height_m = (round(rim_m / 5, 6), round(rim_m + 0.09, 6))
        self.goal_rgb = scene.goal_rgb or (0.7, 0.08, 0.08)
        self.goal_width_m = self._opening_m + 2 * self.WALL_THICKNESS_M
        half_length_m = (scene.peg_length_m + self.GRIPPED_M) / 2
        self.tool_mjcf = (
            f'<geom class="solid" type="cylinder" pos="0 0 {-half_length_m}" '
            f'size="{self._radius_m} {half_length_m}" mass="0.05" material="peg"/>'
        )
        self.goal_mjcf = _box_mjcf(self._opening_m, rim_m, self.WALL_THICKNESS_M)
        half_m = self.goal_width_m / 2
        self.goal_landmarks_m: tuple[Point, ...] = tuple(
            (x, y, rim_m) for x in (half_m, -half_m) for y in (-half_m, half_m)
        )

    def _over_opening(self, offset_m: np.ndarray) -> bool:
        return bool(max(abs(offset_m[0]), abs(offset_m[1])) < self._opening_m / 2)

    def succeeded(self, offset_m: np.ndarray) -> bool:
        return self._over_opening(offset_m) and bool(offset_m[2] < self._rim_m * 2 / 3)

    def progress(self, offset_m: np.ndarray) -> float:
        """By the length of the way in, which leads down a funnel over the opening."""
        sideways_m, above_rim_m = hypot(*offset_m[:2]), offset_m[2] - self._rim_m
        if above_rim_m < 0 and self._over_opening(offset_m):
            return _closeness(abs(offset_m[2] - self._inserted_m))
        # A peg below the funnel has to climb first, or it would graze the rim.
        funnel_m = min(self.FUNNEL_HEIGHT_M, max(0.0, sideways_m - self._play_m / 2))
        climb_m = max(0.0, funnel_m - above_rim_m)
        to_opening_m = climb_m + hypot(sideways_m, above_rim_m + climb_m)
        return _closeness(to_opening_m + self._rim_m - self._inserted_m)

    def waypoint_m(self, offset_m: np.ndarray) -> Point:
        lined_up = hypot(*offset_m[:2]) < self._play_m * 0.75
        return (0.0, 0.0, self._inserted_m if lined_up else self._above_rim_m)

    def near_offset_m(self, rng: np.random.Generator) -> Point:
        """In the box, on its rim or low beside it: the goal, and the places to recover from."""
        x, y = rng.uniform(-1, 1, 2) * rng.choice((self._play_m, self.goal_width_m / 2, 0.1))
        to_wall_m = abs(max(abs(x), abs(y)) - (self._opening_m + self.WALL_THICKNESS_M) / 2)
        over_wall = to_wall_m < self._radius_m + self.WALL_THICKNESS_M / 2
        lowest_m = self._rim_m if over_wall else self._inserted_m
        return (x, y, rng.uniform(lowest_m, self._above_rim_m))


TASKS: dict[str, Callable[[Scene], Task]] = {"reach": Reach, "peg": PegInBox}


def make_task(name: str, scene: Scene) -> Task:
    if name not in TASKS:
        raise InputError(f"unknown task {name!r}; choose from {', '.join(TASKS)}")
    return TASKS[name](scene)
