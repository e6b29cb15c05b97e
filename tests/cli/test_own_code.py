"""The method that the docs show, and a task in a file, from a sweep to the Python API."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from runs import metrics, t2rd

import t2rd as api
from t2rd_cli.main import main
from t2rd_core.runtime.policy import Policy

ROOT = Path(__file__).parents[2]
RUN = "out/carry.py/steady.py/seed-0"
OWN = ["--task", "code/carry.py", "--method", "code/steady.py"]
TINY = {
    "device": "cpu", "steps": 80, "envs": 1, "warmup_steps": 60, "image_size_px": 16,
    "encoder_channels": 8, "batch_size": 8, "auxiliary_batch_size": 4, "updates_per_step": 0.1,
    "test_episodes": 1, "test_looks": "plain", "steady_weight": 0.25,
}  # fmt: skip
UNGUARDED_SCRIPT = f"""
import concurrent.futures, numpy, t2rd
print("begun")
run = concurrent.futures.ThreadPoolExecutor().submit(
    t2rd.train, "code/carry.py", method="code/steady.py", out="{RUN}", resume=True,
    steps=numpy.int64(100),
).result()
print(run.scores["plain"] == t2rd.evaluate(run, look="plain", episodes=1), run.policy.name)
"""


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    (folder / "code").mkdir()
    shutil.copy(ROOT / "tests/sim/carry.py", folder / "code")
    page = (ROOT / "docs/guides/extending.md").read_text()
    (code,) = (x for x in re.findall(r"```python\n(.*?)```", page, re.S) if "METHOD =" in x)
    assert len(code.splitlines()) < 60
    (folder / "code/steady.py").write_text(code)
    sweep = {"tasks": ["carry.py"], "methods": ["steady.py"], "settings": TINY}
    (folder / "sweep.yaml").write_text(yaml.safe_dump(sweep))
    t2rd("sweep", "sweep.yaml", "--out", "out", *OWN, cwd=folder)
    return folder


def test_a_sweep_trains_them_and_a_report_needs_neither_file(swept, capsys):
    assert any(line.get("loss/steady", 0) > 0 for line in metrics(swept / RUN))
    config = yaml.safe_load((swept / RUN / "config.yaml").read_text())
    assert (config["method"], config["method_settings"]) == ("steady.py", {"steady_weight": 0.25})
    assert Policy(swept / RUN, "cpu").info.method == "steady.py"
    assert main(["report", str(swept / "out"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["rows"][0]["label"] == "steady.py"


def test_a_script_with_no_main_guard_resumes_and_scores_them_off_the_main_thread(swept):
    (swept / "script.py").write_text(UNGUARDED_SCRIPT)
    done = subprocess.run([sys.executable, "script.py"], cwd=swept, capture_output=True, text=True)
    assert done.stdout == "begun\nTrue policy.onnx\n", done.stderr
    assert "from step 80" in done.stderr and metrics(swept / RUN)[-1]["step"] == 100


def test_only_a_flag_loads_them(swept, monkeypatch, capsys):
    monkeypatch.chdir(swept / "code")  # where their names would find them
    run = str(swept / RUN)
    for arguments, message in [
        (["train", "--out", run, "--resume"], "--method FILE.py"),
        (["train", "--config", f"{run}/config.yaml"], "--method FILE.py"),
        (["export", run, "--out", "a.onnx", "--method", "steady.py"], "--task FILE.py"),
        (["sweep", "../sweep.yaml", "--method", "steady.py"], "--task FILE.py"),
        (["train", "--method", "steady.py", "--steady-weight", "-1"], "steady_weight is '-1'"),
        (["train", "--method", "carry.py"], "must end with `METHOD = `"),
        (["train", "--method", "lost.py"], "no Python file"),
    ]:
        assert main(arguments) == 2
        assert message in capsys.readouterr().err
    monkeypatch.chdir(swept)
    assert main(["export", run, "--out", "again.onnx", *OWN]) == 0
    assert Policy(swept / "again.onnx", "cpu").info.robot.task == "carry.py"


@pytest.mark.parametrize("file", ["carry.py", "steady.py"])
def test_a_file_that_has_changed_is_noticed(swept, tmp_path, monkeypatch, capsys, file):
    monkeypatch.chdir(shutil.copytree(swept, tmp_path / "copy"))
    path = Path("code", file)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert main(["export", RUN, "--out", "windows.onnx", *OWN]) == 0
    path.write_text(f"{path.read_text()}\nCHANGED = True\n")
    for arguments in (["export", RUN, "--out", "a.onnx"], ["train", "--out", RUN, "--resume"]):
        assert main([*arguments, *OWN]) == 2
        assert f"{file} has changed since this run began" in capsys.readouterr().err
    assert main(["eval", RUN, "--episodes", "1", *OWN[:2]]) == 0
    assert ("has changed" in capsys.readouterr().err) == (file == "carry.py")
    kept = [word.replace("code/", f"{RUN}/inputs/") for word in OWN]
    assert main(["export", RUN, "--out", "a.onnx", *kept]) == 0


def test_a_wrong_keyword_raises_what_the_command_says(tmp_path):
    with pytest.raises(api.InputError, match="^settings: unknown key 'stepps' .did you mean steps"):
        api.train(out=tmp_path, stepps=5)
    assert all(hasattr(api, name) for name in api.__all__)
