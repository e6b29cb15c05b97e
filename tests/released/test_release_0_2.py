"""What users stored with 0.2.0 opens, scores and resumes."""

import json
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh

from t2rd_cli.main import main
from t2rd_core.runtime.policy import Policy
from t2rd_core.settings.scene import load_scene
from t2rd_core.training.run_folder import RunFolder
from t2rd_sim.factory import rebuild_env

MORE = "--resume --steps 64 --test-episodes 1 --test-looks plain".split()


def as_of_0_2(robot):
    """Without what files did not say then."""
    return robot and replace(robot, hand_ends_m=None)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parent / "0.2.0" / "files.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def t2rd(capsys):
    def t2rd(*arguments):
        status = main([*arguments, "--json"])
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return json.loads(printed.out)

    return t2rd


@pytest.mark.parametrize("name", ["privileged", "symmetric", "pixels", "dagger", "own_arm"])
def test_a_run_scores_exports_and_resumes(t2rd, name):
    run = f"runs/{name}"
    old, stored = Policy(run, "cpu"), RunFolder(Path(run)).read_scores().exported["unseen"]
    score = t2rd("eval", run, "--episodes", str(stored.episodes))
    assert score["mean_return"] == pytest.approx(stored.mean_return, abs=0.05, rel=0.02)
    t2rd("export", run, "--out", "again.onnx")
    again = Policy("again.onnx", "cpu").info
    np.testing.assert_allclose(again.known_case.action, old.info.known_case.action, atol=0.01)
    assert t2rd("train", "--out", run, *MORE)["steps"] >= 64
    assert Policy(run, "cpu").info.robot == again.robot
    assert as_of_0_2(again.robot) == old.info.robot


def test_a_run_whose_mesh_has_moved_is_told_where_and_then_keeps_a_copy(t2rd):
    old = Policy("runs/mesh", "cpu").info.robot
    assert Policy("runs/mesh", "cpu").info.env_settings["scene"]["guess_mesh_unit"]
    t2rd("train", "--out", "runs/mesh", "--scene", "plug.yaml", *MORE)
    Path("plug.stl").unlink()
    assert t2rd("eval", "runs/mesh", "--episodes", "1")["episodes"] == 1
    assert as_of_0_2(Policy("runs/mesh", "cpu").info.robot) == old  # with its lens of 50 degrees


def test_a_run_with_no_copy_refuses_a_mesh_that_has_changed(capsys):
    trimesh.creation.box((24, 18, 83)).export("plug.stl")
    assert main(["train", "--out", "runs/mesh", "--scene", "plug.yaml", *MORE]) == 2
    assert "other sizes" in capsys.readouterr().err and not Path("runs/mesh/inputs").exists()


def test_an_adapted_policy_works_from_its_own_camera(t2rd):
    camera_m = load_scene("runs/adapted/scene.yaml").camera_position_m
    assert Policy("runs/adapted", "cpu").info.robot.camera.position_m == camera_m
    assert t2rd("eval", "runs/adapted", "--look", "plain", "--episodes", "3")["success_rate"] == 1


@pytest.mark.parametrize("task", ["reach", "peg"])
def test_a_run_starts_from_its_encoder_file_and_sees_the_tool(t2rd, task):
    encoder = Path(__file__).parent / "0.2.0" / "encoder.safetensors"
    short = "--steps 16 --warmup-steps 12 --envs 4 --test-episodes 1 --validation-episodes 0 "
    short += "--video-episodes 0"
    t2rd("train", "--task", task, "--out", "new", "--pretrained", str(encoder), *short.split())
    policy = Policy("new", "cpu")
    with rebuild_env(policy.info, look="plain", labels=True) as env:
        image, info = env.reset(seed=0)
    assert np.abs(policy.observe(image).keypoints[0] - info["keypoints"][0]).max() < 0.05
