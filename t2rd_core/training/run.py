"""A whole run: train, validate and save on the way, then export, measure and film the policy."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import gymnasium

from t2rd_core.arms.template import write_arm_file
from t2rd_core.errors import CheckFailed, Interrupted
from t2rd_core.evaluation import Score
from t2rd_core.learning.method import Sizes
from t2rd_core.learning.sac import SacCore
from t2rd_core.processes import handling
from t2rd_core.settings.schema import Settings
from t2rd_core.training.export import check_cell, export_weights
from t2rd_core.training.kept_inputs import keep_inputs
from t2rd_core.training.loop import Trainer
from t2rd_core.training.run_evaluator import RunEvaluator, Simulator, Weights
from t2rd_core.training.run_folder import MetricsLog, RunFolder, Scores
from t2rd_core.training.test_time import score_adapting

LOG_EVERY_STEPS = 400
_HISTORY_SHARES = (0.0, 0.1, 0.25, 0.5)  # of the run, at which `t2rd analyze` finds weights


class Reporter(Protocol):
    def say(self, text: str) -> None: ...

    def progress(self, steps: int, outcome: dict[str, float]) -> None: ...


def train(
    settings: Settings, folder: RunFolder, simulator: Simulator, reporter: Reporter, resume: bool
) -> Scores:
    """Returns the exported policy's scores on the test looks."""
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
    settings, saved = folder.read_settings(), folder.load_existing()
    with make_env(**settings.policy_env) as env:
        export_weights(saved["policy"], settings, Sizes(**saved["sizes"]), env, path)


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
        self._history: dict[int, Weights] = saved["history"] if saved else {}
        self._evaluator = RunEvaluator(settings, simulator, stack)
        training_env = partial(simulator.make_env, **settings.training_env)
        (action_size,) = self._evaluator.env.action_space.shape or ()
        needs_cell = settings.imitates or settings.works_in_metres
        robot = self._evaluator.env.get_wrapper_attr("robot") if needs_cell else None
        if saved:
            check_cell(Sizes(**saved["sizes"]), self._evaluator.env)
        trainer = Trainer(settings, training_env, action_size, saved, robot)
        self._trainer = stack.enter_context(closing(trainer))
        self._saved_steps = self._trainer.steps
        # Only now, so that a run that was refused leaves the folder free for the next try.
        folder.write_settings(settings)
        if settings.cell.robot and simulator.keep_arm and not folder.drawn_arm.exists():
            simulator.keep_arm(self._evaluator.env, folder.path)
        keep_inputs(folder.path, settings.cell.scene, simulator.code_files)
        log = MetricsLog(folder, saved["metrics_bytes"] if saved else 0, self._saved_steps)
        self._log = stack.enter_context(closing(log))
        run = settings.run
        reporter.say(
            f"Training {run.method} on {run.task} ({run.preset} preset, {run.protocol} protocol, "
            f"{trainer.learner.device}) from step {trainer.steps} in {folder.path}. "
            f"The replay needs {trainer.replay_bytes / 1e9:.2f} GB."
        )

    def how_to_resume(self) -> str:
        chosen = {"task": self._settings.run.task, "method": self._settings.run.method}
        own = "".join(f" --{flag} {name}" for flag, name in chosen.items() if name.endswith(".py"))
        return (
            f"The run is saved up to step {self._saved_steps}; "
            f"carry on with `t2rd-train --out {self._folder.path} --resume{own}`"
        )

    def learn(self) -> None:
        settings, trainer = self._settings, self._trainer
        saved_at_s, stop = time.monotonic(), threading.Event()
        # A signal only raises a flag, so that no update is cut in half.
        with handling(lambda *_: stop.set(), signal.SIGINT, signal.SIGTERM):
            if trainer.steps:  # a run always gets its first checkpoint
                self._read_clock()
            while trainer.progress < 1 and not stop.is_set():
                before = trainer.steps
                self._keep_history()
                trainer.advance(stop.is_set)
                self._read_clock()
                self._reporter.progress(trainer.steps, trainer.recent_outcome)
                if _passed(LOG_EVERY_STEPS, before, trainer.steps):
                    self._write_metrics()
                if self._validation_is_due(before) and not stop.is_set():
                    self._validate()
                if self._test_is_due(before) and not stop.is_set():
                    self._write_metrics()
                    self._write_scores(self._evaluator.test(self._weights(), trainer.learner.sizes))
                is_due = time.monotonic() - saved_at_s >= settings.run.checkpoint_every_s
                if is_due or stop.is_set() or trainer.progress == 1:
                    saved_at_s = time.monotonic()
                    self._save()
        if stop.is_set():
            if self._saved_steps < trainer.steps:
                self._save()
            raise Interrupted(f"stopped. {self.how_to_resume()}")
        trainer.close()

    def finish(self) -> Scores:
        settings, folder, learner = self._settings, self._folder, self._trainer.learner
        self._reporter.say(f"Exporting, and measuring on {', '.join(settings.score.test_looks)}.")
        exported = self._evaluator.publish(self._kept_weights(), learner.sizes, folder.policy)
        self._write_scores(exported)
        if settings.in_cell:
            write_arm_file(self._evaluator.env.get_wrapper_attr("robot"), folder.arm)
        adapted = {}
        if isinstance(learner, SacCore) and learner.method.adapts:
            make_env = partial(self._simulator.make_env, **settings.policy_env)
            for look in settings.score.test_looks:
                with make_env(**settings.look_env(look)) as env:
                    adapted[look] = score_adapting(learner, env, settings.score.test_episodes)
        if settings.score.video_episodes:
            self._evaluator.film(folder.policy, folder.video)
        scores = Scores(self._trainer.steps, self._elapsed_s(), exported, adapted)
        folder.write_scores(scores)
        return scores

    def _read_clock(self) -> None:
        if minutes := self._settings.run.max_minutes:
            self._trainer.time_share = self._elapsed_s() / (60 * minutes)

    def _keep_history(self) -> None:
        steps, to_come = self._trainer.steps, _HISTORY_SHARES[len(self._history) :]
        if to_come and self._trainer.progress >= to_come[0]:
            self._history[steps] = self._weights()

    def _test_is_due(self, before: int) -> bool:
        every, steps = self._settings.score.test_every, self._trainer.steps
        return every > 0 and _passed(every, before, steps) and self._trainer.progress < 1

    def _validation_is_due(self, before: int) -> bool:
        score, steps, progress = self._settings.score, self._trainer.steps, self._trainer.progress
        is_due = _passed(score.validate_every, before, steps) or progress == 1
        late_enough = progress >= score.validate_after_share
        return is_due and late_enough and score.validation_episodes > 0

    def _validate(self) -> None:
        self._write_metrics()
        weights = self._weights()
        score = self._evaluator.validate(weights, self._trainer.learner.sizes)
        self._write_scores({"validation": score}, prefix="")
        self._reporter.say(f"Step {self._trainer.steps}, validation: {score}")
        if self._best is None or score.mean_return >= self._best["mean_return"]:
            self._best = {"mean_return": score.mean_return, "weights": weights}

    def _weights(self) -> Weights:
        weights = self._trainer.learner.policy.state_dict()
        return {name: weight.to("cpu", copy=True) for name, weight in weights.items()}

    def _kept_weights(self) -> Weights:
        if self._best and self._settings.score.keep == "best":
            return self._best["weights"]
        return self._weights()

    def _write_metrics(self) -> None:
        metrics = self._trainer.take_metrics()
        counters = {
            "simulator_steps": self._trainer.steps * self._settings.benchmark.action_repeat,
            "updates": self._trainer.updates,
            "elapsed_s": self._elapsed_s(),
        }
        self._log.write(self._trainer.steps, counters | metrics)

    def _write_scores(self, scores: dict[str, Score], prefix: str = "test/") -> None:
        values = {"elapsed_s": self._elapsed_s()}
        for look, score in scores.items():
            values[f"{prefix}{look}/return"] = score.mean_return
            if score.success_rate is not None:
                values[f"{prefix}{look}/success"] = score.success_rate
        self._log.write(self._trainer.steps, values)

    def _save(self) -> None:
        self._write_metrics()  # raises if the run has diverged, which keeps the last good file
        extras = {
            "policy": self._kept_weights(),
            "best": self._best,
            "history": self._history,
            "sizes": asdict(self._trainer.learner.sizes),
            "elapsed_s": self._elapsed_s(),
            "metrics_bytes": self._log.size_bytes,
        }
        self._folder.save(self._trainer.snapshot() | extras)
        self._saved_steps = self._trainer.steps

    def _elapsed_s(self) -> float:
        return round(time.monotonic() - self._started_s, 2)


def _passed(period: int, before: int, now: int) -> bool:
    return now // period > before // period
