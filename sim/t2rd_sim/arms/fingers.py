"""The user's gripper as the cell moves it: plain data, and its place in the MuJoCo model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from t2rd_core.runtime.robot import GRIPPER
from t2rd_sim.arms.arm import add_grip
from t2rd_sim.gl import mujoco
from t2rd_sim.meshes.parts import HIDDEN_GROUP

ON_THE_HAND = -1


class Finger(NamedTuple):
    """A link with a joint. Every joint moves evenly between its two positions."""

    parent: int  # an earlier one, or ON_THE_HAND
    pose: Sequence[Sequence[float]]  # [4, 4], in the parent's frame with the joint at zero
    axis: Sequence[float]
    slides: bool
    closed: float
    open: float


class Pad(NamedTuple):
    """What touches: the convex hull of a fingertip, or of a fixed jaw's end."""

    finger: int  # or ON_THE_HAND
    points_m: Sequence[Sequence[float]]


def add_fingers(
    spec: Any, hand: Any, fingers: Sequence[Finger], pads: Sequence[Pad], gap_m: float
) -> list[Any]:
    """Gives their bodies. `gap_m` is the open one. A file's masses and efforts are not used."""
    slide = mujoco.mjtJoint.mjJNT_SLIDE
    _light_body(hand).add_joint(name=GRIPPER, type=slide, range=(0, gap_m / 2), armature=1.0)
    bodies: list[Any] = []
    for index, finger in enumerate(fingers):
        x, y, _, place_m = np.array(finger.pose)[:3].T
        parent = hand if finger.parent == ON_THE_HAND else bodies[finger.parent]
        bodies.append(_light_body(parent, pos=place_m, xyaxes=(*x, *y)))
        joint = bodies[-1].add_joint(name=f"{GRIPPER}_{index}", axis=finger.axis, armature=0.002)
        if finger.slides:
            joint.type, joint.armature = slide, 0.5
    for index, pad in enumerate(pads):
        mesh = spec.add_mesh(name=f"pad_{index}", uservert=np.ravel(pad.points_m).tolist())
        body = hand if pad.finger == ON_THE_HAND else bodies[pad.finger]
        geom = body.add_geom(spec.find_default("pad"), meshname=mesh.name, group=HIDDEN_GROUP)
        geom.type = mujoco.mjtGeom.mjGEOM_MESH
    add_grip(spec, {f"{GRIPPER}_{n}": (one.closed, one.open) for n, one in enumerate(fingers)})
    return bodies


def _light_body(parent: Any, **place: Any) -> Any:
    body = parent.add_body(gravcomp=1, **place)
    body.mass, body.inertia, body.ipos, body.explicitinertial = 0.02, [1e-5] * 3, [0] * 3, True
    return body
