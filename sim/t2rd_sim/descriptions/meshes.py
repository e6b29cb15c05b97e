"""Find and read the meshes that a URDF names."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import trimesh
from trimesh import Trimesh

from t2rd_core.errors import InputError
from t2rd_core.files import refuse_lfs_pointer
from t2rd_sim.descriptions.description import Colour, Shape, mean_colour, small_texture

GLTF_SUFFIXES = (".glb", ".gltf")
TO_Z_UP = {  # by the axis that is up in the file
    "x": np.array([(0.0, -1, 0, 0), (0, 0, -1, 0), (1, 0, 0, 0), (0, 0, 0, 1)]),
    "y": np.array([(1.0, 0, 0, 0), (0, 0, -1, 0), (0, 1, 0, 0), (0, 0, 0, 1)]),
    "z": np.eye(4),
}


class UnusableMesh(Exception):
    """The arm can still be simulated, with another shape in this one's place."""


def find_mesh(name: str, urdf: Path) -> Path:
    """Descriptions get copied about, so any folder above the URDF may be the package's."""
    scheme, _, rest = unquote(name.strip()).replace("\\", "/").rpartition("://")
    folders = list(urdf.absolute().parents)
    if scheme in ("package", "model"):
        places = [folder / rest for folder in (*folders, *_ros_folders())]
    else:
        places = [urdf.parent / rest]
    parts = Path(rest).parts
    # Then ever shorter ends of the name, for a package that was renamed or is no longer installed.
    places += [f.joinpath(*parts[n:]) for n in range(1, len(parts)) for f in folders[:3]]
    if found := next((place for place in places if place.is_file()), None):
        return found
    hint = " (source its workspace, or put its package beside the URDF)" * (scheme == "package")
    raise UnusableMesh(f"cannot find {name}{hint}")


def _ros_folders() -> Iterator[Path]:
    for variable, below in (("AMENT_PREFIX_PATH", "share"), ("ROS_PACKAGE_PATH", "")):
        prefixes = os.environ.get(variable, "").split(os.pathsep)
        yield from (Path(prefix, below) for prefix in prefixes if prefix)


def read_mesh(path: Path, usual_rgb: Colour) -> list[Shape]:
    """As in RViz, a file's own colours come before the URDF's, and only glTF is turned upright."""
    try:
        refuse_lfs_pointer(path)
        scene = trimesh.load_scene(path)
        parts = [part for part in scene.dump() if isinstance(part, Trimesh) and len(part.faces)]
        to_metres = declared_unit_m(scene) or 1.0
        shapes = [
            _painted(Trimesh(part.vertices * to_metres, part.faces), part.visual, usual_rgb)
            for part in parts
        ]
    except InputError as error:
        raise UnusableMesh(error) from None
    except Exception as error:  # each format's reader fails in its own way
        raise UnusableMesh(f"cannot read {path} ({error})") from None
    if not any(shape.mesh.area for shape in shapes):
        raise UnusableMesh(f"{path} holds no surface")
    is_y_up = path.suffix.lower() in GLTF_SUFFIXES
    return [shape.moved(TO_Z_UP["y"]) for shape in shapes] if is_y_up else shapes


def declared_unit_m(scene: trimesh.Scene) -> float | None:
    return trimesh.units.unit_conversion(scene.units, "meters") if scene.units else None


def _painted(mesh: Trimesh, visual: Any, usual_rgb: Colour) -> Shape:
    if visual.kind != "texture":
        return Shape(mesh, tuple(visual.main_color[:3] / 255) if visual.defined else usual_rgb)
    material = visual.material
    image = getattr(material, "image", None) or getattr(material, "baseColorTexture", None)
    if image is None:
        return Shape(mesh, tuple(material.main_color[:3] / 255))
    # trimesh makes up a grey texture for a mesh that has texture coordinates and no material.
    if image == trimesh.visual.material.empty_material().image:
        return Shape(mesh, usual_rgb)
    if visual.uv is None:
        return Shape(mesh, mean_colour(image))
    uv = visual.uv[visual.mesh.faces][..., :2] * (1, -1) + (0, 1)
    return Shape(mesh, mean_colour(image), small_texture(image), uv)
