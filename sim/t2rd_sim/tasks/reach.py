"""Reach: hold the fingertips over a disc on the table."""

from __future__ import annotations

from math import hypot
from typing import Any

import numpy as np

from t2rd_core.scene import Scene
from t2rd_sim.gl import mujoco
from t2rd_sim.tasks.task import OffsetTask, Point, closeness


class Reach(OffsetTask):
    SUCCESS_RADIUS_M = 0.03
    HOVER_M = 0.03

    action_axes = "xy"
    start_height_m = (HOVER_M, HOVER_M)
    workspace_height_m = (0.02, 0.04)

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self.goal_width_m = 2 * scene.disc_radius_m

    def build(self, spec: Any, goal: Any, tool: Any) -> None:
        size = (self.scene.disc_radius_m, 0.002, 0)
        goal.add_geom(type=mujoco.mjtGeom.mjGEOM_CYLINDER, size=size, material="goal")

    def succeeded(self, offset_m: np.ndarray) -> bool:
        return hypot(*offset_m[:2]) < self.SUCCESS_RADIUS_M

    def progress(self, offset_m: np.ndarray) -> float:
        return closeness(hypot(*offset_m[:2]))

    def waypoint_m(self, offset_m: np.ndarray) -> Point:
        return (0.0, 0.0, self.HOVER_M)

    def near_offset_m(self, rng: np.random.Generator) -> Point:
        return (rng.uniform(-0.06, 0.06), rng.uniform(-0.06, 0.06), self.HOVER_M)
