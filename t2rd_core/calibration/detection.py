"""Run a policy's detector on windows of a camera's images, and give its keypoints as rays.

A window is the image of an ideal camera that stands where the real one does, so the detector gets
its trained scale and a level horizon from any lens.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from t2rd_core.calibration.samples import Shot
from t2rd_core.cameras.perception import robot_of
from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.images import prepare_image
from t2rd_core.runtime.lens import Lens, rectify
from t2rd_core.runtime.policy import Policy, PolicyOutput
from t2rd_core.runtime.spec import IMAGE, IN_VIEW, TOOL_POSITION, WRIST_IMAGE

TOOL, GOAL = 0, 1
_INSIDE = 0.95  # of a window; nearer its edge, a keypoint is a guess


class Sightings(NamedTuple):
    times_s: np.ndarray  # [N]
    rays: np.ndarray  # [N, K, 2]: x and y in the real camera's optical frame, at a depth of 1


def window(turn: np.ndarray, half_view: float) -> Pinhole:
    """In the real camera's optical frame."""
    return Pinhole(Pose(np.zeros(3), turn), math.degrees(2 * math.atan(half_view)))


def turned(pan_rad: float = 0.0, tilt_rad: float = 0.0, roll_rad: float = 0.0) -> np.ndarray:
    aimed = Pose(np.zeros(3), np.eye(3)).moved(np.array([0, 0, 0, 0, 0, roll_rad]))
    return aimed.moved(np.array([0, 0, 0, tilt_rad, pan_rad, 0])).rotation


class Detector:
    """A policy with two cameras has one confidence for both, so the other camera is faked.

    The tool counts if both show it, and the other gets the file's own image of a start. The goal
    counts if either shows it, and the other gets a blank image.
    """

    def __init__(self, policy: Policy) -> None:
        self.policy, self.robot, case = policy, robot_of(policy), policy.info.known_case
        self._stored = case.others(policy.spec) | {IMAGE: case.image(policy.image_shape)}
        self._stored[TOOL_POSITION] = np.array(case.tool_position_m or (0.0, 0.0, 0.0))
        images = (item.name for item in policy.spec.inputs if item.is_image)
        self._blank = self._stored | {name: 0 * self._stored[name] + 127 for name in images}
        self.has_wrist = False  # with keypoints of its own
        if (blank := self._blank.get(WRIST_IMAGE)) is not None:
            self.has_wrist = self.look(WRIST_IMAGE, blank[..., -3:], GOAL)[0] is not None

    def see(self, camera: str, image: np.ndarray, thing: int) -> PolicyOutput:
        inputs = self._blank if thing == GOAL else self._stored
        inputs = inputs | {camera: np.tile(image, self.policy.frames)}
        return self.policy.observe(inputs.pop(IMAGE), inputs.pop(TOOL_POSITION), **inputs)

    def look(self, camera: str, image: np.ndarray, thing: int) -> tuple[np.ndarray | None, float]:
        """The keypoints in one camera's square image, and the confidence of the tool or goal."""
        seen = self.see(camera, image, thing)
        assert seen.confidence is not None
        of_goal = (
            seen.confidence[1] if seen.offset_confidence is None else seen.offset_confidence[0]
        )
        keypoints = seen.keypoints if camera == IMAGE else seen.wrist_keypoints
        return keypoints, float(of_goal if thing == GOAL else seen.confidence[0])

    def sight(
        self,
        camera: str,
        lens: Lens,
        shots: Sequence[Shot],
        windows: Pinhole | Callable[[Shot], Iterable[Pinhole]],
        thing: int,
        keypoints: Sequence[int],
    ) -> Sightings:
        """Each shot gives the median of its windows. The first of `keypoints` must be in view."""
        size_px, found = self.policy.image_size_px, {}
        for shot in shots:
            every = []
            for view in [windows] if isinstance(windows, Pinhole) else windows(shot):
                image = rectify(shot.rgb, lens, view.fov_deg, size_px, view.pose.rotation)
                places, confidence = self.look(camera, prepare_image(image, size_px), thing)
                if places is None or not (confidence >= IN_VIEW and np.isfinite(places).all()):
                    continue
                rays = view.rays(places[list(keypoints)].astype(float))
                rays = rays[:, :2] / rays[:, 2:]
                if np.abs(places[keypoints[0]]).max() < _INSIDE and lens.shows(rays[0]):
                    every.append(rays)
            if every:
                found[shot.time_s] = np.median(every, axis=0)
        return Sightings(np.array([*found]), np.reshape([*found.values()], (-1, len(keypoints), 2)))
