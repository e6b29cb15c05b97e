"""Environments in worker processes, which step while the learner updates. Imports no torch."""

from __future__ import annotations

import multiprocessing
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import product
from multiprocessing.connection import Connection
from typing import Any

import cv2
import gymnasium
import numpy as np

from t2rd_core.errors import CheckFailed, T2rdError

ANSWER_TIMEOUT_S = 120.0  # a GL driver can hang

# One array per name, with a row for each environment. `first` marks the start of an episode, and
# `reward` is for the action that led here.
Step = dict[str, np.ndarray]


class Workers:
    """An episode's last step is followed by the first of the next, which ignores its action."""

    def __init__(
        self, make_env: Callable[[], gymnasium.Env], seeds: Sequence[int], processes: int
    ) -> None:
        # Spawned, because a GL display does not survive a fork.
        context = multiprocessing.get_context("spawn")
        self._shares = np.array_split(np.arange(len(seeds)), min(processes, len(seeds)))
        self._pipes: list[Connection] = []
        self._processes = []
        for share in self._shares:
            ours, theirs = context.Pipe()
            arguments = (theirs, make_env, [seeds[index] for index in share.tolist()])
            process = context.Process(target=_serve, args=arguments, daemon=True)
            process.start()
            theirs.close()
            self._pipes.append(ours)
            self._processes.append(process)

    def send(self, actions: np.ndarray, **attributes: Any) -> None:
        """`attributes` are set on each environment before its step."""
        for pipe, share in zip(self._pipes, self._shares, strict=True):
            with suppress(ConnectionError):  # `receive` reports a dead worker
                pipe.send((actions[share], attributes))

    @property
    def are_done(self) -> bool:
        """Whether `receive` would not have to wait."""
        return all(pipe.poll() for pipe in self._pipes)

    def receive(self) -> Step:
        """Waits for the step that `send` began, or for the first observations."""
        rows = [row for index in range(len(self._pipes)) for row in self._answer(index)]
        return {name: np.stack([row[name] for row in rows]) for name in rows[0]}

    def close(self) -> None:
        for process in self._processes:
            process.kill()
            process.join()

    def _answer(self, index: int) -> list[dict[str, Any]]:
        pipe, process = self._pipes[index], self._processes[index]
        try:
            if not pipe.poll(ANSWER_TIMEOUT_S):
                raise CheckFailed(f"a simulator process gave no answer in {ANSWER_TIMEOUT_S:.0f} s")
            answer = pipe.recv()
        except (EOFError, ConnectionError):
            process.join(5)
            raise CheckFailed(f"a simulator process died (exit code {process.exitcode})") from None
        if isinstance(answer, T2rdError):
            raise answer
        return answer


def _serve(pipe: Connection, make_env: Callable[[], gymnasium.Env], seeds: list[int]) -> None:
    # Ctrl-C and schedulers signal the whole group; the learner saves first and then ends us.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    cv2.setNumThreads(0)
    with suppress(EOFError, ConnectionError):
        try:
            envs = [make_env() for _ in seeds]
            rows = [_first_row(env, seed) for env, seed in zip(envs, seeds, strict=True)]
            while True:
                pipe.send(rows)
                actions, attributes = pipe.recv()
                for env, (name, value) in product(envs, attributes.items()):
                    env.set_wrapper_attr(name, value)
                rows = [
                    _first_row(env, None) if row["last"] else _row(*env.step(action))
                    for env, row, action in zip(envs, rows, actions, strict=True)
                ]
        except T2rdError as error:
            pipe.send(error)


def _first_row(env: gymnasium.Env, seed: int | None) -> dict[str, Any]:
    observation, info = env.reset(seed=seed)
    return _row(observation, 0.0, False, False, info) | {"first": True}


def _row(
    observation: Any, reward: Any, terminated: bool, truncated: bool, info: dict[str, Any]
) -> dict[str, Any]:
    return {
        **(observation if isinstance(observation, dict) else {"image": observation}),
        **{name: label for name, label in info.items() if isinstance(label, np.ndarray)},
        "is_success": np.float32(info.get("is_success", np.nan)),  # not every task has one
        "reward": np.float32(reward),
        "terminal": terminated,
        "first": False,
        "last": terminated or truncated,
    }
