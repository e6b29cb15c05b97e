"""Learners and replays filled with random data, small enough to update in milliseconds."""

import numpy as np
import torch

from t2rd_core.learning.data.replay_buffer import ReplayBuffer
from t2rd_core.learning.learner import make_learner
from t2rd_core.learning.method import Sizes
from t2rd_core.settings.resolve import resolve

SIZES = Sizes(action=2, state=6, keypoints=3)
SMALL = {"batch_size": 4, "auxiliary_batch_size": 4, "encoder_channels": 8, "hidden_size": 16}
SMALL |= {"tlda_grid": 2, "trp_horizon": 3, "pose_batch_size": 2}
SMALL |= {"in_metres": False}  # random keypoints belong to no cell
PAPER = {"preset": "paper", "image_size_px": 52, "crop_px": 48, "shift_px": 0}
_SHAPES = {"tool_position": (3,), "state": (6,), "reward": (), "expert_action": (2,)}
_SHAPES |= {"keypoints": (3, 2), "pose_keypoints": (3, 2), "keypoint_shifts": (4, 3, 2)}
_SHAPES |= {"in_view": (3,), "pose_in_view": (3,), "impact_cost": ()}


def learner_and_replay(device="cpu", edit=lambda step, index: None, progress=0, **given):
    """The replay has the columns that it would have in a run. `edit` may change each step."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    settings = resolve(SMALL | {"compile": "never"} | given)
    learner = make_learner(settings, SIZES, torch.device(device))
    if progress:
        learner.schedule(progress * settings.steps)
    shape = (2, settings.image_size_px, settings.image_size_px, 3 * settings.frames)

    def step(index):
        step = {name: rng.integers(0, 256, shape, np.uint8) for name in ("image", "paired_image")}
        step["pose_image"] = step["image"][..., :3]
        step |= {name: rng.random((2, *size), np.float32) for name, size in _SHAPES.items()}
        step["action"], step["features"] = learner.act(step)
        step["is_success"] = np.ones(2, np.float32)
        step["paired_shown"] = np.ones((2, 2), np.float32)
        edit(step, index)
        return step | {"terminal": np.zeros(2, bool), "first": np.full(2, index == 0)}

    replay = ReplayBuffer(step(0), learner.replay_columns, 100, learner.device)
    for index in range(12):
        replay.add(step(index))
    return learner, replay


def changed_parts(learner, action):
    """The names of the learner's networks whose weights `action` changes."""
    before = {name: weight.clone() for name, weight in learner.named_parameters()}
    action()
    names = (name for name, w in learner.named_parameters() if not torch.equal(w, before[name]))
    return {name.removeprefix("method.").split(".")[0] for name in names}
