"""Pick: a grasp by friction alone, with the Panda's hand and with the gripper of a URDF."""

import numpy as np
import pytest
import trimesh
from own_arms import chain_urdf, six_joints, write_urdf
from scripted import blind_env, play

from t2rd_core.errors import InputError
from t2rd_sim.assets import example_robots
from t2rd_sim.cell.cell import Cell
from t2rd_sim.factory import keep_arm

SO101 = {
    "robot": str(example_robots() / "so_arm_description/urdf/so101.urdf"),
    "tool_frame": "gripper_frame_link",
}
SO101_SCENE = {
    "table_height_m": -0.06,
    "workspace_min_xy_m": [0.16, -0.11],
    "workspace_max_xy_m": [0.25, 0.11],
    "object_size_m": [0.025] * 3,
    "bowl_radius_m": 0.04,
}


def test_the_script_places_the_cube_without_a_knock():
    with blind_env("pick") as env:
        successes, peaks_n = zip(*(play(env, seed) for seed in range(3)), strict=True)
    assert all(successes) and max(peaks_n) < 5


def test_only_friction_holds_the_object():
    with blind_env("pick") as env:
        env.cell.model.geom_friction[:] = 1e-4
        assert not play(env, 0)[0]


def test_an_object_that_is_snatched_from_the_closing_fingers_gets_another_try():
    def snatch(time_s):
        if not openings and env.cell.opening < 0.7:
            env.cell.data.joint("object").qpos[0] -= 0.06
        if openings or env.cell.opening < 0.7:
            openings.append(env.cell.opening)

    openings = []
    with blind_env("pick") as env:
        assert play(env, 0, meddle=snatch)[0]
    assert np.sum(np.diff(np.less(openings, 0.8).astype(int)) == 1) == 1  # it closed once more


def test_a_mesh_is_taken_across_its_narrow_way_and_has_the_scenes_colour(tmp_path):
    turn = trimesh.transformations.rotation_matrix(0.9, (0, 0, 1))
    trimesh.creation.box((25, 55, 30), turn).export(tmp_path / "eraser.obj")
    scene = {"object_mesh": str(tmp_path / "eraser.obj"), "object_rgb": "#ffff00"}
    with blind_env("pick", scene=scene) as env:
        thing = env.robot.things[2]
        assert (*thing.half_size_m, thing.symmetry) == pytest.approx((0.0275, 0.0125, 2))
        assert env.cell.model.material("peg").rgba.tolist() == [1, 1, 0, 1]
        assert play(env, 0)[0]


def test_a_urdfs_mimic_fingers_grasp_and_so_does_the_runs_copy_of_them(tmp_path):
    with blind_env("pick", robot=str(write_urdf(tmp_path)), tool_frame="tool0") as env:
        jaws = env.robot.jaws
        # Its fingers are 10 mm apart at zero, and each slides outwards.
        assert (jaws.joint, jaws.closed) == ("slide1", 0)
        assert jaws.holding == pytest.approx(0.015, abs=0.001)
        assert play(env, 0)[0]
        keep_arm(env.cell, tmp_path)
        robot = env.robot
    with blind_env("pick", robot=str(tmp_path / "drawn_arm.npz"), tool_frame="tool0") as env:
        assert env.robot == robot and play(env, 1)[0]


def test_five_joints_and_one_hinged_jaw_pick_within_the_yaw_that_they_have():
    with pytest.raises(InputError, match=r"5 joints.*cannot turn.*manages 35, so set yaw_range"):
        Cell("pick", scene=SO101_SCENE, **SO101)
    with blind_env("pick", scene=SO101_SCENE | {"yaw_range_deg": 35}, **SO101) as env:
        assert all(play(env, seed)[0] for seed in range(3))


def test_an_arm_with_no_gripper_is_told_so(tmp_path):
    (urdf := tmp_path / "bare.urdf").write_text(chain_urdf(six_joints()))
    with pytest.raises(InputError, match="needs a gripper"):
        Cell("pick", str(urdf), "tool0")


@pytest.mark.parametrize(
    ("scene", "message"),
    [
        ({"object_size_m": [0.075, 0.075, 0.04], "bowl_radius_m": 0.09}, "opens to 80 mm"),
        ({"object_size_m": [0.04, 0.04, 0.004]}, "too flat"),
        ({"bowl_radius_m": 0.03}, "set bowl_radius_m: 0.046"),
        ({"goal_min_xy_m": [0.5, -0.05], "goal_max_xy_m": [0.6, 0.05]}, "no room"),
        ({"object_size_m": [40, 40, 40]}, "object_size_m"),
    ],
)
def test_a_scene_that_cannot_work_gets_its_remedy(scene, message):
    with pytest.raises(InputError, match=message):
        Cell("pick", scene=scene)
