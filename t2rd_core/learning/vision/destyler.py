"""The first stage of an encoder with no labels: it repaints a styled image in the plain look.

Every pixel of a pair teaches it, where mu and the status give only a few numbers for each image.
The idea is that of RCAN (James et al., 2019), without its masks and depths.
"""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2rd_core.learning.vision.detector import STRIDE_PX, UNet
from t2rd_core.learning.vision.encoders import MixedPrecision

_MEDIAN_SAMPLES = 9
_OF_MISSED, _OF_IMAGINED = 20.0, 40.0  # the added weight of a pixel, by its squared contrast
# A pixel that the encoder ignores keeps some weight, or a goal could be painted there for free.
_OF_IGNORED, _MOST_ATTENTION = 0.2, 2.0


class Destyler(MixedPrecision):
    """For float [B, C, H, W] levels. It passes images through until it has learned from some.

    It reads every pixel, but paints no finer than an encoder with this `shrink` can see.
    """

    has_learned: Tensor

    def __init__(self, frames: int, channels: int, window_px: int, shrink: int) -> None:
        super().__init__()
        self.layers = UNet(frames, channels, shrink)
        self.patches = nn.Conv2d(channels, 3 * frames * STRIDE_PX**2, 1)
        nn.init.zeros_(self.patches.weight)
        self.register_buffer("has_learned", torch.zeros(()))
        self._channels, self._window_px, self._shrink = 3 * frames, window_px, shrink

    def forward(self, images: Tensor) -> Tensor:
        if self.training:
            self.has_learned.fill_(1)
        window_px, cell_px = self._window_px, STRIDE_PX * self._shrink
        spare_px = -window_px % cell_px
        cells = (window_px + spare_px) // cell_px
        padded = F.pad(images, (0, spare_px, 0, spare_px)) if spare_px else images
        patches = self.patches(self.convolve(self.layers, padded / 128 - 1))
        # As `pixel_shuffle`, but with operators that every provider has.
        patches = patches.reshape(-1, STRIDE_PX, STRIDE_PX, cells, cells).permute(0, 3, 1, 4, 2)
        painted = 128 * (patches.reshape(-1, self._channels, *[STRIDE_PX * cells] * 2) + 1)
        if self._shrink > 1:
            painted = F.interpolate(painted, scale_factor=self._shrink)
        if spare_px:
            painted = painted[..., :window_px, :window_px]
        return painted if self.training else images + self.has_learned * (painted - images)


def painting_loss(painted: Tensor, plain: Tensor, attention: Tensor | None = None) -> Tensor:
    """The task is in the few pixels that differ from the still scene.

    If only the true ones weighed more, it would pay to paint a goal wherever one might be.
    `attention` tells where the encoder looks in the plain view, if it has a way to tell.
    """
    painted, plain = painted / 128, plain / 128
    with torch.no_grad():
        still = plain[:_MEDIAN_SAMPLES].median(dim=0, keepdim=True).values
        true, drawn = ((x - still).square().mean(dim=1, keepdim=True) for x in (plain, painted))
        weights = 1 + torch.maximum(_OF_MISSED * true, _OF_IMAGINED * drawn)
        if attention is not None:
            nearby = F.max_pool2d(attention, 3, 1, 1).clamp(max=_MOST_ATTENTION)
            nearby = F.interpolate(nearby, plain.shape[2:], mode="bilinear")
            weights *= _OF_IGNORED + nearby
    return (weights * F.mse_loss(painted, plain, reduction="none")).mean()
