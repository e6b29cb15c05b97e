"""Chooses the posture in which an arm works, or says what workspace it could reach."""

from __future__ import annotations

from itertools import product
from math import degrees, radians
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from t2rd_core.errors import InputError
from t2rd_core.settings.scene import Scene
from t2rd_sim.arms.arm import Arm, one_for_each_joint
from t2rd_sim.cell.ik import IkSolver
from t2rd_sim.cell.scene_advice import suggest_scene

# The search takes half a second, and a worker builds many cells with one arm.
_FOUND: WeakKeyDictionary[Arm, dict[Any, tuple[np.ndarray, float]]] = WeakKeyDictionary()


def hold_posture(
    ik: IkSolver, arm: Arm, scene: Scene, start_m: np.ndarray, workspace_m: np.ndarray
) -> None:
    """`workspace_m` is a box's low and high corner."""
    given_rad, ready_rad = scene.start_joints_rad, arm.ready_pose_rad
    is_usual = all(name.startswith(("camera", "gripper")) for name in scene.given)
    if ready_rad and is_usual and not arm.source:  # the Panda is known to reach all of that
        ik.hold(np.array(ready_rad), yaw_rad=0.0)
        return
    guess = given_rad or ready_rad
    guess_rad = one_for_each_joint(arm, guess) if guess else None
    found = _FOUND.setdefault(arm, {})
    places_m = (scene.table_height_m, *ik.tool_in_hand_m, *start_m, *workspace_m.flat)
    question = (guess, ik.start_yaws_rad, places_m)
    if question in found:
        ik.hold(*found[question])
        return
    if not (missed_m := ik.find_start(start_m, workspace_m, guess_rad)):
        found[question] = (ik.ready_pose_rad, ik.yaw_rad)
        return
    places = ", ".join(dict.fromkeys(f"({x:.2f}, {y:.2f}) m" for x, y, _ in missed_m))
    problem = f"with its tool pointing down, the {arm.name} cannot reach {places}"
    if arm.warnings:  # a hand of the wrong size puts the tool's tip anywhere
        raise InputError(f"{problem}. {' '.join(arm.warnings)}")
    ready = np.array(ready_rad) if ready_rad else None
    if given_rad and not ik.find_start(start_m, workspace_m, ready):
        pose = (ik.ready_pose_rad.round(2) + 0.0).tolist()
        raise InputError(f"{problem} from start_joints_rad; leave that out, or set it to {pose}")
    changes = suggest_scene(ik, scene, start_m[2], workspace_m[:, 2], guess_rad)
    raise InputError(f"{problem}; {_remedy(scene, changes)}")


def check_turning(ik: IkSolver, arm: Arm, scene: Scene, height_m: float, turn_rad: float) -> None:
    """That the tool, pointing down at this height, can turn either way wherever the goal may be."""
    corners_m = np.array([(*xy_m, height_m) for xy_m in product(*np.transpose(scene.goal_xy_m))])

    def can_turn(rad: float) -> bool:
        return all(ik.can_turn(place_m, way * rad) for place_m in corners_m for way in (1, -1))

    if can_turn(turn_rad):
        return
    wanted_deg = round(degrees(turn_rad))
    less_deg = (deg for deg in range(wanted_deg // 5 * 5, 0, -5) if can_turn(radians(deg)))
    if most_deg := next(less_deg, 0):
        remedy = f"it manages {most_deg}, so set yaw_range_deg to that in a --scene file"
    else:
        remedy = (
            "set yaw_range_deg to 0 in a --scene file, or train reach or peg, which do not turn"
        )
    raise InputError(
        f"with its {len(arm.joint_names)} joints and its tool pointing down, the {arm.name} cannot "
        f"turn the tool by {wanted_deg} degrees either way at each goal; {remedy}"
    )


def _remedy(scene: Scene, changes: dict[str, Any] | None) -> str:
    if changes is None:
        suspects = "its start_joints_rad" if scene.start_joints_rad else "the joints' limits"
        return f"no other workspace was found either, so check --tool-frame and {suspects}"
    low, high = changes.pop("workspace_min_xy_m"), changes.pop("workspace_max_xy_m")
    steps = [f"set {key}: {value}" for key, value in changes.items() if value is not None]
    if gone := [key for key, value in changes.items() if value is None]:
        steps.append(f"leave out {', '.join(gone)}")
    first = f"in a --scene file, {', '.join(steps)}, then " if steps else "in a --scene file, "
    if "table_height_m" in changes:
        higher_m = scene.table_height_m - changes["table_height_m"]
        first = f"mount it {abs(higher_m):.2f} m {'higher' if higher_m > 0 else 'lower'}: {first}"
    return f"{first}change workspace_min_xy_m and workspace_max_xy_m, say to {low} and {high}"
