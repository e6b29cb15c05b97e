"""The papers' learner: it has pictures and rewards, and the critics' loss trains the encoder."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from t2rd_core.learning.data.replay_buffer import Batch, ReplayBuffer
from t2rd_core.learning.data.views import Views
from t2rd_core.learning.method import CriticBatch, Method
from t2rd_core.learning.networks import follow, frozen_copy
from t2rd_core.learning.optimisers import Optimisers
from t2rd_core.learning.sac import Metrics, SacCore


class PixelLearner(SacCore):
    @property
    def unread_columns(self) -> set[str]:
        return {"features", "state", "keypoints"}

    def update(self, replay: ReplayBuffer, index: int, rng: np.random.Generator) -> Metrics:
        settings, share = self.settings, self.settings.replay_newest_share
        updates = settings.steps * settings.updates_per_step
        in_first_phase = index < self.method.clean_share * updates
        if self.method.distil_share and not in_first_phase:
            return self._distil(replay, rng)
        batch = replay.sample(settings.batch_size, rng, share, settings.return_steps, cut=True)
        if in_first_phase:
            views = self._views(batch)
            critic_batch = self._critic_batch(views, views.clean, views.following().clean)
            metrics = self._descend("critic", Method.critic_losses(self.method, critic_batch))
        else:
            critic_batch = self.critic_batch(batch)
            metrics = self.update_critic(critic_batch)
        if index % settings.actor_every == 0:
            metrics |= self.update_actor(batch, critic_batch.z.detach())
            self._update_targets()
        if in_first_phase:
            self.method.after_auxiliary_step()  # a target branch keeps up, to teach later
        elif (index + 1) % settings.auxiliary_every == 0:
            metrics |= self.update_auxiliary(self._auxiliary_sample(replay, rng))
        return metrics

    def critic_batch(self, batch: Batch, needs_z: bool = True) -> CriticBatch:
        """These critics always need z."""
        views = self._views(batch)
        return self._critic_batch(views, *self.method.sac_views(views))

    def update_actor(self, batch: Batch, z: Tensor) -> Metrics:
        loss, entropy = self._actor_loss(batch, z, self.method.actor_head(z))
        return self._descend("actor", {"actor": loss}) | self._update_temperature(entropy)

    def update_auxiliary(self, batch: Batch) -> Metrics:
        shared = self.auxiliary_batch(batch)
        return self._descend_auxiliary(shared, self.method.auxiliary_losses(shared))

    def target_mu(self, images: Tensor) -> Tensor:
        return self.target_head(self.target_encoder(images).z)

    def load_pretrained(self) -> None:
        super().load_pretrained()
        self.target_encoder.load_state_dict(self.method.encoder.state_dict())

    def _critic_batch(self, views: Views, image: Tensor, next_image: Tensor) -> CriticBatch:
        batch, encoder = views.batch, self.method.encoder
        with torch.no_grad():
            next_z = self.target_encoder(next_image).z
            next_mu = self._with_position(self.target_head(next_z), batch.following())
            if self.settings.next_action_encoder == "online":
                next_z = encoder(next_image).z
            target = self._td_target(batch, next_z, next_mu)
        return CriticBatch(self, views, encoder(image).z, target)

    def _distil(self, replay: ReplayBuffer, rng: np.random.Generator) -> Metrics:
        """The target branch stays as SAC left it, so that the losses cannot collapse the code."""
        shared = self.auxiliary_batch(self._auxiliary_sample(replay, rng))
        losses = self.method.auxiliary_losses(shared)
        return self._descend("auxiliary", losses) if losses else {}

    def _auxiliary_sample(self, replay: ReplayBuffer, rng: np.random.Generator) -> Batch:
        size, share = self.settings.auxiliary_batch_size, self.settings.replay_newest_share
        return replay.sample(size, rng, share, self.method.auxiliary_steps)

    def _update_targets(self) -> None:
        settings = self.settings
        follow(self.target_critic, self.critic, settings.critic_target_rate)
        follow(self.target_head, self.method.critic_head, settings.encoder_target_rate)
        follow(self.target_encoder, self.method.encoder, settings.encoder_target_rate)

    @property
    def _critic_input_size(self) -> int:
        return self.policy.actor_input_size

    def _critic_input(self, batch: Batch, z: Tensor) -> Tensor:
        return self._with_position(self.method.critic_head(z), batch)

    def _add_networks(self) -> None:
        self.target_encoder = frozen_copy(self.method.encoder)
        self.target_head = frozen_copy(self.method.critic_head)

    def _make_optimisers(self) -> Optimisers:
        method = self.method
        critic_parts = [self.critic, method.critic_head, method.encoder, self.policy.wrist_encoder]
        actor_parts = [self.actor, *method.heads_of_actor_alone]
        return Optimisers(self.settings, critic_parts, actor_parts, self.log_alpha, method)
