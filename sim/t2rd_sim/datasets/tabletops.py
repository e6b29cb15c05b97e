"""The images that the outliner learns from: made-up objects on a table, each in two appearances."""

from __future__ import annotations

from contextlib import closing
from dataclasses import replace
from math import atan, cos, degrees, hypot, pi, radians, sin
from typing import Any, NamedTuple

import cv2
import numpy as np

from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.geometry.pose import Pose
from t2rd_core.picking.window import FIRST_OBJECT, HIDDEN, TABLE
from t2rd_core.runtime.spec import WRIST_IMAGE
from t2rd_core.settings.randomisation import Variation
from t2rd_sim.cell.cell import Cell
from t2rd_sim.datasets.pretraining import BOUNDS, print_in_any_colour
from t2rd_sim.datasets.viewpoints import direction, seen_from
from t2rd_sim.gl import mujoco
from t2rd_sim.meshes.parts import HIDDEN_GROUP
from t2rd_sim.randomisation.appearance import Appearance
from t2rd_sim.randomisation.looks import Look
from t2rd_sim.randomisation.randomiser import Randomiser
from t2rd_sim.randomisation.textures import SIZE_PX, dull_texture, random_texture
from t2rd_sim.rendering.camera import Camera
from t2rd_sim.rendering.sensor import expose
from t2rd_sim.shapes.generated import Shape, random_shape, random_tall_shape
from t2rd_sim.tasks.pick_any import Item, PickAny

GROUP = "tabletops"
_SHAPES, _TALL_SHAPES, _PRINTS, _AIMS = 90, 16, 14, 16
_TABLE_REPEATS = (3, 6, 12)  # or only objects would have sharp edges
_ARMS = {None: 0.65, "so101": 0.22, "ur5e": 0.13}
_BOUNDS = BOUNDS | {"clutter": 0, "look_alikes": 0, "goal_cover": 0, "blur_px": 1.5}
_BOUNDS |= {"shadow_share": 0.2, "dull_share": 0.5, "soft_shadow": 0.4}
_WRIST_SHARE, _FINE_TABLE_SHARE, _ALIKE_SHARE, _FILLED_SHARE = 0.5, 0.3, 0.15, 0.22
# Of the fixed camera's scenes: those that look for obstacles, and of these the ones that have some.
_SURVEY_SHARE, _TALL_SHARE, _HAND_RADIUS_M = 0.4, 0.65, 0.13
_AWAY_M = (0.0, 0.0, -3.0)
_Stand = tuple[np.ndarray, tuple[float, ...]]  # a place, and a quaternion with w first


class Tabletop(NamedTuple):
    image: np.ndarray  # uint8 RGB
    paired_image: np.ndarray  # with other colours and prints on the objects too
    ids: np.ndarray  # uint8: `TABLE`, `HIDDEN`, or from `FIRST_OBJECT` on an object
    heights_mm: np.ndarray  # uint8, of the surface in each pixel
    camera: np.ndarray  # [4, 3]: its ray matrix, transposed, above its position
    aims: np.ndarray  # [N, 2]: places in the image, most of them on objects


def draw_tabletops(seed: int, count: int, size_px: int, faces: int) -> dict[str, Tabletop]:
    """`count` scenes with one random arm, made from one set of random shapes."""
    cv2.setNumThreads(0)
    rng = np.random.default_rng(seed)
    with closing(_Studio(rng, size_px, faces)) as studio:
        scenes = [studio.sample() for _ in range(count)]
    return {GROUP: Tabletop(*map(np.stack, zip(*scenes, strict=True)))}


def _task_with(shapes: list[Shape], rng: np.random.Generator) -> type[PickAny]:
    class Shapes(PickAny):
        """They are only drawn, and stay where they are put."""

        def make_items(self, widest_m: float, tallest_m: float) -> list[Item]:
            return []

        def build(self, spec: Any, goal: Any, tool: Any) -> None:
            for index in range(_PRINTS):
                _add_print(spec, f"print{index}")
            for repeats in _TABLE_REPEATS:
                _add_print(spec, f"cloth{repeats}").texrepeat = (repeats, repeats)
            for name, gloss in (("matte", 0.0), ("glossy", 1.0)):
                spec.add_material(name=name, specular=gloss)
            for index, shape in enumerate(shapes):
                body = spec.worldbody.add_body(name=f"shape{index}", mocap=True, pos=_AWAY_M)
                for number, piece in enumerate(shape.pieces):
                    piece.add_mesh(spec, mesh := f"shape{index}_{number}", rng)
                    body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=mesh, density=0)

    return Shapes


def _add_print(spec: Any, name: str) -> Any:
    texture = spec.add_texture(name=name, width=SIZE_PX, height=SIZE_PX)
    texture.type, texture.builtin = mujoco.mjtTexture.mjTEXTURE_2D, mujoco.mjtBuiltin.mjBUILTIN_FLAT
    material = spec.add_material(name=name, specular=0.5)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
    return material


class _Studio:
    def __init__(self, rng: np.random.Generator, size_px: int, faces: int) -> None:
        self._rng, self._size_px = rng, size_px
        self._shapes = [random_shape(rng) for _ in range(_SHAPES)]
        self._containers = [n for n, one in enumerate(self._shapes) if one.floor_radius_m > 0.035]
        self._smallest = np.argsort([max(one.size_m[:2]) for one in self._shapes])[: _SHAPES // 2]
        self._shapes += [random_tall_shape(rng) for _ in range(_TALL_SHAPES)]
        arm = list(_ARMS)[rng.choice(len(_ARMS), p=list(_ARMS.values()))]
        self._cell = cell = Cell(_task_with(self._shapes, rng), arm, faces=faces)
        if arm == "so101":
            print_in_any_colour(cell, rng)
        self._bodies = [cell.model.body(f"shape{index}") for index in range(len(self._shapes))]
        self._camera, self._look = Camera(cell), Look("random")
        self._randomiser = Randomiser(Variation.model_validate(_BOUNDS), cell.scene)
        self._last = self._look.sample(rng)
        for index in range(_PRINTS):
            self._reprint(f"print{index}")

    def sample(self) -> Tabletop:
        cell, rng = self._cell, self._rng
        middle_m = rng.uniform(cell.robot.workspace_min_m, cell.robot.workspace_max_m) * (1, 1, 0)
        places_m = self._arrange(middle_m)
        sizes_m = [self._shapes[index].size_m for index in places_m]
        from_wrist = rng.random() < _WRIST_SHARE
        is_survey = not from_wrist and rng.random() < _SURVEY_SHARE
        aim_m = middle_m + rng.normal(0, 0.015, 3) + (0, 0, sizes_m[0][2] / 2)
        self._place_hand(middle_m, [size_m[2] for size_m in sizes_m], from_wrist)
        if is_survey:  # such windows lie all over the image, as far up as the arm's base
            aim_m += cell.robot.start_position_m[2] * rng.uniform((-1, -0.7, 0), (0.4, 0.7, 1))
        if rng.random() < (_TALL_SHARE if is_survey else _TALL_SHARE / 5):
            places_m |= self._tall_things(aim_m, places_m)
        view = self._view(aim_m, from_wrist)
        for index, (place_m, turn_wxyz) in places_m.items():
            mocap = self._bodies[index].mocapid[0]
            cell.data.mocap_pos[mocap], cell.data.mocap_quat[mocap] = place_m, turn_wxyz
        cell.hide_goal()
        self._last = seen_from(view, self._last, cell, rng)
        images = [self._photograph(list(places_m)) for _ in range(2)]

        pinhole, side = self._camera.pinhole(), (np.arange(self._size_px) + 0.5) / self._size_px
        places = 2 * np.dstack(np.meshgrid(side, side)) - 1
        points_m = pinhole.unproject(places, self._camera.depths_m())
        by_body = np.zeros(cell.model.nbody, np.uint8)
        by_body[[self._bodies[index].id for index in places_m]] = range(len(places_m))
        by_body[[self._bodies[index].id for index in places_m]] += FIRST_OBJECT
        ids = by_body[self._camera.bodies()]
        is_of_arm = (points_m[..., 2] > 0.004) & (np.abs(points_m[..., :2]).max(2) < 1)
        ids[(ids == TABLE) & is_of_arm] = HIDDEN
        heights_mm = (1000 * points_m[..., 2]).round().clip(0, 255).astype(np.uint8)
        camera = np.vstack([pinhole.ray_matrix.T, pinhole.pose.position_m]).astype(np.float32)
        return Tabletop(images[0], images[1], ids, heights_mm, camera, _aims(ids, places, rng))

    def close(self) -> None:
        self._camera.close()

    def _arrange(self, middle_m: np.ndarray) -> dict[int, _Stand]:
        """The first stands in the middle. Others lie around it, and some in a hollow one."""
        rng, placed = self._rng, dict[int, _Stand]()
        circles: list[tuple[np.ndarray, float, float]] = []  # middle, radius and floor's radius
        is_small = self._cell.robot.workspace_max_m[2] < 0.1
        chosen = rng.permutation(_SHAPES)[: rng.choice((1, 3, 6, 10)) * (1 + is_small)].tolist()
        if self._containers and rng.random() < _FILLED_SHARE:
            chosen = [rng.choice(self._containers), *rng.choice(self._smallest, 2), *chosen]
        for index in dict.fromkeys(chosen):
            shape = self._shapes[index]
            radius_m = (hypot(*shape.size_m[:2]) + min(shape.size_m[:2])) / 4
            if is_small and placed and shape.size_m[2] > 0.06:
                continue
            place_m = middle_m + np.append(rng.normal(0, 0.1, 2), 0) * bool(placed)
            roomy = [circle for circle in circles if circle[2] > radius_m]
            if roomy and rng.random() < 0.8:
                at_m, _, floor_m = roomy[0]
                place_m = at_m + np.append(rng.uniform(-0.7, 0.7, 2) * (floor_m - radius_m), 0.004)
            if all(
                not floor_m - radius_m < hypot(*(place_m - at_m)[:2]) < other_m + radius_m
                for at_m, other_m, floor_m in circles
            ):
                half_rad = rng.uniform(0, pi)
                placed[int(index)] = (place_m, (cos(half_rad), 0.0, 0.0, sin(half_rad)))
                circles.append((place_m, radius_m, shape.floor_radius_m))
        return placed

    def _tall_things(self, aim_m: np.ndarray, others: dict[int, _Stand]) -> dict[int, _Stand]:
        """Near the aim, wherever neither the hand nor another thing is."""
        rng, placed = self._rng, dict[int, _Stand]()
        taken = [(at_m, max(self._shapes[n].size_m[:2]) / 2) for n, (at_m, _) in others.items()]
        taken += [(self._cell.tool_position_m, _HAND_RADIUS_M), (np.zeros(3), _HAND_RADIUS_M)]
        for index in _SHAPES + rng.permutation(_TALL_SHAPES)[:3]:
            place_m = np.append(rng.normal(aim_m[:2], 0.1), 0)
            radius_m, half_rad = max(self._shapes[index].size_m[:2]) / 2, rng.uniform(0, pi)
            if all(hypot(*(place_m - at_m)[:2]) > radius_m + room_m for at_m, room_m in taken):
                placed[int(index)] = (place_m, (cos(half_rad), 0.0, 0.0, sin(half_rad)))
                taken.append((place_m, radius_m))
        return placed

    def _place_hand(self, middle_m: np.ndarray, heights_m: list[float], from_wrist: bool) -> None:
        """The first height is that of the object in the middle."""
        cell, rng, robot = self._cell, self._rng, self._cell.robot
        height_m, tallest_m, hover_m = heights_m[0], max(heights_m), robot.start_position_m[2]
        tool_m = rng.uniform(robot.workspace_min_m, robot.workspace_max_m)
        if from_wrist or rng.random() < 0.2:
            tool_m[:2] = middle_m[:2] + rng.normal(0, 0.1 * hover_m, 2)
            tool_m[2] = rng.choice((hover_m, height_m + rng.uniform(0.01, 0.08)))
        tool_m[2] = min(max(tool_m[2], tallest_m - 0.03, height_m + 0.01), 0.26)
        cell.reset(tool_m, middle_m[:2])  # which also puts all the shapes away
        cell.grip.place(1.0 if rng.random() < 0.85 else rng.uniform(-1, 1))
        cell.place_tool(
            tool_m, rng.uniform(-pi / 2, pi / 2) if hover_m > 0.1 else rng.normal(0, 0.5)
        )

    def _view(self, aim_m: np.ndarray, from_wrist: bool) -> Pinhole:
        cell, rng = self._cell, self._rng
        if from_wrist:
            position_m = cell.camera_pose(WRIST_IMAGE).position_m + rng.normal(0, 0.007, 3)
        else:
            back = direction(rng.uniform(-0.6 * pi, 0.6 * pi), radians(rng.triangular(15, 35, 88)))
            position_m = aim_m + back * rng.uniform(0.35, 1.3)
        half_view = rng.uniform(0.14, 0.24) / np.linalg.norm(aim_m - position_m)
        return Pinhole(Pose.level(position_m, aim_m), degrees(2 * atan(min(half_view, 1.15))))

    def _photograph(self, shapes: list[int]) -> np.ndarray:
        model, rng = self._cell.model, self._rng
        self._last = self._look.after(self._last, rng)
        appearance: Appearance = self._randomiser.style(self._last, rng)
        self._camera.show(replace(appearance, light=replace(appearance.light, soft_shadow=0.0)))
        model.geom_group[model.geom_bodyid >= self._bodies[0].id] = HIDDEN_GROUP  # quicker to draw
        if rng.random() < _FINE_TABLE_SHARE:
            cloth = self._reprint(f"cloth{rng.choice(_TABLE_REPEATS)}")
            model.geom("table").matid = model.material(cloth).id
        elif rng.random() < 0.3:
            self._reprint(f"print{rng.integers(_PRINTS)}")
        finish = self._finish()
        for index in shapes:
            finish = finish if rng.random() < _ALIKE_SHARE else self._finish()
            first, count = self._bodies[index].geomadr[0], self._bodies[index].geomnum[0]
            for geom in range(first, first + count):
                own = self._finish() if geom > first and rng.random() < 0.4 else finish
                model.geom_group[geom] = 0
                model.geom_matid[geom], model.geom_rgba[geom, :3] = own
        return expose(self._camera.render(self._size_px, self._size_px), appearance.sensor, rng)

    def _finish(self) -> tuple[int, np.ndarray]:
        """A material and a colour: printed, grey, vivid or any."""
        rng, model, kind = self._rng, self._cell.model, self._rng.random()
        if kind < 0.35:
            tint = np.ones(3) if rng.random() < 0.6 else rng.uniform(0.2, 1, 3)
            return model.material(f"print{rng.integers(_PRINTS)}").id, tint
        rgb = rng.permutation([1, rng.random() ** 2, 0.3 * rng.random()]) * rng.uniform(0.2, 1)
        if kind < 0.68:
            rgb = rng.beta(0.7, 0.7) + rng.normal(0, 0.03, 3) if kind < 0.53 else rng.random(3)
        return model.material(rng.choice(("matte", "glossy"))).id, rgb.clip(0.02, 1)

    def _reprint(self, name: str) -> str:
        rng = self._rng
        pixels = (
            dull_texture(rng)
            if rng.random() < 0.25
            else random_texture(rng, rng.random(3).tolist())
        )
        self._camera.set_texture(name, pixels)
        return name


def _aims(ids: np.ndarray, places: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A small object is pointed at nearly as often as a large one, and the middle most."""
    ids, places = ids[::2, ::2].ravel(), places[::2, ::2].reshape(-1, 2)
    shares = np.bincount(ids)[ids] ** -0.8 * np.where(ids == HIDDEN, 0.1, 1.0)
    shares *= np.exp(-np.square(places / 0.4).sum(1))
    return places[rng.choice(len(ids), _AIMS, p=shares / shares.sum())].astype(np.float32)
