"""Find and read the meshes that a URDF names, and thin them out as drawing 1 does."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast
from urllib.parse import unquote

import numpy as np
import trimesh
from trimesh import Trimesh

from t2rd_sim.descriptions.description import Colour, Shape, mean_colour, small_texture
from t2rd_sim.meshes import DRAWING

GLTF_SUFFIXES = (".glb", ".gltf")
_Y_UP_TO_Z_UP = np.array([(1.0, 0, 0, 0), (0, 0, -1, 0), (0, 1, 0, 0), (0, 0, 0, 1)])
_LEAST_FACES = 16
_FINEST_CELL_M, _SLACK = 0.004, 2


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


def read_mesh(path: Path, usual_rgb: Colour, drawing: int = DRAWING) -> list[Shape]:
    """As in RViz, a file's own colours come before the URDF's, and only glTF is turned upright."""
    try:
        scene = trimesh.load_scene(path)
        parts = [part for part in scene.dump() if isinstance(part, Trimesh) and len(part.faces)]
        to_metres = trimesh.units.unit_conversion(scene.units, "meters") if scene.units else 1.0
        shapes = [
            Shape(Trimesh(part.vertices * to_metres, part.faces), usual_rgb)
            if drawing > 1 and _is_blank(part.visual)
            else Shape(
                Trimesh(part.vertices * to_metres, part.faces),
                _colour(part.visual) or usual_rgb,
                *_texture(part),
            )
            for part in parts
        ]
    except Exception as error:  # each format's reader fails in its own way
        raise UnusableMesh(f"cannot read {path} ({error})") from None
    if not any(shape.mesh.area for shape in shapes):
        raise UnusableMesh(f"{path} holds no surface")
    is_y_up = drawing > 1 and path.suffix.lower() in GLTF_SUFFIXES
    return [shape.moved(_Y_UP_TO_Z_UP) for shape in shapes] if is_y_up else shapes


def _is_blank(visual: Any) -> bool:
    """trimesh makes up a grey texture for a mesh that has texture coordinates and no material."""
    return _picture(visual) == trimesh.visual.material.empty_material().image


def _picture(visual: Any) -> Any:
    material = getattr(visual, "material", None)
    return getattr(material, "image", None) or getattr(material, "baseColorTexture", None)


def _texture(part: Any) -> tuple[np.ndarray | None, np.ndarray | None]:
    if (picture := _picture(part.visual)) is None or part.visual.uv is None:
        return None, None
    return small_texture(picture), part.visual.uv[part.faces][..., :2] * (1, -1) + (0, 1)


def _colour(visual: Any) -> Colour | None:
    if visual.kind != "texture":
        return tuple(visual.main_color[:3] / 255) if visual.defined else None
    if (picture := _picture(visual)) is not None:
        return mean_colour(picture)
    return tuple(visual.material.main_color[:3] / 255)


def thinned(shapes: list[Shape], faces_per_m2: float) -> list[Shape]:
    """One mesh for each colour. It can lose a link, but policies were trained on what it gives."""
    by_colour = defaultdict(list)
    for shape in shapes:
        by_colour[tuple(np.round(shape.rgb, 2).tolist())].append(shape.mesh)
    kept = []
    for rgb, meshes in by_colour.items():
        mesh = cast(Trimesh, trimesh.util.concatenate(meshes))
        faces = max(_LEAST_FACES, round(mesh.area * faces_per_m2))
        if len(mesh.faces) > faces:
            mesh = _reduced(mesh, faces)
        if len(mesh.vertices) >= 4 and mesh.area > 1e-6:  # MuJoCo refuses less
            kept.append(Shape(mesh, rgb))
    return kept


def _reduced(mesh: Trimesh, faces: int) -> Trimesh:
    """Collapsing edges keeps the most of a shape, but stalls on, or tears, a mesh with seams."""
    if mesh.is_watertight:
        mesh = mesh.simplify_quadric_decimation(face_count=faces)
    fine, cell_m = mesh, _FINEST_CELL_M
    while len(mesh.faces) > _SLACK * faces:
        mesh, cell_m = _clustered(fine, cell_m), 1.3 * cell_m
    return mesh


def _clustered(mesh: Trimesh, cell_m: float) -> Trimesh:
    """All corners within one cell of a grid become one."""
    _, cells = trimesh.grouping.unique_rows(np.floor(mesh.vertices / cell_m).astype(int))
    sums = np.column_stack([np.bincount(cells, axis) for axis in mesh.vertices.T])
    faces = cells[mesh.faces]
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(1)]
    coarse = Trimesh(sums / np.bincount(cells)[:, None], faces, process=False)
    coarse.update_faces(coarse.unique_faces())
    coarse.remove_unreferenced_vertices()
    return coarse
