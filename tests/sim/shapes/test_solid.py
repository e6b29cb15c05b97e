import numpy as np
import pytest
import trimesh

from t2rd_sim.gl import mujoco
from t2rd_sim.shapes.solid import Solid


@pytest.mark.parametrize("missing_faces", [0, 100])
def test_a_dense_mesh_is_drawn_with_fewer_faces_and_keeps_its_size(missing_faces):
    ball = trimesh.creation.icosphere(4, 0.02)
    mesh = trimesh.Trimesh(ball.vertices, ball.faces[missing_faces:])
    spec = mujoco.MjSpec()
    spec.add_material(name="plain")
    Solid(mesh, hulls_m=[]).add_to(spec, spec.worldbody, "ball", "plain")
    model = spec.compile()
    assert 1400 < model.nmeshface <= 1500 < len(mesh.faces)
    drawn = trimesh.Trimesh(model.mesh_vert, model.mesh_face)
    assert drawn.is_watertight == mesh.is_watertight
    assert drawn.area == pytest.approx(mesh.area, rel=0.01)
    assert np.ptp(model.mesh_vert, axis=0) == pytest.approx([0.04] * 3, abs=5e-4)
