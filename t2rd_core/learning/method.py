"""What a method may change in the shared SAC. Left as it is, this is SAC itself."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Protocol

import torch
from torch import Tensor, nn

from t2rd_core.learning.data.replay_buffer import Batch
from t2rd_core.learning.data.views import Views
from t2rd_core.learning.networks import Projection
from t2rd_core.learning.vision.destyler import Destyler
from t2rd_core.learning.vision.encoders import (
    Encoder,
    Encoding,
    SpatialSoftmaxEncoder,
    paper_encoder,
    small_encoder,
)
from t2rd_core.learning.vision.hourglass import HourglassEncoder
from t2rd_core.learning.vision.keypoint_encoder import KeypointEncoder
from t2rd_core.learning.vision.metric_encoder import MetricEncoder
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.settings.groups import MethodSettings
from t2rd_core.settings.schema import Settings as AllSettings

Losses = dict[str, Tensor]
_UNTAUGHT_ENCODERS: dict[str, Callable[..., Encoder]] = {
    "small": small_encoder,
    "spatial_softmax": SpatialSoftmaxEncoder,
    "paper": paper_encoder,
}


@dataclass(frozen=True)
class Sizes:
    """What the networks need to know of the environment. Labels that it lacks have size 0."""

    action: int
    state: int = 0
    keypoints: int = 0
    other_cameras: tuple[str, ...] = ()  # the inputs of those beside the first
    robot: dict[str, Any] | None = None  # a `RobotSpec` as plain data, for a checkpoint to hold

    @property
    def robot_spec(self) -> RobotSpec:
        assert self.robot is not None
        return RobotSpec(**self.robot)


class Sac(Protocol):
    """The networks that are SAC's own, as far as a method's losses may use them."""

    def values(self, z: Tensor, batch: Batch) -> Tensor:
        """Both critics' values of the batch's actions, [2, B]."""
        ...

    def actor_outputs(self, z: Tensor, batch: Batch) -> Tensor:
        """The actor's mean and spread before any squashing."""
        ...

    def action_gaussian(self, mu: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """The mean and the log standard deviation of the action, before the squashing."""
        ...

    def target_mu(self, images: Tensor) -> Tensor:
        """What the target critics read."""
        ...


@dataclass
class CriticBatch:
    sac: Sac
    views: Views
    z: Tensor  # of the first of `Method.sac_views`
    target: Tensor

    def values(self, z: Tensor) -> Tensor:
        return self.sac.values(z, self.views.batch)

    def td_loss(self, values: Tensor) -> Tensor:
        return torch.square(values - self.target).mean(dim=1).sum()


class AuxiliaryBatch:
    """Lets every loss of an auxiliary step share one pass over the augmented view."""

    def __init__(self, sac: Sac, views: Views, method: Method) -> None:
        self.sac, self.views = sac, views
        self.notes: dict[str, Tensor] = {}  # figures to log that are not losses
        self._method = method

    @cached_property
    def destyled(self) -> Tensor:
        """The augmented view as the encoder gets it."""
        destyler, images = self._method.destyler, self.views.augmented
        return destyler(images) if destyler else images

    @cached_property
    def augmented(self) -> Encoding:
        return self._method.encoder(self.destyled)

    @cached_property
    def action(self) -> Tensor:
        return self.views.batch.now("action")


class Method(nn.Module):
    """`actor_head(encoder(image).z)` is mu, and is what gets exported with the actor."""

    Settings: ClassVar[type[MethodSettings]] = MethodSettings  # for a method in the user's file
    needs_pixel_critics = False  # so it cannot work with taught keypoints or critics of the state
    auxiliary_steps = 1  # the length of the segments in an auxiliary batch
    adapts = False  # its auxiliary losses need no reward, and go on learning at test time

    def __init__(self, settings: AllSettings, sizes: Sizes) -> None:
        super().__init__()
        self.settings = settings
        added = settings.run.method_settings if self.Settings.model_fields else {}
        shared = settings.model_dump(include=set(self.Settings.model_fields))
        self.own = self.Settings.checked(shared | added, settings.run.method)
        self.encoder = self.make_encoder(sizes)
        self.actor_head, self.critic_head = self.make_heads()
        shape = (settings.episodes.frames, settings.network.encoder_channels, settings.window_px)
        self.destyler = Destyler(*shape, self.encoder.shrink) if settings.destyles else None

    @property
    def model_width(self) -> int:
        """Of the hidden layers of a method's own small models."""
        return min(256, self.settings.network.hidden_size)

    @property
    def reads_clean_images(self) -> bool:
        """Whether the auxiliary losses do. If nothing does, the replay buffer leaves them out."""
        return type(self).auxiliary_losses is not Method.auxiliary_losses

    @property
    def distil_share(self) -> float:
        """The end of a run from pixels, in which only the auxiliary losses train."""
        return 0.0

    @property
    def clean_share(self) -> float:
        """The start of a run from pixels, in which SAC learns alone and from the clean view."""
        if self.distil_share:
            return 1 - self.distil_share
        return 0.0 if self.settings.uses_labels else self.settings.pixel.clean_share

    def make_encoder(self, sizes: Sizes) -> Encoder:
        network = self.settings.network
        shape = (self.settings.episodes.frames, network.encoder_channels, self.settings.window_px)
        if network.encoder == "keypoint":
            kind = KeypointEncoder if network.keypoint_network == "unet" else HourglassEncoder
            if self.settings.works_in_metres:
                encoder: KeypointEncoder = MetricEncoder(self.settings, sizes.robot_spec)
            else:
                encoder = kind(*shape, sizes.keypoints)
            if self.settings.keypoints.freeze_encoder:
                encoder.freeze()
            return encoder
        make = _UNTAUGHT_ENCODERS[network.encoder]
        return make(*shape, network.encoder_layers, network.per_frame_layers)

    def make_heads(self) -> tuple[nn.Module, nn.Module]:
        """The actor's projection and the critics'. They may be one and the same."""
        sizes = (self.encoder.content_size, self.settings.sac.mu_size)
        return Projection(*sizes), Projection(*sizes)

    def load_pretrained(self) -> None:
        """Called once, when a run begins. Resuming and exporting need only the checkpoint."""

    def sac_views(self, views: Views) -> tuple[Tensor, Tensor]:
        """The images now and at the segment's end from which SAC learns, each in its window."""
        share = self.settings.sac.augmented_critic_share
        next_share = share if self.settings.sac.augmented_targets else 0.0
        return views.partly_augmented(share), views.following().partly_augmented(next_share)

    def critic_losses(self, batch: CriticBatch) -> Losses:
        """Weighted terms by name. Their sum trains the critics and the encoder."""
        return {"critic": batch.td_loss(batch.values(batch.z))}

    def auxiliary_losses(self, batch: AuxiliaryBatch) -> Losses:
        """Weighted terms by name. Their sum trains whatever it reaches of this method."""
        return {}

    def after_auxiliary_step(self) -> None:
        pass
