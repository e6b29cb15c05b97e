"""`t2rd props` writes the simulator's objects at their true size."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image

from t2rd_cli.main import main
from t2rd_sim.factory import make_cell
from t2rd_sim.gl import mujoco


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def solid(name):
    mesh = trimesh.load_mesh(f"props/{name}.stl")
    assert mesh.is_volume and mesh.body_count == 1 and mesh.bounds[0, 2] == 0
    return mesh


def disc_on_paper_mm():
    """The width of the page and of the disc, and the disc's colour."""
    pdf = Path("props/disc.pdf").read_bytes()
    page_mm = float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", pdf)[1]) * 25.4 / 72
    pixels = np.array(Image.open(io.BytesIO(pdf[pdf.index(b"\xff\xd8") :])), np.int16)
    is_disc = np.ptp(pixels, axis=2) > 100
    width_mm = 2 * np.sqrt(is_disc.sum() / np.pi) * page_mm / pixels.shape[1]
    return page_mm, width_mm, np.median(pixels[is_disc], axis=0)


def test_the_default_props_have_the_documented_sizes(capsys):
    assert main(["props", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    sizes_mm = {Path(prop["file"]).stem: prop["size_mm"] for prop in report["props"]}
    assert not report["warnings"] and sizes_mm.pop("disc") == [70, 70, 0]
    assert sizes_mm == {
        "peg": [40, 40, 120],
        "box": [100, 100, 60],
        "part": [30, 20, 70],
        "fixture": [60, 81, 30],
        "object": [40, 40, 40],
        "bowl": [150, 150, 39.8],
    }
    for name, size_mm in sizes_mm.items():
        assert solid(name).extents == pytest.approx(size_mm, abs=0.01)
    assert solid("fixture").volume == pytest.approx((60 * 81 - 36 * 26) * 30, rel=1e-3)
    assert solid("bowl").volume < 0.25 * solid("bowl").convex_hull.volume
    page_mm, disc_mm, rgb = disc_on_paper_mm()
    assert (page_mm, disc_mm) == pytest.approx((210, 70), abs=0.2)
    assert rgb == pytest.approx((230, 13, 13), abs=3)


def test_a_scenes_box_and_peg_are_those_of_its_simulated_cell():
    scene = {"box_opening_m": 0.06, "box_height_m": 0.05, "peg_radius_m": 0.012}
    Path("scene.yaml").write_text(json.dumps(scene))
    assert main("props --task peg --scene scene.yaml".split()) == 0
    assert sorted(path.name for path in Path("props").iterdir()) == ["box.stl", "peg.stl"]
    model = make_cell("peg", {"scene": scene}).model
    of_box = model.geom_bodyid == model.body("goal").id
    floor_mm, wall_mm, *_ = 1000 * (np.abs(model.geom_pos) + model.geom_size)[of_box]
    (outer_mm, _, rim_mm), box = wall_mm, solid("box")
    assert box.extents == pytest.approx((2 * outer_mm, 2 * outer_mm, rim_mm))
    assert box.convex_hull.volume - box.volume == pytest.approx(60**2 * (rim_mm - floor_mm[2]))
    is_peg = model.geom_matid == model.mat("peg").id
    assert model.geom_type[is_peg].tolist() == [mujoco.mjtGeom.mjGEOM_CYLINDER]
    assert solid("peg").extents == pytest.approx(2000 * model.geom_size[is_peg][0, [0, 0, 1]])


def test_a_scene_gives_a_fixture_for_its_own_part(capsys):
    trimesh.creation.cylinder(10, 60).export("pin.stl")
    Path("scene.yaml").write_text(
        "part_mesh: pin.stl\nclearance_m: 0.001\ndisc_radius_m: 0.1\ngoal_rgb: '#00c000'\n"
        "object_size_m: [0.03, 0.02, 0.025]\nbowl_radius_m: 0.05\n"
    )
    assert main("props --scene scene.yaml".split()) == 0
    assert "exceeds A4" in capsys.readouterr().err
    fixture = solid("fixture")
    assert np.hypot(*fixture.vertices[:, :2].T).min() == pytest.approx(11, abs=0.1)
    assert solid("part").extents == pytest.approx((20, 20, 60), abs=0.01)
    assert solid("object").extents == pytest.approx((30, 20, 25), abs=0.01)
    assert solid("bowl").extents == pytest.approx((100, 100, 26.5), abs=0.01)
    _, disc_mm, rgb = disc_on_paper_mm()
    assert disc_mm == pytest.approx(200, abs=0.2) and rgb == pytest.approx((0, 192, 0), abs=3)


def test_nothing_is_written_if_one_file_exists(capsys):
    Path("props").mkdir()
    Path("props/bowl.stl").write_text("mine")
    assert main(["props"]) == 2 and "bowl.stl exists already" in capsys.readouterr().err
    assert [path.read_text() for path in Path("props").iterdir()] == ["mine"]


def test_a_scene_that_does_not_suit_one_task_names_it(capsys):
    Path("scene.yaml").write_text("bowl_radius_m: 0.02")
    assert main("props --scene scene.yaml".split()) == 2
    assert re.search("pick: the object is too large.*--task", capsys.readouterr().err)
    assert not Path("props").exists()
