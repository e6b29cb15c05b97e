"""The learner with a simulator's labels: an asymmetric actor-critic on supervised keypoints.

The critics read the true state, and so cannot shape mu. The actor's loss does, with a regression
on the tool's offset from the goal and imitation of the task's expert. Only the auxiliary step needs
pictures: supervised keypoints keep their meaning as training goes on, so the z that was stored when
acting can be used again.
"""

from __future__ import annotations

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Optimizer

from t2rd_core.errors import InputError
from t2rd_core.learning.data.replay_buffer import Batch, ReplayBuffer
from t2rd_core.learning.data.workers import Step
from t2rd_core.learning.method import AuxiliaryBatch, CriticBatch
from t2rd_core.learning.muon import Muon
from t2rd_core.learning.networks import follow, linear
from t2rd_core.learning.optimisers import Optimisers, adam
from t2rd_core.learning.sac import Metrics, SacCore
from t2rd_core.learning.vision.encoders import Encoding, KeypointEncoder
from t2rd_core.learning.vision.keypoint_encoder import DetectorEncoder, content_of, read_weights
from t2rd_core.runtime.spec import IMAGE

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
            batch, poses = replay.sample(size, rng, share, steps), None
            if replay.has("pose_image"):
                poses = replay.sample(settings.pose_batch_size, rng)
            metrics |= self.update_auxiliary(batch, poses)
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
        if batch.has("keypoint_shifts"):
            z = self._through_other_cameras(batch, z)
        mu = self.method.actor_head(z)
        loss, entropy = self._actor_loss(batch, z, mu)
        losses = {"actor": loss}
        if weight := self.settings.offset_weight:
            offset = batch.now("state")[:, :OFFSET_SIZE]
            losses["offset"] = weight * F.smooth_l1_loss(self.offset_head(mu), offset, beta=0.1)
        if batch.has("expert_action"):
            inputs, explores = self._with_position(mu, batch), self.settings.imitate_exploring
            action = self.actor(inputs)[0] if explores else self.actor.best_action(inputs)
            miss = F.smooth_l1_loss(action, batch.now("expert_action"), beta=0.5)
            losses["imitation"] = self.settings.imitation_weight * miss
        return self._descend("actor", losses) | self._update_temperature(entropy)

    def update_auxiliary(self, batch: Batch, poses: Batch | None = None) -> Metrics:
        shared, encoder = self.auxiliary_batch(batch), self.method.encoder
        losses, weight = {}, self.settings.keypoint_weight
        if isinstance(encoder, DetectorEncoder) and batch.has("in_view"):
            losses["keypoint"] = weight * self._detector_loss(encoder, shared, poses)
        elif weight and isinstance(encoder, DetectorEncoder | KeypointEncoder):
            loss = encoder.keypoint_loss(shared.augmented.maps, shared.views.keypoints)
            losses["keypoint"] = weight * loss
        return self._descend_auxiliary(shared, self.method.auxiliary_losses(shared) | losses)

    def begin(self, first: Step) -> None:
        settings, encoder = self.settings, self.method.encoder
        if settings.starts_pretrained and isinstance(encoder, DetectorEncoder):
            # The labels are those of a paired view too, as it has the same camera.
            stacks = np.concatenate([first[IMAGE], first.get("paired_image", first[IMAGE])])
            images = self.policy.window(torch.as_tensor(stacks[..., -3:], device=self.device))
            truth, in_view = (
                torch.as_tensor(np.concatenate([first[name]] * 2), device=self.device)
                for name in ("keypoints", "in_view")
            )
            truth = truth * settings.image_size_px / settings.window_px
            weights = read_weights(settings.pretrained, settings.encoder_channels)
            encoder.start_from(weights, images, truth, in_view)
        super().begin(first)

    def _through_other_cameras(self, batch: Batch, z: Tensor) -> Tensor:
        """z is linear in the keypoints, so this keeps the encoder's own errors in it."""
        settings, shifts = self.settings, batch.now("keypoint_shifts")
        shifts = shifts[:, int(batch.rng.integers(shifts.shape[1]))]
        change = content_of(shifts) * settings.image_size_px / settings.window_px
        change[round(len(z) * settings.shifted_keypoint_share) :] = 0
        return z + F.pad(change, (0, z.shape[1] - change.shape[1]))

    def _detector_loss(
        self, encoder: DetectorEncoder, shared: AuxiliaryBatch, poses: Batch | None
    ) -> Tensor:
        """Episodes and poses go through in one batch, which the method's losses then share."""
        views = shared.views
        parts = [(views.augmented, views.keypoints, views.batch.now("in_view"))]
        if poses:
            parts.append((*self._views(poses).poses, poses.now("pose_in_view")))
        images, truth, in_view = map(torch.cat, zip(*parts, strict=True))
        z, maps = encoder(images.contiguous(memory_format=torch.channels_last))
        shared.augmented = Encoding(z[: len(views.batch)], maps[: len(views.batch)])
        return encoder.keypoint_loss(maps, truth, in_view)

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
        if settings.keypoint_weight and isinstance(encoder, DetectorEncoder | KeypointEncoder):
            share = settings.pretrained_rate_share if settings.starts_pretrained else 1.0
            if rate := share * settings.muon_learning_rate:
                supervised.append(Muon(encoder.normalised_filters(), rate))
            supervised.append(adam([encoder], share * settings.keypoint_learning_rate, supervised))
        return Optimisers(settings, *self._trained_parts(), self.log_alpha, self.method, supervised)
