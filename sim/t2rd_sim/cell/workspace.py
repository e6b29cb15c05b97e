"""Find boxes of the table over which an arm can carry its tool, pointing down."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from t2rd_sim.cell.ik import IkSolver

_TRIES, _POSES_TRIED, _POSES_MEASURED = 300, 10, 2
_NO_TABLE_M = -100.0
_HEADINGS = np.array([(1.0, 0.0), (0.0, -1.0), (0.0, 1.0), (-1.0, 0.0)])
# Shares of the arm's reach: what is left free around its base, and where a box is begun.
_CLEAR_SHARE, _MIDDLE_SHARE, _STRIDE_SHARE = 0.35, 0.7, 0.03
_DEPTH_SHARES = (0.9, 0.7, 0.5)  # of the stretch straight ahead; a shallower box can be wider
_ONE_SIDED = 0.2  # the length of the mean direction, above which an arm faces that way
_TWIST_COST = 4.0  # in reaches of distance
_TABLE_HEIGHTS = 9


class Box(NamedTuple):
    corners_m: np.ndarray  # [2, 2]: the low and the high x and y
    heading: np.ndarray  # [2], along an axis, from the arm towards the box


class Reachable:
    """Measures by walking the tool outwards, from poses that are spread over the arm's range."""

    def __init__(self, ik: IkSolver, heights_m: np.ndarray, guess_rad: np.ndarray | None) -> None:
        """`heights_m` are the tool's least and most above the table. A guess fixes the posture."""
        self._ik, self._heights_m = ik, heights_m
        ik.set_table_height(_NO_TABLE_M)
        self._poses = list(ik.upright_poses(_TRIES))
        self.pivot_m = ik.first_joint_m[:2]
        places_m = np.reshape([place_m for *_, place_m in self._poses], (-1, 3))
        self._levels_m = places_m[:, 2] + _NO_TABLE_M
        outwards_m = places_m[:, :2] - self.pivot_m
        radii_m = np.linalg.norm(outwards_m, axis=1)
        self._reach_m = radii_m.max(initial=0.0)
        mean = outwards_m.sum(0) / max(radii_m.sum(), 1e-9)
        self.facing = mean if np.linalg.norm(mean) > _ONE_SIDED else None
        if guess_rad is not None:
            ik.hold(guess_rad, ik.yaw_of(guess_rad))
            fits = ik.point_down(guess_rad)
            self._poses = [(ik.positions_rad, ik.yaw_rad, ik.tool_m)] * fits

    def table_heights_m(self) -> list[float]:
        """Over the whole range at which the tool can point down."""
        if not len(self._levels_m):
            return []
        lowest_m, highest_m = np.array([min(self._levels_m), max(self._levels_m)]) - self._heights_m
        return sorted(set(np.linspace(lowest_m, highest_m, _TABLE_HEIGHTS).round(2).tolist()))

    def boxes(self, table_height_m: float, most_m: np.ndarray) -> Iterator[Box]:
        """`most_m` is the greatest depth and width that are of use."""
        if self._reach_m < 1e-2:
            return
        self._ik.set_table_height(table_height_m)
        for heading in _HEADINGS:
            xy_m = self.pivot_m + _MIDDLE_SHARE * self._reach_m * heading
            middle_m = np.append(xy_m, self._heights_m.mean())
            for pose_rad in self._poses_near(middle_m, table_height_m):
                yield from self._boxes_around(pose_rad, heading, most_m)

    def _poses_near(self, middle_m: np.ndarray, table_height_m: float) -> Iterator[np.ndarray]:
        """As near to it as the tool gets, at a place where it can rise and sink."""
        ik, found = self._ik, 0
        sought_m = middle_m + (0, 0, table_height_m - _NO_TABLE_M)

        def cost(pose: tuple[np.ndarray, float, np.ndarray]) -> float:
            # A twisted arm meets a limit sooner on one side, and would give a lopsided box.
            twist = _TWIST_COST * ik.off_centre(pose[0])
            return float(np.linalg.norm(pose[2] - sought_m) / self._reach_m + twist)

        for pose_rad, yaw_rad, _ in sorted(self._poses, key=cost)[:_POSES_TRIED]:
            ik.hold(pose_rad, yaw_rad)
            ik.pose(pose_rad)
            ik.walk(middle_m)
            pose_rad, (x, y, _) = ik.positions_rad, ik.tool_m
            ik.hold(pose_rad, yaw_rad)
            if all(ik.walk(np.array([x, y, z])) for z in self._heights_m):
                yield pose_rad
                if (found := found + 1) == _POSES_MEASURED:
                    return

    def _boxes_around(
        self, pose_rad: np.ndarray, heading: np.ndarray, most_m: np.ndarray
    ) -> Iterator[Box]:
        self._ik.pose(pose_rad)
        here_m, side = self._ik.tool_m[:2], heading[::-1]
        out_m = (here_m - self.pivot_m) @ heading
        if out_m < abs((here_m - self.pivot_m) @ side) / 2:
            return  # it belongs to another heading
        inwards_m = max(0.0, out_m - _CLEAR_SHARE * self._reach_m)
        near_m = -self._room_m(pose_rad, here_m, -heading, inwards_m)
        far_m = self._room_m(pose_rad, here_m, heading, self._reach_m)
        for depth_m in {min(share * (far_m - near_m), most_m[0]) for share in _DEPTH_SHARES}:
            # The far corners are what limits the width, so most of the slack goes to them.
            first_m = near_m + (far_m - near_m - depth_m) / 4
            ends_m = here_m + np.outer((first_m, first_m + depth_m), heading)
            sides_m = [
                sign * min(self._room_m(pose_rad, m, sign * side, most_m[1] / 2) for m in ends_m)
                for sign in (-1, 1)
            ]
            yield Box(np.sort(ends_m + np.outer(sides_m, side), axis=0), heading)

    def _room_m(
        self, pose_rad: np.ndarray, from_m: np.ndarray, direction: np.ndarray, most_m: float
    ) -> float:
        """How far the tool gets from that place, both at its lowest and at its highest."""
        ik, stride_m = self._ik, _STRIDE_SHARE * self._reach_m
        for height_m in self._heights_m:
            ik.pose(pose_rad)
            if not ik.walk(np.append(from_m, height_m), 2 * stride_m):
                return 0.0
            if not ik.walk(np.append(from_m + most_m * direction, height_m), stride_m):
                most_m = max(0.0, (ik.tool_m[:2] - from_m) @ direction)
        return most_m
