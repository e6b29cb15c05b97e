"""Read an MJCF by way of MuJoCo's compiler. Sites, like bodies, can serve as frames."""

from __future__ import annotations

from collections import defaultdict
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from trimesh import Trimesh
from trimesh.transformations import quaternion_matrix, translation_matrix

from t2rd_core.errors import InputError
from t2rd_sim.gl import mujoco
from t2rd_sim.own_arm.description import Description, Joint, Link, Shape

_JOINT_KINDS = ("free", "ball", "prismatic", "revolute")  # in the order of mjtJoint
_SHOWN_GROUPS = 3  # MuJoCo's viewer hides the others, where collision shapes are kept


def read_mjcf(path: Path) -> Description:
    try:
        spec = mujoco.MjSpec.from_file(str(path))
        notices = _drop_missing_meshes(spec, path)
        model = spec.compile()
    except ValueError as error:
        raise InputError(f"MuJoCo cannot load {path}: {' '.join(str(error).split())}") from None
    names = [model.body(index).name or f"body {index}" for index in range(model.nbody)]
    links = {names[0]: Link(None, np.eye(4))}
    for index, name in enumerate(names[1:], start=1):
        links |= _links_of(model, model.body(index), name, names[model.body_parentid[index]])
    for site in map(model.site, range(model.nsite)):
        if site.name and site.name not in links:
            links[site.name] = Link(names[site.bodyid[0]], _pose(site))
    return Description(spec.modelname, links, names[0], lambda: (_shapes(model, names), notices))


def _drop_missing_meshes(spec: Any, path: Path) -> list[str]:
    folder = path.parent / spec.meshdir
    missing = [mesh for mesh in spec.meshes if mesh.file and not (folder / mesh.file).is_file()]
    notices = [f"cannot find {folder / mesh.file}; leaving it out." for mesh in missing]
    names = {mesh.name or Path(mesh.file).stem for mesh in missing}
    for element in [*(geom for geom in spec.geoms if geom.meshname in names), *missing]:
        spec.delete(element)
    spec.compiler.boundmass = spec.compiler.boundinertia = 1e-4  # a body may have lost its mass
    return notices


def _links_of(model: Any, body: Any, name: str, parent: str) -> dict[str, Link]:
    """A body may have several joints, each away from its origin; each gets a link of its own."""
    links, placement = {}, _pose(body)
    for joint in map(model.joint, range(body.jntadr[0], body.jntadr[0] + body.jntnum[0])):
        kind, zero = _JOINT_KINDS[joint.type[0]], joint.qpos0[0]
        lower, upper = joint.range if joint.limited[0] else (-inf, inf)
        own = Joint(joint.name or f"joint{joint.id}", kind, joint.axis.copy(), lower, upper)
        # The file shows the body with the joint at `ref`, which need not be zero.
        to_zero = (
            trimesh.transformations.rotation_matrix(-zero, own.axis)
            if kind == "revolute"
            else translation_matrix(-zero * own.axis * (kind == "prismatic"))
        )
        links[f"{name} at {own.name}"] = Link(
            parent, placement @ translation_matrix(joint.pos) @ to_zero, own
        )
        parent, placement = f"{name} at {own.name}", translation_matrix(-joint.pos)
    return links | {name: Link(parent, placement)}


def _shapes(model: Any, names: list[str]) -> dict[str, list[Shape]]:
    """Without the world's own, since the cell has its floor and table."""
    shown: dict[str, list[Shape]] = defaultdict(list)
    hidden: dict[str, list[Shape]] = defaultdict(list)
    for geom in map(model.geom, range(model.ngeom)):
        if geom.bodyid[0] and (mesh := _mesh(model, geom)):
            rgba = model.mat_rgba[geom.matid[0]] if geom.matid[0] >= 0 else geom.rgba
            group = shown if geom.group[0] < _SHOWN_GROUPS and rgba[3] else hidden
            shape = Shape(mesh.apply_transform(_pose(geom)), tuple(rgba[:3].tolist()))
            group[names[geom.bodyid[0]]].append(shape)
    return dict(hidden | shown)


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


def _pose(element: Any) -> np.ndarray:
    return translation_matrix(element.pos) @ quaternion_matrix(element.quat)
