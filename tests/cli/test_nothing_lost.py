"""No command destroys what was there, whether it is misused, stopped or out of space."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from runs import full_disk, has_ended, wait_for

from t2rd_cli.main import main
from t2rd_core.arms.template import write_arm_file
from t2rd_core.errors import InputError
from t2rd_core.files import output_path, write_whole
from t2rd_core.runtime.policy import Policy
from t2rd_core.training.run_folder import RunFolder

TESTS = Path(__file__).parents[1]
RELEASED_RUN = TESTS / "released/0.1.0/sweep/reach/pixels/seed-0"


@pytest.fixture
def run(tmp_path):
    return RunFolder(shutil.copytree(RELEASED_RUN, tmp_path / "run"))


@pytest.fixture
def refusal(capsys, tmp_path):
    """The message of a command that must exit with 2 and change no file."""

    def contents():
        return {p: p.read_bytes() for p in tmp_path.rglob("[!.]*") if p.is_file()}

    def refusal(*arguments):
        before = contents()
        assert main(list(map(str, arguments))) == 2
        assert contents() == before
        return capsys.readouterr().err

    return refusal


def test_a_finished_run_without_its_checkpoint_does_not_start_again(run, refusal):
    run.checkpoint.unlink()
    assert "checkpoint.pt is gone" in refusal("train", "--out", run.path, "--resume")


def test_a_checkpoint_with_a_damaged_block_is_not_exported(run, refusal):
    with run.checkpoint.open("r+b") as file:
        file.seek(run.checkpoint.stat().st_size // 2)
        file.write(b"\1" * 4096)
    assert "is damaged" in refusal("export", run.path, "--out", run.path / "again.onnx")


@pytest.mark.parametrize("lines", [0, 40])
def test_settings_that_are_cut_short_are_no_default_run(run, refusal, lines):
    run.config.write_text("".join(run.config.read_text().splitlines(True)[:lines]))
    for command in (["report"], ["export"], ["train", "--resume", "--out"]):
        assert "empty, cut short" in refusal(*command, run.path)


def test_an_extension_that_fails_keeps_the_policy_and_its_scores(run, monkeypatch):
    def stop(*_, **__):  # in the final evaluation, as validation is off
        raise KeyboardInterrupt

    monkeypatch.setattr("t2rd_core.evaluation.Evaluator.score", stop)
    run.config.write_text(run.config.read_text().replace("n_episodes: 1", "n_episodes: 0"))
    before, scores = (run.policy.read_bytes(), run.scores.read_bytes()), run.read_scores()
    assert main(["train", f"--out={run.path}", "--resume", f"--steps={scores.steps + 2}"]) == 130
    assert (run.policy.read_bytes(), run.scores.read_bytes()) == before
    assert run.load()["steps"] > scores.steps and run.read_scores() is None
    run.write_scores(scores)
    assert run.read_scores() == scores


def test_a_task_that_could_not_be_exported_is_refused_before_it_trains(tmp_path, refusal):
    code = (TESTS / "sim/carry.py").read_text() + "Carry.workspace_height_m = (0.015, 0.016)\n"
    (task := tmp_path / "low.py").write_text(code)
    assert "no box inside the workspace" in refusal(
        "train", "--task", task, "--out", tmp_path / "a"
    )


def test_a_report_replaces_only_an_earlier_report(run, refusal):
    (mine := run.path / "mine.csv").write_text("a,b\n")
    for flag in ("--csv", "--html"):
        for path in (run.policy, mine):
            assert "is no output of this command" in refusal("report", run.path, flag, path)
        assert "is a folder" in refusal("report", run.path, flag, run.path)
    both = ("--csv", run.path / "a", "--html", run.path / "a")
    assert "both be" in refusal("report", run.path, *both)
    assert [main(["report", str(run.path)]) for _ in range(2)] == [0, 0]


def test_a_figure_does_not_replace_a_photo_of_its_name(run, refusal, monkeypatch):
    monkeypatch.chdir(run.path)
    for name in ("states.png", "policy_tolerance.png"):
        Path(name).write_bytes(b"\x89PNG mine")
    assert "states.png exists" in refusal("analyze", ".", "--out", ".")
    assert "policy_tolerance.png exists" in refusal("tolerance", ".")
    with pytest.raises(InputError, match="is an input"):
        output_path(run.path / "states.png", (".png",), inputs=["states.png"])


def test_a_full_disk_leaves_the_old_file_or_none(tmp_path):
    old, arm, robot = tmp_path / "old.csv", tmp_path / "arm.yaml", Policy("reach", "cpu").info.robot
    old.write_text("old")
    with full_disk():
        with pytest.raises(OSError, match="old.csv"):
            write_whole(old, "new" * 100)
        with pytest.raises(OSError):
            write_arm_file(robot, arm)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    arm.touch()
    write_arm_file(robot, arm)
    assert "tool_offset_m" in arm.read_text()


def test_an_empty_file_does_not_block_the_next_try_and_a_tilde_is_home(run, monkeypatch, refusal):
    monkeypatch.setenv("HOME", str(run.path))
    (run.path / "again.onnx").touch()
    assert main(["export", str(run.path), "--out=~/again.onnx"]) == 0
    assert Policy(run.path / "again.onnx", "cpu").image_shape == Policy(run.path).image_shape
    assert "does not exist" in refusal("export", run.path, "--out=~nobodyx/a.onnx")


def test_a_killed_sweep_takes_its_training_along(tmp_path):
    settings = {"steps": 10**6, "protocol": "papers", "envs": 1, "replay_capacity": 1000}
    (tmp_path / "a.yaml").write_text(json.dumps({"settings": settings}))
    command = [sys.executable, "-m", "t2rd_cli", "sweep", tmp_path / "a.yaml", "--out", tmp_path]
    sweep = psutil.Popen(list(map(os.fspath, command)), stderr=subprocess.DEVNULL)
    trainings = []
    try:
        wait_for(lambda: any("train" in child.cmdline() for child in sweep.children()))
        trainings = sweep.children()
        sweep.kill()
        wait_for(lambda: all(map(has_ended, trainings)))
    finally:
        for process in (sweep, *trainings):
            if not has_ended(process):
                process.kill()
        sweep.wait()
