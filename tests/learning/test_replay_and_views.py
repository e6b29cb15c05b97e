import io

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from synthetic import PAPER, agent_and_replay

from t2rd_core.learning.augment import colour_jitter, cut_windows, cutout, random_convolution
from t2rd_core.learning.overlay import Overlay
from t2rd_core.learning.replay import Replay, replay_bytes
from t2rd_core.learning.views import Views

CPU = torch.device("cpu")


def counting_step(row, frames=3):
    """Two environments with five pictures an episode. Pixels hold the row, or 100 more."""
    level = np.array([row, row + 100], np.uint8)
    image = np.broadcast_to(level[:, None, None, None], (2, 4, 4, 3 * frames)).copy()
    return {"image": image, "reward": level.astype(np.float32), "first": np.full(2, row % 5 == 0)}


def filled(rows, capacity):
    replay = Replay(counting_step(0), capacity, CPU)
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


def test_the_newest_share_leaves_old_steps_out():
    batch = filled(40, capacity=200).sample(300, np.random.default_rng(0), newest_share=0.25)
    assert (batch.now("reward") % 100).min() == 30


def test_each_picture_is_stored_once_and_only_used_rows_are_saved():
    assert replay_bytes(counting_step(0), capacity=10) == 10 * (4 * 4 * 3 + 4)
    replay, restored, file = filled(9, capacity=100_000), filled(0, 100_000), io.BytesIO()
    torch.save(replay.state_dict(), file)
    assert file.tell() < 10_000
    restored.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    ours, theirs = (
        r.sample(20, np.random.default_rng(0)).next("image") for r in (replay, restored)
    )
    assert torch.equal(ours, theirs)


def test_windows_equal_cuts_from_an_edge_padded_picture():
    images = torch.randint(256, (3, 8, 8, 6), dtype=torch.uint8)
    corners = torch.tensor([[-2, 1], [0, 0], [2, -1]])
    padded = F.pad(images.permute(0, 3, 1, 2).float(), (2, 2, 2, 2), "replicate")
    windows = cut_windows(images, corners, 8)
    for window, whole, (x, y) in zip(windows, padded, corners + 2, strict=True):
        assert torch.equal(window, whole[:, y : y + 8, x : x + 8])


@pytest.mark.parametrize(
    "given", [{"strong_share": 0}, PAPER | {"paired": True, "strong_share": 0}]
)
def test_views_and_keypoints_share_one_window(given):
    agent, replay = agent_and_replay(**given)
    side_px = agent.settings.image_size_px
    for name in ("image", "paired_image"):
        replay._columns[name].zero_()[:, 20, 30] = 255
    replay._columns["keypoints"][:] = torch.tensor([30.5, 20.5]) / side_px * 2 - 1
    views = Views(replay.sample(16, np.random.default_rng(0)), agent.settings, agent._augmenter)
    x, y = ((views.keypoints[:, 0] + 1) / 2 * agent.settings.window_px).long().T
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
