"""TLDA (Yuan et al.): SVEA that leaves unaugmented the pixels on which the actor depends."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from t2rd_core.learning.method import CriticBatch, Sizes
from t2rd_core.methods.svea import Svea
from t2rd_core.settings.schema import Settings

# The published 5 px and 3 px, at its 7 px between probes.
_PROBE_SD_SPACINGS, _BLUR_SD_SPACINGS = 5 / 7, 3 / 7


class Tlda(Svea):
    probes: Tensor  # [grid, grid, H, W]: each a bump of height 1
    blur: Tensor  # [H, H]: blurs along one axis

    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        spacing_px = settings.window_px / settings.tlda.tlda_grid
        pixels = torch.arange(settings.window_px) + 0.5
        centres = (torch.arange(settings.tlda.tlda_grid) + 0.5) * spacing_px
        bumps = _gaussian(centres[:, None] - pixels, _PROBE_SD_SPACINGS * spacing_px)
        blur = _gaussian(pixels[:, None] - pixels, _BLUR_SD_SPACINGS * spacing_px)
        self.register_buffer("probes", torch.einsum("iy,jx->ijyx", bumps, bumps), persistent=False)
        self.register_buffer("blur", blur / blur.sum(1, keepdim=True), persistent=False)

    def augmented_view(self, batch: CriticBatch) -> Tensor:
        clean = batch.views.clean
        scores = F.interpolate(self.sensitivity(batch)[:, None], clean.shape[2:], mode="bilinear")
        protected = scores > scores.mean((2, 3), keepdim=True)
        return torch.where(protected, clean, batch.views.augmented)

    @torch.no_grad()
    def sensitivity(self, batch: CriticBatch) -> Tensor:
        """[B, grid, grid]: how far the actor's outputs move when the image is blurred there."""
        clean, transitions = batch.views.clean, batch.views.batch
        change = torch.empty_like(clean).copy_(self.blur @ clean @ self.blur.T - clean)
        outputs = batch.sac.actor_outputs(batch.z, transitions)
        # Place by place: all at once would need grid² times the memory, and be no faster.
        moved = [
            batch.sac.actor_outputs(self.encoder(clean.addcmul(change, probe)).z, transitions)
            for probe in self.probes.flatten(0, 1)
        ]
        scores = (torch.stack(moved, dim=1) - outputs[:, None]).square().sum(2) / 2
        return scores.unflatten(1, self.probes.shape[:2])


def _gaussian(distance_px: Tensor, sd_px: float) -> Tensor:
    return torch.exp(-0.5 * (distance_px / sd_px) ** 2)


METHOD = Tlda
