"""The learner with a simulator's labels: an asymmetric actor-critic on supervised keypoints.

The critics read the true state, and so cannot shape mu. The actor's loss does, with a regression
on the tool's offset from the goal. Only the auxiliary step needs pictures: supervised keypoints
keep their meaning as training goes on, so the z that was stored when acting can be used again.
"""

from __future__ import annotations

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Optimizer

from t2rd_core.errors import InputError
from t2rd_core.learning.encoders import KeypointEncoder
from t2rd_core.learning.method import CriticBatch
from t2rd_core.learning.muon import Muon
from t2rd_core.learning.networks import follow, linear
from t2rd_core.learning.optimisers import Optimisers, adam
from t2rd_core.learning.replay_buffer import Batch, ReplayBuffer
from t2rd_core.learning.sac import Metrics, SacCore

OFFSET_SIZE = 3  # an environment's `state` starts with the tool's offset from the goal


class PrivilegedLearner(SacCore):
    @property
    def unread_columns(self) -> set[str]:
        settings = self.settings
        has_other_views = settings.stored_features and settings.paired
        is_read = {
            "image": not has_other_views or self.method.reads_clean_pictures,
            "features": settings.stored_features,
            "keypoints": settings.keypoint_weight,
        }
        return {name for name, read in is_read.items() if not read}

    def update(self, replay: ReplayBuffer, index: int, rng: np.random.Generator) -> Metrics:
        settings, share = self.settings, self.settings.replay_newest_share
        batch = replay.sample(settings.batch_size, rng, share, settings.return_steps, cut=True)
        actor_learns = index % settings.actor_every == 0
        critic_batch = self.critic_batch(batch, needs_z=actor_learns)
        metrics = self.update_critic(critic_batch)
        if actor_learns:
            metrics |= self.update_actor(batch, critic_batch.z)
            self._update_targets()
        if (index + 1) % settings.auxiliary_every == 0:
            size, steps = settings.auxiliary_batch_size, self.method.auxiliary_steps
            metrics |= self.update_auxiliary(replay.sample(size, rng, share, steps))
        return metrics

    def critic_batch(self, batch: Batch, needs_z: bool = True) -> CriticBatch:
        """Only the actor needs z, so an update without it spares the encoder a pass."""
        views, encoder = self._views(batch), self.method.encoder
        if self.settings.stored_features:
            z, next_z = batch.now("features"), batch.next("features")
        else:
            image, next_image = self.method.sac_views(views)
            with torch.no_grad():
                next_z = encoder(next_image).z
            z = encoder(image).z if needs_z else next_z
        return CriticBatch(self, views, z, self._td_target(batch, next_z, batch.next("state")))

    def update_actor(self, batch: Batch, z: Tensor) -> Metrics:
        mu = self.method.actor_head(z)
        loss, entropy = self._actor_loss(batch, z, mu)
        losses = {"actor": loss}
        if weight := self.settings.offset_weight:
            offset = batch.now("state")[:, :OFFSET_SIZE]
            losses["offset"] = weight * F.smooth_l1_loss(self.offset_head(mu), offset, beta=0.1)
        return self._descend("actor", losses) | self._update_temperature(entropy)

    def update_auxiliary(self, batch: Batch) -> Metrics:
        shared, encoder = self.auxiliary_batch(batch), self.method.encoder
        losses = self.method.auxiliary_losses(shared)
        if (weight := self.settings.keypoint_weight) and isinstance(encoder, KeypointEncoder):
            loss = encoder.keypoint_loss(shared.augmented.maps, shared.views.keypoints)
            losses["keypoint"] = weight * loss
        return self._descend_auxiliary(shared, losses)

    def _update_targets(self) -> None:
        follow(self.target_critic, self.critic, self.settings.critic_target_rate)

    @property
    def _critic_input_size(self) -> int:
        return self.sizes.state

    def _critic_input(self, batch: Batch, z: Tensor) -> Tensor:
        return batch.now("state")

    def _add_networks(self) -> None:
        if self.settings.offset_weight and self.sizes.state < OFFSET_SIZE:
            raise InputError(
                "this task's state holds no offset from a goal; set offset_weight to 0"
            )
        is_taught = self.settings.offset_weight
        self.offset_head = linear(self.settings.mu_size, OFFSET_SIZE) if is_taught else nn.Module()

    def _trained_parts(self) -> tuple[list[nn.Module], list[nn.Module]]:
        """By the critics' loss, and by the actor's."""
        method = self.method
        encoders = [method.encoder, self.policy.wrist_encoder]
        return [self.critic], [self.actor, self.offset_head, method.actor_head, *encoders]

    def _make_optimisers(self) -> Optimisers:
        settings, encoder = self.settings, self.method.encoder
        supervised: list[Optimizer] = []
        if settings.keypoint_weight and isinstance(encoder, KeypointEncoder):
            if settings.muon_learning_rate:
                supervised.append(Muon(encoder.normalised_filters(), settings.muon_learning_rate))
            supervised.append(adam([encoder], settings.keypoint_learning_rate, supervised))
        return Optimisers(settings, *self._trained_parts(), self.log_alpha, self.method, supervised)
