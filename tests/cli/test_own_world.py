"""The user's arm, scene and environment, from the command line to the policy file and back."""

import json
import shutil

import pytest
from own_arms import JOINTS, write_urdf
from PIL import Image
from runs import TINY, t2rd, t2rd_here

from t2rd_cli.main import main
from t2rd_core.runtime.policy import Policy
from t2rd_core.training.run_folder import RunFolder

_MODULE = """
import gymnasium, numpy as np

class Lamp(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"]}
    action_space = observation_space = gymnasium.spaces.Box(0, 1, (1,))

    def __init__(self, render_mode, pay):
        self.render_mode, self._pay = render_mode, pay

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return action, self._pay, False, False, {}

    def render(self):
        return np.zeros((20, 30, 3), np.uint8)

gymnasium.register("lab/Lamp-v0", Lamp, max_episode_steps=7)
"""


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_policy_rebuilds_its_cell_and_asks_for_an_arm_that_moved(tmp_path, capsys):
    urdf = write_urdf(tmp_path)
    (scene := tmp_path / "scene.yaml").write_text("camera_on_wrist: yes\ngoal_rgb: [0, 1, 0]")
    own = ["--robot", urdf.relative_to(tmp_path), "--tool-frame", "tool0", "--scene", scene.name]
    done = t2rd_here("train", "--out", "run", *TINY, "--steps", 60, *own)
    assert "The six starts at" in done.stderr
    info = Policy(tmp_path / "run").info
    assert (info.robot.joint_names, info.robot.goal_rgb) == (JOINTS, (0, 1, 0))
    scene.unlink()
    assert RunFolder(tmp_path / "run").read_settings().scene["camera_on_wrist"]

    moved = urdf.rename(urdf.with_name("moved.urdf"))
    shutil.copy("run/policy.onnx", "alone.onnx")
    for command in ("eval", "tolerance"):
        assert main([command, "alone.onnx"]) == 2
        assert "needs the file of its arm, six.urdf" in capsys.readouterr().err
    for policy in (["run"], ["alone.onnx", "--robot", str(moved)]):
        assert main(["eval", *policy, "--episodes", "2", "--json"]) == 0
        again = json.loads(capsys.readouterr().out)["mean_return"]
        assert again == pytest.approx(info.results["unseen"]["mean_return"], abs=0.05)
    moved.write_text(moved.read_text().replace('"0 0 0.45"', '"0 0 0.5"'))
    assert main(["eval", "run", "--robot", str(moved)]) == 2
    assert "other joints or link lengths" in capsys.readouterr().err


def test_preview_writes_its_sheet_and_fails_on_a_warning(tmp_path, capsys):
    assert main(["preview"]) == 0
    assert Image.open("reach_preview.png").size == (1024, 384)
    (tmp_path / "scene.yaml").write_text("disc_radius_m: 0.01")
    capsys.readouterr()
    assert main("preview --scene scene.yaml --json".split()) == 1
    assert "px wide" in json.loads(capsys.readouterr().out)["warnings"][0]


def test_an_environment_from_the_users_module_trains_and_is_scored(tmp_path, monkeypatch):
    (tmp_path / "my_lab.py").write_text(_MODULE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    own = ["--task", "gym:lab/Lamp-v0", "--gym-arguments", "{pay: 2}", "--import", "my_lab"]
    monkeypatch.syspath_prepend(tmp_path)
    t2rd_here("train", *TINY, "--steps", 80, *own)
    score = json.loads(
        t2rd("eval", "runs/lab/Lamp-v0", "--episodes", 1, *own[-2:], "--json").stdout
    )
    assert (score["mean_return"], score["success_rate"]) == (14, None)
