"""A part and the fixture that it goes into or onto. Both stand as when they are put together."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from math import hypot, inf
from typing import Any

import numpy as np
import shapely
import trimesh
from shapely import affinity
from trimesh import Trimesh

from t2rd_core.errors import InputError
from t2rd_core.settings.scene import Scene
from t2rd_sim.shapes.mesh_file import MeshFile, size_text
from t2rd_sim.shapes.seat import LEAST_DEPTH_M, SAME_SHAPE_M, Seat, find_seat
from t2rd_sim.shapes.solid import Solid, filled, is_convex, levels_m, outline_m, symmetry_of

_USUAL_PART_M = (0.03, 0.02, 0.07)
_MOST_GRIPPED_M, _GRIPPED_SHARE = 0.02, 0.4
_MOST_DEPTH_M, _DEPTH_SHARE = 0.025, 0.6  # of what the fingers leave free
_UNDER_THE_HOLE_M, _MOST_BEYOND_WALL_M = 0.005, 0.01
_WALL_M, _LEAST_WALL_M = 0.015, 0.008
_OBLONG = 1.35  # a square block would not show which way round it lies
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
    rim_m: float  # the height of the face that has the hole, or of the post's top
    depth_m: float  # how far it goes in
    raised_m: float  # how far the fixture stands above its rim, as with a dowel or a fence
    room_m: float  # between that and the seated part or the fingers
    seat_radius_m: float  # a part that is below the rim and this near the axis is in its seat
    beside_m: float  # from this far off the axis, the part may be lower than the rim
    top_half_size_m: tuple[float, float]  # of the fixture from above, about the hole
    # Of the rectangles whose corners a wrist camera goes by: at the part's end, and on the rim.
    end_marks_half_size_m: tuple[float, float]
    marks_half_size_m: tuple[float, float]

    def __str__(self) -> str:
        part, fixture = (size_text(solid.surface.extents) for solid in (self.part, self.fixture))
        return (
            f"The part is {part}, and the fixture {fixture}. The part goes "
            f"{1000 * self.depth_m:.1f} mm down from a height of {1000 * self.rim_m:.1f} mm, with "
            f"{1000 * self.clearance_m:.1f} mm to spare on each side."
        )


def mating_of(scene: Scene) -> Mating:
    files = (MeshFile.of(scene, key) for key in ("part_mesh", "fixture_mesh"))
    return _mating(*files, scene.clearance_m)


@lru_cache(maxsize=8)  # a worker builds many cells with one part
def _mating(
    part_file: MeshFile | None, fixture_file: MeshFile | None, clearance_m: float
) -> Mating:
    if part_file:
        part, unit_m = part_file.read()
    else:
        part, unit_m = trimesh.creation.box(bounds=[(0, 0, 0), _USUAL_PART_M]), None
    length_m = float(part.extents[2])
    free_m = length_m - min(_MOST_GRIPPED_M, _GRIPPED_SHARE * length_m)
    depth_m = min(_MOST_DEPTH_M, _DEPTH_SHARE * free_m)
    if depth_m < LEAST_DEPTH_M:
        raise InputError(
            f"part_mesh comes out {size_text(part.extents)}, too short along z to hold and to "
            "insert; save it with the end that goes in pointing down, or set mesh_up_axis or "
            "part_mesh_scale"
        )
    if fixture_file:
        mesh, _ = fixture_file.read(unit_m)
        seat = find_seat(part, mesh, free_m, depth_m)
        depth_m = seat.depth_m
    end = _end_of(part, depth_m)
    middle_m = shapely.get_coordinates(end.centroid)[0]
    part.apply_translation((*-middle_m, 0))
    end = marked = affinity.translate(end, *-middle_m)
    gripped = outline_m(part, free_m, length_m)
    if fixture_file:
        mesh.apply_translation((*-middle_m - seat.place_m, 0))
        held, fixture = _touching_exactly(part, mesh, seat)
        if shapely.get_num_geometries(filled(outline_m(part, -1.0, depth_m))) > 1:
            marked = end | gripped  # a pin is about a pixel wide, so a plug is told by its body
    else:
        rim_m, symmetry = depth_m + _UNDER_THE_HOLE_M, symmetry_of(end, SAME_SHAPE_M)
        held, fixture = Solid.of(part), _block_around(end, clearance_m, rim_m)
        seat = Seat(np.zeros(2), rim_m, depth_m, clearance_m, inf, symmetry, inf)
    raised_m = float(fixture.surface.bounds[1, 2]) - seat.rim_m
    top_half_size_m, whole_half_size_m = (
        _half_size_m(shapely.box(*one.surface.bounds[:, :2].ravel())) for one in (fixture, held)
    )
    return Mating(
        part=held,
        fixture=fixture,
        free_m=round(free_m, 6),
        grip_width_m=2 * _half_size_m(gripped)[1],
        half_size_m=_half_size_m(end),
        symmetry=seat.symmetry,
        clearance_m=seat.clearance_m,
        rim_m=round(seat.rim_m, 6),
        depth_m=round(depth_m, 6),
        raised_m=round(raised_m, 6),
        room_m=seat.room_m,
        seat_radius_m=round(seat.clearance_m + min(_MOST_BEYOND_WALL_M, seat.span_m), 6),
        beside_m=hypot(*top_half_size_m) + hypot(*whole_half_size_m),
        top_half_size_m=top_half_size_m,
        end_marks_half_size_m=_half_size_m(marked),
        marks_half_size_m=_half_size_m(_marks(fixture.surface, marked, seat)),
    )


def _touching_exactly(part: Trimesh, fixture: Trimesh, seat: Seat) -> tuple[Solid, Solid]:
    """In the layers by which the seat was found."""
    tip_m, of_fixture_m = seat.rim_m - seat.depth_m, levels_m(fixture)
    floor_m = max((level_m for level_m in of_fixture_m if level_m < tip_m), default=0.0)
    heights_m = [floor_m, tip_m, *(level_m for level_m in of_fixture_m if level_m > tip_m)]
    stand = Solid.layered(fixture, heights_m, lambda low_m, _: outline_m(fixture, low_m, 1.0))
    if is_convex(part):
        return Solid.of(part), stand
    heights_m = [min(z - tip_m, part.extents[2]) for z in heights_m if z >= seat.rim_m]
    heights_m += levels_m(part, facing=-1.0)
    return Solid.layered(part, heights_m, lambda _, high_m: outline_m(part, -1.0, high_m)), stand


def _marks(fixture: Trimesh, end: Any, seat: Seat) -> Any:
    """The top's corners give the yaw best, if they lie evenly around the hole and within view."""
    top = outline_m(fixture, seat.rim_m - _LAYER_M, 1.0)
    is_centred = np.abs(np.reshape(top.bounds, (2, 2)).sum(0)).max() < 2 * _LAYER_M
    is_covered = np.less(_half_size_m(top), _half_size_m(end)).all()  # as a post is
    if is_centred and not is_covered and max(_half_size_m(top)) < _IN_VIEW_M:
        return top
    return end.buffer(seat.clearance_m)


def _end_of(part: Trimesh, depth_m: float) -> Any:
    """The outline of what goes in, around all of its pins."""
    end = filled(outline_m(part, -1.0, depth_m))
    return end if isinstance(end, shapely.Polygon) else end.convex_hull


def _half_size_m(outline: Any) -> tuple[float, float]:
    x, y = np.abs(np.reshape(outline.bounds, (2, 2))).max(0).round(5).tolist()
    return x, y


def _block_around(end: Any, clearance_m: float, height_m: float) -> Solid:
    """The block is the same for any usual clearance, so that one policy can be scored on many."""
    x, y = np.add(_half_size_m(end), max(_WALL_M, clearance_m + _LEAST_WALL_M))
    y = y if x > _OBLONG * y else max(y, _OBLONG * x)
    hole = filled(end.simplify(SAME_SHAPE_M / 4).buffer(clearance_m, join_style="mitre"))
    return Solid.prism(shapely.box(-x, -y, x, y) - hole, height_m)
