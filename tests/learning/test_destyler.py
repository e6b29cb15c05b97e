import numpy as np
import pytest
import torch
from synthetic import changed_parts, learner_and_replay

from t2rd_core.learning.vision.destyler import Destyler, painting_loss
from t2rd_core.learning.vision.encoders import SpatialSoftmaxEncoder

TINY = {"protocol": "pixels", "image_size_px": 17, "shift_px": 0, "swap_share": 0}


def test_the_policy_is_sacs_own_until_the_second_phase_begins():
    learner, replay = learner_and_replay(**TINY)
    rng, policy = np.random.default_rng(0), learner.policy
    changed = changed_parts(learner, lambda: [learner.update(replay, i, rng) for i in range(4)])
    assert "encoder" in changed and "destyler" not in changed
    images = replay.sample(4, rng).now("image")
    assert torch.equal(policy.eval().encode(images), policy.encoder(policy.window(images)).z)


def test_it_learns_to_paint_the_plain_view_of_a_styled_one():
    def square_on_noise(step, index):
        corner = index % 3 * 4
        step["image"][:] = 100
        step["paired_image"] //= 4
        for name in ("image", "paired_image"):
            step[name][:, corner : corner + 4, 4:8] = 255

    learner, replay = learner_and_replay(edit=square_on_noise, progress=0.6, **TINY)
    rng, policy = np.random.default_rng(0), learner.policy
    for index in range(80):
        learner.update(replay, index, rng)
    batch = replay.sample(8, rng)
    styled, plain = (policy.window(batch.now(name)) for name in ("paired_image", "image"))
    painted = policy.eval().destyler(styled)
    assert (painted - plain).abs().mean() < 0.25 * (styled - plain).abs().mean()
    assert painted[plain == 255].mean() > 200 > painted[plain == 100].max()


def test_to_paint_a_goal_that_is_not_there_costs_more_than_to_miss_one():
    bare = torch.full((9, 3, 8, 8), 128.0)
    with_goal = bare.clone()
    with_goal[0, :, 2:4, 2:4] = 255
    assert painting_loss(with_goal, bare) > painting_loss(bare, with_goal) > 0


def test_a_fault_costs_more_where_the_encoder_looks():
    plain, attention = torch.full((9, 3, 32, 32), 128.0), torch.zeros(9, 1, 8, 8)
    attention[:, :, 1, 1] = 1
    seen, unseen = plain.clone(), plain.clone()
    seen[..., 4:8, 4:8] = unseen[..., 24:28, 24:28] = 200
    assert painting_loss(seen, plain) == pytest.approx(painting_loss(unseen, plain))
    assert painting_loss(seen, plain, attention) > 4 * painting_loss(unseen, plain, attention) > 0


@pytest.mark.parametrize("side_px", [17, 48, 96, 101, 150])
def test_it_fits_an_encoder_that_shrinks_a_large_image(side_px):
    encoder = SpatialSoftmaxEncoder(2, 8, side_px, depth=3)
    images = 255 * torch.rand(2, 6, side_px, side_px)
    painted = Destyler(2, 8, side_px, encoder.shrink)(images)
    assert painted.shape == images.shape
    encoding = encoder(painted)
    assert encoding.z.shape == (2, encoder.size) and encoding.maps.shape[-1] < 24
