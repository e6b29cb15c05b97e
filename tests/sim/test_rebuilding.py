"""From a policy file back to its cell, or to another one."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from own_arms import write_urdf

from t2rd_core.errors import InputError
from t2rd_core.runtime.policy import Policy
from t2rd_core.settings.catalogue import DRAWN_ARM_FILE
from t2rd_sim.factory import keep_arm, make_cell, rebuild_cell, rebuild_env


@pytest.fixture
def info(tmp_path):
    """Of a policy for the user's arm, whose run is `tmp_path`."""
    own = {"robot": str(write_urdf(tmp_path)), "tool_frame": "tool0", "image_size_px": 48}
    own |= {"scene": {"camera_fov_deg": 45, "start_joints_rad": [0, 0.2, 2.2, 0.7, 0, 0]}}
    keep_arm(cell := make_cell("reach", own), tmp_path)
    return replace(Policy("reach", "cpu").info, env_settings=own, robot=cell.robot)


def first_image(info, **where):
    with rebuild_env(info, look="plain", **where) as env:
        return env.reset(seed=0)[0]


def test_the_runs_copy_gives_the_same_image_when_the_description_is_gone(info, tmp_path):
    trained = first_image(info)
    shutil.rmtree(tmp_path / "six_description")
    assert np.array_equal(first_image(info, folder=tmp_path), trained)
    assert rebuild_cell(info, folder=tmp_path).robot.joint_names == info.robot.joint_names
    with pytest.raises(InputError, match="needs the file of its arm, six.urdf"):
        rebuild_cell(info)
    with pytest.raises(InputError, match="gripper as it stood.*six.urdf"):
        rebuild_cell(info, folder=tmp_path, scene={"gripper_joints": {"slide1": 0.02}})
    (tmp_path / DRAWN_ARM_FILE).write_text("lost")
    with pytest.raises(InputError, match="is damaged"):
        rebuild_cell(info, folder=tmp_path)


def test_a_mesh_that_went_missing_is_reported(info, tmp_path, caplog):
    (tmp_path / "a/b/c").mkdir(parents=True)
    alone = shutil.copy(info.env_settings["robot"], tmp_path / "a/b/c")
    shutil.rmtree(tmp_path / "six_description")
    rebuild_cell(info, folder=tmp_path)
    assert not caplog.text
    rebuild_cell(info, alone)
    assert "without some of its meshes" in caplog.text and "link 1.dae" in caplog.text


@pytest.mark.parametrize(("lens_deg", "seen_deg"), [(70, 45), (30, 30)])
def test_another_scene_moves_the_cell_and_a_wider_lens_is_cropped(
    info, tmp_path, lens_deg, seen_deg
):
    scene = {
        "table_height_m": -0.05,
        "camera_position_m": [1, 0.2, 0.5],
        "camera_fov_deg": lens_deg,
    }
    with rebuild_env(info, scene=scene, folder=tmp_path) as env:
        robot = env.unwrapped.robot
    assert robot.camera.position_m == pytest.approx((1, 0.2, 0.55))
    assert (robot.camera.fov_deg, robot.fingertips_m) == (seen_deg, info.robot.fingertips_m)
