"""What training needs of a URDF beyond its links and joints: mimics, shapes and colours."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image

from t2rd_core.errors import InputError
from t2rd_core.files import refuse_lfs_pointer
from t2rd_core.geometry.urdf import Element, numbers_of, origin_of, part_of, read_links, text_of
from t2rd_sim.descriptions.description import PLAIN_RGB, Colour, Description, Shape, mean_colour
from t2rd_sim.descriptions.meshes import GLTF_SUFFIXES, UnusableMesh, find_mesh, read_mesh

_Mimics = dict[str, tuple[str, float, float]]  # each one's leader, multiplier and offset
_Palette = Callable[[Element | None], Colour]  # of a <material>
_GLTF_NOTICE = (
    "glTF meshes are taken to be y up, as the format says. If the links lie on their side, turn "
    'each visual by rpy="-1.5708 0 0".'
)


def read_urdf(robot: Element, path: Path) -> Description:
    try:
        links, mimics = read_links(robot), _read_mimics(robot)
        palette, notices = _read_palette(robot, path)
    except ValueError as error:
        raise InputError(f"{path} is not a valid URDF ({error}); try `check_urdf` on it") from None
    (base,) = (name for name, link in links.items() if link.parent is None)
    mounted = [name for name, link in links.items() if link.parent == base and not link.joint]
    if base == "world" and len(mounted) == 1:
        base = mounted[0]
    files = [mesh.get("filename", "") for mesh in robot.findall("link/visual/geometry/mesh")]
    if any(file.lower().endswith(GLTF_SUFFIXES) for file in files):
        notices.append(_GLTF_NOTICE)
    name = robot.get("name") or path.stem
    shapes = partial(_read_shapes, robot, palette, path)
    leaders = {joint: leader for joint, (leader, *_) in mimics.items()}
    return Description(name, links, base, shapes, partial(_follow, mimics), tuple(notices), leaders)


def _read_mimics(robot: Element) -> _Mimics:
    return {
        joint.get("name"): (
            text_of(mimic, "joint"),
            numbers_of(mimic, "multiplier", 1, "1").item(),
            numbers_of(mimic, "offset", 1, "0").item(),
        )
        for joint in robot.findall("joint")
        if (mimic := joint.find("mimic")) is not None
    }


def _follow(mimics: _Mimics, positions: dict[str, float]) -> dict[str, float]:
    for _ in mimics:  # a leader may itself follow another
        positions = positions | {
            name: factor * positions.get(leader, 0.0) + offset
            for name, (leader, factor, offset) in mimics.items()
        }
    return positions


def _read_palette(robot: Element, path: Path) -> tuple[_Palette, list[str]]:
    """Also gives notices. Exporters leave names empty or repeat them, so an own colour counts."""
    notices = []

    @cache
    def texture_rgb(file: str) -> Colour | None:
        try:
            refuse_lfs_pointer(found := find_mesh(file, path))
            with Image.open(found) as image:
                return mean_colour(image)
        except (
            UnusableMesh,
            InputError,
            OSError,
            ValueError,
            Image.DecompressionBombError,
        ) as error:
            notices.append(f"A texture is left out: {error}.")
            return None

    def own_rgb(material: Element) -> Colour | None:
        texture, colour = material.find("texture"), material.find("color")
        file = None if texture is None else texture.get("filename")
        if file and (mean := texture_rgb(file)):
            return mean
        if colour is None:
            return None
        try:
            rgb = numbers_of(colour, "rgba", (3, 4))[:3]
        except ValueError as error:
            raise ValueError(f"the material {material.get('name', '')!r}: {error}") from None
        return tuple(rgb / 255 if rgb.max() >= 2 else rgb)

    # Of two materials with one name, the first counts.
    ranked = [*robot.findall("material"), *robot.findall("link/visual/material")][::-1]
    own = {material: own_rgb(material) for material in ranked}
    named = {m.get("name"): rgb for m, rgb in own.items() if rgb and m.get("name")}

    def palette(material: Element | None) -> Colour:
        if material is None:
            return PLAIN_RGB
        return own[material] or named.get(material.get("name"), PLAIN_RGB)

    return palette, notices


def _read_shapes(
    robot: Element, palette: _Palette, path: Path
) -> tuple[dict[str, list[Shape]], list[str]]:
    shapes, notices = {}, []
    for link in robot.findall("link"):
        name, visuals = link.get("name"), link.findall("visual")
        painted = [(visual, palette(visual.find("material"))) for visual in visuals]
        shapes[name], problem = _shapes_of(painted, path)
        if problem or not visuals:
            rgb = palette(link.find("visual/material"))
            painted = [(collision, rgb) for collision in link.findall("collision")]
            solids, second_problem = _shapes_of(painted, path)
            shapes[name] = solids or shapes[name]
            if problem or second_problem:
                instead = "drawing its collision shape" if solids else "leaving that shape out"
                notices.append(f"{name}: {problem or second_problem}; {instead}.")
    return shapes, notices


def _shapes_of(painted: list[tuple[Element, Colour]], path: Path) -> tuple[list[Shape], str | None]:
    """Those that can be drawn, and what is wrong with one that cannot."""
    shapes, problem = [], None
    for element, rgb in painted:
        try:
            geometry = part_of(part_of(element, "geometry"), "*")
            parts, origin = _geometry(geometry, rgb, path), origin_of(element)
        except (UnusableMesh, ValueError, OSError) as error:
            problem = str(error)
        else:
            shapes += [part.moved(origin) for part in parts if part.mesh.area]
    return shapes, problem


def _geometry(element: Element, rgb: Colour, path: Path) -> list[Shape]:
    if element.tag == "mesh":
        scale = numbers_of(element, "scale", (1, 3), "1")
        parts = read_mesh(find_mesh(text_of(element, "filename"), path), rgb)
        return [part.moved(np.diag([*scale * np.ones(3), 1])) for part in parts]
    if element.tag == "box":
        return [Shape(trimesh.creation.box(numbers_of(element, "size", 3)), rgb)]
    if element.tag not in ("sphere", "cylinder", "capsule"):
        raise ValueError(f"its shape, {element.tag}, is unknown")
    radius_m = numbers_of(element, "radius", 1).item()
    if element.tag == "sphere":
        return [Shape(trimesh.creation.icosphere(1, radius_m), rgb)]
    length_m = numbers_of(element, "length", 1).item()
    if not radius_m * length_m:
        return []
    return [Shape(trimesh.creation.cylinder(radius_m, length_m, 16), rgb)]
