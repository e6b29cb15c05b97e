"""Peg in box: put a peg that the fingers hold into an open box."""

from __future__ import annotations

from math import hypot
from typing import TYPE_CHECKING, Any

import numpy as np

from t2rd_core.runtime.parts import GoalCondition
from t2rd_core.settings.scene import Scene
from t2rd_sim.gl import mujoco
from t2rd_sim.tasks.task import OffsetTask, Point, closeness

if TYPE_CHECKING:
    from t2rd_sim.cell.cell import Cell


class PegInBox(OffsetTask):
    WALL_THICKNESS_M = 0.01
    GRIPPED_M = 0.0334  # of the peg's length
    FUNNEL_HEIGHT_M = 0.04
    STRIDE_M = 0.06  # how far above or below itself the expert aims

    goal_rgb = (0.7, 0.08, 0.08)

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._radius_m, self._opening_m = scene.peg_radius_m, scene.box_opening_m
        self._play_m = self._opening_m / 2 - self._radius_m
        self._rim_m = rim_m = scene.box_height_m
        self._inserted_m, self._above_rim_m = rim_m / 3, rim_m + 0.02
        self.tool_length_m = scene.peg_length_m
        self.finger_gap_m = 2 * self._radius_m
        self.start_height_m = (round(rim_m + 0.04, 6), round(rim_m + 0.07, 6))
        self.workspace_height_m = (round(rim_m / 5, 6), round(rim_m + 0.09, 6))
        self.goal_width_m = self._opening_m + 2 * self.WALL_THICKNESS_M
        half_m = self.goal_width_m / 2
        self.goal_keypoints_m = {  # as the arm's base sees them
            f"rim_{depth}_{side}": (x, y, rim_m)
            for depth, x in (("far", half_m), ("near", -half_m))
            for side, y in (("right", -half_m), ("left", half_m))
        }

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

    def goal_condition(self) -> GoalCondition:
        """A peg that is this low is either in the box or beside it, and the wall parts the two."""
        return GoalCondition((self._opening_m + self.WALL_THICKNESS_M) / 2, self._rim_m / 3)

    def error_m(self, cell: Cell) -> float:
        """From the box's axis, at a third of its height or below that."""
        x, y, z = cell.offset_m
        return hypot(x, y, max(0.0, z - self._inserted_m))

    def progress(self, offset_m: np.ndarray) -> float:
        """By the length of the way in, which leads down a funnel over the opening."""
        sideways_m, above_rim_m = hypot(*offset_m[:2]), offset_m[2] - self._rim_m
        if above_rim_m < 0 and self._over_opening(offset_m):
            return closeness(abs(offset_m[2] - self._inserted_m))
        # A peg below the funnel has to climb first, or it would graze the rim.
        funnel_m = min(self.FUNNEL_HEIGHT_M, max(0.0, sideways_m - self._play_m / 2))
        climb_m = max(0.0, funnel_m - above_rim_m)
        to_opening_m = climb_m + hypot(sideways_m, above_rim_m + climb_m)
        return closeness(to_opening_m + self._rim_m - self._inserted_m)

    def near_miss(self, cell: Cell) -> float:
        """Low, and not lined up with the opening."""
        x, y, z = cell.offset_m
        aside = np.interp(max(abs(x), abs(y)) / self._play_m, (0.5, 1), (0, 1))
        return float(aside * np.interp(z - self._rim_m, (0, self.FUNNEL_HEIGHT_M), (1, 0)))

    def waypoint_m(self, offset_m: np.ndarray) -> Point:
        """It lines up against the top of the workspace, and then sinks to its bottom.

        One camera cannot tell a peg that is higher from one that is further away. At either end
        its height is known, so the image says where it is.
        """
        x, y, z = offset_m
        (bottom_m, top_m), off_axis = self.workspace_height_m, hypot(x, y) / self._play_m
        lowest_m = bottom_m - self.STRIDE_M / 2
        if z < self._rim_m and self._over_opening(offset_m):
            return (0.0, 0.0, lowest_m)
        # Once it is on its way down, it lets a larger miss pass. Close by it waits and does not
        # rise: a learner that is unsure would average rising and sinking, and hover for good.
        slack = np.interp(top_m - z, (0.005, 0.03), (0.0, 0.4))
        pace = np.interp(off_axis - slack, (0.2, 0.7, 1.5, 2.5), (-1, 0, 0, 1))
        crossing = np.interp(z - self._rim_m, (0.0, 0.015), (0.0, 1.0)) if off_axis > 1 else 1.0
        rise_m = self.STRIDE_M * (pace if crossing == 1 else 1 - crossing)
        height_m = np.clip(z + rise_m, lowest_m, top_m + self.STRIDE_M / 4)
        return (x * (1 - crossing), y * (1 - crossing), float(height_m))

    def near_offset_m(self, rng: np.random.Generator) -> Point:
        """In the box, on its rim or low beside it: the goal, and the places to recover from."""
        x, y = rng.uniform(-1, 1, 2) * rng.choice((self._play_m, self.goal_width_m / 2, 0.1))
        to_wall_m = abs(max(abs(x), abs(y)) - (self._opening_m + self.WALL_THICKNESS_M) / 2)
        over_wall = to_wall_m < self._radius_m + self.WALL_THICKNESS_M / 2
        lowest_m = self._rim_m if over_wall else self._inserted_m
        return (x, y, rng.uniform(lowest_m, self._above_rim_m))
