"""Write the policy file, and check it against torch before it gets its name."""

from __future__ import annotations

import io
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import onnx
import torch
from torch import Tensor, nn

from t2rd_core.errors import CheckFailed, InputError
from t2rd_core.files import replacing
from t2rd_core.learning.learner import make_policy_network
from t2rd_core.learning.method import Sizes
from t2rd_core.learning.pointed_policy import PointedPolicy
from t2rd_core.learning.policy_network import PolicyNetwork
from t2rd_core.learning.pose_policy import PosePolicy
from t2rd_core.learning.vision.keypoint_encoder import KeypointEncoder
from t2rd_core.learning.vision.mirror_view import rings_in_first_camera, rings_in_wrist_camera
from t2rd_core.runtime.images import resize_square
from t2rd_core.runtime.metadata import KnownCase, PolicyInfo
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.policy_writer import with_info
from t2rd_core.runtime.spec import (
    ACTION,
    IMAGE,
    KEYPOINTS,
    MU,
    TOOL_POSITION,
    PolicySpec,
    as_inputs,
)
from t2rd_core.settings.schema import Settings

# The newest that the ONNX Runtime of Ubuntu 22.04's day can load.
OPSET, IR_VERSION = 17, 8
ACTION_TOLERANCE = 1e-3  # and of every other output but mu
_MU_TOLERANCE = 1e-2  # its logarithmic scales magnify rounding
_CHECKED_FRAMES = 16
# Four in five training images show the goal, so a confidence of 0.8 is a mere guess. And to move or
# to arrive by mistake is worse than to stop.
_STATUS_THRESHOLDS: dict[Any, float] = {"confidence": 0.9, "arrival": 0.75}
Batch = dict[str, np.ndarray]
Network = PolicyNetwork | PosePolicy | PointedPolicy


def export_weights(
    weights: dict[str, Any], settings: Settings, sizes: Sizes, env: gymnasium.Env, path: Path
) -> None:
    check_cell(sizes, env)
    export_policy(load_policy_network(weights, settings, sizes), settings, env, path)


def check_cell(sizes: Sizes, env: gymnasium.Env) -> None:
    """A run with no copy of its meshes would otherwise take an edited one's sizes in silence."""
    if sizes.robot is None:
        return
    trained, now = sizes.robot_spec, env.get_wrapper_attr("robot")
    if (trained.things, trained.tool_offset_m) != (now.things, now.tool_offset_m):
        raise InputError(
            "the task's objects have other sizes than those that this run was trained with; "
            "restore the mesh or the task file, or start a new run"
        )


def load_policy_network(
    weights: dict[str, Any], settings: Settings, sizes: Sizes
) -> PolicyNetwork | PosePolicy:
    with torch.random.fork_rng(devices=[]):  # validating must not change what is learned next
        network = make_policy_network(settings, sizes)
    try:
        network.load_state_dict(weights)
    except RuntimeError:
        raise InputError("config.yaml no longer fits the checkpoint; undo your edit") from None
    if settings.looks_in_mirror and sizes.robot:
        assert isinstance(network.encoder, KeypointEncoder)
        network.encoder.add_mirror(rings_in_first_camera(sizes.robot_spec))
        if isinstance(network, PosePolicy):
            network.wrist_encoder.add_mirror(rings_in_wrist_camera(sizes.robot_spec))
    return network.eval()


def export_policy(network: Network, settings: Settings, env: gymnasium.Env, path: Path) -> None:
    """`network` is on the CPU, and `env` gives the real frames for the check."""
    thresholds = _STATUS_THRESHOLDS if settings.learns_status else {}
    described = {"method": settings.method, "crop_px": settings.window_px, "thresholds": thresholds}
    export_network(network, settings.image_size_px, env, path, settings.policy_env, **described)


def export_network(
    network: Network,
    side_px: int,
    env: gymnasium.Env,
    path: Path,
    env_settings: dict[str, Any],
    **described: Any,
) -> None:
    """`described` are the keys of `PolicyInfo` that neither the network nor `env` can tell."""
    inputs = _real_inputs(env, side_px)
    defaults = {
        name: np.stack([x] * _CHECKED_FRAMES) for name, x in network.optional_inputs.items()
    }
    every = inputs | defaults
    graph = _Graph(network, side_px, described["crop_px"], list(every))
    with torch.no_grad():
        tensors = graph(*map(torch.from_numpy, every.values()))
    outputs = {name: tensor.numpy() for name, tensor in tensors.items()}
    cases = [_arguments(inputs, index) for index in range(_CHECKED_FRAMES)]
    robot = getattr(env.unwrapped, "robot", None)
    assert env.spec is not None
    case = KnownCase.of(action=outputs[ACTION][0], **cases[0])
    if isinstance(network, PointedPolicy):
        case = replace(case, mu=outputs[MU][0].round(4).tolist())
    info = PolicyInfo(
        env_id=env.spec.id,
        env_settings=env_settings,
        known_case=case,
        robot=robot,
        spec=PolicySpec.of(_shapes(inputs), _shapes(outputs), robot),
        **described,
    )
    content = with_info(_trace(graph, every, outputs), info)

    with tempfile.TemporaryDirectory() as folder:
        candidate = Path(folder) / path.name
        candidate.write_bytes(content)
        policy = Policy(candidate, "cpu")
    answers = [policy.run(list(outputs), **case) for case in cases]
    for name, wanted in outputs.items():
        error = np.abs(np.array([answer[name] for answer in answers]) - wanted).max()
        if not error <= (_MU_TOLERANCE if name == MU else ACTION_TOLERANCE):
            raise CheckFailed(f"the exported policy's {name} differs from torch's by {error:.2g}")
    with replacing(path) as file:
        file.write(content)


class _Graph(nn.Module):
    """What the file computes: each output that the network has, for the whole input image."""

    def __init__(
        self, network: Network, side_px: int, window_px: int, input_names: list[str]
    ) -> None:
        super().__init__()
        self.network, self._input_names = network, input_names
        self._window_share = window_px / side_px
        self._window_centre = -((side_px - window_px) % 2) / side_px  # an odd margin rounds down
        self.eval()

    def forward(self, *inputs: Tensor) -> dict[str, Tensor]:
        given = self.network.outputs(**dict(zip(self._input_names, inputs, strict=True)))
        outputs = {name: value for name, value in given._asdict().items() if value is not None}
        if KEYPOINTS in outputs and self._window_share < 1:
            outputs[KEYPOINTS] = outputs[KEYPOINTS] * self._window_share + self._window_centre
        return outputs


def _trace(graph: _Graph, inputs: Batch, outputs: Batch) -> onnx.ModelProto:
    """Tracing keeps only the weights that the outputs depend on."""
    buffer: Any = io.BytesIO()
    network = graph.network
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but the newer one takes about 20 times as long, and
        # writes opset 17 only by a conversion that some of our networks fail.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            graph,
            tuple(map(torch.from_numpy, inputs.values())),
            buffer,
            input_names=list(inputs),
            output_names=list(outputs),
            # An optional input's default is one row, whatever the size of the batch.
            dynamic_axes={name: {0: "N"} for name in (*inputs, *outputs)}
            | {name: {0: f"N_{name}"} for name in network.optional_inputs},
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    model.ir_version = IR_VERSION
    for name, default in network.optional_inputs.items():  # ONNX's way to make an input optional
        model.graph.initializer.append(onnx.numpy_helper.from_array(default[None], name))
    for output in model.graph.output:  # the tracer loses track of some fixed sizes
        axes = output.type.tensor_type.shape.dim[1:]
        for axis, size in zip(axes, outputs[output.name].shape[1:], strict=True):
            axis.dim_value = size
    return model


def _real_inputs(env: gymnasium.Env, size_px: int) -> Batch:
    """Images of another size are resized, as a policy file would."""
    env.action_space.seed(0)
    observations = []
    for seed in range(_CHECKED_FRAMES // 2):
        observations += [env.reset(seed=seed)[0], env.step(env.action_space.sample())[0]]
    cases = [
        {name: resize_square(x, size_px) if x.ndim == 3 else x for name, x in case.items()}
        for case in map(as_inputs, observations)
    ]
    return {name: np.stack([case[name] for case in cases]) for name in cases[0]}


def _arguments(inputs: Batch, index: int) -> dict[str, Any]:
    """One case, as `Policy.observe` and `KnownCase.of` take it."""
    case = {name: batch[index] for name, batch in inputs.items()}
    return {"image": case.pop(IMAGE), "tool_position_m": case.pop(TOOL_POSITION, None), **case}


def _shapes(batches: Batch) -> dict[str, tuple[int, ...]]:
    return {name: batch.shape[1:] for name, batch in batches.items()}
