"""The published tables, the user's photos in training, and episodes in the plain look."""

import numpy as np
import pytest
from PIL import Image

from t2rd_core.errors import InputError
from t2rd_core.settings.resolve import resolve
from t2rd_core.training.loop import label_keywords
from t2rd_sim import ENV_IDS
from t2rd_sim.env import CellEnv
from t2rd_sim.factory import make_env
from t2rd_sim.randomisation.looks import Look

GREEN = (20, 200, 40)


def training_env(**given):
    settings = resolve(given)
    return make_env(ENV_IDS["reach"], **settings.training_env, **label_keywords(settings))


@pytest.mark.parametrize(
    ("number", "published_rgb"),
    [(1, (0.75, 0.62, 0.48)), (2, (0.24, 0.22, 0.22)), (4, (0.85, 0.65, 0.43))],
)
def test_a_table_has_the_published_colour_and_its_test_looks_tint(number, published_rgb):
    table, test = (Look(f"{kind}{number}").sample(None) for kind in ("table", "test"))
    assert table.table.mean((0, 1)) / 255 == pytest.approx(published_rgb, abs=0.015)
    assert table.table.std((0, 1)).min() > 6
    assert np.array_equal(table.wall, test.wall) and np.array_equal(table.floor, test.floor)
    with pytest.raises(InputError, match="trains in one of the looks"):
        resolve({"look": f"table{number}"})


def test_the_users_photos_are_mixed_into_all_three_streams_of_training(tmp_path):
    Image.new("RGB", (300, 300), GREEN).save(tmp_path / "lab.png")
    unstyled = {"dull_share": 0, "tone_curve": 0, "highlights": 0, "clutter": 0, "look_alikes": 0}
    is_green = []
    with training_env(textures=str(tmp_path), **unstyled) as env:
        for seed in range(24):
            image, info = env.reset(seed=seed)
            images = (image, info["paired_image"], info["pose_image"])
            tables = np.median([frame_rgb[-20:] for frame_rgb in images], axis=(1, 2))
            is_green.append(tables[:, 1] > 3 * tables[:, [0, 2]].max(1))
    assert all(0.2 < share < 0.8 for share in np.mean(is_green, axis=0))


def test_the_pixels_protocol_styles_only_the_pair_and_gives_no_labels():
    with training_env(protocol="pixels") as env:
        steps = [env.reset(seed=seed) for seed in range(6)]
        assert env.unwrapped.appearance.camera.shift_m != (0, 0, 0)
    plain = [np.median(image[-10:], axis=(0, 1)) for image, _ in steps]
    styled = [np.median(info["paired_image"][-10:], axis=(0, 1)) for _, info in steps]
    assert np.std(plain, axis=0).max() < 2 and np.std(styled, axis=0).min() > 10
    assert not {"state", "keypoints", "expert_action"} & steps[0][1].keys()


@pytest.mark.parametrize("goal_rgb", [(0.9, 0.05, 0.05), (0.1, 0.3, 0.5), (0.1, 0.45, 0.15)])
def test_the_backdrop_sets_off_a_goal_of_any_colour(goal_rgb):
    with training_env(protocol="pixels", scene={"goal_rgb": goal_rgb}) as env:
        env.reset(seed=0)
        look = env.unwrapped.appearance
    assert len(np.unique([look.table, look.floor, look.wall], axis=0)) == 1
    assert np.linalg.norm(look.table[0, 0] / 255 - goal_rgb) > 0.5


def test_a_tilted_hand_keeps_its_tip_in_place():
    with CellEnv("reach", "plain", image_size_px=16) as env:
        env.reset(seed=0)
        data = env.cell.data
        tip_m = data.site("tool").xpos.copy()
        with env.cell.tilted((0.0, np.radians(20), 0.0)):
            assert data.site("tool").xpos == pytest.approx(tip_m, abs=0.002)
            x, y, z = data.body("hand").xmat.reshape(3, 3)[:, 2]
    assert np.degrees(np.arctan2(-x, -z)) == pytest.approx(20, abs=1) and abs(y) < 0.02


@pytest.mark.parametrize("robot", ["panda", "so101"])
def test_the_tip_stays_in_place_even_where_the_arm_cannot_lean(robot):
    with CellEnv("reach", "plain", image_size_px=16, robot=robot) as env:
        for seed in range(6):
            env.reset(seed=seed)
            tip_m = env.cell.data.site("tool").xpos.copy()
            with env.cell.tilted((0.3 * np.cos(seed), 0.3 * np.sin(seed), 0.3)):
                assert env.cell.data.site("tool").xpos == pytest.approx(tip_m, abs=0.001)


@pytest.mark.parametrize("factor", ["hand_tilt_deg", "hand_turn_deg"])
def test_a_hands_tilt_changes_the_paired_image_and_nothing_else(factor):
    def episode(tilt_deg):
        paired = {"paired": True, "plain_episodes": True, "variation": {factor: tilt_deg}}
        with CellEnv("reach", "plain", variation_at_bounds=True, **paired) as env:
            env.reset(seed=0)
            image, *_, info = [env.step(np.array([0.5, -1.0])) for _ in range(5)][-1]
            return image, env.cell.data.qpos.copy(), info["paired_image"]

    *upright, upright_pair = episode(1e-6)
    *tilted, tilted_pair = episode(20)
    np.testing.assert_equal(tilted, upright)
    assert 0.005 < np.mean(np.abs(tilted_pair - upright_pair.astype(int)) > 20) < 0.2


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"protocol": "pixels", "critic_input": "state"}, "uses no labels"),
        ({"protocol": "pixels", "task": "cartpole-swingup"}, "only for the arm's tasks"),
        ({"protocol": "pixels", "paired": False}, "plain_episodes needs paired"),
        ({"hand_tilt_deg": 10}, "away from its keypoints' labels"),
        ({"hand_turn_deg": 10}, "hand_turn_deg draws the hand away"),
        ({"protocol": "papers", "textures": "photos"}, "one look takes overlays"),
    ],
)
def test_settings_that_contradict_a_protocol_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        resolve(given)


def test_nominal_episodes_spare_the_camera_and_the_response_and_keep_the_style():
    errors = {"camera_tilt_deg": 6, "speed_error": 0.25, "noise_levels": 5}
    with CellEnv("reach", variation=errors, nominal_share=0.4, image_size_px=16) as env:
        spared = []
        for seed in range(60):
            env.reset(seed=seed)
            spared.append(not any(env.appearance.camera.turn_rad))
            assert spared[-1] == (env.response.speed_gain == 1)
            assert env.appearance.sensor.noise_levels > 0
    assert 0.25 < np.mean(spared) < 0.55


def test_only_a_flat_goal_gets_a_bowl_as_its_look_alike():
    shares = []
    for task in ("reach", "peg"):
        with CellEnv(task, "plain", image_size_px=16, variation={"look_alikes": 3}) as env:
            bowls = [env.reset(seed=seed) and env.appearance.bowl for seed in range(40)]
        shares.append(np.mean([bool(bowl) for bowl in bowls]))
    assert 0.1 < shares[0] < 0.5 and shares[1] == 0


@pytest.mark.parametrize(
    ("given", "tilt_deg"),
    [({}, 0), ({"robot": "so101"}, 10), ({"robot": "so101", "preset": "thorough"}, 15)],
)
def test_a_reach_with_no_labels_expects_a_cheap_arms_hand_to_lean(given, tilt_deg):
    assert resolve({"protocol": "pixels"} | given).randomisation.hand_tilt_deg == tilt_deg
