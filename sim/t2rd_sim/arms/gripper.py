"""What lies beyond an arm's last joint: its motors, how far they really travel, and its jaws."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from math import pi, tau
from typing import NamedTuple

import numpy as np
import trimesh
from scipy.optimize import minimize_scalar
from scipy.spatial import ConvexHull

from t2rd_core.errors import InputError
from t2rd_core.geometry.links import ENDLESS, Joint
from t2rd_sim.arms.fingers import ON_THE_HAND, Finger
from t2rd_sim.descriptions.description import Description, Shape

MOST_MOTORS = 3  # beyond that it is a hand, which has no one way to close
SHARES = np.linspace(0, 1, 41)  # of the way from closed to open
_PAD_LENGTH_M, _PAD_REACH_M = 0.028, 0.05
_SAMPLES, _SCAN_STEPS = 3000, 17
_SQUEEZE_M = 0.006  # by which vendors' limits let closed fingers overlap
_LEAST_STROKE_M = 0.004
# Wider limits than the first are no finger's travel. It is sought within the second of zero.
_HINGE_RAD, _SLIDE_M = (1.5 * pi, pi / 2), (0.5, 0.15)

Positions = dict[str, float]


class Stroke(NamedTuple):
    """The jaws at each of `SHARES`, in the hand's frame."""

    pads_m: dict[int, np.ndarray]  # each finger's, in its own frame
    axis: np.ndarray  # along which they close
    sides_m: list[list[np.ndarray]]  # the pads' corners: ahead on that axis, then behind
    faces_m: np.ndarray  # [shares, 2]: where the two inner faces are on it
    still: list[int]  # the pads that do not move

    @property
    def gaps_m(self) -> np.ndarray:
        return np.maximum.accumulate(self.faces_m[:, 0] - self.faces_m[:, 1])


class Gripper:
    """Its surface is points in the frame of each finger, and of the hand (`ON_THE_HAND`).

    `hand` is the hand's [4, 4] pose in the root's frame, with all joints at zero.
    """

    def __init__(
        self,
        description: Description,
        shapes: Mapping[str, list[Shape]],
        last_link: str,
        hand: np.ndarray,
    ) -> None:
        self.description, self._shapes, self._hand = description, shapes, hand
        self._beyond = description.beyond(last_link)
        # By the links that they move, each of which is a finger.
        self.joints = {n: j for n in self._beyond[1:] if (j := description.links[n].joint)}
        self.links = list(self.joints)
        driven = [joint for joint in self.joints.values() if joint.is_driven]
        self.motors = [joint for joint in driven if 0 < joint.upper - joint.lower < ENDLESS]
        self._check_mimics()

    @property
    def has_fingers(self) -> bool:
        return bool(self._samples_m)

    @cached_property
    def ends(self) -> np.ndarray:
        """[motors, 2]: closed, then open. A file's limits may pass where the fingers meet."""
        ends = np.array([self._ends_of(motor) for motor in self.motors])
        is_limit = np.isin(ends[:, 0], [(m.lower, m.upper) for m in self.motors]).all()
        first = self._stroke(ends, SHARES[:1])
        if first is None or first.gaps_m[0] > -_SQUEEZE_M * is_limit:
            return ends
        whole = self._stroke(ends, SHARES)
        assert whole is not None
        touching = np.interp(0.0, whole.gaps_m, SHARES) if whole.gaps_m[-1] > 0 else 0.0
        digits = 3 if self.motors[0].slides else 2  # either is about a millimetre
        return np.column_stack([(ends @ (1 - touching, touching)).round(digits) + 0.0, ends[:, 1]])

    @cached_property
    def stroke(self) -> Stroke | None:
        """None unless it has two jaws that face each other."""
        return self._stroke(self.ends, SHARES)

    @property
    def notices(self) -> list[str]:
        return [
            f"The limits of {motor.name} cannot be the fingers' real travel. By their shapes, they "
            f"are closed at {ends[0]:.3g}."
            for motor, ends in zip(self.motors, self.ends.tolist(), strict=True)
            if sorted(ends) != [motor.lower, motor.upper]
        ]

    def motors_at(self, share: float) -> Positions:
        return self._named(self.ends @ (1 - share, share))

    def joints_at(self, share: float) -> Positions:
        """Each joint moves evenly between its two positions, as it does in the simulation."""
        return _between(self._extremes[0], self._extremes[1], share)

    def surface_m(self, motors: Positions) -> np.ndarray:
        """Points all over the fingers, in the hand's frame."""
        placed_m = self._in_hand_m(self._samples_m, self.description.follow(motors))
        return np.vstack(list(placed_m.values()))

    def carrier_of(self, link: str) -> int:
        """The finger that this link is fixed to."""
        way = self.description.way_to(link)
        return max((n for n, name in enumerate(self.links) if name in way), default=ON_THE_HAND)

    def fingers(self, closed: Positions, opened: Positions) -> tuple[Finger, ...]:
        fingers = []
        for name, joint in self.joints.items():
            parent = self.carrier_of(str(self.description.links[name].parent))
            pose = np.linalg.inv(self._pose(parent, {})) @ self.description.pose(name)
            ends = (float(positions.get(joint.name, 0.0)) for positions in (closed, opened))
            fingers.append(Finger(parent, pose.tolist(), joint.axis.tolist(), joint.slides, *ends))
        return tuple(fingers)

    def _check_mimics(self) -> None:
        leaders, links = self.description.leaders, self.description.links.values()
        # A gripper with no motor of its own may be driven from further up the arm.
        known = self.joints.values() if self.motors else [link.joint for link in links]
        driven = [joint.name for joint in known if joint and joint.is_driven]
        for name in (joint.name for joint in self.joints.values() if joint.name in leaders):
            leader = name
            for _ in leaders:
                leader = leaders.get(leader, leader)
            if leader not in driven:
                choices = " or ".join(motor.name for motor in self.motors) or "its motor's joint"
                raise InputError(
                    f"the joint {name} mimics {leaders[name]!r}, which no motor of the "
                    f"{self.description.name}'s gripper moves; in its <mimic>, name {choices}"
                )

    def _ends_of(self, motor: Joint) -> tuple[float, float]:
        """A motor closes towards where its fingers are nearest to the tool's axis."""

        def spread_m(position: float) -> float:
            return np.hypot(*self.surface_m({motor.name: position}).T[:2]).mean()

        zero = float(np.clip(0.0, motor.lower, motor.upper))
        places = np.linspace(*self._plausible_range(motor, zero), _SCAN_STEPS)
        spreads_m = np.array([spread_m(place) for place in places])
        least = int(spreads_m.argmin())
        if least in (0, _SCAN_STEPS - 1):
            return places[least], places[-1 if least == 0 else 0]
        # They cross over there. The real travel is on the side where they are drawn, at zero.
        crossing = minimize_scalar(spread_m, bounds=places[[least - 1, least + 1]]).x
        rises_m = np.array([spreads_m[:least].max(), spreads_m[least:].max()]) - spreads_m[least]
        side = int(zero > crossing)
        side = side if rises_m[side] > _LEAST_STROKE_M else int(rises_m.argmax())
        return float(crossing), places[-side]

    def _plausible_range(self, motor: Joint, zero: float) -> tuple[float, float]:
        widest, reach = _SLIDE_M if motor.slides else _HINGE_RAD
        if motor.upper - motor.lower < widest:
            return motor.lower, motor.upper
        first_m, turned_m = (self.surface_m({motor.name: zero + turn}) for turn in (0, tau))
        if not (motor.slides or np.allclose(first_m, turned_m, atol=1e-3)):
            return motor.lower, motor.upper  # a pinion or a screw may make many turns
        return max(motor.lower, zero - reach), min(motor.upper, zero + reach)

    def _stroke(self, ends: np.ndarray, shares: np.ndarray) -> Stroke | None:
        closed, opened = (self.description.follow(self._named(end)) for end in ends.T)
        pads_m = self._pads_m(closed)
        start_m, ajar_m = (self._in_hand_m(pads_m, _between(closed, opened, s)) for s in (0, 0.1))
        moves_m = {key: (ajar_m[key] - start_m[key]).mean(0) * (1, 1, 0) for key in pads_m}
        axis = trimesh.unitize(max(moves_m.values(), key=np.linalg.norm, default=np.zeros(3)))
        ahead = [key for key, move_m in moves_m.items() if move_m @ axis > 1e-6]
        behind = [key for key in pads_m if key not in ahead]
        if any(moves_m[key] @ axis < -1e-6 for key in behind):
            # Both jaws move, so whatever is fixed between them is none.
            behind = [key for key in behind if key != ON_THE_HAND]
        if not (ahead and behind):
            return None
        walks_m = [self._in_hand_m(pads_m, _between(closed, opened, share)) for share in shares]
        sides_m = [
            [np.vstack([walk_m[key] for key in side]) for walk_m in walks_m]
            for side in (ahead, behind)
        ]
        faces_m = [((a @ axis).min(), (b @ axis).max()) for a, b in zip(*sides_m, strict=True)]
        still = [key for key in behind if not moves_m[key].round(9).any()]
        pads_m = {key: points_m for key, points_m in pads_m.items() if key in ahead + behind}
        return Stroke(pads_m, axis, sides_m, np.array(faces_m), still)

    def _pads_m(self, closed: Positions) -> dict[int, np.ndarray]:
        """The corners of what lies near the fingers' ends when they are closed."""
        placed_m, pads_m = self._in_hand_m(self._points_m, closed), {}
        moving_m = np.vstack([m for key, m in placed_m.items() if key != ON_THE_HAND])
        tip_m = moving_m[moving_m[:, 2].argmax()]
        for key, points_m in placed_m.items():
            x, y, z = (points_m - tip_m).T
            near_m = self._points_m[key][(z > -_PAD_LENGTH_M) & (np.hypot(x, y) < _PAD_REACH_M)]
            if len(near_m) > _SAMPLES // 100 and z.max() > -_PAD_LENGTH_M / 2:
                pads_m[key] = near_m[ConvexHull(near_m, qhull_options="QJ").vertices]
        return pads_m

    @cached_property
    def _extremes(self) -> list[Positions]:
        return [self.description.follow(self._named(end)) for end in self.ends.T]

    @cached_property
    def _points_m(self) -> dict[int, np.ndarray]:
        return {key: np.vstack(clouds_m) for key, clouds_m in self._clouds_m.items()}

    @cached_property
    def _samples_m(self) -> dict[int, np.ndarray]:
        """Of the fingers, and spread evenly, which a mesh's own corners are not."""
        fingers = {key: m for key, m in self._clouds_m.items() if key != ON_THE_HAND}
        return {key: np.vstack([m[:_SAMPLES] for m in own_m]) for key, own_m in fingers.items()}

    @cached_property
    def _clouds_m(self) -> dict[int, list[np.ndarray]]:
        """For each shape, points on its surface and then its corners."""
        clouds_m: dict[int, list[np.ndarray]] = {}
        for name in self._beyond:
            key = self.carrier_of(name)
            to_own = np.linalg.inv(self._pose(key, {})) @ self.description.pose(name)
            for shape in self._shapes.get(name, ()):
                points_m = trimesh.sample.sample_surface(shape.mesh, _SAMPLES, seed=0)[0]
                points_m = np.vstack([points_m, shape.mesh.vertices])
                clouds_m.setdefault(key, []).append(trimesh.transform_points(points_m, to_own))
        return clouds_m

    def _in_hand_m(
        self, points_m: dict[int, np.ndarray], positions: Positions
    ) -> dict[int, np.ndarray]:
        to_hand = np.linalg.inv(self._hand)
        return {
            key: trimesh.transform_points(own_m, to_hand @ self._pose(key, positions))
            for key, own_m in points_m.items()
        }

    def _pose(self, key: int, positions: Positions) -> np.ndarray:
        if key == ON_THE_HAND:
            return self._hand
        own = {j.name: positions[j.name] for j in self.joints.values() if j.name in positions}
        return self.description.pose(self.links[key], own)

    def _named(self, positions: np.ndarray) -> Positions:
        return {m.name: place for m, place in zip(self.motors, positions.tolist(), strict=True)}


def _between(closed: Positions, opened: Positions, share: float) -> Positions:
    return {name: place + share * (opened[name] - place) for name, place in closed.items()}
