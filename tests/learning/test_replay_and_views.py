import io

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from synthetic import PAPER, learner_and_replay

from t2rd_core.errors import InputError
from t2rd_core.learning.data.augment import (
    colour_jitter,
    cut_windows,
    cutout,
    greyscale,
    random_convolution,
    swap_backgrounds,
)
from t2rd_core.learning.data.overlay import Overlay
from t2rd_core.learning.data.replay_buffer import ReplayBuffer, replay_bytes

CPU = torch.device("cpu")
COLUMNS = ("image", "reward", "action")


def counting_step(row, frames=3):
    """Two environments with five images an episode. Pixels hold the row, or 100 more."""
    level = np.array([row, row + 100], np.uint8)
    image = np.broadcast_to(level[:, None, None, None], (2, 4, 4, 3 * frames)).copy()
    numbers = {"reward": level.astype(np.float32), "action": level.astype(np.float32)[:, None]}
    return {"image": image, "first": np.full(2, row % 5 == 0)} | numbers


def filled(rows, capacity):
    replay = ReplayBuffer(counting_step(0), COLUMNS, capacity, CPU)
    for row in range(rows):
        replay.add(counting_step(row))
    return replay


@pytest.mark.parametrize("rows", [9, 47])
def test_transitions_and_stacks_stay_inside_one_episode_as_the_ring_wraps(rows):
    batch = filled(rows, capacity=40).sample(600, np.random.default_rng(0))
    now, later = (stack[:, 0, 0, ::3].long() for stack in (batch.now("image"), batch.next("image")))
    newest = now[:, -1]
    episode_start = (newest - newest % 5)[:, None]
    assert torch.equal(now, (newest[:, None] + torch.arange(-2, 1)).maximum(episode_start))
    assert torch.equal(later[:, :2], now[:, 1:])
    assert torch.equal(batch.next("reward").long(), newest + 1)
    expected = {row for row in range(max(0, rows - 17), rows - 1) if row % 5 != 4}
    assert set((newest % 100).tolist()) == expected


@pytest.mark.parametrize("rows", [9, 47])
def test_segments_stay_inside_one_episode_and_add_up_its_rewards(rows):
    batch = filled(rows, capacity=40).sample(200, np.random.default_rng(0), steps=3)
    start = batch.now("reward")
    assert set((start % 5).tolist()) <= {0, 1}
    assert torch.equal(batch.following().now("image")[:, 0, 0, -1].float(), start + 3)
    assert torch.equal(batch.actions()[..., 0], start[:, None] + torch.arange(3))
    assert torch.allclose(batch.discounted_return(0.5), 1.75 * start + 1 + 2 / 2 + 3 / 4)


@pytest.mark.parametrize("rows", [14, 47])
def test_n_step_returns_are_cut_short_so_that_an_episodes_last_action_is_learned(rows):
    batch = filled(rows, capacity=40).sample(300, np.random.default_rng(0), steps=3, cut=True)
    start = batch.now("reward")
    lengths = (4 - start % 5).clamp(max=3)
    assert set((start % 5).tolist()) == {0, 1, 2, 3}
    assert torch.equal(batch.following().now("image")[:, 0, 0, -1].float(), start + lengths)
    rewards = sum((later <= lengths) * (start + later) / 2 ** (later - 1) for later in (1, 2, 3))
    assert torch.allclose(batch.discounted_return(0.5), rewards)
    assert torch.allclose(batch.end_discount(0.5), 0.5**lengths)


def test_segments_longer_than_any_episode_are_refused():
    with pytest.raises(InputError, match="no 5 steps in a row"):
        filled(30, capacity=100).sample(4, np.random.default_rng(0), steps=5)


def test_the_newest_share_leaves_old_steps_out():
    batch = filled(40, capacity=200).sample(300, np.random.default_rng(0), newest_share=0.25)
    assert (batch.now("reward") % 100).min() == 30


def test_each_image_is_stored_once_and_only_used_rows_are_saved():
    assert replay_bytes(counting_step(0), COLUMNS, capacity=10) == 10 * (4 * 4 * 3 + 8)
    replay, restored, file = filled(9, capacity=100_000), filled(0, 100_000), io.BytesIO()
    torch.save(replay.state_dict(), file)
    assert file.tell() < 10_000
    restored.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    ours, theirs = (
        r.sample(20, np.random.default_rng(0)).next("image") for r in (replay, restored)
    )
    assert torch.equal(ours, theirs)


def test_windows_equal_cuts_from_an_edge_padded_image():
    images = torch.randint(256, (3, 8, 8, 6), dtype=torch.uint8)
    corners = torch.tensor([[-2, 1], [0, 0], [2, -1]])
    padded = F.pad(images.permute(0, 3, 1, 2).float(), (2, 2, 2, 2), "replicate")
    windows = cut_windows(images, corners, 8)
    for window, whole, (x, y) in zip(windows, padded, corners + 2, strict=True):
        assert torch.equal(window, whole[:, y : y + 8, x : x + 8])


@pytest.mark.parametrize("given", [{}, {"crop_px": 72, "shift_px": 0}])
def test_views_and_keypoints_share_one_window(given):
    def one_dot(step, _):
        for name in ("image", "paired_image"):
            step[name].fill(0)
            step[name][:, 20, 30] = 255
        step["keypoints"][:] = np.array([30.5, 20.5]) / 80 * 2 - 1

    given = given | {"strong_share": 0, "stored_features": False}
    learner, replay = learner_and_replay(edit=one_dot, **given)
    views = learner.auxiliary_batch(replay.sample(16, np.random.default_rng(0))).views
    x, y = ((views.keypoints[:, 0] + 1) / 2 * learner.settings.window_px).long().T
    assert len(set(x.tolist())) > 1
    for images in (views.clean, views.next_clean, views.augmented):
        assert (images[torch.arange(16), 0, y, x] == 255).all()


@pytest.mark.parametrize(
    "augment", [random_convolution, Overlay(None, 16, CPU), colour_jitter, cutout]
)
def test_strong_augmentations_differ_by_sample_and_agree_across_a_stack(augment):
    torch.manual_seed(0)
    result = augment(4, CPU)(torch.rand(1, 3, 16, 16).repeat(4, 2, 1, 1) * 255)
    assert torch.allclose(result[:, :3], result[:, 3:], atol=1e-3)
    assert (result[0] - result[1]).abs().mean() > 3
    assert result.min() >= 0 and result.max() <= 255


def test_overlays_come_from_the_users_folder(tmp_path):
    (tmp_path / "a").mkdir()
    Image.new("RGB", (64, 40), (200, 100, 0)).save(tmp_path / "a" / "abbey.png")
    result = Overlay(str(tmp_path), 16, CPU)(2, CPU)(torch.full((2, 3, 16, 16), 50.0))
    assert torch.allclose(result, torch.tensor([125.0, 75.0, 25.0])[:, None, None])


def test_distilling_leaves_its_clean_share_of_the_views_as_they_are():
    learner, replay = learner_and_replay(distil_share=0.5, distil_clean_share=0.25, **PAPER)
    views = learner.auxiliary_batch(replay.sample(8, np.random.default_rng(0))).views
    is_clean = (views.augmented == views.clean).flatten(1).all(1)
    assert is_clean.tolist() == [True] * 2 + [False] * 6


def test_the_next_augmented_view_has_the_same_style():
    still = np.random.default_rng(0).integers(0, 256, (52, 52, 3), np.uint8)
    learner, replay = learner_and_replay(edit=lambda x, _: np.copyto(x["image"], still), **PAPER)
    for seed in range(4):
        views = learner.auxiliary_batch(replay.sample(4, np.random.default_rng(seed))).views
        assert torch.equal(views.augmented, views.next_augmented)
        assert not torch.equal(views.augmented, views.again().augmented)


def test_a_sliding_overlay_moves_at_a_steady_speed_within_its_bound(tmp_path):
    ramp = np.tile(5 * np.arange(48, dtype=np.uint8), (48, 1))  # a level tells its place
    Image.fromarray(ramp).save(tmp_path / "ramp.png")
    torch.manual_seed(0)
    overlay = Overlay(str(tmp_path), 32, CPU, slide_px=2)
    frames = overlay(50, CPU)(torch.zeros(50, 9, 32, 32))[:, ::3, 16]
    moves_px = frames[:, :, 16].diff() / (frames[:, :1, 17] - frames[:, :1, 16])
    assert torch.allclose(moves_px[:, 0], moves_px[:, 1], atol=0.01)
    assert 1.5 < moves_px.abs().max() <= 2.01


def test_spds_greyscale_and_cutout_have_the_published_extent():
    torch.manual_seed(0)
    red = torch.tensor([255.0, 0, 0]).view(1, 3, 1, 1).expand(300, 3, 84, 84)
    green = greyscale(300, CPU)(red)[:, 1, 0, 0]
    assert green.max() == pytest.approx(0.299 * 255)
    assert (green > 0).float().mean() == pytest.approx(0.3, abs=0.07)
    widths_px = (cutout(300, CPU)(red) != red).any(1).any(1).sum(1)
    assert (widths_px.min(), widths_px.max()) == (10, 30)


@pytest.mark.parametrize(("margin_levels", "covers_shadows"), [(0, False), (80, True)])
def test_the_pastes_margin_covers_some_shadows_and_never_the_object(margin_levels, covers_shadows):
    still = torch.full((64, 3, 8, 8), 100.0)
    images = still.clone()
    images[:, :, 0], images[:, :, 5] = 60, 255
    torch.manual_seed(0)
    changed = (Overlay(None, 8, CPU).paste(still, margin_levels)(images) - images).abs() > 1e-3
    assert changed[:, :, 0].any() == covers_shadows and not changed[:, :, 0].all()
    assert not changed[:, :, 5].any()


def test_a_paste_with_a_margin_leaves_no_rim_of_the_old_background():
    still = torch.zeros(256, 3, 8, 8)
    images = still.clone()
    images[:, :, 0], images[:, :, 1] = 240, 120  # a thing, and its half-covered edge
    torch.manual_seed(0)
    pasted = Overlay(None, 8, CPU).paste(still, 1.0)(images)
    edge, behind = pasted[:, :, 1].mean((1, 2)), pasted[:, :, 2].mean((1, 2))
    assert torch.equal(pasted[:, :, 0], images[:, :, 0])
    assert np.polyfit(behind, edge, 1)[0] == pytest.approx(0.4, abs=0.1)


def test_bars_are_drawn_on_the_users_own_overlays_too(tmp_path):
    Image.new("RGB", (96, 96), (90, 90, 90)).save(tmp_path / "wall.png")

    def contrast_levels(bars):
        torch.manual_seed(0)
        overlay = Overlay(str(tmp_path), 48, CPU, bars=bars)
        return overlay(32, CPU)(torch.zeros(32, 3, 48, 48)).std((2, 3)).mean()

    assert contrast_levels(0) < 0.01 and contrast_levels(40) > 5


def test_paste_replaces_the_still_scene_and_keeps_what_moves():
    def moving_bar(step, index):
        step["image"].fill(150)
        for env, image in enumerate(step["image"]):
            image[4 + 2 * index + env, 8:24] = (255, 0, 0)

    given = {"protocol": "papers", "paste_share": 1, "shift_px": 2}
    learner, replay = learner_and_replay(edit=moving_bar, **given)
    views = learner.auxiliary_batch(replay.sample(16, np.random.default_rng(0))).views
    moves = (views.clean != 150).any(1)
    changed = (views.augmented - views.clean).abs().amax(1)
    assert moves.sum() == 16 * 16 and changed[moves].max() < 1e-3
    assert changed[~moves].mean() > 40


def test_swapped_backgrounds_leave_each_images_own_object_and_bring_no_other():
    plain = torch.zeros(2, 3, 8, 8)
    plain[0, :, 1, 1] = plain[1, :, 6, 6] = 200
    styled = torch.where(plain > 0, plain, torch.tensor([10.0, 20.0]).view(2, 1, 1, 1))
    swapped = swap_backgrounds(styled, plain)
    assert torch.equal(swapped == 200, plain == 200)
    assert swapped[:, 0, 1, 6].tolist() == [20, 10]
