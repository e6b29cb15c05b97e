"""The bowl that a picked object goes into."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
import trimesh

from t2rd_sim.shapes.solid import Solid

FLOOR_SHARE = 0.62  # of its radius
_THICKNESS_M, _SECTIONS = 0.004, 16


@lru_cache(maxsize=8)
def bowl(radius_m: float, height_m: float) -> Solid:
    floor_m, thick_m = FLOOR_SHARE * radius_m, _THICKNESS_M
    wall_m = np.array(
        [(floor_m, 0), (radius_m, height_m), (radius_m - thick_m, height_m), (floor_m, thick_m)]
    )
    surface = trimesh.creation.revolve([(0, 0), *wall_m, (0, thick_m)], sections=_SECTIONS)
    turns_rad = np.linspace(0, 2 * np.pi, _SECTIONS + 1)
    # The wall's cross-section at each turn, [sections + 1, 4, 3].
    cuts_m = np.array([[(r * np.cos(a), r * np.sin(a), z) for r, z in wall_m] for a in turns_rad])
    staves_m = [cuts_m[index : index + 2].reshape(-1, 3) for index in range(_SECTIONS)]
    return Solid(surface, [*staves_m, cuts_m[:-1, [0, 3]].reshape(-1, 3)])
