"""Made-up objects of every kind that lies on a table, from which the outliner learns.

Each piece is a ring that is swept along a profile. A point that is listed twice makes a sharp edge.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import pi
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from t2rd_core.geometry.pose import about_z
from t2rd_sim.gl import mujoco

_LYING = np.array([[0.0, 0, 1], [0, 1, 0], [-1, 0, 0]])
_AROUND_RAD = np.linspace(0, 2 * pi, 20, endpoint=False)


class Piece(NamedTuple):
    vertices_m: np.ndarray
    faces: np.ndarray

    def moved(self, shift_m: Any = 0.0, turn: np.ndarray | None = None) -> Piece:
        turned_m = self.vertices_m if turn is None else self.vertices_m @ turn.T
        return Piece(turned_m + shift_m, self.faces)

    def add_mesh(self, spec: Any, name: str, rng: np.random.Generator) -> None:
        """With a texture that is cast on it from any side, at any scale."""
        mesh = spec.add_mesh(name=name, inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL)
        mesh.uservert, mesh.userface = self.vertices_m.ravel().tolist(), self.faces.ravel().tolist()
        across = np.linalg.qr(rng.normal(size=(3, 2)))[0] / rng.uniform(0.04, 0.25)
        mesh.usertexcoord = (self.vertices_m @ across + rng.random(2)).ravel().tolist()


class Shape(NamedTuple):
    """It stands on z = 0, with the middle of its footprint at the origin."""

    pieces: list[Piece]
    floor_radius_m: float = 0.0  # of a hollow one, inside

    @property
    def size_m(self) -> np.ndarray:
        return np.ptp(np.vstack([piece.vertices_m for piece in self.pieces]), axis=0)


def random_shape(rng: np.random.Generator) -> Shape:
    makers, shares = zip(*_KINDS.items(), strict=True)
    pieces, floor_radius_m = makers[rng.choice(len(makers), p=shares)](rng)
    every_m = np.vstack([piece.vertices_m for piece in pieces])
    foot_m = np.append((every_m.min(0) + every_m.max(0))[:2] / 2, every_m[:, 2].min())
    return Shape([piece.moved(-foot_m) for piece in pieces], floor_radius_m)


def random_tall_shape(rng: np.random.Generator) -> Shape:
    """What the hand has to go round: a post, a carton, a bottle or a stack."""
    width_m, height_m = _between(0.02, 0.14, rng), rng.uniform(0.15, 0.5)
    size_m = np.array([width_m, width_m * rng.choice((1, rng.uniform(0.5, 2))), height_m])
    pieces = [_swept(_any_ring(rng), _necked(rng) if rng.random() < 0.3 else _prism(), size_m)]
    if rng.random() < 0.25:
        foot_m = size_m * (*rng.uniform(1.1, 1.8, 2), rng.uniform(0.05, 0.6))
        pieces.append(_swept(_any_ring(rng), _prism(), foot_m))
    return Shape(pieces)


def _swept(ring: np.ndarray, profile: ArrayLike, size_m: ArrayLike) -> Piece:
    """`profile` has radii and heights from 0 to 1, from the bottom outwards and then upwards."""
    radii, heights = np.transpose(profile)
    across = radii[:, None, None] * ring / 2
    up = np.broadcast_to(heights[:, None, None], (*across.shape[:2], 1))
    vertices_m = np.dstack([across, up]).reshape(-1, 3) * np.asarray(size_m)
    grid = np.arange(len(vertices_m)).reshape(len(radii), -1)
    a, b, c, d = grid[:-1], np.roll(grid, -1, 1)[:-1], np.roll(grid, -1, 1)[1:], grid[1:]
    faces = np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)
    sides_m = vertices_m[faces[:, 1:]] - vertices_m[faces[:, :1]]
    has_area = np.linalg.norm(np.cross(sides_m[:, 0], sides_m[:, 1]), axis=1) > 1e-9
    return Piece(vertices_m, faces[has_area])


def _rounded(power: float = 1.0) -> np.ndarray:
    """A circle, which becomes a square as the power falls to 0."""
    circle = np.column_stack([np.cos(_AROUND_RAD), np.sin(_AROUND_RAD)]).round(9)
    return np.sign(circle) * np.abs(circle) ** power


def _polygon(corners: int = 4) -> np.ndarray:
    turns_rad = (np.repeat(np.arange(corners), 2) + 0.5) * 2 * pi / corners
    ring = np.column_stack([np.cos(turns_rad), np.sin(turns_rad)])
    return ring / np.abs(ring).max()


def _any_ring(rng: np.random.Generator) -> np.ndarray:
    rings = (_rounded(), _rounded(rng.uniform(0.2, 0.7)), _polygon(), _polygon(rng.choice((3, 6))))
    return rings[rng.choice(4, p=(0.5, 0.2, 0.24, 0.06))]


def _prism(top: float = 1.0) -> list[tuple[float, float]]:
    return [(0, 0), (1, 0), (1, 0), (top, 1), (top, 1), (0, 1)]


def _dome(rng: np.random.Generator, lean: float = 0.0) -> np.ndarray:
    """A ball's profile, which may be fuller, and narrower at one end."""
    turns_rad = np.linspace(0, pi, 11)
    radii = np.abs(np.sin(turns_rad)) ** rng.uniform(0.6, 1.1) * (1 + lean * np.cos(turns_rad))
    return np.column_stack([radii / radii.max(), (1 - np.cos(turns_rad)) / 2])


def _necked(rng: np.random.Generator) -> list[tuple[float, float]]:
    shoulder, neck = rng.uniform(0.35, 0.8), rng.uniform(0.15, 0.7)
    throat = min(0.97, shoulder + rng.uniform(0.01, 0.25))
    body = [(rng.uniform(0.8, 1), 0.0)] * 2 + [(1.0, shoulder / 2), (rng.uniform(0.8, 1), shoulder)]
    return [(0.0, 0.0), *body, (neck, throat), (neck, 1.0), (neck, 1.0), (0.0, 1.0)]


def _between(low: float, high: float, rng: np.random.Generator, count: int | None = None) -> Any:
    """Small sizes are as common as large ones."""
    return np.exp(rng.uniform(np.log(low), np.log(high), count))


def _cube(rng: np.random.Generator) -> Shape:
    return Shape([_swept(_polygon(), _prism(), [_between(0.016, 0.07, rng)] * 3)])


def _carton(rng: np.random.Generator) -> Shape:
    ring = _polygon() if rng.random() < 0.7 else _rounded(rng.uniform(0.15, 0.5))
    size_m = rng.uniform((0.03, 0.018, 0.012), (0.17, 0.11, 0.07))
    return Shape(
        [_swept(ring, _prism(), rng.permutation(size_m) if rng.random() < 0.5 else size_m)]
    )


def _can(rng: np.random.Generator) -> Shape:
    width_m, top = _between(0.02, 0.11, rng), rng.choice((1, 1, 1, rng.random()))
    can = _swept(_any_ring(rng), _prism(top), (width_m, width_m, _between(0.02, 0.15, rng)))
    return Shape([can.moved(turn=_LYING) if top == 1 and rng.random() < 0.25 else can])


def _fruit(rng: np.random.Generator) -> Shape:
    is_ball = rng.random() < 0.35
    size_m = rng.uniform(0.025, 0.1) * (np.ones(3) if is_ball else rng.uniform(0.8, (1, 1, 1.5)))
    fruit = _swept(_rounded(), _dome(rng, 0.0 if is_ball else rng.uniform(-0.3, 0.6)), size_m)
    return Shape([fruit.moved(turn=_LYING) if rng.random() < 0.6 else fruit])


def _bottle(rng: np.random.Generator) -> Shape:
    width_m = rng.uniform(0.025, 0.09)
    size_m = (width_m * rng.choice((1, rng.uniform(0.5, 1))), width_m, rng.uniform(0.05, 0.2))
    bottle = _swept(_any_ring(rng), _necked(rng), size_m)
    return Shape([bottle.moved(turn=_LYING) if rng.random() < 0.4 else bottle])


def _stick(rng: np.random.Generator) -> Shape:
    """A pen, a tool, or something bent."""
    width_m, length_m = _between(0.01, 0.045, rng), rng.uniform(0.07, 0.22)
    profile = (_prism(), _necked(rng), _dome(rng))[rng.integers(3)]
    size_m = (width_m * rng.uniform(0.5, 1), width_m, length_m)
    vertices_m, faces = _swept(_any_ring(rng), profile, size_m).moved(turn=_LYING)
    if len(profile) > len(_prism()) and rng.random() < 0.5:
        vertices_m[:, 1] += rng.uniform(0, 1.2) / length_m * (vertices_m[:, 0] - length_m / 2) ** 2
    return Shape([Piece(vertices_m, faces)])


def _hollow(ring: np.ndarray, size_m: Sequence[float], rng: np.random.Generator) -> Shape:
    floor, belly = rng.uniform(0.5, 1), rng.uniform(0.5, 0.8)
    wall, base = rng.uniform(0.004, 0.012) / size_m[0], min(0.5, 0.004 / size_m[2])
    waist = floor + belly * (1 - floor)
    outside = [(0, 0), (floor, 0), (floor, 0), (waist, 0.5), (1, 1), (1, 1), (1 - wall, 1)]
    inside = [(1 - wall, 1), (waist - wall, 0.5), (floor - wall, base), (0, base)]
    return Shape([_swept(ring, outside + inside, size_m)], (floor - wall) * min(size_m[:2]) / 2)


def _cup(rng: np.random.Generator) -> Shape:
    width_m, height_m = rng.uniform((0.04, 0.035), (0.1, 0.12))
    cup = _hollow(_rounded(), (width_m, width_m, height_m), rng)
    if rng.random() < 0.3:
        handle = _loop(0.7 * height_m, rng).moved(turn=about_z(pi / 2) @ _LYING)
        return Shape([*cup.pieces, handle.moved((0.55 * width_m, 0, height_m / 2))])
    return cup


def _container(rng: np.random.Generator) -> Shape:
    width_m, is_round = rng.uniform(0.08, 0.24), rng.random() < 0.6
    ring = _rounded(1 if is_round else rng.uniform(0.1, 0.6))
    depth_m = width_m * (1 if is_round else rng.uniform(0.6, 1))
    return _hollow(ring, (width_m, depth_m, min(0.1, width_m * rng.uniform(0.1, 0.55))), rng)


def _loop(width_m: float, rng: np.random.Generator) -> Piece:
    turns_rad, thickness = np.linspace(-pi / 2, 3 * pi / 2, 7), rng.uniform(0.1, 0.22)
    profile = np.column_stack([1 - thickness * (1 - np.cos(turns_rad)), np.sin(turns_rad) / 2])
    return _swept(_rounded(), profile, (width_m, width_m, thickness * width_m))


def _flat(rng: np.random.Generator) -> Shape:
    width_m = rng.uniform(0.03, 0.11)
    if rng.random() < 0.25:
        return Shape([_loop(width_m, rng)])
    return Shape([_swept(_any_ring(rng), _prism(), (width_m, width_m, rng.uniform(0.002, 0.012)))])


def _toy(rng: np.random.Generator) -> Shape:
    """A body with smaller parts on it, or bars that meet at angles."""
    body = (_carton, _fruit, _stick, _stick, _can, _cube)[rng.integers(6)](rng).pieces[0]
    pieces, lowest_m = [body], body.vertices_m[:, 2].min()
    for _ in range(rng.integers(1, 5)):
        size_m = _between(0.008, 0.04, rng, 3) * (1, 1, rng.choice((1, 1, 3)))
        part = _swept(_any_ring(rng), _dome(rng) if rng.random() < 0.4 else _prism(), size_m)
        if size_m[2] > 0.04 or rng.random() < 0.5:
            part = part.moved(turn=about_z(rng.uniform(0, 2 * pi)) @ _LYING)
        root_m = 0.85 * rng.choice(body.vertices_m) + 0.15 * body.vertices_m.mean(0)
        root_m[2] = max(root_m[2], lowest_m - part.vertices_m[:, 2].min())
        pieces.append(part.moved(root_m))
    return Shape(pieces)


_KINDS: dict[Callable[[np.random.Generator], Shape], float] = {
    _cube: 0.08,
    _carton: 0.13,
    _can: 0.1,
    _fruit: 0.14,
    _bottle: 0.06,
    _stick: 0.1,
    _cup: 0.08,
    _container: 0.09,
    _flat: 0.06,
    _toy: 0.16,
}
