"""The part of a learner that acts, and the only part that is exported."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from t2rd_core.learning.method import Method, Sizes
from t2rd_core.learning.networks import Actor
from t2rd_core.settings import Settings

POSITION_SIZE = 3
_POSITION_SCALE_PER_M = 5.0  # makes the workspace about as wide as mu's range


def with_position(mu: Tensor, tool_position_m: Tensor | None) -> Tensor:
    if tool_position_m is None:
        return mu
    return torch.cat([mu, _POSITION_SCALE_PER_M * tool_position_m], dim=1)


class Outputs(NamedTuple):
    """The last two are the encoder's, and None if it has none."""

    action: Tensor
    mu: Tensor
    keypoints: Tensor | None
    confidence: Tensor | None


class PolicyNetwork(nn.Module):
    """Encoder, mu head and the actor's mean, on pictures as the environment gives them."""

    def __init__(self, encoder: nn.Module, head: nn.Module, actor: Actor, settings: Settings):
        super().__init__()
        self.encoder, self.head, self.actor = encoder, head, actor
        self.actor_input_size = _actor_input_size(settings)
        margin_px = (settings.image_size_px - settings.window_px) // 2
        self._window = slice(margin_px, margin_px + settings.window_px)

    @classmethod
    def of(cls, method: Method, sizes: Sizes) -> PolicyNetwork:
        """The method's own encoder and head, with a new actor."""
        settings = method.settings
        actor = Actor(_actor_input_size(settings), settings.hidden_size, sizes.action)
        return cls(method.encoder, method.actor_head, actor, settings)

    def window(self, image: Tensor) -> Tensor:
        """What the encoder reads of uint8 [N, H, W, C] pictures."""
        return image[:, self._window, self._window].float().permute(0, 3, 1, 2)

    def encode(self, image: Tensor) -> Tensor:
        return self.encoder(self.window(image)).z

    def outputs(self, image: Tensor, tool_position: Tensor | None = None) -> Outputs:
        encoding = self.encoder(self.window(image))
        mu = self.head(encoding.z)
        action = self.actor.best_action(with_position(mu, tool_position))
        return Outputs(action, mu, encoding.keypoints, encoding.confidence)

    def forward(self, image: Tensor, tool_position: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return self.outputs(image, tool_position)[:2]


def _actor_input_size(settings: Settings) -> int:
    return settings.mu_size + POSITION_SIZE * settings.proprio
