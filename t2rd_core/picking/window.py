"""A window of a camera's image, and what the outliner finds in it.

A window is the image of an ideal, level camera that stands where the real one does and looks at one
point. So one network serves both cameras, from any pose and with any lens.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.geometry.pose import Pose

WINDOW_PX = 80
CLOSE_M, WIDE_M, WIDEST_M = 0.17, 0.24, 0.34  # the usual widths of a window, at its aim
# What a pixel shows. `HIDDEN` is the arm, or what lies beyond the real image. In the outliner's
# answer, the first object is the one that is pointed at, and `OTHER` is any other.
TABLE, HIDDEN, FIRST_OBJECT, OTHER = range(4)
WIDEST_HALF_VIEW, LEAST_DOWNWARD = 0.8, 0.2
# Nearer than this, a window keeps its angle. It would else be mostly beyond the real image.
_NEAREST_M = WIDEST_M / 2 / WIDEST_HALF_VIEW
_SURELY_OTHER, _BEYOND_EDGE = 0.7, 0.3
_LEAST_PIXELS, _DEEP_PX, _SAME_PLACE_M = 6, 12.0, 0.015
_DARK_LEVELS, _SAME_COLOUR, _SAME_SIZE = 25.0, 0.4, 1.5  # the last two are logarithms
_LINE = (2 * np.arange(WINDOW_PX) + 1) / WINDOW_PX - 1
_PLACES = np.dstack(np.meshgrid(_LINE, _LINE))
_FROM_MIDDLE = np.hypot(_PLACES[..., 0], _PLACES[..., 1])
_NEARNESS = np.exp(-_FROM_MIDDLE / 0.08)


def window_on(aim_m: np.ndarray, position_m: np.ndarray, width_m: float) -> Pinhole:
    half_view = width_m / 2 / max(math.dist(aim_m, position_m), _NEAREST_M)
    return Pinhole(Pose.level(position_m, aim_m), math.degrees(2 * math.atan(half_view)))


def view_of(window: Pinhole) -> np.ndarray:
    """The outliner's input `window_view`, from which it knows the scale and where the table is."""
    return np.array([-window.pose.rotation[2, 2], window.half_view, window.pose.position_m[2]])


@dataclass(frozen=True)
class Outline:
    """`maps` is [5, H, W]: the probability of each kind of pixel, and the height of its surface."""

    window: Pinhole
    image: np.ndarray
    maps: np.ndarray
    presence: float  # that there is an object at the window's middle, or just beside it
    around: Outline | None = None  # through a wider window, which shows more of the neighbours

    @property
    def is_found(self) -> bool:
        return self.presence >= 0.5 and self.mask.sum() >= _LEAST_PIXELS

    @cached_property
    def mask(self) -> np.ndarray:
        """Of the object that is pointed at. Of several patches, that is the nearest large one."""
        is_object = (self.fine[..., FIRST_OBJECT] > 0.5).view(np.uint8)
        count, labels = cv2.connectedComponents(is_object)
        nearness = np.bincount(labels.ravel(), _NEARNESS.ravel()) * (np.arange(count) > 0)
        return np.asarray((labels == nearness.argmax()) & (labels > 0))

    @cached_property
    def points_m(self) -> np.ndarray:
        """[N, 3]: that object's visible surface."""
        return self._points_m(self.mask)

    @cached_property
    def others_m(self) -> np.ndarray:
        """[N, 3]: the other objects' visible surfaces, more coarsely."""
        if self.around:
            return self.around.others_m
        is_other = (self.fine[..., OTHER] > _SURELY_OTHER).view(np.uint8)
        is_kept = cv2.morphologyEx(is_other, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)) > 0
        is_kept[1::2], is_kept[:, 1::2] = False, False
        return self._points_m(is_kept)

    @property
    def top_m(self) -> float:
        return float(np.quantile(self.points_m[:, 2], 0.95))

    @property
    def middle_m(self) -> np.ndarray:
        return middle_of_m(self.points_m)

    @property
    def size_m(self) -> tuple[float, float]:
        """The shorter and the longer side of its footprint."""
        sides_m = cv2.minAreaRect(self.points_m[:, :2].astype(np.float32))[1]
        return min(sides_m), max(sides_m)

    @property
    def anchor_m(self) -> np.ndarray:
        """Where another camera should aim: well inside the outline, and near this one's aim."""
        inside_px = cv2.distanceTransform(self.mask.view(np.uint8), cv2.DIST_L2, 3)[self.mask]
        is_deep = inside_px > 0.7 * min(inside_px.max(), _DEEP_PX)
        point_m = self.points_m[np.argmax(is_deep * _NEARNESS[self.mask])]
        return point_m * (1, 1, 0.85)

    @property
    def far_edge_m(self) -> np.ndarray:
        """Just beyond its outline, where a camera sees a container's wall from the inside."""
        edge_m = self.points_m[:_LEAST_PIXELS].mean(0)
        return edge_m + _BEYOND_EDGE * (edge_m - self.middle_m) * (1, 1, 0)

    @property
    def pointed_m(self) -> np.ndarray:
        """The surface at the window's middle, which may be the table."""
        middle = self.fine[_FROM_MIDDLE < 2 / WINDOW_PX].mean(0)
        height_m = float(middle[-1]) * (middle[FIRST_OBJECT] > 0.5)
        return np.append(self.window.on_plane_m(np.zeros(2), height_m), height_m)

    @property
    def is_middle_hidden(self) -> bool:
        return bool(self.fine[_FROM_MIDDLE < 0.1, HIDDEN].mean() > 0.5)

    @property
    def is_partly_hidden(self) -> bool:
        """The object touches the arm, the image's edge or the window's."""
        return len(self.hidden_edge_m) > 0 or self.is_cut_off

    @property
    def hidden_edge_m(self) -> np.ndarray:
        """[N, 3]: where it may go on behind the arm, or beyond the image."""
        is_hidden = (self.fine[..., HIDDEN] > 0.5).view(np.uint8)
        return self.points_m[cv2.dilate(is_hidden, np.ones((5, 5), np.uint8))[self.mask] > 0]

    @property
    def is_cut_off(self) -> bool:
        return bool(self.mask[[0, -1]].any() or self.mask[:, [0, -1]].any())

    def with_top(self, top_m: float) -> Outline:
        """With the height that other views tell, which moves its points along their rays."""
        maps, share = self.maps.copy(), top_m / max(self.top_m, 1e-3)
        maps[-1] *= np.where(maps[OTHER] > maps[FIRST_OBJECT], 1.0, share)
        return replace(self, maps=maps)

    def sampled(self, layers: np.ndarray, points_m: np.ndarray) -> np.ndarray:
        """What `layers`, which lie over the window, have where it shows [H, W, 3] points."""
        places_px = ((self.window.project(points_m) + 1) * WINDOW_PX - 1) / 2
        layers, places_px = layers.astype(np.float32), places_px.astype(np.float32)
        return cv2.remap(layers, places_px, None, cv2.INTER_LINEAR)

    def change_to(self, later: Outline) -> np.ndarray:
        """Of each of the object's pixels, in levels, in a later window from the same place."""
        colours = later.sampled(later.image, self.points_m[None])[0]
        return np.asarray(np.abs(colours - self.image[self.mask]).max(axis=1))

    def unlikeness(self, other: Outline) -> float:
        """Under 1 if this may be the object that another camera has outlined, seen from above.

        The other has seen its top too, so it has each of these colours.
        """
        ours, theirs = (np.log(one._colours + _DARK_LEVELS) for one in (self, other))
        gaps = ours[:, None] - theirs
        of_light = gaps.mean(2, keepdims=True)  # two cameras differ most in their exposure
        apart = np.hypot(np.linalg.norm(gaps - of_light, axis=2), of_light[..., 0] / 3).min(1)
        of_size = math.log(max(self.size_m[1], 0.01) / max(other.size_m[1], 0.01))
        return math.hypot(float(np.median(apart)) / _SAME_COLOUR, of_size / _SAME_SIZE)

    def has_as_neighbour(self, later: Outline) -> bool:
        """Whether most of what a later view outlines lies where this one shows another object."""
        to_others_m, to_own_m = (
            np.hypot(*(later.points_m[::4, None] - known_m).T[:2]).min(0, initial=np.inf)
            for known_m in (self.others_m, self.points_m[::4])
        )
        return bool(np.mean((to_others_m < _SAME_PLACE_M) & (to_others_m < to_own_m)) > 0.5)

    def share_outside(self, seen: Outline) -> float:
        """Of what another camera outlines, the share that would show beside this outline."""
        return 1 - float(self.sampled(self.mask, seen.points_m[None]).mean())

    def neighbours_m(self, point_m: np.ndarray, radius_m: float) -> list[np.ndarray]:
        """A point in the middle of each other object that lies so near, the nearest first."""
        count, labels = cv2.connectedComponents((self.fine[..., OTHER] > 0.5).view(np.uint8))
        found = []
        for is_part in (labels == label for label in range(1, count)):
            if len(points_m := self._points_m(is_part)) >= _LEAST_PIXELS:
                middle_m = points_m[np.hypot(*(points_m - points_m.mean(0))[:, :2].T).argmin()]
                found.append((np.hypot(*(points_m - point_m)[:, :2].T).min(), middle_m))
        return [one for away_m, one in sorted(found, key=lambda one: one[0]) if away_m < radius_m]

    @property
    def _colours(self) -> np.ndarray:
        """A sample from inside the outline, since its edge is mixed with the table."""
        inner = cv2.erode(self.mask.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
        colours = self.image[inner if inner.sum() >= _LEAST_PIXELS else self.mask]
        return colours[:: 1 + len(colours) // 60].astype(np.float32)

    @cached_property
    def fine(self) -> np.ndarray:
        """[H, W, 5]: the maps at the image's size."""
        return np.dstack([cv2.resize(one, (WINDOW_PX, WINDOW_PX)) for one in self.maps])

    def _points_m(self, chosen: np.ndarray) -> np.ndarray:
        position_m = self.window.pose.position_m
        # At a thing's far edge its height is blurred with the table's, which would add a tail.
        heights_m = cv2.dilate(self.fine[..., -1] * chosen, np.ones((3, 1)), anchor=(0, 0))
        heights_m = heights_m[chosen].clip(0, position_m[2] - 0.01)
        drop_m = (position_m[2] - heights_m)[:, None]
        places_m = position_m[:2] + drop_m * self.window.slopes(_PLACES[chosen])
        return np.column_stack([places_m, heights_m])


def middle_of_m(points_m: np.ndarray) -> np.ndarray:
    """Of a surface's footprint, at half its height."""
    (x, y), _, _ = cv2.minAreaRect(points_m[:, :2].astype(np.float32))
    return np.array([x, y, np.quantile(points_m[:, 2], 0.95) / 2])


def top_of_m(*views: Outline) -> float:
    """The flatter a camera looks at an object, the more it sees of its height."""
    weights = [(1 - view.window.pose.rotation[2, 2] ** 2) + 0.01 for view in views]
    weights *= np.where([view.is_partly_hidden for view in views], 0.5, 1.0)
    return float(np.average([view.top_m for view in views], weights=weights))
