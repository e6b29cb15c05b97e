"""A robot's tree of links, and how its joints' limits are read in training and on the arm."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import inf, isfinite, pi

import numpy as np
import pinocchio as pin

from t2rd_core.errors import Problem

MOST_LINKS, MOST_DEPTH, MOST_JOINTS = 5000, 200, 24
LONGEST_LINK_M = 10.0
ENDLESS = 1e4  # converters write such numbers as 1e16 for no limit
_MOST_TURN_RAD = 4.1 * pi  # some wrists make two turns each way
_LEAST_SWEEP_RAD = 0.25  # above 4π degrees
_LONGEST_SLIDE_M = 30.0


@dataclass(frozen=True)
class Joint:
    """It acts at its link's origin."""

    name: str
    kind: str  # "revolute", "prismatic", or what else the file calls it
    axis: np.ndarray  # in its link's frame
    lower: float = -inf  # rad, or m for a prismatic joint
    upper: float = inf
    speed_per_s: float = 0.0  # 0 is unknown
    is_driven: bool = True  # by a motor, and not only by other joints
    slides: bool = False

    @property
    def finite_range(self) -> tuple[float, float]:
        """The limits as URDF and MuJoCo take them: both are zero for a joint that has none."""
        return (self.lower, self.upper) if isfinite(self.upper - self.lower) else (0.0, 0.0)

    def motion(self, position: float) -> np.ndarray:
        """[4, 4]"""
        step, still = position * self.axis, np.zeros(3)
        turn_rad, shift_m = (still, step) if self.slides else (step, still)
        return pin.SE3(pin.exp3(turn_rad), shift_m).homogeneous


@dataclass(frozen=True)
class Link:
    parent: str | None
    placement: np.ndarray  # [4, 4], in the parent's frame with the joint at zero
    joint: Joint | None = None  # None if it is fixed to its parent


def check_tree(links: Mapping[str, Link]) -> None:
    """Raises ValueError unless all hang from one root, in a tree of a robot's size."""
    if len(links) > MOST_LINKS:
        raise ValueError(f"it has {len(links)} links, and the limit is {MOST_LINKS}")
    children = defaultdict(list)
    for name, link in links.items():
        children[link.parent].append(name)
    if len(level := children[None]) != 1:
        roots = ", ".join(level[:10]) or "none"
        raise ValueError(f"it needs one link without a parent, and has {roots}")
    loose = set(links)
    for _ in range(MOST_DEPTH):
        loose -= set(level)
        level = [child for name in level for child in children[name]]
    if level:
        raise ValueError(f"its chain of links is longer than the limit of {MOST_DEPTH}")
    if loose:
        raise ValueError(f"its joints form a loop, above {min(loose)}")


def way_to(links: Mapping[str, Link], link: str) -> list[str]:
    """The links from the root to this one."""
    parent = links[link].parent
    return [link] if parent is None else [*way_to(links, parent), link]


def pose_in_root(
    links: Mapping[str, Link], link: str, positions: Mapping[str, float] | None = None
) -> np.ndarray:
    """The link's [4, 4] pose. Joints that `positions` does not name stand at zero."""
    pose = np.eye(4)
    for part in map(links.__getitem__, way_to(links, link)):
        pose = pose @ part.placement
        if positions and part.joint and part.joint.name in positions:
            pose = pose @ part.joint.motion(positions[part.joint.name])
    return pose


def arm_joints(links: Mapping[str, Link], flange: str) -> tuple[dict[str, Joint], list[str]]:
    """The joints that move `flange`, by their links, and notices of limits that are in doubt.

    Only these are judged, since a slip in a wheel or a finger does the arm no harm.
    """
    joints: dict[str, Joint] = {}
    for name in way_to(links, flange):
        link = links[name]
        if joints and (length_m := np.linalg.norm(link.placement[:3, 3])) > LONGEST_LINK_M:
            raise Problem(
                f"{name} lies {length_m:.0f} m from {link.parent}, and the limit is "
                f"{LONGEST_LINK_M:g} m",
                "write lengths in metres",
            )
        if link.joint:
            joints[name] = link.joint
    if len(joints) > MOST_JOINTS:
        raise Problem(f"{len(joints)} joints move {flange}, and the limit is {MOST_JOINTS}")
    doubts = defaultdict(list)
    for joint in joints.values():
        doubts[_doubt(joint)].append(joint.name)
    notices = [doubt.format(", ".join(names)) for doubt, names in doubts.items() if doubt]
    unset = {name: joint for name, joint in joints.items() if joint.lower == joint.upper}
    return joints | {n: replace(j, lower=-inf, upper=inf) for n, j in unset.items()}, notices


def _doubt(joint: Joint) -> str | None:
    lower, upper = joint.lower, joint.upper
    if not joint.axis.any():
        raise Problem(f"the axis of the joint {joint.name} has no direction")
    if lower == upper == 0:  # what CAD exporters write until somebody fills them in
        return "The limits of {} are missing or both 0, which is taken as unlimited."
    if lower >= upper or isfinite(lower) != isfinite(upper):
        raise Problem(
            f"the limits of the joint {joint.name} are lower {lower:g} and upper {upper:g}",
            "give two finite ones with lower below upper, or make the joint fixed or continuous",
        )
    if min(-lower, upper) >= ENDLESS:
        return None
    if joint.slides:
        is_long = upper - lower > _LONGEST_SLIDE_M
        return "The limits of {} look like millimetres, but are read as m." if is_long else None
    if max(-lower, upper) > _MOST_TURN_RAD:
        return "The limits of {} look like degrees, but are read as radians: over two turns."
    if upper - lower < _LEAST_SWEEP_RAD:
        return "The limits of {} allow hardly any turn; were radians read as degrees?"
    return None
