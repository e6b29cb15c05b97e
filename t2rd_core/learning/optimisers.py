"""How a loss trains its weights, and how fast as the run goes on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from torch import Tensor, nn
from torch.optim import Adam, Optimizer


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
