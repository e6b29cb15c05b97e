"""A policy file's weights in torch, and back in the file, so that adapting needs no checkpoint."""

from __future__ import annotations

import copy
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from t2rd_core.cameras.perception import robot_of
from t2rd_core.errors import InputError
from t2rd_core.learning.networks import Actor, Projection
from t2rd_core.learning.policy_network import with_position
from t2rd_core.learning.vision.encoders import Encoding
from t2rd_core.learning.vision.keypoint_encoder import KeypointEncoder
from t2rd_core.methods.t2rd import DualHead
from t2rd_core.runtime.metadata import PolicyInfo
from t2rd_core.runtime.policy import KNOWN_CASE_TOLERANCE, Policy
from t2rd_core.runtime.policy_writer import with_info
from t2rd_core.runtime.spec import WRIST_IMAGE

# Weights are matched by the order in which their layers run, since exporters name them differently.
_WEIGHTED_OPERATORS = ("Conv", "Gemm", "LayerNormalization")
_WEIGHTED_MODULES = (nn.Conv2d, nn.Linear, nn.LayerNorm, nn.BatchNorm2d)
_Weights = list[tuple[Tensor, Tensor]]  # a weight and a bias for each layer of the file


def check_adaptable(policy: Policy) -> None:
    robot, retrain = robot_of(policy), "t2rd-train --textures DIR, with photos of your cell"
    if not policy.spec.confidence:
        raise InputError(
            f"{policy.path} lacks the keypoint encoder that adapting tunes, as does a policy that "
            "learned with no labels; train it again with the default settings of t2rd-train"
        )
    if robot.camera.on_wrist or WRIST_IMAGE in policy.spec.shapes:
        raise InputError(f"adapting needs one fixed camera, and none on the wrist; use {retrain}")
    if policy.info.crop_px != policy.image_size_px:
        raise InputError("adapting needs a policy that reads its whole image; train --crop-px 0")


class Network(nn.Module):
    """Encoder, mu head and actor. It computes what the file does, until it is trained."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        check_adaptable(policy)
        self._info, self._frames = policy.info, policy.frames
        self._image_shape, self.needs_position = policy.image_shape, policy.needs_tool_position
        self._model = onnx.load_from_string(policy.path.read_bytes())
        nodes = [node for node in self._model.graph.node if node.op_type in _WEIGHTED_OPERATORS]
        self._names = [node.input[1:] for node in nodes]
        arrays = {item.name: numpy_helper.to_array(item) for item in self._model.graph.initializer}
        try:
            self._stored = [
                (torch.tensor(arrays[w]), torch.tensor(arrays[b])) for w, b in self._names
            ]
            self._build(policy, [node.op_type for node in nodes])
            self._layers = self._acting_layers()
            self._load(self._stored)
            miss = np.abs(np.subtract(self._known_action(), self._info.known_case.action)).max()
        except (LookupError, ValueError, RuntimeError):
            miss = np.inf
        if not miss <= KNOWN_CASE_TOLERANCE:
            raise InputError(
                f"{policy.path} has other layers than the t2rd method exports, so its weights "
                "cannot be tuned; train it again with --method t2rd"
            )

    def encode(self, images: Tensor) -> Encoding:
        """Float [B, 3, H, W] images. One stands for a whole stack, as at an episode's start."""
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

        hooks = [norm.register_forward_pre_hook(adopt) for _, norm in self._layers if norm]
        self.eval().encode(images)
        for hook in hooks:
            hook.remove()

    @torch.no_grad()
    def go_half_way_back(self) -> None:
        """The encoder alone, to the file's weights."""
        now, of_encoder = self._folded(), set(self.encoder.modules())
        for index, (layer, _) in enumerate(self._layers):
            if layer in of_encoder:
                (weight, bias), (old_weight, old_bias) = now[index], self._stored[index]
                now[index] = ((weight + old_weight) / 2, (bias + old_bias) / 2)
        self._load(now)

    def to_file(self, info: PolicyInfo) -> bytes:
        """The known case is torch's answer, so loading the file checks it against torch."""
        model = copy.deepcopy(self._model)
        weights = dict(zip(chain(*self._names), chain(*self._folded()), strict=True))
        for item in model.graph.initializer:
            if item.name in weights:
                item.CopyFrom(
                    numpy_helper.from_array(weights[item.name].numpy(force=True), item.name)
                )
        case = replace(info.known_case, action=self._known_action())
        return with_info(model, replace(info, known_case=case))

    def _build(self, policy: Policy, operators: list[str]) -> None:
        shapes = [weight.shape for weight, _ in self._stored]
        channels = shapes[operators.count("Conv") - 1][1]
        shape = (policy.frames, channels, policy.image_size_px, len(policy.spec.keypoints))
        self.encoder = KeypointEncoder(*shape)
        # The head ends in a normalisation, and the actor's three layers follow it.
        (self.mu_size,), (hidden, inputs), _, (self.action_size, _) = shapes[-4:]
        self.head: nn.Module = (
            DualHead(self.encoder, self.mu_size)
            if operators.count("LayerNormalization") == 2
            else Projection(self.encoder.content_size, self.mu_size)
        )
        self.actor = Actor(inputs, hidden, self.action_size)
        self.to(memory_format=torch.channels_last).eval()  # type: ignore[call-overload]

    def _acting_layers(self) -> list[tuple[Any, Any]]:
        """Each layer in the order of running, with any batch normalisation that follows it."""
        order: list[Any] = []
        hooks = [
            module.register_forward_hook(lambda module, *_: order.append(module))
            for module in self.modules()
            if isinstance(module, _WEIGHTED_MODULES)
        ]
        self._known_action()
        for hook in hooks:
            hook.remove()
        return [
            (layer, after if isinstance(after, nn.BatchNorm2d) else None)
            for layer, after in pairwise([*order, None])
            if not isinstance(layer, nn.BatchNorm2d)
        ]

    @torch.no_grad()
    def _load(self, weights: _Weights) -> None:
        for (layer, norm), (weight, bias) in zip(self._layers, weights, strict=True):
            if norm:
                # Muon holds filters at a length of one.
                lengths = weight.flatten(1).norm(dim=1).clamp(min=1e-8)
                weight = weight / lengths[:, None, None, None]
                norm.reset_running_stats()
                norm.weight.copy_(lengths * (1 + norm.eps) ** 0.5)
            layer.weight.copy_(weight)
            (norm or layer).bias.copy_(bias)

    def _folded(self) -> _Weights:
        self.eval()
        layers = [fuse_conv_bn_eval(layer, norm) if norm else layer for layer, norm in self._layers]
        return [(layer.weight, layer.bias) for layer in layers]

    @torch.no_grad()
    def _known_action(self) -> list[float]:
        case = self._info.known_case
        image = torch.tensor(case.image(self._image_shape)).permute(2, 0, 1)[None].float()
        position_m = torch.tensor([case.tool_position_m]) if self.needs_position else None
        return self.act(self.eval().encoder(image).z, position_m)[0].tolist()
