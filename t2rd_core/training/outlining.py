"""Train the outliner on rendered tabletops, with T2RD's paired views, for a set time."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from t2rd_core.learning import hardware
from t2rd_core.learning.data.photometric import degraded
from t2rd_core.learning.keypoint_trainer import KeypointTrainer, shares_of
from t2rd_core.learning.vision.outliner import HEIGHT_UNIT_M, KINDS, STRIDE_PX, Outliner, Outlines
from t2rd_core.learning.vision.weights_file import Weights
from t2rd_core.picking.window import (
    FIRST_OBJECT,
    HIDDEN,
    OTHER,
    TABLE,
    WIDEST_HALF_VIEW,
    WINDOW_PX,
)
from t2rd_core.training.rendered_set import RenderedSet

IMAGE_PX = 192  # many windows are cut from each
_MUON_RATE, _ADAM_RATE, _WARM_UP = 0.012, 2e-3, (0.01, 0.02)
_TRAINED_RATE_SHARE = 0.35  # at the full rates, a short run would undo more than it adds
_PAIRS, _TIMES_ON_GPU, _REPORTS = 16, 20, 20
# An object counts as pointed at within the first of these, and no longer beyond the second.
_NEAR_PX, _FAR_PX = 7.0, 11.0
_CUT_OFF_SHARE = 0.3
_OF_OBJECT, _OF_HEIGHT, _OF_PRESENCE, _OF_CONSISTENCY = 1.0, 1.5, 0.4, 1.0  # the losses' weights


class Windows(NamedTuple):
    images: Tensor  # [2 B, 3, H, W]: each scene, and then each scene's pair
    views: Tensor  # [B, 3]
    kinds: Tensor  # [B, KINDS, h, w]: the share of each cell
    heights: Tensor  # [B, 1, h, w], of the objects in each cell
    away_px: Tensor  # [B, 1], from the middle to the nearest object


def fit(
    examples: RenderedSet,
    network: Outliner,
    seconds: float,
    device: torch.device,
    say: Callable[[str], None],
    is_trained: bool = False,
) -> tuple[Weights, int]:
    """With how many windows it passed over. Rates follow the clock."""
    examples.wait_for(())
    (group,), on_gpu = examples.counts, device.type == "cuda"
    torch.backends.cudnn.benchmark = True
    network.to(device=device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    pairs = _PAIRS * (_TIMES_ON_GPU if on_gpu else 1)
    in_bfloat16 = hardware.has_bfloat16(device)

    def next_loss() -> Tensor:
        windows = cut_windows(*examples.sample(group, pairs))
        with torch.autocast(device.type, torch.bfloat16, in_bfloat16):
            outlines = network(windows.images, windows.views.repeat(2, 1))
        return loss_of(outlines, windows)

    share = _TRAINED_RATE_SHARE if is_trained else 1.0
    muon_rate = share * _MUON_RATE * (0.6 if on_gpu else 1)
    trainer = KeypointTrainer([network], muon_rate, share * _ADAM_RATE)
    steps = trainer.fit(
        next_loss,
        shares_of(seconds),
        _WARM_UP,
        _REPORTS,
        lambda line: say(f"{line}, {examples.counts[group]} scenes"),
    )
    return network.state_dict(), 2 * pairs * steps


def loss_of(outlines: Outlines, windows: Windows) -> Tensor:
    """Both views must give the labels, and each other's answer: that is T2RD's consistency."""
    logits, heights, presence = (part.unflatten(0, (2, -1)) for part in outlines)
    kinds, logs = windows.kinds, logits.log_softmax(2)
    chances = logs.exp()
    of_kinds = -(kinds * logs).sum(2).mean()
    # A small object counts as much as a large one.
    wanted, found = kinds[:, FIRST_OBJECT], chances[:, :, FIRST_OBJECT]
    overlap = (wanted * found).sum((2, 3))
    of_object = 1 - (2 * overlap + 2) / ((wanted.square() + found.square()).sum((2, 3)) + 2)
    misses = F.smooth_l1_loss(
        heights, windows.heights.expand_as(heights), reduction="none", beta=0.05
    )
    of_height = sum(
        weight * (misses[:, :, 0] * shares).sum((2, 3)) / (shares.sum((1, 2)) + 5)
        for weight, shares in ((1.0, wanted), (0.4, kinds[:, OTHER]))
    )
    is_there = windows.away_px < _FAR_PX
    is_clear = (windows.away_px < _NEAR_PX) | ~is_there
    of_presence = is_clear * F.binary_cross_entropy_with_logits(
        presence, is_there.float().expand_as(presence), reduction="none"
    )
    of_consistency = (chances[0] - chances[1]).square().sum(1).mean()
    return (
        2 * of_kinds
        + (_OF_OBJECT * of_object + _OF_HEIGHT * of_height).mean()
        + _OF_PRESENCE * of_presence.mean()
        + _OF_CONSISTENCY * of_consistency
    )


def cut_windows(
    image: Tensor, paired: Tensor, ids: Tensor, heights_mm: Tensor, camera: Tensor, aims: Tensor
) -> Windows:
    """A random window of each scene, as `window.window_on` makes it. The columns of `Tabletop`."""
    count, device = len(image), image.device
    aim = aims[:, torch.randint(aims.shape[1], ())]
    aim = aim + 0.08 * torch.randn_like(aim) * torch.rand(count, 1, device=device) ** 3
    axes, views = _aimed(camera, aim)
    colours = torch.cat([image, paired], dim=3).permute(0, 3, 1, 2).float()
    colours = F.avg_pool2d(_sampled(colours, axes, 2 * WINDOW_PX, "bilinear"), 2)
    # One is added, since beyond the rendered image all is zero.
    labels = _sampled(torch.stack([ids + 1, heights_mm], dim=1).float(), axes, WINDOW_PX, "nearest")
    is_beyond = (labels[:, :1] == 0) | _beyond_an_edge(count, device)
    ids = torch.where(is_beyond, HIDDEN, labels[:, :1] - 1)

    line = torch.arange(WINDOW_PX, device=device) - (WINDOW_PX - 1) / 2
    is_object = ids >= FIRST_OBJECT
    away_px, nearest = (line.hypot(line[:, None]) + 99 * ~is_object).flatten(1).min(1, keepdim=True)
    chosen = torch.where(away_px < _FAR_PX, ids.flatten(1).gather(1, nearest), -1)
    is_chosen = ids == chosen[..., None, None]
    kinds = torch.cat([ids == TABLE, ids == HIDDEN, is_chosen, is_object & ~is_chosen], dim=1)
    assert kinds.shape[1] == KINDS
    kinds = F.avg_pool2d(kinds.float(), STRIDE_PX)
    heights = F.avg_pool2d(labels[:, 1:] * is_object, STRIDE_PX) / (1000 * HEIGHT_UNIT_M)
    heights = heights / kinds[:, FIRST_OBJECT:].sum(1, keepdim=True).clamp(min=0.1)

    images = torch.cat(colours.split(3, dim=1))
    images = degraded(_with_shadows(images, ids.repeat(2, 1, 1, 1))) * ~is_beyond.repeat(2, 1, 1, 1)
    images = images.contiguous(memory_format=torch.channels_last)
    return Windows(images, views, kinds, heights, away_px)


def _aimed(camera: Tensor, aim: Tensor) -> tuple[Tensor, Tensor]:
    """[B, 3, 3]: what takes a place in the window to one in the image. And the window's view."""
    count, device, to_rays = len(aim), aim.device, camera[:, :3]
    forward = F.normalize((F.pad(aim, (0, 1), value=1)[..., None] * to_rays).sum(1))
    below = F.pad(0.03 * torch.randn(count, 2, device=device), (0, 1), value=-1)
    right = F.normalize(torch.linalg.cross(below, forward))
    down = torch.linalg.cross(forward, right)
    zoom, mirror = torch.rand(2, count, 1, device=device)
    half_view = (to_rays[:, 0].norm(dim=1, keepdim=True) * (0.45 + 0.35 * zoom)).clamp(
        max=WIDEST_HALF_VIEW
    )
    rays = torch.stack(
        [right * half_view * (mirror - 0.5).sign(), down * half_view, forward], dim=1
    )
    axes = rays @ (to_rays / to_rays.square().sum(2, keepdim=True)).mT
    views = torch.cat([-forward[:, 2:], half_view, camera[:, 3, 2:]], dim=1)
    return axes, views


def _sampled(images: Tensor, axes: Tensor, side_px: int, mode: str) -> Tensor:
    line = (2 * torch.arange(side_px, device=images.device) + 1) / side_px - 1
    across, down, middle = axes[:, :, None, None].unbind(1)
    places = middle + line[:, None] * across + line[:, None, None] * down
    grid = places[..., :2] / places[..., 2:].clamp(min=0.01)
    return F.grid_sample(images, grid, mode, "border" if mode == "bilinear" else "zeros", False)


def _beyond_an_edge(count: int, device: torch.device) -> Tensor:
    """Of a real camera's image, which may run through the window in any direction."""
    line = torch.linspace(-1, 1, WINDOW_PX, device=device)
    turn, offset, is_cut = torch.rand(3, count, 1, 1, 1, device=device)
    along = (2 * torch.pi * turn).cos() * line + (2 * torch.pi * turn).sin() * line[:, None]
    return (along > 0.15 + offset) & (is_cut < _CUT_OFF_SHARE)


def _with_shadows(images: Tensor, ids: Tensor) -> Tensor:
    """Soft ones, and the dark line under an object, which the rasteriser does not draw."""
    count, device = len(images), images.device
    stands = (ids >= FIRST_OBJECT).float()
    shifts = 0.12 * torch.randn(count, 3, device=device) * torch.rand(count, 1, device=device)
    axes = torch.eye(3, device=device).repeat(count, 1, 1)
    axes[:, 2, :2], axes[:, 2, 1] = shifts[:, :2], shifts[:, 1] - 0.03
    cast = F.avg_pool2d(_sampled(stands, axes, WINDOW_PX, "bilinear"), 7, 1, 3)
    near = F.avg_pool2d(stands.roll(1, 2), 3, 1, 1)
    depths = 0.65 * torch.rand(2, count, 1, 1, 1, device=device) ** 1.5
    return images * torch.where(ids == TABLE, (1 - depths[0] * cast) * (1 - depths[1] * near), 1)
