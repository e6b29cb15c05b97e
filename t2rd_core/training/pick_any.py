"""Put the policy file of pick-any together for a cell, from weights that are already trained."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import gymnasium

from t2rd_core.learning.pointed_policy import PointedPolicy
from t2rd_core.learning.vision.keypoint_encoder import KeypointEncoder, read_weights
from t2rd_core.learning.vision.outliner import read_outliner
from t2rd_core.runtime.keypoints import PRETRAINED, pretrained_names
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.runtime.spec import IMAGE, WRIST_IMAGE
from t2rd_core.settings.privileged_sac import PRETRAINED_CHANNELS, SHIPPED
from t2rd_core.training.export import export_network
from t2rd_core.training.pretraining import WINDOW_PX


def export_pick_any(
    env: gymnasium.Env, env_settings: dict[str, Any], outliner: Path | None, path: Path
) -> None:
    """With the shipped encoder, and the shipped outliner unless another is given."""
    robot = env.get_wrapper_attr("robot")
    fixed, wrist = (_encoder(robot, camera) for camera in (IMAGE, WRIST_IMAGE))
    network = PointedPolicy(robot, fixed, wrist, read_outliner(outliner or SHIPPED)).eval()
    export_network(network, WINDOW_PX, env, path, env_settings, method="t2rd", crop_px=WINDOW_PX)


def _encoder(robot: RobotSpec, camera: str) -> KeypointEncoder:
    rows = [PRETRAINED[camera].index(name) for name in pretrained_names(robot, camera)]
    encoder = KeypointEncoder(1, PRETRAINED_CHANNELS, WINDOW_PX, len(rows))
    encoder.take(read_weights(SHIPPED, PRETRAINED_CHANNELS, camera), rows)
    return encoder
