"""SVEA (Hansen et al.): the critics learn the same target from the clean and the augmented view."""

from __future__ import annotations

from torch import Tensor

from t2rd_core.learning.method import CriticBatch, Losses, Method


class Svea(Method):
    needs_pixel_critics = True

    def critic_losses(self, batch: CriticBatch) -> Losses:
        augmented_z = self.encoder(self.augmented_view(batch)).z
        return {
            "critic": batch.td_loss(batch.values(batch.z)) / 2,
            "augmented_critic": batch.td_loss(batch.values(augmented_z)) / 2,
        }

    def augmented_view(self, batch: CriticBatch) -> Tensor:
        return batch.views.augmented


METHOD = Svea
