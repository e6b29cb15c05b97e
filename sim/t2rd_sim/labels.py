"""What a training environment tells the learner beyond the state and the keypoints."""

from __future__ import annotations

from collections.abc import Callable, Collection

import numpy as np

from t2rd_core.errors import InputError
from t2rd_core.runtime.spec import TOOL_POSITION, UNKNOWN_POSITION_M
from t2rd_sim.cell.cell import Cell
from t2rd_sim.datasets.free_poses import PoseSampler
from t2rd_sim.randomisation.appearance import CameraError
from t2rd_sim.randomisation.randomiser import Randomiser
from t2rd_sim.rendering.camera import Camera, pinhole_with
from t2rd_sim.rendering.visibility import in_view, wrist_labels
from t2rd_sim.tasks import PoseTask

LABELS = (
    "in_view",
    "pose",
    "keypoint_shifts",
    "goal_shifts",
    "expert_action",
    "wrist",
    TOOL_POSITION,
)
_NO_ARM_SHARE = 0.35
JUST_OUTSIDE = 1.2  # where a keypoint that is further out of the image is taught to be
_OTHER_CAMERAS, _OTHER_GOALS = 4, 8


class Labeller:
    """Gives those of `LABELS` that are `wanted`:

    - `in_view`: whether the camera's last image shows each keypoint's tool or goal.
    - `pose_image`, `pose_keypoints`, `pose_in_view`: an image that belongs to no episode.
    - `keypoint_shifts`: how the keypoints would move if the camera had other errors. An episode has
      one camera pose, and a run too few episodes to cover all that it may be.
    - `goal_shifts`: those shifts also carry goal and tool together to other places of the goal.
    - `expert_action`: what the task's script would do.
    - `wrist`: `wrist_keypoints` and `wrist_in_view` of a `PoseTask`. A pose then has those, and
      its readings and expert's action too.
    - `tool_position`: by the joints. It is unknown in some episodes, as it is without an arm.
    """

    def __init__(
        self,
        wanted: Collection[str],
        cell: Cell,
        camera: Camera,
        randomiser: Randomiser,
        make_sampler: Callable[[], PoseSampler],
    ) -> None:
        if unknown := set(wanted) - set(LABELS):
            raise InputError(f"unknown label {unknown.pop()!r}; choose from {', '.join(LABELS)}")
        if "wrist" in wanted and not isinstance(cell.task, PoseTask):
            raise InputError(
                f"dagger needs a PoseTask, such as insert or pick, and {cell.robot.task} is none"
            )
        self._wanted, self._cell, self._camera, self._randomiser = wanted, cell, camera, randomiser
        self._sampler = make_sampler() if "pose" in wanted else None
        self._has_arm = True

    def begin(self, rng: np.random.Generator) -> None:
        """Call it when an episode starts."""
        self._has_arm = TOOL_POSITION in self._wanted and rng.random() >= _NO_ARM_SHARE

    def labels(self, keypoints: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        labels = {}
        if TOOL_POSITION in self._wanted:
            tool_m = self._cell.reported_tool_m if self._has_arm else UNKNOWN_POSITION_M
            labels[TOOL_POSITION] = np.array(tool_m, np.float32)
        if "in_view" in self._wanted:
            labels["in_view"] = in_view(self._cell, self._camera)
        if "keypoint_shifts" in self._wanted:
            others = [self._seen_otherwise(points_m, rng) for points_m in self._landmarks_m(rng)]
            labels["keypoint_shifts"] = np.array(others, np.float32) - keypoints
        if "expert_action" in self._wanted:
            labels["expert_action"] = np.asarray(self._cell.task.expert(self._cell), np.float32)
        if self._sampler:
            pose = self._sampler.sample(rng)
            labels |= {f"pose_{name}": value for name, value in pose._asdict().items()}
            if "wrist" in self._wanted:
                pose = self._sampler.from_wrist(rng)
                labels |= {f"pose_wrist_{name}": value for name, value in pose._asdict().items()}
                labels |= {f"pose_{name}": value for name, value in self._sampler.lesson().items()}
        return labels

    def of_wrist(self) -> dict[str, np.ndarray]:
        """Call it when the second camera has just taken its image."""
        if "wrist" not in self._wanted:
            return {}
        keypoints, shown = wrist_labels(self._cell, self._camera)
        return {"wrist_keypoints": keypoints, "wrist_in_view": shown}

    def close(self) -> None:
        if self._sampler:
            self._sampler.close()

    def _landmarks_m(self, rng: np.random.Generator) -> np.ndarray:
        """[N, K, 3], for as many other cameras."""
        cell = self._cell
        if "goal_shifts" not in self._wanted or cell.scene.camera_on_wrist:
            return np.tile(cell.landmarks_m(), (_OTHER_CAMERAS, 1, 1))
        moves_m = np.zeros((_OTHER_GOALS, 1, 3))
        (least_m, most_m), margin_m = np.array(cell.scene.goal_xy_m), cell.task.goal_margin_m
        places_m = rng.uniform(least_m - margin_m, most_m + margin_m, (_OTHER_GOALS, 2))
        moves_m[:, 0, :2] = places_m - cell.goal_position_m[:2]
        return cell.landmarks_m() + moves_m

    def _seen_otherwise(self, points_m: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        places = pinhole_with(self._cell, self._randomiser.camera(CameraError(), rng)).project(
            points_m
        )
        return places.clip(-JUST_OUTSIDE, JUST_OUTSIDE)
