"""How well a policy file sees in frames that nothing was learned from."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from t2rd_core.adapting.camera_fit import detect
from t2rd_core.adapting.collage import Picks, pick_tables, real_images
from t2rd_core.adapting.labelling import RealFrames, on_motion
from t2rd_core.adapting.twin import GOAL, Layers
from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.spec import IN_VIEW

FOUND_MM = 30.0
_PAINTED = 200


@dataclass(frozen=True)
class Accuracy:
    """A thing is found if the policy is confident of it, and within FOUND_MM."""

    tool_error_mm: float | None  # a median; only joints tell
    tool_found_share: float
    goal_error_mm: float | None
    goal_found_share: float
    # The tool's mean error plus the goal's, with FOUND_MM for each that is not found. A policy
    # steers by the way from one to the other, so this is the figure that ranks two policies.
    total_error_mm: float

    @classmethod
    def of(cls, tool: Detections, goal: Detections) -> Accuracy:
        total_mm = round(tool.capped_mean_mm + goal.capped_mean_mm, 1)
        return cls(tool.median_mm, tool.found_share, goal.median_mm, goal.found_share, total_mm)


@dataclass(frozen=True)
class Detections:
    """Of one thing, in the frames that show it."""

    is_confident: np.ndarray
    errors_mm: np.ndarray | None  # None with no labels, where confidence is all that counts

    @property
    def median_mm(self) -> float | None:
        if self.errors_mm is None or not len(self.errors_mm):
            return None
        return round(float(np.median(self.errors_mm)), 1)

    @property
    def found_share(self) -> float:
        return _mean(self._capped_mm < FOUND_MM)

    @property
    def capped_mean_mm(self) -> float:
        return _mean(self._capped_mm)

    @property
    def _capped_mm(self) -> np.ndarray:
        errors_mm = 0.0 if self.errors_mm is None else self.errors_mm.clip(max=FOUND_MM)
        return np.where(self.is_confident, errors_mm, FOUND_MM)


class HeldOutSet:
    """The tool is judged in the frames as they were recorded, and the goal where it is painted."""

    def __init__(
        self,
        recorded: np.ndarray,
        real: RealFrames,
        tool_m: np.ndarray | None,
        tables: Layers,
        view: Pinhole,
        background: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self._recorded, self._real, self._tool_m, self._view = recorded, real, tool_m, view
        frames = np.arange(_PAINTED) % len(recorded)
        picks = Picks(frames, pick_tables(real.keypoints[frames, 0], tables, rng))
        painted = real_images(real, tables, picks, background, np.zeros(_PAINTED, bool), rng)
        shows = painted.in_view[:, GOAL].min(1) == 1
        self._painted, self._goals = painted.image[shows], painted.keypoints[shows, GOAL]
        # A line of sight is as long as the way down it to the table.
        ahead_m = view.unproject(self._goals.mean(1), np.ones(len(self._goals)))
        height_m = view.pose.position_m[2]
        self._goal_half_width_m = height_m / (height_m - ahead_m[:, 2]) * view.half_view

    def measure(self, policy: Policy) -> Accuracy:
        return Accuracy.of(self._tool(policy), self._goal(policy))

    def _tool(self, policy: Policy) -> Detections:
        keypoints, confidence = detect(policy, self._recorded)
        is_confident = confidence[:, 0] >= IN_VIEW
        if self._tool_m is None:
            return Detections(is_confident & on_motion(keypoints, self._real.cover), None)
        tips = self._real.keypoints[:, 0]
        misses = np.linalg.norm(keypoints[:, 0] - tips, axis=1)
        errors_mm = 1000 * misses * self._view.half_width_m(self._tool_m)
        shows = np.abs(tips).max(1) < 1
        return Detections(is_confident[shows], errors_mm[shows])

    def _goal(self, policy: Policy) -> Detections:
        if not len(self._painted):
            return Detections(np.zeros(0, bool), None)
        keypoints, confidence = detect(policy, self._painted)
        misses = np.linalg.norm(keypoints[:, GOAL] - self._goals, axis=2).mean(1)
        return Detections(confidence[:, 1] >= IN_VIEW, 1000 * misses * self._goal_half_width_m)


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else 0.0
