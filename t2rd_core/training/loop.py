"""The loop's one round: act, let the simulators step, and update meanwhile."""

from __future__ import annotations

import time
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

import gymnasium
import numpy as np
import torch

from t2rd_core.cores import usable_cores
from t2rd_core.errors import CheckFailed, InputError
from t2rd_core.learning import hardware
from t2rd_core.learning.data.replay_buffer import ReplayBuffer, replay_bytes
from t2rd_core.learning.data.workers import Step, Workers
from t2rd_core.learning.learner import LEARNERS, make_learner
from t2rd_core.learning.method import Sizes
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.settings.schema import Settings

_RECENT_EPISODES, _RECENT_LONG_EPISODES = 48, 8
_MOST_FILLING_S = 1.0  # of a round, so that a simulator that hangs is still found out


class Trainer:
    """Learner and simulators meet once a round, so only `max_minutes` lets timing matter."""

    def __init__(
        self,
        settings: Settings,
        make_env: Callable[..., gymnasium.Env],
        action_size: int,
        saved: dict[str, Any] | None = None,
        robot: RobotSpec | None = None,
    ) -> None:
        self.settings = settings
        self.steps: int = saved["steps"] if saved else 0
        self.updates: int = saved["updates"] if saved else 0
        self.time_share = 0.0  # of `max_minutes`, which the caller keeps up to date
        # The point of the run at which the replay was begun, which decides its columns.
        self._replay_began: float = saved["replay_began"] if saved else 0.0
        self._device = hardware.pick_device(settings.run.device)
        self._rng = np.random.default_rng([settings.run.seed, self.steps])
        torch.manual_seed(int(self._rng.integers(2**62)))
        self._sums: dict[str, list[torch.Tensor]] = defaultdict(list)
        self._returns = np.zeros(settings.run.envs)
        recent = _RECENT_EPISODES if settings.in_cell else _RECENT_LONG_EPISODES
        self._episodes: deque[dict[str, float]] = deque(maxlen=recent)

        cores = usable_cores(settings.run.cores)
        processes = min(settings.run.envs, max(1, cores - 1 if self._on_gpu else cores // 2))
        # Threads that share a core with a busy simulator hold each other up. Only the paper's
        # encoder is slow enough to leave the simulators idle.
        is_slow = settings.network.encoder == "paper"
        torch.set_num_threads(cores if is_slow else max(1, cores - processes))
        hardware.keep_freed_memory()
        # Far above the seeds of test episodes.
        seeds = self._rng.integers(2**40, 2**62, settings.run.envs).tolist()
        self._workers = Workers(partial(make_env, **label_keywords(settings)), seeds, processes)
        try:
            self._step = self._workers.receive()
            sizes = _sizes(self._step, action_size, robot)
            self.learner = make_learner(settings, sizes, self._device)
            if not saved:
                self.learner.begin(self._step)
            self._schedule(self._replay_began)
            self._random_action = np.zeros((settings.run.envs, action_size), np.float32)
            self.replay = self._make_replay(self._with_actions(self._step))
            if saved:
                self._restore(saved)
        except BaseException:
            self.close()
            raise

    @property
    def progress(self) -> float:
        """From 0 to 1, by the steps or by the clock, whichever is further."""
        return min(1.0, max(self.steps / self.settings.run.steps, self.time_share))

    @property
    def recent_outcome(self) -> dict[str, float]:
        """The mean return of the latest training episodes, which explore, and any success."""
        names = self._episodes[0] if self._episodes else {}
        return {name: float(np.mean([e.get(name, 0) for e in self._episodes])) for name in names}

    def advance(self, interrupted: Callable[[], bool] = lambda: False) -> None:
        settings = self.settings
        self._schedule(self.progress)
        step, columns = self._with_actions(self._step), self.learner.replay_columns
        # A pair takes longer to draw than all the rest of a step.
        pairs = (
            {"paired": "paired_image" in columns} if settings.distils and settings.paired else {}
        )
        self._workers.send(step["action"], **pairs)
        if self.replay.columns != columns and columns <= step.keys():  # a new phase has begun
            del self.replay  # or both would have to fit in memory
            self.replay, self._replay_began = self._make_replay(step), self.progress
        self.replay.add(step)
        is_warm = min(self.steps, self.replay.added_steps) >= settings.updates.warmup_steps
        if is_warm and self.replay.columns == columns:
            began_s = time.monotonic()
            while self._is_update_due(began_s) and not interrupted():
                metrics = self.learner.update(self.replay, self.updates, self._rng)
                for name, value in metrics.items():
                    self._sums[name].append(value)
                self.updates += 1
        self._step = self._workers.receive()
        self._count(self._step)

    def take_metrics(self) -> dict[str, float]:
        """Means since the last call. This is where a run that has diverged is found out."""
        metrics = {name: torch.stack(values).mean().item() for name, values in self._sums.items()}
        self._sums.clear()
        broken = [name for name, value in metrics.items() if not np.isfinite(value)]
        if broken or not all(weight.isfinite().all() for weight in self.learner.parameters()):
            raise CheckFailed(
                f"{broken[0] if broken else 'a weight'} is not finite at step {self.steps}; "
                "a lower learning rate may help"
            )
        return metrics | {f"train/{name}": value for name, value in self.recent_outcome.items()}

    def snapshot(self) -> dict[str, Any]:
        return {
            "steps": self.steps,
            "updates": self.updates,
            "replay_began": self._replay_began,
            "learner": self.learner.snapshot(),
            "replay": self.replay.state_dict(),
        }

    def close(self) -> None:
        self._workers.close()

    @property
    def _on_gpu(self) -> bool:
        return self._device.type == "cuda"

    def _schedule(self, progress: float) -> None:
        self.learner.schedule(round(progress * self.settings.run.steps))

    def _is_update_due(self, round_began_s: float) -> bool:
        """The first time round, a burst of them makes up for the warm-up."""
        if self.updates < self.steps * self.settings.updates.updates_per_step:
            return True
        may_fill = self.settings.run.max_minutes and not self._workers.are_done
        return bool(may_fill) and time.monotonic() - round_began_s < _MOST_FILLING_S

    def _with_actions(self, step: Step) -> Step:
        action, z = self.learner.act(step)
        if not np.isfinite(action).all():
            self.take_metrics()  # names the loss that broke first
            raise CheckFailed(f"an action is not finite at step {self.steps}")
        if self.steps < self.settings.updates.warmup_steps:
            action = self._rng.uniform(-1, 1, action.shape).astype(np.float32)
            if (hold_steps := self.settings.updates.exploration_hold_steps) > 1:
                is_held = self._rng.random((len(action), 1)) > 1 / hold_steps
                action = self._random_action = np.where(is_held, self._random_action, action)
        return step | {"action": action, "features": z}

    def _restore(self, saved: dict[str, Any]) -> None:
        try:
            self.learner.restore(saved["learner"])
            self.replay.load_state_dict(saved["replay"])
        except (RuntimeError, KeyError) as error:
            raise InputError(
                "the checkpoint no longer fits config.yaml, or your own method or task; "
                "undo your edit"
            ) from error

    def _make_replay(self, example: Step) -> ReplayBuffer:
        settings = self.settings
        # A short run needs no full ring. First images of episodes take places too.
        steps = max(settings.run.steps, self.steps)
        capacity = min(settings.updates.replay_capacity, 2 * steps + 1000 * settings.run.envs)
        columns = self.learner.replay_columns
        self.replay_bytes = replay_bytes(example, columns, capacity)
        free_bytes = hardware.free_memory_bytes(self._device)
        if self.replay_bytes > free_bytes:
            raise InputError(
                f"the replay needs {self.replay_bytes / 1e9:.1f} GB, and {free_bytes / 1e9:.1f} GB "
                f"are free on {self._device}; lower --replay-capacity"
            )
        return ReplayBuffer(example, columns, capacity, self._device)

    def _count(self, step: Step) -> None:
        self.steps += int(np.sum(~step["first"]))
        self._returns += step["reward"]
        for env in np.flatnonzero(step["last"]):
            outcome = {"return": self._returns[env], "success": step["is_success"][env]}
            self._episodes.append({k: value for k, value in outcome.items() if not np.isnan(value)})
            self._returns[env] = 0.0


def label_keywords(settings: Settings) -> dict[str, Any]:
    """Ask an environment for the labels that the run's learner needs."""
    labels = LEARNERS[settings.run.learner].labels(settings)
    more_labels = [name for name in labels if name not in ("state", "keypoints")]
    keywords = {"labels": bool(labels), "more_labels": more_labels}
    return {name: value for name, value in keywords.items() if value}


def _sizes(step: Step, action_size: int, robot: RobotSpec | None) -> Sizes:
    labels = {name: step[name].shape[1] for name in ("state", "keypoints") if name in step}
    described = asdict(robot) if robot else None
    inputs = (name for name in step if not name.startswith(("paired_", "pose_")))
    others = tuple(name for name in inputs if name.endswith("_image"))
    return Sizes(action_size, **labels, other_cameras=others, robot=described)
