"""The object to be picked: a box of the scene's size, or its mesh as that stands on a table."""

from __future__ import annotations

from math import atan2, gcd
from typing import Any, NamedTuple

import numpy as np
import shapely
import trimesh
from shapely import affinity
from trimesh import Trimesh

from t2rd_core.settings.scene import Scene
from t2rd_sim.arms.arm import PAD_BEHIND_TIP_M
from t2rd_sim.shapes.mesh_file import MeshFile
from t2rd_sim.shapes.solid import Solid, filled, outline_m, symmetry_of, turned

_SAME_SHAPE_M = 0.001
_DEEPEST_GRASP_M = 0.02  # below the object's top, which keeps that off the palm
_ABOVE_TABLE_M = 0.004  # the fingers' ends
_STEP_M, _STEEP_SLOPE = 0.002, 0.2


class Graspable(NamedTuple):
    solid: Solid  # with its narrowest way along y, and its origin under the grasp
    symmetry: int  # in how many ways two fingers can take it so
    grasp_height_m: float
    grasp_width_m: float


def graspable_of(scene: Scene) -> Graspable:
    if file := MeshFile.of(scene, "object_mesh"):
        mesh, _ = file.read()
    else:
        mesh = trimesh.creation.box(bounds=[(0, 0, 0), scene.object_size_m])
    outline = filled(outline_m(mesh, -1.0, 1.0))
    corners_m = shapely.get_coordinates(outline.oriented_envelope)
    x, y = max(np.diff(corners_m[:3], axis=0), key=np.linalg.norm)
    turn_rad = -atan2(y, x)
    mesh.apply_transform(trimesh.transformations.rotation_matrix(turn_rad, (0, 0, 1)))
    height_m = _grasp_height_m(mesh)
    held, middle_m = _between_pads(mesh, height_m), mesh.bounds.mean(0)[:2]
    middle_m += (np.reshape(held.bounds, (2, 2)).mean(0) - middle_m).round(3)
    mesh.apply_translation((*-middle_m, 0))
    shapes = (affinity.translate(one, *-middle_m) for one in (turned(outline, turn_rad), held))
    symmetry = gcd(*(symmetry_of(shape, _SAME_SHAPE_M) for shape in shapes))
    # The fingers are the same after half a turn, whatever lies between them.
    symmetry = symmetry and (4 if symmetry % 4 == 0 else 2)
    return Graspable(Solid.of(mesh), symmetry, height_m, round(_width_m(held), 5))


def _grasp_height_m(mesh: Trimesh) -> float:
    """Its middle or as near as the fingers reach, but above a shoulder that they would slide up."""
    top_m = round(float(mesh.extents[2]), 5)
    deepest_m = max(top_m / 2, top_m - _DEEPEST_GRASP_M)

    def is_steep(height_m: float) -> bool:
        here_m, lower_m = (_width_m(_between_pads(mesh, z)) for z in (height_m, height_m - _STEP_M))
        return (lower_m - here_m) / (2 * _STEP_M) < _STEEP_SLOPE

    return next(filter(is_steep, np.arange(deepest_m, top_m, _STEP_M).tolist()), deepest_m)


def _between_pads(mesh: Trimesh, height_m: float) -> Any:
    low_m = max(height_m - PAD_BEHIND_TIP_M, min(_ABOVE_TABLE_M, mesh.extents[2] / 2))
    return filled(outline_m(mesh, low_m, low_m + 2 * PAD_BEHIND_TIP_M))


def _width_m(outline: Any) -> float:
    return float(outline.bounds[3] - outline.bounds[1])
