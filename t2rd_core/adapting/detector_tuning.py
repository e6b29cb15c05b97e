"""Tune the detector on real frames, beside simulated ones that keep it from forgetting."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from t2rd_core.adapting.collage import Picks, pick_tables, real_images, twin_images
from t2rd_core.adapting.labelling import RealFrames
from t2rd_core.adapting.network import Network
from t2rd_core.adapting.pair_losses import PairLosses
from t2rd_core.adapting.twin import TOOL, Images, Layers
from t2rd_core.learning.data.photometric import retoned
from t2rd_core.learning.keypoint_trainer import KeypointTrainer
from t2rd_core.learning.vision.keypoint_encoder import content_of

_REAL, _TWINS, _SIMULATED = 14, 6, 12  # in a batch, in this order
_MUON_RATE, _ADAM_RATE, _WARM_UP_SHARE = 0.005, 1.5e-3, 0.05
# On its own background alone, the detector would take whatever is new there for the hand.
_ELSEWHERE_SHARE = 0.3
_MOST_SHIFT, _MOST_ZOOM, _MOST_TURN_RAD = 0.15, 0.12, 0.08
_MOVE_UNIT_M = 0.05
_REPORTS = 5


@dataclass(frozen=True)
class TrainingSet:
    real: RealFrames
    background: np.ndarray  # the recording's, at the policy's size
    arms: Layers  # at the real frames' joints if `tool_m` is known, and else in free poses
    tool_m: np.ndarray | None  # [N, 3], in each real frame
    tables: Layers
    simulated: Images

    def batch(self, rng: np.random.Generator) -> tuple[Images, np.ndarray]:
        """And which frames begin it. With joints, the twins are those of the first few."""
        real, tables, has_joints = self.real, self.tables, self.tool_m is not None
        labelled = np.flatnonzero(real.is_labelled)
        frames = rng.choice(labelled, _REAL) if len(labelled) else labelled
        picks = Picks(frames, pick_tables(real.keypoints[frames, 0], tables, rng))
        elsewhere = has_joints & (rng.random(len(frames)) < _ELSEWHERE_SHARE)
        twins = Picks(frames[:_TWINS], picks.tables[:_TWINS])
        if not has_joints:
            poses = rng.integers(len(self.arms.image), size=_TWINS)
            twins = Picks(poses, pick_tables(self.arms.keypoints[poses, 0], tables, rng))
        chosen = rng.integers(len(self.simulated.image), size=_SIMULATED)
        parts = (
            real_images(real, tables, picks, self.background, elsewhere, rng),
            twin_images(self.arms, tables, twins, self.background, rng),
            Images(*(column[chosen] for column in self.simulated)),
        )
        return Images(*map(np.concatenate, zip(*parts, strict=True))), frames


def tune_detector(
    network: Network,
    training_set: TrainingSet,
    steps: int,
    t2rd_losses: bool,
    rng: np.random.Generator,
    say: Callable[[str], None],
) -> None:
    first = np.concatenate([training_set.batch(rng)[0].image for _ in range(4)])
    network.renormalise(_as_floats(first))
    encoder, pair_losses = network.encoder.train(), PairLosses(network)

    def next_loss() -> Tensor:
        labelled, frames = training_set.batch(rng)
        warps = _draw_warps(len(labelled.image), rng)
        if training_set.tool_m is not None:
            warps[_REAL : _REAL + _TWINS] = warps[:_TWINS]
        truth = _warped(torch.from_numpy(labelled.keypoints), warps)
        images = retoned(_warp(_as_floats(labelled.image), warps)).clamp(0, 255)
        found = network.encode(images)
        loss = encoder.detector.loss(found.maps, truth, torch.from_numpy(labelled.in_view))
        if t2rd_losses and training_set.tool_m is not None:
            now = frames[:_TWINS]
            then = np.minimum(now + 1, len(training_set.tool_m) - 1)
            move = (
                torch.from_numpy(training_set.tool_m[then] - training_set.tool_m[now])
                / _MOVE_UNIT_M
            )
            after = truth[:_TWINS].clone()
            after[:, TOOL] = _warped(
                torch.from_numpy(training_set.real.keypoints[then]), warps[:_TWINS]
            )
            # A goal that is not in view has no place for the two to agree on.
            pairs = np.flatnonzero(labelled.in_view[:_TWINS].min(1) > 0)
            if len(pairs):
                z, twin_z = found.z[pairs], found.z[_REAL + pairs]
                loss = loss + pair_losses(z, twin_z, move[pairs].float(), content_of(after[pairs]))
        return loss

    trainer = KeypointTrainer([encoder], _MUON_RATE, _ADAM_RATE, [pair_losses])
    warm_up = (1 / max(steps, 1) / _WARM_UP_SHARE, _WARM_UP_SHARE)
    trainer.fit(next_loss, (step / steps for step in range(steps)), warm_up, _REPORTS, say)
    encoder.eval()


def _as_floats(images: np.ndarray) -> Tensor:
    return torch.from_numpy(images).permute(0, 3, 1, 2).float()


def _draw_warps(count: int, rng: np.random.Generator) -> Tensor:
    """[count, 2, 3]: from places in the new image to places in the old one."""
    x, y, zoom, turn = rng.uniform(-1, 1, (4, count)) * rng.random(count)
    c, s = (1 + _MOST_ZOOM * zoom) * [np.cos(_MOST_TURN_RAD * turn), np.sin(_MOST_TURN_RAD * turn)]
    warps = np.array([[c, -s, _MOST_SHIFT * x], [s, c, _MOST_SHIFT * y]], np.float32)
    return torch.from_numpy(warps).permute(2, 0, 1).contiguous()


def _warp(images: Tensor, warps: Tensor) -> Tensor:
    grid = F.affine_grid(warps, list(images.shape), align_corners=False)
    # Bilinear sampling would blur them, and the policy's images are sharp.
    return F.grid_sample(images, grid, "bicubic", "border", align_corners=False).clamp(0, 255)


def _warped(places: Tensor, warps: Tensor) -> Tensor:
    return (places - warps[:, None, :, 2]) @ warps[:, :, :2].inverse().mT
