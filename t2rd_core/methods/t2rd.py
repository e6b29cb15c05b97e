"""T2RD (Wang et al.): split z into a task part mu and a style part epsilon, and act on mu.

mu is taken from the augmented view and everything that it is compared with from the clean one, so
mu can lower the three losses only by keeping what both views share.
"""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2rd_core.learning.encoders import Encoder
from t2rd_core.learning.method import AuxiliaryBatch, Method, Sizes
from t2rd_core.learning.networks import bounded, follow, frozen_copy, linear, mlp
from t2rd_core.learning.views import Views
from t2rd_core.settings import Settings


class DualHead(nn.Module):
    """The projection g. Calling it gives mu alone, which is all that a policy runs."""

    def __init__(self, encoder: Encoder, mu_size: int) -> None:
        super().__init__()
        self._content_size = encoder.content_size
        self._style_size = encoder.size - encoder.content_size
        width = 2 * mu_size
        self.trunk = nn.Sequential(
            linear(encoder.content_size, width), nn.LayerNorm(width), nn.ReLU()
        )
        self.content = bounded(width, mu_size)
        self.style = bounded(width + self._style_size, mu_size)

    def forward(self, z: Tensor) -> Tensor:
        return self.content(self.trunk(z[:, : self._content_size]))

    def split(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """mu and epsilon."""
        shared = self.trunk(z[:, : self._content_size])
        style_input = torch.cat([shared, z[:, self._content_size :]], dim=1)
        return self.content(shared), self.style(style_input)


class T2rd(Method):
    actor_head: DualHead

    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        size = settings.mu_size
        width = min(256, settings.hidden_size)
        self.target_encoder = frozen_copy(self.encoder)
        self.target_head = frozen_copy(self.actor_head)
        self.predictor = (
            nn.Sequential(linear(size, size), nn.BatchNorm1d(size), nn.ReLU(), linear(size, size))
            if settings.predictor
            else nn.Identity()
        )
        self.reconstructor = mlp(2 * size, width, self.encoder.size)
        self.dynamics = mlp(size + sizes.action, width, width, size)

    def make_heads(self) -> tuple[nn.Module, nn.Module]:
        shared = DualHead(self.encoder, self.settings.mu_size)
        return shared, shared

    def auxiliary_losses(self, batch: AuxiliaryBatch) -> dict[str, Tensor]:
        settings, views = self.settings, batch.views
        content = self.predictor(self.actor_head(batch.augmented.z))
        with torch.no_grad():
            z, next_z = self._clean_latents(views)
            mu, epsilon = self.target_head.split(z)
            next_mu = self.target_head(next_z)
        rebuilt_z = self.reconstructor(torch.cat([content, epsilon], dim=1))
        foreseen_mu = self.dynamics(torch.cat([content, views.batch.now("action")], dim=1))
        return {
            "consistency": settings.consistency_weight * self._distance(content, mu),
            "reconstruction": settings.reconstruction_weight * self._distance(rebuilt_z, z),
            "dynamics": settings.dynamics_weight * self._distance(foreseen_mu, next_mu),
        }

    def after_auxiliary_step(self) -> None:
        follow(self.target_head, self.actor_head, self.settings.ema_rate)
        if not self.settings.stored_features:
            follow(self.target_encoder, self.encoder, self.settings.ema_rate)

    def _clean_latents(self, views: Views) -> tuple[Tensor, Tensor]:
        if self.settings.stored_features:
            # These come from an earlier encoder, just as the target encoder's would.
            return views.batch.now("features"), views.batch.next("features")
        return self.target_encoder(views.clean).z, self.target_encoder(views.next_clean).z

    def _distance(self, prediction: Tensor, target: Tensor) -> Tensor:
        if self.settings.normalised_losses:
            prediction, target = F.normalize(prediction, dim=1), F.normalize(target, dim=1)
        return F.mse_loss(prediction, target)


METHOD = T2rd
