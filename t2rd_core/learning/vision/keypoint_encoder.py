"""The keypoint encoder: the detector's keypoints as z, starting from pretrained weights."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from t2rd_core.errors import InputError
from t2rd_core.learning.vision.detector import STRIDE_PX, Detector
from t2rd_core.learning.vision.encoders import Encoder, Encoding
from t2rd_core.learning.vision.mirror_view import MirrorView
from t2rd_core.learning.vision.rays import Detection
from t2rd_core.learning.vision.weights_file import Weights, opened
from t2rd_core.runtime.robot import TOOL_KEYPOINTS
from t2rd_core.runtime.spec import IMAGE, WRIST_IMAGE

# Tool and goal are in most images of a run, so its detector gives them the benefit of the doubt.
# Their odds are divided by these, which were chosen on the validation look.
_DOUBT = (3.0, 8.0)
_NO_MATCH = 0.3  # of half the image's side: a larger miss says no more than that it is wrong


class Labelled(NamedTuple):
    images: Tensor
    keypoints: Tensor  # [B, K, 2], with the image's edges at -1 and 1
    in_view: Tensor  # [B, K], as `Detector.loss` takes it

    @classmethod
    def joined(cls, parts: Iterable[Labelled]) -> Labelled:
        return cls(*map(torch.cat, zip(*parts, strict=True)))


def content_of(keypoints: Tensor) -> Tensor:
    """Control needs small differences between points, so those are what z holds, magnified."""
    tip = keypoints[:, :1]
    return torch.cat([2 * tip, 5 * (keypoints[:, 1:] - tip)], dim=1).flatten(1)


class KeypointEncoder(Encoder):
    """z is where the keypoints are (the content) and what the image averages to (the style)."""

    detector_kind = Detector
    doubt: tuple[float, float] = _DOUBT

    def __init__(self, frames: int, channels: int, window_px: int, keypoints: int) -> None:
        super().__init__()
        self.content_size = 2 * keypoints
        self.size = self.content_size + channels
        self.detector = self.detector_kind(frames, channels, window_px, keypoints)
        self._shape, self._keypoints = (frames, channels, window_px), keypoints
        self._is_frozen = False
        self.mirror: MirrorView | None = None

    def forward(self, images: Tensor) -> Encoding:
        maps, style, (keypoints, shown) = self._look(images)
        z = torch.cat([content_of(keypoints), style], dim=1)
        return Encoding(z, maps, keypoints, self._confidence(shown), shown)

    def content(self, keypoints: Tensor, tool_position: Tensor | None = None) -> Tensor:
        """The start of z, if these were the keypoints."""
        return content_of(keypoints)

    def detect(self, images: Tensor) -> Detection:
        return Detection(*self.detector.locate(self._vote(images)[0]))

    def loss(self, batch: Labelled) -> Tensor:
        return self.detector.loss(self._vote(batch.images)[0], batch.keypoints, batch.in_view)

    def add_mirror(self, rings: Sequence[int]) -> None:
        self.mirror = MirrorView(rings, self._shape[2] // STRIDE_PX)

    def freeze(self) -> None:
        self._is_frozen = True
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> KeypointEncoder:
        """Batch normalisation would go on learning in a frozen one."""
        return super().train(mode and not self._is_frozen)

    @torch.no_grad()
    def start_from(
        self, weights: Weights, examples: Labelled, is_allowed: Tensor | None = None
    ) -> None:
        """Each keypoint takes over the pretrained one that lies closest to it in these images.

        So the weights need to know neither the task's keypoints nor how the camera orders them.
        `is_allowed` [K, pretrained K] narrows the choice, for keypoints that seldom show.
        """
        (_, channels, window_px), (images, truth, in_view) = self._shape, examples
        pretrained = Detector(1, channels, window_px, len(weights["votes.bias"]) // 3)
        pretrained.load_state_dict(weights)
        pretrained.to(images.device).eval()
        found, shown = pretrained.locate(pretrained.votes(pretrained.layers(images / 128 - 1)))
        miss = (found[:, None] - truth[:, :, None]).norm(dim=-1).clamp(max=_NO_MATCH)
        cost = (miss + 0.1 * _NO_MATCH * (1 - shown[:, None])) * (in_view >= 1)[..., None]
        cost = cost.sum(0).cpu()
        if is_allowed is not None and is_allowed.shape == cost.shape:
            cost[~is_allowed] = torch.inf
        self.take(weights, cost.argmin(-1).tolist())

    def take(self, weights: Weights, keypoints: list[int]) -> None:
        """Pretrained weights, for those of their keypoints and for the newest frame."""
        stem, votes = "layers.fine.0.0.weight", ("votes.weight", "votes.bias")
        own = {name: weights[name].unflatten(0, (-1, 3))[keypoints].flatten(0, 1) for name in votes}
        own[stem] = torch.cat([0 * weights[stem]] * (self._shape[0] - 1) + [weights[stem]], dim=1)
        self.detector.load_state_dict(weights | own)

    def _look(self, images: Tensor) -> tuple[Tensor, Tensor, Detection]:
        """The votes, the style and the keypoints."""
        maps, features = self._vote(images)
        style = features.mean((2, 3))
        if self.mirror:
            style = style.reshape(2, -1, self._shape[1])[0]
        return maps, style, Detection(*self.detector.locate(maps))

    def _vote(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """With the features of each view."""
        mirror, images = self.mirror, images / 128 - 1
        features = self.convolve(self.detector.layers, mirror.views(images) if mirror else images)
        maps = self.detector.votes(features)
        return mirror(maps) if mirror else maps, features

    def _confidence(self, shown: Tensor) -> Tensor | None:
        # The clearer half of the goal's keypoints, since a box may reach beyond the image's edge.
        half = (self._keypoints - TOOL_KEYPOINTS + 1) // 2
        goal = shown[:, TOOL_KEYPOINTS:].topk(half, dim=1).values.mean(1)
        chances = zip((shown[:, 0], goal), self.doubt, strict=True)
        return torch.stack([p / (p + doubt * (1 - p)) for p, doubt in chances], dim=1)


def read_weights(name: str, channels: int, camera: str = IMAGE) -> Weights:
    """Of `t2rd pretrain`, from its file or the shipped one.

    A file may have no detector for the wrist camera. That one then starts from the other.
    """
    with opened("encoder", name) as stored:
        found = stored["votes.weight"].shape[1]
    if found != channels:
        raise InputError(f"{name} has {found} channels; set encoder_channels to that")
    prefix = f"{camera}."
    own = {key.removeprefix(prefix): stored[key] for key in stored if key.startswith(prefix)}
    return own or {key: stored[key] for key in stored if not key.startswith(WRIST_IMAGE)}
