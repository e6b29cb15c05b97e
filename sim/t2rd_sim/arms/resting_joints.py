"""Where the joints that are not the arm's stand: as the scene says, or closed on what is held."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import trimesh

from t2rd_core.geometry.links import ENDLESS, Joint
from t2rd_sim.arms.arm import ArmOptions, check_gripper_joints
from t2rd_sim.descriptions.description import Description, Shape

MOST_MOTORS = 3  # beyond that it is a hand, which has no one way to close
_PAD_LENGTH_M = 0.02
_SAMPLES, _STEPS = 3000, 17

Positions = dict[str, float]


def gripper_positions(
    description: Description,
    shapes: dict[str, list[Shape]],
    last_link: str,
    hand: np.ndarray,
    options: ArmOptions,
) -> tuple[Positions, list[str]]:
    """Also gives notices. `hand` is the hand's [4, 4] pose in the root's frame, at zero."""
    if given := dict(options.gripper_joints):
        joints = _other_joints(description, last_link).values()
        check_gripper_joints(
            given, {j.name: (j.lower, j.upper) for j in joints if j.kind != "mimic"}
        )
        return _follow(description, last_link, given), []

    motors = motors_of(description, last_link)
    if not motors or not any(map(shapes.get, finger_links(description, last_link))):
        return {}, []
    if len(motors) > MOST_MOTORS:
        return {}, [f"{', '.join(motors)} stay at zero; a scene's gripper_joints sets them."]
    surface = _surface(description, shapes, last_link, hand)
    closed = _closed(motors, surface, options.finger_gap_m)
    words = ", ".join(f"{name}: {position:.3g}" for name, position in closed.items())
    notice = f"The gripper is drawn closed, as by gripper_joints: {{{words}}}."
    return _follow(description, last_link, closed), [notice] * any(closed.values())


def motors_of(description: Description, last_link: str) -> dict[str, tuple[float, float]]:
    """The driven joints beyond the arm's last, with their limits."""
    return {
        joint.name: (joint.lower, joint.upper)
        for name, joint in _other_joints(description, last_link).items()
        if joint.is_driven and last_link in description.way_to(name)
        if 0 < joint.upper - joint.lower < ENDLESS
    }


def motor_ends(
    description: Description, shapes: dict[str, list[Shape]], last_link: str, hand: np.ndarray
) -> np.ndarray:
    """[motors, 2]: closed, then open."""
    return _ends(motors_of(description, last_link), _surface(description, shapes, last_link, hand))


def finger_links(description: Description, last_link: str) -> set[str]:
    """Those that a further joint moves, beyond the arm's last."""
    ways = {name: description.way_to(name) for name in description.links}
    return {
        name
        for name, way in ways.items()
        if last_link in way
        and any(description.links[link].joint for link in way[way.index(last_link) + 1 :])
    }


def _other_joints(description: Description, last_link: str) -> dict[str, Joint]:
    """By their links."""
    on_arm, links = description.way_to(last_link), description.links
    return {name: link.joint for name, link in links.items() if link.joint and name not in on_arm}


def _follow(description: Description, last_link: str, given: Positions) -> Positions:
    own = {joint.name for joint in _other_joints(description, last_link).values()}
    return {name: place for name, place in description.follow(given).items() if name in own}


def _surface(
    description: Description, shapes: dict[str, list[Shape]], last_link: str, hand: np.ndarray
) -> Callable[[Positions], np.ndarray]:
    """Gives points all over the fingers, in the hand's frame, for the motors' positions."""
    fingers = {name: shapes[name] for name in finger_links(description, last_link) & set(shapes)}
    samples_m = [
        (name, trimesh.sample.sample_surface(shape.mesh, _SAMPLES, seed=0)[0])
        for name in sorted(fingers)
        for shape in fingers[name]
    ]

    def points_m(given: Positions) -> np.ndarray:
        to_hand, positions = np.linalg.inv(hand), _follow(description, last_link, given)
        poses = {name: to_hand @ description.pose(name, positions) for name in fingers}
        return np.vstack([trimesh.transform_points(m, poses[name]) for name, m in samples_m])

    return points_m


def _ends(
    motors: dict[str, tuple[float, float]], surface: Callable[[Positions], np.ndarray]
) -> np.ndarray:
    """A motor closes towards the limit that brings the fingers nearer to the tool's axis."""

    def spread_m(name: str, position: float) -> float:
        return np.hypot(*surface({name: position}).T[:2]).mean()

    return np.array(
        [sorted(limits, key=lambda end: spread_m(name, end)) for name, limits in motors.items()]
    )


def _closed(
    motors: dict[str, tuple[float, float]], surface: Callable[[Positions], np.ndarray], gap_m: float
) -> Positions:
    ends = _ends(motors, surface)

    def opened(share: float) -> Positions:
        return dict(zip(motors, (ends @ (1 - share, share)).tolist(), strict=True))

    def opening_m(share: float) -> float:
        x, y, z = surface(opened(share)).T
        return 2 * np.hypot(x, y)[z > z.max() - _PAD_LENGTH_M].min()

    if not gap_m:
        return opened(0.0)
    shares = np.linspace(0, 1, _STEPS)
    openings_m = np.maximum.accumulate([opening_m(share) for share in shares])
    return opened(float(np.interp(gap_m, openings_m, shares)))
