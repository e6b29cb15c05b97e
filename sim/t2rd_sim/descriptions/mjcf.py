"""Read an MJCF by way of MuJoCo's compiler. Sites, like bodies, can serve as frames."""

from __future__ import annotations

from copy import copy
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
from trimesh.transformations import translation_matrix

from t2rd_core.errors import InputError
from t2rd_core.geometry.links import Joint, Link, check_tree
from t2rd_sim.descriptions.description import Description
from t2rd_sim.descriptions.mjcf_model import compile_mjcf
from t2rd_sim.descriptions.mjcf_shapes import pose_of, read_shapes
from t2rd_sim.gl import mujoco

_JOINT_KINDS = ("free", "ball", "prismatic", "revolute")  # in the order of mjtJoint
_PINNED_KG, _SETTLING_STEPS = 1e6, 600


def read_mjcf(path: Path) -> Description:
    try:
        name, model, lost = compile_mjcf(path)
        names, links = _read_links(model)
    except ValueError as error:
        raise InputError(f"cannot load the MJCF {path}: {' '.join(str(error).split())}") from None
    follow = partial(_follow, model) if model.neq else dict
    return Description(name, links, names[0], lambda: (read_shapes(model, names), lost), follow)


def _read_links(model: Any) -> tuple[list[str], dict[str, Link]]:
    """Also gives the bodies' names."""
    names = [model.body(index).name or f"body {index}" for index in range(model.nbody)]
    links = {names[0]: Link(None, np.eye(4))}
    for index, name in enumerate(names[1:], start=1):
        links |= _links_of(model, model.body(index), name, names[model.body_parentid[index]])
    for site in map(model.site, range(model.nsite)):
        if site.name and site.name not in links:
            links[site.name] = Link(names[site.bodyid[0]], pose_of(site))
    check_tree(links)
    return names, links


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
    data, targets = mujoco.MjData(model), np.array(list(positions.values()))
    for step in range(_SETTLING_STEPS):
        share = min(1.0, 2 * step / _SETTLING_STEPS)
        data.qpos[places] = share * targets + (1 - share) * model.qpos0[places]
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


def _links_of(model: Any, body: Any, name: str, parent: str) -> dict[str, Link]:
    """A body may have several joints, each away from its origin; each gets a link of its own."""
    links, placement = {}, pose_of(body)
    for joint in map(model.joint, range(body.jntadr[0], body.jntadr[0] + body.jntnum[0])):
        kind, zero = _JOINT_KINDS[joint.type[0]], joint.qpos0[0]
        lower, upper = joint.range.tolist() if joint.limited[0] else (-inf, inf)
        driven, slides = _is_driven(model, joint), kind == "prismatic"
        own = Joint(_joint_name(joint), kind, joint.axis.copy(), lower, upper, 0.0, driven, slides)
        # The file shows the body with the joint at `ref`, which need not be zero.
        to_zero = own.motion(-zero if kind in ("revolute", "prismatic") else 0.0)
        links[f"{name} at {own.name}"] = Link(
            parent, placement @ translation_matrix(joint.pos) @ to_zero, own
        )
        parent, placement = f"{name} at {own.name}", translation_matrix(-joint.pos)
    return links | {name: Link(parent, placement)}
