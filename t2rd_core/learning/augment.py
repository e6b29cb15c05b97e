"""Augmentations of whole batches. Float pictures are [B, C, H, W] with levels from 0 to 255."""

from __future__ import annotations

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from t2rd_core.pictures import find_pictures, read_picture
from t2rd_core.runtime.images import prepare_image

_MAX_OVERLAYS = 2000
_PROCEDURAL_OVERLAYS = 256


def cut_windows(images: Tensor, corners_xy: Tensor, size_px: int) -> Tensor:
    """Float windows of uint8 [B, H, W, C] pictures. Edges repeat where a window overhangs."""
    count, side, _, channels = images.shape
    steps = torch.arange(size_px, device=images.device)
    columns, rows = (corners_xy[:, :, None] + steps).clamp(0, side - 1).unbind(1)
    first_row = side * torch.arange(count, device=images.device)[:, None]
    pixels = (side * (first_row + rows))[:, :, None] + columns[:, None, :]
    windows = images.reshape(-1, channels).index_select(0, pixels.flatten())
    return windows.view(count, size_px, size_px, channels).permute(0, 3, 1, 2).float()


def random_convolution(images: Tensor) -> Tensor:
    """A random 3x3 filter for each sample, shared by the frames of its stack."""
    count, channels, height, width = images.shape
    frames = channels // 3
    by_frame = images.reshape(count, frames, 3, height, width).transpose(0, 1)
    padded = F.pad(by_frame.reshape(frames, -1, height, width) / 255, (1, 1, 1, 1), "replicate")
    kernels = torch.randn(3 * count, 3, 3, 3, device=images.device)
    filtered = F.conv2d(padded, kernels, groups=count).view(frames, count, 3, height, width)
    return 255 * filtered.transpose(0, 1).reshape(images.shape).sigmoid()


class Overlay:
    """Blends each sample, half and half, with a random cut of a random picture."""

    def __init__(self, folder: str | None, size_px: int, device: torch.device) -> None:
        side_px = size_px * 3 // 2
        pictures = _read_pictures(folder, side_px) if folder else _procedural_pictures(side_px)
        self.device = device
        self._pictures = pictures.to(device)

    def __call__(self, images: Tensor) -> Tensor:
        count, channels, height, width = images.shape
        device = images.device
        chosen = self._pictures[torch.randint(len(self._pictures), (count,), device=device)]
        # A random resized crop: 8% to all of the area, an aspect within 4:3, and perhaps mirrored.
        area, aspect, mirror, x, y = torch.rand(5, count, device=device)
        side, stretch = (0.08 + 0.92 * area).sqrt(), (4 / 3) ** (aspect - 0.5)
        scale_x, scale_y = (side * stretch).clamp(max=1), (side / stretch).clamp(max=1)
        cut = torch.zeros(count, 2, 3, device=device)
        cut[:, 0, 0], cut[:, 0, 2] = scale_x * (mirror - 0.5).sign(), (2 * x - 1) * (1 - scale_x)
        cut[:, 1, 1], cut[:, 1, 2] = scale_y, (2 * y - 1) * (1 - scale_y)
        grid = F.affine_grid(cut, [count, 3, height, width], align_corners=False)
        overlay = F.grid_sample(chosen.float(), grid, padding_mode="border", align_corners=False)
        return (images + overlay.repeat(1, channels // 3, 1, 1)) / 2


def _read_pictures(folder: str, side_px: int) -> Tensor:
    paths = find_pictures(folder)
    # Spread evenly, so that every class of a sorted data set has its part.
    spread = np.linspace(0, len(paths) - 1, min(len(paths), _MAX_OVERLAYS)).round().astype(int)
    squares = [prepare_image(read_picture(paths[index], side_px), side_px) for index in spread]
    return torch.from_numpy(np.stack(squares)).permute(0, 3, 1, 2)


def _procedural_pictures(side_px: int) -> Tensor:
    """Clouds of colour, folded so that they have edges as well as gradients."""
    generator = torch.Generator().manual_seed(0)
    count = _PROCEDURAL_OVERLAYS
    clouds = torch.zeros(count, 3, side_px, side_px)
    slope = 0.3 + 0.6 * torch.rand(count, 1, 1, 1, generator=generator)
    for octave, cells in enumerate((3, 6, 12, 24, 48)):
        noise = torch.randn(count, 3, cells, cells, generator=generator)
        clouds += slope**octave * F.interpolate(noise, side_px, mode="bilinear")
    layers = clouds + torch.rand(count, 3, 1, 1, generator=generator) * 2 * clouds.sign()
    brightness, hue = torch.randn(2, count, 3, 3, generator=generator)
    mix = brightness[:, :1] + torch.rand(count, 1, 1, generator=generator) * hue
    return (255 * torch.einsum("nij,njhw->nihw", mix / 2, layers).sigmoid()).to(torch.uint8)
