"""Pick: grasp an object on the table, and put it into a bowl."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import atan2, cos, dist, hypot, inf, pi, sin
from typing import TYPE_CHECKING, Any

import numpy as np

from t2rd_core.control.gripper import opening_while_closing
from t2rd_core.errors import InputError
from t2rd_core.geometry.pose import about_z
from t2rd_core.runtime.parts import Thing
from t2rd_core.settings.scene import Scene
from t2rd_sim.arms.arm import Arm
from t2rd_sim.shapes.clutter import Clutter, triple
from t2rd_sim.tasks.pose_task import Placement, PoseTask
from t2rd_sim.tasks.task import EXPERT_GAIN_PER_S, closeness

if TYPE_CHECKING:
    from t2rd_sim.cell.cell import Cell

_OPEN, _CLOSE = 1.0, -1.0
_SPOT_TURNS_RAD = np.linspace(-pi, pi, 24, endpoint=False)  # from the hand's x axis


class Pick(PoseTask):
    MASS_KG = 0.05
    BESIDE_BOWL_M = 0.04  # beyond the object's own width, for the open fingers
    SIZE_TOLERANCE = 0.25
    BOWL_FLOOR_M = 0.004

    has_gripper = True
    episode_steps = 160
    goal_rgb = (0.7, 0.08, 0.08)

    def __init__(self, scene: Scene) -> None:
        from t2rd_sim.shapes.bowl import FLOOR_SHARE, bowl  # their libraries are slow to import
        from t2rd_sim.shapes.graspable import graspable_of
        from t2rd_sim.shapes.mesh_file import size_text

        super().__init__(scene)
        self._object, symmetry, self._grasp_m, gap_m = graspable_of(scene)
        length_m, width_m, self._height_m = self._object.surface.extents.round(5).tolist()
        self._rim_m = round(0.53 * scene.bowl_radius_m, 4)
        self._bowl = bowl(scene.bowl_radius_m, self._rim_m)
        self._apart_m = scene.bowl_radius_m + width_m + self.BESIDE_BOWL_M
        self._check_room(hypot(length_m, width_m) / 2, FLOOR_SHARE)
        self.held_rgb, self.finger_gap_m = scene.object_rgb, gap_m
        if scene.object_mesh:
            self.notices = (
                f"The object is {size_text(self._object.surface.extents)}. The fingers take it "
                f"{1000 * self._grasp_m:.0f} mm up, where it is {1000 * gap_m:.0f} mm wide.",
            )
        self.goal_width_m = 2 * scene.bowl_radius_m
        self.goal_keypoints_m = {"goal": (0.0, 0.0, self._rim_m)}
        self.goal_radius_m = round(0.8 * scene.bowl_radius_m, 6)
        half_size_m = (length_m / 2, width_m / 2)
        self.things = (
            Thing("tool", 0.0, half_size_m),
            Thing("goal", self._rim_m, (scene.bowl_radius_m,) * 2),
            Thing("object", self._height_m, half_size_m, bool(symmetry), symmetry, is_carried=True),
        )
        self.turns_by(symmetry)
        self._spot_radius_m = max(0.0, FLOOR_SHARE * scene.bowl_radius_m - length_m / 2)
        self._tallest_m = self._height_m
        self._in_bowl: list[Clutter] = []

    def tolerate(self) -> None:
        tool, bowl, thing = self.things
        thing = replace(thing, size_tolerance=self.SIZE_TOLERANCE)
        self.things = (tool, replace(bowl, holds_several=True), thing)
        self._tallest_m = (1 + self.SIZE_TOLERANCE) * self._height_m

    def suit(self, arm: Arm) -> None:
        assert arm.jaws is not None
        height_m, self._held_opening = self._height_m, arm.jaws.opening(arm.jaws.holding)
        self._grasp_m = max(self._grasp_m, arm.overhang_m + 0.004)
        if self._grasp_m - arm.overhang_m > height_m - 0.003:
            raise InputError(f"an object {1000 * height_m:.0f} mm high is too flat to be grasped")
        ceiling_m = (arm.highest_m or inf) - self.scene.table_height_m
        clear_m = max(self._tallest_m, self._rim_m) + arm.overhang_m
        over_rim_m = self._grasp_m + self._rim_m
        self._hover_m = float(np.clip(ceiling_m - 0.012, clear_m + 0.008, clear_m + 0.015))
        self._carry_m = float(np.clip(ceiling_m - 0.01, over_rim_m + 0.01, over_rim_m + 0.03))
        # Open fingers may be wider than the bowl, so they stay above it.
        self._release_m = max(self._rim_m + arm.overhang_m - 0.004, self._grasp_m + 0.01)
        top_m = max(self._hover_m, self._carry_m)
        spare_m = float(np.clip(ceiling_m - top_m, 0.01, 0.04))
        self.start_height_m = (round(top_m, 6), round(top_m + 0.75 * spare_m, 6))
        self.workspace_height_m = (round(self._grasp_m, 6), round(top_m + spare_m, 6))

    def build(self, spec: Any, goal: Any, tool: Any) -> None:
        self._bowl.add_to(spec, goal, "bowl", "goal")
        body = spec.worldbody.add_body(name="object", pos=(*self.scene.goal_xy_m[0], 0))
        body.add_freejoint(name="object")
        self._object.add_to(spec, body, "object", "peg", self.MASS_KG)

    def reset(self, cell: Cell, rng: np.random.Generator) -> None:
        self.scenery = self._in_bowl = []
        bowl_m = object_m = np.zeros(2)
        while dist(bowl_m, object_m) < self._apart_m:
            bowl_m, object_m = rng.uniform(*self.scene.goal_xy_m, (2, 2))
        self._place_object(cell, np.append(object_m, 0.0), self.random_yaw_rad(rng))
        cell.reset(rng.uniform(cell.robot.start_min_m, cell.robot.start_max_m), bowl_m)

    def start_near(self, cell: Cell, rng: np.random.Generator) -> None:
        """Over the object, after a miss or a drop, with it in the hand, or with it in the bowl."""
        kind = rng.choice(("over", "missed", "held", "placed"), p=(0.45, 0.2, 0.25, 0.1))
        _, bowl, thing = self.placements(cell)
        spread_m, top_m = rng.choice((0.004, 0.015, 0.04)), self.workspace_height_m[1]
        offset_m, opening = rng.normal(0, spread_m, 2), 1.0
        yaw_rad = self.turn_rad(cell, 2) + rng.normal(0, rng.choice((0.06, 0.5)))
        lowest_m, place_m = self._hover_m - 0.012, thing.position_m[:2]
        if kind == "over" and spread_m < 0.005 and abs(yaw_rad - self.turn_rad(cell, 2)) < 0.15:
            lowest_m, top_m = self._grasp_m, self._hover_m
        elif kind == "missed":
            opening = rng.choice((-1.0, rng.uniform(-1, 1)))
            if rng.random() < 0.6:  # in front of it or behind it, with the fingers down
                along_m = rng.choice((-1, 1)) * (self.things[2].half_size_m[0] + 0.016)
                offset_m = about_z(thing.yaw_rad)[:2, :2] @ (along_m * rng.uniform(1, 1.5), 0.0)
                lowest_m, top_m, yaw_rad = self._grasp_m, self._hover_m, self.turn_rad(cell, 2)
        elif kind in ("held", "placed"):
            lowest_m, place_m = self._grasp_m + self._rim_m, bowl.position_m[:2]
            offset_m *= 2 if kind == "held" else 1
            if self.things[1].holds_several:
                place_m = place_m + rng.normal(0, 0.5 * self._spot_radius_m, 2)
        robot = cell.robot
        tool_m = np.append(place_m + offset_m, rng.uniform(lowest_m, top_m))
        tool_m = tool_m.clip(robot.workspace_min_m, robot.workspace_max_m)
        yaw_rad = float(np.clip(yaw_rad, -robot.max_yaw_rad, robot.max_yaw_rad))
        if kind == "held":
            slip_m = about_z(yaw_rad) @ (rng.normal(0, 0.004), 0, -self._grasp_m)
            self._place_object(cell, tool_m + slip_m, yaw_rad)
            opening = self._opening_on_object(cell)
        elif kind == "placed":
            in_bowl_m = np.append(place_m + rng.uniform(-0.15, 0.15, 2) * self.goal_radius_m, 0.005)
            self._place_object(cell, in_bowl_m, yaw_rad + rng.normal(0, 0.2))
        cell.grip.place(opening)
        cell.set_gripper(_OPEN if opening == 1 else _CLOSE)
        cell.place_tool(tool_m, yaw_rad)

    def scatter(self, cell: Cell, rng: np.random.Generator, on_table: bool) -> None:
        """Others of its kind: in the bowl, and on the table but further from the tool."""
        if not self.things[1].holds_several:
            return
        tool, bowl, thing = (placement.position_m[:2] for placement in self.placements(cell))
        apart_m, taken_m = 2.1 * self.things[2].half_size_m[0], [thing]
        self._in_bowl, spares = [], []
        for _ in range(rng.choice((0, 2, 6), p=(0.4, 0.3, 0.3)) * _stands(cell)):
            place_m = bowl + rng.uniform(-0.9, 0.9, 2) * self._spot_radius_m
            if min(dist(place_m, other_m) for other_m in taken_m) > apart_m:
                self._in_bowl.append(self._copy_at(place_m, self.BOWL_FLOOR_M, rng))
                taken_m.append(place_m)
        for _ in range(rng.choice((0, 2, 5)) * (on_table and not self._lies_in_bowl(cell))):
            place_m = rng.uniform(cell.robot.workspace_min_m[:2], cell.robot.workspace_max_m[:2])
            is_free = min(dist(place_m, other_m) for other_m in taken_m) > 1.5 * apart_m
            is_free &= dist(place_m, bowl) > self.scene.bowl_radius_m + apart_m
            if is_free and dist(place_m, tool) > dist(thing, tool):
                spares.append(self._copy_at(place_m, 0.0, rng))
                taken_m.append(place_m)
        self.scenery = [*self._in_bowl, *spares]

    def visibilities(self, cell: Cell) -> dict[str, float]:
        if not self.things[1].holds_several:
            return {}
        of_object = float(not self._lies_in_bowl(cell))
        return {"object": of_object, "spot": 2, "contents": 2 * bool(self._contents_m(cell))}

    def spares_m(self) -> list[np.ndarray]:
        return _tops_m(self.scenery[len(self._in_bowl) :])

    def wrist_keypoints_m(self, cell: Cell) -> np.ndarray:
        points_m = super().wrist_keypoints_m(cell)
        if self.things[2].has_corners:
            points_m[-4:] += (cell.errors.object_scale - 1) * (points_m[-4:] - points_m[-5])
        if self.things[1].holds_several:
            points_m[2] = self._spot_m(cell)
            points_m[3] = np.mean(self._contents_m(cell) or [points_m[1]], axis=0)
        return points_m

    def opening_for_policy(self, cell: Cell) -> float:
        """As the controller reports it, which hides the width of the object in the hand."""
        opening, is_closing = cell.reported_opening, cell.grip.desired_opening < 1
        if not (self.things[2].size_tolerance and is_closing):
            return opening
        is_held = self._is_held(cell)
        return self._held_opening if is_held else opening_while_closing(opening, self._held_opening)

    def placements(self, cell: Cell) -> list[Placement]:
        """The object's is that of its top, whichever side it has fallen on."""
        body = cell.data.body("object")
        turn = body.xmat.reshape(3, 3)
        half_m = np.array([*self.things[2].half_size_m, self._height_m / 2])
        half_m *= cell.errors.object_scale
        middle_m = body.xpos + turn[:, 2] * half_m[2]
        up = int(np.abs(turn[2]).argmax())
        along = turn[:, 2 if up == 0 else 0]
        return [
            Placement(cell.tool_position_m, cell.tool_yaw_rad),
            Placement(cell.goal_position_m + (0, 0, self._rim_m)),
            Placement(middle_m + (0, 0, half_m[up]), atan2(along[1], along[0])),
        ]

    def is_success(self, cell: Cell) -> bool:
        """It lies in the bowl or on what is in there, and the fingers have let go."""
        height_m = self._height_m * cell.errors.object_scale
        is_low = self.placements(cell)[2].position_m[2] < height_m + self._rim_m / 2
        is_low = is_low or _rests_on_contents(cell)
        is_free = cell.opening > (self._opening_on_object(cell) + 1) / 2
        return bool(is_low and is_free and self.error_m(cell) < self.goal_radius_m)

    def error_m(self, cell: Cell) -> float:
        """From the object to the bowl's axis."""
        _, bowl, thing = self.placements(cell)
        return dist(thing.position_m[:2], bowl.position_m[:2])

    def shaping(self, cell: Cell) -> float:
        tool, _, thing = self.placements(cell)
        reach = closeness(dist(tool.position_m, thing.position_m)) if not cell.succeeded() else 1.0
        return (reach + self._is_held(cell) + 2 * closeness(self.error_m(cell))) / 4

    def expert(self, cell: Cell) -> np.ndarray:
        """It keeps no memory, so a miss or a drop simply leads to another try."""
        tool, _, thing = (placement.position_m for placement in self.placements(cell))
        tool[2] = cell.reported_tool_m[2]  # the workspace's limits go by that
        if self._is_held(cell):
            return self._carry(cell, self._spot_m(cell) - thing, tool[2])
        if self.error_m(cell) < self.goal_radius_m:
            has_let_go = cell.opening > self._opening_on_object(cell) + 0.2
            rise_m_s = has_let_go * EXPERT_GAIN_PER_S * (self._carry_m + 0.01 - tool[2])
            return np.append(self.action(cell, np.zeros(2), rise_m_s, 0.0), _OPEN)
        return self._fetch(cell, thing - tool, tool[2])

    def _fetch(self, cell: Cell, way_m: np.ndarray, z: float) -> np.ndarray:
        turn_rad, aside_m = self.turn_rad(cell, 2), hypot(*way_m[:2])
        miss_m = aside_m + 0.035 * abs(turn_rad)
        is_closing = self._opening_on_object(cell) < cell.opening < 0.9
        if z < self._grasp_m + 0.005 and miss_m < (0.024 if is_closing else 0.012):
            return np.append(self.action(cell, np.zeros(2), -0.02, 0.0), _CLOSE)
        slack_m = np.interp(self._hover_m - z, (0.005, 0.02), (0.0, 0.006))
        pace = np.interp(miss_m - slack_m, (0.007, 0.016), (1.0, 0.0)) * (cell.opening > 0.8)
        hover_m = self._hover_m + np.interp(miss_m, (0.016, 0.06), (0.0, 0.03))
        rise_m_s = (1 - pace) * EXPERT_GAIN_PER_S * (hover_m + 0.004 - z) - pace * 0.08
        is_around = np.interp(miss_m, (0.018, 0.026), (1.0, 0.0)) * (cell.opening > 0.8)
        is_clear = max(is_around, np.interp(self._hover_m - z, (0.008, 0.016), (1.0, 0.0)))
        return np.append(self.action(cell, way_m * is_clear, rise_m_s, turn_rad * is_clear), _OPEN)

    def _carry(self, cell: Cell, way_m: np.ndarray, z: float) -> np.ndarray:
        aside = hypot(*way_m[:2]) / self.goal_radius_m
        release_m = self._release_m
        if self._in_bowl:
            release_m = max(release_m, self._grasp_m + self._tallest_m - self.BOWL_FLOOR_M)
        # No camera sees the free spot exactly, and a learner that had to hit it would never let go.
        if self.things[1].holds_several and self.error_m(cell) < 0.7 * self.goal_radius_m:
            aside = max(0.0, aside - 0.25)
        if aside < 0.35 and z < release_m + 0.014:
            return np.append(self.action(cell, np.zeros(2), 0.0, 0.0), _OPEN)
        height_m = np.interp(aside, (0.2, 0.5), (release_m, self._carry_m + 0.01))
        lift_m = z - self._grasp_m
        is_clear = 1.0 if aside < 0.5 else np.interp(lift_m / self._rim_m, (0.4, 1.1), (0.0, 1.0))
        rise_m_s = EXPERT_GAIN_PER_S * (height_m - z)
        return np.append(self.action(cell, way_m * is_clear, rise_m_s, 0.0), _CLOSE)

    def _spot_m(self, cell: Cell) -> np.ndarray:
        """Where the object is to go: beside the others, and on the wrist camera's side if free."""
        centre_m = self.placements(cell)[1].position_m
        if not self.things[1].holds_several:
            return centre_m
        turns_rad = _SPOT_TURNS_RAD + cell.tool_yaw_rad
        ways = np.column_stack([np.cos(turns_rad), np.sin(turns_rad), 0 * turns_rad])
        spots_m = centre_m + self._spot_radius_m * ways
        room_m = np.full(len(spots_m), 2.6 * self.things[2].half_size_m[0])
        for other_m in self._contents_m(cell):
            room_m = np.minimum(room_m, np.hypot(*(spots_m - other_m)[:, :2].T))
        return spots_m[(room_m + 0.002 * np.cos(_SPOT_TURNS_RAD)).argmax()]

    def _contents_m(self, cell: Cell) -> list[np.ndarray]:
        """The tops of all that lies in the bowl."""
        own_m = [self.placements(cell)[2].position_m] * self._lies_in_bowl(cell)
        return _tops_m(self._in_bowl) + own_m

    def _lies_in_bowl(self, cell: Cell) -> bool:
        is_inside = _stands(cell) and self.error_m(cell) < self.goal_radius_m
        return bool(is_inside and not self._is_held(cell))

    def _copy_at(self, place_m: np.ndarray, floor_m: float, rng: np.random.Generator) -> Clutter:
        half_m = np.array([*self.things[2].half_size_m, self._height_m / 2])
        half_m *= 1 + self.SIZE_TOLERANCE * rng.uniform(-1, 1)
        roll_rad = rng.normal(0, 0.4) * (floor_m > 0 and rng.random() < 0.4)  # it leans on the wall
        middle_m = np.append(place_m, floor_m + half_m[2] * (1 + abs(roll_rad) / 2))
        tint = triple(rng.normal(0, 0.02, 3))
        return Clutter("box", triple(middle_m), triple(half_m), rng.uniform(0, pi), tint, roll_rad)

    def _is_held(self, cell: Cell) -> bool:
        tool, _, thing = self.placements(cell)
        top_m = tool.position_m + (0, 0, self._height_m * cell.errors.object_scale - self._grasp_m)
        is_between = dist(top_m, thing.position_m) < self.things[2].half_size_m[0] + 0.006
        return bool(is_between and -0.3 < cell.opening - self._opening_on_object(cell) < 0.08)

    def _opening_on_object(self, cell: Cell) -> float:
        return (self._held_opening + 1) * cell.errors.object_scale - 1

    def _place_object(self, cell: Cell, position_m: np.ndarray, yaw_rad: float) -> None:
        cell.data.joint("object").qpos = (*position_m, cos(yaw_rad / 2), 0, 0, sin(yaw_rad / 2))

    def _check_room(self, object_radius_m: float, floor_share: float) -> None:
        scene = self.scene
        if object_radius_m > floor_share * scene.bowl_radius_m:
            least_m = object_radius_m / floor_share + 0.0005
            raise InputError(
                f"the object is too large for the bowl; set bowl_radius_m: {least_m:.3f}"
            )
        if dist(*scene.goal_xy_m) < 1.3 * self._apart_m:
            raise InputError(
                f"the object and the bowl stand {self._apart_m:.2f} m apart or more, and "
                "goal_min_xy_m to goal_max_xy_m has no room for that; widen it, or lower "
                "bowl_radius_m and object_size_m"
            )


def _tops_m(copies: Sequence[Clutter]) -> list[np.ndarray]:
    return [np.add(one.position_m, (0, 0, one.half_size_m[2])) for one in copies]


def _rests_on_contents(cell: Cell) -> bool:
    """The object touches something that is neither the arm, nor the bowl, nor the table."""
    model = cell.model
    pairs = model.body_rootid[model.geom_bodyid[cell.data.contact.geom]]
    own, arm = model.body("object").id, model.body_rootid[model.site("tool").bodyid[0]]
    touched = set(pairs[(pairs == own).any(axis=1)].ravel().tolist())
    return bool(touched - {own, arm, model.body("goal").id, model.body("world").id})


def _stands(cell: Cell) -> bool:
    """Whether the bowl does. A hidden one lies under the floor."""
    return bool(cell.goal_position_m[2] == 0)
