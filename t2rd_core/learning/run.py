"""A whole run: train, validate and save on the way, then export, measure and film the policy."""

from __future__ import annotations

import copy
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import gymnasium
import torch

from t2rd_core.errors import CheckFailed, InputError, Interrupted
from t2rd_core.learning.agent import make_pilot
from t2rd_core.learning.export import export_policy
from t2rd_core.learning.method import Sizes
from t2rd_core.learning.run_folder import MetricsLog, RunFolder
from t2rd_core.learning.trainer import Trainer
from t2rd_core.policy_file import copy_with_info
from t2rd_core.runtime.policy import Policy
from t2rd_core.settings import Settings
from t2rd_core.studies.evaluation import Evaluator, RebuildEnv, Score, record_video

LOG_EVERY_STEPS = 400
TEST_LOOK = "unseen"
_VALIDATION_SEED = 10**9  # far from the seeds of test episodes
_VIDEO_EPISODES = 3


@dataclass(frozen=True)
class Simulator:
    """How a run gets its environments. Both callables are sent to other processes."""

    make_env: Callable[..., gymnasium.Env]  # of the run's task, from keyword settings
    rebuild_env: RebuildEnv


class Reporter(Protocol):
    def say(self, text: str) -> None: ...

    def progress(self, steps: int, success: float | None) -> None: ...


def train(
    settings: Settings, folder: RunFolder, simulator: Simulator, reporter: Reporter, resume: bool
) -> Score:
    """Returns the exported policy's score on the test look."""
    with ExitStack() as stack:
        stack.callback(folder.claim(resume).release)
        run = _Run(settings, folder, simulator, reporter, stack)
        try:
            run.learn()
            return run.finish()
        except (CheckFailed, OSError) as error:
            raise CheckFailed(f"{error}. {run.how_to_resume()}") from error


def export_run(folder: RunFolder, make_env: Callable[..., gymnasium.Env], path: Path) -> None:
    """Write the policy that the run would end with if it ended at its checkpoint."""
    settings, saved = folder.read_settings(), folder.load()
    if saved is None:
        raise InputError(f"{folder.path} has no checkpoint yet")
    with make_env(**settings.policy_env) as env:
        _export(saved["pilot"], settings, Sizes(**saved["sizes"]), env, path)


def _export(
    weights: dict[str, Any], settings: Settings, sizes: Sizes, env: gymnasium.Env, path: Path
) -> None:
    with torch.random.fork_rng(devices=[]):  # validating must not change what is learned next
        pilot = make_pilot(settings, sizes)
    try:
        pilot.load_state_dict(weights)
    except RuntimeError:
        raise InputError("config.yaml no longer fits the checkpoint; undo your edit") from None
    export_policy(pilot, settings, env, path)


class _Run:
    def __init__(
        self,
        settings: Settings,
        folder: RunFolder,
        simulator: Simulator,
        reporter: Reporter,
        stack: ExitStack,
    ) -> None:
        self._settings, self._folder = settings, folder
        self._simulator, self._reporter = simulator, reporter
        saved = folder.load()
        self._started_s = time.monotonic() - (saved["elapsed_s"] if saved else 0.0)
        self._best: dict[str, Any] | None = saved["best"] if saved else None
        self._env = stack.enter_context(simulator.make_env(**settings.policy_env))
        training_env = partial(simulator.make_env, **settings.training_env)
        assert self._env.action_space.shape is not None
        self._trainer = stack.enter_context(
            closing(Trainer(settings, training_env, self._env.action_space.shape[0], saved))
        )
        self._saved_steps = self._trainer.steps
        # Only now, so that a run that was refused leaves the folder free for the next try.
        folder.write_settings(settings)
        log = MetricsLog(folder, saved["metrics_bytes"] if saved else 0, self._saved_steps)
        self._log = stack.enter_context(closing(log))
        self._evaluator = stack.enter_context(Evaluator(simulator.rebuild_env))
        reporter.say(
            f"Training {settings.method} on {settings.task} ({settings.preset} preset, "
            f"{self._trainer.agent.device}) from step {self._saved_steps} in {folder.path}. "
            f"The replay needs {self._trainer.replay_bytes / 1e9:.2f} GB."
        )

    def how_to_resume(self) -> str:
        return (
            f"The run is saved up to step {self._saved_steps}; "
            f"carry on with `t2rd-train --out {self._folder.path} --resume`"
        )

    def learn(self) -> None:
        settings, trainer = self._settings, self._trainer
        saved_at_s = time.monotonic()
        with _noting_signals() as stop:
            while trainer.steps < settings.steps and not stop.is_set():
                before = trainer.steps
                trainer.advance(stop.is_set)
                self._reporter.progress(trainer.steps, trainer.recent_success)
                if _passed(LOG_EVERY_STEPS, before, trainer.steps):
                    self._write_metrics()
                if self._validation_is_due(before) and not stop.is_set():
                    self._validate()
                is_due = time.monotonic() - saved_at_s >= settings.checkpoint_every_s
                if is_due or stop.is_set() or trainer.steps >= settings.steps:
                    saved_at_s = time.monotonic()
                    self._save()
        if stop.is_set():
            if self._saved_steps < trainer.steps:
                self._save()
            raise Interrupted(f"stopped. {self.how_to_resume()}")
        trainer.close()

    def finish(self) -> Score:
        settings, path = self._settings, self._folder.policy
        _export(self._kept_weights(), settings, self._trainer.agent.sizes, self._env, path)
        self._reporter.say(f"Exported {path}. Measuring it on {TEST_LOOK} looks.")
        score = self._evaluator.score(path, settings.test_episodes, look=TEST_LOOK)
        self._write_score("test", score)
        policy = Policy(path, "cpu")
        copy_with_info(path, replace(policy.info, results={TEST_LOOK: asdict(score)}), path)
        with self._simulator.rebuild_env(
            policy.info, look=TEST_LOOK, render_mode="rgb_array"
        ) as env:
            record_video(policy, env, range(_VIDEO_EPISODES), self._folder.video)
        return score

    def _validation_is_due(self, before: int) -> bool:
        settings, steps = self._settings, self._trainer.steps
        on_the_beat = _passed(settings.validate_every, before, steps) or steps >= settings.steps
        late_enough = steps >= settings.validate_after_share * settings.steps
        return on_the_beat and late_enough and settings.validation_episodes > 0

    def _validate(self) -> None:
        settings, agent = self._settings, self._trainer.agent
        self._write_metrics()
        weights = copy.deepcopy(agent.pilot.state_dict())
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch) / "candidate.onnx"
            _export(weights, settings, agent.sizes, self._env, path)
            score = self._evaluator.score(
                path,
                settings.validation_episodes,
                _VALIDATION_SEED,
                look="validation",
                variation=settings.variation,
            )
        self._write_score("validation", score)
        self._reporter.say(f"Step {self._trainer.steps}, validation: {score}")
        if self._best is None or score.mean_return >= self._best["mean_return"]:
            self._best = {"mean_return": score.mean_return, "weights": weights}

    def _kept_weights(self) -> dict[str, Any]:
        if self._best and self._settings.keep == "best":
            return self._best["weights"]
        return self._trainer.agent.pilot.state_dict()

    def _write_metrics(self) -> None:
        metrics = self._trainer.take_metrics()
        counters = {"updates": self._trainer.updates, "elapsed_s": self._elapsed_s()}
        self._log.write(self._trainer.steps, counters | metrics)

    def _write_score(self, name: str, score: Score) -> None:
        values = {f"{name}/return": score.mean_return, "elapsed_s": self._elapsed_s()}
        if score.success_rate is not None:
            values[f"{name}/success"] = score.success_rate
        self._log.write(self._trainer.steps, values)

    def _save(self) -> None:
        self._write_metrics()  # raises if the run has diverged, which keeps the last good file
        extras = {
            "pilot": self._kept_weights(),
            "best": self._best,
            "sizes": asdict(self._trainer.agent.sizes),
            "elapsed_s": self._elapsed_s(),
            "metrics_bytes": self._log.size_bytes,
        }
        self._folder.save(self._trainer.snapshot() | extras)
        self._saved_steps = self._trainer.steps

    def _elapsed_s(self) -> float:
        return round(time.monotonic() - self._started_s, 2)


def _passed(period: int, before: int, now: int) -> bool:
    return now // period > before // period


@contextmanager
def _noting_signals() -> Iterator[threading.Event]:
    """Turns Ctrl-C and SIGTERM into a flag, so that no update is cut in half."""
    stop = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM)
    earlier = [signal.signal(number, lambda *_: stop.set()) for number in numbers]
    try:
        yield stop
    finally:
        for number, handler in zip(numbers, earlier, strict=True):
            signal.signal(number, handler)
