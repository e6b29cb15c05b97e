"""scripts/install-robot, run for real with pip's configured index."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from t2rd_ros.launch_plan import ARGUMENTS
from t2rd_sim.factory import make_env

ROOT = Path(__file__).parents[1]
# The Python that this environment was made from plays the system's.
BARE = {
    name: value
    for name, value in os.environ.items()
    if not re.match("PYTHON|VIRTUAL_ENV|LD_LIBRARY_PATH|AMENT|_?ROS", name)
} | {"PATH": f"{Path(sys.base_prefix, 'bin')}:/usr/bin:/bin", "PIP_COMPILE": "0"}
PROGRAM = """
import sys, numpy, PIL.Image, t2rd
image = numpy.array(PIL.Image.open("cell.png"))
controller = t2rd.Controller("reach", refuse_frozen=False)
controller.enable(0.0, wait=True)
for tick in range(40):
    command = controller.step(tick / 50, image)
print(*command.linear_m_s)
"""


def run(*command, **keywords):
    return subprocess.run(command, env=BARE, capture_output=True, text=True, **keywords)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    home = tmp_path_factory.mktemp("my robot")
    left_out = shutil.ignore_patterns(".*", "build", "runs", "tests", "docs", "*.egg-info")
    shutil.copytree(ROOT, home / "clone", ignore=left_out)
    done = run(home / "clone/scripts/install-robot", "t2rd", cwd=home)
    assert done.returncode == 0, done.stdout + done.stderr
    shutil.rmtree(home / "clone")
    return home / "t2rd"


def in_shell(installed, line, **keywords):
    return run("bash", "-c", f'source "$0" && {line}', installed / "setup.bash", **keywords)


def test_a_shipped_policy_runs_without_torch_and_mujoco(installed, tmp_path):
    with make_env("t2rd/Reach-v0", image_size_px=160) as env:
        env.reset(seed=0)
        Image.fromarray(env.unwrapped.observe()[0]).save(tmp_path / "cell.png")
        to_goal_m = -env.unwrapped.cell.offset_m[:2]
    done = run(installed / "bin/python", "-c", PROGRAM, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    velocity_m_s = np.array(done.stdout.split(), float)[:2]
    assert velocity_m_s @ to_goal_m > 0.8 * np.hypot(*velocity_m_s) * np.hypot(*to_goal_m) > 0

    done = in_shell(installed, "t2rd replay reach cell.png --json", cwd=tmp_path)
    assert json.loads(done.stdout)["seen"]["goal"] == 1, done.stderr
    packages = {path.name for path in installed.glob("lib/*/site-packages/*")}
    assert "t2rd_ros" in packages and not packages & {"torch", "mujoco"}


def test_a_command_that_needs_the_simulator_says_so(installed):
    done = in_shell(installed, "t2rd eval reach", cwd=installed)
    assert done.returncode == 2 and "needs the full install" in done.stderr


def test_the_shell_keeps_its_python_and_ros_finds_the_package(installed):
    line = 'command -v python3; echo "${PYTHONPATH-none}"; echo "$AMENT_PREFIX_PATH"'
    python, python_path, prefix = in_shell(installed, line).stdout.splitlines()
    assert python == shutil.which("python3", path=BARE["PATH"]) and python_path == "none"
    assert Path(prefix, "share/ament_index/resource_index/packages/t2rd_ros").is_file()
    assert Path(prefix, "share/t2rd_ros/launch/policy.launch.py").is_file()
    assert os.access(Path(prefix, "lib/t2rd_ros/policy_node"), os.X_OK)


def test_the_launch_file_gets_its_plan_from_the_installed_python(installed):
    def ask(question):
        return run(installed / "bin/t2rd-launch-plan", input=json.dumps(question))

    assert json.loads(ask(None).stdout) == ARGUMENTS
    (plan,) = json.loads(ask({"camera": "topic", "image_topic": "/front"}).stdout)
    assert plan["executable"] == "policy_node" and not plan["ends_launch"]
    assert "image:=/front" in plan["arguments"]
    refusal = ask({})
    assert refusal.returncode == 2 and "needs the full install" in refusal.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["."], "did not make it"), (["--gpu"], "unknown option"), (["--onnxruntime"], "a package")],
)
def test_bad_arguments_are_refused_before_anything_is_written(tmp_path, arguments, cause):
    (tmp_path / "notes.txt").write_text("mine")
    done = run(ROOT / "scripts/install-robot", *arguments, cwd=tmp_path)
    assert done.returncode == 2 and cause in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_robot_gets_the_versions_that_the_full_install_asks_for():
    lines = (ROOT / "requirements-robot.txt").read_text().splitlines()
    full = set(re.findall(r'^ {8}f?"([^";]+)', (ROOT / "setup.py").read_text(), re.MULTILINE))
    assert {line for line in lines if not line.startswith("#")} < full
