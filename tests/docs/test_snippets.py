"""The commands and snippets of the quickstart and the API page, with runs cut short."""

import re
import shlex
import time
from pathlib import Path

import numpy as np
import pytest

import t2rd
from benchmarks.cameras.alignment import save_example
from t2rd_cli.main import main
from t2rd_sim.driven_arm import DrivenArm
from t2rd_sim.factory import rebuild_env

DOCS = Path(__file__).parents[2] / "docs"
SHORT = {"steps": 48, "warmup_steps": 40, "envs": 2, "batch_size": 8, "cores": 1}
SHORT |= {"validation_episodes": 0, "test_episodes": 1, "video_episodes": 1}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.S)


@pytest.fixture(autouse=True)
def short_runs(tmp_path, monkeypatch):
    train, evaluate = t2rd.train, t2rd.evaluate
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(t2rd, "train", lambda **given: train(**given | SHORT))
    monkeypatch.setattr(t2rd, "evaluate", lambda x, **given: evaluate(x, **given | {"episodes": 1}))


def test_the_quickstart_runs_from_top_to_bottom(capsys):
    lines = "".join(blocks("index.md", "bash")).splitlines()
    skipped = ("source ", "scripts/demo")  # which has tests of its own
    commands = [shlex.split(line) for line in lines if not line.startswith(skipped)]
    for program, *words in commands:
        if program == "scripts/train":
            flags = (f"--{name.replace('_', '-')}={value}" for name, value in SHORT.items())
            assert main(["train", *words, *flags]) == 0
        else:
            assert program == "t2rd" and main([*words, "--episodes", "1"]) == 0
    (snippet,) = blocks("index.md", "python")
    exec(snippet, {})
    printed = capsys.readouterr().out
    assert "1 arrived" in printed and "of 1 episodes succeeded" in printed
    assert Path("runs/reach/policy.onnx").is_file() and Path("runs/reach/video.mp4").is_file()


class Bench:
    """The page's `camera` and `arm`, and its clock."""

    def __init__(self, env):
        env.reset(seed=0)
        self.env, self.arm, self.now_s = env, DrivenArm(env.cell), 0.0
        self._rng = np.random.default_rng(0)

    def read_rgb(self):
        image = self.env.observe()[0]
        return (image + self._rng.normal(0, 1, image.shape)).clip(0, 255).astype(np.uint8)

    def read_radians(self):
        return self.env.cell.joint_positions_rad

    def send(self, joints_rad):
        self.env.cell.set_joint_targets(joints_rad)

    def sleep(self, duration_s):
        self.env.cell.advance(duration_s)
        self.now_s += duration_s


def test_the_snippets_of_the_api_page_run(tmp_path, monkeypatch):
    *first, loop, last = blocks("reference/python.md", "python")
    with rebuild_env(t2rd.Policy("reach", "cpu").info, look="plain") as env:
        bench = Bench(env.unwrapped)
        save_example(tmp_path, bench.env.cell.mounts["image"], np.random.default_rng(0))
        Path("arm.urdf").write_text(bench.arm.urdf)
        measured = "table_height_m: 0\ntool_offset_m: [0, 0, 0.1034]\nspeed_scale: 1"
        Path("my_arm.yaml").write_text(f"preset: franka\n{measured}")
        names = {"camera": bench, "arm": bench}
        exec("\n".join(first), names)
        with monkeypatch.context() as patch:
            patch.setattr(time, "monotonic", lambda: bench.now_s)
            patch.setattr(time, "sleep", bench.sleep)
            exec(loop + last, names)
        assert names["controller"].outcome.arrived and bench.env.cell.succeeded()
    assert names["run"].policy.is_file() and names["found"]["passed"]
    assert np.abs(names["velocity_m_s"]).max() < 0.05 and names["confidence"].min() > 0.5
