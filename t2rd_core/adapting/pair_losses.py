"""T2RD's three losses, where a real frame and the simulator's image of its joints are the pair.

The real frame has the part of the augmented view, and its twin that of the clean one.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from t2rd_core.adapting.network import Network
from t2rd_core.learning.networks import bounded, distance, frozen_copy, mlp

_WIDTH = 128
_DYNAMICS_WEIGHT = 0.1  # beside 1 for the other two, as in the paper


class PairLosses(nn.Module):
    """mu's head stays as it is, since the actor reads it. So it is its own target branch too."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self._mu_size, z_size = network.mu_size, network.encoder.size
        self.head = frozen_copy(network.head)
        # A policy file has none of these three.
        self.style = bounded(z_size, self._mu_size)
        self.reconstructor = mlp(2 * self._mu_size, _WIDTH, z_size)
        self.dynamics = mlp(self._mu_size + 3, _WIDTH, _WIDTH, self._mu_size)

    def forward(self, z: Tensor, twin_z: Tensor, move: Tensor, next_twin_z: Tensor) -> Tensor:
        """`move` is the tool's, to the next frame. `next_twin_z` needs only its content."""
        mu, twin_z = self.head(z), twin_z.detach()
        rebuilt = self.reconstructor(torch.cat([mu, self.style(twin_z)], dim=1))
        foreseen = self.dynamics(torch.cat([mu, move], dim=1))
        total = (
            distance(mu, self.head(twin_z), normalised=True)
            + distance(rebuilt, twin_z, normalised=True)
            + _DYNAMICS_WEIGHT * distance(foreseen, self.head(next_twin_z), normalised=True)
        )
        # Summed over the entries, or they would be lost beside the keypoints' loss.
        return self._mu_size * total
