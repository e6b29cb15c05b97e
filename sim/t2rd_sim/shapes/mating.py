"""A part and the fixture that it goes into. Both stand with z up, as when they are put together."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import shapely
import trimesh
from scipy.optimize import minimize
from shapely import affinity
from trimesh import Trimesh

from t2rd_core.errors import InputError
from t2rd_core.settings.scene import Scene
from t2rd_sim.shapes.solid import Solid, filled, outline_m, read_solid_mesh, symmetry_of

_USUAL_PART_M = (0.03, 0.02, 0.07)
_MOST_GRIPPED_M, _GRIPPED_SHARE = 0.02, 0.4
_MOST_DEPTH_M, _DEPTH_SHARE = 0.025, 0.6  # of what the fingers leave free
_LEAST_DEPTH_M, _UNDER_THE_HOLE_M = 0.004, 0.005
_WALL_M, _LEAST_WALL_M = 0.015, 0.008
_OBLONG = 1.35  # a square block would not show which way round it lies
_SAME_SHAPE_M = 0.0003
_LAYER_M, _IN_VIEW_M = 0.001, 0.055


@dataclass(frozen=True, eq=False)
class Mating:
    """The part's origin is the middle of its lower end. The fixture's is under the hole's."""

    part: Solid
    fixture: Solid
    free_m: float  # of the part's length, below the fingertips
    grip_width_m: float
    half_size_m: tuple[float, float]  # of the end that goes in
    symmetry: int
    clearance_m: float
    rim_m: float
    depth_m: float  # how far it goes in
    top_half_size_m: tuple[float, float]  # of the fixture's top, about the hole
    marks_half_size_m: tuple[float, float]  # of the corners that a wrist camera goes by


def mating_of(scene: Scene) -> Mating:
    files = (scene.part_mesh, scene.fixture_mesh)
    changed = tuple(Path(file).stat().st_mtime for file in files if file and Path(file).is_file())
    return _mating(*files, scene.part_mesh_scale, scene.clearance_m, changed)


@lru_cache(maxsize=8)  # a worker builds many cells with one part
def _mating(
    part_file: str | None,
    fixture_file: str | None,
    scale: float | None,
    clearance_m: float,
    _changed: tuple[float, ...],
) -> Mating:
    if part_file:
        part = read_solid_mesh(part_file, scale, "part_mesh")
    else:
        part = trimesh.creation.box(bounds=[(0, 0, 0), _USUAL_PART_M])
    length_m = float(part.extents[2])
    free_m = length_m - min(_MOST_GRIPPED_M, _GRIPPED_SHARE * length_m)
    depth_m = min(_MOST_DEPTH_M, _DEPTH_SHARE * free_m)
    if depth_m < _LEAST_DEPTH_M:
        raise InputError(
            f"part_mesh is only {1000 * length_m:.1f} mm long along z, too short to hold and to "
            "insert; save it with the end that goes in pointing down"
        )
    if fixture_file:
        mesh = read_solid_mesh(fixture_file, scale, "fixture_mesh")
        hole, depth_m = _find_hole(mesh, part, depth_m)
    end = _end_of(part, depth_m)
    part.apply_translation((-end.centroid.x, -end.centroid.y, 0))
    end = _centred(end)
    if fixture_file:
        middle_m, clearance_m = _best_fit(end, hole)
        mesh.apply_translation((*-middle_m, 0))
        fixture = Solid.layered(mesh, float(mesh.bounds[1, 2]) - depth_m)
    else:
        fixture = _block_around(end, clearance_m, depth_m + _UNDER_THE_HOLE_M)
    rim_m = float(fixture.surface.bounds[1, 2])
    gripped = outline_m(part, free_m, length_m)
    top = outline_m(fixture.surface, rim_m - _LAYER_M, rim_m + 1)
    is_centred = np.abs(np.reshape(top.bounds, (2, 2)).sum(0)).max() < 2 * _LAYER_M
    # The top's corners give the yaw best, if they lie evenly around the hole and within view.
    marks = top if is_centred and max(_half_size_m(top)) < _IN_VIEW_M else end.buffer(clearance_m)
    return Mating(
        part=Solid.of(part),
        fixture=fixture,
        free_m=round(free_m, 6),
        grip_width_m=2 * _half_size_m(gripped)[1],
        half_size_m=_half_size_m(end),
        symmetry=symmetry_of(_centred(hole) if fixture_file else end, _SAME_SHAPE_M),
        clearance_m=clearance_m,
        rim_m=round(rim_m, 6),
        depth_m=round(depth_m, 6),
        top_half_size_m=_half_size_m(top),
        marks_half_size_m=_half_size_m(marks),
    )


def _end_of(part: Trimesh, depth_m: float) -> Any:
    """The outline of what goes in. Several pins share one hole."""
    end = filled(outline_m(part, -1.0, depth_m))
    return end if isinstance(end, shapely.Polygon) else end.convex_hull


def _centred(outline: Any) -> Any:
    return affinity.translate(outline, -outline.centroid.x, -outline.centroid.y)


def _half_size_m(outline: Any) -> tuple[float, float]:
    x, y = np.abs(np.reshape(outline.bounds, (2, 2))).max(0).round(5).tolist()
    return x, y


def _block_around(end: Any, clearance_m: float, height_m: float) -> Solid:
    """The block is the same for any usual clearance, so that one policy can be scored on many."""
    x, y = np.add(_half_size_m(end), max(_WALL_M, clearance_m + _LEAST_WALL_M))
    y = y if x > _OBLONG * y else max(y, _OBLONG * x)
    hole = filled(end.simplify(_SAME_SHAPE_M / 4).buffer(clearance_m, join_style="mitre"))
    return Solid.prism(shapely.box(-x, -y, x, y) - hole, height_m)


def _best_fit(end: Any, hole: Any) -> tuple[np.ndarray, float]:
    """Where in the hole this centred outline has most clearance, and that; negative for none."""

    def lack_mm(place_mm: np.ndarray) -> float:
        moved = affinity.translate(end, *place_mm / 1000)
        return 1e6 * (moved - hole).area or -1000 * hole.exterior.distance(moved)

    start_mm = 1000 * shapely.get_coordinates(hole.centroid)[0]
    if hole.area < end.area:
        return start_mm / 1000, -1.0
    simplex_mm = start_mm + [(0, 0), (0.5, 0), (0, 0.5)]
    options = {"initial_simplex": simplex_mm, "xatol": 0.01, "fatol": 0.01}
    best = minimize(lack_mm, start_mm, method="Nelder-Mead", options=options)
    return best.x / 1000, float(-best.fun / 1000)


def _find_hole(fixture: Trimesh, part: Trimesh, most_depth_m: float) -> tuple[Any, float]:
    """The tightest opening in the fixture's top that takes the part, and how deep it does."""
    top_m, found = fixture.bounds[1, 2], None
    for depth_m in np.linspace(_LEAST_DEPTH_M, most_depth_m, 8).tolist():
        end = _centred(_end_of(part, depth_m))
        material = outline_m(fixture, top_m - depth_m, top_m + 1)
        rings = [ring for piece in shapely.get_parts(material) for ring in piece.interiors]
        holes = [hole for hole in map(shapely.Polygon, rings) if _best_fit(end, hole)[1] > 0]
        if not holes or depth_m > top_m:
            break
        found = min(holes, key=lambda hole: hole.area), depth_m
    if found is None:
        raise InputError(
            f"fixture_mesh has no opening in its top that takes the part {1000 * _LEAST_DEPTH_M:g} "
            "mm deep; save both with z up, and turned as they are when put together"
        )
    return found
