"""A rigid shape: a surface to draw, and convex pieces for MuJoCo's contacts."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from math import isclose, pi
from typing import Any

import numpy as np
import shapely
import trimesh
from shapely import affinity
from trimesh import Trimesh

from t2rd_sim.gl import mujoco
from t2rd_sim.meshes.decimation import decimate
from t2rd_sim.meshes.parts import HIDDEN_GROUP, Part, cached

HAIR_M = 1e-5  # keeps a cut off a level face
_DRAWN_FACES, _DECOMPOSED_FACES = 1500, 5000
_CONVEX_SHARE = 0.99  # of its hull's volume
_CONCAVITY, _MOST_PIECES = 0.03, 32  # for CoACD; a finer threshold takes minutes
_MOST_SYMMETRY, _ROUND_TURN_RAD = 12, pi / 13
_SLIVER, _THINNEST_LAYER_M = 1e-5, 1e-4
_MOST_LEVELS, _SAME_LEVEL_M, _LEVEL_NORMAL = 12, 0.001, 0.9999


@dataclass(frozen=True, eq=False)
class Solid:
    surface: Trimesh
    hulls_m: list[np.ndarray]  # each [V, 3]

    @classmethod
    def of(cls, mesh: Trimesh) -> Solid:
        """CoACD splits a mesh that is not convex."""
        if is_convex(mesh):
            return cls(mesh, [np.array(mesh.convex_hull.vertices)])
        key = b"convex pieces" + mesh.vertices.tobytes() + mesh.faces.tobytes()
        return cls(mesh, [part.vertices_m for part in cached(key, lambda: _decomposed(mesh))])

    @classmethod
    def prism(cls, outline_m: shapely.Polygon, height_m: float) -> Solid:
        """Its pieces are exact, which matters where a millimetre decides."""
        points_m, faces = np.unique(
            _triangles_m(outline_m).reshape(-1, 2), axis=0, return_inverse=True
        )
        mesh = trimesh.creation.extrude_triangulation(points_m, faces.reshape(-1, 3), height_m)
        return cls(mesh, _columns_m(outline_m, 0.0, height_m))

    @classmethod
    def layered(
        cls, mesh: Trimesh, heights_m: Iterable[float], shadow: Callable[[float, float], Any]
    ) -> Solid:
        """Between each two heights it touches as their `shadow` does, drawn upright.

        So a hole or a pin keeps its size exactly, where CoACD would take minutes to come near it.
        """
        layers: list[tuple[Any, float, float]] = []
        for low_m, high_m in pairwise(np.unique(np.round([0.0, *heights_m], 6)).tolist()):
            outline = shadow(low_m + HAIR_M, high_m - HAIR_M)
            is_same = layers and isclose(outline.area, layers[-1][0].area, rel_tol=1e-3)
            if is_same:
                low_m = layers.pop()[1]
            if high_m - low_m > _THINNEST_LAYER_M:
                layers.append((outline, low_m, high_m))
        return cls(mesh, [hull_m for layer in layers for hull_m in _columns_m(*layer)])

    def add_to(self, spec: Any, body: Any, name: str, material: str, mass_kg: float = 0.0) -> None:
        shell, kind = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL, mujoco.mjtGeom.mjGEOM_MESH
        # Each face has corners of its own, so that edges stay sharp.
        corners_m = _decimated(self.surface, _DRAWN_FACES).triangles.ravel()
        drawn = spec.add_mesh(name=name, inertia=shell)
        drawn.uservert, drawn.userface = corners_m.tolist(), list(range(len(corners_m) // 3))
        body.add_geom(type=kind, meshname=name, material=material, density=0)
        for index, hull_m in enumerate(self.hulls_m):
            piece = spec.add_mesh(name=f"{name}_{index}", inertia=shell)
            piece.uservert = hull_m.ravel().tolist()
            geom = body.add_geom(spec.find_default("solid"), type=kind, meshname=piece.name)
            geom.group, geom.mass = HIDDEN_GROUP, mass_kg / len(self.hulls_m)


def outline_m(mesh: Trimesh, low_m: float, high_m: float) -> Any:
    """The shadow, from above, of the mesh's surface between two heights."""
    vertices_m, faces = mesh.vertices, mesh.faces
    for height_m, up in ((low_m, 1.0), (high_m, -1.0)):
        plane = np.array([0, 0, up]), np.array([0, 0, height_m])
        vertices_m, faces, _ = trimesh.intersections.slice_faces_plane(vertices_m, faces, *plane)
    # Upright faces cast only a line, which the buffer gives a width.
    shadows = shapely.convex_hull(shapely.multipoints(vertices_m[faces][..., :2]))
    return shapely.union_all(shapely.buffer(shadows, 1e-6, quad_segs=1)).simplify(2e-5)


def filled(outline: Any) -> Any:
    """Without holes."""
    return shapely.union_all(
        [shapely.Polygon(part.exterior) for part in shapely.get_parts(outline)]
    )


def is_convex(mesh: Trimesh) -> bool:
    return mesh.is_watertight and mesh.volume > _CONVEX_SHARE * mesh.convex_hull.volume


def levels_m(mesh: Trimesh, facing: float = 1.0) -> list[float]:
    """Rising to its top: the heights of its largest level faces that look up, or with -1 down."""
    is_level = facing * mesh.face_normals[:, 2] > _LEVEL_NORMAL
    heights_m, groups = np.unique(mesh.triangles_center[is_level, 2].round(6), return_inverse=True)
    found_m = [float(mesh.bounds[1, 2])]
    for height_m in heights_m[np.argsort(-np.bincount(groups, mesh.area_faces[is_level]))]:
        if len(found_m) < _MOST_LEVELS and np.abs(height_m - found_m).min() > _SAME_LEVEL_M:
            found_m.append(float(height_m))
    return sorted(found_m)


def turned(outline: Any, turn_rad: float, axis: Any = (0, 0)) -> Any:
    return affinity.rotate(outline, turn_rad, axis, use_radians=True)


def symmetry_of(outline: Any, slack_m: float) -> int:
    """In how many ways it fits itself within one turn about the origin; 0 if it is round."""
    room = outline.buffer(slack_m)
    return count_turns(lambda turn_rad: room.contains(turned(outline, turn_rad)))


def count_turns(fits: Callable[[float], bool]) -> int:
    """How many evenly spaced turns fit; 0 if any does."""
    if all(map(fits, np.arange(1, 26) * _ROUND_TURN_RAD)):
        return 0
    counts = range(_MOST_SYMMETRY, 0, -1)
    return next(n for n in counts if all(map(fits, 2 * pi * np.arange(1, n) / n)))


def _triangles_m(outline: Any) -> np.ndarray:
    """[N, 3, 2], but for slivers, of which MuJoCo cannot make a hull."""
    triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(outline))
    wide = triangles[shapely.area(triangles) > _SLIVER * shapely.length(triangles) ** 2]
    return shapely.get_coordinates(wide).reshape(-1, 4, 2)[:, :3]


def _columns_m(outline: Any, low_m: float, high_m: float) -> list[np.ndarray]:
    bases_m: list[np.ndarray] = []
    for piece in shapely.get_parts(outline):
        is_whole = piece.area > (1 - _SLIVER) * piece.convex_hull.area
        bases_m += [shapely.get_coordinates(piece)] if is_whole else list(_triangles_m(piece))
    return [
        np.vstack([np.column_stack([base_m, [z] * len(base_m)]) for z in (low_m, high_m)])
        for base_m in bases_m
    ]


def _decimated(mesh: Trimesh, budget: int) -> Trimesh:
    if len(mesh.faces) <= budget:
        return mesh

    def make() -> list[Part]:
        alike = np.zeros(len(mesh.faces), int)  # all faces have one link, material and weight
        kept = decimate(
            np.array(mesh.vertices), np.array(mesh.faces), alike, alike, alike + 1, budget
        )
        return [Part(0, (), kept.vertices, kept.faces)]

    (part,) = cached(b"%d faces" % budget + mesh.vertices.tobytes() + mesh.faces.tobytes(), make)
    return Trimesh(part.vertices_m, part.faces)


def _decomposed(mesh: Trimesh) -> list[Part]:
    import coacd  # slow to load, and seldom needed

    coacd.set_log_level("error")
    mesh = _decimated(mesh, _DECOMPOSED_FACES)
    search = {"mcts_iterations": 40, "mcts_nodes": 10, "mcts_max_depth": 2, "resolution": 1000}
    pieces = coacd.run_coacd(
        coacd.Mesh(mesh.vertices, mesh.faces), _CONCAVITY, _MOST_PIECES, **search
    )
    return [Part(0, (), vertices_m, faces) for vertices_m, faces in pieces]
