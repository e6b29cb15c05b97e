"""Read an MJCF by way of MuJoCo's compiler. Sites, like bodies, can serve as frames."""

from __future__ import annotations

from collections import defaultdict
from copy import copy
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from PIL import Image
from trimesh import Trimesh
from trimesh.transformations import quaternion_matrix, translation_matrix

from t2rd_core.errors import InputError
from t2rd_sim.gl import mujoco
from t2rd_sim.own_arm.description import Description, Joint, Link, Shape, small_texture

_JOINT_KINDS = ("free", "ball", "prismatic", "revolute")  # in the order of mjtJoint
_SHOWN_GROUPS = 3  # MuJoCo's viewer hides the others, where collision shapes are kept
_PINNED_KG, _SETTLING_STEPS = 1e6, 600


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
    follow = partial(_follow, model) if model.neq else dict
    return Description(
        spec.modelname, links, names[0], lambda: (_shapes(model, names), notices), follow
    )


def _joint_name(joint: Any) -> str:
    return joint.name or f"joint{joint.id}"


def _follow(model: Any, positions: dict[str, float]) -> dict[str, float]:
    """A linkage is held by equalities, springs and limits together, so it is simulated."""
    model, off = copy(model), mujoco.mjtDisableBit
    for effect in (off.mjDSBL_CONTACT, off.mjDSBL_GRAVITY, off.mjDSBL_ACTUATION):
        model.opt.disableflags |= int(effect)
    joints = {_joint_name(joint): joint for joint in map(model.joint, range(model.njnt))}
    places, dofs = (
        [getattr(joints[name], address)[0] for name in positions]
        for address in ("qposadr", "dofadr")
    )
    model.dof_armature[dofs] = _PINNED_KG
    # What carries a pinned joint would otherwise recoil.
    carriers = {dof for pinned in dofs for dof in _dofs_above(model, pinned)}
    model.dof_armature[list(carriers)] = _PINNED_KG
    data, wished = mujoco.MjData(model), np.array(list(positions.values()))
    for step in range(_SETTLING_STEPS):
        share = min(1.0, 2 * step / _SETTLING_STEPS)
        data.qpos[places] = share * wished + (1 - share) * model.qpos0[places]
        data.qvel *= 0.9
        mujoco.mj_step(model, data)
    return {name: float(data.qpos[joint.qposadr[0]]) for name, joint in joints.items()} | positions


def _dofs_above(model: Any, dof: int) -> list[int]:
    parent = model.dof_parentid[dof]
    return [] if parent < 0 else [parent, *_dofs_above(model, parent)]


def _is_driven(model: Any, joint: Any) -> bool:
    """By an actuator, directly or through a fixed tendon. A file may have no actuators at all."""
    kinds, targets = model.actuator_trntype, model.actuator_trnid[:, 0]
    driven = list(targets[kinds == int(mujoco.mjtTrn.mjTRN_JOINT)])
    for tendon in targets[kinds == int(mujoco.mjtTrn.mjTRN_TENDON)]:
        wraps = slice(model.tendon_adr[tendon], model.tendon_adr[tendon] + model.tendon_num[tendon])
        is_joint = model.wrap_type[wraps] == int(mujoco.mjtWrap.mjWRAP_JOINT)
        driven += list(model.wrap_objid[wraps][is_joint])
    return joint.id in driven or not model.nu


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
        driven, slides = _is_driven(model, joint), kind == "prismatic"
        own = Joint(_joint_name(joint), kind, joint.axis.copy(), lower, upper, 0.0, driven, slides)
        # The file shows the body with the joint at `ref`, which need not be zero.
        to_zero = own.motion(-zero if kind in ("revolute", "prismatic") else 0.0)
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
            shape = Shape(mesh, tuple(rgba[:3].tolist()), *_texture(model, geom))
            group[names[geom.bodyid[0]]].append(shape.moved(_pose(geom)))
    return dict(hidden | shown)


def _texture(model: Any, geom: Any) -> tuple[np.ndarray | None, np.ndarray | None]:
    material, mesh = geom.matid[0], geom.dataid[0]
    index = model.mat_texid[material, mujoco.mjtTextureRole.mjTEXROLE_RGB] if material >= 0 else -1
    if index < 0 or mesh < 0 or model.mesh_texcoordadr[mesh] < 0 or model.tex_nchannel[index] < 3:
        return None, None
    shape = (model.tex_height[index], model.tex_width[index], model.tex_nchannel[index])
    pixels = model.tex_data[model.tex_adr[index] :][: np.prod(shape)].reshape(shape)
    texture = small_texture(Image.fromarray(pixels)) * model.mat_rgba[material, :3]
    corners = model.mesh_facetexcoord[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
    return texture.astype(np.uint8), model.mesh_texcoord[model.mesh_texcoordadr[mesh] + corners]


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
