"""A robot as its file describes it, in terms that URDF and MJCF share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from PIL import Image
from trimesh import Trimesh

from t2rd_core.geometry.links import Link, pose_in_root, way_to

Colour = tuple[float, ...]
PLAIN_RGB = (0.8, 0.8, 0.8)
_TEXTURE_PX = 256


@dataclass(frozen=True)
class Shape:
    mesh: Trimesh  # in its link's frame
    rgb: Colour
    texture: np.ndarray | None = None  # uint8 RGB, in place of `rgb`
    uv: np.ndarray | None = None  # [F, 3, 2], from the texture's top left corner

    def moved(self, matrix: np.ndarray) -> Shape:
        # trimesh reverses the corners of a mirrored mesh's faces.
        uv = self.uv[:, ::-1] if self.uv is not None and np.linalg.det(matrix) < 0 else self.uv
        return replace(self, mesh=self.mesh.copy().apply_transform(matrix), uv=uv)


def small_texture(image: Image.Image) -> np.ndarray:
    return np.asarray(image.convert("RGB").resize((_TEXTURE_PX,) * 2, Image.Resampling.BOX))


def mean_colour(image: Image.Image) -> Colour:
    return tuple(np.asarray(image.convert("RGB")).mean((0, 1)) / 255)


@dataclass(frozen=True)
class Description:
    name: str
    links: dict[str, Link]
    base_frame: str  # unless the user names another
    # Reading meshes is slow, so it waits until the frames have been checked. Also gives notices.
    read_shapes: Callable[[], tuple[dict[str, list[Shape]], list[str]]]
    # From some joints' positions to those and the positions of the joints that are tied to them.
    follow: Callable[[dict[str, float]], dict[str, float]] = dict
    notices: tuple[str, ...] = ()
    leaders: Mapping[str, str] = field(default_factory=dict)  # the joint that each mimic names

    def way_to(self, link: str) -> list[str]:
        """The links from the root to this one."""
        return way_to(self.links, link)

    def beyond(self, link: str) -> list[str]:
        """This link and all that hang on it, each after its parent."""
        ways = (way for name in self.links if link in (way := self.way_to(name)))
        return [way[-1] for way in sorted(ways, key=len)]

    def pose(self, link: str, positions: Mapping[str, float] | None = None) -> np.ndarray:
        return pose_in_root(self.links, link, positions)
