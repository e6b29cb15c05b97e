"""BiT (Hu et al.): predict a transition forwards and backwards, through a predicted action.

The present is encoded from the augmented view, and everything else from the clean one by a slow
copy. The policy shares only the encoder with these models.
"""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import nn

from t2rd_core.learning.method import AuxiliaryBatch, Losses, Method, Sizes
from t2rd_core.learning.networks import batch_normalised, distance, follow, frozen_copy, mlp
from t2rd_core.settings.schema import Settings


class Bit(Method):
    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        size, hidden = settings.sac.mu_size, (self.model_width,) * 2
        self.projector = batch_normalised(self.encoder.size, size)
        self.predictor = batch_normalised(size, size)
        self.target_encoder = frozen_copy(self.encoder)
        self.target_projector = frozen_copy(self.projector)
        self.inverse_model = nn.Sequential(mlp(2 * size, *hidden, sizes.action), nn.Tanh())
        self.forward_model = mlp(size + sizes.action, *hidden, size)
        self.backward_model = mlp(sizes.action + size, *hidden, size)

    def auxiliary_losses(self, batch: AuxiliaryBatch) -> Losses:
        weights, views, losses = self.settings.bit, batch.views, {}
        normalised = self.settings.target_branch.normalised_losses
        if not (weights.action_weight or weights.forward_weight or weights.backward_weight):
            return {}
        present = self.predictor(self.projector(batch.augmented.z))
        following = self.target_projector(self.target_encoder(views.next_clean).z)
        batch.notes["bit/latent_sd"] = following.std(dim=0).mean()  # shows collapse or growth
        action = batch.action
        if weight := weights.action_weight:
            # Not detached: this is the only way by which the backward loss reaches the encoder.
            action = self.inverse_model(torch.cat([present, following], dim=1))
            losses["action"] = weight * F.mse_loss(action, batch.action)
        if weight := weights.forward_weight:
            foreseen = self.forward_model(torch.cat([present, action], dim=1))
            losses["forward"] = weight * distance(foreseen, following, normalised)
        if weight := weights.backward_weight:
            clean = self.target_projector(self.target_encoder(views.clean).z)
            recalled = self.backward_model(torch.cat([action, following], dim=1))
            losses["backward"] = weight * distance(recalled, clean, normalised)
        return losses

    def after_auxiliary_step(self) -> None:
        follow(self.target_encoder, self.encoder, self.settings.target_branch.ema_rate)
        follow(self.target_projector, self.projector, self.settings.target_branch.ema_rate)


METHOD = Bit
