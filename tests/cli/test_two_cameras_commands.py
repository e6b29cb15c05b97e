"""A scene's second camera, from the preview through training to the commands that score."""

import json

import numpy as np
import pytest
from PIL import Image

from t2rd_cli.main import main
from t2rd_core.runtime.policy import Policy
from t2rd_sim.env import CellEnv

MOUNT = {"wrist_camera_position_m": [0.05, -0.05, 0.0], "wrist_camera_looks_at_m": [0, 0, 0.15]}


def first_images(**keywords):
    with CellEnv("reach", "plain", variation_at_bounds=True, **keywords) as env:
        return env.reset(seed=0)[0]


def test_the_second_camera_stands_where_an_only_camera_with_its_keys_would():
    keys = MOUNT | {"wrist_camera_fov_deg": 60}
    alone = {key.removeprefix("wrist_"): value for key, value in keys.items()}
    both = first_images(scene=keys)
    for name, scene in (("wrist_image", alone | {"camera_on_wrist": True}), ("image", {})):
        assert np.abs(both[name].astype(int) - first_images(scene=scene)).mean() < 1


@pytest.mark.parametrize(
    ("error", "moved"),
    [
        ({"wrist_shift_m": 0.02}, {"wrist_image"}),
        ({"wrist_tilt_deg": 5}, {"wrist_image"}),
        ({"camera_shift_m": 0.05, "camera_tilt_deg": 5}, {"image"}),
        ({"camera_roll_deg": 10}, {"image", "wrist_image"}),
    ],
)
def test_each_camera_has_errors_of_its_own(error, moved):
    still, varied = (first_images(scene=MOUNT, variation=errors) for errors in ({}, error))
    assert {name for name in still if not np.array_equal(still[name], varied[name])} == moved


def test_preview_shows_both_and_warns_of_a_tool_out_of_the_wrists_view(tmp_path, capsys):
    (scene := tmp_path / "scene.yaml").write_text("wrist_camera_fov_deg: 30")
    assert main(["preview", "--scene", str(scene), "--out", str(tmp_path / "both.png")]) == 1
    assert "out of the wrist camera's view" in capsys.readouterr().out
    assert Image.open(tmp_path / "both.png").size == (1024, 2 * 384)


def test_a_trained_policy_knows_its_second_camera(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scene.yaml").write_text("wrist_camera_fov_deg: 80")
    short = "--steps 48 --warmup-steps 40 --envs 2 --validation-episodes 0 --test-episodes 1"
    small = "--batch-size 8 --video-episodes 0 --cores 1"
    assert main(f"train --scene scene.yaml --out run {short} {small}".split()) == 0
    assert Policy("run", "cpu").info.robot.wrist_camera.fov_deg == 80
    (tmp_path / "other.yaml").write_text("table_height_m: 0")
    assert main("eval run --episodes 1 --as-node --scene other.yaml".split()) == 0
    capsys.readouterr()
    assert main("tolerance run --episodes 1 --factors wrist_tilt_deg --json".split()) == 0
    assert json.loads(capsys.readouterr().out)["limits"].keys() == {"wrist_tilt_deg"}
    assert main("tolerance reach --factors wrist_shift_m".split()) == 2
    assert "needs a second camera" in capsys.readouterr().err
