"""What real lights and cameras do to an image, for batches of float [B, 3, H, W] from 0 to 255."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor


def degraded(images: Tensor) -> Tensor:
    """In new tones and sharpness, so that an image that comes round again is not the same.

    It works in place, and treats each image by its place in the batch.
    """
    side_px = images.shape[-1]
    # Some come from smaller images, which a policy file enlarges.
    small = F.interpolate(images[::14], side_px // 2, mode="area")
    images[::14] = F.interpolate(small, side_px, mode="bilinear")
    sharpened, greyed, compressed = images[1::5], images[2::5], images[3::5]
    strengths = torch.rand(len(images), 1, 1, 1, device=images.device)
    sharpened.add_(1.2 * strengths[1::5] * _detail(sharpened)).clamp_(0, 255)
    greyed.lerp_(greyed.mean(1, keepdim=True), 0.4 * strengths[2::5])
    # Video keeps colour at half the resolution.
    compressed.sub_(_detail(compressed - compressed.mean(1, keepdim=True))).clamp_(0, 255)
    images[::3] = _with_glow(images[::3])
    images[::2] = retoned(images[::2]).clamp(0, 255)
    return images


def retoned(images: Tensor) -> Tensor:
    """With another gamma, gain, tint, black level and noise each. Not clamped."""
    count, device = len(images), images.device
    gamma, gain, lift, noise = torch.rand(4, count, 1, 1, 1, device=device)
    tint = 1 + 0.04 * torch.randn(count, 3, 1, 1, device=device)
    images = 255 * (images / 255) ** (0.8 + 0.45 * gamma) * (0.75 + 0.4 * gain) * tint
    return images + 25 * lift**3 + 4 * noise**2 * torch.randn_like(images)


def _detail(images: Tensor) -> Tensor:
    return images - F.avg_pool2d(images, 3, 1, 1, count_include_pad=False)


def _with_glow(images: Tensor) -> Tensor:
    """Of a lamp, or of its reflection: a soft patch of one saturated colour, most often blue."""
    count, device = len(images), images.device
    line = torch.linspace(-1, 1, images.shape[-1], device=device)
    centres = 2 * torch.rand(2, count, 1, device=device) - 1
    radii = 0.025 + 0.09 * torch.rand(2, count, 1, device=device) ** 2
    across, down = (-((line - centres) / radii).square()).exp()
    strengths = 0.4 + 1.2 * torch.rand(count, 1, 1, device=device)
    glow = (strengths * down[:, :, None] * across[:, None]).clamp(max=1)
    rgb = torch.rand(count, 3, 1, 1, device=device) ** 2
    rgb[:, 2] += 1.5 * torch.rand(count, 1, 1, device=device)
    return torch.lerp(images, 255 * rgb / rgb.amax(1, keepdim=True), glow[:, None])
