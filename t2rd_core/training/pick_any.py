"""Put the policy file of pick-any together for a cell, from weights that are already trained."""

from __future__ import annotations

from importlib import resources
from pathlib import Path
from typing import Any

import gymnasium
from safetensors import SafetensorError, safe_open

from t2rd_core.errors import InputError
from t2rd_core.files import refuse_lfs_pointer
from t2rd_core.learning.pointed_policy import PointedPolicy
from t2rd_core.learning.vision.keypoint_encoder import KeypointEncoder, read_weights
from t2rd_core.learning.vision.outliner import Outliner
from t2rd_core.migrations import OUTLINER, VERSION_KEY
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
    shipped = Path(str(resources.files("t2rd_models") / "outliner.safetensors"))
    network = PointedPolicy(robot, fixed, wrist, _outliner(outliner or shipped)).eval()
    export_network(network, WINDOW_PX, env, path, env_settings, method="t2rd", crop_px=WINDOW_PX)


def _encoder(robot: RobotSpec, camera: str) -> KeypointEncoder:
    rows = [PRETRAINED[camera].index(name) for name in pretrained_names(robot, camera)]
    encoder = KeypointEncoder(1, PRETRAINED_CHANNELS, WINDOW_PX, len(rows))
    encoder.take(read_weights(SHIPPED, PRETRAINED_CHANNELS, camera), rows)
    return encoder


def _outliner(path: Path) -> Outliner:
    refuse_lfs_pointer(path)
    network = Outliner()
    try:
        with safe_open(path, "pt") as file:
            stored = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            stored[VERSION_KEY] = int(file.metadata()[VERSION_KEY])
        network.load_state_dict(OUTLINER.upgraded(stored, path))
    except (SafetensorError, OSError, KeyError, TypeError, ValueError, RuntimeError):
        raise InputError(
            f"{path} is not an outliner that `t2rd pretrain --network outliner` wrote"
        ) from None
    return network
