"""Reads a hand from its shapes: which way it points, how far it reaches, and what is no part."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np
from scipy.sparse.csgraph import connected_components
from trimesh import transform_points

from t2rd_sim.arms.own_arm import BARE_LINK_RADIUS_M
from t2rd_sim.descriptions.description import Description, Shape

HAND_HEIGHT_M = 0.06  # above the fingertips, where the hand's ends are taken
_FINGER_RADIUS_M = 0.06  # what lies further from the tool's axis is no finger
_PARALLEL, _STRAIGHT_OUT = 0.99, 0.95
_TELLING_M = 0.02  # a shorter offset says nothing of a direction
_LARGEST_DOT_M, _LARGEST_MARKER_M = 0.025, 0.07
_TOUCHING_M, _BETWEEN_M = 0.002, 0.03

Shapes = Mapping[str, list[Shape]]


def hand_axes(
    description: Description, shapes: Shapes, moved: list[str], flange: str
) -> np.ndarray:
    """[3, 3]: the flange's axes in the hand's frame. `moved` are the links of the arm's joints.

    The tool points along the flange's z, unless the last joint rolls about another of its axes, or
    the fingers stand straight out along one.
    """
    last, to_flange = description.links[moved[-1]].joint, np.linalg.inv(description.pose(flange))
    assert last is not None
    joint, before = (to_flange @ description.pose(name) for name in moved[:-3:-1])
    axis, origin_m = joint[:3, :3] @ last.axis, joint[:3, 3]

    def way_to_m(links: Iterable[str]) -> np.ndarray:
        bounds_m = _bounds_m(description, shapes, links, to_flange)
        return bounds_m.mean((0, 1)) - origin_m if len(bounds_m) else np.zeros(3)

    fingers_m = way_to_m(finger_links(description, moved[-1]))
    # The way from the joint before comes last, since a wrist may be offset to one side.
    ways_m = (fingers_m, -origin_m, way_to_m(description.beyond(moved[-1])[1:]), -before[:3, 3])
    out_m = next((way_m for way_m in ways_m if np.linalg.norm(way_m) > _TELLING_M), np.zeros(3))
    along = int(np.abs(axis).argmax())
    if out_m is fingers_m and np.abs(out_m).max() > _STRAIGHT_OUT * np.linalg.norm(out_m):
        along = int(np.abs(out_m).argmax())
    elif abs(axis[along]) < _PARALLEL or abs(out_m[along]) <= abs(out_m[2]):
        along = 2
    axes = np.roll(np.eye(3), 2 - along, axis=0)
    return axes * [[1], [-1], [-1]] if out_m[along] < -_TELLING_M else axes


def finger_links(description: Description, last_link: str) -> list[str]:
    """Those that a further joint moves, beyond the arm's last."""
    beyond = description.beyond(last_link)[1:]
    jointed = {name for name in beyond if description.links[name].joint}
    return [name for name in beyond if jointed & set(description.way_to(name))]


def without_markers(
    description: Description, shapes: Shapes, last_link: str, hand: np.ndarray
) -> tuple[dict[str, list[Shape]], list[str]]:
    """Files show the tool's centre point by a dot or by axes, which no real camera sees.

    Also gives notices. `hand` is the hand's [4, 4] pose in the root's frame.
    """
    to_hand, fingers = np.linalg.inv(hand), finger_links(description, last_link)
    links = [name for name in description.beyond(last_link) if name not in fingers]
    fixed = [(name, shape) for name in links for shape in shapes.get(name, ())]
    fingers_m = _bounds_m(description, shapes, fingers, to_hand).reshape(-1, 3)
    if not (len(fingers_m) and fixed):
        return dict(shapes), []
    low_m, high_m = _bounds_m(description, shapes, links, to_hand).swapaxes(0, 1)
    is_before = (low_m[:, None] < high_m + _TOUCHING_M).all(2)
    _, groups = connected_components(is_before & is_before.T)
    middle_m, markers = (fingers_m.min(0) + fingers_m.max(0)) / 2, []
    for index, (name, shape) in enumerate(fixed):
        x, y, z = (low_m[index] + high_m[index]) / 2 - middle_m
        is_with = groups == groups[index]
        size_m = (high_m[is_with].max(0) - low_m[is_with].min(0)).max()
        floats = size_m < _LARGEST_MARKER_M and low_m[is_with, 2].min() > fingers_m[:, 2].min()
        if z > 0 and np.hypot(x, y) < _BETWEEN_M and (floats or _is_dot(shape)):
            markers.append((name, shape))
    gone = {id(shape) for _, shape in markers}
    kept = {name: [shape for shape in own if id(shape) not in gone] for name, own in shapes.items()}
    names = dict.fromkeys(name for name, _ in markers)
    return kept, [
        f"{name} shows a marker between the fingers, which is left out." for name in names
    ]


def measure_hand(shapes: list[Shape], hand_pose: np.ndarray) -> tuple[float, np.ndarray]:
    """How far the hand reaches out of the flange, and two points across its widest way."""
    points_m = np.vstack([hand_pose[:3, 3], *(shape.mesh.vertices for shape in shapes)])
    points_m = (points_m - hand_pose[:3, 3]) @ hand_pose[:3, :3]
    length_m = points_m[np.hypot(*points_m.T[:2]) < _FINGER_RADIUS_M, 2].max()
    half_widths_m = np.maximum(np.ptp(points_m[:, :2], axis=0) / 2, BARE_LINK_RADIUS_M)
    across_m = np.diag([*half_widths_m, 0])[half_widths_m.round(3).argmax()]
    return length_m, np.array([-across_m, across_m]) + (0, 0, length_m - HAND_HEIGHT_M)


def _is_dot(shape: Shape) -> bool:
    """A small ball or cube on its link's origin, which may touch a fixed jaw."""
    extents_m, middle_m = shape.mesh.extents, shape.mesh.bounds.mean(0)
    is_even = extents_m.min() > 0.8 * extents_m.max()
    return is_even and extents_m.max() < _LARGEST_DOT_M and np.abs(middle_m).max() < _TOUCHING_M


def _bounds_m(
    description: Description, shapes: Shapes, links: Iterable[str], to_frame: np.ndarray
) -> np.ndarray:
    """[shapes, 2, 3]: the low and the high corner of each, with all joints at zero."""
    placed_m = (
        transform_points(shape.mesh.vertices, to_frame @ description.pose(name))
        for name in links
        for shape in shapes.get(name, ())
    )
    return np.reshape([(points_m.min(0), points_m.max(0)) for points_m in placed_m], (-1, 2, 3))
