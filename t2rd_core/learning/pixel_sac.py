"""The papers' learner: it has images and rewards, and the critics' loss trains the encoder."""

from __future__ import annotations

import numpy as np
from torch import Tensor
from torch.optim import Optimizer

from t2rd_core.learning.base_learner import Metrics
from t2rd_core.learning.data.replay_buffer import Batch, ReplayBuffer
from t2rd_core.learning.method import Method
from t2rd_core.learning.optimisers import Muon
from t2rd_core.learning.sac import SacCore
from t2rd_core.settings.schema import Settings


class PixelSac(SacCore):
    @staticmethod
    def labels(settings: Settings) -> list[str]:
        """An untaught keypoint encoder takes only their number from the true keypoints."""
        return ["keypoints"] if settings.network.encoder == "keypoint" else []

    @property
    def replay_columns(self) -> set[str]:
        """Where the losses have a phase of their own, SAC's has no use for a paired view."""
        columns = super().replay_columns | ({"impact_cost"} if self._defers_impacts else set())
        if self.method.distil_share and self._is_in_first_phase:
            return columns - {"paired_image"}
        status = {"paired_shown", "is_success"} if self.settings.learns_status else set()
        return columns | status

    def update(self, replay: ReplayBuffer, index: int, rng: np.random.Generator) -> Metrics:
        settings, in_first_phase = self.settings, self._is_in_first_phase
        if self.method.distil_share and not in_first_phase:
            return self._distil(replay, rng)
        batch = self._sample(replay, rng)
        if in_first_phase:
            views = self._views(batch)
            critic_batch = self._critic_batch(views, views.clean, views.following().clean)
            metrics = self._descend("critic", Method.critic_losses(self.method, critic_batch))
        else:
            critic_batch = self.critic_batch(batch)
            metrics = self.update_critic(critic_batch)
        if index % settings.sac.actor_every == 0:
            metrics |= self.update_actor(batch, critic_batch.z.detach())
            self._update_targets()
        if in_first_phase:
            self.method.after_auxiliary_step()  # a target branch keeps up, to teach later
        elif (index + 1) % settings.sac.auxiliary_every == 0:
            metrics |= self.update_auxiliary(self._auxiliary_sample(replay, rng))
        return metrics

    def update_actor(self, batch: Batch, z: Tensor) -> Metrics:
        loss, entropy = self._actor_loss(batch, z, self.method.actor_head(z))
        return self._descend("actor", {"actor": loss}) | self._update_temperature(entropy)

    def update_auxiliary(self, batch: Batch) -> Metrics:
        shared = self.auxiliary_batch(batch)
        return self._descend_auxiliary(shared, self.method.auxiliary_losses(shared))

    @property
    def _acts_on_target_encoder(self) -> bool:
        return self.settings.pixel.next_action_encoder == "target"

    @property
    def _is_in_first_phase(self) -> bool:
        return self.method.clean_share > 0 and self._progress <= self.method.clean_share

    @property
    def _defers_impacts(self) -> bool:
        settings = self.settings
        return bool(settings.in_cell and settings.impact_cost and settings.impact_free_share)

    def _return(self, batch: Batch) -> Tensor:
        """A policy that pays for contact from the start learns only to keep away from the goal."""
        if not self._defers_impacts:
            return super()._return(batch)
        free_share = self.settings.pixel.impact_free_share
        waived = np.interp(self._progress, (free_share, 1.5 * free_share), (1.0, 0.0))
        costs = batch.discounted_return(self.settings.sac.discount, "impact_cost")
        return super()._return(batch) + float(waived) * costs

    def _make_encoder_optimisers(self) -> list[Optimizer]:
        method, rate = self.method, self.settings.t2rd.distil_muon_rate
        if rate and method.destyler:  # Muon's large steps would undo what SAC taught the encoder
            return [Muon((w for w in method.destyler.layers.parameters() if w.ndim == 4), rate)]
        if not (rate and method.distil_share and self.settings.network.encoder == "small"):
            return []
        filters = [weight for weight in method.encoder.parameters() if weight.ndim == 4]
        return [Muon([*filters, next(method.actor_head.parameters())], rate)]

    def _distil(self, replay: ReplayBuffer, rng: np.random.Generator) -> Metrics:
        """The target branch stays as SAC left it, so that the losses cannot collapse the code."""
        shared = self.auxiliary_batch(self._auxiliary_sample(replay, rng))
        losses = self.method.auxiliary_losses(shared)
        return self._descend("auxiliary", losses) if losses else {}
