"""A drawing of the part in its fixture, cut open."""

from __future__ import annotations

import cv2
import numpy as np
import shapely

from t2rd_sim.shapes.mating import Mating
from t2rd_sim.shapes.solid import filled, outline_m

_FILLED_SHARE, _BACKGROUND = 0.9, 245
_OFF_VERTICES_M = 1.3e-5  # a cut along a mesh's edges does not close


def draw_sections(
    mating: Mating, colours: tuple[tuple[float, ...], ...], width_px: int, height_px: int
) -> np.ndarray:
    """Along x and along y, side by side, through the largest pin. The part's colour is first."""
    part = mating.part.surface.copy().apply_translation((0, 0, mating.rim_m - mating.depth_m))
    meshes = (part, mating.fixture.surface)
    pins = shapely.get_parts(filled(outline_m(mating.part.surface, -1.0, mating.depth_m)))
    through_m = np.append(max(pins, key=shapely.area).centroid.coords[0], 0) + _OFF_VERTICES_M
    corners_m = np.vstack([mesh.bounds for mesh in meshes])
    middle_m, size_m = (corners_m.min(0) + corners_m.max(0)) / 2, np.ptp(corners_m, axis=0)
    px_per_m = _FILLED_SHARE * min(np.divide((width_px / 2, width_px / 2, height_px), size_m))
    image = np.full((height_px, width_px, 3), _BACKGROUND, np.uint8)
    for axis in (0, 1):
        middle_px = ((1 + 2 * axis) * width_px / 4, height_px / 2)
        for mesh, rgb in zip(meshes, colours, strict=True):
            cut = mesh.section(np.eye(3)[1 - axis], through_m)
            loops_m = [(loop_m - middle_m)[:, [axis, 2]] for loop_m in cut.discrete] if cut else []
            loops_px = [(middle_px + px_per_m * m * (1, -1)).astype(np.int32) for m in loops_m]
            cv2.fillPoly(image, loops_px, [255 * share for share in rgb])
            cv2.polylines(image, loops_px, True, (0, 0, 0))
    return image
