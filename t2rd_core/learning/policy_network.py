"""The part of a learner that acts, and the only part that is exported."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from t2rd_core.learning.lining_up import LiningUp
from t2rd_core.learning.method import Method, Sizes
from t2rd_core.learning.networks import Actor, Projection
from t2rd_core.learning.vision.destyler import Destyler
from t2rd_core.learning.vision.encoders import Encoder, Encoding, small_encoder
from t2rd_core.settings.schema import Settings

POSITION_SIZE = 3
_POSITION_SCALE_PER_M = 5.0  # makes the workspace about as wide as mu's range


def with_position(mu: Tensor, tool_position_m: Tensor | None) -> Tensor:
    if tool_position_m is None:
        return mu
    return torch.cat([mu, _POSITION_SCALE_PER_M * tool_position_m], dim=1)


class Outputs(NamedTuple):
    """Those that a network does not have are None."""

    action: Tensor
    mu: Tensor
    keypoints: Tensor | None
    confidence: Tensor | None
    wrist_keypoints: Tensor | None = None
    offsets: Tensor | None = None
    offset_confidence: Tensor | None = None
    keypoint_confidence: Tensor | None = None
    arrival: Tensor | None = None
    outline: Tensor | None = None
    presence: Tensor | None = None


class OtherCameraEncoder(nn.Module):
    """A further camera's own mu. Only SAC trains it; a method's losses see the first camera."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.encoder = small_encoder(settings.episodes.frames, 32, settings.window_px, depth=3)
        self.head = Projection(self.encoder.size, settings.sac.mu_size)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.encoder(images).z)


class PolicyNetwork(nn.Module):
    """Encoder, mu head and the actor's mean, on images as the environment gives them."""

    def __init__(
        self,
        encoder: Encoder,
        head: nn.Module,
        actor: Actor,
        settings: Settings,
        other_cameras: Sequence[str] = (),
        destyler: Destyler | None = None,
    ) -> None:
        super().__init__()
        self.destyler = destyler
        self.encoder, self.head, self.actor = encoder, head, actor
        self.other_encoders = nn.ModuleDict(
            {name: OtherCameraEncoder(settings) for name in other_cameras}
        )
        self.actor_input_size = _actor_input_size(settings, other_cameras)
        self.optional_inputs = encoder.optional_inputs
        self._proprio, self._in_metres = settings.cell.proprio, settings.works_in_metres
        margin_px = (settings.episodes.image_size_px - settings.window_px) // 2
        self._window = slice(margin_px, margin_px + settings.window_px)
        # An untaught encoder's points are not the tool and the goal, so the node must not get them.
        is_taught = settings.labels.keypoint_weight > 0
        self._hides_keypoints = settings.network.encoder == "keypoint" and not is_taught
        self._has_status = settings.learns_status
        self._lining_up = LiningUp.of(settings)

    @classmethod
    def of(cls, method: Method, sizes: Sizes) -> PolicyNetwork:
        """The method's own encoder and head, with a new actor."""
        settings, others = method.settings, sizes.other_cameras
        actor = Actor(
            _actor_input_size(settings, others), settings.network.hidden_size, sizes.action
        )
        return cls(method.encoder, method.actor_head, actor, settings, others, method.destyler)

    def window(self, image: Tensor) -> Tensor:
        """What the encoder reads of uint8 [N, H, W, C] images."""
        # TensorRT and WebGPU cannot slice uint8.
        return image.float()[:, self._window, self._window].permute(0, 3, 1, 2)

    def encode(self, image: Tensor, tool_position: Tensor | None = None) -> Tensor:
        return self._encoding(image, tool_position).z

    def encode_window(self, window: Tensor) -> Encoding:
        return self.encoder(self.destyler(window) if self.destyler else window)

    def _encoding(self, image: Tensor, tool_position: Tensor | None, **others: Tensor) -> Encoding:
        if not self._in_metres:
            return self.encode_window(self.window(image))
        optional = {name: others[name] for name in others.keys() & self.optional_inputs.keys()}
        return self.encoder(self.window(image), tool_position, **optional)

    def actor_input(
        self, mu: Tensor, tool_position: Tensor | None = None, **others: Tensor
    ) -> Tensor:
        for name, encoder in self.other_encoders.items():
            mu = torch.cat([mu, encoder(self.window(others[name]))], dim=1)
        return with_position(mu, tool_position if self._proprio else None)

    def outputs(
        self, image: Tensor, tool_position: Tensor | None = None, **others: Tensor
    ) -> Outputs:
        """`others` are the images of further cameras, and the optional inputs."""
        encoding = self._encoding(image, tool_position, **others)
        mu = self.head(encoding.z)
        action = self.actor.best_action(self.actor_input(mu, tool_position, **others))
        if self._lining_up:
            action = self._lining_up(action, tool_position)
        if self._has_status:
            status = cast(Any, self.head).status(encoding.z).sigmoid()
            return Outputs(action, mu, None, status[:, :2], arrival=status[:, 2:])
        if self._hides_keypoints:
            return Outputs(action, mu, None, None)
        outputs = Outputs(action, mu, encoding.keypoints, encoding.confidence)
        if encoding.offsets_m is None or encoding.confidence is None:
            return outputs
        return outputs._replace(
            offsets=encoding.offsets_m,
            offset_confidence=encoding.confidence[:, 1:],
            keypoint_confidence=encoding.keypoint_confidence,
        )

    def forward(
        self, image: Tensor, tool_position: Tensor | None = None, **others: Tensor
    ) -> tuple[Tensor, Tensor]:
        return self.outputs(image, tool_position, **others)[:2]


def _actor_input_size(settings: Settings, other_cameras: Sequence[str]) -> int:
    return settings.sac.mu_size * (1 + len(other_cameras)) + POSITION_SIZE * settings.cell.proprio
