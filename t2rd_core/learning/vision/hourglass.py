"""The keypoint encoder of T2RD 0.1, with which that release's runs export and resume."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2rd_core.learning.vision.detector import Detector, block
from t2rd_core.learning.vision.keypoint_encoder import KeypointEncoder


class _Trunk(nn.Module):
    def __init__(self, frames: int, channels: int) -> None:
        super().__init__()
        first = channels * 2 // 3
        stem = (block(3 * frames, first, kernel=4, stride=2), block(first, channels, stride=2))
        self.fine = nn.Sequential(*stem, block(channels, channels))
        self.coarse = nn.Sequential(block(channels, channels, stride=2), block(channels, channels))
        self.merge = nn.Sequential(block(channels, channels), block(channels, channels))

    def forward(self, images: Tensor) -> Tensor:
        fine = self.fine(images)
        return self.merge(fine + F.interpolate(self.coarse(fine), fine.shape[2:]))


class _Detector(Detector):
    """It learns a prior on where each keypoint lies, and not whether the keypoint is in view."""

    trunk, miss_weight, presence_weight = _Trunk, 6.0, 0.0

    def __init__(self, frames: int, channels: int, window_px: int, keypoints: int) -> None:
        super().__init__(frames, channels, window_px, keypoints)
        self.place_prior = nn.Parameter(torch.zeros(keypoints, self.cell_centres.shape[1]))

    def _cell_weights(self, logits: Tensor) -> Tensor:
        return (3 * logits).softmax(-1)

    def _read(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        logits, places = super()._read(maps)
        return logits + self.place_prior, places


class HourglassEncoder(KeypointEncoder):
    detector_kind = _Detector

    def _confidence(self, shown: Tensor) -> None:
        return None
