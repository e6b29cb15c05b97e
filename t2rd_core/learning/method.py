"""What a method may change in the shared SAC. Left as it is, this is SAC itself."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from t2rd_core.learning.encoders import (
    Encoder,
    Encoding,
    KeypointEncoder,
    paper_encoder,
    small_encoder,
)
from t2rd_core.learning.networks import Projection
from t2rd_core.learning.views import Views
from t2rd_core.settings import Settings


@dataclass(frozen=True)
class Sizes:
    """What the networks need to know of the environment. Labels that it lacks have size 0."""

    action: int
    state: int = 0
    keypoints: int = 0


class AuxiliaryBatch:
    """Lets every loss of an auxiliary step share one pass over the augmented view."""

    def __init__(self, views: Views, encoder: nn.Module) -> None:
        self.views = views
        self._encoder = encoder

    @cached_property
    def augmented(self) -> Encoding:
        return self._encoder(self.views.augmented)


class Method(nn.Module):
    """`actor_head(encoder(image).z)` is mu, and is what gets exported with the actor."""

    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__()
        self.settings = settings
        self.encoder = self.make_encoder(sizes)
        self.actor_head, self.critic_head = self.make_heads()

    def make_encoder(self, sizes: Sizes) -> Encoder:
        settings = self.settings
        shape = (settings.frames, settings.encoder_channels, settings.window_px)
        if settings.encoder == "keypoint":
            return KeypointEncoder(*shape, sizes.keypoints)
        return paper_encoder(*shape) if settings.encoder == "paper" else small_encoder(*shape)

    def make_heads(self) -> tuple[nn.Module, nn.Module]:
        """The actor's projection and the critics'. They may be one and the same."""
        sizes = (self.encoder.content_size, self.settings.mu_size)
        return Projection(*sizes), Projection(*sizes)

    def sac_views(self, views: Views) -> tuple[Tensor, Tensor]:
        """The pictures now and one step later from which SAC learns."""
        return views.partly_augmented(self.settings.augmented_critic_share), views.next_clean

    def critic_loss(self, values: Tensor, target: Tensor) -> Tensor:
        return torch.square(values - target).mean(dim=1).sum()

    def auxiliary_losses(self, batch: AuxiliaryBatch) -> dict[str, Tensor]:
        """Weighted terms by name. One optimiser step on their sum trains all they reach."""
        return {}

    def after_auxiliary_step(self) -> None:
        pass
