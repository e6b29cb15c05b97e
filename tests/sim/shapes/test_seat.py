"""Fixtures as users have them. Sizes are in millimetres."""

import numpy as np
import pytest
import shapely
import trimesh
from scripted import blind_env, play
from shapely import box

from t2rd_core.errors import InputError
from t2rd_core.settings.scene import load_scene
from t2rd_sim.gl import mujoco
from t2rd_sim.shapes.mating import mating_of
from t2rd_sim.shapes.solid import Solid


def disc(width, x=0, y=0):
    return shapely.Point(x, y).buffer(width / 2, quad_segs=8)


def stack(*layers):
    """Each layer is an outline and its top."""
    lows = [0, *(top for _, top in layers)]
    return trimesh.util.concatenate(
        Solid.prism(piece, top - low).surface.apply_translation((0, 0, low))
        for (outline, top), low in zip(layers, lows, strict=False)
        for piece in shapely.get_parts(outline)
    )


PLATE, PIN, BAR = box(-45, -30, 45, 30), stack((disc(10), 60)), stack((box(-10, -7, 10, 7), 60))
HOLED, BOLTS = PLATE - box(-13, -10, 13, 10), disc(17, -32) | disc(17, 32)
BLADES = box(-4, -9.5, 4, -6.5) | box(-4, 6.5, 4, 9.5)
PLUG = stack((BLADES, 20), (box(-10, -15, 10, 15), 45))
SLOTTED = PLATE - BLADES.buffer(2, join_style="mitre")
BUSH = stack((disc(30) - disc(14), 30))
CASES = {
    "blind": (PIN, stack((PLATE - BOLTS, 15), (PLATE - BOLTS - disc(14), 30))),
    "dowel": (BAR, stack((HOLED, 25), (disc(8, 38, 23), 33))),
    "fence": (BAR, stack((HOLED, 25), (box(-22, -30, -18, 30), 55))),
    "plug": (PLUG, stack((SLOTTED, 25))),
    "recess": (PLUG, stack((SLOTTED, 25), (PLATE - disc(44), 32))),
    "post": (BUSH, stack((PLATE, 8), (disc(10), 28))),
    "posts": (BUSH, stack((PLATE, 8), (disc(6, -35) | disc(10) | disc(10, 35), 28))),
    "counterbore": (PIN, stack((PLATE - disc(14), 20), (PLATE - disc(24), 30))),
    "pointed": (
        trimesh.creation.revolve([(0, 0), (5, 10), (5, 60), (0, 60)]),
        stack((PLATE - disc(5, 30) - disc(14), 30)),
    ),
}


def scene_of(folder, part, fixture):
    scene = {"part_mesh": folder / "part.stl", "fixture_mesh": folder / "fixture.stl"}
    part.copy().apply_translation((70, -20, 5)).export(scene["part_mesh"])
    fixture.export(scene["fixture_mesh"])
    return {key: str(path) for key, path in scene.items()}


@pytest.mark.parametrize(
    ("case", "clearance", "rim", "depth", "symmetry"),
    [
        ("blind", 2, 30, 12.6, 0),
        ("dowel", 3, 25, 24, 2),
        ("fence", 3, 25, 24, 2),
        ("plug", 2, 25, 16.2, 2),
        ("recess", 2, 25, 16.2, 2),
        ("post", 2, 28, 10.8, 0),
        ("posts", 2, 28, 10.8, 0),
        ("counterbore", 2, 20, 18.3, 0),
        ("pointed", 2, 30, 24, 0),
    ],
)
def test_the_part_sits_in_the_tightest_place(tmp_path, case, clearance, rim, depth, symmetry):
    mating = mating_of(load_scene(scene_of(tmp_path, *CASES[case])))
    found_m = (mating.clearance_m, mating.rim_m, mating.depth_m)
    assert 1000 * np.array(found_m) == pytest.approx((clearance, rim, depth), abs=0.06)
    assert mating.fixture.surface.bounds.mean(0)[:2] == pytest.approx((0, 0), abs=5e-5)
    assert mating.symmetry == symmetry


@pytest.mark.parametrize("case", ["fence", "plug", "post"])
def test_the_contacts_keep_the_clearance_and_the_script_touches_nothing(tmp_path, case):
    with blind_env("insert", scene=scene_of(tmp_path, *CASES[case])) as env:
        cell, mating = env.cell, env.cell.task.mating
        cell.reset(np.array([0.55, 0.0, mating.rim_m - 0.8 * mating.depth_m]), np.zeros(2))
        for way in np.array([(1, 0), (-1, 0), (0, 1), (0, -1)]):
            for beyond_m in (-0.0002, 0.0002):
                aside_m = way * (mating.clearance_m + beyond_m)
                cell.place_goal(cell.data.body("part").xpos[:2] + aside_m)
                mujoco.mj_forward(cell.model, cell.data)
                assert (cell.data.ncon > 0) == (beyond_m > 0)
        assert play(env, 0) == (True, 0.0)


def test_a_small_bush_beside_its_post_is_not_seated(tmp_path):
    bush, base = stack((disc(7) - disc(4), 30)), stack((PLATE, 8), (disc(3), 28))
    mating = mating_of(load_scene(scene_of(tmp_path, bush, base) | {"part_mesh_scale": 0.001}))
    assert mating.clearance_m < mating.seat_radius_m < (0.007 + 0.003) / 2


def test_a_crank_must_be_turned_to_its_post(tmp_path):
    crank = stack((box(-12, -12, 30, 12) - disc(14), 30))
    mating = mating_of(load_scene(scene_of(tmp_path, crank, CASES["post"][1])))
    assert mating.symmetry == 1 and mating.clearance_m == pytest.approx(0.002, abs=5e-5)


@pytest.mark.parametrize(
    ("part", "fixture", "message"),
    [
        (BAR, stack((HOLED, 25), (box(-45, 14, 45, 18), 75)), "in the way .* of the fingers"),
        (PLUG, stack((SLOTTED, 25), (PLATE - disc(44), 55)), "in the way"),
        (BAR, stack((PLATE - box(-10, -7, 10, 7), 25)), "no clearance"),
        (BAR, stack((PLATE - box(-8, -11, 8, 11), 25)), "quarter turn"),
        (PLUG, stack((PLATE - box(-6, 19, 6, 27), 25)), "no opening"),
    ],
)
def test_a_fixture_that_cannot_take_the_part_says_why(tmp_path, part, fixture, message):
    with pytest.raises(InputError, match=message):
        mating_of(load_scene(scene_of(tmp_path, part, fixture)))
