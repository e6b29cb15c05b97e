"""What reach and peg-in-box each consist of: objects, success, reward and a scripted expert.

`offset_m` is always the tool's position minus the goal's, and the goal lies on the table top.
"""

from __future__ import annotations

from collections.abc import Callable
from math import hypot, tanh
from typing import Any, Protocol

import numpy as np

from t2rd_core.errors import InputError
from t2rd_core.scene import Scene
from t2rd_sim.gl import mujoco

Point = tuple[float, float, float]


class Task(Protocol):
    action_axes: str
    tool_length_m: float  # beyond the fingertips
    finger_gap_m: float
    start_height_m: tuple[float, float]
    workspace_height_m: tuple[float, float]
    goal_rgb: tuple[float, ...]
    goal_width_m: float
    goal_landmarks_m: tuple[Point, ...]  # in the goal's frame

    def build(self, spec: Any, goal: Any, tool: Any) -> None: ...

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
    goal_landmarks_m: tuple[Point, ...] = ((0.0, 0.0, 0.0),)

    def __init__(self, scene: Scene) -> None:
        self.goal_rgb = scene.goal_rgb or (0.9, 0.05, 0.05)
        self.goal_width_m = 2 * scene.disc_radius_m

    def build(self, spec: Any, goal: Any, tool: Any) -> None:
        size = (self.goal_width_m / 2, 0.002, 0)
        goal.add_geom(type=mujoco.mjtGeom.mjGEOM_CYLINDER, size=size, material="goal")

    def succeeded(self, offset_m: np.ndarray) -> bool:
        return hypot(*offset_m[:2]) < self.SUCCESS_RADIUS_M

    def progress(self, offset_m: np.ndarray) -> float:
        return _closeness(hypot(*offset_m[:2]))

    def waypoint_m(self, offset_m: np.ndarray) -> Point:
        return (0.0, 0.0, self.HOVER_M)

    def near_offset_m(self, rng: np.random.Generator) -> Point:
        return (rng.uniform(-0.06, 0.06), rng.uniform(-0.06, 0.06), self.HOVER_M)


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
        half_m = self.goal_width_m / 2
        self.goal_landmarks_m: tuple[Point, ...] = tuple(
            (x, y, rim_m) for x in (half_m, -half_m) for y in (-half_m, half_m)
        )

    def build(self, spec: Any, goal: Any, tool: Any) -> None:
        solid, kinds = spec.find_default("solid"), mujoco.mjtGeom
        half_m = (self.tool_length_m + self.GRIPPED_M) / 2
        peg = tool.add_geom(solid, type=kinds.mjGEOM_CYLINDER, mass=0.05, material="peg")
        peg.pos, peg.size = (0, 0, -half_m), (self._radius_m, half_m, 0)
        box = {"type": kinds.mjGEOM_BOX, "material": "goal"}
        wall_m, z = self.WALL_THICKNESS_M, self._rim_m / 2
        middle, outer = (self._opening_m + wall_m) / 2, self._opening_m / 2 + wall_m
        goal.add_geom(size=(outer, outer, 0.002), **box)
        for side in (-1, 1):
            goal.add_geom(solid, pos=(side * middle, 0, z), size=(wall_m / 2, outer, z), **box)
        for side in (-1, 1):
            goal.add_geom(solid, pos=(0, side * middle, z), size=(outer, wall_m / 2, z), **box)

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
