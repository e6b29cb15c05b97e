"""A run does not change with the files that it began from, and a scene keeps the trained lens."""

from dataclasses import replace
from pathlib import Path

import pytest
import trimesh

from t2rd_cli.main import main
from t2rd_core.runtime.policy import Policy
from t2rd_core.settings.resolve import laid_over, resolve
from t2rd_sim.factory import rebuild_cell

TINY = (
    "--envs 2 --warmup-steps 8 --image-size-px 16 --encoder-channels 8 --test-episodes 1 "
    "--video-episodes 0 --cores 1"
)


def test_an_edited_or_a_moved_mesh_changes_nothing(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    trimesh.creation.box((24, 18, 60)).export("plug.stl")
    Path("plug.yaml").write_text("part_mesh: plug.stl\n")
    train = f"train --task insert --scene plug.yaml --out run {TINY}"
    assert main(f"{train} --steps 16".split()) == 0
    trained = Policy("run", "cpu").info.robot
    assert trained.camera.fov_deg == 42

    trimesh.creation.box((24, 18, 83)).export("plug.stl")
    assert main("export run --out again.onnx".split()) == 0
    assert Policy("again.onnx", "cpu").info.robot == trained
    assert "plug.stl has changed since this run began" in caplog.text

    Path("plug.stl").unlink()
    assert main(f"{train} --steps 32 --resume".split()) == 0
    assert Policy("run", "cpu").info.robot == trained
    assert main("eval run --episodes 1".split()) == 0


@pytest.mark.parametrize("protocol", ["deployment", "pixels"])
def test_a_scene_that_names_no_lens_trains_with_the_usual_one(protocol):
    def lens(**scene):
        settings = resolve({"protocol": protocol} | ({"scene": scene} if scene else {}))
        return settings.scene.get("camera_fov_deg"), settings.fov_wider_deg

    assert lens(goal_rgb="#00f") == lens() == (42, 8)
    assert lens(camera_fov_deg=60) == (60, 0) and lens(camera_on_wrist=True) == (None, 0)


def test_a_scene_flag_keeps_the_lens_of_the_settings_file():
    merged = laid_over({"scene": {"camera_fov_deg": 60, "disc_radius_m": 0.05}}, {"scene": {}})
    assert merged == {"scene": {"camera_fov_deg": 60}}


def test_a_policy_is_scored_in_another_scene_with_its_own_lens():
    info = Policy("reach", "cpu").info
    wide = replace(
        info, robot=info.robot.with_camera(replace(info.robot.camera.pinhole, fov_deg=60))
    )
    assert rebuild_cell(wide, scene={"goal_rgb": "#00f"}).robot.camera.fov_deg == 60
