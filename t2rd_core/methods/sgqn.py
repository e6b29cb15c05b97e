"""SGQN (Bertoin et al.): the critics should need only their salient pixels, and know which."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from t2rd_core.learning.data.views import Views
from t2rd_core.learning.method import AuxiliaryBatch, CriticBatch, Losses, Method, Sac, Sizes
from t2rd_core.learning.networks import PixelDecoder
from t2rd_core.settings.schema import Settings


class GuidedBackpropagation(TorchFunctionMode):
    """Every ReLU that runs within this mode will pass back only positive gradients."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        if function in (F.relu, torch.relu, Tensor.relu):
            result.register_hook(torch.relu)
        return result


class Sgqn(Method):
    needs_pixel_critics = True

    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width = max(8, settings.network.hidden_size // 8)  # 128 in the paper preset
        self.decoder = PixelDecoder(
            settings.sac.mu_size + sizes.action,
            (min(32, width), width, width // 2),
            3 * settings.episodes.frames,
            settings.window_px,
        )

    def critic_losses(self, batch: CriticBatch) -> Losses:
        clean, values = batch.views.clean, batch.values(batch.z)
        grey = torch.lerp(clean.min(), clean.max(), torch.rand((), device=clean.device))
        masked = torch.where(self.salient(batch.sac, batch.views), clean, grey)
        change = (values - batch.values(self.encoder(masked).z)).square().mean(dim=1).sum()
        return {"critic": batch.td_loss(values), "masked": self.settings.sgqn.sgqn_weight * change}

    def auxiliary_losses(self, batch: AuxiliaryBatch) -> Losses:
        truth = self.salient(batch.sac, batch.views).float()
        logits = self.decoder(torch.cat([self.critic_head(batch.augmented.z), batch.action], dim=1))
        return {"saliency": F.binary_cross_entropy_with_logits(logits, truth)}

    def salient(self, sac: Sac, views: Views) -> Tensor:
        """Shaped like the images: true at the pixels of each frame that move Q1 the most."""
        images = views.clean.detach().requires_grad_()
        with torch.compiler.set_stance("force_eager"), GuidedBackpropagation():
            value = sac.values(self.encoder(images).z, views.batch)[0].sum()
        (gradient,) = torch.autograd.grad(value, images)
        strength = gradient.abs().unflatten(1, (-1, 3)).amax(dim=2).flatten(2)
        kept = math.ceil((1 - self.settings.sgqn.sgqn_quantile) * strength.shape[2])
        least = strength.topk(kept, sorted=False).values.amin(dim=2, keepdim=True)
        return (strength >= least)[:, :, None].expand(-1, -1, 3, -1).reshape(images.shape)


METHOD = Sgqn
