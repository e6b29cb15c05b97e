"""A policy file's weights in torch, and back in the file, so that adapting needs no checkpoint."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

from t2rd_core.cameras.perception import robot_of
from t2rd_core.errors import InputError
from t2rd_core.learning.networks import Actor, Projection
from t2rd_core.learning.policy_network import with_position
from t2rd_core.learning.vision.encoders import Encoding
from t2rd_core.learning.vision.keypoint_encoder import DetectorEncoder
from t2rd_core.methods.t2rd import DualHead
from t2rd_core.runtime.metadata import PolicyInfo
from t2rd_core.runtime.policy import KNOWN_CASE_TOLERANCE, Policy
from t2rd_core.runtime.policy_writer import with_info
from t2rd_core.runtime.spec import WRIST_IMAGE

_PREFIX = "network."
_NOT_EXPORTED = ("head.style.", "actor.spread.")


def check_adaptable(policy: Policy) -> None:
    robot, retrain = robot_of(policy), "t2rd-train --textures DIR, with photos of your cell"
    if not policy.spec.confidence:
        raise InputError(
            f"{policy.path} lacks the keypoint encoder that adapting tunes: it is from T2RD 0.1, "
            "or learned with no labels; train it again with the default settings of t2rd-train"
        )
    if robot.camera.on_wrist or WRIST_IMAGE in policy.spec.shapes:
        raise InputError(f"adapting needs one fixed camera, and none on the wrist; use {retrain}")
    if policy.info.crop_px != policy.image_size_px:
        raise InputError("adapting needs a policy that reads its whole picture; train --crop-px 0")


class Network(nn.Module):
    """Encoder, mu head and actor. It computes what the file does, until it is trained."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        check_adaptable(policy)
        self._info, self._frames = policy.info, policy.frames
        self._image_shape, self.needs_position = policy.image_shape, policy.needs_tool_position
        self._model = onnx.load_from_string(policy.path.read_bytes())
        stored = {
            item.name: torch.tensor(numpy_helper.to_array(item))
            for item in self._model.graph.initializer
        }
        try:
            self._build(policy, stored)
            self._load(stored)
            miss = np.abs(np.subtract(self._known_action(), self._info.known_case.action)).max()
        except (KeyError, ValueError, RuntimeError):
            miss = np.inf
        if not miss <= KNOWN_CASE_TOLERANCE:
            raise InputError(
                f"{policy.path} has other layers than the t2rd method exports, so its weights "
                "cannot be tuned; train it again with --method t2rd"
            )

    def encode(self, images: Tensor) -> Encoding:
        """Float [B, 3, H, W] pictures. One stands for a whole stack, as at an episode's start."""
        stacks = images.repeat(1, self._frames, 1, 1)
        return self.encoder(stacks.contiguous(memory_format=torch.channels_last))

    def act(self, z: Tensor, tool_position_m: Tensor | None) -> Tensor:
        position_m = tool_position_m if self.needs_position else None
        return self.actor.best_action(with_position(self.head(z), position_m))

    @torch.no_grad()
    def renormalise(self, images: Tensor) -> None:
        """Give the batch normalisations, which the export folded away, their statistics back."""

        def adopt(norm: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
            assert norm.running_mean is not None and norm.running_var is not None
            variance, mean = torch.var_mean(inputs[0], (0, 2, 3))
            gain = norm.weight / (norm.running_var + norm.eps).sqrt()
            norm.bias.add_(gain * (mean - norm.running_mean))
            norm.weight.copy_(gain * (variance + norm.eps).sqrt())
            norm.running_mean, norm.running_var = mean, variance

        hooks = [norm.register_forward_pre_hook(adopt) for _, norm, _ in self._blocks()]
        self.eval().encode(images)
        for hook in hooks:
            hook.remove()

    @torch.no_grad()
    def go_half_way_back(self) -> None:
        """The encoder alone, to the file's weights."""
        now = self._folded()
        for item in self._model.graph.initializer:
            if item.name in now and not item.name.startswith((f"{_PREFIX}head", f"{_PREFIX}actor")):
                now[item.name] = (now[item.name] + torch.tensor(numpy_helper.to_array(item))) / 2
        self._load(now)

    def to_file(self, info: PolicyInfo) -> bytes:
        """The known case is torch's answer, so loading the file checks it against torch."""
        model, weights = copy.deepcopy(self._model), self._folded()
        for item in model.graph.initializer:
            if item.name in weights:
                item.CopyFrom(numpy_helper.from_array(weights[item.name].numpy(), item.name))
        case = replace(info.known_case, action=self._known_action())
        return with_info(model, replace(info, known_case=case))

    def _build(self, policy: Policy, stored: dict[str, Tensor]) -> None:
        channels = stored[f"{_PREFIX}encoder.detector.votes.weight"].shape[1]
        shape = (policy.frames, channels, policy.image_size_px, len(policy.spec.keypoints))
        self.encoder = DetectorEncoder(*shape)
        self.head: nn.Module
        if (bias := stored.get(f"{_PREFIX}head.content.0.bias")) is not None:
            self.head = DualHead(self.encoder, len(bias))
        else:
            bias = stored[f"{_PREFIX}head.layers.0.bias"]
            self.head = Projection(self.encoder.content_size, len(bias))
        self.mu_size, self.action_size = len(bias), len(policy.spec.action)
        hidden, inputs = stored[f"{_PREFIX}actor.body.0.0.weight"].shape
        self.actor = Actor(inputs, hidden, self.action_size)
        self.to(memory_format=torch.channels_last).eval()  # type: ignore[call-overload]

    @torch.no_grad()
    def _load(self, stored: dict[str, Tensor]) -> None:
        for name, weight in self._named().items():
            weight.copy_(stored[name])
        for convolution, norm, names in self._blocks():
            filters, bias = (stored[name] for name in names)
            # Muon holds filters at a length of one.
            lengths = filters.flatten(1).norm(dim=1).clamp(min=1e-8)
            convolution.weight.copy_(filters / lengths[:, None, None, None])
            norm.reset_running_stats()
            norm.weight.copy_(lengths * (1 + norm.eps) ** 0.5)
            norm.bias.copy_(bias)

    def _folded(self) -> dict[str, Tensor]:
        weights = self._named()
        for convolution, norm, names in self._blocks():
            assert norm.running_mean is not None and norm.running_var is not None
            statistics = (norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias)
            folded = fuse_conv_bn_weights(convolution.weight, None, *statistics)
            weights.update(zip(names, folded, strict=True))
        return {name: weight.detach().contiguous() for name, weight in weights.items()}

    def _named(self) -> dict[str, Tensor]:
        """The weights that keep their names in the file."""
        return {
            _PREFIX + name: weight
            for name, weight in self.named_parameters()
            if not name.startswith(("encoder.detector.layers.", *_NOT_EXPORTED))
        }

    def _blocks(self) -> Iterator[tuple[nn.Conv2d, nn.BatchNorm2d, list[str]]]:
        """Folded filters and biases have lost their names, and are known by their order."""
        layers = list(self.encoder.detector.layers.modules())
        nodes = [node for node in self._model.graph.node if node.op_type == "Conv"][:-1]
        return zip(
            (layer for layer in layers if isinstance(layer, nn.Conv2d)),
            (layer for layer in layers if isinstance(layer, nn.BatchNorm2d)),
            (list(node.input[1:]) for node in nodes),
            strict=True,
        )

    @torch.no_grad()
    def _known_action(self) -> list[float]:
        case = self._info.known_case
        image = torch.tensor(case.image(self._image_shape)).permute(2, 0, 1)[None].float()
        position_m = torch.tensor([case.tool_position_m]) if self.needs_position else None
        return self.act(self.eval().encoder(image).z, position_m)[0].tolist()
