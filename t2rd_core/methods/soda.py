"""SODA (Hansen and Wang): from the augmented view, predict a slow copy's code of the clean one."""

from __future__ import annotations

from t2rd_core.learning.method import AuxiliaryBatch, Losses, Method, Sizes
from t2rd_core.learning.networks import batch_normalised, distance, follow, frozen_copy
from t2rd_core.settings.schema import Settings


class Soda(Method):
    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.projector = batch_normalised(self.encoder.size, settings.sac.mu_size)
        self.predictor = batch_normalised(settings.sac.mu_size, settings.sac.mu_size)
        self.target_encoder = frozen_copy(self.encoder)
        self.target_projector = frozen_copy(self.projector)

    def auxiliary_losses(self, batch: AuxiliaryBatch) -> Losses:
        prediction = self.predictor(self.projector(batch.augmented.z))
        target = self.target_projector(self.target_encoder(batch.views.again().clean).z)
        return {"consistency": distance(prediction, target, normalised=True)}

    def after_auxiliary_step(self) -> None:
        follow(self.target_projector, self.projector, self.settings.target_branch.ema_rate)
        follow(self.target_encoder, self.encoder, self.settings.target_branch.ema_rate)


METHOD = Soda
