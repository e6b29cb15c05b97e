"""Which weights each loss trains, with which optimiser, and how fast as the run goes on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from torch import Tensor, nn
from torch.optim import Adam, Optimizer

from t2rd_core.learning.method import Method
from t2rd_core.settings.schema import Settings

# The keypoint rates fall with the root of the steps from here on. The actor learns on the
# encoder's output all along, and a rate that stayed high would keep that noisy until the end.
_KEYPOINT_CALMING_STEPS = 600


class Optimisers:
    """One or more optimisers for each of the losses critic, actor, temperature and auxiliary."""

    def __init__(
        self,
        settings: Settings,
        critic_parts: list[nn.Module],
        actor_parts: list[nn.Module],
        log_alpha: Tensor,
        method: Method,
        for_keypoints: Sequence[Optimizer] = (),
    ) -> None:
        """`for_keypoints` take the weights of a supervised encoder from the auxiliary optimiser."""
        self._settings, self._for_keypoints = settings, for_keypoints
        self._clean_share = method.clean_share
        auxiliary = adam([method], settings.auxiliary_learning_rate, self._for_keypoints)
        temperature = Adam(
            [log_alpha], settings.temperature_learning_rate, (0.5, 0.999), fused=True
        )
        self._by_loss: dict[str, list[Optimizer]] = {
            "critic": [adam(critic_parts, settings.learning_rate)],
            "actor": [adam(actor_parts, settings.learning_rate)],
            "temperature": [temperature],
            "auxiliary": [auxiliary, *self._for_keypoints],
        }
        self._all = [optimiser for group in self._by_loss.values() for optimiser in group]

    def step(self, name: str, loss: Tensor) -> None:
        """Gradients are computed for the weights that this loss trains, and for no others."""
        weights = _weights_of(self._by_loss[name])
        for weight in weights:
            weight.grad = None
        loss.backward(inputs=weights)
        for optimiser in self._by_loss[name]:
            optimiser.step()

    def schedule(self, steps: int) -> None:
        """All rates fall in a straight line over the second half of the run, or of each phase."""
        done, first = steps / self._settings.steps, self._clean_share
        start, end = (0.0, first) if first and done <= first else (first, 1.0)
        progress = (done - start) / (end - start)
        into_second_half = max(0.0, 2 * progress - 1)
        share = 1 - into_second_half * (1 - self._settings.final_learning_rate_share)
        calm = (1 + steps / _KEYPOINT_CALMING_STEPS) ** -0.5
        for optimiser in self._all:
            own_share = calm if optimiser in self._for_keypoints else 1.0
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * share * own_share

    def state_dict(self) -> list[dict[str, Any]]:
        return [optimiser.state_dict() for optimiser in self._all]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for optimiser, state in zip(self._all, states, strict=True):
            # The rates come from the settings and the schedule.
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state["state"]})


def _weights_of(optimisers: Iterable[Optimizer]) -> list[Tensor]:
    return [weight for optimiser in optimisers for weight in optimiser.param_groups[0]["params"]]


def adam(parts: list[nn.Module], rate: float, others: Iterable[Optimizer] = ()) -> Adam:
    """For the parts' trainable weights, but for those that other optimisers have."""
    taken = set(_weights_of(others))
    weights = (w for w in nn.ModuleList(parts).parameters() if w.requires_grad and w not in taken)
    return Adam(weights, rate, fused=True)
