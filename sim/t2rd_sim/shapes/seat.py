"""Where a part sits in the user's fixture: in a hole, in a hole for each pin, or on a post.

The part comes straight down, so all that matters are shadows from above: of the part below a
height, and of the fixture above one.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import shapely
from scipy.optimize import minimize
from shapely import affinity
from trimesh import Trimesh

from t2rd_core.errors import InputError
from t2rd_sim.shapes.solid import HAIR_M, count_turns, filled, levels_m, outline_m, turned

LEAST_DEPTH_M, SAME_SHAPE_M = 0.004, 0.0003
_DEPTHS, _MOST_SHIFT_MM = 8, 10.0
_WIDEST_CHAMFER_M = 0.005
# Where the clearance shrinks to less than this share within that depth, a taper is closing in.
_STEADY_SHARE, _STEADY_OVER_M = 0.8, 0.001
# Roughly a Franka Hand: half the fingers' width, their thickness and length, and half the palm.
_FINGER_M, _PALM_M = (0.01, 0.015, 0.04), (0.032, 0.105)

Layer = tuple[Any, Any]  # shadows of the part and of the fixture, which must not overlap


class Seat(NamedTuple):
    place_m: np.ndarray  # [2]: of the part's origin, in the fixture's frame
    rim_m: float  # the height of the face that has the hole, or of the post's top
    depth_m: float
    clearance_m: float
    room_m: float  # beside what stands above the rim; infinite if nothing does
    symmetry: int
    span_m: float  # of the pins or the post


class _Entry(NamedTuple):
    """A place where the part goes in by the least depth."""

    place_m: np.ndarray
    rim_m: float
    gap_m: float  # the mean one
    outer: Any  # the holes, or the part's bores
    inner: Any  # the part's pins, or the posts
    is_post: bool
    has_face: bool  # one that is level with `rim_m` lies close by


def find_seat(part: Trimesh, fixture: Trimesh, free_m: float, most_depth_m: float) -> Seat:
    """The tightest one, and of equals the highest and the nearest to the fixture's middle."""
    search, middle_m = _Search(part, fixture, free_m), fixture.bounds.mean(0)[:2]
    end = search.part_below(LEAST_DEPTH_M)

    def rank(entry: _Entry) -> tuple[float, ...]:
        aside_m = entry.inner.centroid.distance(shapely.Point(middle_m))
        return round(entry.gap_m, 4), not entry.has_face, -entry.rim_m, aside_m

    entries = sorted(search.entries(end), key=rank)
    # A looser place is no stand-in for one that the hand cannot reach.
    tightest = (entry for entry in entries if rank(entry)[0] == rank(entries[0])[0])
    if not any(search.seat(entry, LEAST_DEPTH_M, 0.0) for entry in tightest):
        raise InputError(f"fixture_mesh {_why_none(search, end, bool(entries))}")
    depths_m = np.linspace(most_depth_m, LEAST_DEPTH_M, _DEPTHS).tolist()
    tries = product((_STEADY_SHARE, 0.0), entries, depths_m)
    return next(filter(None, (search.seat(entry, z, share) for share, entry, z in tries)))


def _why_none(search: _Search, end: Any, end_fits: bool) -> str:
    if end_fits:
        return (
            "takes the part's end, but something that stands higher is in the way of the rest of "
            "the part, or of the fingers, which hold it along y; lower that, or turn both meshes"
        )
    if any(search.entries(end.buffer(-SAME_SHAPE_M, join_style="mitre"))):
        return "fits the part with no clearance; give the meshes the sizes that they are made to"
    if any(search.entries(affinity.rotate(end, 90))):
        return "takes the part only after a quarter turn; save both as they are when put together"
    return (
        f"has no opening that takes the part {1000 * LEAST_DEPTH_M:g} mm deep, and no post that "
        "goes that far into it; save both as they are when put together, with z up, or set "
        "mesh_up_axis or fixture_mesh_scale"
    )


class _Search:
    def __init__(self, part: Trimesh, fixture: Trimesh, free_m: float) -> None:
        self._free_m, self._levels_m = free_m, levels_m(fixture)
        self.part_below = cache(partial(outline_m, part, -1.0))
        self._fixture_above = cache(partial(outline_m, fixture, high_m=1.0))
        low_m, high_m = np.reshape(outline_m(part, free_m, 1.0).bounds, (2, 2))
        middle_m = (low_m + high_m) / 2
        fingers_m = (_FINGER_M[0], _FINGER_M[1] + high_m[1] - middle_m[1])
        self._fingers, self._palm = (
            shapely.box(*middle_m - half_m, *middle_m + half_m) for half_m in (fingers_m, _PALM_M)
        )

    def entries(self, end: Any) -> Iterator[_Entry]:
        for rim_m in (level_m for level_m in self._levels_m if level_m >= LEAST_DEPTH_M):
            material = self._fixture_above(rim_m - LEAST_DEPTH_M)
            for start_m in _starts_m(end, material):
                place_m, clearance_m = _best_fit([(end, material)], start_m)
                if clearance_m <= 0:
                    continue
                placed = affinity.translate(end, *place_m)
                has_face = self._face(rim_m).dwithin(placed, clearance_m + _WIDEST_CHAMFER_M)
                if has_face or rim_m == self._levels_m[-1]:  # the top may be a dome
                    for fit in _fits(placed, material):
                        yield _Entry(place_m, rim_m, *fit, has_face)

    def seat(self, entry: _Entry, depth_m: float, steady_share: float) -> Seat | None:
        if depth_m > entry.rim_m:
            return None
        layers = self._layers(entry.rim_m, depth_m)
        place_m, clearance_m = _best_fit(layers, entry.place_m)
        if clearance_m <= 0:
            return None
        placed = _placed(layers, place_m)
        before = _placed(self._layers(entry.rim_m, depth_m - _STEADY_OVER_M), place_m)
        if shapely.distance(*placed[0]) < steady_share * shapely.distance(*before[0]):
            return None
        feature = entry.inner if entry.is_post else entry.outer
        axis = filled(placed[0][0]).convex_hull.centroid
        shrunk = [(own.buffer(-SAME_SHAPE_M), material) for own, material in placed]
        roomy = feature.buffer(SAME_SHAPE_M)

        def fits(turn_rad: float) -> bool:
            if any(turned(own, turn_rad, axis).intersects(other) for own, other in shrunk):
                return False
            return roomy.contains(turned(feature, turn_rad, feature.centroid))

        room_m = min((shapely.distance(*layer) for layer in placed[1:]), default=np.inf)
        span_m = float(np.ptp(np.reshape(entry.inner.bounds, (2, 2)), axis=0).max())
        return Seat(place_m, entry.rim_m, depth_m, clearance_m, room_m, count_turns(fits), span_m)

    def _layers(self, rim_m: float, depth_m: float) -> list[Layer]:
        """The one below the rim, and then one for each level that stands higher."""
        tip_m, low_m = rim_m - depth_m, rim_m
        layers = [(self.part_below(depth_m), self._fixture_above(tip_m))]
        for high_m in (level_m for level_m in self._levels_m if level_m > rim_m):
            over_tips_m = high_m - tip_m - self._free_m
            hand = [self._fingers] * (over_tips_m > 0) + [self._palm] * (over_tips_m > _FINGER_M[2])
            own = shapely.union_all([self.part_below(high_m - tip_m), *hand])
            layers.append((own, self._fixture_above(low_m + HAIR_M)))
            low_m = high_m
        return layers

    def _face(self, level_m: float) -> Any:
        face = self._fixture_above(level_m - HAIR_M) - self._fixture_above(level_m + HAIR_M)
        return face.buffer(-SAME_SHAPE_M / 4)  # rounding leaves slivers along every wall


def _pieces(outline: Any) -> list[Any]:
    return [shapely.Polygon(piece.exterior) for piece in shapely.get_parts(outline)]


def _holes(outline: Any) -> list[Any]:
    rings = (ring for piece in shapely.get_parts(outline) for ring in piece.interiors)
    return [shapely.Polygon(ring) for ring in rings]


def _starts_m(end: Any, material: Any) -> Iterator[np.ndarray]:
    """Moves that put the largest pin or all pins into a hole, or a bore onto a post."""
    if end.is_empty:
        return
    pins = _pieces(end)
    pins = [max(pins, key=shapely.area), *[end.convex_hull] * (len(pins) > 1)]
    for pin, hole in product(pins, _holes(material)):
        if hole.area > pin.area:
            yield np.subtract(hole.centroid.coords[0], pin.centroid.coords[0])
    for bore, post in product(_holes(end), _pieces(material)):
        if bore.area > post.area:
            yield np.subtract(post.centroid.coords[0], bore.centroid.coords[0])


def _fits(end: Any, material: Any) -> Iterator[tuple[float, Any, Any, bool]]:
    """The fields of `_Entry` for each way in which the one surrounds the other."""
    for is_post, around, within in ((False, material, end), (True, end, material)):
        holes, pieces = sorted(_holes(around), key=shapely.area), _pieces(within)
        homes = [next((hole for hole in holes if hole.contains(piece)), None) for piece in pieces]
        if any(homes) if is_post else all(homes):
            outer = shapely.union_all(homes)
            inner = shapely.union_all([x for x, home in zip(pieces, homes, strict=True) if home])
            yield (outer.area - inner.area) / inner.length, outer, inner, is_post


def _placed(layers: list[Layer], place_m: np.ndarray) -> list[Layer]:
    return [(affinity.translate(own, *place_m), material) for own, material in layers]


def _best_fit(layers: list[Layer], start_m: np.ndarray) -> tuple[np.ndarray, float]:
    """Where near the start the part has most clearance, and that; negative for none."""

    def lack_mm(place_mm: np.ndarray) -> float:
        owns, materials = zip(*_placed(layers, place_mm / 1000), strict=True)
        gap_m = shapely.distance(owns, materials).min()
        return -1000 * gap_m or 1e6 * shapely.area(shapely.intersection(owns, materials)).sum()

    start_mm = 1000 * start_m
    simplex_mm = start_mm + [(0, 0), (0.5, 0), (0, 0.5)]
    options = {"initial_simplex": simplex_mm, "xatol": 0.01, "fatol": 0.01}
    bounds_mm = start_mm[:, None] + (-_MOST_SHIFT_MM, _MOST_SHIFT_MM)
    best = minimize(lack_mm, start_mm, method="Nelder-Mead", bounds=bounds_mm, options=options)
    # A slot leaves a line of places that are equally good, and its middle is the start.
    is_better = best.fun < lack_mm(start_mm) - options["fatol"]
    place_mm = best.x if is_better else start_mm
    return place_mm / 1000, float(-lack_mm(place_mm) / 1000)
