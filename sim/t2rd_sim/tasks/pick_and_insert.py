"""A cell for chaining two policies: insert's part stands on the table, and pick-any fetches it."""

from __future__ import annotations

from math import hypot
from typing import TYPE_CHECKING, Any

import numpy as np

from t2rd_core.settings.scene import Scene
from t2rd_sim.tasks.insert import Insert
from t2rd_sim.tasks.pick_any import Item, PickAny

if TYPE_CHECKING:
    from t2rd_sim.cell.cell import Cell


class PickAndInsert(PickAny):
    GOALS = ("bowl",)  # the fixture stands in its place
    NEIGHBOURS = 0

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._insert = Insert(scene)
        self.held_rgb, self._container = self._insert.held_rgb, self._insert.mating.fixture

    def make_items(self, widest_m: float, tallest_m: float) -> list[Item]:
        part = self._insert.mating.part

        def add_to(spec: Any, body: Any) -> None:
            part.add_to(spec, body, "part", "peg", mass_kg=0.05)

        return [Item("part", part.surface.extents.tolist(), add_to)]

    def reset(self, cell: Cell, rng: np.random.Generator) -> None:
        super().reset(cell, rng)
        cell.place_goal(self.place_m[:2], self._insert.random_yaw_rad(rng))

    def is_success(self, cell: Cell) -> bool:
        x, y, z = cell.data.body("part").xpos - cell.goal_position_m
        is_deep = self._insert.mating.rim_m - z > self._insert.goal_depth_m
        return bool(hypot(x, y) < self._insert.goal_radius_m and is_deep)

    def pointed_at(self) -> tuple[str, None]:
        return "part", None
