"""The one SAC that every method and both presets share."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2rd_core.learning.augment import Overlay
from t2rd_core.learning.encoders import KeypointEncoder
from t2rd_core.learning.hardware import uses_bfloat16
from t2rd_core.learning.method import AuxiliaryBatch, Sizes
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
    method = find_method(settings.method)(settings, sizes)
    return Pilot(method.encoder, method.actor_head, _make_actor(settings, sizes), settings)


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
        self._overlay = Overlay(settings.overlays, settings.window_px, device)

        self.method = method = find_method(settings.method)(settings, sizes)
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
        settings = self.settings
        batch = replay.sample(settings.batch_size, rng, settings.replay_newest_share)
        actor_learns = index % settings.actor_every == 0
        z, next_z, next_target_z = self._latents(batch, actor_learns)
        metrics = self.update_critic(batch, z, next_z, next_target_z)
        if actor_learns:
            metrics |= self.update_actor(batch, z if self._state_critic else z.detach())
            self._update_targets()
        if (index + 1) % settings.auxiliary_every == 0:
            batch = replay.sample(settings.auxiliary_batch_size, rng, settings.replay_newest_share)
            metrics |= self.update_auxiliary(batch)
        return metrics

    def update_critic(
        self, batch: Batch, z: Tensor, next_z: Tensor, next_target_z: Tensor
    ) -> Metrics:
        with torch.no_grad():
            next_mu = self.method.actor_head(next_z)
            next_action, log_density = self.actor(with_position(next_mu, self._position(batch, 1)))
            next_judged = self._judged(batch, 1, self.target_head, next_target_z)
            next_value = self.target_critic(next_judged, next_action).amin(dim=0)
            next_value -= self.log_alpha.exp() * log_density
            carries_on = ~batch.next("terminal")
            target = batch.next("reward") + self.settings.discount * carries_on * next_value
        judged = self._judged(batch, 0, self.method.critic_head, z)
        loss = self.method.critic_loss(self.critic(judged, batch.now("action")), target)
        self.optimisers.step("critic", loss)
        return {"loss/critic": loss.detach()}

    def update_actor(self, batch: Batch, z: Tensor) -> Metrics:
        mu = self.method.actor_head(z)
        action, log_density = self.actor(with_position(mu, self._position(batch, 0)))
        with torch.no_grad():
            judged = self._judged(batch, 0, self.method.critic_head, z)
        alpha = self.log_alpha.exp()
        loss = (alpha.detach() * log_density - self.critic(judged, action).amin(dim=0)).mean()
        losses = {"actor": loss} | self._offset_loss(batch, mu)
        self.optimisers.step("actor", _total(losses))
        entropy = -log_density.detach().mean()
        self.optimisers.step("temperature", alpha * (entropy + self.sizes.action))
        return _named(losses) | {"sac/alpha": alpha.detach(), "sac/entropy": entropy}

    def update_auxiliary(self, batch: Batch) -> Metrics:
        encoder, settings = self.method.encoder, self.settings
        shared = AuxiliaryBatch(Views(batch, settings, self._overlay), encoder)
        losses = self.method.auxiliary_losses(shared)
        if settings.keypoint_weight and isinstance(encoder, KeypointEncoder):
            loss = encoder.keypoint_loss(shared.augmented.maps, shared.views.keypoints)
            losses["keypoint"] = settings.keypoint_weight * loss
        if losses:
            self.optimisers.step("auxiliary", _total(losses))
            self.method.after_auxiliary_step()
        return _named(losses)

    def snapshot(self) -> dict[str, Any]:
        return {"weights": self.state_dict(), "optimisers": self.optimisers.state_dict()}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.load_state_dict(snapshot["weights"])
        self.optimisers.load_state_dict(snapshot["optimisers"])

    def _latents(self, batch: Batch, actor_learns: bool) -> tuple[Tensor, Tensor, Tensor]:
        """z now, and one step later by the online and by the target encoder."""
        if self.settings.stored_features:
            next_z = batch.next("features")
            return batch.now("features"), next_z, next_z
        image, next_image = self.method.sac_views(Views(batch, self.settings, self._overlay))
        with torch.no_grad():
            next_z = self.method.encoder(next_image).z
            next_target_z = next_z if self._state_critic else self.target_encoder(next_image).z
        # Critics that read the state never look at z.
        needed = actor_learns or not self._state_critic
        return self.method.encoder(image).z if needed else next_z, next_z, next_target_z

    def _judged(self, batch: Batch, later: int, head: nn.Module, z: Tensor) -> Tensor:
        """What the critics read."""
        if self._state_critic:
            return batch.next("state") if later else batch.now("state")
        return with_position(head(z), self._position(batch, later))

    def _position(self, batch: Batch, later: int) -> Tensor | None:
        if not self.settings.proprio:
            return None
        return batch.next("tool_position") if later else batch.now("tool_position")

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
