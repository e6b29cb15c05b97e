"""The keypoint detector: a small U-Net that says where each keypoint is, and whether it shows.

It is fully convolutional, so weights that were pretrained at one image size serve at any other.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import permutations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2rd_core.learning.vision.encoders import cell_centres_xy

STRIDE_PX = 4
_SHARPNESS = 2.0
RIGHT_WITHIN_CLOSE_UP = 0.16  # `Detector.right_within` of a wrist camera
JUST_OUTSIDE = 1.2  # where a keypoint that is further out of the image is taught to be


def block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class UNet(nn.Module):
    """Fine features place a point. Coarse ones tell it from a look-alike, and cost little.

    A cell of its output is `shrink` times `STRIDE_PX` wide.
    """

    def __init__(self, frames: int, channels: int, shrink: int = 1) -> None:
        super().__init__()
        fine, middle, coarse = channels, 3 * channels // 2, 3 * channels
        self.fine = nn.Sequential(
            block(3 * frames, fine // 2, kernel=2 + 2 * shrink, stride=2 * shrink),
            block(fine // 2, fine, stride=2),
            block(fine, fine),
        )
        self.middle = nn.Sequential(block(fine, middle, stride=2), block(middle, middle))
        self.coarse = block(middle, coarse, stride=2)
        self.context = nn.Sequential(block(coarse, coarse), block(coarse, coarse))
        self.from_coarse = block(coarse, middle, kernel=1)
        self.merge_middle = nn.Sequential(block(middle, middle), block(middle, fine, kernel=1))
        self.merge_fine = block(fine, fine)

    def forward(self, images: Tensor) -> Tensor:
        fine = self.fine(images)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        coarse = self.from_coarse(coarse + self.context(coarse))
        middle = self.merge_middle(middle + F.interpolate(coarse, middle.shape[2:]))
        return self.merge_fine(fine + F.interpolate(middle, fine.shape[2:]))


class Detector(nn.Module):
    """Each cell of a grid votes, for each keypoint, on whether it holds it and on where."""

    cell_centres: Tensor
    trunk: Callable[[int, int], nn.Module] = UNet
    miss_weight = 4.0  # control needs fractions of a pixel, and finding the right cell is easy
    presence_weight = 2.0
    right_within = 0.08  # of half the image's side; a keypoint that misses by more is not shown
    alike: Sequence[slice] = ()  # groups of keypoints that may trade names, as a box's corners do

    def __init__(self, frames: int, channels: int, window_px: int, keypoints: int) -> None:
        super().__init__()
        self.layers = self.trunk(frames, channels)
        self.votes = nn.Conv2d(channels, 3 * keypoints, 1)
        cells = window_px // STRIDE_PX
        self._shape = (-1, keypoints, 3, cells * cells)
        self._cell_width = 2 / cells
        self.register_buffer("cell_centres", cell_centres_xy(cells).flatten(1), persistent=False)
        assert self.votes.bias is not None
        nn.init.constant_(self.votes.bias[::3], -6.0)  # hardly any cell holds a keypoint

    def locate(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """Keypoints [B, K, 2], with the window's edges at -1 and 1, and that they show, [B, K]."""
        logits, places = self._read(maps)
        keypoints = (self._cell_weights(logits)[:, :, None] * places).sum(-1)
        return keypoints, logits.logsumexp(-1).sigmoid()

    def loss(self, maps: Tensor, truth: Tensor, in_view: Tensor) -> Tensor:
        """`in_view` [B, K] is 1 or 0, or else one of these.

        - 0.5: the position is taught, but not the visibility.
        - 2: the image has several good places, so to choose another is no reason for doubt.
        - -1: nothing is taught.
        """
        logits, places = self._read(maps)
        allowed = max(self.right_within, self._cell_width / 2)
        found = self.locate(maps.detach())[0]
        truth = self._in_order_of(found, truth)
        miss = (found - truth).norm(dim=-1) / allowed
        is_right = torch.where(in_view > 1, 1.0, (2.5 - 2 * miss).clamp(0, 1))
        # A keypoint beyond the edge is still placed, from the rest of the object that it is on.
        is_labelled, placed, reach = in_view >= 0, in_view > 0, truth.abs().amax(-1)
        is_labelled = is_labelled & ((in_view <= 1) | (reach < 0.97))  # another may be in view
        in_view = torch.where(reach < 0.97, in_view, in_view.clamp(max=0.5)) * (reach < 1.1)
        is_taught = is_labelled & ((in_view != 0.5) | ((is_right == 0) & (reach < 1)))
        truth = truth.clamp(-JUST_OUTSIDE, JUST_OUTSIDE)
        nearby = (-2 * self._cells_away(truth)).softmax(-1)
        miss_cells = (places - truth[..., None]).abs().sum(2) / self._cell_width
        place = (nearby * (self.miss_weight * miss_cells - logits.log_softmax(-1))).sum(-1)
        visibility = F.binary_cross_entropy_with_logits(
            logits.logsumexp(-1), (in_view >= 1) * is_right, reduction="none"
        )
        return (placed * place + self.presence_weight * is_taught * visibility).mean()

    def _in_order_of(self, found: Tensor, truth: Tensor) -> Tensor:
        """Any fixed order flips in some views, and the detector would learn to doubt those."""
        truth = truth.clone()
        for group in self.alike:
            apart = (found[:, group, None] - truth[:, None, group]).norm(dim=-1)
            own = range(group.stop - group.start)
            orders = torch.tensor(list(permutations(own)), device=truth.device)
            costs = apart[:, orders[0], orders].sum(-1)
            costs[:, 0] /= 2  # the given order stays unless another is clearly meant
            order = orders[costs.argmin(1)][..., None].expand(-1, -1, 2)
            truth[:, group] = truth[:, group].gather(1, order)
        return truth

    def _cell_weights(self, logits: Tensor) -> Tensor:
        """Only the cells around the peak count, so that a look-alike cannot drag a keypoint."""
        peaks = self.cell_centres.T[logits.argmax(-1)]
        return (_SHARPNESS * logits - self._cells_away(peaks) / 4).softmax(-1)

    def _cells_away(self, points: Tensor) -> Tensor:
        """[B, K, cells]: the squared distance of each cell from each point."""
        return ((self.cell_centres - points[..., None]) / self._cell_width).square().sum(2)

    def _read(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """Logits [B, K, cells] and the places voted for, [B, K, 2, cells]."""
        votes = maps.reshape(self._shape).contiguous()
        return votes[:, :, 0], self.cell_centres + self._cell_width * votes[:, :, 1:]
