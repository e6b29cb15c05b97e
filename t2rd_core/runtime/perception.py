"""From a camera's frames to wished velocities, in the same way for the node and for replay."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from t2rd_core.errors import InputError
from t2rd_core.runtime.encodings import BadFrame
from t2rd_core.runtime.images import FrameStack, prepare_image
from t2rd_core.runtime.lens import FOV_SLACK_DEG, Lens, narrow_lens_report, rectify
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.runtime.safety import IMAGE_TIMEOUT_S


def robot_of(policy: Policy) -> RobotSpec:
    if policy.info.robot is None:
        raise InputError(
            f"{policy.path} was trained on {policy.info.env_id}, which has no arm to drive; "
            "use a reach or peg policy"
        )
    return policy.info.robot


class Pacer:
    """Picks the first frame of each control period, so that the policy runs at its trained rate.

    The frame is acted on as it arrives; a timer would first let it age.
    """

    def __init__(self, control_rate_hz: float) -> None:
        self._period_s = 1 / control_rate_hz
        self._due_s: float | None = None
        self.periods = 0
        self.periods_without_frame = 0

    def accepts(self, arrival_s: float) -> bool:
        if self._due_s is not None and arrival_s < self._due_s:
            return False
        late_s = self._period_s if self._due_s is None else arrival_s - self._due_s
        missed = 0 if self._due_s is None else int(late_s / self._period_s)
        self.periods += 1 + missed
        self.periods_without_frame += missed
        # Periods begin between frames, so that jitter cannot put two in one and none in the next.
        self._due_s = arrival_s + max(self._period_s - late_s, 0.55 * self._period_s)
        return True


@dataclass(frozen=True)
class Decision:
    image: np.ndarray  # what the policy saw: uint8 RGB, its newest frame
    velocity_m_s: np.ndarray
    keypoints: np.ndarray | None = None  # both as in `PolicyOutput`
    confidence: np.ndarray | None = None


class Perception:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.robot = robot_of(policy)
        self.lens: Lens | None = None
        self._stack = FrameStack(policy.frames)
        self._previous_s = -np.inf

    def lens_warning(self) -> str | None:
        if self.lens is None:
            return None
        narrow = narrow_lens_report(self.lens, self.robot.camera_fov_deg, FOV_SLACK_DEG)
        return "; and ".join(filter(None, (narrow, self.lens.doubt))) or None

    def view(self, rgb: np.ndarray) -> np.ndarray:
        """The picture as the policy was trained to see it."""
        size_px = self.policy.image_size_px
        if (lens := self.lens) is not None:
            try:
                rgb = rectify(rgb, lens, self.robot.camera_fov_deg, size_px)
            except InputError as error:
                raise BadFrame(str(error)) from error
        return prepare_image(rgb, size_px)

    def decide(
        self, rgb: np.ndarray, time_s: float, tool_position_m: np.ndarray | None = None
    ) -> Decision:
        image = self.view(rgb)
        if time_s - self._previous_s > IMAGE_TIMEOUT_S:
            self._stack.clear()  # frames from before a gap would look like a jump
        self._previous_s = time_s
        action, keypoints, confidence = self.policy.observe(
            self._stack.push(image), tool_position_m
        )
        # Scaling clips, which would pass an infinite action off as full speed.
        action = np.where(np.isfinite(action), action, np.nan)
        return Decision(image, self.robot.velocity_m_s(action), keypoints, confidence)


class FreezeTimer:
    """Tells how long a camera has sent the very same picture. A live sensor has noise."""

    def __init__(self) -> None:
        self._picture = np.empty(0)
        self._since_s = 0.0

    def unchanged_for_s(self, rgb: np.ndarray, time_s: float) -> float:
        # A few rows nearly always differ, which saves comparing the rest.
        same = all(np.array_equal(rgb[::every], self._picture[::every]) for every in (64, 1))
        if not same:
            self._picture, self._since_s = rgb, time_s
        return time_s - self._since_s
