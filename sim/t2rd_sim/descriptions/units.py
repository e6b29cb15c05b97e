"""Notice shapes that were drawn in another unit than the arm's joints were placed in."""

from __future__ import annotations

import numpy as np

from t2rd_sim.descriptions.description import Description, Shape

_MOST_ARM_LENGTHS, _LEAST_ARM_LENGTHS = 3.0, 0.01
_SHORTEST_ARM_M = 0.3  # the joints of a gantry may all lie in one point
_THICKEST_FIXTURE_M = 5.0  # a floor or a room is wide, but not this high


def size_warnings(
    description: Description, shapes: dict[str, list[Shape]], first_moved: str, length_m: float
) -> tuple[str, ...]:
    """`length_m` is the arm's, from joint to joint."""
    length_m = max(length_m, _SHORTEST_ARM_M)
    moved_m: list[float] = []
    huge_m: dict[str, float] = {}
    for name, own in shapes.items():
        moves = first_moved in description.way_to(name)
        for extents_m in (shape.mesh.extents for shape in own):
            moved_m += [extents_m.max()] * moves
            is_long = moves and extents_m.max() > _MOST_ARM_LENGTHS * length_m
            if is_long or extents_m.min() > _THICKEST_FIXTURE_M:
                huge_m[name] = max(huge_m.get(name, 0), extents_m.max())
    if huge_m:
        return (
            f"The shapes of {', '.join(huge_m)} are up to {max(huge_m.values()):.0f} m long, on an "
            f"arm of {length_m:.1f} m. If the meshes are in millimetres, give each <mesh> "
            'scale="0.001 0.001 0.001".',
        )
    if moved_m and np.max(moved_m) < _LEAST_ARM_LENGTHS * length_m:
        return (
            f"No link's shape is longer than {1000 * max(moved_m):.2g} mm, so the arm cannot be "
            "seen. If the meshes are in metres already, take the scale off each <mesh>.",
        )
    return ()
