"""Run a policy through episodes of an environment."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Protocol

import gymnasium
import numpy as np

from t2rd_core.evaluation.scores import Episode
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.video import VideoWriter

_FINAL_STEPS = 10


class Actor(Protocol):
    def act(self, image: np.ndarray, tool_position_m: np.ndarray | None = None) -> np.ndarray: ...


def run_episode(
    policy: Actor, env: gymnasium.Env, seed: int, on_step: Callable[[], None] = lambda: None
) -> Episode:
    observation, info = env.reset(seed=seed)
    total_reward, speeds_m_s, over = 0.0, [], False
    while not over:
        on_step()
        if isinstance(observation, dict):
            action = policy.act(observation["image"], observation["tool_position"])
        else:
            action = policy.act(observation)
        observation, reward, terminated, truncated, info = env.step(action)
        total_reward += float(reward)
        over = terminated or truncated
        if "speed_m_s" in info:
            speeds_m_s.append(info["speed_m_s"])
    final_speed_m_s = float(np.mean(speeds_m_s[-_FINAL_STEPS:])) if speeds_m_s else None
    return Episode(info.get("is_success"), total_reward, final_speed_m_s)


def record_video(policy: Policy, env: gymnasium.Env, seeds: Iterable[int], path: Path) -> None:
    with VideoWriter(path, env.metadata["render_fps"]) as video:
        for seed in seeds:
            run_episode(policy, env, seed, lambda: video.write(np.asarray(env.render())))
