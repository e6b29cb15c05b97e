"""Insert: put a part that the fingers hold into a fixture, with millimetres to spare."""

from __future__ import annotations

from dataclasses import replace
from math import atan2, cos, hypot, radians, sin
from typing import TYPE_CHECKING, Any

import numpy as np

from t2rd_core.runtime.parts import Thing
from t2rd_core.settings.scene import Scene
from t2rd_sim.arms.arm import Arm, check_grip
from t2rd_sim.gl import mujoco
from t2rd_sim.tasks.pose_task import Placement, PoseTask
from t2rd_sim.tasks.task import EXPERT_GAIN_PER_S

if TYPE_CHECKING:
    from t2rd_sim.cell.cell import Cell


class Insert(PoseTask):
    # The pads fix the part across the fingers better than along them.
    GRIP_ERROR_M, GRIP_ERROR_RAD = (0.002, 0.001, 0.0005), radians(3)
    SLIDE_M = 0.025  # how far the part can slide in the fingers before the palm stops it
    HOVER_M, SINK_M_S = 0.008, 0.035
    TOLERANCE_M, SEATED_SHARE = 0.012, 0.92

    episode_steps = 100
    goal_rgb = (0.7, 0.08, 0.08)

    def __init__(self, scene: Scene) -> None:
        from t2rd_sim.shapes.mating import mating_of  # its libraries are slow to import

        super().__init__(scene)
        self.mating = mating = mating_of(scene)
        rim_m, depth_m, symmetry = mating.rim_m, mating.depth_m, mating.symmetry
        self.held_rgb, self.finger_gap_m = scene.part_rgb, mating.grip_width_m
        self.tool_length_m, self.clearance_m = mating.free_m, mating.clearance_m
        top_m = rim_m + mating.raised_m
        self.start_height_m = (round(top_m + 0.05, 6), round(top_m + 0.08, 6))
        self.workspace_height_m = (round(rim_m - 0.85 * depth_m, 6), round(top_m + 0.1, 6))
        self.goal_width_m = 2 * max(mating.top_half_size_m)
        self.goal_keypoints_m = {"goal": (0.0, 0.0, rim_m)}
        self.goal_radius_m = mating.seat_radius_m
        self.goal_depth_m = round(depth_m * 2 / 3, 6)
        self.things = (
            Thing("tool", 0.0, mating.end_marks_half_size_m, bool(symmetry), symmetry),
            Thing("goal", rim_m, mating.marks_half_size_m, True, symmetry),
        )
        self.turns_by(symmetry)
        self.notices = (str(mating),) if scene.part_mesh else ()

    def tolerate(self) -> None:
        """The tool may go lower, but never below the table as it is stated."""
        self.height_tolerance_m, (low_m, high_m) = self.TOLERANCE_M, self.workspace_height_m
        self.workspace_height_m = (round(max(low_m - self.TOLERANCE_M, 0.0), 6), high_m)
        self.things = (replace(self.things[0], has_corners=True), self.things[1])

    def suit(self, arm: Arm) -> None:
        check_grip(self.finger_gap_m, arm.widest_grip_m, arm.name)

    def build(self, spec: Any, goal: Any, tool: Any) -> None:
        part = tool.add_body(name="part", quat=(0, 1, 0, 0), gravcomp=1)
        slide = part.add_joint(name="slip", type=mujoco.mjtJoint.mjJNT_SLIDE, axis=(0, 0, 1))
        slide.range, slide.frictionloss = (
            (-self.SLIDE_M, self.SLIDE_M),
            self.scene.part_slip_force_n,
        )
        # MuJoCo softens friction and contacts on a light body, so the part would creep and sink in.
        slide.armature, slide.solimp_friction[:2] = 2.0, (0.999, 0.9999)
        slide.solref_friction = slide.solref_limit = (0.01, 1)
        self.mating.part.add_to(spec, part, "part", "peg", mass_kg=0.05)
        self.mating.fixture.add_to(spec, goal, "fixture", "goal")

    def reset(self, cell: Cell, rng: np.random.Generator) -> None:
        part, to_hand = cell.model.body("part"), cell.hand_at_start_wxyz * (1, -1, -1, -1)
        half_rad = self.GRIP_ERROR_RAD * rng.uniform(-1, 1) / 2
        mujoco.mju_mulQuat(part.quat, to_hand, np.array([cos(half_rad), 0, 0, sin(half_rad)]))
        mujoco.mju_rotVecQuat(part.pos, rng.uniform(-1, 1, 3) * self.GRIP_ERROR_M, to_hand)
        super().reset(cell, rng)
        cell.place_goal(cell.goal_position_m[:2], self.random_yaw_rad(rng))

    def start_near(self, cell: Cell, rng: np.random.Generator) -> None:
        """Over the hole at any distance that the wrist camera covers, or low beside the fixture."""
        robot, rim_m = cell.robot, self.mating.rim_m
        spread_m = rng.choice((0.003, 0.007, 0.02, 0.06))
        offset_m = rng.normal(0, spread_m, 2)
        over_m = rim_m + self.mating.raised_m * (hypot(*offset_m) > self.mating.room_m / 2)
        is_beside = hypot(*offset_m) > self.mating.beside_m
        lowest_m = self.workspace_height_m[0] if is_beside else over_m + 0.001
        z = rng.uniform(lowest_m, over_m + rng.choice((0.015, 0.1), p=(0.65, 0.35)))
        spread_rad = rng.choice((0.04, 0.15, 0.5), p=(0.5, 0.3, 0.2))
        yaw_rad = self.turn_rad(cell, 1) + rng.normal(0, spread_rad)
        if self.height_tolerance_m and rng.random() < 0.15:  # in the hole
            offset_m = cell.tool_position_m[:2] - self.placements(cell)[0].position_m[:2]
            offset_m += rng.uniform(-0.3, 0.3, 2) * self.clearance_m
            z, yaw_rad = rim_m - rng.random() * self.mating.depth_m, self.turn_rad(cell, 1)
        tool_m = np.append(cell.goal_position_m[:2] + offset_m, z)
        cell.place_tool(
            tool_m.clip(robot.workspace_min_m, robot.workspace_max_m),
            np.clip(yaw_rad, -robot.max_yaw_rad, robot.max_yaw_rad),
        )

    def placements(self, cell: Cell) -> list[Placement]:
        part = cell.data.body("part")
        return [
            Placement(part.xpos.copy(), atan2(part.xmat[3], part.xmat[0])),
            Placement(cell.goal_position_m + (0, 0, self.mating.rim_m), cell.goal_yaw_rad),
        ]

    def is_success(self, cell: Cell) -> bool:
        x, y, z = self._way_m(cell)
        return hypot(x, y) < self.goal_radius_m and bool(z > self.goal_depth_m)

    def error_m(self, cell: Cell) -> float:
        """From the hole's axis, at the depth that counts or below that."""
        x, y, z = self._way_m(cell)
        return hypot(x, y, max(0.0, self.goal_depth_m - z))

    def expert(self, cell: Cell) -> np.ndarray:
        """It lines up just over the rim, where a camera's error matters least, and then sinks."""
        way_m, turn_rad = self._way_m(cell), self.turn_rad(cell, 1)
        over_rim_m, aside_m = -way_m[2], hypot(*way_m[:2])
        if over_rim_m < -0.002 and aside_m < self.goal_radius_m:
            sink_m_s = 1.5 * self.SINK_M_S
            if self.height_tolerance_m:  # no limit of the workspace stops it in time
                to_go_m = over_rim_m + self.SEATED_SHARE * self.mating.depth_m
                sink_m_s = np.clip(2 * EXPERT_GAIN_PER_S * to_go_m, 0.0, sink_m_s)
            return self.action(cell, np.zeros(2), -sink_m_s, 0.0)
        miss_m = aside_m + hypot(*self.mating.half_size_m) * abs(turn_rad)
        # A learner that is asked for more than its cameras can tell would hover for good.
        miss = miss_m / np.interp(self.clearance_m, (0.0014, 0.002, 0.004), (0.002, 0.003, 0.004))
        slack = np.interp(over_rim_m, (0.001, self.HOVER_M - 0.002), (0.3, 0.0))
        pace = np.interp(miss - slack, (0.35, 0.7), (1.0, 0.0))
        hover_m = np.interp(miss_m, (0.002, 0.012, 0.05), (self.HOVER_M, 0.014, 0.045))
        # It stays above a dowel or a fence until it would pass them.
        room_m = max(self.mating.room_m, 0.004)
        over_rim_m -= self.mating.raised_m * np.interp(miss_m / room_m, (0.3, 0.7), (0.0, 1.0))
        rise_m_s = (1 - pace) * EXPERT_GAIN_PER_S * (hover_m - over_rim_m) - pace * self.SINK_M_S
        is_clear = max(pace, np.interp(over_rim_m, (-0.003, -0.001), (0.0, 1.0)))
        return self.action(cell, way_m * is_clear, rise_m_s, turn_rad * is_clear)

    def _way_m(self, cell: Cell) -> np.ndarray:
        """From the part's end to the middle of the rim."""
        part, hole = self.placements(cell)
        return hole.position_m - part.position_m
