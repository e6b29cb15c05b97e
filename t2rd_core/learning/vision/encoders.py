"""The encoders f: from float [B, C, H, W] images, with levels from 0 to 255, to z."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

_MOTION_GAIN = 6.0
_FEATURES, _VALUES_PER_FEATURE = 16, 2
_SHARPNESS, _PLACE_GAIN = 4.0, 3.0
_LEAST_SHRUNK_PX = 48  # SAC learns no finer control from more


@dataclass
class Encoding:
    """Every encoder gives the first two."""

    z: Tensor
    maps: Tensor  # the last convolution's output
    keypoints: Tensor | None = None  # [B, K, 2], with the window's edges at -1 and 1
    confidence: Tensor | None = None  # [B, 2], that the tool and that the goal are in view
    keypoint_confidence: Tensor | None = None  # [B, K]
    offsets_m: Tensor | None = None  # [B, 1, 2], from the tool to the goal
    attention: Tensor | None = None  # [B, 1, h, w], how many features are read from each cell


class MixedPrecision(nn.Module):
    """A network whose convolutions the learner may have run in bfloat16."""

    in_bfloat16 = False

    def convolve(self, layers: nn.Module, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, torch.bfloat16, enabled=self.in_bfloat16):
            return layers(images).float()


class Encoder(MixedPrecision):
    """z has `size` values. The mu head reads the first `content_size`; any others are style."""

    size: int
    content_size: int
    shrink = 1  # it sees only the mean of each square of this many pixels a side
    optional_inputs: Mapping[str, np.ndarray] = {}  # what a policy file holds as their defaults


class ConvEncoder(Encoder):
    """z is the whole last feature map."""

    def __init__(
        self, layers: list[nn.Conv2d], window_px: int, prepare: Callable[[Tensor], Tensor]
    ) -> None:
        super().__init__()
        self._prepare = prepare
        channels = layers[0].in_channels * getattr(layers[0], "frames", 1)
        parts = [part for layer in layers for part in (layer, nn.ReLU(inplace=True))]
        self.layers = nn.Sequential(*parts[:-1])
        with torch.no_grad():
            blank = torch.zeros(1, channels, window_px, window_px)
            self.size = self.content_size = self.layers(blank).numel()

    def forward(self, images: Tensor) -> Encoding:
        return self.encode_with(self.layers, images)

    def encode_with(self, layers: nn.Module, images: Tensor) -> Encoding:
        maps = self.convolve(layers, self._prepare(images))
        return Encoding(maps.permute(0, 2, 3, 1).flatten(1), maps)


class SpatialSoftmaxEncoder(Encoder):
    """z says where each of its features lies (Levine et al., 2016), and what is found there.

    Nothing teaches it what they are. It reads a thing in the same way all over the image, so what
    it learns in the middle also serves the corners, which few episodes visit.
    """

    cell_centres: Tensor

    def __init__(
        self, frames: int, channels: int, window_px: int, depth: int, per_frame: int = 0
    ) -> None:
        super().__init__()
        self.shrink = max(1, window_px // _LEAST_SHRUNK_PX)
        shapes = [(channels // 2, 4, 2, 1), (channels, 3, 2, 1)]
        shapes += [(channels, 3, 1, 1)] * (depth - 2)
        layers = _convolutions(frames, per_frame, shapes)
        self.layers = nn.Sequential(
            *(part for layer in layers for part in (layer, nn.ReLU(inplace=True))),
            nn.Conv2d(channels, _FEATURES * (1 + _VALUES_PER_FEATURE), 1),
        )
        self._cells = cells = (window_px // self.shrink // 2 + 1) // 2
        centres_xy = cell_centres_xy(cells).flatten(1).T.contiguous()
        self.register_buffer("cell_centres", _PLACE_GAIN * centres_xy, persistent=False)
        self.size = self.content_size = _FEATURES * (2 + _VALUES_PER_FEATURE)

    def forward(self, images: Tensor) -> Encoding:
        maps = self.convolve(self.layers, shrunk(images, self.shrink) / 128 - 1)
        votes = maps.reshape(-1, _FEATURES, 1 + _VALUES_PER_FEATURE, self._cells**2).contiguous()
        weights = (_SHARPNESS * votes[:, :, 0]).softmax(-1)
        values = (weights[:, :, None] * votes[:, :, 1:]).sum(-1)
        z = torch.cat([weights @ self.cell_centres, values], dim=-1).flatten(1)
        return Encoding(z, maps, attention=weights.sum(1).view(-1, 1, self._cells, self._cells))


def cell_centres_xy(cells: int) -> Tensor:
    """[2, cells, cells], in a window that runs from -1 to 1."""
    line = (torch.arange(cells) + 0.5) * (2 / cells) - 1
    return torch.stack(torch.meshgrid(line, line, indexing="xy"))


def shrunk(images: Tensor, times: int) -> Tensor:
    return F.avg_pool2d(images, times) if times > 1 else images


class _PerFrame(nn.Conv2d):
    """One set of filters for each frame in turn, so that it cannot take motion for the task."""

    frames: int

    def forward(self, images: Tensor) -> Tensor:
        maps = super().forward(images.reshape(-1, self.in_channels, *images.shape[2:]))
        return maps.reshape(-1, self.frames * self.out_channels, *maps.shape[2:])


def _convolutions(
    frames: int, per_frame: int, shapes: list[tuple[int, int, int, int]]
) -> list[nn.Conv2d]:
    """A shape is the output's channels, the kernel, the stride and the padding."""
    layers: list[nn.Conv2d] = []
    inputs = 3
    for depth, (outputs, kernel, stride, padding) in enumerate(shapes):
        if depth < per_frame:
            layers.append(alone := _PerFrame(inputs, outputs, kernel, stride, padding))
            alone.frames = frames
        else:
            stacked = inputs * frames if depth == per_frame else inputs
            layers.append(nn.Conv2d(stacked, outputs, kernel, stride, padding))
        inputs = outputs
    return layers


def paper_encoder(
    frames: int, channels: int, window_px: int, depth: int, per_frame: int = 0
) -> ConvEncoder:
    shapes = [(channels, 3, 2, 0), *[(channels, 3, 1, 0)] * (depth - 1)]
    layers = _convolutions(frames, per_frame, shapes)
    for layer in layers:
        # Only the centre tap is set, so the deep stack starts close to the identity.
        centre = torch.empty(layer.out_channels, layer.in_channels)
        with torch.no_grad():
            for parameter in layer.parameters():
                parameter.zero_()
            layer.weight[:, :, 1, 1] = nn.init.orthogonal_(centre, gain=2**0.5)
    return ConvEncoder(layers, window_px, lambda images: images / 255)


def small_encoder(
    frames: int, channels: int, window_px: int, depth: int, per_frame: int = 0
) -> ConvEncoder:
    halving, keeping = (channels, 3, 2, 1), (channels, 3, 1, 1)
    shapes = [(channels // 2, 4, 2, 1), halving, *[keeping] * (depth - 3), halving]
    prepare = _NewestFrameAndMotion(1 if per_frame else frames)
    return ConvEncoder(_convolutions(frames, per_frame, shapes), window_px, prepare)


class _NewestFrameAndMotion(nn.Module):
    """This loses nothing of a stack, and speeds are learned from it several times sooner."""

    mix: Tensor
    offsets: Tensor

    def __init__(self, frames: int) -> None:
        super().__init__()
        self._frames = frames
        channels = torch.eye(3 * frames)
        mix = torch.cat([channels[-3:], _MOTION_GAIN * (channels[3:] - channels[:-3])]) / 128
        self.register_buffer("mix", mix[:, :, None, None], persistent=False)
        self.register_buffer("offsets", -channels[:3].sum(0), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        if self._frames == 1:
            return (images / 128).sub_(1)
        # This is several times faster than slices of the channels, or a matrix product over them.
        return F.conv2d(images, self.mix, self.offsets)
