"""Reads the mesh that a scene names, in metres and with z up."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import trimesh
from lxml import etree
from trimesh import Trimesh

from t2rd_core.errors import InputError
from t2rd_core.files import refuse_lfs_pointer
from t2rd_core.settings.scene import Scene
from t2rd_sim.descriptions.meshes import GLTF_SUFFIXES, TO_Z_UP, declared_unit_m

_USUAL_UNITS_M = {"millimetres": 0.001, "metres": 1.0}
_UNITS_M = _USUAL_UNITS_M | {"centimetres": 0.01, "inches": 0.0254}
_LONGEST_SIDE_M = (0.005, 0.5)
# A rarer unit is plausible only if it gives something that a gripper would well hold.
_HANDY_LONGEST_SIDE_M, _HANDY_OTHER_SIDES_M = (0.008, 0.3), (0.1, 0.15)
_STEP_SUFFIXES, _STEP_TOLERANCE_MM = (".step", ".stp"), 0.02


class MeshFile(NamedTuple):
    """All that the result depends on, so that it can be the key of a cache."""

    key: str  # the scene's
    path: Path
    scale: float | None
    up_axis: str | None
    guesses_unit: bool
    changed_ns: int

    @classmethod
    def of(cls, scene: Scene, key: str) -> MeshFile | None:
        if not getattr(scene, key):
            return None
        if not (path := Path(getattr(scene, key))).is_file():
            raise InputError(
                f"{key} is {path}, which does not exist; --scene can say where it is now"
            )
        reading = (getattr(scene, f"{key}_scale"), scene.mesh_up_axis, scene.guess_mesh_unit)
        return cls(key, path, *reading, path.stat().st_mtime_ns)

    def read(self, usual_unit_m: float | None = None) -> tuple[Trimesh, float | None]:
        """With its lowest point at a z of 0, and its unit unless the file declares that.

        `usual_unit_m` is that of a mesh which it goes with.
        """
        mesh, declared_m = self._load()
        if self.guesses_unit:
            declared_m = None
        unit_m = self.scale or declared_m or self._only_unit_m(mesh.extents, usual_unit_m)
        if not _is_within(unit_m * mesh.extents, _LONGEST_SIDE_M):
            cause = f"{self.key}_scale" if self.scale else "the unit that it declares"
            remedy = f"leave {self.key}_scale out" if self.scale and declared_m else None
            raise InputError(
                f"{self.key}: {self.path.name} comes out {size_text(unit_m * mesh.extents)} by "
                f"{cause}; {remedy or self._choices(mesh.extents)}"
            )
        mesh.apply_scale(unit_m)
        trimesh.repair.fix_inversion(mesh)
        return mesh.apply_translation((0, 0, -mesh.bounds[0, 2])), None if declared_m else unit_m

    def _load(self) -> tuple[Trimesh, float | None]:
        refuse_lfs_pointer(self.path)
        suffix = self.path.suffix.lower()
        options: dict[str, Any] = (
            {"tol_linear": _STEP_TOLERANCE_MM} if suffix in _STEP_SUFFIXES else {}
        )
        try:
            # With no files beside it, since a run keeps a copy of this one alone.
            alone = trimesh.util.wrap_as_stream(self.path.read_bytes())
            scene = trimesh.load_scene(alone, suffix[1:], skip_materials=True, **options)
            loaded = scene.to_mesh()
            mesh = Trimesh(loaded.vertices, loaded.faces)  # welds what normals and textures split
            mesh.apply_transform(TO_Z_UP[self.up_axis or _declared_up_axis(self.path)])
            declared_m = declared_unit_m(scene)
        except Exception as error:  # each format's reader fails in its own way
            raise InputError(
                f"{self.key}: cannot read {self.path} ({error}); save it as one STEP, STL, OBJ, "
                "3MF or GLB file"
            ) from None
        if not len(mesh.faces) or not mesh.extents.min() > 0:
            raise InputError(f"{self.key}: {self.path} holds no solid shape")
        return mesh, declared_m

    def _only_unit_m(self, extents: np.ndarray, usual_unit_m: float | None) -> float:
        if usual_unit_m and _is_within(usual_unit_m * extents, _LONGEST_SIDE_M):
            return usual_unit_m
        if self.guesses_unit:
            return 0.001 if extents.max() > _LONGEST_SIDE_M[1] else 1.0
        usual_m = [m for m in _USUAL_UNITS_M.values() if _is_within(m * extents, _LONGEST_SIDE_M)]
        rare_m = (m * extents for name, m in _UNITS_M.items() if name not in _USUAL_UNITS_M)
        if len(usual_m) == 1 and not any(map(_is_handy, rare_m)):
            return usual_m[0]
        raise InputError(
            f"{self.key}: {self.path.name} does not declare its unit; {self._choices(extents)}"
        )

    def _choices(self, extents: np.ndarray) -> str:
        choices = [
            f"{unit_m:g} ({name}) gives {size_text(unit_m * extents)}"
            for name, unit_m in _UNITS_M.items()
            if _is_within(unit_m * extents, _LONGEST_SIDE_M)
        ]
        if not choices:
            least_mm, most_mm = np.multiply(_LONGEST_SIDE_M, 1000)
            choices = [
                f"it is {extents.max():.4g} long, and must be {least_mm:g} to {most_mm:g} mm"
            ]
        return f"set {self.key}_scale to the metres in one of its units: {', '.join(choices)}"


def size_text(extents_m: np.ndarray) -> str:
    return " x ".join(f"{1000 * side_m:.4g}" for side_m in extents_m) + " mm"


def _is_within(extents_m: np.ndarray, range_m: tuple[float, float]) -> bool:
    return bool(range_m[0] <= extents_m.max() <= range_m[1])


def _is_handy(extents_m: np.ndarray) -> bool:
    is_slim = (np.sort(extents_m)[:2] < _HANDY_OTHER_SIDES_M).all()
    return bool(is_slim) and _is_within(extents_m, _HANDY_LONGEST_SIDE_M)


def _declared_up_axis(path: Path) -> str:
    if path.suffix.lower() == ".dae":
        parser = etree.XMLParser(resolve_entities=False, huge_tree=True)
        named = etree.fromstring(path.read_bytes(), parser).findtext("{*}asset/{*}up_axis")
        return (named or "Y_UP").strip()[0].lower()
    return "y" if path.suffix.lower() in GLTF_SUFFIXES else "z"
