"""Score a policy file, with its episodes spread over the cores."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import cv2
import gymnasium
import numpy as np

from t2rd_core.cores import usable_cores
from t2rd_core.errors import CheckFailed
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.video import VideoWriter

# Takes a policy's `PolicyInfo` and the environment's settings to override. It must be picklable.
RebuildEnv = Callable[..., gymnasium.Env]
_FINAL_STEPS = 10
_MAX_PROCESSES = 8  # more GL contexts than this have been seen to hang a driver


class Actor(Protocol):
    def act(self, image: np.ndarray, tool_position_m: np.ndarray | None = None) -> np.ndarray: ...


class Episode(NamedTuple):
    success: bool | None
    total_reward: float
    final_speed_m_s: float | None  # the mean over the last steps


@dataclass(frozen=True)
class Score:
    """Figures that a task does not define are None."""

    success_rate: float | None
    ci95: tuple[float, float] | None  # Wilson's interval
    mean_return: float
    episodes: int
    final_speed_m_s: float | None  # the median over successful episodes

    @classmethod
    def of(cls, episodes: list[Episode]) -> Score:
        from scipy.stats import binomtest  # slow to import, and no worker needs it

        count, mean_return = len(episodes), float(np.mean([e.total_reward for e in episodes]))
        if episodes[0].success is None:
            return cls(None, None, mean_return, count, None)
        successes = [episode for episode in episodes if episode.success]
        low, high = binomtest(len(successes), count).proportion_ci(method="wilson")
        speeds = [e.final_speed_m_s for e in successes if e.final_speed_m_s is not None]
        speed = float(np.median(speeds)) if speeds else None
        return cls(len(successes) / count, (float(low), float(high)), mean_return, count, speed)

    def __str__(self) -> str:
        if self.success_rate is None or self.ci95 is None:
            return f"return {self.mean_return:.1f} over {self.episodes} episodes"
        return (
            f"{self.success_rate:.1%} success over {self.episodes} episodes "
            f"(95% interval {self.ci95[0]:.1%} to {self.ci95[1]:.1%}), "
            f"return {self.mean_return:.1f}"
        )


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


class Evaluator:
    """A context manager. Episode i has the seed `seed + i`, however many cores there are."""

    def __init__(self, rebuild_env: RebuildEnv, cores: int = 0) -> None:
        self._rebuild_env = rebuild_env
        self._processes = min(usable_cores(cores), _MAX_PROCESSES)
        context = multiprocessing.get_context("spawn")
        self._pool = ProcessPoolExecutor(self._processes, context, initializer=_start_worker)

    def score(self, policy_path: Path, episodes: int, seed: int = 0, **env_settings: Any) -> Score:
        # Small shares keep the cores evenly busy and let Ctrl-C through soon. But each builds a
        # simulator of its own, which takes longer than a few episodes.
        count = min(1 + episodes // 4, max(self._processes, episodes // 25))
        shares = [s.tolist() for s in np.array_split(np.arange(seed, seed + episodes), count)]
        work = partial(_run_share, policy_path, partial(self._rebuild_env, **env_settings))
        try:
            return Score.of([episode for done in self._pool.map(work, shares) for episode in done])
        except BrokenProcessPool:
            raise CheckFailed("a simulator process died while it scored the policy") from None

    def __enter__(self) -> Evaluator:
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    cv2.setNumThreads(0)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A pool's workers would otherwise outlive a parent that was killed."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _run_share(policy_path: Path, rebuild_env: RebuildEnv, seeds: list[int]) -> list[Episode]:
    policy = Policy(policy_path, "cpu")
    with closing(rebuild_env(policy.info)) as env:
        return [run_episode(policy, env, seed) for seed in seeds]
