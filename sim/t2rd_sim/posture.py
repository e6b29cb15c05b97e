"""Chooses the posture in which an arm works, or says what workspace it could reach."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from t2rd_core.errors import InputError
from t2rd_core.scene import Scene
from t2rd_sim.arm import Arm, one_for_each_joint
from t2rd_sim.ik import IkSolver

_WORKSPACE_SCALES = (0.9, 1.2, 0.8, 0.7, 1.5, 0.55, 0.45, 0.35)  # tried for a suggestion
# The search takes half a second, and a worker builds many cells with one arm.
_FOUND: WeakKeyDictionary[Arm, dict[Any, tuple[np.ndarray, float]]] = WeakKeyDictionary()


def hold_posture(
    ik: IkSolver, arm: Arm, scene: Scene, start_m: np.ndarray, workspace_m: np.ndarray
) -> None:
    """`workspace_m` is a box's low and high corner."""
    given_rad, ready_rad = scene.start_joints_rad, arm.ready_pose_rad
    # Our own arm is known to reach all of our own workspace.
    if ready_rad and all(name.startswith(("camera", "gripper")) for name in scene.given):
        ik.hold(np.array(ready_rad), yaw_rad=0.0)
        return
    guess = given_rad or ready_rad
    guess_rad = one_for_each_joint(arm, guess) if guess else None
    found = _FOUND.setdefault(arm, {})
    question = (guess, scene.table_height_m, *ik.tool_in_hand_m, *start_m, *workspace_m.flat)
    if question in found:
        ik.hold(*found[question])
        return
    if not (missed_m := ik.find_start(start_m, workspace_m, guess_rad)):
        found[question] = (ik.ready_pose_rad, ik.yaw_rad)
        return
    places = ", ".join(dict.fromkeys(f"({x:.2f}, {y:.2f}) m" for x, y, _ in missed_m))
    remedy = "change workspace_min_xy_m and workspace_max_xy_m in a --scene file"
    for scale in _WORKSPACE_SCALES:
        box_m = (workspace_m * (scale, scale, 1)).round(2)
        if not ik.find_start(start_m * (scale, scale, 1), box_m, guess_rad):
            remedy += ", say to {} and {}".format(*box_m[:, :2].tolist())
            break
    else:
        remedy += f", or its {'start_joints_rad' if given_rad else 'table_height_m'}"
    raise InputError(f"with its tool pointing down, the {arm.name} cannot reach {places}; {remedy}")
