"""Agents and replays filled with random data, small enough to update in milliseconds."""

import numpy as np
import torch

from t2rd_core.learning.data.replay_buffer import ReplayBuffer
from t2rd_core.learning.learner import make_learner
from t2rd_core.learning.method import Sizes
from t2rd_core.settings.resolve import resolve

SIZES = Sizes(action=2, state=6, keypoints=3)
SMALL = {"batch_size": 4, "auxiliary_batch_size": 4, "encoder_channels": 8, "hidden_size": 16}
SMALL |= {"tlda_grid": 2, "trp_horizon": 3}
PAPER = {"preset": "paper", "image_size_px": 52, "crop_px": 48, "shift_px": 0}


def agent_and_replay(device="cpu", lean=False, **given):
    """With `lean` the replay buffer has only the columns that it would have in a run."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    settings = resolve(SMALL | {"compile": "never"} | given)
    agent = make_learner(settings, SIZES, torch.device(device))
    shape = (2, settings.image_size_px, settings.image_size_px, 3 * settings.frames)

    def step(index):
        pictures = ("image", "paired_image")[: 1 + settings.paired]
        step = {name: rng.integers(0, 256, shape, np.uint8) for name in pictures}
        sizes = {"tool_position": (3,), "state": (6,), "keypoints": (3, 2), "reward": ()}
        step |= {name: rng.random((2, *size), np.float32) for name, size in sizes.items()}
        step["action"], step["features"] = agent.act(step)
        return step | {"terminal": np.zeros(2, bool), "first": np.full(2, index == 0)}

    replay = ReplayBuffer(step(0), 100, agent.device, agent.unread_columns if lean else ())
    for index in range(12):
        replay.add(step(index))
    return agent, replay


def changed_parts(agent, action):
    """The names of the agent's networks whose weights `action` changes."""
    before = {name: weight.clone() for name, weight in agent.named_parameters()}
    action()
    names = (name for name, w in agent.named_parameters() if not torch.equal(w, before[name]))
    return {name.removeprefix("method.").split(".")[0] for name in names}
