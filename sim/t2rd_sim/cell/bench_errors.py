"""How a bench is built, where that differs from what its user has told the controller."""

from __future__ import annotations

from dataclasses import dataclass

from t2rd_sim.gl import mujoco

OBJECT_BODY = "object"  # the free body that `object_scale` resizes


@dataclass(frozen=True)
class BenchErrors:
    table_m: float = 0.0  # how much higher the table is than stated
    tool_m: float = 0.0  # how much longer the tool is than stated
    object_scale: float = 1.0
    finger_gap_m: float = 0.0  # how much wider the fingers read than they are
    joint_zeros_rad: tuple[float, ...] = ()  # how much more each joint reads than it is turned
    sag_m: float = 0.0  # how far the tool hangs below its commands, at the start pose


def meshes_of(model: mujoco.MjModel, body: str) -> list[int]:
    is_mesh = model.geom_type == mujoco.mjtGeom.mjGEOM_MESH
    return model.geom_dataid[is_mesh & (model.geom_bodyid == model.body(body).id)].tolist()


def scale_body(model: mujoco.MjModel, body: str, factor: float) -> None:
    """Resize it about its origin, in place. Compiling the model again would need a new renderer."""
    index = model.body(body).id
    geoms = model.geom_bodyid == index
    for lengths_m in (model.geom_pos, model.geom_size, model.geom_rbound, model.geom_aabb):
        lengths_m[geoms] *= factor
    model.body_ipos[index] *= factor
    model.bvh_aabb[model.body_bvhadr[index] :][: model.body_bvhnum[index]] *= factor
    for mesh in meshes_of(model, body):
        model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]] *= factor
