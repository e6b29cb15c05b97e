"""The SO-101 and the UR5e, which need no file and no scene."""

import numpy as np
import pytest
from scripted import blind_env, play

from t2rd_core.arms.built_in import over_scene_of
from t2rd_core.errors import InputError
from t2rd_core.geometry.kinematics import Kinematics
from t2rd_core.settings.scene import load_scene
from t2rd_sim.cell.cell import Cell
from t2rd_sim.datasets.random_hands import random_hand_cell
from t2rd_sim.factory import keep_arm


@pytest.mark.parametrize("arm", ["so101", "ur5e"])
def test_the_script_picks_gently_and_a_run_keeps_no_copy_of_the_arm(arm, tmp_path):
    with blind_env("pick", robot=arm) as env:
        succeeded, peak_n = play(env, 0)
    assert succeeded and peak_n < 10 and env.robot.arm == arm
    assert np.abs(env.robot.wrist_camera.pinhole.project(env.robot.start_position_m)).max() < 1
    keep_arm(env.cell, tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_ur5e_follows_its_published_denavit_hartenberg_table():
    arm, joints_rad = Cell("pick", "ur5e").arm, np.array([0.3, -1.1, 1.4, -0.6, 0.9, 2.0])
    pose = np.diag([-1.0, -1.0, 1.0, 1.0])  # the controller's base, in base_link
    a_m, d_m = (0, -0.425, -0.3922, 0, 0, 0), (0.1625, 0, 0, 0.1333, 0.0997, 0.0996)
    twists_rad = np.radians([90, 0, 0, 90, -90, 0])
    for q, a, d, twist in zip(joints_rad, a_m, d_m, twists_rad, strict=True):
        c, s, ct, st = np.cos(q), np.sin(q), np.cos(twist), np.sin(twist)
        rows = [(c, -s * ct, s * st, a * c), (s, c * ct, -c * st, a * s), (0, st, ct, d)]
        pose = pose @ np.array([*rows, (0, 0, 0, 1)])
    kinematics = Kinematics(arm.urdf(), arm.joint_names, "base_link", "tool0", (0, 0, 0))
    flange = kinematics.tool_pose(joints_rad)
    assert np.column_stack([flange.rotation, flange.position_m]) == pytest.approx(pose[:3])
    assert arm.gap_m == pytest.approx(0.085, abs=1e-3)
    assert (arm.jaws.joint, arm.jaws.open) == ("robotiq_85_left_knuckle_joint", 0)


def test_the_users_keys_lie_over_the_arms_own():
    scene = Cell("pick", "so101", scene={"bowl_radius_m": 0.04}).scene
    assert (scene.bowl_radius_m, scene.object_size_m) == (0.04, (0.025,) * 3)
    as_for_panda = load_scene({"object_size_m": [0.04] * 3}, "so101").given  # as a run stores it
    assert load_scene(as_for_panda, "so101").object_size_m == (0.04,) * 3
    own = over_scene_of("so101", {"workspace_max_xy_m": [0.2, 0.1], "object_mesh": "a.stl"})
    assert not own.keys() & {"goal_max_xy_m", "camera_position_m", "object_size_m"}
    with pytest.raises(InputError, match="the built-in arms are panda, so101, ur5e"):
        Cell("reach", "so-101")


def test_a_random_hand_ends_at_the_fingertips_that_are_labelled():
    rng, lengths_m = np.random.default_rng(0), set()
    for _ in range(4):
        arm = random_hand_cell(rng).arm
        points_m = np.vstack([part.vertices_m for part in arm.parts if part.link == 7])
        furthest_m = ((points_m - arm.hand_pose[:3, 3]) @ arm.hand_pose[:3, 2]).max()
        assert furthest_m == pytest.approx(arm.fingertips_m[2], abs=0.006)
        lengths_m.add(arm.fingertips_m[2])
    assert len(lengths_m) == 4
