"""From keypoints to metres, in torch. A camera is an input, so one policy serves any camera."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from t2rd_core.geometry.pinhole import LEAST_DOWNWARD

_REMEMBERED = 0.95  # the confidence of a keypoint that is hidden, and known from before


class Detection(NamedTuple):
    keypoints: Tensor  # [B, K, 2]
    shown: Tensor  # [B, K], from 0 to 1

    def completed(self, hidden: Tensor | None, may_move: bool = True) -> Detection:
        """`hidden` is [B, K, 3]: where a keypoint was last seen, and 1 if the arm now covers it.

        A detector may be sure of the half that still shows, so that counts only if things move.
        """
        if hidden is None:
            return self
        share = hidden[..., 2:] * (self.shown[..., None] < _REMEMBERED if may_move else 1)
        shown = torch.maximum(self.shown, _REMEMBERED * hidden[..., 2])
        return Detection(self.keypoints + share * (hidden[..., :2] - self.keypoints), shown)


class Rays:
    """`Pinhole.slopes` and `Pinhole.on_plane_m`, for one of `RobotSpec.camera_inputs`."""

    def __init__(self, camera: Tensor) -> None:
        """[B, 4, 3], or [1, 4, 3] for a whole batch."""
        self._across, self._down, self._ahead, self._position_m = camera.split(1, dim=1)
        self.height_m = self._position_m[..., 2]  # [B, 1]

    def slopes(self, keypoints: Tensor) -> Tensor:
        """[B, K, 2]: how far each line of sight goes along x and y for each metre down."""
        rays = keypoints[..., :1] * self._across + keypoints[..., 1:] * self._down + self._ahead
        return rays[..., :2] / (-rays[..., 2:]).clamp(min=LEAST_DOWNWARD)

    def places_m(self, keypoints: Tensor, height_m: Tensor | float) -> Tensor:
        """[B, K, 2]: where the lines of sight meet the level planes at [B, 1] heights."""
        drop_m = (self.height_m - height_m)[..., None]
        return self._position_m[..., :2] + drop_m * self.slopes(keypoints)


def length(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(-1, keepdim=True) + 1e-12).sqrt()


def ramp(values: Tensor, low: float, high: float) -> Tensor:
    return ((values - low) / (high - low)).clamp(0, 1)


def trust_in(shown: Tensor) -> Tensor:
    """How far to go by a keypoint that has this confidence, from 0 to 1."""
    return ramp(shown, 0.4, 0.8)
