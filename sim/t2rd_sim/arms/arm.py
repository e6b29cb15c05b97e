"""What the cell needs of an arm, whether it is our Panda or the user's own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from t2rd_core.errors import InputError
from t2rd_core.runtime.parts import Jaws
from t2rd_core.runtime.robot import GRIPPER
from t2rd_sim.gl import mujoco
from t2rd_sim.meshes import DRAWING, FACES

SERVO_LAG_S = 0.03
PAD_BEHIND_TIP_M = 0.009  # where fingers that move hold an object
_GRIP_STIFFNESS_N_PER_M, _GRIP_N = 4000.0, 20.0
_LEAST_SPARE_GAP_M = 0.01


class ArmOptions(NamedTuple):
    """How an arm is drawn, and how its gripper stands."""

    drawing: int = DRAWING
    faces: int = FACES
    finger_gap_m: float = 0.0  # the width of what the task has it hold
    gripper_joints: tuple[tuple[str, float], ...] = ()  # from the scene; they overrule the gap
    fingers_move: bool = False  # by servos, and with pads that touch objects


@dataclass(eq=False, kw_only=True)
class Arm(ABC):
    """The hand is a body at the flange whose z axis points out of the arm."""

    widest_grip_m: ClassVar[float] = inf  # for fingers that stand still, where it is known

    name: str
    joint_names: tuple[str, ...]
    base_frame: str
    flange_frame: str
    chain_urdf: str  # from the base to the flange, as in `robot_description`
    flange_in_hand: np.ndarray  # [3, 3]
    fingertips_m: tuple[float, ...]  # in the flange's frame
    hand_ends_m: np.ndarray  # [2, 3]: points that a camera can find, in the hand's frame
    options: ArmOptions
    source: str = ""  # its URDF or MJCF file, or a built-in description's name
    jaws: Jaws | None = None  # with `fingers_move`; they close along the line of `hand_ends_m`
    overhang_m: float = 0.0  # how far fingers that move reach beyond `fingertips_m`
    ready_pose_rad: tuple[float, ...] | None = None  # None where it has to be searched for
    highest_m: float | None = None  # in the base frame, where a small arm can point down no higher
    wrist_camera: Mapping[str, Any] | None = None  # its usual mount, as `CameraKeys` has it
    notices: tuple[str, ...] = ()
    lost_shapes: tuple[str, ...] = ()  # the notices of meshes that could not be drawn
    warnings: tuple[str, ...] = ()  # of what spoils the images

    @abstractmethod
    def add_to(self, spec: Any, base: Any) -> Any:
        """Build it on the MjSpec's body `base`, and give its body named `hand`.

        Each joint has a position servo of its own name. Its materials' names begin with `arm`.
        """

    @abstractmethod
    def save(self, path: Path) -> None:
        """Write what a run needs to build this arm again when its `source` is gone."""

    def urdf(self) -> str:
        return self.chain_urdf


def add_servo(spec: Any, joint: str, stiffness: float, most_effort: float | None = None) -> None:
    """With `most_effort`, its force is limited, and its target to the joint's range."""
    servo = spec.add_actuator(spec.find_default("servo"), name=joint, target=joint)
    servo.trntype, servo.gainprm[0] = mujoco.mjtTrn.mjTRN_JOINT, stiffness
    servo.biasprm[1:3] = (-stiffness, -stiffness * SERVO_LAG_S)
    if most_effort is not None:
        servo.forcerange, servo.ctrlrange = (-most_effort, most_effort), spec.joint(joint).range


def add_grip(spec: Any, followers: Mapping[str, tuple[float, float]]) -> None:
    """A servo on the slide GRIPPER, half the fingers' gap, with joints that are tied to it.

    Each follower has its position with the gripper closed, and with it open.
    """
    travel_m = spec.joint(GRIPPER).range[1]
    for name, (closed, opened) in followers.items():
        tie = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=name, name2=GRIPPER)
        tie.data[:5], tie.solref = (closed, (opened - closed) / travel_m, 0, 0, 0), (0.01, 1)
        tie.solimp[:2] = (0.99, 0.999)
    add_servo(spec, GRIPPER, _GRIP_STIFFNESS_N_PER_M, 2 * _GRIP_N)
    spec.option.cone, spec.option.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, 10  # or grips creep


def check_grip(width_m: float, widest_m: float, arm: str) -> None:
    if width_m + _LEAST_SPARE_GAP_M > widest_m:
        raise InputError(
            f"the {arm}'s gripper opens to {1000 * widest_m:.0f} mm, and needs "
            f"{1000 * _LEAST_SPARE_GAP_M:.0f} mm to spare around an object that is "
            f"{1000 * width_m:.0f} mm wide along y; use a narrower one, or turn it"
        )


def one_for_each_joint(arm: Arm, positions_rad: Iterable[float]) -> np.ndarray:
    names, positions = arm.joint_names, np.array(list(positions_rad))
    if len(positions) != len(names) or not (np.abs(positions) <= 2 * np.pi + 0.01).all():
        raise InputError(f"give one position in radians for each of {', '.join(names)}")
    return positions


def check_gripper_joints(
    positions: Mapping[str, float], ranges: Mapping[str, tuple[float, float]]
) -> None:
    for name, position in positions.items():
        if name not in ranges:
            known = f"choose from {', '.join(ranges)}" if ranges else "this arm has none"
            raise InputError(f"gripper_joints: {name!r} is no joint that can be set; {known}")
        lower, upper = ranges[name]
        if not lower - 1e-3 <= position <= upper + 1e-3:
            raise InputError(
                f"gripper_joints: {name} goes from {lower:g} to {upper:g} (radians or metres), "
                f"not to {position:g}"
            )
