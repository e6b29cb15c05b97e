"""Soft actor-critic: the networks and the steps that both learners share."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from t2rd_core.learning import hardware
from t2rd_core.learning.data.augment import Augmenter
from t2rd_core.learning.data.replay_buffer import Batch
from t2rd_core.learning.data.views import Views
from t2rd_core.learning.data.workers import Step
from t2rd_core.learning.method import AuxiliaryBatch, CriticBatch, Losses, Method, Sizes
from t2rd_core.learning.networks import TwinCritic, frozen_copy
from t2rd_core.learning.optimisers import Optimisers
from t2rd_core.learning.policy_network import PolicyNetwork, with_position
from t2rd_core.runtime.spec import IMAGE, TOOL_POSITION, WRIST_IMAGE

Metrics = dict[str, Tensor]


class SacCore(nn.Module, ABC):
    """A learner says what the critics read, which loss trains what, and how an update goes.

    No step reads a value back from the device: metrics are returned as tensors.
    """

    def __init__(self, method: Method, sizes: Sizes, device: torch.device) -> None:
        super().__init__()
        settings = method.settings
        self.settings, self.sizes, self.device = settings, sizes, device
        inputs_read = {
            IMAGE: True,
            TOOL_POSITION: settings.proprio,
            WRIST_IMAGE: sizes.has_wrist_camera,
        }
        self._input_names = [name for name, is_read in inputs_read.items() if is_read]
        self._augmenter = Augmenter(settings, device)
        self.method = method
        policy = PolicyNetwork.of(method, sizes)
        self.actor, self.policy = policy.actor, policy
        inputs = self._critic_input_size + sizes.action
        self.critic = TwinCritic(inputs, settings.hidden_size, settings.layer_norm)
        self.target_critic = frozen_copy(self.critic)
        self.log_alpha = nn.Parameter(torch.tensor(math.log(settings.initial_temperature)))
        self._add_networks()
        self.to(device=device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._tune_for_hardware()
        self.optimisers = self._make_optimisers()

    @property
    @abstractmethod
    def _critic_input_size(self) -> int: ...

    @abstractmethod
    def _critic_input(self, batch: Batch, z: Tensor) -> Tensor: ...

    @abstractmethod
    def update_auxiliary(self, batch: Batch) -> Metrics: ...

    @abstractmethod
    def _add_networks(self) -> None: ...

    @abstractmethod
    def _make_optimisers(self) -> Optimisers: ...

    @torch.no_grad()
    def act(self, step: Step) -> tuple[np.ndarray, np.ndarray]:
        """Exploring actions for all environments, and the z behind them."""
        given = {
            name: torch.as_tensor(step[name], device=self.device) for name in self._input_names
        }
        self.method.encoder.eval()
        z = self.policy.encode(given.pop(IMAGE))
        self.method.encoder.train()
        action, _ = self.actor(self.policy.actor_input(self.method.actor_head(z), **given))
        return action.cpu().numpy(), z.cpu().numpy()

    def update_critic(self, batch: CriticBatch) -> Metrics:
        return self._descend("critic", self.method.critic_losses(batch))

    def auxiliary_batch(self, batch: Batch) -> AuxiliaryBatch:
        return AuxiliaryBatch(self, self._views(batch), self.method.encoder)

    def values(self, z: Tensor, batch: Batch) -> Tensor:
        return self.critic(self._critic_input(batch, z), batch.now("action"))

    def actor_outputs(self, z: Tensor, batch: Batch) -> Tensor:
        return self.actor.raw_outputs(self._with_position(self.method.actor_head(z), batch))

    def target_mu(self, images: Tensor) -> Tensor:
        raise NotImplementedError("these critics read no pictures; set needs_pixel_critics")

    def schedule(self, steps: int) -> None:
        self.optimisers.schedule(steps)

    def begin(self, first: Step) -> None:
        self.load_pretrained()

    def load_pretrained(self) -> None:
        self.method.load_pretrained()

    def snapshot(self) -> dict[str, Any]:
        return {"weights": self.state_dict(), "optimisers": self.optimisers.state_dict()}

    def restore(self, snapshot: dict[str, Any]) -> None:
        """A checkpoint of version 1 also has networks that never ran. They are left behind."""
        own = self.state_dict()
        self.load_state_dict({k: weight for k, weight in snapshot["weights"].items() if k in own})
        self.optimisers.load_state_dict(snapshot["optimisers"])

    @torch.no_grad()
    def _td_target(self, batch: Batch, next_z: Tensor, next_critic_input: Tensor) -> Tensor:
        """The n-step return, and the soft value of the state in which it ends."""
        ends, discount = batch.following(), self.settings.discount
        action, log_density = self.actor(self._with_position(self.method.actor_head(next_z), ends))
        value = self.target_critic(next_critic_input, action).amin(dim=0)
        soft_value = value - self.log_alpha.exp() * log_density
        rewards = self.settings.reward_scale * batch.discounted_return(discount)
        return rewards + batch.end_discount(discount) * ~ends.now("terminal") * soft_value

    def _actor_loss(self, batch: Batch, z: Tensor, mu: Tensor) -> tuple[Tensor, Tensor]:
        """The loss, and the policy's entropy."""
        action, log_density = self.actor(self._with_position(mu, batch))
        with torch.no_grad():
            critic_input = self._critic_input(batch, z)
        value = self.critic(critic_input, action).amin(dim=0)
        loss = (self.log_alpha.exp().detach() * log_density - value).mean()
        return loss, -log_density.detach().mean()

    def _update_temperature(self, entropy: Tensor) -> Metrics:
        alpha = self.log_alpha.exp()
        target = self.settings.target_entropy * self.sizes.action
        self.optimisers.step("temperature", alpha * (entropy - target))
        return {"sac/alpha": alpha.detach(), "sac/entropy": entropy}

    def _descend_auxiliary(self, batch: AuxiliaryBatch, losses: Losses) -> Metrics:
        if not losses:
            return batch.notes
        metrics = self._descend("auxiliary", losses)
        self.method.after_auxiliary_step()
        return metrics | batch.notes

    def _descend(self, optimiser: str, losses: Losses) -> Metrics:
        self.optimisers.step(optimiser, torch.stack(list(losses.values())).sum())
        return {f"loss/{name}": loss.detach() for name, loss in losses.items()}

    def _views(self, batch: Batch) -> Views:
        return Views(batch, self.settings, self._augmenter)

    def _with_position(self, mu: Tensor, batch: Batch) -> Tensor:
        """With the policy's other inputs, as `PolicyNetwork.actor_input` has them."""
        if WRIST_IMAGE in self._input_names:
            mu = torch.cat([mu, self.policy.wrist_encoder(self._views(batch).wrist)], dim=1)
        return with_position(mu, batch.now(TOOL_POSITION) if self.settings.proprio else None)

    def _tune_for_hardware(self) -> None:
        encoders = [part for part in self.modules() if isinstance(part, type(self.method.encoder))]
        for encoder in encoders:
            encoder.in_bfloat16 = hardware.uses_bfloat16(self.settings, self.device)
        if hardware.compiles(self.settings, self.device):
            for network in (*encoders, self.actor, self.critic, self.target_critic):
                network.compile(dynamic=False)
