"""The keypoint encoder: the detector's keypoints as z, starting from pretrained weights."""

from __future__ import annotations

from importlib import resources
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from t2rd_core.errors import InputError
from t2rd_core.learning.vision.detector import Detector
from t2rd_core.learning.vision.encoders import Encoder, Encoding
from t2rd_core.migrations import ENCODER, VERSION_KEY
from t2rd_core.runtime.robot import TOOL_KEYPOINTS
from t2rd_core.settings.privileged_sac import SHIPPED

# Tool and goal are in most training pictures, so the detector gives them the benefit of the doubt.
# Their odds are divided by these, which were chosen on the validation look.
_DOUBT = (3.0, 8.0)
_NO_MATCH = 0.3  # of half the picture's side: a larger miss says no more than that it is wrong


def content_of(keypoints: Tensor) -> Tensor:
    """Control needs small differences between points, so those are what z holds, magnified."""
    tip = keypoints[:, :1]
    return torch.cat([2 * tip, 5 * (keypoints[:, 1:] - tip)], dim=1).flatten(1)


class DetectorEncoder(Encoder):
    """z is where the keypoints are (the content) and what the picture averages to (the style)."""

    def __init__(self, frames: int, channels: int, window_px: int, keypoints: int) -> None:
        super().__init__()
        self.content_size = 2 * keypoints
        self.size = self.content_size + channels
        self.detector = Detector(frames, channels, window_px, keypoints)
        self._shape = (frames, channels, window_px)

    def forward(self, images: Tensor) -> Encoding:
        features = self.convolve(self.detector.layers, images / 128 - 1)
        maps = self.detector.votes(features)

        keypoints, shown = self.detector.locate(maps)
        # The clearer half of the goal's keypoints, since a box may reach beyond the picture's edge.
        half = (self.content_size // 2 - TOOL_KEYPOINTS + 1) // 2
        goal = shown[:, TOOL_KEYPOINTS:].topk(half, dim=1).values.mean(1)
        chances = zip((shown[:, 0], goal), _DOUBT, strict=True)
        confidence = torch.stack([p / (p + doubt * (1 - p)) for p, doubt in chances], dim=1)
        z = torch.cat([content_of(keypoints), features.mean((2, 3))], dim=1)
        return Encoding(z, maps, keypoints, confidence)

    def vote(self, images: Tensor) -> Tensor:
        """The maps alone."""
        return self.detector.votes(self.convolve(self.detector.layers, images / 128 - 1))

    def detect(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The keypoints, and for each the chance that it shows."""
        return self.detector.locate(self.vote(images))

    def normalised_filters(self) -> list[Tensor]:
        return self.detector.normalised_filters()

    def keypoints(self, maps: Tensor) -> Tensor:
        return self.detector.locate(maps)[0]

    def keypoint_loss(self, maps: Tensor, truth: Tensor, in_view: Tensor | None = None) -> Tensor:
        everything = torch.ones_like(truth[..., 0])
        return self.detector.loss(maps, truth, everything if in_view is None else in_view)

    @torch.no_grad()
    def start_from(
        self, weights: dict[str, Tensor], images: Tensor, truth: Tensor, in_view: Tensor
    ) -> None:
        """Each keypoint takes over the pretrained one that lies closest to it in these pictures.

        So the weights need to know neither the task's keypoints nor how the camera orders them.
        """
        frames, channels, window_px = self._shape
        stem, votes = "layers.fine.0.0.weight", ("votes.weight", "votes.bias")
        pretrained = Detector(1, channels, window_px, len(weights[votes[1]]) // 3)
        pretrained.load_state_dict(weights)
        pretrained.to(images.device).eval()
        found, shown = pretrained.locate(pretrained.votes(pretrained.layers(images / 128 - 1)))
        miss = (found[:, None] - truth[:, :, None]).norm(dim=-1).clamp(max=_NO_MATCH)
        cost = (miss + 0.1 * _NO_MATCH * (1 - shown[:, None])) * (in_view == 1)[..., None]
        matches = cost.sum(0).argmin(-1).cpu()
        own = {name: weights[name].unflatten(0, (-1, 3))[matches].flatten(0, 1) for name in votes}
        own[stem] = torch.cat([0 * weights[stem]] * (frames - 1) + [weights[stem]], dim=1)
        self.detector.load_state_dict(weights | own)


def read_weights(name: str, channels: int) -> dict[str, Tensor]:
    """Of `t2rd pretrain`, from its file or the shipped one."""
    shipped = resources.files("t2rd_models") / "encoder.safetensors"
    path = Path(str(shipped) if name == SHIPPED else name).expanduser()
    try:
        with safe_open(path, "pt") as file:
            version = int(file.metadata()[VERSION_KEY])
            stored = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        found = stored["votes.weight"].shape[1]
    except (SafetensorError, OSError, KeyError, TypeError, ValueError):
        raise InputError(f"{path} is not an encoder that `t2rd pretrain` wrote") from None
    if found != channels:
        raise InputError(f"{path} has {found} channels; set encoder_channels to that")
    return ENCODER.upgraded(stored | {VERSION_KEY: version}, path)
