"""The shipped insert and pick through the node's controller, with mishaps in the simulated cell."""

import csv

import numpy as np
import pytest
from recorded import TYPES, image, message, write_bag
from stand_ins import encode

from t2rd_cli.main import main
from t2rd_core.arms.gripper_goals import goal_for
from t2rd_core.arms.settings import load_arm
from t2rd_core.control.controller import Controller
from t2rd_core.errors import InputError
from t2rd_core.runtime.policy import Policy
from t2rd_sim.as_node import Setup, run_episode_as_node
from t2rd_sim.cell import finger_servo
from t2rd_sim.driven_arm import DrivenArm
from t2rd_sim.factory import rebuild_env

SEED = 1


@pytest.fixture(scope="module")
def pick():
    policy = Policy("pick", "cpu")
    with rebuild_env(policy.info, look="plain") as env:
        yield lambda meddle=lambda *_: None, **setup: (
            run_episode_as_node(policy, env, SEED, Setup(**setup), meddle),
            env.unwrapped.cell,
        )


def is_carrying(cell):
    return cell.task.placements(cell)[2].position_m[2] > 0.08


@pytest.mark.parametrize("output", ["trajectory", "twist", "pose"])
def test_insert_turns_the_part_and_arrives_behind_each_output(output):
    policy = Policy("insert", "cpu")
    with rebuild_env(policy.info, look="plain") as env:
        episode = run_episode_as_node(policy, env, SEED, Setup({"output": output}))
        cell = env.unwrapped.cell
    assert (episode.outcome, episode.success) == ("arrived", True) and episode.peak_force_n < 30
    assert abs(cell.goal_yaw_rad) > 0.2 and abs(cell.tool_yaw_rad - cell.goal_yaw_rad) < 0.12


def test_a_slow_grasp_is_no_rest_and_the_outcome_says_placed(pick, monkeypatch):
    monkeypatch.setattr(finger_servo, "FINGER_SPEED_M_S", 0.01)
    episode, _ = pick(max_run_s=30)
    assert (episode.outcome, episode.success) == ("arrived", True)
    assert episode.reason.startswith("placed")


def test_a_stop_leaves_the_object_in_the_hand(pick):
    def lose_the_bowl(env, run_s):
        if is_carrying(env.cell):
            env.cell.hide_goal()

    episode, cell = pick(lose_the_bowl)
    for _ in range(50):
        cell.advance(0.02)
    assert episode.outcome == "goal_lost" and is_carrying(cell)


def test_an_object_that_falls_out_of_reach_is_dropped(pick):
    def fling(env, run_s):
        if is_carrying(env.cell):
            env.cell.data.joint("object").qpos[:3] = (-1, 1, 0)

    assert pick(fling)[0].outcome == "dropped"


def test_an_object_that_falls_within_reach_is_fetched_again(pick):
    def knock_out(env, run_s):
        if not falls and is_carrying(env.cell):
            falls.append(run_s)
            env.cell.data.joint("object").qpos[:3] = starts[0]
        starts.append(env.cell.data.joint("object").qpos[:3].copy())

    falls, starts = [], []
    episode, _ = pick(knock_out, max_run_s=30)
    assert falls and (episode.outcome, episode.success) == ("arrived", True)


def test_a_gripper_that_does_not_move_or_report_stops_the_run(pick, monkeypatch):
    monkeypatch.setattr(DrivenArm, "move_gripper", lambda *_: None)
    assert pick()[0].outcome == "gripper_stuck"
    episode, _ = pick(settings={"gripper_joint": "misspelt"})
    assert (episode.outcome, episode.travel_m < 0.001) == ("stale_gripper", True)


def test_a_covered_wrist_camera_loses_the_tool():
    policy = Policy("insert", "cpu")
    with rebuild_env(policy.info, look="plain") as env:
        seen = env.reset(seed=0)[0]
    arguments = (seen.pop("image"), seen.pop("tool_position"))
    assert policy.observe(*arguments, **seen).confidence[0] > 0.5
    seen["wrist_image"] = np.full_like(seen["wrist_image"], 40)
    assert policy.observe(*arguments, **seen).confidence[0] < 0.5


def test_a_policy_that_turns_needs_an_arm_and_a_node_needs_its_grippers_topic():
    with pytest.raises(InputError, match="needs an arm"):
        Controller("insert", device="cpu")
    robot = Policy("pick", "cpu").info.robot
    with pytest.raises(InputError, match="gripper_topic"):
        load_arm("sim", robot, {"gripper_topic": None}).check_gripper(robot)


def test_frankas_hand_grasps_at_any_width_and_opens_within_its_range():
    robot = Policy("pick", "cpu").info.robot
    arm = load_arm("fr3", robot, {"table_height_m": 0, "tool_offset_m": robot.tool_offset_m})
    close, opened = (
        goal_for(arm, arm.gripper_joint_for(robot), position, opens)
        for position, opens in ((robot.jaws.closed, False), (robot.jaws.open, True))
    )
    assert (close.name, opened.name) == ("/franka_gripper/grasp", "/franka_gripper/move")
    assert close.fields["width"] + close.fields["epsilon"]["outer"] >= 0.08
    assert close.fields["force"] == 20 and 0.075 < opened.fields["width"] < 0.08


def test_replay_reads_the_yaw_and_the_gripper_from_a_bag(tmp_path, capsys):
    policy = Policy("pick", "cpu")
    with rebuild_env(policy.info, look="plain") as env:
        seen, world = env.reset(seed=SEED)[0], env.unwrapped
        while not is_carrying(world.cell):
            seen = env.step(world.expert_action())[0]
        arm = DrivenArm(world.cell)

    def replayed(positions, name):
        fields = {"velocity": np.zeros(0), "effort": np.zeros(0), "name": list(positions)}
        state = message("JointState", position=np.array([*positions.values()]), **fields)
        topics = {"/robot_description": [TYPES.types["std_msgs/msg/String"](arm.urdf)]}
        topics["/joint_states"] = [state] * 6
        topics |= {f"/{k}": [image(encode(seen[k], "rgb8"))] * 6 for k in ("image", "wrist_image")}
        bag, out = write_bag(tmp_path / name, topics), tmp_path / f"{name}_out"
        cameras = "--topic /image --wrist-topic /wrist_image --arm sim".split()
        return main(["replay", "pick", str(bag), *cameras, "--out", str(out)])

    assert replayed(arm.joint_positions, "whole") == 0
    with (tmp_path / "whole_out" / "commands.csv").open() as table:
        row = list(csv.DictReader(table))[-1]
    # The bag has the fingers' joints, which press a little further than the environment reports.
    seen["gripper_opening"][:] = arm.joint_positions["panda_finger_joint1"] / 0.02 - 1
    wanted = policy.act(tool_position_m=seen.pop("tool_position"), **seen)
    assert row["gripper"] == "close"
    assert [float(row["vx_m_s"]), float(row["vy_m_s"])] == pytest.approx(wanted[:2] / 4, abs=0.01)
    assert replayed(dict(list(arm.joint_positions.items())[:7]), "no_gripper") == 2
    assert "needs the gripper's joint" in capsys.readouterr().err
