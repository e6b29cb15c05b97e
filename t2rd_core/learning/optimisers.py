"""How a loss trains its weights, and how fast as the run goes on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

_MOMENTUM = 0.85
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


def adam(parts: Iterable[nn.Module], rate: float, others: Iterable[Optimizer] = ()) -> Adam:
    """For the parts' trainable weights, except those that the other optimisers have."""
    taken = set(_weights_of(others))
    weights = (w for w in nn.ModuleList(parts).parameters() if w.requires_grad and w not in taken)
    return Adam(weights, rate, fused=True)


def descend(optimisers: Sequence[Optimizer], loss: Tensor) -> None:
    """Gradients are computed for these optimisers' weights, and for no others."""
    weights = _weights_of(optimisers)
    for weight in weights:
        weight.grad = None
    loss.backward(inputs=weights)
    for optimiser in optimisers:
        optimiser.step()


def rate_share(done: float, fall_from: float, final_share: float) -> float:
    """Full rates until `fall_from` of the training is done, then a straight fall to its end."""
    return 1 - max(0.0, (done - fall_from) / (1 - fall_from)) * (1 - final_share)


def scale_rates(optimisers: Iterable[Optimizer], share: float) -> None:
    """Set each learning rate to this share of the one that its optimiser was made with."""
    for optimiser in optimisers:
        optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * share


def _weights_of(optimisers: Iterable[Optimizer]) -> list[Tensor]:
    return [weight for optimiser in optimisers for weight in optimiser.param_groups[0]["params"]]


def orthogonalised(matrix: Tensor, iterations: int = 4) -> Tensor:
    """The same singular vectors, with every singular value brought near 1."""
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(iterations):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


class Muon(Optimizer):
    """Muon (Jordan et al., 2024) for layers whose scale a later normalisation takes out.

    It steps equally far along every direction of the gradient, the faint ones too.
    torch's own Muon takes only matrices, and works in bfloat16, which most CPUs emulate slowly.
    """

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
