"""Scores a method that goes on learning in the test look, such as PAD. It runs in torch."""

from __future__ import annotations

import copy
from pathlib import Path

import gymnasium
import numpy as np
import torch
from torch import Tensor

from t2rd_core.errors import InputError
from t2rd_core.evaluation import Score, run_episode
from t2rd_core.learning.data.replay_buffer import Batch, Later
from t2rd_core.learning.hardware import pick_device
from t2rd_core.learning.learner import make_learner
from t2rd_core.learning.method import Sizes
from t2rd_core.learning.sac import SacCore
from t2rd_core.runtime.spec import IMAGE, TOOL_POSITION
from t2rd_core.settings.method_registry import find_method
from t2rd_core.training.run_folder import RunFolder

_CROPS = 32


class _AdaptingPolicy:
    """Takes one auxiliary step on the newest transition before each action.

    It also stands in for the replay, with that transition as all there is to read.
    """

    def __init__(self, learner: SacCore, seed: int) -> None:
        self._learner, self._rng = learner, np.random.default_rng(seed)
        self._steps: list[dict[str, Tensor]] = []

    def act(
        self, image: np.ndarray, tool_position_m: np.ndarray | None = None, **others: np.ndarray
    ) -> np.ndarray:
        learner = self._learner
        given = {IMAGE: image, TOOL_POSITION: tool_position_m, **others}
        inputs = {
            name: torch.as_tensor(value[None], device=learner.device)
            for name, value in given.items()
            if value is not None
        }
        self._steps = [*self._steps[-1:], dict(inputs)]
        if len(self._steps) == 2:
            learner.update_auxiliary(Batch(self, np.zeros(_CROPS, np.int64), self._rng))
        with torch.no_grad():
            action = self._steps[-1]["action"] = learner.policy(**inputs)[0]
        return action[0].cpu().numpy()

    def has(self, name: str) -> bool:
        return name in self._steps[0]

    def read(self, name: str, starts: np.ndarray, later: Later) -> Tensor:
        value = self._steps[int(later)][name]
        return value.expand(len(starts), *value.shape[1:])


def load_adapting_learner(run: Path) -> SacCore:
    folder = RunFolder(run)
    settings = folder.read_settings()
    if not find_method(settings.run.method).adapts:
        raise InputError(f"{settings.run.method} does not adapt at test time; leave out --adapt")
    saved = folder.load_existing()
    sizes = Sizes(**saved["sizes"])
    # A run that demanded CUDA may be scored on a computer that has none.
    device = pick_device("cpu" if settings.run.device == "cpu" else "auto")
    learner = make_learner(settings, sizes, device)
    assert isinstance(learner, SacCore)
    learner.restore(saved["learner"])
    return learner


def score_adapting(learner: SacCore, env: gymnasium.Env, episodes: int, seed: int = 0) -> Score:
    """Every episode starts from the learner's weights, and the learner ends as it began."""
    trained, outcomes = copy.deepcopy(learner.snapshot()), []
    for episode_seed in range(seed, seed + episodes):
        torch.manual_seed(episode_seed)
        learner.schedule(0)  # the rates before their fall
        outcomes.append(run_episode(_AdaptingPolicy(learner, episode_seed), env, episode_seed))
        learner.restore(copy.deepcopy(trained))
    return Score.of(outcomes)
