"""The learner with a simulator's labels: an asymmetric actor-critic on supervised keypoints.

The critics usually read the true state, and so cannot shape mu. The actor's loss does, with a
regression on the tool's offset from the goal and imitation of the task's expert. Only the auxiliary
step needs images: supervised keypoints keep their meaning as training goes on, so the z that was
stored when acting can be used again.
"""

from __future__ import annotations

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Optimizer

from t2rd_core.errors import InputError
from t2rd_core.learning.base_learner import Metrics
from t2rd_core.learning.data.replay_buffer import Batch, ReplayBuffer
from t2rd_core.learning.data.workers import Step
from t2rd_core.learning.keypoint_trainer import KeypointTrainer, warm_start
from t2rd_core.learning.method import AuxiliaryBatch, CriticBatch, Sizes
from t2rd_core.learning.networks import in_mirrors, linear
from t2rd_core.learning.optimisers import scale_rates
from t2rd_core.learning.sac import SacCore
from t2rd_core.learning.vision.encoders import Encoding
from t2rd_core.learning.vision.keypoint_encoder import KeypointEncoder, Labelled
from t2rd_core.learning.vision.metric_encoder import MetricEncoder
from t2rd_core.runtime.spec import IMAGE, TOOL_POSITION
from t2rd_core.settings.schema import Settings

OFFSET_SIZE = 3  # an environment's `state` starts with the tool's offset from the goal
# The keypoint rates fall with the root of the steps from here on. The actor learns on the
# encoder's output all along, and a rate that stayed high would keep that noisy until the end.
_KEYPOINT_CALMING_STEPS = 600


class PrivilegedSac(SacCore):
    _keypoint_trainer: KeypointTrainer | None = None

    def __init__(self, settings: Settings, sizes: Sizes, device: torch.device) -> None:
        super().__init__(settings, sizes, device)
        self._labels = self.labels(settings)

    @staticmethod
    def labels(settings: Settings) -> list[str]:
        own, shifts = settings.privileged, settings.privileged.shifted_keypoint_share
        needed: dict[str, object] = {"state": True, "keypoints": settings.labels.keypoint_weight}
        if settings.teaches_detector:
            needed |= {
                "in_view": True,
                "pose": settings.keypoints.pose_batch_size and not settings.freeze_encoder,
                TOOL_POSITION: settings.reads_tool_height and not settings.cell.proprio,
                "keypoint_shifts": shifts,
                "goal_shifts": shifts and own.shifts_goal and not settings.cell.proprio,
                "expert_action": own.imitation_weight,
            }
        return [name for name, is_needed in needed.items() if is_needed]

    @property
    def replay_columns(self) -> set[str]:
        columns = super().replay_columns | set(self._labels) - {"pose", "goal_shifts"}
        if "pose" in self._labels:
            columns |= {"pose_image", "pose_keypoints", "pose_in_view"}
        if self.settings.labels.stored_features:
            columns.add("features")
            if self.settings.cell.paired and not self.method.reads_clean_images:
                columns.remove(IMAGE)
        return columns

    def begin(self, first: Step) -> None:
        settings, encoder = self.settings, self.method.encoder
        if isinstance(encoder, KeypointEncoder) and settings.starts_pretrained:
            # The labels are those of a paired view too, as it has the same camera.
            stacks = np.concatenate([first[IMAGE], first.get("paired_image", first[IMAGE])])
            images = self.policy.window(self._tensor(stacks[..., -3:]))
            labels = (np.concatenate([first[name]] * 2) for name in ("keypoints", "in_view"))
            truth, in_view = map(self._tensor, labels)
            truth = truth * settings.episodes.image_size_px / settings.window_px
            robot = self.sizes.robot_spec if self.sizes.robot else None
            warm_start(encoder, settings, Labelled(images, truth, in_view), robot)
        super().begin(first)

    def schedule(self, steps: int) -> None:
        super().schedule(steps)
        if self._keypoint_trainer:
            calm = (1 + steps / _KEYPOINT_CALMING_STEPS) ** -0.5
            scale_rates(self._keypoint_trainer.optimisers, self._rate_share() * calm)

    def update(self, replay: ReplayBuffer, index: int, rng: np.random.Generator) -> Metrics:
        settings, batch = self.settings, self._sample(replay, rng)
        actor_learns = index % settings.sac.actor_every == 0
        critic_batch = self.critic_batch(batch, needs_z=actor_learns)
        metrics = self.update_critic(critic_batch)
        if actor_learns:
            z = critic_batch.z
            metrics |= self.update_actor(batch, z.detach() if self._critics_read_mu else z)
            self._update_targets()
        if (index + 1) % settings.sac.auxiliary_every == 0:
            batch, size = self._auxiliary_sample(replay, rng), settings.keypoints.pose_batch_size
            poses = replay.sample(size, rng) if "pose" in self._labels else None
            metrics |= self.update_auxiliary(batch, poses)
        return metrics

    def critic_batch(self, batch: Batch, needs_z: bool = True) -> CriticBatch:
        if not self.settings.labels.stored_features:
            return super().critic_batch(batch, needs_z)
        next_z = batch.next("features")
        target = self._td_target(batch, next_z, next_z)
        return CriticBatch(self, self._views(batch), batch.now("features"), target)

    def update_actor(self, batch: Batch, z: Tensor) -> Metrics:
        if "keypoint_shifts" in self._labels:
            z = self._through_other_cameras(batch, z)
        encoder, mirrors = self.method.encoder, None
        if "expert_action" in self._labels and isinstance(encoder, MetricEncoder):
            mirrors = encoder.random_mirrors(z)
        mu = self.method.actor_head(in_mirrors(z, mirrors))
        loss, entropy = self._actor_loss(batch, z, mu, mirrors)
        losses = {"actor": loss}
        if weight := self.settings.labels.offset_weight:
            offset = in_mirrors(batch.now("state")[:, :OFFSET_SIZE], mirrors)
            losses["offset"] = weight * F.smooth_l1_loss(self.offset_head(mu), offset, beta=0.1)
        if "expert_action" in self._labels:
            wanted, own = in_mirrors(batch.now("expert_action"), mirrors), self.settings.privileged
            inputs = self._actor_input(mu, batch)
            explores = own.imitate_exploring
            action = self.actor(inputs)[0] if explores else self.actor.best_action(inputs)
            miss = F.smooth_l1_loss(action, wanted, beta=0.5)
            losses["imitation"] = own.imitation_weight * miss
        return self._descend("actor", losses) | self._update_temperature(entropy)

    def update_auxiliary(self, batch: Batch, poses: Batch | None = None) -> Metrics:
        shared, losses = self.auxiliary_batch(batch), {}
        if self._keypoint_trainer:
            weight = self.settings.labels.keypoint_weight
            losses["keypoint"] = weight * self._keypoint_loss(shared, poses)
        elif self.settings.reads_tool_height:
            shared.augmented = self.method.encoder(shared.views.augmented, self._tool_m(batch))
        return self._descend_auxiliary(shared, self.method.auxiliary_losses(shared) | losses)

    def _through_other_cameras(self, batch: Batch, z: Tensor) -> Tensor:
        """It adds the change that the true keypoints make, so the encoder's errors stay in z."""
        settings, encoder, shifts = self.settings, self.method.encoder, batch.now("keypoint_shifts")
        assert isinstance(encoder, KeypointEncoder)
        truth, scale = batch.now("keypoints"), settings.episodes.image_size_px / settings.window_px
        shifted = truth + shifts[:, int(batch.rng.integers(shifts.shape[1]))]
        before, after = (encoder.content(scale * x, self._tool_m(batch)) for x in (truth, shifted))
        change = after - before
        change[round(len(z) * settings.privileged.shifted_keypoint_share) :] = 0
        return z + F.pad(change, (0, z.shape[1] - change.shape[1]))

    def _tool_m(self, batch: Batch) -> Tensor | None:
        return batch.now(TOOL_POSITION) if batch.has(TOOL_POSITION) else None

    def _keypoint_loss(self, shared: AuxiliaryBatch, poses: Batch | None) -> Tensor:
        """Episodes and poses go through in one batch, which the method's losses then share."""
        views, encoder = shared.views, self.method.encoder
        assert isinstance(encoder, KeypointEncoder)
        images, truth = views.augmented, views.keypoints
        is_known = "in_view" in self._labels
        in_view = views.batch.now("in_view") if is_known else torch.ones_like(truth[..., 0])
        parts = [Labelled(images, truth, in_view)]
        if poses:
            parts.append(Labelled(*self._views(poses).poses, poses.now("pose_in_view")))
        both = Labelled.joined(parts)
        inputs = [both.images.contiguous(memory_format=torch.channels_last)]
        if self.settings.reads_tool_height:  # the poses' z is not used
            inputs.append(F.pad(views.batch.now(TOOL_POSITION), (0, 0, 0, len(poses or ()))))
        found = encoder(*inputs)
        shared.augmented = Encoding(found.z[: len(images)], found.maps[: len(images)])
        return encoder.detector.loss(found.maps, both.keypoints, both.in_view)

    def _make_actor_extras(self) -> list[nn.Module]:
        if not self.settings.labels.offset_weight:
            return []
        if self.sizes.state < OFFSET_SIZE:
            raise InputError(
                "this task's state holds no offset from a goal; set offset_weight to 0"
            )
        self.offset_head = linear(self.settings.sac.mu_size, OFFSET_SIZE)
        return [self.offset_head]

    def _make_encoder_optimisers(self) -> list[Optimizer]:
        settings, encoder = self.settings, self.method.encoder
        is_taught = settings.labels.keypoint_weight and not settings.keypoints.freeze_encoder
        if not (is_taught and isinstance(encoder, KeypointEncoder)):
            return []
        share = settings.privileged.pretrained_rate_share if settings.starts_pretrained else 1.0
        muon_rate = share * settings.keypoints.muon_learning_rate
        adam_rate = share * settings.keypoints.keypoint_learning_rate
        self._keypoint_trainer = KeypointTrainer([encoder], muon_rate, adam_rate)
        return self._keypoint_trainer.optimisers
