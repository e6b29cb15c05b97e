"""The shipped tasks' objects as files to print, in the shapes and sizes of the simulator."""

from __future__ import annotations

import io
from dataclasses import dataclass
from math import pi, sqrt

import numpy as np
import trimesh
from PIL import Image, ImageDraw, ImageFont

from t2rd_core.settings.scene import Scene
from t2rd_sim.shapes.bowl import bowl
from t2rd_sim.shapes.graspable import graspable_of
from t2rd_sim.tasks import PegInBox, Reach
from t2rd_sim.tasks.insert import Insert
from t2rd_sim.tasks.pick import Pick

PAGE_MM = (210, 297)  # A4. The print also fits US Letter.
_PX_PER_MM, _MARGIN_MM, _RULER_MM = 10, 10, 100
_BOX_FLOOR_M = 0.002
_PEG_SECTIONS = 96


@dataclass(frozen=True)
class Prop:
    file_name: str
    content: bytes
    size_mm: list[float]  # along x, y and z
    colour: str  # as #rrggbb
    warning: str | None = None


def props_of(task: str, scene: Scene) -> list[Prop]:
    return {"reach": _reach, "peg": _peg, "insert": _insert, "pick": _pick}[task](scene)


def _reach(scene: Scene) -> list[Prop]:
    task = Reach(scene)
    width_mm, colour = round(1000 * task.goal_width_m, 2), _hex(task.goal_rgb)
    page_mm = np.maximum(PAGE_MM, (width_mm + 2 * _MARGIN_MM, width_mm + 8 * _MARGIN_MM))
    page = Image.new("RGB", [int(_PX_PER_MM * side) for side in page_mm], "white")
    draw, middle = ImageDraw.Draw(page), page.width / 2
    half, top = _PX_PER_MM * width_mm / 2, _PX_PER_MM * 5 * _MARGIN_MM
    draw.ellipse((middle - half, top, middle + half - 1, top + 2 * half - 1), colour)
    half = _PX_PER_MM * _RULER_MM / 2
    draw.line((middle - half, top * 0.7, middle + half - 1, top * 0.7), "black", 5)
    note = f"Print at 100%, so that this line is {_RULER_MM} mm long. Then cut out the disc."
    draw.text((middle, top / 2), note, "black", ImageFont.load_default(36), "mm")
    page.save(pdf := io.BytesIO(), "PDF", dpi=(25.4 * _PX_PER_MM,) * 2, title="T2RD", quality=95)
    warning = None
    if (page_mm > PAGE_MM).any():
        warning = "the disc needs a page of {:.0f} by {:.0f} mm, which exceeds A4".format(*page_mm)
    return [Prop("disc.pdf", pdf.getvalue(), [width_mm, width_mm, 0.0], colour, warning)]


def _peg(scene: Scene) -> list[Prop]:
    task = PegInBox(scene)
    length_m, rim_m = task.tool_length_m + task.GRIPPED_M, scene.box_height_m
    peg = trimesh.creation.cylinder(scene.peg_radius_m, length_m, sections=_PEG_SECTIONS)
    # The simulator's five slabs overlap. Revolving their profile in four steps gives one surface.
    outer_m, inner_m = task.goal_width_m / sqrt(2), scene.box_opening_m / sqrt(2)
    wall_m = [(outer_m, 0), (outer_m, rim_m), (inner_m, rim_m), (inner_m, _BOX_FLOOR_M)]
    box = trimesh.creation.revolve([(0, 0), *wall_m, (0, _BOX_FLOOR_M)], sections=4)
    box.apply_transform(trimesh.transformations.rotation_matrix(pi / 4, (0, 0, 1)))
    return [_stl("peg", peg, task.held_rgb), _stl("box", box, task.goal_rgb)]


def _insert(scene: Scene) -> list[Prop]:
    task = Insert(scene)
    return [
        _stl("part", task.mating.part.surface, task.held_rgb),
        _stl("fixture", task.mating.fixture.surface, task.goal_rgb),
    ]


def _pick(scene: Scene) -> list[Prop]:
    task = Pick(scene)
    _, _, rim_m = task.goal_keypoints_m["goal"]
    return [
        _stl("object", graspable_of(scene).solid.surface, task.held_rgb),
        _stl("bowl", bowl(scene.bowl_radius_m, rim_m).surface, task.goal_rgb),
    ]


def _stl(name: str, mesh_m: trimesh.Trimesh, rgb: tuple[float, ...]) -> Prop:
    """In millimetres, standing on z = 0."""
    mesh = trimesh.Trimesh(1000 * (mesh_m.vertices - (0, 0, mesh_m.bounds[0, 2])), mesh_m.faces)
    warning = None if mesh.is_volume else f"{name}.stl is not watertight; repair it in your slicer"
    content = trimesh.exchange.stl.export_stl(mesh)
    return Prop(f"{name}.stl", content, mesh.extents.round(2).tolist(), _hex(rgb), warning)


def _hex(rgb: tuple[float, ...]) -> str:
    return "#" + bytes(round(255 * share) for share in rgb).hex()
