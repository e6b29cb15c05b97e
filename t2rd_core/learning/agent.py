"""The one SAC that every method and both presets share."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2rd_core.errors import InputError
from t2rd_core.learning.augment import Augmenter
from t2rd_core.learning.encoders import KeypointEncoder
from t2rd_core.learning.hardware import uses_bfloat16
from t2rd_core.learning.method import AuxiliaryBatch, CriticBatch, Method, Sizes
from t2rd_core.learning.networks import Actor, TwinCritic, follow, frozen_copy, linear
from t2rd_core.learning.optimisers import Optimisers
from t2rd_core.learning.pilot import POSITION_SIZE, Pilot, with_position
from t2rd_core.learning.replay import Batch, Replay
from t2rd_core.learning.views import Views
from t2rd_core.learning.workers import Step
from t2rd_core.methods import find_method
from t2rd_core.settings import Settings

OFFSET_SIZE = 3  # an environment's `state` starts with the tool's offset from the goal
Metrics = dict[str, Tensor]


def make_pilot(settings: Settings, sizes: Sizes) -> Pilot:
    """An untrained pilot on the CPU, for weights to be loaded into."""
    method = _make_method(settings, sizes)
    return Pilot(method.encoder, method.actor_head, _make_actor(settings, sizes), settings)


def _make_method(settings: Settings, sizes: Sizes) -> Method:
    kind = find_method(settings.method)
    if kind.needs_pixel_critics and (settings.critic_input, settings.encoder) not in (
        ("mu", "small"),
        ("mu", "paper"),
    ):
        raise InputError(
            f"{settings.method} needs critics that learn from pixels, with no taught keypoints; "
            "use --protocol papers, with --paired if you want the second render"
        )
    return kind(settings, sizes)


def _mu_inputs(settings: Settings) -> int:
    return settings.mu_size + POSITION_SIZE * settings.proprio


def _make_actor(settings: Settings, sizes: Sizes) -> Actor:
    return Actor(_mu_inputs(settings), settings.hidden_size, sizes.action)


class Agent(nn.Module):
    """No update reads a value back from the device: metrics are returned as tensors."""

    def __init__(self, settings: Settings, sizes: Sizes, device: torch.device) -> None:
        super().__init__()
        self.settings, self.sizes, self.device = settings, sizes, device
        self._state_critic = settings.critic_input == "state"
        if settings.offset_weight and sizes.state < OFFSET_SIZE:
            raise InputError(
                "this task's state holds no offset from a goal; set offset_weight to 0"
            )
        self._augmenter = Augmenter(settings, device)

        self.method = method = _make_method(settings, sizes)
        self.actor = _make_actor(settings, sizes)
        self.pilot = Pilot(method.encoder, method.actor_head, self.actor, settings)
        judged = sizes.state if self._state_critic else _mu_inputs(settings)
        self.critic = TwinCritic(judged + sizes.action, settings.hidden_size, settings.layer_norm)
        self.target_critic = frozen_copy(self.critic)
        self.target_encoder = frozen_copy(method.encoder)
        self.target_head = frozen_copy(method.critic_head)
        self.offset_head = linear(settings.mu_size, OFFSET_SIZE)
        self.log_alpha = nn.Parameter(torch.tensor(math.log(settings.initial_temperature)))
        self.to(device=device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._tune_for_hardware()
        self.optimisers = self._make_optimisers()

    @torch.no_grad()
    def act(self, step: Step) -> tuple[np.ndarray, np.ndarray]:
        """Exploring actions for all environments, and the z behind them."""
        self.method.encoder.eval()
        z = self.pilot.encode(torch.as_tensor(step["image"], device=self.device))
        self.method.encoder.train()
        position = None
        if self.settings.proprio:
            position = torch.as_tensor(step["tool_position"], device=self.device)
        action, _ = self.actor(with_position(self.method.actor_head(z), position))
        return action.cpu().numpy(), z.cpu().numpy()

    def update(self, replay: Replay, index: int, rng: np.random.Generator) -> Metrics:
        """Update number `index`: the critics always, the rest on their own beats."""
        settings, share = self.settings, self.settings.replay_newest_share
        batch = replay.sample(settings.batch_size, rng, share, settings.return_steps)
        actor_learns = index % settings.actor_every == 0
        critic_batch = self.critic_batch(batch, needs_z=actor_learns or not self._state_critic)
        metrics = self.update_critic(critic_batch)
        if actor_learns:
            z = critic_batch.z
            metrics |= self.update_actor(batch, z if self._state_critic else z.detach())
            self._update_targets()
        if (index + 1) % settings.auxiliary_every == 0:
            size, steps = settings.auxiliary_batch_size, self.method.auxiliary_steps
            metrics |= self.update_auxiliary(replay.sample(size, rng, share, steps))
        return metrics

    def critic_batch(self, batch: Batch, needs_z: bool = True) -> CriticBatch:
        views, encoder = Views(batch, self.settings, self._augmenter), self.method.encoder
        if self.settings.stored_features:
            z, next_z = batch.now("features"), batch.next("features")
            return CriticBatch(self, views, z, self._target(batch, next_z, next_z))
        image, next_image = self.method.sac_views(views)
        with torch.no_grad():
            next_z = encoder(next_image).z
            next_target_z = next_z if self._state_critic else self.target_encoder(next_image).z
        z = encoder(image).z if needs_z else next_z
        return CriticBatch(self, views, z, self._target(batch, next_z, next_target_z))

    def update_critic(self, batch: CriticBatch) -> Metrics:
        losses = self.method.critic_losses(batch)
        self.optimisers.step("critic", _total(losses))
        return _named(losses)

    def update_actor(self, batch: Batch, z: Tensor) -> Metrics:
        mu = self.method.actor_head(z)
        action, log_density = self.actor(self._with_position(mu, batch))
        with torch.no_grad():
            judged = self._judged(batch, self.method.critic_head, z)
        alpha = self.log_alpha.exp()
        loss = (alpha.detach() * log_density - self.critic(judged, action).amin(dim=0)).mean()
        losses = {"actor": loss} | self._offset_loss(batch, mu)
        self.optimisers.step("actor", _total(losses))
        entropy = -log_density.detach().mean()
        self.optimisers.step("temperature", alpha * (entropy + self.sizes.action))
        return _named(losses) | {"sac/alpha": alpha.detach(), "sac/entropy": entropy}

    def auxiliary_batch(self, batch: Batch) -> AuxiliaryBatch:
        views = Views(batch, self.settings, self._augmenter)
        return AuxiliaryBatch(self, views, self.method.encoder)

    def update_auxiliary(self, batch: Batch) -> Metrics:
        encoder, settings = self.method.encoder, self.settings
        shared = self.auxiliary_batch(batch)
        losses = self.method.auxiliary_losses(shared)
        if settings.keypoint_weight and isinstance(encoder, KeypointEncoder):
            loss = encoder.keypoint_loss(shared.augmented.maps, shared.views.keypoints)
            losses["keypoint"] = settings.keypoint_weight * loss
        if losses:
            self.optimisers.step("auxiliary", _total(losses))
            self.method.after_auxiliary_step()
        return _named(losses) | shared.notes

    def values(self, z: Tensor, batch: Batch) -> Tensor:
        return self.critic(self._judged(batch, self.method.critic_head, z), batch.now("action"))

    def actor_outputs(self, z: Tensor, batch: Batch) -> Tensor:
        return self.actor.raw_outputs(self._with_position(self.method.actor_head(z), batch))

    def target_mu(self, images: Tensor) -> Tensor:
        return self.target_head(self.target_encoder(images).z)

    def load_pretrained(self) -> None:
        self.method.load_pretrained()
        self.target_encoder.load_state_dict(self.method.encoder.state_dict())

    def snapshot(self) -> dict[str, Any]:
        return {"weights": self.state_dict(), "optimisers": self.optimisers.state_dict()}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.load_state_dict(snapshot["weights"])
        self.optimisers.load_state_dict(snapshot["optimisers"])

    @torch.no_grad()
    def _target(self, batch: Batch, next_z: Tensor, next_target_z: Tensor) -> Tensor:
        ends, discount = batch.following(), self.settings.discount
        action, log_density = self.actor(self._with_position(self.method.actor_head(next_z), ends))
        value = self.target_critic(self._judged(ends, self.target_head, next_target_z), action)
        soft_value = value.amin(dim=0) - self.log_alpha.exp() * log_density
        carries_on = ~ends.now("terminal")
        rewards = self.settings.reward_scale * batch.discounted_return(discount)
        return rewards + discount**batch.steps * carries_on * soft_value

    def _judged(self, batch: Batch, head: nn.Module, z: Tensor) -> Tensor:
        """What the critics read."""
        return batch.now("state") if self._state_critic else self._with_position(head(z), batch)

    def _with_position(self, mu: Tensor, batch: Batch) -> Tensor:
        return with_position(mu, batch.now("tool_position")) if self.settings.proprio else mu

    def _offset_loss(self, batch: Batch, mu: Tensor) -> Metrics:
        if not self.settings.offset_weight:
            return {}
        loss = F.smooth_l1_loss(self.offset_head(mu), batch.now("state")[:, :OFFSET_SIZE], beta=0.1)
        return {"offset": self.settings.offset_weight * loss}

    def _update_targets(self) -> None:
        settings = self.settings
        follow(self.target_critic, self.critic, settings.critic_target_rate)
        if not self._state_critic:
            follow(self.target_head, self.method.critic_head, settings.encoder_target_rate)
            follow(self.target_encoder, self.method.encoder, settings.encoder_target_rate)

    def _make_optimisers(self) -> Optimisers:
        method = self.method
        critic_parts: list[nn.Module] = [self.critic]
        actor_parts: list[nn.Module] = [self.actor, self.offset_head]
        # Critics that read mu are its only teacher in RL, as in the paper. Critics that read the
        # state cannot shape it, so there the actor's loss takes their place.
        if self._state_critic:
            actor_parts += [method.actor_head, method.encoder]
        else:
            critic_parts += [method.critic_head, method.encoder]
            if method.actor_head is not method.critic_head:
                actor_parts.append(method.actor_head)
        return Optimisers(self.settings, critic_parts, actor_parts, self.log_alpha, method)

    def _tune_for_hardware(self) -> None:
        settings = self.settings
        compiles = settings.compile == "always" or (
            settings.compile == "auto" and self.device.type == "cuda"
        )
        encoders = [part for part in self.modules() if isinstance(part, type(self.method.encoder))]
        for encoder in encoders:
            encoder.in_bfloat16 = uses_bfloat16(settings, self.device)
        if compiles:
            for network in (*encoders, self.actor, self.critic, self.target_critic):
                network.compile(dynamic=False)


def _total(losses: Metrics) -> Tensor:
    return torch.stack(list(losses.values())).sum()


def _named(losses: Metrics) -> Metrics:
    return {f"loss/{name}": loss.detach() for name, loss in losses.items()}
