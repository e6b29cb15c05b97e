"""The object to be picked: a box of the scene's size, or its mesh as that stands on a table."""

from __future__ import annotations

from math import atan2

import numpy as np
import shapely
import trimesh
from shapely import affinity

from t2rd_core.settings.scene import Scene
from t2rd_sim.shapes.solid import Solid, filled, outline_m, read_solid_mesh, symmetry_of

_SAME_SHAPE_M = 0.001


def graspable_of(scene: Scene) -> tuple[Solid, int]:
    """With its narrowest way along y, and in how many ways two fingers can take it so."""
    if scene.object_mesh:
        mesh = read_solid_mesh(scene.object_mesh, scene.object_mesh_scale, "object_mesh")
    else:
        mesh = trimesh.creation.box(bounds=[(0, 0, 0), scene.object_size_m])
    outline = filled(outline_m(mesh, -1.0, 1.0))
    corners_m = shapely.get_coordinates(outline.oriented_envelope)
    x, y = max(np.diff(corners_m[:3], axis=0), key=np.linalg.norm)
    turn_rad = -atan2(y, x)
    mesh.apply_transform(trimesh.transformations.rotation_matrix(turn_rad, (0, 0, 1)))
    middle_m = mesh.bounds.mean(0) * (1, 1, 0)
    mesh.apply_translation(-middle_m)
    outline = affinity.rotate(outline, turn_rad, (0, 0), use_radians=True)
    symmetry = symmetry_of(affinity.translate(outline, *-middle_m[:2]), _SAME_SHAPE_M)
    # The fingers are the same after half a turn, whatever lies between them.
    return Solid.of(mesh), symmetry and (4 if symmetry % 4 == 0 else 2)
