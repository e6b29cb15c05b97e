"""Works out from a gripper's shapes how it grasps: its pads, its gap, and the point between."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import trimesh
from scipy.spatial import ConvexHull

from t2rd_core.errors import InputError
from t2rd_core.runtime.robot import Jaws
from t2rd_sim.arms.arm import PAD_BEHIND_TIP_M, check_grip
from t2rd_sim.arms.fingers import ON_THE_HAND, Finger, Pad
from t2rd_sim.arms.resting_joints import MOST_MOTORS, Positions, motor_ends, motors_of
from t2rd_sim.descriptions.description import Description, Shape

_PAD_LENGTH_M, _PAD_REACH_M = 0.028, 0.05
_SPARE_GAP_M = (0.025, 0.045)  # beyond the object when open; a hinged jaw could swing far wider
_PASSING_GAP_M = 0.016  # a fixed jaw comes down half of this beside the object
_SAMPLES, _SHARES = 3000, np.linspace(0, 1, 41)


@dataclass(frozen=True)
class Grasp:
    """Places are in the hand's frame."""

    links: list[str]  # of the fingers
    fingers: tuple[Finger, ...]
    pads: tuple[Pad, ...]
    jaws: Jaws
    gap_m: float  # when open
    axis: np.ndarray  # along which it closes
    between_m: np.ndarray
    overhang_m: float


def find_grasp(
    description: Description,
    shapes: dict[str, list[Shape]],
    last_link: str,
    hand: np.ndarray,
    width_m: float,
) -> Grasp:
    """`width_m` is the object's. `hand` is the hand's [4, 4] pose in the root's frame, at zero."""
    motors = motors_of(description, last_link)
    gripper = _Gripper(description, shapes, last_link, hand)
    if not 0 < len(motors) <= MOST_MOTORS or gripper.points_m.keys() <= {ON_THE_HAND}:
        raise InputError(
            f"this task needs a gripper, and the {description.name} has none with shapes and with "
            f"1 to {MOST_MOTORS} driven joints; add yours to its file, or train another task"
        )
    ends = motor_ends(description, shapes, last_link, hand)
    closed, opened = (description.follow(dict(zip(motors, end, strict=True))) for end in ends.T)

    def at(share: float) -> Positions:
        return {name: place + share * (opened[name] - place) for name, place in closed.items()}

    pads_m = gripper.pads_m(closed)
    walks_m = [gripper.in_hand_m(pads_m, at(share)) for share in _SHARES]
    moves_m = {key: (walks_m[4][key] - walks_m[0][key]).mean(0) * (1, 1, 0) for key in pads_m}
    axis = trimesh.unitize(max(moves_m.values(), key=np.linalg.norm))
    is_ahead = {key: move_m @ axis > 1e-6 for key, move_m in moves_m.items()}
    if len(set(is_ahead.values())) < 2:
        raise InputError(f"the {description.name}'s gripper has no two jaws that face each other")
    sides_m = [
        [np.vstack([m for key, m in walk.items() if is_ahead[key] == side]) for walk in walks_m]
        for side in (True, False)
    ]
    faces_m = np.array(
        [[(a @ axis).min(), (b @ axis).max()] for a, b in zip(*sides_m, strict=True)]
    )
    gaps_m = np.maximum.accumulate(faces_m[:, 0] - faces_m[:, 1])
    check_grip(width_m, gaps_m[-1], description.name)
    spare_m = float(np.clip(1.2 * width_m, *_SPARE_GAP_M))
    holding, passing, widest = np.interp(
        width_m + np.array([0, _PASSING_GAP_M, spare_m]), gaps_m, _SHARES
    ).tolist()

    tips_m = np.array([[points_m[:, 2].max() for points_m in side] for side in sides_m])
    between_m = np.vstack([side[0] for side in sides_m]).mean(0)
    between_m += axis * (np.interp(passing, _SHARES, faces_m.mean(1)) - between_m @ axis)
    between_m[2] = np.interp(holding, _SHARES, tips_m.min(0)) - PAD_BEHIND_TIP_M
    motor = next(iter(motors))
    return Grasp(
        links=gripper.links,
        fingers=gripper.fingers(closed, at(widest)),
        pads=tuple(Pad(key, points_m.round(6).tolist()) for key, points_m in pads_m.items()),
        jaws=Jaws(motor, *(round(float(at(share)[motor]), 6) for share in (0, widest, holding))),
        gap_m=float(np.interp(widest, _SHARES, gaps_m)),
        axis=axis,
        between_m=between_m,
        overhang_m=round(float(tips_m.max() - between_m[2]), 4),
    )


def carrier_of(description: Description, link: str, finger_links: list[str]) -> int:
    """The finger that this link is fixed to."""
    way = description.way_to(link)
    return max((n for n, name in enumerate(finger_links) if name in way), default=ON_THE_HAND)


class _Gripper:
    """All beyond the arm's last joint, as points in the frame of each finger and of the hand."""

    def __init__(
        self,
        description: Description,
        shapes: dict[str, list[Shape]],
        last_link: str,
        hand: np.ndarray,
    ) -> None:
        self._description, self._hand = description, hand
        beyond = [name for name in description.links if last_link in description.way_to(name)]
        beyond.sort(key=lambda name: len(description.way_to(name)))
        self.links = [name for name in beyond[1:] if description.links[name].joint]
        groups: dict[int, list[np.ndarray]] = {}
        for name in beyond:
            key = carrier_of(description, name, self.links)
            to_own = np.linalg.inv(self._pose(key, {})) @ description.pose(name)
            for shape in shapes.get(name, ()):
                points_m = trimesh.sample.sample_surface(shape.mesh, _SAMPLES, seed=0)[0]
                points_m = np.vstack([points_m, shape.mesh.vertices])
                groups.setdefault(key, []).append(trimesh.transform_points(points_m, to_own))
        self.points_m = {key: np.vstack(group) for key, group in groups.items()}

    def in_hand_m(
        self, points_m: dict[int, np.ndarray], positions: Positions
    ) -> dict[int, np.ndarray]:
        to_hand = np.linalg.inv(self._hand)
        return {
            key: trimesh.transform_points(own_m, to_hand @ self._pose(key, positions))
            for key, own_m in points_m.items()
        }

    def pads_m(self, closed: Positions) -> dict[int, np.ndarray]:
        """The corners of what lies near the fingers' ends when they are closed."""
        placed_m, pads_m = self.in_hand_m(self.points_m, closed), {}
        moving_m = np.vstack([m for key, m in placed_m.items() if key != ON_THE_HAND])
        tip_m = moving_m[moving_m[:, 2].argmax()]
        for key, points_m in placed_m.items():
            x, y, z = (points_m - tip_m).T
            near_m = self.points_m[key][(z > -_PAD_LENGTH_M) & (np.hypot(x, y) < _PAD_REACH_M)]
            if len(near_m) > _SAMPLES // 100 and z.max() > -_PAD_LENGTH_M / 2:
                pads_m[key] = near_m[ConvexHull(near_m, qhull_options="QJ").vertices]
        return pads_m

    def fingers(self, closed: Positions, opened: Positions) -> tuple[Finger, ...]:
        description, fingers = self._description, []
        for index, name in enumerate(self.links):
            joint = description.links[name].joint
            assert joint is not None
            parent = carrier_of(description, name, self.links[:index])
            pose = np.linalg.inv(self._pose(parent, {})) @ description.pose(name)
            ends = (float(positions.get(joint.name, 0.0)) for positions in (closed, opened))
            fingers.append(Finger(parent, pose.tolist(), joint.axis.tolist(), joint.slides, *ends))
        return tuple(fingers)

    def _pose(self, key: int, positions: Positions) -> np.ndarray:
        if key == ON_THE_HAND:
            return self._hand
        own = {name: self._description.links[name].joint for name in self.links}
        known = {j.name: positions[j.name] for j in own.values() if j and j.name in positions}
        return self._description.pose(self.links[key], known)
