"""Augmentations of whole batches. Float images are [B, C, H, W] with levels from 0 to 255."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from t2rd_core.learning.data.overlay import Overlay
from t2rd_core.settings.schema import Settings

# A strong augmentation takes a number of samples and a device. It draws its random parts, one for
# each sample and shared by the frames of its stack, and returns the function that applies them.
Restyle = Callable[[Tensor], Tensor]

_GREY_SHARE = 0.3
_CUTOUT_SIDES = (10 / 84, 30 / 84)  # as shares of the image's
_JITTER = 0.4
_SAME_LEVELS = 4.0


class Augmenter:
    """Draws the run's strong augmentation: one kind for a whole batch, chosen on the host."""

    def __init__(self, settings: Settings, device: torch.device) -> None:
        self.device = device
        self._settings = settings
        self._overlay = Overlay(
            settings.augmentation.overlays,
            settings.window_px,
            device,
            settings.augmentation.overlay_slide_px,
            settings.augmentation.overlay_bars,
        )

    def paste(self, still: Tensor) -> Restyle:
        return self._overlay.paste(still, self._settings.augmentation.paste_margin_levels)

    def draw(self, count: int, rng: np.random.Generator) -> Restyle:
        if self._settings.augmentation.strong_augmentation == "spd":
            kinds = (linear_convolution, greyscale, cutout, colour_jitter)
            return kinds[rng.integers(len(kinds))](count, self.device)
        overlays = rng.random() < self._settings.augmentation.overlay_probability
        return (self._overlay if overlays else random_convolution)(count, self.device)


def cut_windows(images: Tensor, corners_xy: Tensor, size_px: int) -> Tensor:
    """Float windows of uint8 [B, H, W, C] images. Edges repeat where a window overhangs."""
    count, side, _, channels = images.shape
    steps = torch.arange(size_px, device=images.device)
    columns, rows = (corners_xy[:, :, None] + steps).clamp(0, side - 1).unbind(1)
    first_row = side * torch.arange(count, device=images.device)[:, None]
    pixels = (side * (first_row + rows))[:, :, None] + columns[:, None, :]
    windows = images.reshape(-1, channels).index_select(0, pixels.flatten())
    return windows.view(count, size_px, size_px, channels).permute(0, 3, 1, 2).float()


def swap_backgrounds(styled: Tensor, plain: Tensor) -> Tensor:
    """Each styled image takes its neighbour's pixels wherever their plain views agree.

    The task stays where it is, so no mask is needed, and no background tells which state it is.
    """
    differs = (plain - plain.roll(1, 0)).abs().amax(dim=1, keepdim=True)
    is_kept = F.max_pool2d(differs, 3, 1, 1) > _SAME_LEVELS  # a blur spreads the edges
    return torch.where(is_kept, styled, styled.roll(1, 0))


def random_convolution(count: int, device: torch.device) -> Restyle:
    kernels = torch.randn(3 * count, 3, 3, 3, device=device)
    return lambda images: 255 * _filtered(images / 255, kernels, "replicate").sigmoid()


def linear_convolution(count: int, device: torch.device) -> Restyle:
    """SPD's kind, with Xavier's scale. Its levels may leave the range."""
    kernels = torch.randn(3 * count, 3, 3, 3, device=device) / math.sqrt(27)
    return lambda images: _filtered(images, kernels, "constant")


def greyscale(count: int, device: torch.device) -> Restyle:
    greyed = (torch.rand(count, 1, 1, 1, 1, device=device) < _GREY_SHARE).float()
    return _by_frame(lambda rgb: rgb + greyed * (_luma(rgb) - rgb))


def cutout(count: int, device: torch.device) -> Restyle:
    """A rectangle of one colour."""
    sides = torch.empty(2, count, 1, device=device).uniform_(*_CUTOUT_SIDES)
    starts = torch.rand_like(sides) * (1 - sides)
    colours = 255 * torch.rand(count, 1, 3, 1, 1, device=device)

    def cover(rgb: Tensor) -> Tensor:
        places = (torch.arange(rgb.shape[-1], device=device) + 0.5) / rgb.shape[-1]
        rows, columns = (places >= starts) & (places < starts + sides)
        return torch.where((rows[:, :, None] & columns[:, None])[:, None, None], colours, rgb)

    return _by_frame(cover)


def colour_jitter(count: int, device: torch.device) -> Restyle:
    factors = torch.empty(3, count, 1, 1, 1, 1, device=device).uniform_(1 - _JITTER, 1 + _JITTER)
    brightness, contrast, saturation = factors
    hue_rad = torch.empty_like(brightness).uniform_(-math.pi, math.pi)

    def jitter(rgb: Tensor) -> Tensor:
        rgb = brightness * torch.lerp(rgb.mean((3, 4), keepdim=True), rgb, contrast)
        grey = rgb.mean(2, keepdim=True)
        # The hue turns about the grey axis, by Rodrigues' formula.
        across = (rgb.roll(1, 2) - rgb.roll(-1, 2)) / math.sqrt(3)
        chroma = hue_rad.cos() * (rgb - grey) + hue_rad.sin() * across
        return (grey + saturation * chroma).clamp(0, 255)

    return _by_frame(jitter)


def _by_frame(change: Restyle) -> Restyle:
    """`change` works on [B, frames, 3, H, W]."""
    return lambda images: change(images.unflatten(1, (-1, 3))).flatten(1, 2)


def _luma(rgb: Tensor) -> Tensor:
    red, green, blue = rgb.split(1, dim=2)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def _filtered(images: Tensor, kernels: Tensor, padding: str) -> Tensor:
    """One grouped convolution, in which a sample is a group and its frames are the batch."""
    count, channels, height, width = images.shape
    frames = channels // 3
    by_frame = images.reshape(count, frames, 3, height, width).transpose(0, 1)
    padded = F.pad(by_frame.reshape(frames, -1, height, width), (1, 1, 1, 1), padding)
    filtered = F.conv2d(padded, kernels, groups=count).view(frames, count, 3, height, width)
    return filtered.transpose(0, 1).reshape(images.shape)
