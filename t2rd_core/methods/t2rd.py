"""T2RD (Wang et al.): split z into a task part mu and a style part epsilon, and act on mu.

mu is taken from the augmented view and everything that it is compared with from the clean one, so
mu can lower the three losses only by keeping what both views share.
"""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2rd_core.learning.data.views import Views
from t2rd_core.learning.method import AuxiliaryBatch, Losses, Method, Sizes
from t2rd_core.learning.networks import (
    PixelDecoder,
    batch_normalised,
    bounded,
    distance,
    follow,
    frozen_copy,
    linear,
    mlp,
)
from t2rd_core.learning.vision.destyler import painting_loss
from t2rd_core.learning.vision.encoders import Encoder, shrunk
from t2rd_core.settings.schema import Settings

_STATUS_WEIGHT = 0.2  # brings its cross-entropy to the size of the other losses


class DualHead(nn.Module):
    """The projection g. Calling it gives mu alone, which is all that a policy runs."""

    def __init__(self, encoder: Encoder, mu_size: int, has_status: bool = False) -> None:
        super().__init__()
        self._content_size = encoder.content_size
        self._style_size = encoder.size - encoder.content_size
        width = 2 * mu_size
        self.trunk = nn.Sequential(
            linear(encoder.content_size, width), nn.LayerNorm(width), nn.ReLU()
        )
        self.content = bounded(width, mu_size)
        self.style = bounded(width + self._style_size, mu_size)
        self.status_layer = nn.Linear(width, 3) if has_status else None

    def forward(self, z: Tensor) -> Tensor:
        return self.content(self.trunk(z[:, : self._content_size]))

    def status(self, z: Tensor) -> Tensor:
        """Three logits beside mu: the tool is in view, the goal is, and the task is done."""
        assert self.status_layer is not None
        return self.status_layer(self.trunk(z[:, : self._content_size]))

    def split(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """mu and epsilon."""
        shared = self.trunk(z[:, : self._content_size])
        style_input = torch.cat([shared, z[:, self._content_size :]], dim=1)
        return self.content(shared), self.style(style_input)


class T2rd(Method):
    actor_head: DualHead

    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        size, width, channels = settings.sac.mu_size, self.model_width, 3 * settings.episodes.frames
        # Stored features stand in for the target encoder, but only on the clean view.
        self._has_target_encoder = (
            not settings.labels.stored_features
            or settings.t2rd.prediction == "non_cross"
            or settings.t2rd.reconstruction in ("alternative", "dual")
        )
        if self._has_target_encoder:
            self.target_encoder = frozen_copy(self.encoder)
        self.target_head = frozen_copy(self.actor_head)
        self.predictor = batch_normalised(size, size) if settings.t2rd.predictor else nn.Identity()
        self.reconstructor = (
            PixelDecoder(2 * size, (width // 8,) * 3, channels, settings.window_px)
            if settings.t2rd.reconstruction == "pixel"
            else mlp(2 * size, width, self.encoder.size)
        )
        self.dynamics = mlp(size + sizes.action, width, width, size)

    @property
    def reads_clean_images(self) -> bool:
        if type(self).auxiliary_losses is not T2rd.auxiliary_losses:
            return True
        variant = self.settings.t2rd
        return variant.online_style or variant.reconstruction in ("non_cross", "pixel")

    @property
    def distil_share(self) -> float:
        return 0.0 if self.settings.uses_labels else self.settings.t2rd.distil_share

    def make_heads(self) -> tuple[nn.Module, nn.Module]:
        shared = DualHead(self.encoder, self.settings.sac.mu_size, self.settings.learns_status)
        return shared, shared

    def auxiliary_losses(self, batch: AuxiliaryBatch) -> Losses:
        weights, losses = self.settings.t2rd, {}
        if not (
            weights.consistency_weight
            or weights.reconstruction_weight
            or weights.dynamics_weight
            or weights.map_consistency_weight
            or weights.action_consistency_weight
            or self.settings.learns_status
            or self.destyler
        ):
            return {}
        z, attention = self._clean_target(batch.views)
        if self.destyler:
            painted, plain = (
                shrunk(images, self.encoder.shrink)
                for images in (batch.destyled, batch.views.clean)
            )
            miss = painting_loss(painted, plain, attention)
            losses["destyling"] = weights.destyling_weight * miss
        styled_z = batch.augmented.z
        mu = self.actor_head(styled_z)
        if self.settings.learns_status:
            losses["status"] = _STATUS_WEIGHT * self._status_loss(batch)
            # What a view does not show, it could only be taught to imagine.
            shown = batch.views.batch.now("paired_shown")
            styled_z, mu = (_taught_if_whole(x, shown) for x in (styled_z, mu))
        content, clean_mu = self.predictor(mu), self.target_head(z)
        if weight := weights.consistency_weight:
            losses["consistency"] = weight * self._distance(content, clean_mu)
        if weight := weights.map_consistency_weight:
            # Summed over z and divided by mu's length, it is on the scale of the loss above.
            is_normalised = self.settings.target_branch.normalised_losses
            scale = z.shape[1] / self.settings.sac.mu_size if is_normalised else 1.0
            losses["map_consistency"] = weight * scale * self._distance(styled_z, z)
        if weight := weights.action_consistency_weight:
            losses["action_consistency"] = weight * self._action_divergence(batch, mu, clean_mu)
        if weight := weights.reconstruction_weight:
            losses["reconstruction"] = weight * self._reconstruction_loss(batch, content, z)
        if weight := weights.dynamics_weight:
            foreseen = self.dynamics(torch.cat([content, batch.action], dim=1))
            if self.settings.learns_status:
                foreseen = _taught_if_whole(foreseen, batch.views.batch.next("paired_shown"))
            losses["dynamics"] = weight * self._distance(foreseen, self._next_mu(batch.views))
        return losses

    def after_auxiliary_step(self) -> None:
        follow(self.target_head, self.actor_head, self.settings.target_branch.ema_rate)
        if self._has_target_encoder:
            follow(self.target_encoder, self.encoder, self.settings.target_branch.ema_rate)

    def _status_loss(self, batch: AuxiliaryBatch) -> Tensor:
        shown, is_done = map(batch.views.batch.now, ("paired_shown", "is_success"))
        wanted = torch.cat([shown, (is_done * shown.amin(dim=1))[:, None]], dim=1)
        return F.binary_cross_entropy_with_logits(self.actor_head.status(batch.augmented.z), wanted)

    def _action_divergence(self, batch: AuxiliaryBatch, mu: Tensor, clean_mu: Tensor) -> Tensor:
        """KL(clean || augmented) of two Gaussians, which the squashing leaves as it is."""
        with torch.no_grad():
            clean_mean, clean_log_std = batch.sac.action_gaussian(clean_mu, batch.views.batch)
        mean, log_std = batch.sac.action_gaussian(mu, batch.views.batch)
        spread = (2 * clean_log_std).exp() + (clean_mean - mean).square()
        divergence = log_std - clean_log_std + (spread * (-2 * log_std).exp() - 1) / 2
        # A narrow Gaussian's divergence has no bound, and one image must not decide a step.
        return divergence.mean(dim=1).log1p().mean()

    def _reconstruction_loss(self, batch: AuxiliaryBatch, content: Tensor, z: Tensor) -> Tensor:
        kind, views = self.settings.t2rd.reconstruction, batch.views
        # Taken from the target branch, non_cross would send the encoder no gradient at all.
        if kind == "non_cross" or self.settings.t2rd.online_style:
            mu, epsilon = self.actor_head.split(self.encoder(views.clean).z)
        else:
            mu, epsilon = self.target_head.split(z)
        if kind == "pixel":
            return F.mse_loss(self._rebuilt(content, epsilon), views.clean / 255)
        if kind == "non_cross":
            return self._distance(self._rebuilt(mu, epsilon), z)
        losses = []
        if kind in ("cross", "dual"):
            losses.append(self._distance(self._rebuilt(content, epsilon), z))
        if kind in ("alternative", "dual"):
            _, style = self.actor_head.split(batch.augmented.z)
            styled_z = self.target_encoder(views.augmented).z
            losses.append(self._distance(self._rebuilt(mu, style), styled_z))
        return torch.stack(losses).mean()

    def _rebuilt(self, mu: Tensor, epsilon: Tensor) -> Tensor:
        return self.reconstructor(torch.cat([mu, epsilon], dim=1))

    def _clean_target(self, views: Views) -> tuple[Tensor, Tensor | None]:
        """z, and any attention that gave it."""
        if self.settings.labels.stored_features:
            # These come from an earlier encoder, just as the target encoder's would.
            return views.batch.now("features"), None
        encoding = self.target_encoder(views.clean)
        return encoding.z, encoding.attention

    def _next_mu(self, views: Views) -> Tensor:
        if self.settings.t2rd.prediction == "non_cross":
            return self.target_head(self.target_encoder(views.next_augmented).z)
        if self.settings.labels.stored_features:
            return self.target_head(views.batch.next("features"))
        return self.target_head(self.target_encoder(views.next_clean).z)

    def _distance(self, prediction: Tensor, target: Tensor) -> Tensor:
        return distance(prediction, target, self.settings.target_branch.normalised_losses)


def _taught_if_whole(rows: Tensor, shown: Tensor) -> Tensor:
    return torch.where(shown.bool().all(dim=1, keepdim=True), rows, rows.detach())


METHOD = T2rd
