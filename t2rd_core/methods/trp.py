"""TRP (Wang et al.): from one image and the next actions, a transformer predicts their return."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2rd_core.learning.data.views import Views
from t2rd_core.learning.method import AuxiliaryBatch, Losses, Method, Sizes
from t2rd_core.learning.networks import bounded, linear, mlp
from t2rd_core.settings.schema import Settings

_BLOCKS, _HEADS = 2, 4


class ReturnPredictor(nn.Module):
    """Reads the tokens [query, image, actions...], and answers at the query's place."""

    positions: Tensor

    def __init__(self, width: int, action_size: int, horizon: int) -> None:
        super().__init__()
        self.query = nn.Parameter(0.02 * torch.randn(1, 1, width))
        self.action_embedding = linear(action_size, width)
        options = (width, _HEADS, 2 * width, 0.0, "gelu")
        self.blocks = nn.Sequential(*(
            nn.TransformerEncoderLayer(*options, batch_first=True, norm_first=True)
            for _ in range(_BLOCKS)
        ))  # fmt: skip
        self.head = mlp(width, width, width, 1)
        angles = torch.arange(horizon + 2)[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
        positions = torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)
        self.register_buffer("positions", positions, persistent=False)

    def forward(self, image: Tensor, actions: Tensor) -> Tensor:
        query = self.query.expand(len(image), -1, -1)
        tokens = torch.cat([query, image[:, None], self.action_embedding(actions)], dim=1)
        return self.head(self.blocks(tokens + self.positions)[:, 0]).squeeze(1)


class Trp(Method):
    needs_pixel_critics = True

    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.auxiliary_steps = settings.trp.trp_horizon
        width = _HEADS * max(1, settings.sac.mu_size // _HEADS)
        self.projector = bounded(self.encoder.size, width)
        self.return_predictor = ReturnPredictor(width, sizes.action, settings.trp.trp_horizon)

    def sac_views(self, views: Views) -> tuple[Tensor, Tensor]:
        return views.clean, views.again(centred=True).next_clean

    def auxiliary_losses(self, batch: AuxiliaryBatch) -> Losses:
        views, segments = batch.views.again(centred=True), batch.views.batch
        images = self.projector(self.encoder(torch.cat([views.clean, views.augmented])).z)
        guesses = self.return_predictor(images, segments.actions().repeat(2, 1, 1))
        truth = segments.discounted_return(self.settings.sac.discount)
        return {"return": F.mse_loss(guesses, truth.repeat(2))}


METHOD = Trp
