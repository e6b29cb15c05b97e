"""The outliner: a U-Net that outlines the object in the middle of a window, and its neighbours.

Its maps are the mu of pick-any. They say what is where and how high, and nothing of its looks.
"""

from __future__ import annotations

from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2rd_core.learning.vision.detector import block
from t2rd_core.learning.vision.encoders import cell_centres_xy
from t2rd_core.learning.vision.weights_file import opened
from t2rd_core.picking.window import LEAST_DOWNWARD, OTHER, WINDOW_PX

STRIDE_PX = 2
KINDS = OTHER + 1
HEIGHT_UNIT_M = 0.05
_WIDTHS = (32, 56, 96, 128)  # each at half the resolution of the one before


class Outlines(NamedTuple):
    logits: Tensor  # [B, KINDS, H, W]
    heights: Tensor  # [B, 1, H, W], in `HEIGHT_UNIT_M`
    presence: Tensor  # [B, 1], a logit


class Outliner(nn.Module):
    places: Tensor

    def __init__(self) -> None:
        super().__init__()
        steps, finest, coarsest = list(pairwise(_WIDTHS)), _WIDTHS[0], _WIDTHS[-1]
        self.stem = block(3, finest, kernel=4, stride=STRIDE_PX)
        self.geometry = nn.Conv2d(8, finest, 1)
        self.fine = block(finest, finest)
        self.down = nn.ModuleList(
            nn.Sequential(block(a, b, stride=2), block(b, b)) for a, b in steps
        )
        self.context = nn.Sequential(block(coarsest, coarsest), block(coarsest, coarsest))
        self.narrow = nn.ModuleList(block(b, a, kernel=1) for a, b in steps)
        self.up = nn.ModuleList(
            nn.Sequential(*(block(a, a) for _ in range(2 if a == _WIDTHS[1] else 1)))
            for a, _ in steps
        )
        self.maps = nn.Conv2d(finest, KINDS + 1, 1)
        self.presence = nn.Conv2d(_WIDTHS[2], 1, 2)
        places = cell_centres_xy(WINDOW_PX // STRIDE_PX)[None]
        self.register_buffer("places", places, persistent=False)

    def forward(self, windows: Tensor, views: Tensor) -> Outlines:
        """[B, 3, H, W] from 0 to 255, and [B, 3] as `window.view_of` gives them."""
        levels = [self.fine(self.stem(windows / 128 - 1) + self.geometry(self._where(views)))]
        for layers in self.down:
            levels.append(layers(levels[-1]))
        features = levels[-1] + self.context(levels[-1])
        for index in reversed(range(len(self.up))):
            coarser = F.interpolate(self.narrow[index](features), scale_factor=2.0)
            levels[index] = features = self.up[index](levels[index] + coarser)
        middle = slice(WINDOW_PX // 16 - 1, WINDOW_PX // 16 + 1)
        with torch.autocast(windows.device.type, enabled=False):  # heights need finer steps
            maps = self.maps(features.float())
            presence = self.presence(levels[2][..., middle, middle].float()).flatten(1)
        return Outlines(maps[:, :KINDS], maps[:, KINDS:], presence)

    def _where(self, views: Tensor) -> Tensor:
        """For each cell: its place, how near it is to the aim, and how it sees the table."""
        down, half_view, height_m = views[..., None, None].split(1, dim=1)
        x, y = (self.places + 0 * down).split(1, dim=1)
        own_down = down + (1 - down.square()).clamp(min=0).sqrt() * half_view * y
        width_m = 2 * half_view * height_m / own_down.clamp(min=LEAST_DOWNWARD)
        aside = x.square() + y.square()
        near = [(-aside / radius**2).exp() for radius in (0.06, 0.25)]
        steady = [3 * (own_down - 0.7), half_view + 0 * x, 2 * height_m + 0 * x]
        return torch.cat([x, y, 3 * near[0], near[1], *steady, 2 * (4 * width_m).log()], dim=1)


def read_outliner(name: str | Path) -> Outliner:
    """From a file of `t2rd pretrain --network outliner`, or the shipped one."""
    network = Outliner()
    with opened("outliner", name) as weights:
        network.load_state_dict(weights)
    return network
