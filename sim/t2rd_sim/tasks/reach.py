"""Reach: hold the fingertips over a disc on the table."""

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


def _is_well_in_view(place: np.ndarray) -> bool:
    """Whatever the camera's errors. A disc out of view would teach the policy to imagine one."""
    return bool(np.abs(place).max() < 0.75)


class Reach(OffsetTask):
    SUCCESS_RADIUS_M = 0.03
    HOVER_M = 0.03

    action_axes = "xy"
    start_height_m = (HOVER_M, HOVER_M)
    workspace_height_m = (0.02, 0.04)
    # Or the actor learns where the goal usually is, and heads there from a disc that is elsewhere.
    goal_margin_m = 0.25

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self.goal_width_m = 2 * scene.disc_radius_m

    def build(self, spec: Any, goal: Any, tool: Any) -> None:
        size = (self.scene.disc_radius_m, 0.002, 0)
        goal.add_geom(type=mujoco.mjtGeom.mjGEOM_CYLINDER, size=size, material="goal")

    def succeeded(self, offset_m: np.ndarray) -> bool:
        return hypot(*offset_m[:2]) < self.SUCCESS_RADIUS_M

    def goal_condition(self) -> GoalCondition:
        return GoalCondition(self.SUCCESS_RADIUS_M)

    def progress(self, offset_m: np.ndarray) -> float:
        return closeness(hypot(*offset_m[:2]))

    def waypoint_m(self, offset_m: np.ndarray) -> Point:
        return (0.0, 0.0, self.HOVER_M)

    def near_offset_m(self, rng: np.random.Generator) -> Point:
        """On any side, as the usual starts all lie between the base and the goal."""
        return (rng.uniform(-0.15, 0.15), rng.uniform(-0.15, 0.15), self.HOVER_M)

    def start_near(self, cell: Cell, rng: np.random.Generator) -> None:
        """The disc may lie anywhere that the tool can reach and the camera shows."""
        goal_m, robot = cell.goal_position_m, cell.robot
        other_m = rng.uniform(robot.workspace_min_m, robot.workspace_max_m) * (1, 1, 0)
        if not robot.camera.on_wrist and _is_well_in_view(robot.camera.pinhole.project(other_m)):
            goal_m = other_m
        tool_m = goal_m + self.near_offset_m(rng)
        cell.reset(tool_m.clip(robot.workspace_min_m, robot.workspace_max_m), goal_m[:2])
