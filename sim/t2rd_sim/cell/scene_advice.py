"""The changes to a scene that let an arm work in it, tried out before they are suggested."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice, product
from typing import Any

import numpy as np

from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.runtime.spec import IMAGE
from t2rd_core.settings.scene import Scene
from t2rd_sim.cell import mounts
from t2rd_sim.cell.ik import IkSolver
from t2rd_sim.cell.workspace import Box, Reachable

_LEAST_SIDE_M, _LEAST_DESIRED_M = 0.06, 0.1
_BOXES_TRIED, _SHRINKING = 3, (1.0, 0.9, 0.75)
_TURN_COST = 0.25  # the share of a box's size that a quarter turn from the desired side is worth
_MOUNTING_COST_PER_M = 1.0
_INNER_BOXES = ("goal_min_xy_m", "goal_max_xy_m", "start_min_xy_m", "start_max_xy_m")
_CAMERA_DISTANCES_M = np.arange(0.3, 1.5, 0.05)
_IN_VIEW = 0.95  # of the way to the image's edge


def suggest_scene(
    ik: IkSolver,
    scene: Scene,
    start_height_m: float,
    heights_m: np.ndarray,
    guess_rad: np.ndarray | None,
) -> dict[str, Any] | None:
    """Keys and their new values, with None for a key to leave out. It leaves `ik` anywhere."""
    for table_m, box in _candidates(Reachable(ik, heights_m, guess_rad), scene):
        ik.set_table_height(table_m)
        for share in _SHRINKING:
            middle_m = box.corners_m.mean(0)
            low_cm, high_cm = (100 * (middle_m + share * (box.corners_m - middle_m))).round(1)
            corners_m = np.array([np.ceil(low_cm), np.floor(high_cm)]) / 100 + 0.0
            if np.ptp(corners_m, axis=0).min() < _LEAST_SIDE_M - 1e-6:
                break
            low, high = corners_m.tolist()
            changes: dict[str, Any] = {"workspace_min_xy_m": low, "workspace_max_xy_m": high}
            changes |= {key: None for key in _INNER_BOXES if key in scene.given}
            if table_m != scene.table_height_m:
                changes["table_height_m"] = table_m + 0.0
            changed = scene.model_copy(update=changes)
            start_m = np.append(np.mean(changed.start_xy_m, axis=0), start_height_m)
            if not ik.find_start(start_m, np.column_stack([corners_m, heights_m]), guess_rad):
                return changes | _camera_for(changed, box.heading, heights_m[1])
    return None


def _candidates(reachable: Reachable, scene: Scene) -> Iterator[tuple[float, Box]]:
    """Table heights and boxes, best first. The table stays as it is if it can."""
    desired_m = np.array([scene.workspace_min_xy_m, scene.workspace_max_xy_m])
    towards = desired_m.mean(0) - reachable.pivot_m
    is_chosen = any(key.startswith("workspace") for key in scene.given)
    if reachable.facing is not None and not is_chosen:
        towards = reachable.facing
    towards = towards / max(np.linalg.norm(towards), 1e-9)
    sides_m = np.maximum(np.ptp(desired_m, axis=0), _LEAST_DESIRED_M)
    most_m = sides_m[::-1] if is_chosen and abs(towards[1]) > abs(towards[0]) else sides_m

    def worth(found: tuple[float, Box]) -> float:
        table_m, (corners_m, heading) = found
        size_m = np.sqrt(np.ptp(corners_m, axis=0).prod())
        mounting = _MOUNTING_COST_PER_M * abs(table_m - scene.table_height_m)
        return size_m * (1 - _TURN_COST * (1 - heading @ towards)) / (1 + mounting)

    for tables_m in ([scene.table_height_m], reachable.table_heights_m()):
        found = [
            (table_m, box)
            for table_m in tables_m
            for box in reachable.boxes(table_m, most_m)
            if np.ptp(box.corners_m, axis=0).min() > _LEAST_SIDE_M
        ]
        yield from islice(sorted(found, key=worth, reverse=True), _BOXES_TRIED)


def _camera_for(scene: Scene, heading: np.ndarray, top_m: float) -> dict[str, Any]:
    """A place for it, if the default one is inside the arm or too near to see a raised tool."""
    if scene.camera_position_m or scene.camera_on_wrist:
        return {}
    if heading[0] >= 0 and _sees_all(scene, top_m):
        return {}
    middle_m = np.mean([scene.workspace_min_xy_m, scene.workspace_max_xy_m], axis=0)
    for distance_m in _CAMERA_DISTANCES_M:
        place_m = np.append(middle_m + distance_m * heading, scene.table_height_m + distance_m)
        changes = {"camera_position_m": (place_m.round(2) + 0.0).tolist()}
        if _sees_all(scene.model_copy(update=changes), top_m):
            return changes
    return {}


def _sees_all(scene: Scene, top_m: float) -> bool:
    goals_m = product(*zip(*scene.goal_xy_m, strict=True), [0.0])
    starts_m = product(*zip(*scene.start_xy_m, strict=True), [0.0, top_m])
    camera = Pinhole(mounts.on_stand(scene), mounts.fov_deg(scene.cameras[IMAGE]))
    return bool(np.abs(camera.project([*goals_m, *starts_m])).max() < _IN_VIEW)
