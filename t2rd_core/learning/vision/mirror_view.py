"""A second look at an image, in a mirror, by a detector that was pretrained on both.

Its errors in the two views are partly independent. So their mean is more exact, and a look-alike
seldom convinces both.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from t2rd_core.runtime.robot import TOOL_KEYPOINTS, RobotSpec

_CORNERS = 4


def rings_in_first_camera(robot: RobotSpec) -> list[int]:
    """The sizes of the groups of keypoints that look alike, in their order: see `MirrorView`."""
    others = len(robot.keypoint_names) - TOOL_KEYPOINTS
    if robot.things[1].is_found_by_corners and others == _CORNERS:
        return [1, 2, _CORNERS]
    return [1, 2, *[1] * others]


def rings_in_wrist_camera(robot: RobotSpec) -> list[int]:
    rings = []
    for thing in robot.things:
        corners = [_CORNERS] * thing.has_corners
        rings += [1] * (len(thing.points_m) - sum(corners)) + corners
    return rings


class MirrorView(nn.Module):
    """Keypoints that look alike lie on a ring, such as a box's corners or a hand's two ends.

    In a mirror they go the other way round, and the detector may count them from any of them. So
    each ring gets the names under which the two views agree best.
    """

    namings: Tensor  # [rings, 4, K * K]: 1 for the pairs of a direct and a mirrored keypoint
    signs: Tensor

    def __init__(self, rings: Sequence[int], side_cells: int) -> None:
        super().__init__()
        count, start = sum(rings), 0
        namings = torch.zeros(len(rings), _CORNERS, count, count)
        for ring, size in enumerate(rings):
            own, first = torch.arange(size), torch.arange(_CORNERS)[:, None]
            namings[ring, first, start + own, start + (first - own) % size] = 1
            start += size
        self.register_buffer("namings", namings.flatten(2), persistent=False)
        # The second of a cell's three votes is along x.
        self.register_buffer("signs", torch.tensor([1.0, -1, 1]).repeat(count), persistent=False)
        self._count, self._rings, self._side = count, len(rings), side_cells

    @staticmethod
    def views(images: Tensor) -> Tensor:
        return torch.cat([images, images.flip(-1)])

    def forward(self, maps: Tensor) -> Tensor:
        """From a detector's votes for the `views`, to those for the images."""
        count, cells, pairs = self._count, self._side**2, self.namings.flatten(0, 1)
        both = maps.reshape(2, -1, 3 * count, self._side, self._side)
        direct = both[0].reshape(-1, count, 3 * cells)
        mirrored = (both[1].flip(-1) * self.signs[:, None, None]).reshape(-1, count, 3 * cells)
        agreement = (direct[:, :, None, :cells] + mirrored[:, None, :, :cells]).amax(3).flatten(1)
        odds = (agreement @ pairs.T).reshape(-1, self._rings, _CORNERS)
        shares = (odds.softmax(2).flatten(1) @ pairs).reshape(-1, count, count)
        return ((direct + shares @ mirrored) / 2).reshape(-1, 3 * count, self._side, self._side)
