"""The policy network of pick-any: both detectors, the outliner, and a servo towards a waypoint.

Nothing in it depends on the arm, so the same weights serve any cell.
"""

from __future__ import annotations

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2rd_core.learning.policy_network import Outputs
from t2rd_core.learning.vision.keypoint_encoder import KeypointEncoder
from t2rd_core.learning.vision.outliner import HEIGHT_UNIT_M, Outliner
from t2rd_core.learning.vision.rays import length
from t2rd_core.picking.window import WINDOW_PX
from t2rd_core.runtime.robot import TOOL_KEYPOINTS, RobotSpec
from t2rd_core.runtime.spec import WAYPOINT, WINDOW, WINDOW_VIEW

_SUMMARY_CELLS = 8  # of the outline, in each side of a square of mu


class PointedPolicy(nn.Module):
    def __init__(
        self,
        robot: RobotSpec,
        encoder: KeypointEncoder,
        wrist_encoder: KeypointEncoder,
        outliner: Outliner,
    ) -> None:
        super().__init__()
        self.encoder, self.wrist_encoder, self.outliner = encoder, wrist_encoder, outliner
        self._speed_m_s, self._rate_rad_s = robot.max_speed_m_s, robot.max_yaw_rate_rad_s
        # A bright ball on a grey table, so that the file's stored case tries the outliner too.
        line = np.linspace(-1, 1, WINDOW_PX, dtype=np.float32)
        is_ball = np.hypot(line, line[:, None])[..., None] < 0.3
        self.optional_inputs = {
            WINDOW: np.where(is_ball, (240, 160, 40), 110).astype(np.float32),
            WINDOW_VIEW: np.array([0.7, 0.15, 0.55], np.float32),
            WAYPOINT: np.zeros(6, np.float32),
        }

    def outputs(
        self,
        image: Tensor,
        wrist_image: Tensor,
        tool_position: Tensor,
        tool_yaw: Tensor,
        gripper_opening: Tensor,
        window: Tensor,
        window_view: Tensor,
        waypoint: Tensor,
    ) -> Outputs:
        fixed, wrist = (
            encoder.detect(images.float().permute(0, 3, 1, 2))
            for encoder, images in ((self.encoder, image), (self.wrist_encoder, wrist_image))
        )
        logits, heights, presence = self.outliner(window.permute(0, 3, 1, 2), window_view)
        outline = torch.cat([logits.softmax(1), HEIGHT_UNIT_M * heights], dim=1)
        summary = F.avg_pool2d(outline, _SUMMARY_CELLS).flatten(1) + 0 * tool_yaw

        tip_m, yaw_rad, gripper, gain_per_s = waypoint.split([3, 1, 1, 1], dim=1)
        move = gain_per_s * (tip_m - tool_position) / self._speed_m_s
        turn = gain_per_s * (yaw_rad - tool_yaw) / self._rate_rad_s
        action = torch.cat(
            [move / length(move).clamp(min=1), turn.clamp(-1, 1), gripper + 0 * gripper_opening], 1
        )

        # The bowl is for calibrating, which needs a goal that both cameras know.
        of_hand = fixed.shown[:, :TOOL_KEYPOINTS].amax(1, keepdim=True)
        of_tool = torch.minimum(of_hand, wrist.shown[:, :1])
        of_bowl = torch.maximum(fixed.shown[:, TOOL_KEYPOINTS:], wrist.shown[:, 1:])
        return Outputs(
            action,
            torch.cat([fixed.keypoints.flatten(1), wrist.keypoints.flatten(1), summary], dim=1),
            fixed.keypoints,
            torch.cat([of_tool, of_bowl], dim=1),
            wrist.keypoints,
            keypoint_confidence=fixed.shown,
            outline=outline,
            presence=presence.sigmoid(),
        )
