"""From a camera's frames to desired velocities, in the same way for the node and for replay."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from t2rd_core.cameras.encodings import BadFrame
from t2rd_core.cameras.keypoint_memory import KeypointMemory, are_fingers_confirmed
from t2rd_core.errors import InputError
from t2rd_core.picking.window import Outline
from t2rd_core.runtime.images import FrameStack, prepare_image
from t2rd_core.runtime.lens import FOV_SLACK_DEG, STRAIGHT_AHEAD, Lens, narrow_lens_report, rectify
from t2rd_core.runtime.parts import CameraSpec
from t2rd_core.runtime.policy import Policy, PolicyOutput
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.runtime.safety import IMAGE_TIMEOUT_S
from t2rd_core.runtime.spec import (
    GRIPPER_OPENING,
    HAS_DELIVERED,
    HIDDEN_KEYPOINTS,
    IMAGE,
    IN_VIEW,
    TOOL_YAW,
    WRIST_IMAGE,
    as_inputs,
)


def robot_of(policy: Policy) -> RobotSpec:
    if policy.info.robot is None:
        raise InputError(
            f"{policy.path} was trained on {policy.info.env_id}, which has no arm to drive; "
            "use one for the arm, such as reach"
        )
    return policy.info.robot


class RateLimiter:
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
    other_images: Mapping[str, np.ndarray] = field(default_factory=dict)  # by their inputs
    yaw_rate_rad_s: float = 0.0
    opens: bool | None = None  # the gripper; None leaves it as it is
    wrist_keypoints: np.ndarray | None = None  # these seven as in `PolicyOutput`
    offsets_m: np.ndarray | None = None
    offset_confidence: np.ndarray | None = None
    keypoint_confidence: np.ndarray | None = None
    arrival: np.ndarray | None = None
    outline_maps: np.ndarray | None = None
    presence: np.ndarray | None = None
    outline: Outline | None = None  # the newest of a run of pick-any


class Hand(NamedTuple):
    """What a policy that turns or grasps reads beside the tool's position."""

    yaw_rad: float = 0.0
    opening: float = 1.0
    has_delivered: bool = False  # this run has brought an object over the goal

    @property
    def inputs(self) -> dict[str, np.ndarray]:
        names = (TOOL_YAW, GRIPPER_OPENING, HAS_DELIVERED)
        return {name: np.array([value]) for name, value in zip(names, self, strict=True)}


AT_THE_START = Hand()


class Aim(NamedTuple):
    """How a calibrated camera's frames are resampled to the camera that the policy is told of."""

    turn: np.ndarray  # of that camera, in the real one's optical frame
    fov_deg: float  # of the real one's central square, where no lens is known
    lens: Lens | None = None
    lens_is_fitted: bool = False  # then the pose is right only with this lens

    def lens_for(self, rgb: np.ndarray, told: Lens | None) -> Lens:
        lens = (None if self.lens_is_fitted else told) or self.lens
        return lens or Lens.assumed(rgb, self.fov_deg)


class CameraView:
    """The frames of one camera, as the policy takes them."""

    def __init__(self, policy: Policy, camera: CameraSpec) -> None:
        self.policy, self.camera = policy, camera
        self.lens: Lens | None = None
        self.aim: Aim | None = None
        self._warp = STRAIGHT_AHEAD  # of `view`, after the aim
        self._stack = FrameStack(policy.frames)
        self._previous_s = -np.inf
        self._blank = np.empty((0, 0))  # of the last frame's size

    @property
    def has_frame(self) -> bool:
        """Only then can its pixels be converted."""
        return bool(self._blank.size)

    def take_over(self, other: CameraView) -> None:
        """What another policy's view knows of the same real camera."""
        self.lens, self._blank = other.lens, other._blank

    def lens_warning(self) -> str | None:
        if self.lens is None:
            return None
        narrow = narrow_lens_report(self.lens, self.camera.fov_deg, FOV_SLACK_DEG)
        warning = "; and ".join(filter(None, (narrow, self.lens.doubt)))
        return self.camera.blamed(warning) if warning else None

    @contextmanager
    def blaming(self) -> Iterator[None]:
        """A bad frame names this camera."""
        try:
            yield
        except BadFrame as error:
            raise BadFrame(self.camera.blamed(error)) from error

    def view(self, rgb: np.ndarray) -> np.ndarray:
        """The image as the policy was trained to see it."""
        size_px, self._blank = self.policy.image_size_px, np.broadcast_to(0, rgb.shape)
        if self.lens or self.aim:
            rgb = self._rectified(rgb, self._warp, self.camera.fov_deg, size_px)
        return prepare_image(rgb, size_px)

    def window(self, rgb: np.ndarray, turn: np.ndarray, fov_deg: float, size_px: int) -> np.ndarray:
        """Of a camera that is turned from that of `view`. Beyond the frame's edge it is black."""
        return prepare_image(
            self._rectified(rgb, turn, fov_deg, size_px, cv2.BORDER_CONSTANT), size_px
        )

    def place_of(self, pixel: Sequence[float]) -> np.ndarray:
        """Where a pixel of the last frame lies in `view`, whose edges are at -1 and 1."""
        lens, turn = self._optics(self._blank)
        return self.camera.pinhole.places_of(lens.ray_of(pixel) @ turn)

    def pixel_of(self, place: Sequence[float]) -> np.ndarray:
        """The inverse of `place_of`."""
        lens, turn = self._optics(self._blank)
        return lens.pixel_of(turn @ np.append(np.multiply(place, self.camera.pinhole.half_view), 1))

    def pixel_along(self, ray: np.ndarray) -> np.ndarray:
        """For a direction in the real camera's optical frame."""
        return self._optics(self._blank)[0].pixel_of(ray)

    def _optics(self, rgb: np.ndarray) -> tuple[Lens, np.ndarray]:
        """The real lens at this frame's size, and how `view` is turned from the real camera."""
        aim = self.aim or Aim(STRAIGHT_AHEAD, self.camera.fov_deg)
        try:
            return aim.lens_for(rgb, self.lens).resized(rgb.shape[1], rgb.shape[0]), aim.turn
        except InputError as error:
            raise BadFrame(self.camera.blamed(error)) from error

    def _rectified(
        self, rgb: np.ndarray, turn: np.ndarray, fov_deg: float, size_px: int, *border: int
    ) -> np.ndarray:
        lens, own_turn = self._optics(rgb)
        return rectify(rgb, lens, fov_deg, size_px, own_turn @ turn, *border)

    def stacked(self, image: np.ndarray, time_s: float) -> np.ndarray:
        if time_s - self._previous_s > IMAGE_TIMEOUT_S:
            self._stack.clear()  # frames from before a gap would look like a jump
        self._previous_s = time_s
        return self._stack.push(image)


class Perception(CameraView):
    """It is the first camera's view itself, and `views` has those of all, by their inputs."""

    def __init__(self, policy: Policy) -> None:
        self.robot = robot = robot_of(policy)
        super().__init__(policy, robot.camera)
        images = {item.name for item in policy.spec.inputs if item.is_image}
        if images != {camera.name for camera in robot.cameras}:
            raise InputError(f"{policy.path} does not describe its cameras; export it again")
        others = {camera.name: CameraView(policy, camera) for camera in robot.cameras[1:]}
        self.views: dict[str, CameraView] = {IMAGE: self, **others}
        self.wrist = others.get(WRIST_IMAGE)
        self.memory = KeypointMemory(len(policy.spec.keypoints))

    def use(self, robot: RobotSpec, aims: Mapping[str, Aim]) -> None:
        """The cell with its calibrated cameras."""
        self.robot = robot
        for camera in robot.cameras:
            view = self.views[camera.name]
            view.camera, view.aim = camera, aims.get(camera.name)
        self.memory.forget()
        self._warp_around(robot.middle_m)

    def decide(
        self,
        rgbs: np.ndarray | Mapping[str, np.ndarray],
        time_s: float,
        tool_position_m: np.ndarray | None = None,
        hand: Hand = AT_THE_START,
        **others: np.ndarray,
    ) -> Decision:
        """For the only camera's frame, or for each camera's by its input."""
        if tool_position_m is not None:
            self._warp_around(tool_position_m)
        images = {name: self.views[name].view(rgb) for name, rgb in as_inputs(rgbs).items()}
        return self._decide(images, time_s, tool_position_m, hand.inputs | others)

    def look(self, rgb: np.ndarray, tool_position_m: np.ndarray) -> Decision:
        """For what the first camera shows. Any others give the file's images of a start."""
        stored = self.policy.info.known_case.others(self.policy.spec)
        images = {name: stored[name][..., -3:] for name in self.views if name in stored}
        return self._decide(
            images | {IMAGE: self.view(rgb)}, 0.0, tool_position_m, AT_THE_START.inputs
        )

    @property
    def goes_by_joints(self) -> bool:
        """A wrist camera sees more exactly than any calibration."""
        is_fixed = not (self.wrist or self.camera.on_wrist)
        return is_fixed and self.aim is not None and HIDDEN_KEYPOINTS in self.policy.optional_inputs

    def _warp_around(self, tool_m: np.ndarray) -> None:
        """With no keypoints, a policy tells the tool's place from the whole arm above it.

        From another elevation that looks taller or shorter, and the tool would stop centimetres
        beside its goal.
        """
        self._warp = STRAIGHT_AHEAD
        if self.aim and not (self.policy.spec.keypoints or self.camera.on_wrist):
            self._warp = self.camera.pinhole.warp_like(robot_of(self.policy).camera.pinhole, tool_m)

    def _decide(
        self,
        images: dict[str, np.ndarray],
        time_s: float,
        tool_position_m: np.ndarray | None,
        others: dict[str, np.ndarray],
    ) -> Decision:
        inputs = {name: self.views[name].stacked(image, time_s) for name, image in images.items()}
        if self.goes_by_joints and tool_position_m is not None:
            self.memory.place_tip(self.robot, tool_position_m)
        inputs |= others | self.robot.camera_inputs() | {HIDDEN_KEYPOINTS: self.memory.hidden}
        answer = self.policy.observe(inputs.pop(IMAGE), tool_position_m, **inputs)
        keypoints, confidence = self._checked(answer, tool_position_m, others[TOOL_YAW].item())
        # Scaling clips, which would pass an infinite action off as full speed.
        action = np.where(np.isfinite(answer.action), answer.action, np.nan)
        return Decision(
            images.pop(IMAGE),
            self.robot.velocity_m_s(action),
            keypoints,
            confidence,
            images,
            self.robot.yaw_rate_rad_s(action),
            self.robot.opens(action),
            answer.wrist_keypoints,
            answer.offsets,
            answer.offset_confidence,
            answer.keypoint_confidence,
            answer.arrival,
            answer.outline,
            answer.presence,
        )

    def _checked(
        self, answer: PolicyOutput, tool_m: np.ndarray | None, yaw_rad: float
    ) -> tuple[np.ndarray | None, np.ndarray | None]:
        """Its keypoints and confidence, with what the memory and the joints add to them."""
        robot, keypoints, confidence = self.robot, answer.keypoints, answer.confidence
        if keypoints is None or confidence is None or answer.keypoint_confidence is None:
            return keypoints, confidence
        seen = (keypoints, answer.keypoint_confidence)
        if remembers := HIDDEN_KEYPOINTS in self.policy.optional_inputs:
            self.memory.note(robot, *seen, tool_m)
        if tool_m is None:
            return keypoints, confidence
        if remembers:
            seen = self.memory.mend_tip(robot, seen, tool_m, yaw_rad)
        is_confirmed = self.memory.confirm_tip(robot, seen, tool_m)
        if answer.wrist_keypoints is not None:  # the tool's confidence is that camera's too
            is_confirmed &= are_fingers_confirmed(robot, answer.wrist_keypoints[0], confidence[0])
        return seen[0], np.maximum(confidence, (IN_VIEW * is_confirmed, 0), dtype=np.float32)


class FreezeTimer:
    """Tells how long a camera has sent the very same image. A live sensor has noise."""

    def __init__(self) -> None:
        self._image = np.empty(0)
        self._since_s = 0.0

    def unchanged_for_s(self, rgb: np.ndarray, time_s: float) -> float:
        # A few rows nearly always differ, which saves comparing the rest.
        same = all(np.array_equal(rgb[::every], self._image[::every]) for every in (64, 1))
        if not same:
            self._image, self._since_s = rgb, time_s
        return time_s - self._since_s
