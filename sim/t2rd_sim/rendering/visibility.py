"""Which keypoints an image shows, by the depths of its last rendering."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from t2rd_core.runtime.robot import TOOL_KEYPOINTS
from t2rd_core.runtime.spec import IMAGE, WRIST_IMAGE
from t2rd_sim.cell.cell import Cell
from t2rd_sim.randomisation.randomiser import GoalShape
from t2rd_sim.rendering.camera import Camera
from t2rd_sim.tasks import PoseTask

UNSURE = 0.5  # in `in_view`: too little shows to call it seen, and too much to call it missing
NOT_TAUGHT = -1  # in `in_view`: the detector may say what it likes
ONE_OF_SEVERAL = 2  # in `in_view`: to find another of its kind is no mistake
_INSIDE_HAND_M, _UNDER_SURFACE_M = 0.1, 0.012
_THINNEST_M = 0.002
_RING = np.array([(np.cos(turn), np.sin(turn), 0.0) for turn in np.arange(8) * np.pi / 4])


def goal_shape(cell: Cell) -> GoalShape:
    top_m = max(z for _, _, z in cell.task.goal_keypoints_m.values())
    return GoalShape(cell.robot.goal_rgb, cell.task.goal_width_m, max(top_m, _THINNEST_M))


def in_view(cell: Cell, camera: Camera) -> np.ndarray:
    """For each keypoint, whether the first camera's last image shows the thing that it is of."""
    tool_m = np.array(list(cell.tool_keypoints_m().values()))
    tool_m = np.vstack([tool_m, tool_m.mean(0), (tool_m[0] + tool_m.mean(0)) / 2])
    of_tool = _label(camera.in_sight(tool_m, np.array(_INSIDE_HAND_M)).mean())
    shown = np.array([of_tool, *_others_in_view(cell, camera, IMAGE)], np.float32)
    return _as_the_task_counts(cell, shown[things_of(cell, IMAGE)], IMAGE)


def wrist_labels(cell: Cell, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """The keypoints and `in_view` of the last image, which the wrist camera took."""
    assert isinstance(cell.task, PoseTask)
    keypoints = camera.pinhole(WRIST_IMAGE).project(cell.task.wrist_keypoints_m(cell))
    shown = np.array([1.0, *_others_in_view(cell, camera, WRIST_IMAGE)], np.float32)
    shown = _as_the_task_counts(cell, shown[things_of(cell, WRIST_IMAGE)], WRIST_IMAGE)
    return keypoints.astype(np.float32), shown


def things_of(cell: Cell, camera: str) -> list[int]:
    """The thing that each keypoint of this camera is of. One that no thing lists is the goal's."""
    things = list(enumerate(cell.robot.things))
    if camera != IMAGE:
        return [index for index, thing in things for _ in thing.points_m]
    owners = {name: index for index, thing in things for name in thing.keypoint_names}
    others = cell.robot.keypoint_names[TOOL_KEYPOINTS:]
    return [0] * TOOL_KEYPOINTS + [owners.get(name, 1) for name in others]


def _as_the_task_counts(cell: Cell, shown: np.ndarray, camera: str) -> np.ndarray:
    things, counts = cell.robot.things, cell.task.visibilities(cell)
    names = [things[index].name for index in things_of(cell, camera)]
    if camera != IMAGE and things[1].holds_several:
        first = names.index(things[1].name)
        names[first + 1 : first + 3] = "spot", "contents"
    factors = np.array([counts.get(name, 1) for name in names], np.float32)
    return np.where(shown == 1, factors, shown * factors.clip(max=1))


def _label(share: float) -> float:
    return 1.0 if share > 0.35 else UNSURE if share else 0.0


def _others_in_view(cell: Cell, camera: Camera, name: str) -> list[float]:
    """Of each thing but the tool."""
    things = cell.robot.things[1:]
    raised_m = [(0, 0, max(0, _THINNEST_M - thing.height_m)) for thing in things]
    tops_m = np.add(cell.task.centres_m(cell), raised_m)
    radii_m = [min(thing.half_size_m) for thing in things]
    shown, spares_m = top_in_view(camera, tops_m, radii_m, name), cell.task.spares_m()
    if spares_m and any(top_in_view(camera, spares_m, radii_m[-1:] * len(spares_m), name)):
        # To call a spare "no object" would teach the detector to doubt every real one.
        shown[-1] = ONE_OF_SEVERAL if shown[-1] == 1 else NOT_TAUGHT
    return shown


def top_in_view(camera: Camera, tops_m: ArrayLike, radii_m: ArrayLike, name: str) -> list[float]:
    """For [N, 3] centres of level tops, by a ring of points on each."""
    rings_m = np.asarray(tops_m)[:, None] + 0.8 * np.asarray(radii_m)[:, None, None] * _RING
    seen = camera.in_sight(np.vstack(rings_m), np.array(_UNDER_SURFACE_M), name)
    return [_label(share) for share in seen.reshape(len(rings_m), -1).mean(1)]
