"""What a compiled MJCF's bodies look like."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np
import trimesh
from PIL import Image
from trimesh import Trimesh
from trimesh.transformations import quaternion_matrix, translation_matrix

from t2rd_sim.descriptions.description import Shape, mean_colour, small_texture
from t2rd_sim.gl import mujoco

_SHOWN_GROUPS = 3  # MuJoCo's viewer hides the others, where collision shapes are kept
_UNSET_RGBA = (0.5, 0.5, 0.5, 1.0)


def read_shapes(model: Any, names: list[str]) -> dict[str, list[Shape]]:
    """Without the world's own, since the cell has its floor and table."""
    shown: dict[str, list[Shape]] = defaultdict(list)
    hidden: dict[str, list[Shape]] = defaultdict(list)
    images = {m: _image(model, m) for m in set(model.geom_matid) if m >= 0}
    for geom in map(model.geom, range(model.ngeom)):
        if geom.bodyid[0] and (mesh := _mesh(model, geom)):
            # As in MuJoCo, a geom's own colour comes before its material's.
            is_own = geom.matid[0] < 0 or tuple(geom.rgba) != _UNSET_RGBA
            rgba = geom.rgba if is_own else model.mat_rgba[geom.matid[0]]
            group = shown if geom.group[0] < _SHOWN_GROUPS and rgba[3] else hidden
            shape = _painted(mesh, rgba[:3], images.get(geom.matid[0]), _uv(model, geom))
            group[names[geom.bodyid[0]]].append(shape.moved(pose_of(geom)))
    return dict(hidden | shown)


def _painted(
    mesh: Trimesh, rgb: np.ndarray, image: np.ndarray | None, uv: np.ndarray | None
) -> Shape:
    """A texture is tinted by the colour. Without texture coordinates, its mean is drawn."""
    if image is None:
        return Shape(mesh, tuple(rgb.tolist()))
    texture = (image * rgb.clip(0, 1)).astype(np.uint8)
    return Shape(mesh, mean_colour(Image.fromarray(texture)), None if uv is None else texture, uv)


def _image(model: Any, material: int) -> np.ndarray | None:
    roles = mujoco.mjtTextureRole
    index = max(model.mat_texid[material, [int(roles.mjTEXROLE_RGB), int(roles.mjTEXROLE_RGBA)]])
    if index < 0:
        return None
    shape = (model.tex_height[index], model.tex_width[index], model.tex_nchannel[index])
    pixels = model.tex_data[model.tex_adr[index] :][: np.prod(shape)].reshape(shape)
    return small_texture(Image.fromarray(pixels[..., :3] if shape[2] >= 3 else pixels[..., 0]))


def _uv(model: Any, geom: Any) -> np.ndarray | None:
    mesh = geom.dataid[0]
    if geom.type[0] != int(mujoco.mjtGeom.mjGEOM_MESH) or model.mesh_texcoordadr[mesh] < 0:
        return None
    corners = model.mesh_facetexcoord[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
    return model.mesh_texcoord[model.mesh_texcoordadr[mesh] + corners]


def _mesh(model: Any, geom: Any) -> Trimesh | None:
    kind, size = mujoco.mjtGeom(geom.type[0]).name.removeprefix("mjGEOM_").lower(), geom.size
    if kind == "mesh":
        mesh = model.mesh(geom.dataid[0])
        vertices = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
        faces = model.mesh_face[mesh.faceadr[0] :][: model.mesh_facenum[mesh.id]]
        return Trimesh(vertices.copy(), faces.copy())
    if kind == "box":
        return trimesh.creation.box(2 * size)
    if kind == "cylinder":
        return trimesh.creation.cylinder(size[0], 2 * size[1], 16)
    if kind == "capsule":
        return trimesh.creation.capsule(2 * size[1], size[0], (8, 8))
    if kind in ("sphere", "ellipsoid"):
        return trimesh.creation.icosphere(1).apply_scale(size[0] if kind == "sphere" else size)
    return None


def pose_of(element: Any) -> np.ndarray:
    return translation_matrix(element.pos) @ quaternion_matrix(element.quat)
