"""Preview and training say what they read, and stop where nothing could be learned."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image

from t2rd_cli.main import main
from t2rd_cli.world import try_expert
from t2rd_core.settings.resolve import resolve
from t2rd_sim.cell.cell import Cell
from t2rd_sim.preview import camera_notices, view_warnings

HOVERING = """
from t2rd_sim.tasks import Task

class Never(Task):
    def build(self, spec, goal, tool): pass
    def is_success(self, cell): return False

TASK = Never
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_turned(*profile_mm):
    trimesh.creation.revolve([(0, 0), *profile_mm], sections=16).export("object.stl")


def preview(capsys, task, scene):
    Path("scene.yaml").write_text(scene)
    status = main(["preview", "--task", task, "--scene", "scene.yaml", "--json"])
    return status, json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    "profile_mm",
    [
        [(24, 0), (24, 50), (10, 62), (10, 90), (0, 90)],
        [(24, 0), (24, 55), (11, 68), (11, 80), (0, 80)],
        [(22, 0), (0, 70)],
    ],
    ids=["bottle", "short neck", "cone"],
)
def test_the_expert_picks_what_is_narrower_at_its_top(profile_mm):
    save_turned(*profile_mm)
    assert not try_expert(resolve({"task": "pick", "scene": {"object_mesh": "object.stl"}}), None)


def test_an_object_that_slips_from_the_fingers_is_refused_before_training(capsys):
    save_turned((40, 0), (0, 24))
    Path("scene.yaml").write_text("object_mesh: object.stl\nbowl_radius_m: 0.095")
    assert main("train --task pick --scene scene.yaml --out run".split()) == 2
    printed = capsys.readouterr().err
    assert "The object is 7" in printed and "fails in 3 of 3" in printed
    assert "never lifted the object" in printed and not Path("run").exists()


def test_only_an_expert_that_the_run_imitates_is_tried():
    Path("never.py").write_text(HOVERING)
    imitating = resolve({"task": "never.py", "imitation_weight": 1})
    assert not try_expert(imitating, "never.py")
    own_expert = "    def expert(self, cell): return [0, 0, 0]\n\nTASK"
    Path("idle.py").write_text(HOVERING.replace("\nTASK", own_expert))
    assert not try_expert(resolve({"task": "idle.py"}), "idle.py")
    imitating = resolve({"task": "idle.py", "imitation_weight": 1})
    assert "time ran out" in try_expert(imitating, "idle.py")


def test_the_preview_gives_the_sizes_and_the_idle_keys_and_shows_the_part_seated(capsys):
    trimesh.creation.box((24, 18, 60)).export("part.stl")
    status, found = preview(capsys, "insert", "part_mesh: part.stl\nobject_mesh: part.stl")
    sizes, idle = found["notices"]
    assert status == 0 and sizes.startswith("The part is 24 x 18 x 60 mm")
    assert idle.startswith("object_mesh has no effect")
    sections = np.array(Image.open(found["picture"]))[-384:, 384:].astype(int)
    red, green, _ = sections.transpose(2, 0, 1)
    part_rows, fixture_rows = (np.nonzero(more > 60)[0] for more in (green - red, red - green))
    sunk = (part_rows.max() - fixture_rows.min()) / np.ptp(part_rows)
    assert sunk == pytest.approx(24 / 60, abs=0.02)


def test_a_camera_that_faces_away_gets_no_width_and_no_training(capsys):
    scene = "camera_position_m: [1.05, 0, 0.55]\ncamera_orientation_xyzw: [0.342, 0, -0.9397, 0]"
    status, found = preview(capsys, "reach", scene)
    assert (status, found["goal_width_px"]) == (1, None)
    assert re.search("faces away .* optical frame .* body frame", found["warnings"][0])
    assert main("train --scene scene.yaml --out run".split()) == 2


@pytest.mark.parametrize("key", ["camera", "wrist_camera"])
@pytest.mark.parametrize(
    ("convention", "to_own", "shift"),
    [
        ("optical frame with w first", np.eye(3), 1),
        ("(x forward, z up),", [(0, -1, 0), (0, 0, -1), (1, 0, 0)], 0),
        ("(z backward, y up) with w first", np.diag([1, -1, -1]), 1),
    ],
)
def test_a_pose_in_another_convention_is_put_right(key, convention, to_own, shift):
    mount = Cell("insert").mounts[key.replace("camera", "image")]
    own = type(mount)(mount.position_m, mount.rotation @ to_own).orientation_xyzw
    scene = {f"{key}_position_m": mount.position_m.tolist()}
    scene[f"{key}_orientation_xyzw"] = np.roll(own, shift).tolist()
    cell = Cell("insert", scene=scene)
    warnings = " ".join(view_warnings(cell, 48) + camera_notices(cell))
    meant = json.loads(re.search(rf"{re.escape(convention)},? write (\[.*?\])", warnings)[1])
    assert abs(np.dot(meant, mount.orientation_xyzw)) == pytest.approx(1, abs=1e-3)
