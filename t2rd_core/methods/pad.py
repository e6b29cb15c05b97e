"""PAD (Hansen et al.): an inverse model shares the first convolutions, and needs no reward.

So it can go on training them in the test look, which learning/adaptation.py does.
"""

from __future__ import annotations

import copy

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2rd_core.learning.method import AuxiliaryBatch, Losses, Method, Sizes
from t2rd_core.learning.networks import bounded, mlp
from t2rd_core.learning.vision.encoders import ConvEncoder
from t2rd_core.settings.schema import Settings

_SHARED_SHARE = 8 / 11  # of the convolutions


class Pad(Method):
    needs_pixel_critics = True
    adapts = True
    encoder: ConvEncoder

    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        size, width = settings.sac.mu_size, settings.network.hidden_size
        self._fork = 2 * round(_SHARED_SHARE * settings.network.encoder_layers)  # each has its ReLU
        self.own_layers = copy.deepcopy(self.encoder.layers[self._fork :])
        self.projector = bounded(self.encoder.size, size)
        self.inverse_model = mlp(2 * size, width, width, sizes.action)

    def auxiliary_losses(self, batch: AuxiliaryBatch) -> Losses:
        pair = (batch.views.clean, batch.views.following().clean)
        guess = self.inverse_model(torch.cat([self._embed(images) for images in pair], dim=1))
        return {"inverse": F.mse_loss(guess, batch.action)}

    def _embed(self, images: Tensor) -> Tensor:
        layers = nn.Sequential(self.encoder.layers[: self._fork], self.own_layers)
        return self.projector(self.encoder.encode_with(layers, images).z)


METHOD = Pad
