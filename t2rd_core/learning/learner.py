"""What the training loop asks of a learner, and which learner a run's settings choose."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
import torch
from torch import nn

from t2rd_core.errors import InputError
from t2rd_core.learning.dagger import ImitationLearner
from t2rd_core.learning.data.replay_buffer import ReplayBuffer
from t2rd_core.learning.data.workers import Step
from t2rd_core.learning.method import Method, Sizes
from t2rd_core.learning.pixel_sac import PixelLearner
from t2rd_core.learning.policy_network import PolicyNetwork
from t2rd_core.learning.pose_policy import PosePolicy
from t2rd_core.learning.privileged_sac import PrivilegedLearner
from t2rd_core.learning.sac import Metrics
from t2rd_core.learning.symmetric_critics import WithSymmetricCritics
from t2rd_core.settings.method_registry import find_method
from t2rd_core.settings.schema import Settings


class Learner(Protocol):
    sizes: Sizes
    device: torch.device

    @property
    def policy(self) -> nn.Module: ...

    @property
    def unread_columns(self) -> set[str]:
        """The parts of a step that the replay buffer need not store."""
        ...

    def act(self, step: Step) -> tuple[np.ndarray, np.ndarray]: ...

    def update(self, replay: ReplayBuffer, index: int, rng: np.random.Generator) -> Metrics:
        """Update number `index`: the critics always, the rest on their own beats."""
        ...

    def schedule(self, steps: int) -> None:
        """Set the learning rates for this point of the run."""
        ...

    def parameters(self) -> Iterator[nn.Parameter]: ...

    def begin(self, first: Step) -> None:
        """Called once, with the first step of a run that is not resumed."""
        ...

    def snapshot(self) -> dict[str, Any]: ...

    def restore(self, snapshot: dict[str, Any]) -> None: ...


def learner_class(settings: Settings) -> type[PixelLearner | PrivilegedLearner]:
    if not settings.uses_labels:
        return PixelLearner
    return PrivilegedLearner if settings.critic_input == "state" else WithSymmetricCritics


def make_learner(settings: Settings, sizes: Sizes, device: torch.device) -> Learner:
    if settings.imitates:
        return ImitationLearner(settings, sizes, device)
    return learner_class(settings)(make_method(settings, sizes), sizes, device)


def make_policy_network(settings: Settings, sizes: Sizes) -> PolicyNetwork | PosePolicy:
    """An untrained one on the CPU, for weights to be loaded into."""
    if settings.imitates:
        return PosePolicy(settings, sizes.robot_spec)
    return PolicyNetwork.of(make_method(settings, sizes), sizes)


def make_method(settings: Settings, sizes: Sizes) -> Method:
    kind = find_method(settings.method)
    from_pixels = settings.critic_input == "mu" and settings.encoder in ("small", "paper")
    if kind.needs_pixel_critics and not from_pixels:
        raise InputError(
            f"{settings.method} needs critics that learn from pixels, with no taught keypoints; "
            "use --protocol papers, with --paired if you want the second render"
        )
    return kind(settings, sizes)
