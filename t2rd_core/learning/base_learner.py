"""What the training loop asks of a learner."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from t2rd_core.learning.data.replay_buffer import ReplayBuffer
from t2rd_core.learning.data.workers import Step
from t2rd_core.learning.method import Sizes
from t2rd_core.learning.policy_network import PolicyNetwork
from t2rd_core.learning.pose_policy import PosePolicy
from t2rd_core.settings.schema import Settings

Metrics = dict[str, Tensor]


class Learner(nn.Module, ABC):
    policy: PolicyNetwork | PosePolicy
    optimisers: list[Optimizer]

    def __init__(self, settings: Settings, sizes: Sizes, device: torch.device) -> None:
        super().__init__()
        self.settings, self.sizes, self.device = settings, sizes, device

    @staticmethod
    @abstractmethod
    def labels(settings: Settings) -> list[str]:
        """What the simulator must tell it: state, keypoints, or any of an env's `more_labels`."""

    @staticmethod
    @abstractmethod
    def make_policy(settings: Settings, sizes: Sizes) -> PolicyNetwork | PosePolicy: ...

    @property
    @abstractmethod
    def replay_columns(self) -> set[str]:
        """The parts of a step that `update` reads, and so the replay buffer must store."""

    @abstractmethod
    def begin(self, first: Step) -> None:
        """Called once, with the first step of a run that is not resumed."""

    @abstractmethod
    def act(self, step: Step) -> tuple[np.ndarray, np.ndarray]:
        """Exploring actions for all environments, and the features behind them."""

    @abstractmethod
    def schedule(self, steps: int) -> None:
        """Set the learning rates for this point of the run."""

    @abstractmethod
    def update(self, replay: ReplayBuffer, index: int, rng: np.random.Generator) -> Metrics:
        """Update number `index`. It reads nothing back from the device, so metrics are tensors."""

    def snapshot(self) -> dict[str, Any]:
        states = [optimiser.state_dict() for optimiser in self.optimisers]
        return {"weights": self.state_dict(), "optimisers": states}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.load_state_dict(snapshot["weights"])
        for optimiser, state in zip(self.optimisers, snapshot["optimisers"], strict=True):
            # The rates come from the settings and the schedule.
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state["state"]})

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, device=self.device)
