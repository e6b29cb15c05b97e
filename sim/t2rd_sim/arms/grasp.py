"""Works out how a gripper grasps an object: its pads, its gap, and the point between them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from t2rd_core.errors import InputError
from t2rd_core.runtime.parts import Jaws
from t2rd_sim.arms.arm import PAD_BEHIND_TIP_M, check_grip
from t2rd_sim.arms.fingers import ON_THE_HAND, Finger, Pad
from t2rd_sim.arms.gripper import MOST_MOTORS, SHARES, Gripper, Stroke

_SPARE_GAP_M = (0.025, 0.045)  # beyond the object when open; a hinged jaw could swing far wider
_PASSING_GAP_M = 0.016  # a fixed jaw comes down half of this beside the object


@dataclass(frozen=True)
class Grasp:
    """Places are in the hand's frame."""

    fingers: tuple[Finger, ...]
    pads: tuple[Pad, ...]
    jaws: Jaws
    gap_m: float  # when open
    axis: np.ndarray  # along which it closes
    between_m: np.ndarray
    overhang_m: float


def find_grasp(gripper: Gripper, width_m: float) -> Grasp:
    """`width_m` is the object's."""
    stroke = _stroke_of(gripper)
    axis, gaps_m = stroke.axis, stroke.gaps_m
    check_grip(width_m, gaps_m[-1], gripper.description.name)
    spare_m = float(np.clip(1.2 * width_m, *_SPARE_GAP_M))
    holding, passing, widest = np.interp(
        width_m + np.array([0, _PASSING_GAP_M, spare_m]), gaps_m, SHARES
    ).tolist()

    tips_m = np.array([[points_m[:, 2].max() for points_m in side] for side in stroke.sides_m])
    between_m = np.vstack([side[0] for side in stroke.sides_m]).mean(0)
    between_m += axis * (np.interp(passing, SHARES, stroke.faces_m.mean(1)) - between_m @ axis)
    between_m[2] = np.interp(holding, SHARES, tips_m.min(0)) - PAD_BEHIND_TIP_M
    motor = gripper.motors[0].name
    return Grasp(
        fingers=gripper.fingers(gripper.joints_at(0), gripper.joints_at(widest)),
        pads=tuple(Pad(key, m.round(6).tolist()) for key, m in stroke.pads_m.items()),
        jaws=Jaws(motor, *(round(gripper.motors_at(s)[motor], 6) for s in (0, widest, holding))),
        gap_m=float(np.interp(widest, SHARES, gaps_m)),
        axis=axis,
        between_m=between_m,
        overhang_m=round(float(tips_m.max() - between_m[2]), 4),
    )


def _stroke_of(gripper: Gripper) -> Stroke:
    name, joints = gripper.description.name, list(gripper.joints.values())
    if not gripper.motors:
        _check_limits(gripper, list(range(len(joints))))
    if not (0 < len(gripper.motors) <= MOST_MOTORS and gripper.has_fingers):
        raise InputError(
            f"this task needs a gripper, and the {name} has none with shapes and with "
            f"1 to {MOST_MOTORS} driven joints; add yours to its file, or train another task"
        )
    if gripper.stroke is None:
        raise InputError(f"the {name}'s gripper has no two jaws that face each other")
    _check_limits(gripper, [key for key in gripper.stroke.still if key != ON_THE_HAND])
    return gripper.stroke


def _check_limits(gripper: Gripper, still_fingers: list[int]) -> None:
    """The node sends the open position to the real gripper, so no travel is made up."""
    joints = (gripper.joints[gripper.links[finger]] for finger in still_fingers)
    motors = [motor.name for motor in gripper.motors]
    if names := [joint.name for joint in joints if joint.is_driven and joint.name not in motors]:
        raise InputError(
            f"in the {gripper.description.name}'s gripper, {', '.join(names)} has no limits, so "
            "its travel is unknown; make it revolute or prismatic, with its closed and open "
            "positions as the lower and upper limit"
        )
