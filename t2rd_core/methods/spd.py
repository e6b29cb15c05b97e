"""SPD (Kim et al.): dynamics across a weak and a strong view, which a discriminator confuses."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from t2rd_core.learning.method import AuxiliaryBatch, Losses, Method, Sizes
from t2rd_core.learning.networks import linear
from t2rd_core.settings.schema import Settings

_DYNAMICS_WEIGHT, _ADVERSARIAL_WEIGHT = 0.1, 0.001


def _model(inputs: int, width: int, outputs: int) -> nn.Sequential:
    hidden = (linear(inputs, width), nn.LayerNorm(width), nn.ReLU())
    return nn.Sequential(*hidden, linear(width, outputs), nn.Tanh())


class Spd(Method):
    needs_pixel_critics = True

    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        size, width = settings.sac.mu_size, self.model_width
        self.inverse_model = _model(2 * size, width, sizes.action)
        self.forward_model = _model(size + sizes.action, width, size)
        self.discriminator = _model(size, width, 1)

    def auxiliary_losses(self, batch: AuxiliaryBatch) -> Losses:
        views = batch.views
        weak, next_weak, strong, next_strong = (
            self.critic_head(self.encoder(images).z)
            for images in (views.clean, views.next_clean, views.augmented, views.next_augmented)
        )
        first = self.inverse_model(torch.cat([strong, next_weak], dim=1))
        second = self.inverse_model(torch.cat([weak, next_strong], dim=1))
        inverse = F.mse_loss(first, batch.action) + F.mse_loss(second, batch.action)
        fit = self._fit(strong, second, next_strong) + self._fit(weak, first, next_weak)

        # One step trains both sides, so each side's loss sees the other as a constant.
        fixed = {name: weight.detach() for name, weight in self.discriminator.named_parameters()}
        weak_score = self.discriminator(weak.detach())
        disguise = functional_call(self.discriminator, fixed, strong) - weak_score.detach()
        detection = weak_score - self.discriminator(strong.detach())
        return {
            "inverse": _DYNAMICS_WEIGHT * inverse / 2,
            "forward": -_DYNAMICS_WEIGHT * fit / 2,
            "adversarial": -_ADVERSARIAL_WEIGHT * F.logsigmoid(disguise).mean(),
            "discriminator": -_ADVERSARIAL_WEIGHT * F.logsigmoid(detection).mean(),
        }

    def _fit(self, present: Tensor, action: Tensor, following: Tensor) -> Tensor:
        foreseen = self.forward_model(torch.cat([present, action], dim=1))
        return F.cosine_similarity(foreseen, following.detach()).mean()


METHOD = Spd
