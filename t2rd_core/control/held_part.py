"""What the wrist camera shows of a held part: how deep it is in its fixture, and whether it slid.

The joints cannot tell either, since they know neither the real table nor the real part.
"""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

from t2rd_core.runtime.parts import Thing
from t2rd_core.runtime.robot import RobotSpec

_IN_THE_OPEN_M = 0.012  # above the rim, from where the part's end is in full view
# Apparent size gives the distance to the part's end whatever the camera's mount, but a detector
# leans towards the trained size. The line of sight does not, but needs the trained mount.
_SHARE_OF_SIZE = 0.85
_KEPT_FRAMES, _LASTING_FRAMES = 100, 3
_FRAMES_OF_A_SIZE = 8  # from higher up, a detector misjudges the part's end by millimetres
_END_SHIFT_M = 0.006  # across the line of sight

# The grip is watched along a strip of the image that runs up the part's axis.
_STRIP_STEP_M, _STRIP_HALF_WIDTH_M, _ABOVE_FINGERTIPS_M = 0.001, 0.003, 0.04
_COMPARED_ABOVE_M, _SAME_YAW_RAD = (0.002, 0.02), 0.1  # of earlier frames; light changes with yaw
_DARK_LEVELS = 20.0  # keeps noise in dark pixels from making an edge
# Steps in the logarithm of a colour. Where an edge has slid away, a flat face takes its place.
_EDGE, _FLAT = 0.2, 0.07
_STEADY_FRAMES, _MOST_STEPS_SLID = 5, 12


class _Frame(NamedTuple):
    height_m: float  # of the tool, by the joints
    yaw_rad: float
    edges: np.ndarray


class HeldPart:
    """Lengths are along the base's axes, from the wrist camera, with the tool at a yaw of zero."""

    def __init__(self, robot: RobotSpec) -> None:
        assert robot.wrist_camera is not None
        self._wrist = wrist = robot.wrist_camera.pinhole
        self._part, self._fixture = robot.things[:2]
        self._height_tolerance_m = robot.height_tolerance_m
        self._trained_end_m = robot.start_position_m - wrist.pose.position_m
        self._trained_end = wrist.project(robot.start_position_m)
        covered_m = self._fixture.height_m - robot.workspace_min_m[2]  # by the rim, at the most
        heights_m = np.arange(covered_m, robot.held_length_m + _ABOVE_FINGERTIPS_M, _STRIP_STEP_M)
        across_m = np.cross(self._trained_end_m, (0, 0, 1))
        across_m *= _STRIP_HALF_WIDTH_M / max(math.hypot(*across_m), 1e-9)
        strip_m = np.outer(heights_m, (0, 0, 1))[:, None] + np.linspace(-across_m, across_m, 5)
        self._strip = wrist.project(robot.start_position_m + strip_m)
        self._ends: deque[np.ndarray] = deque(maxlen=_FRAMES_OF_A_SIZE)  # keypoints, from the open
        self._rims_m: deque[float] = deque(maxlen=_FRAMES_OF_A_SIZE)
        self._frames: deque[_Frame] = deque(maxlen=_KEPT_FRAMES)
        self._first_end: np.ndarray | None = None
        self._height_m, self._suspect_frames = math.inf, 0
        self.has_slid = False
        self.depth_m: float | None = None  # of the end below the rim, once it was seen in the open

    def begin(self) -> None:
        """A part that is in the open may be a new one. In the fixture it is the same one."""
        if self._is_in_the_open:
            self.forget()

    def forget(self) -> None:
        for seen in (self._ends, self._rims_m, self._frames):
            seen.clear()
        self._first_end, self._suspect_frames, self.has_slid = None, 0, False
        self.depth_m = None

    def note(
        self, image: np.ndarray, keypoints: np.ndarray, height_m: float, yaw_rad: float
    ) -> None:
        """Of a frame in which the policy sees both the part and the fixture."""
        end, fixture = np.split(keypoints, [len(self._part.points_m)])
        self._height_m = height_m
        if self._is_in_the_open:
            self._ends.append(end)
        self._rims_m.append(height_m - self._below_camera_m(self._fixture, fixture))
        self.depth_m = self._seen_depth_m() if self._ends else None
        if self._first_end is None:
            if len(self._ends) < _LASTING_FRAMES and self._is_in_the_open:
                return
            self._first_end = np.median(self._ends or [end], axis=0)
        frame = _Frame(height_m, yaw_rad, self._edges(image, self._first_end[0]))
        is_suspect = self._has_shifted(end, self._first_end) or self._has_lost_an_edge(frame)
        self._suspect_frames = (self._suspect_frames + 1) * is_suspect
        self.has_slid |= self._suspect_frames >= _LASTING_FRAMES
        if not (self._frames and abs(self._frames[-1].height_m - height_m) < _STRIP_STEP_M / 2):
            self._frames.append(frame)

    def _has_shifted(self, end: np.ndarray, first_end: np.ndarray) -> bool:
        """Over the hole, a detector takes a part that is much too short for a longer one."""
        shift = np.median(end - first_end, axis=0)
        up = self._strip[-1].mean(axis=0) - self._trained_end
        if shift @ up < 0 < (end[0] - self._trained_end) @ up:
            return False
        shift_m = math.hypot(*shift) * self._wrist.half_view * math.hypot(*self._trained_end_m)
        return shift_m > _END_SHIFT_M

    def _seen_depth_m(self) -> float:
        end = np.median(self._ends, axis=0)
        below_m = math.hypot(*self._trained_end_m[:2]) / math.hypot(*self._wrist.slopes(end)[0])
        if self._part.has_corners:
            below_m += _SHARE_OF_SIZE * (self._below_camera_m(self._part, end) - below_m)
        return below_m - (self._height_m - float(np.median(self._rims_m)))

    @property
    def _is_in_the_open(self) -> bool:
        """The images decide only near the rim. From far above, the fixture may be out of view."""
        spare_m = self._height_m - self._fixture.height_m - _IN_THE_OPEN_M
        if not self._ends or spare_m > self._height_tolerance_m:
            return spare_m > 0
        return self._seen_depth_m() < -_IN_THE_OPEN_M

    def _below_camera_m(self, thing: Thing, keypoints: np.ndarray) -> float:
        """From its width along y. The camera sees the other side at a slant, and less exactly."""
        corners = self._wrist.slopes(keypoints)[1:]
        width = (math.dist(corners[0], corners[3]) + math.dist(corners[1], corners[2])) / 2
        return 2 * thing.half_size_m[1] / max(width, 1e-3)

    def _edges(self, image: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Their strength at each height on the strip, such as that of the part's top."""
        places_px = ((self._strip + end - self._trained_end + 1) * len(image) - 1) / 2
        levels = np.log(image.astype(np.float32) + _DARK_LEVELS)
        strip = cv2.remap(
            levels, places_px.astype(np.float32), None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
        ).mean(axis=1)
        return np.abs(strip[3:] - strip[:-3]).max(axis=1)

    def _has_lost_an_edge(self, frame: _Frame) -> bool:
        """The part is fixed to the camera, so its edges stay put while the background's move."""
        least_m, most_m = _COMPARED_ABOVE_M
        earlier = [one for one in self._frames if least_m < one.height_m - frame.height_m < most_m]
        alike = [one for one in earlier if abs(one.yaw_rad - frame.yaw_rad) < _SAME_YAW_RAD]
        if len(alike) >= _STEADY_FRAMES and _lost_edge(alike, frame) is not None:
            return True
        # While the tool turns, the light can wipe out an edge, but it cannot move one up the part.
        if len(earlier) < _STEADY_FRAMES or (lost := _lost_edge(earlier, frame)) is None:
            return False
        above = slice(lost + 1, lost + _MOST_STEPS_SLID)
        usual = np.median([one.edges[above] for one in earlier], axis=0)
        return bool(((frame.edges[above] > _EDGE) & (usual < _FLAT)).any())


def _lost_edge(earlier: list[_Frame], frame: _Frame) -> int | None:
    """Where on the strip their strongest steady edge lies, if this frame is flat there."""
    steady = np.quantile([one.edges for one in earlier], 0.25, axis=0)
    strongest = int(steady.argmax())
    return strongest if steady[strongest] > _EDGE and frame.edges[strongest] < _FLAT else None
