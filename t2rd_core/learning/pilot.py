"""The part of the agent that acts, and the only part that is exported."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from t2rd_core.learning.networks import Actor
from t2rd_core.settings import Settings

POSITION_SIZE = 3
_POSITION_SCALE_PER_M = 5.0  # makes the workspace about as wide as mu's range


def with_position(mu: Tensor, tool_position_m: Tensor | None) -> Tensor:
    if tool_position_m is None:
        return mu
    return torch.cat([mu, _POSITION_SCALE_PER_M * tool_position_m], dim=1)


class Pilot(nn.Module):
    """Encoder, mu head and the actor's mean, on pictures as the environment gives them."""

    def __init__(self, encoder: nn.Module, head: nn.Module, actor: Actor, settings: Settings):
        super().__init__()
        self.encoder, self.head, self.actor = encoder, head, actor
        margin_px = (settings.image_size_px - settings.window_px) // 2
        self._window = slice(margin_px, margin_px + settings.window_px)

    def window(self, image: Tensor) -> Tensor:
        """What the encoder reads of uint8 [N, H, W, C] pictures."""
        return image[:, self._window, self._window].float().permute(0, 3, 1, 2)

    def encode(self, image: Tensor) -> Tensor:
        return self.encoder(self.window(image)).z

    def forward(self, image: Tensor, tool_position: Tensor | None = None) -> tuple[Tensor, Tensor]:
        mu = self.head(self.encode(image))
        return self.actor.best_action(with_position(mu, tool_position)), mu
