"""Which keypoints a picture shows, by the depths of its last rendering."""

from __future__ import annotations

import numpy as np

from t2rd_core.runtime.robot import TOOL_KEYPOINTS
from t2rd_sim.cell.cell import Cell
from t2rd_sim.randomisation.randomiser import GoalShape
from t2rd_sim.rendering.camera import Camera
from t2rd_sim.tasks import PoseTask

UNSURE = 0.5  # in `in_view`: too little shows to call it seen, and too much to call it missing
_INSIDE_HAND_M, _UNDER_SURFACE_M = 0.1, 0.012
_RING = np.array([(np.cos(turn), np.sin(turn), 0.0) for turn in np.arange(8) * np.pi / 4])


def goal_shape(cell: Cell) -> GoalShape:
    top_m = max(z for _, _, z in cell.task.goal_keypoints_m.values())
    return GoalShape(cell.robot.goal_rgb, cell.task.goal_width_m, max(top_m, 0.002))


def in_view(cell: Cell, camera: Camera) -> np.ndarray:
    """For each keypoint, whether the camera's last picture shows the thing that it belongs to."""
    tool_m, goal = np.array(list(cell.tool_keypoints_m().values())), goal_shape(cell)
    tool_m = np.vstack([tool_m, tool_m.mean(0), (tool_m[0] + tool_m.mean(0)) / 2])
    ring_m = cell.goal_position_m + (0, 0, goal.top_m) + 0.4 * goal.width_m * _RING
    slack_m = np.repeat([_INSIDE_HAND_M, _UNDER_SURFACE_M], [len(tool_m), len(ring_m)])
    seen = camera.in_sight(np.vstack([tool_m, ring_m]), slack_m)
    shares = seen[: len(tool_m)].mean(), seen[len(tool_m) :].mean()
    verdicts = [_verdict(share) for share in shares]
    if isinstance(cell.task, PoseTask):
        verdicts[1:] = _others_in_view(cell, cell.task, camera, second=False)
        return np.repeat(verdicts, keypoint_counts(cell, second=False)).astype(np.float32)
    counts = TOOL_KEYPOINTS, len(cell.robot.keypoint_names) - TOOL_KEYPOINTS
    return np.repeat(verdicts, counts).astype(np.float32)


def wrist_labels(cell: Cell, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """The keypoints and `in_view` of the last picture, which the second camera took."""
    assert isinstance(cell.task, PoseTask)
    verdicts = [1.0, *_others_in_view(cell, cell.task, camera, second=True)]
    keypoints = camera.project(cell.task.wrist_keypoints_m(cell), second=True)
    shown = np.repeat(verdicts, keypoint_counts(cell, second=True))
    return keypoints.astype(np.float32), shown.astype(np.float32)


def _verdict(share: float) -> float:
    return 1.0 if share > 0.35 else UNSURE if share else 0.0


def _others_in_view(cell: Cell, task: PoseTask, camera: Camera, second: bool) -> list[float]:
    """Of each thing but the tool."""
    rings_m = [
        placement.position_m + 0.8 * min(thing.half_size_m) * _RING
        for thing, placement in zip(task.things[1:], task.placements(cell)[1:], strict=True)
    ]
    seen = camera.in_sight(np.vstack(rings_m), np.array(_UNDER_SURFACE_M), second)
    return [_verdict(share) for share in seen.reshape(len(rings_m), -1).mean(1)]


def keypoint_counts(cell: Cell, second: bool) -> list[int]:
    """How many keypoints each thing has."""
    if second:
        return [len(thing.points_m) for thing in cell.task.things]
    return [TOOL_KEYPOINTS] + [1] * (len(cell.task.things) - 1)
