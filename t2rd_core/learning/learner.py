"""The three learners by name."""

from __future__ import annotations

import torch

from t2rd_core.learning.base_learner import Learner
from t2rd_core.learning.dagger import Dagger
from t2rd_core.learning.method import Sizes
from t2rd_core.learning.pixel_sac import PixelSac
from t2rd_core.learning.policy_network import PolicyNetwork
from t2rd_core.learning.pose_policy import PosePolicy
from t2rd_core.learning.privileged_sac import PrivilegedSac
from t2rd_core.settings.schema import Settings

LEARNERS: dict[str, type[Learner]] = {
    "pixel_sac": PixelSac,
    "privileged_sac": PrivilegedSac,
    "dagger": Dagger,
}


def make_learner(settings: Settings, sizes: Sizes, device: torch.device) -> Learner:
    return LEARNERS[settings.run.learner](settings, sizes, device)


def make_policy_network(settings: Settings, sizes: Sizes) -> PolicyNetwork | PosePolicy:
    """An untrained one on the CPU, for weights to be loaded into."""
    return LEARNERS[settings.run.learner].make_policy(settings, sizes)
