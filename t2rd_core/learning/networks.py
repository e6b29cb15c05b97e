"""The small networks behind the encoder: projection, actor and critics."""

from __future__ import annotations

import copy
import math
from itertools import pairwise
from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Net = TypeVar("Net", bound=nn.Module)


def linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def mlp(*sizes: int) -> nn.Sequential:
    parts = [part for pair in pairwise(sizes) for part in (linear(*pair), nn.ReLU(inplace=True))]
    return nn.Sequential(*parts[:-1])


def bounded(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(linear(inputs, outputs), nn.LayerNorm(outputs), nn.Tanh())


def batch_normalised(inputs: int, outputs: int) -> nn.Sequential:
    """The projector and the predictor of BYOL, which SODA, BiT and T2RD all take over."""
    hidden = (linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU())
    return nn.Sequential(*hidden, linear(outputs, outputs))


class PixelDecoder(nn.Module):
    """From a vector to [B, channels, side, side], by way of a map of a quarter of that side."""

    def __init__(self, inputs: int, widths: tuple[int, int, int], channels: int, side_px: int):
        super().__init__()
        first, second, third = widths
        cells = side_px // 4
        self.layers = nn.Sequential(
            linear(inputs, first * cells**2),
            nn.Unflatten(1, (first, cells, cells)),
            nn.ReLU(),
            nn.Conv2d(first, second, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Upsample(2 * cells),
            nn.Conv2d(second, third, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Upsample(side_px),
            nn.Conv2d(third, channels, 3, padding=1),
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(features)


class Projection(nn.Module):
    """From the content part of z to what an actor or a critic reads."""

    def __init__(self, content_size: int, mu_size: int) -> None:
        super().__init__()
        self._content_size = content_size
        self.layers = bounded(content_size, mu_size)

    def forward(self, z: Tensor) -> Tensor:
        return self.layers(z[:, : self._content_size])


class Actor(nn.Module):
    """A Gaussian squashed by tanh."""

    def __init__(self, inputs: int, hidden: int, actions: int) -> None:
        super().__init__()
        self.body = nn.Sequential(mlp(inputs, hidden, hidden), nn.ReLU(inplace=True))
        # Two layers and not one split in half, so that the export can leave the spread out.
        self.mean = linear(hidden, actions)
        self.spread = linear(hidden, actions)

    def forward(self, features: Tensor, noise: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """A sampled action and its log-density."""
        mean, log_std = self.gaussian(features)
        noise = torch.randn_like(log_std) if noise is None else noise
        action = torch.addcmul(mean, noise, log_std.exp()).tanh()
        gaussian = -0.5 * (noise.square() + math.log(2 * math.pi)) - log_std
        return action, (gaussian - (1 + 1e-6 - action.square()).log()).sum(-1)

    def gaussian(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Its mean and the logarithm of its standard deviation, before the squashing."""
        hidden = self.body(features)
        return self.mean(hidden), -4 + 6 * self.spread(hidden).tanh()

    def raw_outputs(self, features: Tensor) -> Tensor:
        hidden = self.body(features)
        return torch.cat([self.mean(hidden), self.spread(hidden)], dim=1)

    def best_action(self, features: Tensor) -> Tensor:
        return self.mean(self.body(features)).tanh()


class TwinCritic(nn.Module):
    """Two Q heads, run as one batched product."""

    def __init__(self, inputs: int, hidden: int, layer_norm: bool) -> None:
        super().__init__()
        shapes = list(pairwise((inputs, hidden, hidden, 1)))
        self.weights = nn.ParameterList(
            torch.stack([linear(*shape).weight.detach().T for _ in range(2)]) for shape in shapes
        )
        self.biases = nn.ParameterList(torch.zeros(2, 1, outputs) for _, outputs in shapes)
        self._layer_norm = layer_norm

    def forward(self, features: Tensor, action: Tensor) -> Tensor:
        """[2, B]."""
        values = torch.cat([features, action], dim=1).expand(2, -1, -1)
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if depth:
                values = F.layer_norm(values, values.shape[-1:]) if self._layer_norm else values
                values = values.relu()
            values = torch.baddbmm(bias, values, weight)
        return values.squeeze(-1)


def distance(prediction: Tensor, target: Tensor, normalised: bool) -> Tensor:
    """The mean squared error, of the vectors as they are or of their directions."""
    if normalised:
        prediction, target = F.normalize(prediction, dim=1), F.normalize(target, dim=1)
    return F.mse_loss(prediction, target)


def frozen_copy(network: Net) -> Net:
    return copy.deepcopy(network).requires_grad_(False)


@torch.no_grad()
def follow(target: nn.Module, online: nn.Module, rate: float) -> None:
    """Move the target's weights a share `rate` of the way to the online ones."""
    targets: list[Tensor] = list(target.parameters())
    torch._foreach_lerp_(targets, list(online.parameters()), rate)


def in_mirrors(rows: Tensor, mirrors: Tensor | None) -> Tensor:
    """Rows that start with x and y, each through its own [2, 2] mirror."""
    if mirrors is None:
        return rows
    return torch.cat([(mirrors * rows[:, None, :2]).sum(2), rows[:, 2:]], dim=1)
