"""Pick-any: take one of several objects, and put it into the bowl, on the table, or hold it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from math import cos, degrees, dist, hypot, inf, pi, radians, sin
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from t2rd_core.errors import InputError
from t2rd_core.runtime.parts import Fingers, Thing
from t2rd_core.runtime.robot import PALM_ABOVE_TIP_M
from t2rd_core.settings.scene import Scene
from t2rd_sim.arms.arm import Arm
from t2rd_sim.gl import mujoco
from t2rd_sim.meshes.parts import HIDDEN_GROUP
from t2rd_sim.shapes.generated import Shape, random_shape
from t2rd_sim.tasks.task import Task

if TYPE_CHECKING:
    from t2rd_sim.cell.cell import Cell

_HOVER_M, _CEILING_M = 0.2, 0.26
_APART_M, _AROUND_M = 0.015, 0.12  # between two objects, and from the goals' area to the furthest
_PARKED_M = -3.0
_LIFTED_M, _NEAR_PLACE_M, _TRIES = 0.01, 0.05, 200
_SETTLINGS, _AT_REST_M = 10, 0.003
_YAW_STEP_DEG = 15.0


class Item(NamedTuple):
    """A free object, which stands on z = 0 with the middle of its footprint at the origin."""

    name: str
    size_m: Sequence[float]
    add_to: Callable[[Any, Any], None]  # takes the MjSpec and its body


class PickAny(Task):
    """Each episode has some of its `items` on the table, and the first is the one to take."""

    GOALS: Sequence[str] = ("bowl", "table", "hold")  # each episode draws one
    NEIGHBOURS = 4

    has_gripper = has_wrist_camera = wrist_camera_is_close = True
    goal_rgb = (0.7, 0.08, 0.08)
    least_image_px = 320  # the outliner reads a small window of each image

    def __init__(self, scene: Scene) -> None:
        from t2rd_sim.shapes.bowl import bowl  # its libraries are slow to import

        super().__init__(scene)
        self._rim_m = round(0.53 * scene.bowl_radius_m, 4)
        self._container = bowl(scene.bowl_radius_m, self._rim_m)
        self.finger_gap_m = scene.object_size_m[1]  # so that the tool's tip is that of pick
        self.goal_width_m = 2 * scene.bowl_radius_m
        self.goal_keypoints_m = {"goal": (0.0, 0.0, self._rim_m)}
        self.on_table: list[int] = []
        self.goal = "hold"
        self.place_m = np.zeros(3)  # where it is to go, unless it is to be held

    def make_items(self, widest_m: float, tallest_m: float) -> list[Item]:
        """Objects that fit the gripper. A subclass may bring its own."""
        rng, items = np.random.default_rng(0), list[Item]()
        while len(items) < 16:
            shape = random_shape(rng)
            (narrow_m, long_m), height_m = sorted(shape.size_m[:2]), shape.size_m[2]
            # It must not topple by itself, and its convex pieces must be what is drawn.
            is_steady = 0.015 < height_m < min(tallest_m, 3 * narrow_m)
            if narrow_m < widest_m and long_m < 2 * widest_m and is_steady:
                name = f"object{len(items)}"
                items.append(Item(name, shape.size_m.tolist(), partial(_add, shape, name, rng)))
        return items

    def suit(self, arm: Arm) -> None:
        ceiling_m = min(_CEILING_M, (arm.highest_m or inf) - self.scene.table_height_m)
        hover_m = round(min(_HOVER_M, ceiling_m - 0.003), 6)
        self.start_height_m = (hover_m, hover_m)
        self.workspace_height_m = (round(arm.overhang_m + 0.004, 6), round(ceiling_m, 6))
        # An arm with five joints turns its wrist to follow its base, and has less left.
        usual_deg = 90.0 if len(arm.joint_names) > 5 else _YAW_STEP_DEG
        self.yaw_range_rad = radians(self.scene.given.get("yaw_range_deg", usual_deg))
        self._arm = arm
        tallest_m = min(0.1, hover_m - arm.overhang_m - 0.012)
        self.items = self.make_items(1.6 * self.finger_gap_m, tallest_m)
        self.things = (
            Thing("tool", 0.0, (self.finger_gap_m / 2,) * 2),
            Thing("goal", self._rim_m, (self.scene.bowl_radius_m,) * 2),
        )

    def build(self, spec: Any, goal: Any, tool: Any) -> None:
        self._container.add_to(spec, goal, "bowl", "goal")
        # The other tasks have nothing so tall that more than the pads could touch it.
        start_m, end_m = self._arm.hand_ends_m * (1, 1, 0) - (0, 0, PALM_ABOVE_TIP_M + 0.025)
        palm = tool.add_geom(spec.find_default("pad"), name="palm", group=HIDDEN_GROUP)
        palm.type, palm.fromto = mujoco.mjtGeom.mjGEOM_CAPSULE, np.append(start_m, end_m)
        palm.size[0] = 0.025
        for index, item in enumerate(self.items):
            body = spec.worldbody.add_body(name=item.name, pos=(index, 0, _PARKED_M), gravcomp=1)
            body.add_freejoint(name=item.name)
            item.add_to(spec, body)

    def fingers(self, cell: Cell) -> Fingers:
        """From the pads of the hand, as it stands at the start."""
        closed_m, open_m = (_pad_points_m(cell, opening) for opening in (-1.0, 1.0))
        meet_m = float(np.mean([points_m[:, 1].mean() for points_m in closed_m]))
        sides_m = [
            np.vstack([one for one in open_m if side * (one[:, 1].mean() - meet_m) > 0])
            for side in (-1, 1)
        ]
        right_m, left_m = (m[m[:, 2] < m[:, 2].min() + 0.02] for m in sides_m)
        rights_m, lefts_m = (m[:, 1].round(4).tolist() for m in (right_m, left_m))
        inner_m = (max(rights_m), min(lefts_m))
        return Fingers(
            inner_m=inner_m,
            outer_m=(min(rights_m), max(lefts_m)),
            meet_m=round(float(np.clip(meet_m, *inner_m)), 4),
            half_width_m=round(float(np.abs(np.vstack([right_m, left_m])[:, 0]).max()), 4),
            overhang_m=self._arm.overhang_m,
            yaws_rad=self._yaws_rad(cell),
        )

    def _yaws_rad(self, cell: Cell) -> tuple[float, float]:
        """Half a turn has every grasp. A wrist that stops short one way goes on the other way."""
        assert self.yaw_range_rad is not None
        ends_deg = degrees(self.yaw_range_rad) * np.array([-1, 1])
        ways = deque(() if "yaw_range_deg" in self.scene.given else enumerate((-1, 1)))
        while ways and np.ptp(ends_deg) < 180 - 1.5 * _YAW_STEP_DEG:
            end, way = ways.popleft()
            if cell.can_turn(radians(further_deg := ends_deg[end] + way * _YAW_STEP_DEG)):
                ends_deg[end] = further_deg
                ways.append((end, way))
        return round(radians(ends_deg[0]), 6), round(radians(ends_deg[1]), 6)

    def choose(self, rng: np.random.Generator) -> list[int]:
        """The items of an episode, by their indices."""
        return rng.permutation(len(self.items))[: 1 + self.NEIGHBOURS].tolist()

    def reset(self, cell: Cell, rng: np.random.Generator) -> None:
        self.goal, self.on_table = str(rng.choice(self.GOALS)), self.choose(rng)
        low_m, high_m = np.array(self.scene.goal_xy_m)
        radii_m = [hypot(*self.items[index].size_m[:2]) / 2 for index in self.on_table]
        for _ in range(_TRIES):
            place_m, first_m = rng.uniform(low_m, high_m, (2, 2))
            if dist(place_m, first_m) > self.scene.bowl_radius_m + radii_m[0] + 2 * _APART_M:
                break
        else:
            raise InputError("goal_min_xy_m to goal_max_xy_m has no room for an object and a bowl")
        taken = [(place_m, self.scene.bowl_radius_m), (first_m, radii_m[0])]
        for radius_m in radii_m[1:]:
            spots_m = rng.uniform(low_m - _AROUND_M, high_m + _AROUND_M, (_TRIES, 2))
            gaps_m = [np.hypot(*(spots_m - at_m).T) - other_m for at_m, other_m in taken]
            free_m = spots_m[np.min(gaps_m, axis=0) > radius_m + _APART_M][:8]
            if len(free_m):  # the nearest of a few, so that neighbours are in the way
                taken.append((free_m[np.hypot(*(free_m - first_m).T).argmin()], radius_m))
        self.on_table = self.on_table[: len(taken) - 1]
        for index, item in enumerate(self.items):
            cell.model.body_gravcomp[cell.model.body(item.name).id] = index not in self.on_table
        for index, (at_m, _) in zip(self.on_table, taken[1:], strict=True):
            self.stand(cell, index, at_m, 2 * rng.uniform(0, pi))
        self.place_m = np.append(place_m, 0.0)
        cell.reset(rng.uniform(cell.robot.start_min_m, cell.robot.start_max_m), place_m)
        if self.goal != "bowl":
            cell.hide_goal()
        for _ in range(_SETTLINGS):  # or it could topple away from where it is pointed at
            before_m = self.middle_m(cell)
            cell.advance(0.3)
            self._rested_m = self.middle_m(cell)
            if dist(before_m, self._rested_m) < _AT_REST_M:
                break

    def stand(self, cell: Cell, index: int, at_m: np.ndarray, yaw_rad: float) -> None:
        """Put an item upright on the table."""
        joint = cell.data.joint(self.items[index].name)
        joint.qpos, joint.qvel = (*at_m[:2], 0.0005, cos(yaw_rad / 2), 0, 0, sin(yaw_rad / 2)), 0

    def middle_m(self, cell: Cell, order: int = 0) -> np.ndarray:
        """Of the object to take, or of a neighbour."""
        item = self.items[self.on_table[order]]
        body = cell.data.body(item.name)
        return body.xpos + body.xmat.reshape(3, 3)[:, 2] * item.size_m[2] / 2

    def is_success(self, cell: Cell) -> bool:
        if not self.on_table:
            return False
        is_in_hand = dist(self.middle_m(cell)[:2], cell.tool_position_m[:2]) < 0.1
        is_lifted = self.middle_m(cell)[2] > self._rested_m[2] + _LIFTED_M
        if self.goal == "hold":
            return bool(is_in_hand and is_lifted and cell.opening < 0.99)
        most_m = self.scene.bowl_radius_m if self.goal == "bowl" else _NEAR_PLACE_M
        return bool(cell.opening > 0.95 and self.error_m(cell) < most_m)

    def error_m(self, cell: Cell) -> float:
        """From the object to where it is to go."""
        to_m = cell.tool_position_m if self.goal == "hold" else self.place_m
        return dist(self.middle_m(cell)[:2], to_m[:2]) if self.on_table else 0.0

    def pointed_at(self) -> tuple[str, np.ndarray | None]:
        """The body of the object to take, and the place on the table or in the bowl, if any."""
        return self.items[self.on_table[0]].name, None if self.goal == "hold" else self.place_m

    def kept_clear_m(self, cell: Cell) -> list[np.ndarray]:
        return [self.place_m, *(self.middle_m(cell, n) for n in range(len(self.on_table)))]


def _add(shape: Shape, name: str, rng: np.random.Generator, spec: Any, body: Any) -> None:
    rgb = rng.permutation([rng.uniform(0.5, 1), rng.random(), rng.uniform(0, 0.4)])
    for index, piece in enumerate(shape.pieces):
        piece.add_mesh(spec, mesh := f"{name}_{index}", rng)
        geom = body.add_geom(spec.find_default("solid"), meshname=mesh, rgba=(*rgb, 1))
        geom.type, geom.mass = mujoco.mjtGeom.mjGEOM_MESH, 0.06 / len(shape.pieces)
        geom.condim, geom.friction[2] = 6, 0.001  # or a ball would roll on for ever


def _pad_points_m(cell: Cell, opening: float) -> list[np.ndarray]:
    """The corners of each pad, from the tool's tip."""
    model, data, found_m = cell.model, cell.data, []
    cell.grip.place(opening)
    mujoco.mj_kinematics(model, data)
    for index in np.flatnonzero(model.geom_contype > model.geom_conaffinity):
        if (mesh := model.geom_dataid[index]) >= 0:
            own_m = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        elif model.geom(index).name != "palm":
            own_m = np.array(list(product((-1, 1), repeat=3))) * model.geom_size[index]
        else:
            continue
        placed_m = data.geom_xpos[index] + own_m @ data.geom_xmat[index].reshape(3, 3).T
        found_m.append(placed_m - cell.tool_position_m)
    return found_m
