"""PIE-G (Yuan et al.): SVEA's loss over the first two stages of a frozen ImageNet ResNet-18.

Its batch statistics go on adapting during training, which the method depends on.
"""

from __future__ import annotations

from pathlib import Path

import torch
from torch import Tensor, nn

from t2rd_core.errors import InputError
from t2rd_core.files import refuse_lfs_pointer
from t2rd_core.learning.method import Sizes
from t2rd_core.learning.networks import linear
from t2rd_core.learning.vision.encoders import Encoder, Encoding
from t2rd_core.methods.svea import Svea

HUB_MODEL = "timm/resnet18.a1_in1k"


class _Residual(nn.Module):
    """The attributes of this class and of the next have the names that the weights file uses."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(outputs), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, maps: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu_()))
        return (self.downsample(maps) + change).relu_()


class _TwoStages(nn.Sequential):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False)
        self.bn1, self.relu = nn.BatchNorm2d(64), nn.ReLU(inplace=True)
        self.pool = nn.MaxPool2d(3, stride=2, padding=1)
        self.layer1 = nn.Sequential(_Residual(64, 64), _Residual(64, 64))
        self.layer2 = nn.Sequential(_Residual(64, 128), _Residual(128, 128))


class ResnetEncoder(Encoder):
    """Reads every frame but the oldest, and its difference from the one before; or the only one."""

    def __init__(self, frames: int, window_px: int, size: int) -> None:
        super().__init__()
        self.size = self.content_size = size
        self._frames = frames
        self.resnet = _TwoStages().requires_grad_(False)
        features = max(1, 2 * (frames - 1)) * 128 * (-(-window_px // 8)) ** 2
        self.mix = nn.Sequential(linear(features, size), nn.LayerNorm(size))

    def forward(self, images: Tensor) -> Encoding:
        side_px = images.shape[-1]
        maps = self.convolve(self.resnet, images.reshape(-1, 3, side_px, side_px) / 255 - 0.5)
        maps = maps.reshape(-1, self._frames * 128, *maps.shape[2:])
        if self._frames > 1:
            maps = torch.cat([maps[:, 128:], maps[:, 128:] - maps[:, :-128]], dim=1)
        return Encoding(self.mix(maps.flatten(1)), maps)


class Pieg(Svea):
    encoder: ResnetEncoder

    def make_encoder(self, sizes: Sizes) -> Encoder:
        frames, size = self.settings.episodes.frames, self.settings.network.hidden_size
        return ResnetEncoder(frames, self.settings.window_px, size)

    def load_pretrained(self) -> None:
        from huggingface_hub import hf_hub_download  # slow to import, and only this needs it
        from safetensors.torch import load_file

        path, resnet = self.settings.pieg.pieg_weights, self.encoder.resnet
        if path:
            refuse_lfs_pointer(Path(path))
        try:
            weights = load_file(path or hf_hub_download(HUB_MODEL, "model.safetensors"))
            resnet.load_state_dict({name: weights[name] for name in resnet.state_dict()})
        except Exception as error:  # the hub's client and safetensors share no narrower class
            raise InputError(
                f"cannot load ResNet-18 from {path or HUB_MODEL} ({type(error).__name__}); give "
                f"--pieg-weights the file model.safetensors of {HUB_MODEL}"
            ) from error


METHOD = Pieg
