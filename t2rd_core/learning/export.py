"""Write the policy file, and check it against torch before it gets its name."""

from __future__ import annotations

import io
import tempfile
import warnings
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import onnx
import torch

from t2rd_core.errors import CheckFailed, InputError
from t2rd_core.files import replacing
from t2rd_core.learning.agent import make_pilot
from t2rd_core.learning.method import Sizes
from t2rd_core.learning.pilot import Pilot
from t2rd_core.policy_file import with_info
from t2rd_core.runtime.metadata import KnownCase, PolicyInfo
from t2rd_core.runtime.policy import Policy
from t2rd_core.settings import Settings

# The newest that the ONNX Runtime of Ubuntu 22.04's day can load.
OPSET, IR_VERSION = 17, 8
ACTION_TOLERANCE = 1e-3
_CHECKED_FRAMES = 16


def export_weights(
    weights: dict[str, Any], settings: Settings, sizes: Sizes, env: gymnasium.Env, path: Path
) -> None:
    export_policy(load_pilot(weights, settings, sizes), settings, env, path)


def load_pilot(weights: dict[str, Any], settings: Settings, sizes: Sizes) -> Pilot:
    with torch.random.fork_rng(devices=[]):  # validating must not change what is learned next
        pilot = make_pilot(settings, sizes)
    try:
        pilot.load_state_dict(weights)
    except RuntimeError:
        raise InputError("config.yaml no longer fits the checkpoint; undo your edit") from None
    return pilot.eval()


def export_policy(pilot: Pilot, settings: Settings, env: gymnasium.Env, path: Path) -> None:
    """`pilot` is on the CPU, and `env` gives the real frames for the check."""
    inputs = _real_inputs(env)
    tensors = tuple(map(torch.from_numpy, inputs.values()))
    with torch.no_grad():
        actions = pilot.eval()(*tensors)[0].numpy()
    positions = inputs.get("tool_position", [None] * len(actions))
    assert env.spec is not None
    info = PolicyInfo(
        method=settings.method,
        env_id=env.spec.id,
        env_settings=settings.policy_env,
        crop_px=settings.window_px,
        known_case=KnownCase.of(inputs["image"][0], positions[0], actions[0]),
        robot=getattr(env.unwrapped, "robot", None),
    )
    content = with_info(_trace(pilot, tensors, list(inputs)), info)

    with tempfile.TemporaryDirectory() as folder:
        candidate = Path(folder) / path.name
        candidate.write_bytes(content)
        policy = Policy(candidate, "cpu")
    exported = [policy.act(*case) for case in zip(inputs["image"], positions, strict=True)]
    error = np.abs(np.array(exported) - actions).max()
    if not error <= ACTION_TOLERANCE:
        raise CheckFailed(f"the exported policy's actions differ from torch's by {error:.2g}")
    with replacing(path) as file:
        file.write(content)


def _trace(pilot: Pilot, inputs: tuple[torch.Tensor, ...], names: list[str]) -> onnx.ModelProto:
    """Tracing keeps only the weights that the outputs depend on."""
    buffer: Any = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but the newer one cannot write opset 17 directly.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            pilot,
            inputs,
            buffer,
            input_names=names,
            output_names=["action", "mu"],
            dynamic_axes={name: {0: "N"} for name in (*names, "action", "mu")},
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    model.ir_version = IR_VERSION
    return model


def _real_inputs(env: gymnasium.Env) -> dict[str, np.ndarray]:
    env.action_space.seed(0)
    observations = []
    for seed in range(_CHECKED_FRAMES // 2):
        observations += [env.reset(seed=seed)[0], env.step(env.action_space.sample())[0]]
    if isinstance(observations[0], dict):
        return {k: np.stack([o[k] for o in observations]) for k in ("image", "tool_position")}
    return {"image": np.stack(observations)}
