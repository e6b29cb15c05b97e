import numpy as np
import pytest
import trimesh
from own_arms import BLUE

from t2rd_sim.descriptions.description import Shape
from t2rd_sim.meshes.face_budget import FINGER_WEIGHT, Piece, decimated_parts


def area_m2(parts, link):
    return sum(trimesh.Trimesh(p.vertices_m, p.faces).area for p in parts if p.link == link)


def test_decimation_keeps_every_link_its_colours_and_a_thin_finger():
    capsule = trimesh.creation.capsule(0.4, 0.04, (48, 48))
    sleeve = trimesh.creation.annulus(0.04, 0.0405, 0.05, 200)
    pad = trimesh.creation.box((0.02, 0.003, 0.04)).subdivide().subdivide().subdivide()
    cabinet = trimesh.creation.icosphere(4, 0.5)
    pieces = [
        Piece(0, [Shape(cabinet, (1, 1, 1))]),
        Piece(1, [Shape(capsule, (1, 1, 1)), Shape(sleeve, BLUE)]),
        Piece(2, [Shape(pad, BLUE)], FINGER_WEIGHT),
    ]
    parts = decimated_parts(pieces, 1000)
    assert 900 < sum(len(part.faces) for part in parts) <= 1000
    assert [(part.link, part.rgb) for part in parts][1:3] == [(1, (1, 1, 1)), (1, BLUE)]
    for link, _, _ in pieces:
        whole_m2 = sum(shape.mesh.area for shape in pieces[link].shapes)
        assert area_m2(parts, link) == pytest.approx(whole_m2, rel=0.1)
    assert np.ptp(parts[3].vertices_m, axis=0) == pytest.approx(pad.extents, abs=2e-4)
    # Normals are smooth on the ball, and stay flat up to the pad's edges.
    assert ((parts[0].normals * parts[0].vertices_m).sum(1) > 0.48).all()
    assert np.quantile(np.abs(parts[3].normals).max(1), 0.2) > 0.99
