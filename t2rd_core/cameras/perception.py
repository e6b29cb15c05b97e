"""From a camera's frames to wished velocities, in the same way for the node and for replay."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from t2rd_core.cameras.encodings import BadFrame
from t2rd_core.errors import InputError
from t2rd_core.runtime.images import FrameStack, prepare_image
from t2rd_core.runtime.lens import FOV_SLACK_DEG, Lens, narrow_lens_report, rectify
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.robot import CameraSpec, RobotSpec
from t2rd_core.runtime.safety import IMAGE_TIMEOUT_S
from t2rd_core.runtime.spec import GRIPPER_OPENING, TOOL_YAW, WRIST_IMAGE


def robot_of(policy: Policy) -> RobotSpec:
    if policy.info.robot is None:
        raise InputError(
            f"{policy.path} was trained on {policy.info.env_id}, which has no arm to drive; "
            "use one for the arm, such as reach"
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
    wrist_image: np.ndarray | None = None  # as `image`, of a second camera
    yaw_rate_rad_s: float = 0.0
    opens: bool | None = None  # the gripper; None leaves it as it is
    wrist_keypoints: np.ndarray | None = None  # these three as in `PolicyOutput`
    offsets_m: np.ndarray | None = None
    offset_confidence: np.ndarray | None = None


class Hand(NamedTuple):
    """What a policy that turns or grasps reads beside the tool's position."""

    yaw_rad: float = 0.0
    opening: float = 1.0

    @property
    def inputs(self) -> dict[str, np.ndarray]:
        return {TOOL_YAW: np.array([self.yaw_rad]), GRIPPER_OPENING: np.array([self.opening])}


AT_THE_START = Hand()


class CameraView:
    """The frames of one camera, as the policy takes them."""

    def __init__(self, policy: Policy, camera: CameraSpec) -> None:
        self.policy, self.camera = policy, camera
        self.lens: Lens | None = None
        self._stack = FrameStack(policy.frames)
        self._previous_s = -np.inf

    def lens_warning(self) -> str | None:
        if self.lens is None:
            return None
        narrow = narrow_lens_report(self.lens, self.camera.fov_deg, FOV_SLACK_DEG)
        return "; and ".join(filter(None, (narrow, self.lens.doubt))) or None

    def view(self, rgb: np.ndarray) -> np.ndarray:
        """The picture as the policy was trained to see it."""
        size_px = self.policy.image_size_px
        if (lens := self.lens) is not None:
            try:
                rgb = rectify(rgb, lens, self.camera.fov_deg, size_px)
            except InputError as error:
                raise BadFrame(str(error)) from error
        return prepare_image(rgb, size_px)

    def stacked(self, image: np.ndarray, time_s: float) -> np.ndarray:
        if time_s - self._previous_s > IMAGE_TIMEOUT_S:
            self._stack.clear()  # frames from before a gap would look like a jump
        self._previous_s = time_s
        return self._stack.push(image)


class Perception(CameraView):
    """It is the first camera's view itself, and `wrist` is that of any second one."""

    def __init__(self, policy: Policy) -> None:
        self.robot = robot = robot_of(policy)
        super().__init__(policy, robot.camera)
        images = {item.name for item in policy.spec.inputs if item.is_picture}
        if images != {camera.name for camera in robot.cameras}:
            raise InputError(f"{policy.path} does not describe its cameras; export it again")
        self.wrist = CameraView(policy, robot.wrist_camera) if robot.wrist_camera else None

    def decide(
        self,
        rgb: np.ndarray,
        time_s: float,
        tool_position_m: np.ndarray | None = None,
        wrist_rgb: np.ndarray | None = None,
        hand: Hand = AT_THE_START,
    ) -> Decision:
        wrist_image = None
        if self.wrist and wrist_rgb is not None:
            with blaming_wrist():
                wrist_image = self.wrist.view(wrist_rgb)
        return self._decide(self.view(rgb), wrist_image, time_s, tool_position_m, hand)

    def look(self, rgb: np.ndarray, tool_position_m: np.ndarray) -> Decision:
        """For what the first camera shows. A second one gives the file's picture of a start."""
        stored = self.policy.info.known_case.others(self.policy.spec).get(WRIST_IMAGE)
        wrist_image = None if stored is None else stored[..., -3:]
        return self._decide(self.view(rgb), wrist_image, 0.0, tool_position_m, AT_THE_START)

    def _decide(
        self,
        image: np.ndarray,
        wrist_image: np.ndarray | None,
        time_s: float,
        tool_position_m: np.ndarray | None,
        hand: Hand,
    ) -> Decision:
        robot, shapes = self.robot, self.policy.spec.shapes
        others = {name: value for name, value in hand.inputs.items() if name in shapes}
        if self.wrist and wrist_image is not None:
            others[WRIST_IMAGE] = self.wrist.stacked(wrist_image, time_s)
        answer = self.policy.observe(self.stacked(image, time_s), tool_position_m, **others)
        # Scaling clips, which would pass an infinite action off as full speed.
        action = np.where(np.isfinite(answer.action), answer.action, np.nan)
        seen = (answer.keypoints, answer.confidence, wrist_image)
        wished = (robot.yaw_rate_rad_s(action), robot.opens(action))
        return Decision(
            image,
            robot.velocity_m_s(action),
            *seen,
            *wished,
            answer.wrist_keypoints,
            answer.offsets,
            answer.offset_confidence,
        )


@contextmanager
def blaming_wrist() -> Iterator[None]:
    try:
        yield
    except BadFrame as error:
        raise BadFrame(f"from the wrist camera, {error}") from error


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
