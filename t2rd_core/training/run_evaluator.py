"""Scores a run's weights, always by way of the file that they export to."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium

from t2rd_core.evaluation import Evaluator, RebuildEnv, Score, record_video
from t2rd_core.learning.method import Sizes
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.policy_writer import copy_with_info
from t2rd_core.settings.schema import Settings
from t2rd_core.training.export import export_weights

_VALIDATION_SEED = 10**9  # far from the seeds of test episodes
Weights = dict[str, Any]


@dataclass(frozen=True)
class Simulator:
    """How a run gets its environments. The first two callables are sent to other processes."""

    make_env: Callable[..., gymnasium.Env]  # of the run's task, from keyword settings
    rebuild_env: RebuildEnv
    keep_arm: Callable[[gymnasium.Env, Path], None] | None = None  # copies it into a run's folder
    code_files: tuple[str, ...] = ()  # the user's own task and method


class RunEvaluator:
    def __init__(self, settings: Settings, simulator: Simulator, stack: ExitStack) -> None:
        self._settings, self._simulator = settings, simulator
        # The looks are built now, so that a wrong folder or photo is not found only at the end.
        reads_files = settings.in_cell or settings.benchmark.videos
        for look in settings.score.test_looks if reads_files else ():
            simulator.make_env(**settings.policy_env | settings.look_env(look)).close()
        self.env = stack.enter_context(simulator.make_env(**settings.policy_env))
        self._evaluator = stack.enter_context(Evaluator(simulator.rebuild_env, settings.run.cores))

    def validate(self, weights: Weights, sizes: Sizes) -> Score:
        settings = self._settings
        with self._exported(weights, sizes) as path:
            episodes, look = settings.score.validation_episodes, settings.validation_env
            return self._evaluator.score(path, episodes, _VALIDATION_SEED, **look)

    def test(self, weights: Weights, sizes: Sizes) -> dict[str, Score]:
        with self._exported(weights, sizes) as path:
            return self._test_file(path)

    def publish(self, weights: Weights, sizes: Sizes, path: Path) -> dict[str, Score]:
        """Write the policy file, with its test scores inside. Till then an earlier one stands."""
        with self._exported(weights, sizes) as candidate:
            scores = self._test_file(candidate)
            results = {
                look: asdict(score) | {"stand_in": self._settings.uses_stand_in(look)}
                for look, score in scores.items()
            }
            copy_with_info(candidate, replace(Policy(candidate, "cpu").info, results=results), path)
        return scores

    def film(self, policy_path: Path, video_path: Path) -> None:
        settings, policy = self._settings, Policy(policy_path, "cpu")
        look = settings.look_env(settings.score.test_looks[-1])
        with self._simulator.rebuild_env(policy.info, render_mode="rgb_array", **look) as env:
            record_video(policy, env, range(settings.score.video_episodes), video_path)

    def _test_file(self, path: Path) -> dict[str, Score]:
        settings, episodes = self._settings, self._settings.score.test_episodes
        return {
            look: self._evaluator.score(path, episodes, **settings.look_env(look))
            for look in settings.score.test_looks
        }

    @contextmanager
    def _exported(self, weights: Weights, sizes: Sizes) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch) / "candidate.onnx"
            export_weights(weights, self._settings, sizes, self.env, path)
            yield path
