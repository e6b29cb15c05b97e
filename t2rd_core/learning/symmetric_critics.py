"""The ablation `--critic-input mu` of the privileged learner: labels, but critics that read mu."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from t2rd_core.learning.data.replay_buffer import Batch
from t2rd_core.learning.method import CriticBatch
from t2rd_core.learning.networks import follow, frozen_copy
from t2rd_core.learning.privileged_sac import PrivilegedLearner
from t2rd_core.learning.sac import Metrics


class WithSymmetricCritics(PrivilegedLearner):
    def critic_batch(self, batch: Batch, needs_z: bool = True) -> CriticBatch:
        views, encoder = self._views(batch), self.method.encoder
        if self.settings.stored_features:
            z, next_z = batch.now("features"), batch.next("features")
            next_mu = self.target_head(next_z)
        else:
            image, next_image = self.method.sac_views(views)
            with torch.no_grad():
                next_z, next_mu = encoder(next_image).z, self.target_mu(next_image)
            z = encoder(image).z
        next_input = self._with_position(next_mu, batch.following())
        return CriticBatch(self, views, z, self._td_target(batch, next_z, next_input))

    def update_actor(self, batch: Batch, z: Tensor) -> Metrics:
        return super().update_actor(batch, z.detach())

    def target_mu(self, images: Tensor) -> Tensor:
        return self.target_head(self.target_encoder(images).z)

    def load_pretrained(self) -> None:
        super().load_pretrained()
        if not self.settings.stored_features:
            self.target_encoder.load_state_dict(self.method.encoder.state_dict())

    def _update_targets(self) -> None:
        super()._update_targets()
        follow(self.target_head, self.method.critic_head, self.settings.encoder_target_rate)
        if not self.settings.stored_features:
            follow(self.target_encoder, self.method.encoder, self.settings.encoder_target_rate)

    @property
    def _critic_input_size(self) -> int:
        return self.policy.actor_input_size

    def _critic_input(self, batch: Batch, z: Tensor) -> Tensor:
        return self._with_position(self.method.critic_head(z), batch)

    def _add_networks(self) -> None:
        super()._add_networks()
        self.target_head = frozen_copy(self.method.critic_head)
        if not self.settings.stored_features:
            self.target_encoder = frozen_copy(self.method.encoder)

    def _trained_parts(self) -> tuple[list[nn.Module], list[nn.Module]]:
        method = self.method
        actor_parts = [self.actor, self.offset_head, *method.heads_of_actor_alone]
        encoders = [method.encoder, self.policy.wrist_encoder]
        return [self.critic, method.critic_head, *encoders], actor_parts
