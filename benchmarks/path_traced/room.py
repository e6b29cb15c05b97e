"""The tables, lights and objects of the path-traced cell. No training draws on any of them."""

from __future__ import annotations

from itertools import pairwise
from pathlib import Path
from typing import Any

import drjit
import mitsuba as mi
import numpy as np

from t2rd_sim.assets import robotics_assets
from t2rd_sim.cell.cell import Cell

mi.set_variant("scalar_rgb")
drjit.set_thread_count(max(2, drjit.thread_count()))  # with one, reading an EXR file never ends
Transform = mi.ScalarTransform4f
Node = dict[str, Any]  # of a Mitsuba scene

_KITCHEN = robotics_assets() / "kitchen_franka" / "kitchen_assets"
_ADROIT = robotics_assets() / "adroit_hand" / "resources" / "textures"
_TABLES = (
    _ADROIT / "woodb.png",
    _KITCHEN / "textures" / "wood1.png",
    _KITCHEN / "textures" / "white_marble_tile.png",
    _KITCHEN / "textures" / "metal1.png",
    (0.92, 0.91, 0.88),  # as white as the arm
    (0.18, 0.18, 0.2),
    (0.25, 0.45, 0.4),
)
_CLEAR_OF_PATH_M, _CLEAR_OF_BASE_M, _CLEAR_OF_SIGHT_M, _APART_M = 0.14, 0.22, 0.07, 0.13
_TRIES = 2000


def plastic(colour: Any, roughness: float) -> Any:
    """Of an sRGB colour from 0 to 1, or of an image's path."""
    if isinstance(colour, Path):
        reflectance: Node = {"type": "bitmap", "filename": str(colour)}
    else:  # no real paint is darker or brighter
        reflectance = {"type": "rgb", "value": (np.power(colour, 2.2).clip(0.01, 0.85)).tolist()}
    coat = {"type": "roughplastic", "distribution": "ggx", "alpha": roughness}
    return mi.load_dict({"type": "twosided", "bsdf": coat | {"diffuse_reflectance": reflectance}})


def furnish(
    cell: Cell, probes: list[Path], episode: int, rng: np.random.Generator, look_alike: bool
) -> Node:
    """Around the cell as an episode begins. Episodes take the tables and probes in turn."""
    table = cell.model.geom("table")
    upright = Transform().rotate([0, 0, 1], rng.uniform(0, 360)).rotate([1, 0, 0], 90)
    # Lossy compression leaves a probe with levels just below zero.
    probe = mi.Bitmap(np.array(mi.Bitmap(str(probes[episode % len(probes)])), np.float32).clip(0))
    room = {
        "light": {"type": "envmap", "bitmap": probe, "to_world": upright, "mis_compensation": True},
        "table": _shape("rectangle", table.pos, (*table.size[:2], 1))
        | {"bsdf": plastic(_TABLES[episode % len(_TABLES)], rng.uniform(0.08, 0.3))},
        "floor": _shape("rectangle", (0, 0, -0.75), (1.6, 1.6, 1))
        | {"bsdf": plastic(_KITCHEN / "textures" / "white_marble_tile2.png", 0.3)},
    }
    lying = rng.random() < 0.5
    things = [_carton(cell.robot.goal_rgb, (0.95, 0.95, 0.9), lying)] if look_alike else []
    things += [_carton((0.95, 0.95, 0.92), (0.1, 0.3, 0.7), not lying), _lemon(), _loaf(), _can()]
    places_m = _free_places_m(cell, len(things), rng)
    if look_alike and not places_m:
        raise RuntimeError("the table has no free place in view for the look-alike")
    for index, (thing, place_m) in enumerate(zip(things, places_m, strict=False)):
        pose = Transform().translate(place_m.tolist()).rotate([0, 0, 1], rng.uniform(0, 360))
        for number, part in enumerate(thing):
            room[f"thing_{index}_{number}"] = part | {"to_world": pose @ part["to_world"]}
    return room


def _shape(kind: str, centre_m: Any, half_size_m: Any, bsdf: Any = None) -> Node:
    pose = Transform().translate(list(map(float, centre_m))).scale(list(map(float, half_size_m)))
    return {"type": kind, "to_world": pose} | ({"bsdf": bsdf} if bsdf is not None else {})


def _carton(rgb: Any, label_rgb: Any, lying: bool) -> list[Node]:
    """4.5 by 7 by 12 cm, with a label on its two large faces."""
    half_m, label_m = np.array([0.0225, 0.035, 0.06]), np.array([0.0228, 0.02, 0.015])
    if lying:
        half_m, label_m = half_m[::-1], label_m[::-1]
    middle_m = (0, 0, half_m[2])
    body = _shape("cube", middle_m, half_m, plastic(rgb, 0.25))
    return [body, _shape("cube", middle_m, label_m, plastic(label_rgb, 0.25))]


def _row_of_balls(radii_m: list[float], step_m: float, height_m: float, bsdf: Any) -> list[Node]:
    along_m = step_m * (np.arange(len(radii_m)) - (len(radii_m) - 1) / 2)
    return [
        _shape("sphere", (x_m, 0, height_m), (radius_m,) * 3, bsdf)
        for x_m, radius_m in zip(along_m, radii_m, strict=True)
    ]


def _lemon() -> list[Node]:
    return _row_of_balls([0.02, 0.028, 0.02], 0.016, 0.028, plastic((0.95, 0.82, 0.1), 0.3))


def _loaf() -> list[Node]:
    return _row_of_balls([0.03, 0.036, 0.036, 0.03], 0.02, 0.015, plastic((0.72, 0.45, 0.2), 0.7))


def _can() -> list[Node]:
    metal = {"type": "twosided", "bsdf": {"type": "roughconductor", "material": "Al", "alpha": 0.2}}
    side = _shape("cylinder", (0, 0, 0), (0.033, 0.033, 0.09), metal)
    return [side, _shape("disk", (0, 0, 0.09), (0.033, 0.033, 1), metal)]


def _free_places_m(cell: Cell, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """In view, and neither in the tool's way nor between the camera and the goal.

    Physics does not know the objects, so the hand would pass through one.
    """
    table = cell.model.geom("table")
    stops_m = [cell.tool_position_m, *reversed(cell.task.kept_clear_m(cell))]
    path_m = np.vstack([np.linspace(start_m, end_m, 30) for start_m, end_m in pairwise(stops_m)])
    sight_m = np.linspace(stops_m[1:], cell.robot.camera.position_m, 100).reshape(-1, 3)
    sight_m = sight_m[sight_m[:, 2] < 0.12]
    kept_clear = [(path_m, _CLEAR_OF_PATH_M), (sight_m, _CLEAR_OF_SIGHT_M)]
    kept_clear += [(np.zeros((1, 3)), _CLEAR_OF_BASE_M)]
    places_m: list[np.ndarray] = []
    for shares in rng.uniform(-1, 1, (_TRIES, 2)):
        place_m = np.append(table.pos[:2] + shares * (table.size[:2] - 0.07), 0.0)
        is_free = all(np.hypot(*(m - place_m).T[:2]).min() > gap_m for m, gap_m in kept_clear)
        if is_free and np.abs(cell.robot.camera.pinhole.project(place_m)).max() < 0.85:
            places_m.append(place_m)
            kept_clear.append((place_m[None], _APART_M))
            if len(places_m) == count:
                break
    return places_m
