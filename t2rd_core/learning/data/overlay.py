"""Random overlay and paste, and the images that they draw on."""

from __future__ import annotations

from collections.abc import Callable

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from t2rd_core.photos import find_images, read_image
from t2rd_core.runtime.images import prepare_image

_MAX_OVERLAYS = 2000
_PROCEDURAL_OVERLAYS = 256
_BAR_COPIES = 4  # of each image, with other bars on each
# A pixel is all background up to the first distance from the still scene, and none from the second.
_MATTE_LEVELS = (6.0, 30.0)
_RIM_LEVELS = 80.0  # a video's compression or a colour key tints edges


class Overlay:
    """Blends each sample, half and half, with a random cut of a random image.

    With `slide_px` the cut moves from frame to frame at a speed of its own, so that the encoder
    cannot take whatever moves for the task.
    """

    def __init__(
        self,
        folder: str | None,
        size_px: int,
        device: torch.device,
        slide_px: float = 0.0,
        bars: int = 0,
    ) -> None:
        side_px = size_px * 3 // 2
        photos = _read_images(folder, side_px) if folder else _procedural_images(side_px)
        self._images = (_with_bars(photos, bars) if bars else photos).to(device)
        self._size_px, self._slide_px = size_px, slide_px

    def __call__(self, count: int, device: torch.device) -> Callable[[Tensor], Tensor]:
        photos = self._draw(count, device)
        return lambda images: (images + photos(images.shape[1] // 3)) / 2

    def paste(self, still: Tensor, margin_levels: float = 0.0) -> Callable[[Tensor], Tensor]:
        """Replaces whatever looks as in `still`, [B, 3, H, W], so that it needs no mask.

        The image gets new colours and any contrast down to none, since most tables are dull.
        Each sample has a margin of its own, up to `margin_levels`, that is background too. With
        a margin, the edges that remain are blended anew: a rim in the old background's colour
        would give a thin thing away.
        """
        count, device = len(still), still.device
        photos = self._draw(count, device)
        contrast = 1.2 * torch.rand(count, 1, 1, device=device)
        mix = contrast * (torch.eye(3, device=device) + torch.randn(count, 3, 3, device=device) / 4)
        level = 255 * torch.rand(count, 1, 1, 1, 1, device=device)
        tint = torch.randn(count, 1, 3, 1, 1, device=device) * 60 * torch.rand_like(level)
        margin = margin_levels * torch.rand_like(level)
        if margin_levels:
            renewed_share = (0.3 + torch.rand_like(level)).clamp(max=1)
            rim_tint = torch.randn_like(tint) * _RIM_LEVELS * torch.rand_like(level)

        def pasted(images: Tensor) -> Tensor:
            frames, (low, high) = images.unflatten(1, (-1, 3)), _MATTE_LEVELS
            texture = photos(frames.shape[1]).unflatten(1, (-1, 3)) - 128
            texture = (torch.einsum("bij,bfjhw->bfihw", mix, texture) + level + tint).clamp(0, 255)
            distance = (frames - still[:, None]).abs().amax(2, keepdim=True)
            if margin_levels:
                share = renewed_share * (1 - _coverage(distance))
                frames = frames.addcmul(share, texture + rim_tint - still[:, None]).clamp(0, 255)
            matte = ((distance - margin - low) / (high - low)).clamp(0, 1)
            return torch.lerp(texture, frames, matte).flatten(1, 2)

        return pasted

    def _draw(self, count: int, device: torch.device) -> Callable[[int], Tensor]:
        """From a number of frames to a stack of cuts for each sample."""
        chosen = self._images[torch.randint(len(self._images), (count,), device=device)].float()
        # A random resized crop: 8% to all of the area, an aspect within 4:3, and perhaps mirrored.
        area, aspect, mirror, x, y = torch.rand(5, count, device=device)
        side, stretch = (0.08 + 0.92 * area).sqrt(), (4 / 3) ** (aspect - 0.5)
        scale_x, scale_y = (side * stretch).clamp(max=1), (side / stretch).clamp(max=1)
        cut = torch.zeros(count, 2, 3, device=device)
        cut[:, 0, 0], cut[:, 0, 2] = scale_x * (mirror - 0.5).sign(), (2 * x - 1) * (1 - scale_x)
        cut[:, 1, 1], cut[:, 1, 2] = scale_y, (2 * y - 1) * (1 - scale_y)
        grid = F.affine_grid(cut, [count, 3, self._size_px, self._size_px], align_corners=False)
        speed_px = self._slide_px * (2 * torch.rand(count, 2, device=device) - 1)
        slides = 2 * speed_px / self._size_px * torch.stack([scale_x, scale_y], dim=1)

        def stacks(frames: int) -> Tensor:
            if not self._slide_px:
                return _cut(chosen, grid).repeat(1, frames, 1, 1)
            cuts = [_cut(chosen, grid + frame * slides[:, None, None]) for frame in range(frames)]
            return torch.cat(cuts, dim=1)

        return stacks


def _coverage(distance: Tensor) -> Tensor:
    """How much of each pixel a thing covers, if it covers the most distinct one nearby wholly."""
    # With the samples as the last axis, pooling is many times faster on a CPU.
    planes = distance.flatten(0, 2)[None].contiguous(memory_format=torch.channels_last)
    return distance / F.max_pool2d(planes, 5, 1, 2).clamp(min=1).reshape(distance.shape)


def _cut(photos: Tensor, grid: Tensor) -> Tensor:
    return F.grid_sample(photos, grid, padding_mode="reflection", align_corners=False)


def _read_images(folder: str, side_px: int) -> Tensor:
    paths = find_images(folder)
    # Spread evenly, so that every class of a sorted data set has its part.
    spread = np.linspace(0, len(paths) - 1, min(len(paths), _MAX_OVERLAYS)).round().astype(int)
    squares = [prepare_image(read_image(paths[index], side_px), side_px) for index in spread]
    return torch.from_numpy(np.stack(squares)).permute(0, 3, 1, 2)


def _procedural_images(side_px: int) -> Tensor:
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


def _with_bars(photos: Tensor, most: int) -> Tensor:
    """Straight bars and blocks, mostly upright or level as in a room. Clouds have no thin lines."""
    rng = np.random.default_rng(0)
    canvases = photos.permute(0, 2, 3, 1).repeat(_BAR_COPIES, 1, 1, 1).contiguous().numpy()
    side_px = canvases.shape[1]
    for canvas in canvases:
        for _ in range(rng.integers(most + 1)):
            size_px = side_px * np.exp(rng.uniform(np.log((0.01, 0.1)), np.log((0.25, 0.8))))
            angle_deg = rng.choice((0, 90, rng.uniform(0, 180))) + rng.normal(0, 4)
            corners = cv2.boxPoints(
                (rng.uniform(0, side_px, 2).tolist(), size_px.tolist(), angle_deg)
            )
            rgb = (rng.uniform(0, 255) + rng.normal(0, 40, 3)).clip(0, 255)
            cv2.fillConvexPoly(canvas, corners.round().astype(np.int32), rgb.tolist(), cv2.LINE_AA)
    return torch.from_numpy(canvases).permute(0, 3, 1, 2)
