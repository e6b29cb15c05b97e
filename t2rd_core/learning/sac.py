"""Soft actor-critic: the networks and the steps that both SAC learners share."""

from __future__ import annotations

import math
from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

from t2rd_core.errors import InputError
from t2rd_core.learning import hardware
from t2rd_core.learning.base_learner import Learner, Metrics
from t2rd_core.learning.data.augment import Augmenter
from t2rd_core.learning.data.replay_buffer import Batch, ReplayBuffer
from t2rd_core.learning.data.views import Views
from t2rd_core.learning.data.workers import Step
from t2rd_core.learning.method import AuxiliaryBatch, CriticBatch, Losses, Method, Sizes
from t2rd_core.learning.networks import TwinCritic, follow, frozen_copy, in_mirrors
from t2rd_core.learning.optimisers import adam, descend, rate_share, scale_rates
from t2rd_core.learning.policy_network import PolicyNetwork, with_position
from t2rd_core.learning.vision.destyler import Destyler
from t2rd_core.runtime.spec import IMAGE, TOOL_POSITION
from t2rd_core.settings.method_registry import find_method
from t2rd_core.settings.schema import Settings

_HOLDING_SHARE = 0.25  # of a run; held noise finds a reward, but then hides how to earn it well


class SacCore(Learner):
    """Critics that read mu train it and the encoder. If they read the state, the actor does."""

    policy: PolicyNetwork

    def __init__(self, settings: Settings, sizes: Sizes, device: torch.device) -> None:
        super().__init__(settings, sizes, device)
        self.method = method = _make_method(settings, sizes)
        reads_position = settings.cell.proprio or settings.reads_tool_height
        self._input_names = [IMAGE, *[TOOL_POSITION] * reads_position, *sizes.other_cameras]
        self._critics_read_mu = settings.labels.critic_input == "mu"
        self._has_target_encoder = self._critics_read_mu and not settings.labels.stored_features
        self._augmenter = Augmenter(settings, device)
        policy = PolicyNetwork.of(method, sizes)
        self.actor, self.policy = policy.actor, policy
        inputs = sizes.action + (policy.actor_input_size if self._critics_read_mu else sizes.state)
        self.critic = TwinCritic(inputs, settings.network.hidden_size, settings.sac.layer_norm)
        self.target_critic = frozen_copy(self.critic)
        self.log_alpha = nn.Parameter(torch.tensor(math.log(settings.sac.initial_temperature)))
        if self._critics_read_mu:
            self.target_head = frozen_copy(method.critic_head)
        if self._has_target_encoder:
            self.target_encoder = frozen_copy(method.encoder)
        actor_parts = [self.actor, *self._make_actor_extras()]
        self.to(device=device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._tune_for_hardware()
        self._noise: Tensor | None = None
        self._progress = 0.0
        self._by_loss = self._make_optimisers(actor_parts)
        self.optimisers = [optimiser for group in self._by_loss.values() for optimiser in group]

    @staticmethod
    def make_policy(settings: Settings, sizes: Sizes) -> PolicyNetwork:
        return PolicyNetwork.of(_make_method(settings, sizes), sizes)

    @property
    def replay_columns(self) -> set[str]:
        paired = ["paired_image"] * self.settings.cell.paired
        return {*self._input_names, *paired, "action", "reward", "terminal"}

    def begin(self, first: Step) -> None:
        self.method.load_pretrained()
        if self._has_target_encoder:
            self.target_encoder.load_state_dict(self.method.encoder.state_dict())

    @torch.no_grad()
    def act(self, step: Step) -> tuple[np.ndarray, np.ndarray]:
        given = {name: self._tensor(step[name]) for name in self._input_names}
        self.policy.eval()
        z = self.policy.encode(given.pop(IMAGE), given.get(TOOL_POSITION))
        self.policy.train()
        features = self.policy.actor_input(self.method.actor_head(z), **given)
        action, _ = self.actor(features, self._exploration_noise(len(z)))
        return action.cpu().numpy(), z.cpu().numpy()

    def schedule(self, steps: int) -> None:
        self._progress = steps / self.settings.run.steps
        scale_rates(self.optimisers, self._rate_share())

    def critic_batch(self, batch: Batch, needs_z: bool = True) -> CriticBatch:
        """Without `needs_z`, critics that read the state spare the encoder a pass."""
        views = self._views(batch)
        return self._critic_batch(views, *self.method.sac_views(views), needs_z)

    def update_critic(self, batch: CriticBatch) -> Metrics:
        return self._descend("critic", self.method.critic_losses(batch))

    def auxiliary_batch(self, batch: Batch) -> AuxiliaryBatch:
        return AuxiliaryBatch(self, self._views(batch), self.method)

    @abstractmethod
    def update_auxiliary(self, batch: Batch) -> Metrics: ...

    def values(self, z: Tensor, batch: Batch) -> Tensor:
        return self.critic(self._critic_input(batch, z), batch.now("action"))

    def actor_outputs(self, z: Tensor, batch: Batch) -> Tensor:
        return self.actor.raw_outputs(self._actor_input(self.method.actor_head(z), batch))

    def action_gaussian(self, mu: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.actor.gaussian(self._actor_input(mu, batch))

    def target_mu(self, images: Tensor) -> Tensor:
        if not self._has_target_encoder:
            raise NotImplementedError("these critics read no images; set needs_pixel_critics")
        return self.target_head(self.target_encoder(images).z)

    def _exploration_noise(self, envs: int) -> Tensor:
        noise = torch.randn(envs, self.sizes.action, device=self.device)
        hold_steps = self.settings.updates.exploration_hold_steps
        if hold_steps > 1 and self._noise is not None and self._progress < _HOLDING_SHARE:
            is_held = torch.rand(envs, 1, device=self.device) > 1 / hold_steps
            noise = torch.where(is_held, self._noise, noise)
        self._noise = noise
        return noise

    def _critic_batch(
        self, views: Views, image: Tensor, next_image: Tensor, needs_z: bool = True
    ) -> CriticBatch:
        batch, encoder = views.batch, self.method.encoder
        with torch.no_grad():
            target_z = self.target_encoder(next_image).z if self._critics_read_mu else None
            reused = target_z if self._acts_on_target_encoder else None
            next_z = encoder(next_image).z if reused is None else reused
        target = self._td_target(batch, next_z, target_z)
        z = encoder(image).z if needs_z or self._critics_read_mu else next_z
        return CriticBatch(self, views, z, target)

    @property
    def _acts_on_target_encoder(self) -> bool:
        return False

    @torch.no_grad()
    def _td_target(self, batch: Batch, next_z: Tensor, target_z: Tensor | None) -> Tensor:
        """The n-step return, and the soft value of the state in which it ends."""
        ends, discount = batch.following(), self.settings.sac.discount
        if self._critics_read_mu:
            critic_input = self._actor_input(self.target_head(target_z), ends)
        else:
            critic_input = ends.now("state")
        action, log_density = self.actor(self._actor_input(self.method.actor_head(next_z), ends))
        value = self.target_critic(critic_input, action).amin(dim=0)
        soft_value = value - self.log_alpha.exp() * log_density
        rewards = self.settings.sac.reward_scale * self._return(batch)
        return rewards + batch.end_discount(discount) * ~ends.now("terminal") * soft_value

    def _return(self, batch: Batch) -> Tensor:
        return batch.discounted_return(self.settings.sac.discount)

    def _actor_loss(
        self, batch: Batch, z: Tensor, mu: Tensor, mirrors: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The loss, and the policy's entropy. The actor may have seen each row in a mirror."""
        action, log_density = self.actor(self._actor_input(mu, batch))
        action = in_mirrors(action, None if mirrors is None else mirrors.mT)
        with torch.no_grad():
            critic_input = self._critic_input(batch, z)
        value = self.critic(critic_input, action).amin(dim=0)
        loss = (self.log_alpha.exp().detach() * log_density - value).mean()
        return loss, -log_density.detach().mean()

    def _update_temperature(self, entropy: Tensor) -> Metrics:
        alpha = self.log_alpha.exp()
        target = self.settings.sac.target_entropy * self.sizes.action
        descend(self._by_loss["temperature"], alpha * (entropy - target))
        return {"sac/alpha": alpha.detach(), "sac/entropy": entropy}

    def _update_targets(self) -> None:
        settings = self.settings
        follow(self.target_critic, self.critic, settings.sac.critic_target_rate)
        if self._critics_read_mu:
            follow(self.target_head, self.method.critic_head, settings.sac.encoder_target_rate)
        if self._has_target_encoder:
            follow(self.target_encoder, self.method.encoder, settings.sac.encoder_target_rate)

    def _sample(self, replay: ReplayBuffer, rng: np.random.Generator) -> Batch:
        size, share = self.settings.updates.batch_size, self.settings.updates.replay_newest_share
        return replay.sample(size, rng, share, self.settings.sac.return_steps, cut=True)

    def _auxiliary_sample(self, replay: ReplayBuffer, rng: np.random.Generator) -> Batch:
        updates, steps = self.settings.updates, self.method.auxiliary_steps
        return replay.sample(updates.auxiliary_batch_size, rng, updates.replay_newest_share, steps)

    def _descend_auxiliary(self, batch: AuxiliaryBatch, losses: Losses) -> Metrics:
        if not losses:
            return batch.notes
        metrics = self._descend("auxiliary", losses)
        self.method.after_auxiliary_step()
        return metrics | batch.notes

    def _descend(self, name: str, losses: Losses) -> Metrics:
        descend(self._by_loss[name], torch.stack(list(losses.values())).sum())
        return {f"loss/{name}": loss.detach() for name, loss in losses.items()}

    def _views(self, batch: Batch) -> Views:
        return Views(batch, self.settings, self._augmenter)

    def _critic_input(self, batch: Batch, z: Tensor) -> Tensor:
        if self._critics_read_mu:
            return self._actor_input(self.method.critic_head(z), batch)
        return batch.now("state")

    def _actor_input(self, mu: Tensor, batch: Batch) -> Tensor:
        """As `PolicyNetwork.actor_input`, but further cameras' images are in random windows."""
        for name, encoder in self.policy.other_encoders.items():
            mu = torch.cat([mu, encoder(self._views(batch).of_camera(name))], dim=1)
        return with_position(mu, batch.now(TOOL_POSITION) if self.settings.cell.proprio else None)

    def _rate_share(self) -> float:
        """Rates fall over the second half of the run, or of each of its two phases."""
        done, first = self._progress, self.method.clean_share
        start, end = (0.0, first) if first and done <= first else (first, 1.0)
        final_share = self.settings.updates.final_learning_rate_share
        return rate_share((done - start) / (end - start), 0.5, final_share)

    def _make_actor_extras(self) -> list[nn.Module]:
        """Networks of this learner's own that the actor's loss trains."""
        return []

    def _make_encoder_optimisers(self) -> list[Optimizer]:
        """For the weights that an auxiliary step does not train by its Adam."""
        return []

    def _make_optimisers(self, actor_parts: list[nn.Module]) -> dict[str, list[Optimizer]]:
        settings, method = self.settings, self.method
        critic_parts: list[nn.Module] = [self.critic]
        encoders = [method.encoder, self.policy.other_encoders]
        if self._critics_read_mu:
            critic_parts += [method.critic_head, *encoders]
            # A head that the critics read too is theirs to train, as in the papers.
            actor_parts += [method.actor_head] * (method.actor_head is not method.critic_head)
        else:
            actor_parts += [method.actor_head, *encoders]
        rate, of_encoder = settings.sac.temperature_learning_rate, self._make_encoder_optimisers()
        auxiliary = adam([method], settings.sac.auxiliary_learning_rate, of_encoder)
        return {
            "critic": [adam(critic_parts, settings.updates.learning_rate)],
            "actor": [adam(actor_parts, settings.updates.learning_rate)],
            "temperature": [Adam([self.log_alpha], rate, (0.5, 0.999), fused=True)],
            "auxiliary": [auxiliary, *of_encoder],
        }

    def _tune_for_hardware(self) -> None:
        kinds = (type(self.method.encoder), Destyler)
        encoders = [part for part in self.modules() if isinstance(part, kinds)]
        for encoder in encoders:
            encoder.in_bfloat16 = hardware.uses_bfloat16(self.settings, self.device)
        if hardware.compiles(self.settings, self.device):
            for network in (*encoders, self.actor, self.critic, self.target_critic):
                network.compile(dynamic=False)


def _make_method(settings: Settings, sizes: Sizes) -> Method:
    kind = find_method(name := settings.run.method)
    from_pixels = settings.labels.critic_input == "mu" and settings.network.encoder != "keypoint"
    if kind.needs_pixel_critics and not from_pixels:
        raise InputError(
            f"{name} needs critics that learn from pixels, with no taught keypoints; "
            "use --protocol papers, with --paired if you want the second render"
        )
    return kind(settings, sizes)
