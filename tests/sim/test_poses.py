from contextlib import closing
from dataclasses import replace

import gymnasium
import numpy as np
import pytest

from t2rd_core.runtime.keypoints import PRETRAINED
from t2rd_core.settings.randomisation import Variation
from t2rd_sim.cell.cell import Cell
from t2rd_sim.datasets.free_poses import PoseSampler, photograph
from t2rd_sim.datasets.pretraining import draw_images
from t2rd_sim.labels import LABELS
from t2rd_sim.randomisation import props
from t2rd_sim.randomisation.looks import Look
from t2rd_sim.rendering.camera import Camera
from t2rd_sim.rendering.visibility import NOT_TAUGHT, goal_shape, in_view


def is_red(image):
    red, green, blue = np.moveaxis(image.astype(int), -1, 0)
    return red > 2 * np.maximum(green, blue) + 20


def test_poses_part_the_tool_from_the_goal_and_label_what_is_missing():
    cell, rng = Cell("reach"), np.random.default_rng(0)
    heights_m, tilts, gaps_m, samples = [], [], [], []
    with closing(PoseSampler(cell, Variation(), "plain", 64)) as sampler:
        for _ in range(120):
            samples.append(sampler.sample(rng))
            heights_m.append(cell.tool_position_m[2])
            tilts.append(np.hypot(*cell.flange.rotation[:2, 2]))
            gaps_m.append(np.hypot(*cell.offset_m[:2]))
    assert max(heights_m) > 0.2 and max(tilts) > 0.2 and np.median(gaps_m) > 0.12
    assert sum(sample.in_view[0] == 0 for sample in samples) >= 3
    seen = [sample for sample in samples if sample.in_view[-1] == 1]
    missing = [sample for sample in samples if sample.in_view[-1] == 0]
    assert len(seen) > 60 and len(missing) > 10
    assert np.mean([is_red(sample.image).sum() > 4 for sample in missing]) < 0.15
    for sample in seen:
        rows, columns = np.nonzero(is_red(sample.image))
        middle_px = np.array([columns.mean(), rows.mean()]) + 0.5
        assert np.abs(middle_px - (sample.keypoints[-1] + 1) * 32).max() < 3.5


def test_an_image_with_a_spare_cube_is_never_labelled_as_having_none():
    cell, rng, labels = Cell("pick"), np.random.default_rng(0), []
    with closing(PoseSampler(cell, Variation(), "plain", 48, any_camera_share=1.0)) as sampler:
        for _ in range(150):
            label, spares_m = sampler.sample(rng).in_view[-1], np.array(cell.task.spares_m())
            if len(spares_m) and sampler.camera.in_sight(spares_m, np.array(0.012)).any():
                labels.append(label)
    assert NOT_TAUGHT in labels and min(map(abs, labels)) >= 1


@pytest.mark.parametrize("task", ["reach", "peg"])
def test_a_goal_under_a_block_is_not_in_view_and_a_partly_covered_one_is(task):
    cell, rng = Cell(task), np.random.default_rng(0)
    cell.reset(cell.robot.start_position_m, np.array([0.55, 0.15]))
    plain, goal = Look("plain").sample(rng), goal_shape(cell)
    with closing(Camera(cell)) as camera:
        red_px = {}
        for share in (0.0, 0.3, 1.0):
            cover = props.on_goal(share, goal.width_m, goal.top_m, rng)._replace(rgb=(0, 0, 1))
            image = photograph(camera, replace(plain, on_goal=(cover,)[: share > 0]), 80, rng)
            red_px[share] = is_red(image).sum()
            assert in_view(cell, camera)[0] == 1
            assert share == 1 or in_view(cell, camera)[-1] == 1
        assert red_px[0.0] > red_px[0.3] > red_px[1.0] == 0
        wall = cover._replace(position_m=(0.09, -0.02, 0.1), half_size_m=(0.01, 0.15, 0.1))
        photograph(camera, replace(plain, on_goal=(wall,)), 80, rng)
        assert in_view(cell, camera)[-1] == 0


@pytest.mark.parametrize(
    "factor",
    [
        {"fov_wider_deg": 8},
        {"tone_curve": 0.5},
        {"soft_shadow": 0.5},
        {"highlights": 0.6},
        {"arm_finish": 0.3},
        {"attachments": 6},
        {"dull_share": 1},
        {"look_alikes": 4},
        {"goal_cover": 0.5},
    ],
    ids=lambda factor: next(iter(factor)),
)
def test_each_factor_changes_the_image_and_not_the_task(factor):
    results = []
    for variation in ({}, factor):
        settings = {"variation": variation, "variation_at_bounds": True, "labels": True}
        with gymnasium.make("t2rd/Reach-v0", look="plain", **settings) as env:
            results.append(env.reset(seed=3))
    (plain, plain_info), (varied, varied_info) = results
    assert (np.abs(plain.astype(int) - varied).max(-1) > 8).sum() >= 3
    assert np.array_equal(plain_info["state"], varied_info["state"])


def test_more_labels_leave_the_episode_as_it_was():
    runs = []
    for more in ((), set(LABELS) - {"goal_shifts", "wrist"}):
        settings = {"labels": True, "more_labels": more, "variation": {"camera_tilt_deg": 5}}
        with gymnasium.make("t2rd/PegInBox-v0", **settings) as env:
            env.reset(seed=1)
            runs.append([env.step(np.full(3, 0.3)) for _ in range(3)][-1])
    (image, reward, *_), (same_image, same_reward, *_, info) = runs
    assert np.array_equal(image, same_image) and reward == same_reward
    assert info["pose_image"].shape == image.shape and info["expert_action"].shape == (3,)
    # A turn of the camera moves all points nearly alike.
    shifts = info["keypoint_shifts"]
    assert 0.02 < np.abs(shifts).max() < 0.3 and np.ptp(shifts, axis=1).max() < 0.06


def test_goal_shifts_carry_goal_and_tool_together_over_the_goals_range():
    more = ("keypoint_shifts", "goal_shifts")
    with gymnasium.make("t2rd/PegInBox-v0", look="plain", labels=True, more_labels=more) as env:
        _, info = env.reset(seed=1)
        cell = env.unwrapped.cell
        places = info["keypoints"] + info["keypoint_shifts"]
        heights_m, camera = cell.landmarks_m()[:, 2], cell.mounts["image"]
        scale = np.tan(np.radians(cell.robot.camera.fov_deg) / 2)
        rays = np.insert(places * scale, 2, 1, axis=-1) @ camera.rotation.T
        lengths = (heights_m - camera.position_m[2]) / rays[..., 2]
        points_m = camera.position_m + rays * lengths[..., None]
        tips_m, goals_m = points_m[:, 0, :2], points_m[:, 3:, :2].mean(1)
        assert np.allclose(tips_m - goals_m, cell.offset_m[:2], atol=1e-3)
        assert np.ptp(goals_m, axis=0).min() > 0.08


def test_the_peg_expert_touches_nothing_even_with_late_images():
    settings = {"variation": {"delay_s": 0.2}, "variation_at_bounds": True, "image_size_px": 16}
    with gymnasium.make("t2rd/PegInBox-v0", look="plain", **settings) as env:
        for seed in range(5):
            env.reset(seed=seed)
            infos = [env.step(env.unwrapped.expert_action())[-1] for _ in range(50)]
            assert infos[-1]["is_success"] and max(i["peak_force_n"] for i in infos) == 0


def test_pretraining_images_label_one_task_and_deny_the_others():
    drawn = draw_images(seed=4, count=12, size_px=32, faces=7000)
    for camera, (images, keypoints, _) in drawn.items():
        assert images.shape == (12, 32, 32, 3)
        assert keypoints.shape == (12, len(PRETRAINED[camera]), 2)
    shown = dict(zip(PRETRAINED["image"], drawn["image"].in_view.T, strict=True))
    assert sum((shown[goal] > 0).any() for goal in ("disc", "box_1", "fixture", "bowl")) == 1
