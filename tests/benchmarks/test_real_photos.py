"""The benchmark's control: on labelled images from our own simulator, a policy must pass."""

import json
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
from seeing import write_seeing_policy

from benchmarks.real import photos
from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.policy import Policy
from t2rd_core.settings.scene import load_scene
from t2rd_sim.factory import rebuild_cell
from t2rd_sim.randomisation.looks import Look
from t2rd_sim.rendering.camera import Camera

REACH = Path(__file__).parents[1] / "released" / "0.1.0" / "reach.onnx"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, cell = tmp_path_factory.mktemp("photos"), rebuild_cell(Policy(REACH, "cpu").info)
    frames, stand = [], cell.mounts["image"]
    with closing(Camera(cell)) as camera:
        camera.show(Look("plain").sample(np.random.default_rng(0)))
        for name, height_m in (("low.png", 0.03), ("raised.png", 0.2)):
            cell.reset(np.array([0.54, 0.05, height_m]), np.zeros(2))
            cell.hide_goal()
            cv2.imwrite(str(folder / name), camera.render(320, 240)[..., ::-1])
            flange = {
                "flange_m": cell.flange.position_m,
                "flange_xyzw": cell.flange.orientation_xyzw,
            }
            frames.append({"file": name, "tcp_m": cell.tool_position_m} | flange)
    labels = {
        "K": Lens.ideal(320, 240, 50.0).matrix,
        "base_from_camera": np.vstack([np.c_[stand.rotation, stand.position_m], [0, 0, 0, 1]]),
        "frames": frames,
    }
    (folder / "labels.json").write_text(json.dumps(labels, default=np.ndarray.tolist))
    return folder


def test_a_policy_that_sees_the_hand_rests_on_the_disc(folder, tmp_path):
    album, policy = photos.Album(folder), Policy(REACH, "cpu")
    figures, _ = photos.measure(policy, album)
    assert (figures["photos"], figures["starts"], figures["starts_at_rest_on_disc"]) == (2, 8, 8)
    (tmp_path / "scene.yaml").write_text(album.scene_yaml())
    scene, robot = load_scene(tmp_path / "scene.yaml"), policy.info.robot
    assert (scene.camera_fov_deg, scene.camera_position_m) == (50, robot.camera.position_m)
    assert abs(np.dot(scene.camera_orientation_xyzw, robot.camera.orientation_xyzw)) > 0.99999


def test_a_blind_policy_fails(folder, tmp_path):
    blind = Policy(write_seeing_policy(tmp_path / "blind.onnx"), "cpu")
    figures, _ = photos.measure(blind, photos.Album(folder))
    assert figures["starts_at_rest_on_disc"] == figures["within_3_cm"] == 0


def test_the_hand_hides_the_disc_behind_it(folder):
    album, cell = photos.Album(folder), rebuild_cell(Policy(REACH, "cpu").info)
    photo = album.photos[0]
    disc = photos.PaintedDisc(album, photo, cell)
    before, behind = ((disc.at(np.array([x, 0, 0])) != photo.rgb).sum() for x in (0.1, -0.1))
    assert behind < 0.1 * before
