"""CURL (Laskin et al.): among a batch, recognise another crop of the same image."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import nn

from t2rd_core.learning.method import AuxiliaryBatch, Losses, Method, Sizes
from t2rd_core.settings.schema import Settings


class Curl(Method):
    needs_pixel_critics = True

    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.bilinear = nn.Parameter(torch.rand(settings.sac.mu_size, settings.sac.mu_size))

    def auxiliary_losses(self, batch: AuxiliaryBatch) -> Losses:
        queries = self.critic_head(self.encoder(batch.views.clean).z)
        keys = batch.sac.target_mu(batch.views.again().clean)
        logits = queries @ self.bilinear @ keys.T
        own_key = torch.arange(len(logits), device=logits.device)
        return {"contrastive": F.cross_entropy(logits, own_key)}


METHOD = Curl
