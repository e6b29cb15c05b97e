"""The keypoint encoder of reach and peg, whose z is in metres and so the same from any camera."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor

from t2rd_core.learning.vision.encoders import Encoding
from t2rd_core.learning.vision.keypoint_encoder import KeypointEncoder
from t2rd_core.learning.vision.rays import Detection, Rays, length, trust_in
from t2rd_core.runtime.robot import CAMERA, TOOL_KEYPOINTS, RobotSpec
from t2rd_core.runtime.spec import HIDDEN_KEYPOINTS, TOOL_POSITION, UNKNOWN_POSITION_M
from t2rd_core.settings.schema import Settings

_OFFSET_M, _HEIGHT_M = 0.06, 0.04  # what counts as 1 in z
_FAR_M = 0.1  # further off, only the direction matters, and training has not shown all of those
_OF_DIAGONAL = 0.1  # how far the seen distance of two opposite corners may be from the true one
_OF_SUPPORT = 4.0  # what each corner at the right distance adds to a centre's log odds
# The pretrained detector is unsure of what it may misplace. A fine-tuned one is surer, even of
# look-alikes. These were chosen on validation, and on new images of the pretraining's kind.
_DOUBT_IF_FROZEN, _DOUBT_IF_TUNED = (0.7, 0.5), (0.7, 2.3)


class MetricEncoder(KeypointEncoder):
    """The content is the goal's offset from the tool, and the tool's height.

    One camera cannot tell a higher tool from one that is further away. So where no arm tells the
    height, the content has all the keypoints' places, whose spread grows as the tool comes nearer.
    """

    trained_camera: Tensor

    def __init__(self, settings: Settings, robot: RobotSpec) -> None:
        count, network = len(robot.keypoint_names), settings.network
        super().__init__(settings.frames, network.encoder_channels, settings.window_px, count)
        self.doubt = _DOUBT_IF_FROZEN if settings.freeze_encoder else _DOUBT_IF_TUNED
        self._goal, self._moves_up = robot.things[1], "z" in robot.action_axes
        if settings.cell.any_camera_share and self._goal.is_found_by_corners:
            self.detector.alike = [slice(TOOL_KEYPOINTS, TOOL_KEYPOINTS + 4)]
        self._usual_height_m = robot.start_position_m[2]
        self._window_share = settings.window_px / settings.image_size_px
        self.content_size = 2 + self._moves_up * 2 * count
        self.size = self.content_size + network.encoder_channels
        self.optional_inputs = {
            CAMERA: robot.camera_inputs()[CAMERA],
            HIDDEN_KEYPOINTS: np.zeros((count, 3), np.float32),
        }
        if settings.reads_tool_height and not settings.cell.proprio:
            self.optional_inputs[TOOL_POSITION] = np.array(UNKNOWN_POSITION_M, np.float32)
        self._reads_height = settings.reads_tool_height
        camera = torch.from_numpy(self.optional_inputs[CAMERA])[None]
        self.register_buffer("trained_camera", camera, persistent=False)

    def forward(
        self,
        images: Tensor,
        tool_position: Tensor | None = None,
        camera: Tensor | None = None,
        hidden_keypoints: Tensor | None = None,
    ) -> Encoding:
        maps, style, seen = self._look(images)
        in_image = Detection(seen.keypoints * self._window_share, seen.shown)
        known = in_image.completed(hidden_keypoints, may_move=False)
        content, offset_m = self._content(known, tool_position, camera)
        shown = known.shown
        if tool_position is not None and self._reads_height and not self._moves_up:
            # The hand may hide its own fingertips, and the joints then stand in for them.
            of_hand = _is_told(tool_position) * shown[:, :TOOL_KEYPOINTS].amax(1, keepdim=True)
            shown = torch.cat([torch.maximum(shown[:, :1], of_hand), shown[:, 1:]], dim=1)
        confidence = self._confidence(shown)
        assert confidence is not None
        z = torch.cat([content, style], dim=1)
        return Encoding(z, maps, seen.keypoints, confidence, seen.shown, offset_m[:, None])

    def content(self, keypoints: Tensor, tool_position: Tensor | None = None) -> Tensor:
        seen = Detection(keypoints * self._window_share, torch.ones_like(keypoints[..., 0]))
        return self._content(seen, tool_position, None)[0]

    def random_mirrors(self, z: Tensor) -> Tensor:
        """[B, 2, 2]: a symmetry of the square for each row, in which the actor is to see it.

        Otherwise the actor would learn to make up for the errors of the trained camera, and to
        pay little heed to an offset along that camera's line of sight.
        """
        is_mirrored = torch.rand(len(z), 3, 1, device=z.device) < 0.5
        if self._moves_up:  # the keypoints' spread has no mirror image
            is_mirrored &= z[:, 2:3, None] > 0.5
        axes = torch.eye(2, device=z.device)
        return (1 - 2 * is_mirrored[:, :2]) * torch.where(is_mirrored[:, 2:], axes.flip(0), axes)

    def _content(
        self, seen: Detection, tool_m: Tensor | None, camera: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """With the [B, 2] offset from the tool to the goal."""
        rays, zero = Rays(self.trained_camera if camera is None else camera), 0 * seen.shown[:, :1]
        is_told = raised_m = zero
        if tool_m is not None and self._reads_height:
            is_told = zero + _is_told(tool_m)
            raised_m = is_told * (tool_m[:, 2:] - self._usual_height_m)
        tool, goal = seen.keypoints[:, :TOOL_KEYPOINTS], seen.keypoints[:, TOOL_KEYPOINTS:]
        of_tool_m = rays.places_m(tool, self._usual_height_m + raised_m)
        of_goal_m = rays.places_m(goal, self._goal.height_m)
        tip_m = of_tool_m[:, 0]
        if tool_m is not None:
            tip_m = tip_m + is_told * (1 - trust_in(seen.shown[:, :1])) * (tool_m[:, :2] - tip_m)
        offset_m = self._centre_m(of_goal_m, seen.shown[:, TOOL_KEYPOINTS:]) - tip_m
        content = [offset_m / (_OFFSET_M * (length(offset_m) / _FAR_M).clamp(min=1))]
        if self._moves_up:
            others_m = torch.cat([of_tool_m[:, 1:], of_goal_m], dim=1) - of_tool_m[:, :1]
            spread = (1 - is_told) * others_m.flatten(1) / _OFFSET_M
            content += [is_told, raised_m / _HEIGHT_M, spread]
        return torch.cat(content, dim=1), offset_m

    def _centre_m(self, places_m: Tensor, shown: Tensor) -> Tensor:
        """Of four corners, by those that lie opposite each other. Two may have found the same.

        One that lies astray may seem to be opposite another, so the rest must agree.
        """
        if not self._goal.is_found_by_corners:
            return places_m.mean(1)
        first_m, second_m = places_m[:, :, None], places_m[:, None]
        radius_m, middles_m = math.hypot(*self._goal.half_size_m), (first_m + second_m) / 2
        misfit = length(first_m - second_m) / (2 * radius_m) - 1
        off_ring = length(middles_m.flatten(1, 2)[:, :, None] - second_m) / radius_m - 1
        support = (-(off_ring / (2 * _OF_DIAGONAL)).square() / 2).exp().sum(2)
        sureness = (shown[:, :, None, None] * shown[:, None, :, None] + 1e-3).log()
        fitness = (sureness - (misfit / _OF_DIAGONAL).square() / 2).flatten(1, 2)
        return ((fitness + _OF_SUPPORT * support).softmax(1) * middles_m.flatten(1, 2)).sum(1)


def _is_told(tool_m: Tensor) -> Tensor:
    return (tool_m[:, 2:] > UNKNOWN_POSITION_M[2] / 2).float()
