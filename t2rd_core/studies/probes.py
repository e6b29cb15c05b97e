"""Measurements of what a trained encoder holds. analysis.py draws them."""

from __future__ import annotations

from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from t2rd_core.learning.networks import PixelDecoder
from t2rd_core.learning.policy_network import PolicyNetwork, with_position
from t2rd_core.runtime.spec import IMAGE, TOOL_POSITION, as_inputs

_DECODER_BATCH = 32
_EXPLORATION_SD = 0.7


class Code(NamedTuple):
    mu: Tensor
    epsilon: Tensor  # has no columns for a method that keeps no style part


def inputs_of(observations: list[Any]) -> tuple[Tensor, Tensor | None]:
    """A policy network's arguments."""
    inputs = list(map(as_inputs, observations))
    stacked = {name: torch.from_numpy(np.stack([x[name] for x in inputs])) for name in inputs[0]}
    return stacked[IMAGE], stacked.get(TOOL_POSITION)


@torch.no_grad()
def roll_out(network: PolicyNetwork, env: gymnasium.Env, seed: int, steps: int) -> list[Any]:
    """The observations of one exploring episode, or of its start."""
    rng, observations, over = np.random.default_rng(seed), [env.reset(seed=seed)[0]], False
    while len(observations) <= steps and not over:
        action = network(*inputs_of(observations[-1:]))[0][0].numpy()
        action = rng.normal(action, _EXPLORATION_SD).clip(-1, 1).astype(np.float32)
        observation, _, terminated, truncated, _ = env.step(action)
        observations.append(observation)
        over = terminated or truncated
    return observations


@torch.no_grad()
def encode(network: PolicyNetwork, windows: Tensor) -> Code:
    z = torch.cat([network.encode_window(part).z for part in windows.split(64)])
    if split := getattr(network.head, "split", None):
        return Code(*split(z))
    return Code(network.head(z), z[:, :0])


def spread(codes: Tensor) -> float:
    """The standard deviation over samples, averaged over dimensions."""
    return codes.std(dim=0).mean().item()


def fit_decoder(network: PolicyNetwork, windows: Tensor, steps: int) -> PixelDecoder:
    """From the frozen mu and epsilon to the newest frame, with levels from 0 to 1."""
    codes, frames = torch.cat(encode(network, windows), dim=1), windows[:, -3:] / 255
    decoder = PixelDecoder(codes.shape[1], (32, 24, 16), 3, windows.shape[-1])
    optimiser = torch.optim.Adam(decoder.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=steps)
    # The few pixels that ever change are the task, and would otherwise be learned last.
    weights = 1 + 10 * (frames - frames.median(dim=0).values).abs().amax(dim=1, keepdim=True)
    for _ in range(steps):
        chosen = torch.randint(len(codes), (_DECODER_BATCH,))
        optimiser.zero_grad()
        (weights[chosen] * (decoder(codes[chosen]) - frames[chosen]).square()).mean().backward()
        optimiser.step()
        schedule.step()
    return decoder.requires_grad_(False)


def attention(
    network: PolicyNetwork, windows: Tensor, positions: Tensor | None
) -> tuple[Tensor, Tensor]:
    """What the action depends on, [B, H, W]: in the last convolution, and in the pixels.

    The first is Grad-CAM without its mean over places, which no head takes either.
    """
    windows = windows.clone().requires_grad_()
    encoding = network.encode_window(windows)
    maps, features = encoding.maps, with_position(network.head(encoding.z), positions)
    # Before the squashing, under which an action at its limit would show nothing.
    means = network.actor.raw_outputs(features).chunk(2, dim=1)[0]
    of_maps, of_pixels = torch.zeros_like(maps[:, :1]), torch.zeros_like(windows[:, 0])
    for mean in means.T:
        by_maps, by_pixels = torch.autograd.grad(mean.sum(), (maps, windows), retain_graph=True)
        of_maps += (by_maps * maps.detach()).sum(dim=1, keepdim=True).abs()
        of_pixels += by_pixels.abs().amax(dim=1)
    return F.interpolate(of_maps, windows.shape[2:], mode="bilinear")[:, 0], of_pixels
