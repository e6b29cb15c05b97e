from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from t2rd_core.errors import InputError
from t2rd_core.runtime.policy import Policy
from t2rd_sim import OWN_TASK_ID
from t2rd_sim.cell.cell import Cell
from t2rd_sim.factory import make_cell, make_env, rebuild_env
from t2rd_sim.tasks import load_task

CARRY = Path(__file__).with_name("carry.py")


def test_a_gripper_carries_a_free_object_before_two_cameras():
    settings = {"look": "plain", "image_size_px": 24, "labels": True, "paired": True}
    with make_env(OWN_TASK_ID, task_file=CARRY, **settings) as env:
        world = env.unwrapped
        first, start = env.reset(seed=0)
        steps = [env.step(world.expert_action()) for _ in range(90)]
        assert np.array_equal(env.reset(seed=0)[1]["state"], start["state"])
    last, reward, _, truncated, info = steps[-1]
    assert info["is_success"] and truncated and not steps[-2][3]
    assert reward > steps[0][1] + 0.5 and info["error_m"] < 0.02 < start["error_m"]
    assert max(step[4]["peak_force_n"] for step in steps) < 5  # a grip is no collision
    assert last in env.observation_space and env.action_space.shape == (4,)
    on_wrist = {"scene": {"camera_on_wrist": True}}
    with make_env(OWN_TASK_ID, task_file=CARRY, **settings, **on_wrist) as env:
        assert np.array_equal(env.reset(seed=0)[0]["image"], first["wrist_image"])
    assert not np.array_equal(first["image"], first["wrist_image"])
    assert not np.array_equal(info["paired_wrist_image"], last["wrist_image"])
    robot = world.robot
    assert (robot.task, robot.extra_actions) == ("carry.py", ("gripper",))
    assert robot.keypoint_names == ("tool_tip", "hand_right", "hand_left", "goal", "cube")
    assert info["keypoints"].shape == (5, 2) and len(robot.start_joint_positions_rad) == 7


def test_a_class_is_enough_in_python():
    with gymnasium.make(OWN_TASK_ID, task=load_task(CARRY)) as env:
        assert env.unwrapped.cell.opening == pytest.approx(1)


def test_a_name_from_a_stored_file_never_runs_code(tmp_path):
    path = tmp_path / "task.py"
    path.write_text("raise SystemExit")
    info = Policy("reach", "cpu").info
    info = replace(info, env_id=OWN_TASK_ID, robot=replace(info.robot, task=str(path)))
    for build in (lambda: rebuild_env(info), lambda: make_cell(str(path), {})):
        with pytest.raises(InputError, match="comes from .*task.py.*--task FILE.py"):
            build()
    with pytest.raises(InputError, match="unknown task"):
        Cell(str(path))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("TASK = Carry", "", "must end with `TASK = `"),
        ("def is_success", "def success", "Carry must define is_success"),
        ('material="goal"', 'material="gold"', "MuJoCo cannot build the cell.*gold"),
    ],
)
def test_a_wrong_file_gets_its_remedy(tmp_path, old, new, message):
    (path := tmp_path / "wrong.py").write_text(CARRY.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        make_cell(path.name, {}, path)


def test_the_example_of_the_docs_pushes_its_puck(tmp_path):
    page = (CARRY.parents[2] / "docs/guides/extending.md").read_text()
    (path := tmp_path / "push.py").write_text(page.split("```python")[1].split("```")[0])
    with make_env(OWN_TASK_ID, task_file=path, look="plain", image_size_px=16, labels=True) as env:
        cell, before_m = env.unwrapped.cell, env.reset(seed=0)[1]["error_m"]
        steps = [env.step(cell.action_towards(cell.data.body("puck").xpos)) for _ in range(25)]
    assert min(step[4]["error_m"] for step in steps) < before_m - 0.03
    assert cell.robot.keypoint_names[-1] == "puck"
