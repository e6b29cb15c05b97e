"""A policy file's weights in torch, and back in the file, so that adapting needs no checkpoint."""

from __future__ import annotations

import copy
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import numpy_helper
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from t2rd_core.adapting.camera_fit import detect
from t2rd_core.cameras.perception import robot_of
from t2rd_core.errors import InputError
from t2rd_core.learning.networks import Actor, Projection
from t2rd_core.learning.policy_network import with_position
from t2rd_core.learning.vision.encoders import Encoding
from t2rd_core.learning.vision.keypoint_encoder import KeypointEncoder
from t2rd_core.learning.vision.mirror_view import rings_in_first_camera
from t2rd_core.methods.t2rd import DualHead
from t2rd_core.runtime.metadata import PolicyInfo
from t2rd_core.runtime.policy import KNOWN_CASE_TOLERANCE, Policy
from t2rd_core.runtime.policy_writer import with_info
from t2rd_core.runtime.providers import CPU
from t2rd_core.runtime.spec import ACTION, IMAGE, TOOL_POSITION

# Weights are matched by the order in which their layers run, since exporters name them differently.
_WEIGHTED_OPERATORS = ("Conv", "Gemm", "LayerNormalization")
_WEIGHTED_MODULES = (nn.Conv2d, nn.Linear, nn.LayerNorm, nn.BatchNorm2d)
_Weights = list[tuple[Tensor, Tensor]]  # a weight and a bias for each layer of the file


def check_adaptable(policy: Policy) -> None:
    robot, retrain = robot_of(policy), "t2rd-train --textures DIR, with photos of your cell"
    if not (policy.spec.keypoints and policy.spec.confidence):
        raise InputError(
            f"{policy.path} lacks the keypoint encoder that adapting tunes, as does a policy that "
            "learned with no labels; train it again with the default settings of t2rd-train"
        )
    if robot.camera.on_wrist:
        raise InputError(f"adapting needs a fixed camera; use {retrain}")
    if policy.info.crop_px != policy.image_size_px:
        raise InputError("adapting needs a policy that reads its whole image; train --crop-px 0")


class _Content(nn.Module):
    """Stands in for mu's head where the file works out metres: it keeps the keypoints of z."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size

    def forward(self, z: Tensor) -> Tensor:
        return z[:, : self._size]


class Network(nn.Module):
    """The fixed camera's encoder. It computes what the file does, until it is trained.

    It also has mu's head and the actor, if those read the keypoints of one camera pose.
    """

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        check_adaptable(policy)
        self._info, self._frames, self._spec = policy.info, policy.frames, policy.spec
        self._image_shape, self.needs_position = policy.image_shape, policy.needs_tool_position
        self._model = onnx.load_from_string(policy.path.read_bytes())
        graph = self._model.graph
        has_actor = not policy.takes_cameras and len(robot_of(policy).cameras) == 1
        self._places = _weighted_nodes(graph, _WEIGHTED_OPERATORS if has_actor else ("Conv",))
        nodes = [graph.node[place] for place in self._places]
        arrays = {item.name: numpy_helper.to_array(item) for item in graph.initializer}
        try:
            names = (node.input[1:] for node in nodes)
            self._stored = [(torch.tensor(arrays[w]), torch.tensor(arrays[b])) for w, b in names]
            self._build(policy, [node.op_type for node in nodes], has_actor)
            self._layers = self._acting_layers()
            self._load(self._stored)
            keypoints = detect(
                policy, self._info.known_case.image(self._image_shape)[None, ..., -3:]
            )[0]
            wanted = self._info.known_case.action if has_actor else keypoints[0]
            miss = np.abs(self._known_answer() - wanted).max()
        except (LookupError, ValueError, RuntimeError):
            miss = np.inf
        if not miss <= KNOWN_CASE_TOLERANCE:
            raise InputError(
                f"{policy.path} has other layers than the default training exports, so its weights "
                "cannot be tuned; train it again with the default method"
            )

    def encode(self, images: Tensor) -> Encoding:
        """Float [B, 3, H, W] images. One stands for a whole stack, as at an episode's start."""
        stacks = images.repeat(1, self._frames, 1, 1)
        return self.encoder(stacks.contiguous(memory_format=torch.channels_last))

    def act(self, z: Tensor, tool_position_m: Tensor | None) -> Tensor:
        assert self.actor is not None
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
        """With `info`'s cameras as the defaults of those inputs."""
        assert info.robot is not None
        model = copy.deepcopy(self._model)
        graph = model.graph
        inputs, arrays = {item.name for item in graph.input}, {x.name: x for x in graph.initializer}
        # Under new names, since two cameras' detectors may share a weight.
        for place, layer in zip(self._places, self._folded(), strict=True):
            node = graph.node[place]
            for index, weight in enumerate(layer, 1):
                node.input[index] = name = f"adapted/{place}/{index}"
                arrays[name] = numpy_helper.from_array(weight.numpy(force=True), name)
        for name, camera in info.robot.camera_inputs().items():
            if name in inputs:
                arrays[name] = numpy_helper.from_array(camera[None], name)
        used = inputs.union(*(node.input for node in graph.node))
        kept = [copy.deepcopy(item) for name, item in arrays.items() if name in used]
        graph.ClearField("initializer")
        graph.initializer.extend(kept)
        case = replace(info.known_case, action=self._known_action(model))
        return with_info(model, replace(info, known_case=case))

    def _known_action(self, model: onnx.ModelProto) -> list[float]:
        case, options = self._info.known_case, onnxruntime.SessionOptions()
        given = case.others(self._spec) | {IMAGE: case.image(self._image_shape)}
        if self.needs_position:
            given[TOOL_POSITION] = np.array(case.tool_position_m, np.float32)
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, [CPU])
        return session.run([ACTION], {name: x[None] for name, x in given.items()})[0][0].tolist()

    def _build(self, policy: Policy, operators: list[str], has_actor: bool) -> None:
        shapes = [weight.shape for weight, _ in self._stored]
        channels = shapes[operators.count("Conv") - 1][1]
        shape = (policy.frames, channels, policy.image_size_px, len(policy.spec.keypoints))
        self.encoder = KeypointEncoder(*shape)
        if _joins_views(self._model.graph, self._places[0]):
            self.encoder.add_mirror(rings_in_first_camera(robot_of(policy)))
        self.mu_size = self.encoder.content_size
        self.head: nn.Module = _Content(self.mu_size)
        self.actor: Actor | None = None
        if has_actor:
            # The head ends in a normalisation, and the actor's three layers follow it.
            (self.mu_size,), (hidden, inputs), _, (action_size, _) = shapes[-4:]
            self.head = (
                DualHead(self.encoder, self.mu_size)
                if operators.count("LayerNormalization") == 2
                else Projection(self.encoder.content_size, self.mu_size)
            )
            self.actor = Actor(inputs, hidden, action_size)
        self.to(memory_format=torch.channels_last).eval()  # type: ignore[call-overload]

    def _acting_layers(self) -> list[tuple[Any, Any]]:
        """Each layer in the order of running, with any batch normalisation that follows it."""
        order: list[Any] = []
        hooks = [
            module.register_forward_hook(lambda module, *_: order.append(module))
            for module in self.modules()
            if isinstance(module, _WEIGHTED_MODULES)
        ]
        self._known_answer()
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
    def _known_answer(self) -> np.ndarray:
        """The action for the file's own image, or else the keypoints of its newest frame."""
        case = self._info.known_case
        image = torch.tensor(case.image(self._image_shape)).permute(2, 0, 1)[None].float()
        if self.actor is None:
            keypoints = self.eval().encode(image[:, -3:]).keypoints
            assert keypoints is not None
            return keypoints[0].numpy()
        position_m = torch.tensor([case.tool_position_m]) if self.needs_position else None
        return self.act(self.eval().encoder(image).z, position_m)[0].numpy()


def _joins_views(graph: onnx.GraphProto, first_layer: int) -> bool:
    """Whether the file's detector gets each image together with its mirror image."""
    given = graph.node[first_layer].input[0]
    return any(node.op_type == "Concat" and given in node.output for node in graph.node)


def _weighted_nodes(graph: onnx.GraphProto, operators: tuple[str, ...]) -> list[int]:
    """The places of those that the fixed camera's image reaches."""
    reached, places = {IMAGE}, []
    for place, node in enumerate(graph.node):
        if not reached.isdisjoint(node.input):
            reached.update(node.output)
            places += [place] * (node.op_type in operators)
    return places
