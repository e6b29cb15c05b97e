"""A whole learner, on a task that takes seconds: point at a dot."""

import numpy as np
import pytest
import torch

from t2rd_core.learning.data.replay_buffer import ReplayBuffer
from t2rd_core.learning.learner import make_learner
from t2rd_core.learning.method import Sizes
from t2rd_core.settings.resolve import resolve

SIDE_PX, EPISODES = 16, 256


def dots(rng):
    """Images of noise with a bright bar, and the bar's place from -0.8 to 0.8."""
    images = rng.integers(0, 64, (EPISODES, SIDE_PX, SIDE_PX, 3), np.uint8)
    columns = rng.integers(2, SIDE_PX - 2, EPISODES)
    images[np.arange(EPISODES), :, columns] = 255
    return images, (columns - 7.5) / 7


@pytest.mark.parametrize(("method", "camera"), [("t2rd", "image"), ("drq", "wrist_image")])
def test_a_method_learns_from_pixels_and_the_reward_of_an_episodes_last_action(method, camera):
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    small = {"image_size_px": SIDE_PX, "encoder_channels": 8, "hidden_size": 32, "mu_size": 8}
    small |= {"batch_size": 32, "auxiliary_batch_size": 8, "learning_rate": 3e-3}
    settings = resolve({"method": method, "protocol": "papers", "return_steps": 3} | small)
    sizes, blind = Sizes(action=1, other_cameras=(camera,) * (camera != "image")), 0 * dots(rng)[0]
    learner, replay = make_learner(settings, sizes, torch.device("cpu")), None
    for _ in range(6):  # episodes of one random action, which is shorter than any n-step return
        (images, places), action = dots(rng), rng.uniform(-1, 1, (EPISODES, 1)).astype(np.float32)
        reward = (1 - np.abs(action[:, 0] - places)).astype(np.float32)
        for ends in (False, True):
            flags = {"first": np.full(EPISODES, not ends), "terminal": np.full(EPISODES, ends)}
            step = {
                "image": blind,
                camera: images,
                "action": action,
                "reward": reward * ends,
            } | flags
            replay = replay or ReplayBuffer(step, learner.replay_columns, 4000, learner.device)
            replay.add(step)
    for index in range(200):
        learner.update(replay, index, rng)
    images, places = dots(rng)
    inputs = {"image": torch.from_numpy(blind), camera: torch.from_numpy(images)}
    actions = learner.policy(**inputs)[0][:, 0].detach().numpy()
    assert np.abs(actions - places).mean() < 0.2  # no constant action gets below 0.4
