"""Simple solids to build a gripper from. Its fingers close along x, and z points out of the arm."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import trimesh

from t2rd_sim.descriptions.description import Colour, Shape

Xz = Sequence[float] | np.ndarray
MIRROR = np.diag([-1.0, 1.0, 1.0, 1.0])  # from one finger to the other


def plate(outline_m: Sequence[Xz] | np.ndarray, depth_m: float, rgb: Colour) -> Shape:
    """A convex outline, `depth_m` thick along y."""
    corners_m = [(x, side * depth_m / 2, z) for x, z in outline_m for side in (-1, 1)]
    return Shape(trimesh.convex.convex_hull(np.array(corners_m)), rgb)


def bar(
    start_m: Xz, end_m: Xz, width_m: float, depth_m: float, rgb: Colour, taper: float = 1.0
) -> Shape:
    """A box from one point to another, whose end is `taper` times as thick as its start."""
    along = trimesh.unitize(np.subtract(end_m, start_m))
    across_m = width_m / 2 * np.array([along[1], 0.0, -along[0]])
    corners_m = [
        (x, 0.0, z) + share * (side * across_m + (0.0, face * depth_m / 2, 0.0))
        for (x, z), share in ((start_m, 1.0), (end_m, taper))
        for side in (-1, 1)
        for face in (-1, 1)
    ]
    return Shape(trimesh.convex.convex_hull(np.array(corners_m)), rgb)


def drum(radius_m: float, from_z_m: float, to_z_m: float, rgb: Colour) -> Shape:
    axis_m = [(0, 0, from_z_m), (0, 0, to_z_m)]
    return Shape(trimesh.creation.cylinder(radius_m, segment=axis_m, sections=16), rgb)
