"""Trains keypoint encoders on labelled images: within a run, in pretraining and in adapting."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from t2rd_core.errors import CheckFailed
from t2rd_core.learning.optimisers import Muon, adam, descend, rate_share, scale_rates
from t2rd_core.learning.vision.keypoint_encoder import KeypointEncoder, Labelled, read_weights
from t2rd_core.runtime.keypoints import BOX, HAND, PRETRAINED, pretrained_names
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.runtime.spec import IMAGE
from t2rd_core.settings.schema import Settings

_FALL_FROM = 1 - 1 / 1.3  # the share of `fit` after which the rates fall to zero


def warm_start(
    encoder: KeypointEncoder,
    settings: Settings,
    examples: Labelled,
    robot: RobotSpec | None,
    camera: str = IMAGE,
) -> None:
    """Load the run's pretrained weights, given some labelled images of this camera."""
    own = pretrained_names(robot, camera) if robot else ()
    alike = [next((group for group in (HAND, BOX) if name in group), (name,)) for name in own]
    is_allowed = torch.tensor([[name in group for name in PRETRAINED[camera]] for group in alike])
    weights = read_weights(settings.keypoints.pretrained, settings.encoder_channels, camera)
    encoder.start_from(weights, examples, is_allowed)


def shares_of(seconds: float) -> Iterator[float]:
    """The progress of a training that lasts this long."""
    yield 0.0  # on a GPU, the first step takes seconds to choose its kernels
    started_s = time.monotonic()
    while (done := (time.monotonic() - started_s) / seconds) < 1:
        yield done


class KeypointTrainer:
    """Muon trains the convolutions that are normalised, and Adam all other weights."""

    def __init__(
        self,
        encoders: Sequence[nn.Module],
        muon_rate: float,
        adam_rate: float,
        other_parts: Iterable[nn.Module] = (),
    ) -> None:
        layers = nn.ModuleList(encoders).modules()
        filters = [one.weight for one in layers if isinstance(one, nn.Conv2d) and one.bias is None]
        muon = [Muon(filters, muon_rate)] if muon_rate else []
        self.optimisers: list[Optimizer] = [*muon, adam([*encoders, *other_parts], adam_rate, muon)]

    def fit(
        self,
        next_loss: Callable[[], Tensor],
        progress: Iterable[float],
        warm_up: tuple[float, float],
        reports: int,
        say: Callable[[str], None],
    ) -> int:
        """Take a step for each share of the training that `progress` gives, and count them.

        `warm_up` is the share of the rates at first, and the share of the training that adds 1.
        """
        steps, reported, losses = 0, 0, []
        for steps, done in enumerate(progress, 1):
            share = min(warm_up[0] + done / warm_up[1], rate_share(done, _FALL_FROM, 0.0))
            scale_rates(self.optimisers, share)
            descend(self.optimisers, loss := next_loss())
            losses.append(loss.detach())
            if done * reports >= reported + 1:
                mean_loss, losses, reported = torch.stack(losses).mean().item(), [], reported + 1
                if not math.isfinite(mean_loss):
                    raise CheckFailed(f"the keypoint loss is not finite at step {steps}")
                say(f"Step {steps}, {done:.0%} done, loss {mean_loss:.3f}")
        return steps
