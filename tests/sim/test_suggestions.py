"""An arm that cannot reach the workspace is told of a scene in which it does the task."""

import re

import pytest
import yaml
from own_arms import chain_urdf, six_joints

from t2rd_core.errors import InputError
from t2rd_sim.cell.cell import Cell
from t2rd_sim.env import CellEnv
from t2rd_sim.preview import view_warnings

UP, ACROSS = "0 0 1", "0 1 0"
# Its elbow cannot fold far enough to work near the base, as with an iiwa.
STIFF_ELBOW = [
    ("0 0 0.16", UP, -2.9, 2.9), ("0 0 0.2", ACROSS, -2.09, 2.09), ("0 0 0.2", UP, -2.9, 2.9),
    ("0 0 0.22", ACROSS, -2.09, 2.09), ("0 0 0.2", UP, -2.9, 2.9),
    ("0 0 0.2", ACROSS, -2.09, 2.09), ("0 0 0.13", UP, -3, 3),
]  # fmt: skip
# Of an SO-100's size. It faces -y, and cannot lift a peg over a box that stands beside it.
SMALL = [
    ("0 0 0.06", UP, -1.9, 1.9), ("0 -0.03 0.06", "1 0 0", -1.7, 1.7),
    ("0 0 0.116", "1 0 0", 0.1, 2.9), ("0 0 0.135", "1 0 0", -1.66, 1.66),
    ("0 0 0.16", UP, -2.8, 2.8),
]  # fmt: skip
BACKWARDS = [
    ("0 0 0.1", UP, -1.2, 1.2), ("0 0 0.06", ACROSS, -1.8, 0.3), ("0 0 0.45", ACROSS, -2.9, -0.1),
    *six_joints()[3:],
]  # fmt: skip


def write(folder, joints):
    (path := folder / "arm.urdf").write_text(chain_urdf(joints))
    return str(path)


def refusal(task, file, **scene):
    with pytest.raises(InputError, match="cannot reach") as error:
        Cell(task, file, "tool0", scene=scene)
    return str(error.value)


def scene_in(message):
    values = dict(re.findall(r"set (\w+): (\[.*?\]|[-\d.]+)", message))
    box = message.partition("say to ")[2].split(" and ")
    values |= zip(("workspace_min_xy_m", "workspace_max_xy_m"), box, strict=True)
    return {key: yaml.safe_load(value) for key, value in values.items()}


@pytest.mark.parametrize(
    ("joints", "task", "middle_m", "other_keys"),
    [
        (STIFF_ELBOW, "reach", (0.57, 0), []),
        (SMALL, "peg", (0, -0.17), ["table_height_m"]),
        (BACKWARDS, "reach", (-0.5, 0), ["camera_position_m"]),
    ],
)
def test_the_expert_succeeds_in_the_suggested_scene(tmp_path, joints, task, middle_m, other_keys):
    file = write(tmp_path, joints)
    scene = scene_in(refusal(task, file))
    assert list(scene)[:-2] == other_keys
    with CellEnv(
        task, "plain", image_size_px=16, robot=file, tool_frame="tool0", scene=scene
    ) as env:
        assert view_warnings(env.cell, 48) == []
        env.reset(seed=0)
        assert not env.cell.task.succeeded(env.cell.offset_m)
        assert [env.step(env.expert_action()) for _ in range(40)][-1][4]["is_success"]
    corners_m = zip(scene["workspace_min_xy_m"], scene["workspace_max_xy_m"], strict=True)
    assert [sum(ends_m) / 2 for ends_m in corners_m] == pytest.approx(middle_m, abs=0.06)


def test_a_start_pose_that_leads_nowhere_is_answered_with_one_that_works(tmp_path):
    file = write(tmp_path, six_joints())
    message = refusal("reach", file, start_joints_rad=[0, 2.8, -2.2, 2.5, 0, 0])
    pose_rad = yaml.safe_load(message.partition("set it to ")[2])
    robot = Cell("reach", file, "tool0", scene={"start_joints_rad": pose_rad}).robot
    assert robot.start_joint_positions_rad == pytest.approx(pose_rad, abs=0.02)


def test_an_arm_that_cannot_point_down_gets_no_workspace(tmp_path):
    message = refusal("reach", write(tmp_path, six_joints(-0.3, 0.3)))
    assert "no other workspace" in message and "say to" not in message
