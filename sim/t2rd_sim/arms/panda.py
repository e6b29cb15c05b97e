"""The Franka Panda: one table of its published kinematics, as a MuJoCo model and as URDF."""

from __future__ import annotations

from functools import lru_cache
from math import pi
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pinocchio as pin

from t2rd_core.geometry.links import Joint, Link
from t2rd_core.geometry.urdf import write_urdf
from t2rd_core.runtime.parts import Jaws
from t2rd_core.runtime.robot import GRIPPER
from t2rd_sim.arms.arm import (
    PAD_BEHIND_TIP_M,
    Arm,
    ArmOptions,
    add_grip,
    add_servo,
    check_grip,
    check_gripper_joints,
)
from t2rd_sim.assets import example_robots, robotics_assets
from t2rd_sim.gl import mujoco
from t2rd_sim.meshes.parts import HIDDEN_GROUP, Part, cached, draw


class _Row(NamedTuple):
    origin_m: tuple[float, float, float]  # in the parent link's frame
    roll_rad: float
    lower_rad: float
    upper_rad: float
    speed_rad_s: float
    torque_n_m: float
    link_mass_kg: float


_ROWS = (
    _Row((0, 0, 0.333), 0.0, -2.8973, 2.8973, 2.175, 87, 2.7),
    _Row((0, 0, 0), -pi / 2, -1.7628, 1.7628, 2.175, 87, 2.7),
    _Row((0, -0.316, 0), pi / 2, -2.8973, 2.8973, 2.175, 87, 2.0),
    _Row((0.0825, 0, 0), pi / 2, -3.0718, -0.0698, 2.175, 87, 2.1),
    _Row((-0.0825, 0.384, 0), -pi / 2, -2.8973, 2.8973, 2.61, 12, 3.0),
    _Row((0, 0, 0), pi / 2, -0.0175, 3.7525, 2.61, 12, 1.3),
    _Row((0.088, 0, 0), pi / 2, -2.8973, 2.8973, 2.61, 12, 0.2),
)
JOINT_NAMES = tuple(f"panda_joint{n}" for n in range(1, 8))
BASE_FRAME, FLANGE_FRAME = "panda_link0", "panda_link8"
FLANGE_OFFSET_M = 0.107
READY_POSE_RAD = (0.0, -0.2, 0.0, -2.4, 0.0, 2.2, pi / 4)

STIFFNESS_N_M_PER_RAD = (4500, 4500, 3500, 3500, 2000, 2000, 2000)
FINGER_JOINT, FINGER_TRAVEL_M, FINGER_ROOT_M = "panda_finger_joint1", 0.04, 0.0584
MESHES = (*(f"link{n}" for n in range(8)), "hand", "finger")
_HAND, _FINGER = 8, 9
_PAD_HALF_SIZE_M, _PAD_MIDDLE_M = (0.00875, 0.0076, 0.00925), (0.0, 0.0076, 0.04525)


@lru_cache(maxsize=4)
def _parts(faces: int) -> list[Part]:
    """Franka's visual meshes. A part's `link` counts through `MESHES`."""
    folder = example_robots() / "panda_description" / "meshes" / "visual"
    paths = [folder / f"{name}.dae" for name in MESHES]

    def make() -> list[Part]:  # its imports are slow, and seldom needed
        from t2rd_sim.descriptions.meshes import read_mesh
        from t2rd_sim.meshes.face_budget import (
            ARM_WEIGHT,
            FINGER_WEIGHT,
            HAND_WEIGHT,
            Piece,
            decimated_parts,
        )

        weights = {_HAND - 1: HAND_WEIGHT / 3, _HAND: HAND_WEIGHT, _FINGER: FINGER_WEIGHT}
        pieces = [
            Piece(link, read_mesh(path, (1, 1, 1)), weights.get(link, ARM_WEIGHT))
            for link, path in enumerate(paths)
        ]
        return decimated_parts(pieces, faces)

    return cached(repr(("panda", faces, [path.stat().st_size for path in paths])).encode(), make)


def urdf() -> str:
    """The chain from the base to the flange, as in `robot_description`."""
    links = {BASE_FRAME: Link(None, np.eye(4))}
    for n, (name, row) in enumerate(zip(JOINT_NAMES, _ROWS, strict=True)):
        placement = pin.SE3(pin.rpy.rotate("x", row.roll_rad), np.array(row.origin_m, float))
        limits = (row.lower_rad, row.upper_rad, row.speed_rad_s)
        joint = Joint(name, "revolute", np.eye(3)[2], *limits)
        links[f"panda_link{n + 1}"] = Link(f"panda_link{n}", placement.homogeneous, joint)
    flange = pin.SE3(np.eye(3), np.array([0, 0, FLANGE_OFFSET_M]))
    return write_urdf("panda", links | {FLANGE_FRAME: Link("panda_link7", flange.homogeneous)})


class Panda(Arm):
    """The arm of a cell that names no other. Its links have their own masses and servos."""

    widest_grip_m = 2 * FINGER_TRAVEL_M

    def __init__(self, options: ArmOptions) -> None:
        super().__init__(
            name="franka_panda",
            joint_names=JOINT_NAMES,
            base_frame=BASE_FRAME,
            flange_frame=FLANGE_FRAME,
            chain_urdf=urdf(),
            flange_in_hand=np.array([[1, -1, 0], [1, 1, 0], [0, 0, 2**0.5]]) / 2**0.5,
            fingertips_m=(0.0, 0.0, 0.1034),
            hand_ends_m=np.array([(0.0, -0.085, 0.04), (0.0, 0.085, 0.04)]),
            options=options,
            overhang_m=PAD_BEHIND_TIP_M,
            ready_pose_rad=READY_POSE_RAD,
        )
        given = dict(options.gripper_joints)
        check_gripper_joints(given, {FINGER_JOINT: (0.0, FINGER_TRAVEL_M)})
        self._finger_m = given.get(FINGER_JOINT, options.finger_gap_m / 2)
        if options.fingers_move:
            check_grip(options.finger_gap_m, self.widest_grip_m, self.name)
            self.jaws = Jaws(FINGER_JOINT, 0.0, FINGER_TRAVEL_M, options.finger_gap_m / 2)

    def save(self, path: Path) -> None:
        """The Panda comes with the package, so a run needs no copy."""

    def add_to(self, spec: Any, base: Any) -> Any:
        # The low-polygon collision meshes give the links' inertia, and are what drawing 1 shows.
        folder = robotics_assets() / "kitchen_franka" / "franka_assets" / "meshes" / "collision"
        spec.assets = {f"{name}.stl": (folder / f"{name}.stl").read_bytes() for name in MESHES}
        for name in MESHES:
            spec.add_mesh(name=name, file=f"{name}.stl")
        body = base
        self._add_link(spec, body, 0, "link0", mass_kg=1.0)
        for n, (name, joint) in enumerate(zip(JOINT_NAMES, _ROWS, strict=True), start=1):
            place: dict[str, Any] = {"pos": joint.origin_m, "euler": (joint.roll_rad, 0, 0)}
            body = body.add_body(name=f"panda_link{n}", gravcomp=1, **place)
            body.add_joint(name=name, range=(joint.lower_rad, joint.upper_rad), armature=0.1)
            add_servo(spec, name, STIFFNESS_N_M_PER_RAD[n - 1], joint.torque_n_m)
            self._add_link(spec, body, n, f"link{n}", joint.link_mass_kg)
        place = {"pos": (0, 0, FLANGE_OFFSET_M), "euler": (0, 0, -pi / 4)}
        hand = body.add_body(name="hand", gravcomp=1, **place)
        self._add_link(spec, hand, _HAND, "hand", mass_kg=0.73)
        if self.options.fingers_move:
            self._add_gripper(spec, hand)
            return hand
        for name, side, turn_rad in (("finger_left", 1, 0.0), ("finger_right", -1, pi)):
            place = {"pos": (0, side * self._finger_m, FINGER_ROOT_M), "euler": (0, 0, turn_rad)}
            self._add_link(spec, hand, _FINGER, name, mass_kg=0.015, **place)
        return hand

    def _add_gripper(self, spec: Any, hand: Any) -> None:
        """One servo drives the left finger, and the right one mirrors it."""
        for name, joint, turn_rad in (
            ("finger_left", GRIPPER, 0.0),
            ("finger_right", "mirror", pi),
        ):
            finger = hand.add_body(name=name, pos=(0, 0, FINGER_ROOT_M), euler=(0, 0, turn_rad))
            slide = finger.add_joint(name=joint, type=mujoco.mjtJoint.mjJNT_SLIDE, axis=(0, 1, 0))
            slide.range, slide.armature, finger.gravcomp = (0, FINGER_TRAVEL_M), 0.5, 1
            self._add_link(spec, finger, _FINGER, name, mass_kg=0.015)
            pad = finger.add_geom(spec.find_default("pad"), pos=_PAD_MIDDLE_M)
            pad.size, pad.group = _PAD_HALF_SIZE_M, HIDDEN_GROUP
        add_grip(spec, {"mirror": (0.0, FINGER_TRAVEL_M)})

    def _add_link(
        self, spec: Any, body: Any, link: int, name: str, mass_kg: float, **place: Any
    ) -> None:
        hull = body.add_geom(spec.find_default("arm"), meshname=MESHES[link], mass=mass_kg, **place)
        if self.options.drawing > 1:
            hull.group = HIDDEN_GROUP
            parts = [part for part in _parts(self.options.faces) if part.link == link]
            draw(spec, body, parts, name, **place)
