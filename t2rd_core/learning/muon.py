"""Muon (Jordan et al., 2024) for layers whose scale a later normalisation takes out.

torch's own Muon takes only matrices, and works in bfloat16, which most CPUs emulate slowly.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.85
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


def orthogonalised(matrix: Tensor, iterations: int = 4) -> Tensor:
    """The same singular vectors, with every singular value brought near 1."""
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(iterations):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


class Muon(torch.optim.Optimizer):
    """Steps equally far along every direction of the gradient, the faint ones too."""

    def __init__(self, filters: Iterable[Tensor], learning_rate: float) -> None:
        super().__init__(filters, {"lr": learning_rate})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in group["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            momentum.lerp_(weight.grad, 1 - _MOMENTUM)
            direction = orthogonalised(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
            # The normalisation that follows ignores the filters' scale. Holding it at one per
            # filter makes the learning rate a relative step.
            weight.mul_(len(weight) ** 0.5 / weight.norm())
            weight.sub_(direction.view(weight.shape), alpha=group["lr"])
