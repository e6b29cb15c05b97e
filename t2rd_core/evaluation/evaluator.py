"""Score a policy file, with its episodes spread over the cores."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import gymnasium
import numpy as np

from t2rd_core.cores import usable_cores
from t2rd_core.errors import CheckFailed
from t2rd_core.evaluation.rollouts import run_episode
from t2rd_core.evaluation.scores import Episode, Score
from t2rd_core.runtime.policy import Policy

# Takes a policy's `PolicyInfo` and the environment's settings to override. It must be picklable.
RebuildEnv = Callable[..., gymnasium.Env]
RunEpisode = Callable[[Policy, gymnasium.Env, int], Episode]  # from a seed; picklable too
_MAX_PROCESSES = 8  # more GL contexts than this have been seen to hang a driver


class Evaluator:
    """A context manager. Episode i has the seed `seed + i`, however many cores there are."""

    def __init__(
        self, rebuild_env: RebuildEnv, cores: int = 0, run: RunEpisode = run_episode
    ) -> None:
        self._rebuild_env, self._run = rebuild_env, run
        self._processes = min(usable_cores(cores), _MAX_PROCESSES)
        context = multiprocessing.get_context("spawn")
        self._pool = ProcessPoolExecutor(self._processes, context, initializer=_start_worker)

    def score(self, policy_path: Path, episodes: int, seed: int = 0, **env_settings: Any) -> Score:
        # Small shares keep the cores evenly busy and let Ctrl-C through soon. But each builds a
        # simulator of its own, which takes longer than a few episodes.
        count = min(1 + episodes // 4, max(self._processes, episodes // 25))
        shares = [s.tolist() for s in np.array_split(np.arange(seed, seed + episodes), count)]
        work = partial(
            _run_share, policy_path, self._run, partial(self._rebuild_env, **env_settings)
        )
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


def _run_share(
    policy_path: Path, run: RunEpisode, rebuild_env: RebuildEnv, seeds: list[int]
) -> list[Episode]:
    policy = Policy(policy_path, "cpu")
    with closing(rebuild_env(policy.info)) as env:
        return [run(policy, env, seed) for seed in seeds]
