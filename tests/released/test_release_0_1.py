"""What users stored with the first release opens, scores and resumes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from t2rd_cli.main import main
from t2rd_core import migrations
from t2rd_core.arms.settings import load_arm
from t2rd_core.errors import InputError
from t2rd_core.evaluation import run_episode
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.policy_writer import copy_with_info
from t2rd_core.settings.scene import load_scene
from t2rd_core.training.run_folder import RunFolder
from t2rd_sim.factory import rebuild_env

RELEASE = Path(__file__).parent / "0.1.0"
RUNS = ["sweep/reach/default/seed-0", "sweep/reach/pixels/seed-0"]


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(RELEASE, tmp_path / "copy")


@pytest.fixture
def t2rd(capsys):
    def t2rd(*arguments):
        status = main([*map(str, arguments), "--json"])
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return json.loads(printed.out)

    return t2rd


@pytest.mark.parametrize("task", ["reach", "peg"])
def test_a_policy_earns_the_returns_that_it_did(task):
    policy = Policy(RELEASE / f"{task}.onnx", "cpu")
    with rebuild_env(policy.info, look="unseen") as env:
        episodes = [run_episode(policy, env, seed) for seed in range(2)]
        output = policy.observe(env.reset(seed=0)[0])
    returns = [episode.total_reward for episode in episodes]
    # Graphics drivers round differently.
    assert returns == pytest.approx(json.loads((RELEASE / "returns.json").read_text())[task], 0.02)
    assert output.keypoints is None and output.confidence is None
    assert [entry.name for entry in policy.spec.action] == ["vx", "vy", "vz"][: len(output.action)]


def test_a_policy_that_is_written_again_keeps_its_drawing(tmp_path):
    old = Policy(RELEASE / "reach.onnx", "cpu")
    copy_with_info(old.path, old.info, tmp_path / "again.onnx")
    assert Policy(tmp_path / "again.onnx", "cpu").info == old.info
    assert old.info.env_settings["drawing"] == 1 and old.info.tolerance and old.info.results


@pytest.mark.parametrize("run", RUNS)
def test_a_run_exports_scores_and_resumes(copy, t2rd, run):
    folder, old = RunFolder(copy / run), Policy(RELEASE / run, "cpu")
    look, stored = next(iter(folder.read_scores().exported.items()))
    t2rd("export", folder.path, "--out", copy / "again.onnx")
    again, image = Policy(copy / "again.onnx", "cpu"), old.info.known_case.image(old.image_shape)
    np.testing.assert_allclose(again.act(image), old.act(image), atol=1e-5)
    assert again.info.env_settings["drawing"] == 1
    with rebuild_env(old.info, look=look) as env:
        returns = [run_episode(old, env, seed).total_reward for seed in range(stored.episodes)]
    assert np.mean(returns) == pytest.approx(stored.mean_return, abs=0.05)

    before = folder.read_metrics()
    flags = "--resume --steps 140 --test-episodes 1 --test-looks plain".split()
    assert t2rd("train", "--out", folder.path, *flags)["steps"] == 140
    after = folder.read_metrics()
    assert after[0] == before[0] and after[-1]["step"] == 140
    assert Policy(folder.policy, "cpu").info.env_settings["drawing"] == 1


def test_a_finished_sweep_is_not_run_again_and_is_reported(copy, t2rd):
    runs = t2rd("sweep", copy / "sweep.yaml", "--out", copy / "sweep")["runs"]
    assert [run["state"] for run in runs] == ["skipped", "skipped"]
    assert "pixels" in json.dumps(t2rd("report", copy / "sweep"))


def test_a_scene_and_an_arm_mean_what_they_did():
    scene = load_scene(RELEASE / "scene.yaml")
    assert (scene.table_height_m, scene.disc_radius_m, scene.camera_fov_deg) == (-0.02, 0.04, 50)
    assert scene.camera_position_m == (1.05, 0.02, 0.53)
    assert scene.goal_xy_m == ((0.45, -0.2), (0.65, 0.2))
    arm = load_arm(str(RELEASE / "arm.yaml"), Policy(RELEASE / "reach.onnx", "cpu").info.robot)
    assert (arm.table_height_m, arm.tool_offset_m, arm.speed_scale) == (-0.02, (0, 0, 0.1034), 0.5)


def test_a_file_takes_only_the_steps_after_its_version():
    form = migrations.Format(lambda x: x | {"a": 1}, lambda x: x | {"b": x.get("a")})
    upgraded = [form.upgraded({"format_version": version}, "x") for version in (1, 2, 3)]
    assert upgraded == [{"a": 1, "b": 1}, {"b": None}, {}]
    with pytest.raises(InputError, match="x has format version 4"):
        form.upgraded({"format_version": 4}, "x")
