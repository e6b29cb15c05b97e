"""Scanned objects in the layout of the repository elpis-lab/YCB_Dataset, and a task with them.

Each object has a folder with textured.obj, texture_map.png and its convex pieces. The scans are of
the YCB Object and Model Set (Calli et al., 2015), and stand as they were scanned.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import cv2
import numpy as np
import trimesh

from t2rd_sim.gl import mujoco
from t2rd_sim.meshes.parts import HIDDEN_GROUP
from t2rd_sim.tasks.pick_any import Item, PickAny

_SPARE_M, _FLATTEST_M, _LONGEST_M = 0.005, 0.015, 0.26


class Scan(NamedTuple):
    folder: Path
    foot_m: np.ndarray  # under the middle of its footprint, in the meshes' frame
    size_m: np.ndarray
    narrowest_m: float  # of its whole footprint
    mass_kg: float

    @property
    def pieces(self) -> list[Path]:
        return sorted(self.folder.glob("textured_coacd_*.stl"))

    def fits(self, gap_m: float, tallest_m: float) -> bool:
        """It goes between the open fingers as a whole, and is neither too flat nor too tall."""
        is_high_enough = _FLATTEST_M <= self.size_m[2] <= tallest_m
        return bool(is_high_enough and self.narrowest_m <= gap_m - _SPARE_M)

    def add_to(self, spec: Any, body: Any) -> None:
        name, kind = f"scan_{self.folder.name}", mujoco.mjtGeom.mjGEOM_MESH
        texture = spec.add_texture(name=name, file=str(self.folder / "texture_map.png"))
        texture.type = mujoco.mjtTexture.mjTEXTURE_2D
        spec.add_material(name=name).textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
        shell = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
        spec.add_mesh(name=name, file=str(self.folder / "textured.obj"), inertia=shell)
        body.add_geom(type=kind, meshname=name, material=name, density=0, pos=-self.foot_m)
        for index, path in enumerate(self.pieces):
            spec.add_mesh(name=f"{name}_{index}", file=str(path))
            geom = body.add_geom(spec.find_default("solid"), type=kind, meshname=f"{name}_{index}")
            geom.pos, geom.group, geom.mass = -self.foot_m, HIDDEN_GROUP, self.mass_kg
            geom.mass /= len(self.pieces)
            geom.condim, geom.friction[2] = 6, 0.001


def read_scans(folder: Path) -> list[Scan]:
    scans = []
    for path in sorted(folder.glob("*.xml")):
        if not (pieces := sorted(path.with_suffix("").glob("textured_coacd_*.stl"))):
            continue
        points_m = np.vstack([trimesh.load_mesh(piece).vertices for piece in pieces])
        low_m, high_m = points_m.min(0), points_m.max(0)
        foot_m = np.append((low_m + high_m)[:2] / 2, low_m[2])
        narrowest_m = min(cv2.minAreaRect(points_m[:, :2].astype(np.float32))[1])
        mass_kg = float(ElementTree.parse(path).find(".//inertial").get("mass"))
        scans.append(Scan(path.with_suffix(""), foot_m, high_m - low_m, narrowest_m, mass_kg))
    return [scan for scan in scans if scan.size_m.max() < _LONGEST_M]


def task_with(scans: Sequence[Scan], goal: str) -> type[PickAny]:
    """The first is the one to take."""

    class Scanned(PickAny):
        GOALS = (goal,)

        def make_items(self, widest_m: float, tallest_m: float) -> list[Item]:
            return [Item(scan.folder.name, scan.size_m.tolist(), scan.add_to) for scan in scans]

        def choose(self, rng: np.random.Generator) -> list[int]:
            return list(range(len(scans)))

    return Scanned
