"""Scores a method that goes on learning in the test look, such as PAD. It runs in torch."""

from __future__ import annotations

import copy
from pathlib import Path

import gymnasium
import numpy as np
import torch
from torch import Tensor

from t2rd_core.errors import InputError
from t2rd_core.learning.agent import Agent
from t2rd_core.learning.hardware import pick_device
from t2rd_core.learning.method import Sizes
from t2rd_core.learning.replay import Batch
from t2rd_core.learning.run_folder import RunFolder
from t2rd_core.methods import find_method
from t2rd_core.studies.evaluation import Score, run_episode

_CROPS = 32


class _AdaptingPolicy:
    """Takes one auxiliary step on the newest transition before each action.

    It also stands in for the replay, with that transition as all there is to read.
    """

    def __init__(self, agent: Agent, seed: int) -> None:
        self._agent, self._rng = agent, np.random.default_rng(seed)
        self._steps: list[dict[str, Tensor]] = []

    def act(self, image: np.ndarray, tool_position_m: np.ndarray | None = None) -> np.ndarray:
        agent = self._agent
        inputs = [
            torch.as_tensor(x[None], device=agent.device)
            for x in (image, tool_position_m)
            if x is not None
        ]
        self._steps = [*self._steps[-1:], {"image": inputs[0]}]
        if len(self._steps) == 2:
            agent.update_auxiliary(Batch(self, np.zeros(_CROPS, np.int64), self._rng))
        with torch.no_grad():
            action = self._steps[-1]["action"] = agent.pilot(*inputs)[0]
        return action[0].cpu().numpy()

    def has(self, name: str) -> bool:
        return name in self._steps[0]

    def read(self, name: str, starts: np.ndarray, later: int) -> Tensor:
        value = self._steps[later][name]
        return value.expand(len(starts), *value.shape[1:])


def load_adapting_agent(run: Path) -> Agent:
    folder = RunFolder(run)
    settings = folder.read_settings()
    if not find_method(settings.method).adapts:
        raise InputError(f"{settings.method} does not adapt at test time; leave out --adapt")
    saved = folder.load_existing()
    agent = Agent(settings, Sizes(**saved["sizes"]), pick_device("auto"))
    agent.restore(saved["agent"])
    return agent


def score_adapting(agent: Agent, env: gymnasium.Env, episodes: int, seed: int = 0) -> Score:
    """Every episode starts from the agent's weights, and the agent ends as it began."""
    trained, outcomes = copy.deepcopy(agent.snapshot()), []
    for episode_seed in range(seed, seed + episodes):
        torch.manual_seed(episode_seed)
        agent.optimisers.schedule(0)  # the rates before their fall
        outcomes.append(run_episode(_AdaptingPolicy(agent, episode_seed), env, episode_seed))
        agent.restore(copy.deepcopy(trained))
    return Score.of(outcomes)
