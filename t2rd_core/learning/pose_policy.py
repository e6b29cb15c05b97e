"""The policy network of DAgger: a detector for each camera, the locator, and the actor."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from t2rd_core.learning.networks import mlp
from t2rd_core.learning.policy_network import Outputs
from t2rd_core.learning.vision.detector import RIGHT_WITHIN_CLOSE_UP
from t2rd_core.learning.vision.keypoint_encoder import KeypointEncoder
from t2rd_core.learning.vision.locator import Located, Locator, symlog, turned
from t2rd_core.learning.vision.rays import Detection
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.runtime.spec import TOOL_YAW
from t2rd_core.settings.schema import Settings

# A millimetre to go is under a hundredth of the top speed, so the actor works on a symlog scale.
_FINE_SPEED = 0.035
_MOVES = 4  # the entries for x, y, z and yaw; any gripper's follows


class PosePolicy(nn.Module):
    def __init__(self, settings: Settings, robot: RobotSpec) -> None:
        super().__init__()
        self.locator = locator = Locator(robot)
        shape = (1, settings.encoder_channels, settings.image_size_px)
        self.encoder = KeypointEncoder(*shape, locator.fixed_keypoints)
        self.wrist_encoder = KeypointEncoder(*shape, locator.wrist_keypoints)
        self.wrist_encoder.detector.right_within = RIGHT_WITHIN_CLOSE_UP
        if settings.keypoints.freeze_encoder:
            self.encoder.freeze()
            self.wrist_encoder.freeze()
        self.optional_inputs = locator.optional_inputs
        entries = len(robot.action_axes) + len(robot.extra_actions)
        self.actor = mlp(locator.size, *[settings.hidden_size] * 3, entries)

    def see(
        self,
        image: Tensor,
        wrist_image: Tensor,
        tool_position: Tensor,
        tool_yaw: Tensor,
        gripper_opening: Tensor | None = None,
        **optional: Tensor,
    ) -> tuple[Located, Detection, Detection]:
        fixed, wrist = (
            encoder.detect(images.float().permute(0, 3, 1, 2))
            for encoder, images in ((self.encoder, image), (self.wrist_encoder, wrist_image))
        )
        opening = 0 * tool_yaw if gripper_opening is None else gripper_opening
        located = self.locator(fixed, wrist, tool_position, tool_yaw, opening, **optional)
        return located, fixed, wrist

    def outputs(self, **inputs: Tensor) -> Outputs:
        located, fixed, wrist = self.see(**inputs)
        action = action_of(self.actor(located.mu), inputs[TOOL_YAW])
        seen = (fixed.keypoints, located.confidence, wrist.keypoints, located.offsets_m)
        return Outputs(action, located.mu, *seen, located.offset_confidence, fixed.shown)


def answer_for(action: Tensor, yaw_rad: Tensor) -> Tensor:
    """What the actor has to say for this action: its moves in the hand's frame, and symlog."""
    level = turned(action[:, :2], -yaw_rad)
    speed = level.norm(dim=1, keepdim=True) + 1e-9
    level = level / speed * symlog(speed, _FINE_SPEED)
    return torch.cat([level, symlog(action[:, 2:_MOVES], _FINE_SPEED), action[:, _MOVES:]], 1)


def action_of(answer: Tensor, yaw_rad: Tensor) -> Tensor:
    """The inverse of `answer_for`."""
    size = (answer[:, :2].square().sum(1, keepdim=True) + 1e-12).sqrt()
    level = turned(answer[:, :2] / size * _shrunk(size), yaw_rad)
    return torch.cat([level, _shrunk(answer[:, 2:_MOVES]), answer[:, _MOVES:]], 1).clamp(-1, 1)


def _shrunk(values: Tensor) -> Tensor:
    most = math.asinh(1 / _FINE_SPEED)
    grown = (3 * values).clamp(-most, most).exp()
    return _FINE_SPEED * (grown - 1 / grown) / 2
