"""Where an update's time goes, and whether time and memory stay flat in a long run.

    python -m benchmarks.training.update parts [SETTING=VALUE ...]
    python -m benchmarks.training.update compiled [SETTING=VALUE ...]
    python -m benchmarks.training.update long [SETTING=VALUE ...]

`parts` times the stages of real updates and, in turn with them, the bare encoder passes that
those updates made. `compiled` times updates with and without torch.compile, in turn. `long` runs
ten times the usual steps.
"""

from __future__ import annotations

import argparse
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import psutil
import torch

from t2rd_cli.output import print_table, stderr, stdout
from t2rd_core.learning.vision.encoders import Encoder
from t2rd_core.settings.resolve import resolve
from t2rd_core.settings.schema import Settings
from t2rd_core.training.loop import Trainer
from t2rd_sim import ENV_IDS
from t2rd_sim.factory import make_env

STAGES = {
    "critic_batch": "SAC's views, encoder passes and targets",
    "update_critic": "critics",
    "update_actor": "actor and temperature",
    "_update_targets": "target networks",
    "update_auxiliary": "auxiliary step",
}


def make_trainer(settings: Settings) -> Trainer:
    env = partial(make_env, ENV_IDS[settings.task], **settings.training_env)
    with env() as example:
        (action_size,) = example.action_space.shape
    return Trainer(settings, env, action_size)


def now_s() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def timed(seconds: Counter[str], name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*arguments: Any, **options: Any) -> Any:
        started_s = now_s()
        result = function(*arguments, **options)
        seconds[name] += now_s() - started_s
        return result

    return wrapper


def with_random_steps(given: dict[str, Any]) -> Trainer:
    with closing(make_trainer(resolve(given | {"warmup_steps": 10**6, "steps": 1000}))) as trainer:
        while trainer.steps < 300:
            trainer.advance()
    return trainer


def parts(given: dict[str, Any], seconds_to_run: float = 20.0) -> None:
    trainer = with_random_steps(given)
    settings = trainer.settings
    learner, rng, seconds = trainer.learner, np.random.default_rng(0), Counter()
    passes: list[tuple[torch.Tensor, bool]] = []
    for encoder in (module for module in learner.modules() if isinstance(module, Encoder)):
        encoder.register_forward_hook(lambda _, x, out: passes.append((x[0], out.z.requires_grad)))
    for method, name in STAGES.items():
        setattr(learner, method, timed(seconds, name, getattr(learner, method)))
    beat = settings.actor_every * settings.auxiliary_every

    def updates() -> None:
        passes.clear()
        for index in range(beat):
            learner.update(trainer.replay, index, rng)

    def bare_passes() -> None:
        for images, trains in passes[:]:
            with torch.set_grad_enabled(trains):
                maps = learner.method.encoder(images).maps
            if trains:
                maps.sum().backward()

    for warm_up in (updates, bare_passes):
        warm_up()
    seconds.clear()
    count = 0
    while seconds["whole update"] < seconds_to_run:
        timed(seconds, "whole update", updates)()
        timed(seconds, "bare encoder passes", bare_passes)()
        count += beat
    whole_s = seconds["whole update"]
    rows = ((k, f"{1000 * s / count:.1f}", f"{s / whole_s:.0%}") for k, s in seconds.items())
    print_table(("part", "ms per update", "share"), rows)
    stdout.print(f"update / bare passes = {whole_s / seconds['bare encoder passes']:.2f}")


def compiled(given: dict[str, Any], updates: int = 200) -> None:
    trainers = {mode: with_random_steps(given | {"compile": mode}) for mode in ("never", "always")}
    rng, first, later = np.random.default_rng(0), Counter(), Counter()
    for index in range(-4, updates):
        for mode, trainer in trainers.items():
            update = timed(first if index < 0 else later, mode, trainer.learner.update)
            update(trainer.replay, index, rng)
    stdout.print(f"compiling took {first['always'] - first['never']:.0f} s")
    stdout.print(f"compiled update / plain update = {later['always'] / later['never']:.2f}")


def long(given: dict[str, Any]) -> None:
    usual_steps = resolve(given).steps
    rows, us = [], psutil.Process()

    def cpu_s() -> float:
        """Unlike the wall clock, this does not count the waits for other programs."""
        return sum(sum(p.cpu_times()[:2]) for p in (us, *us.children()))

    with closing(make_trainer(resolve(given | {"steps": 10 * usual_steps}))) as trainer:
        for tenth in range(1, 11):
            started_s, started_cpu_s, before = now_s(), cpu_s(), trainer.steps
            while trainer.steps < tenth * usual_steps:
                trainer.advance()
                if trainer.steps % 400 == 0:
                    trainer.take_metrics()
            step_ms = 1000 * (now_s() - started_s) / (trainer.steps - before)
            cpu_ms = 1000 * (cpu_s() - started_cpu_s) / (trainer.steps - before)
            memory_gb = sum(p.memory_info().rss for p in (us, *us.children())) / 1e9
            rows.append((str(trainer.steps), f"{step_ms:.1f}", f"{cpu_ms:.1f}", f"{memory_gb:.3f}"))
            stderr.print(*rows[-1])
    print_table(("steps", "ms per step", "of CPU time", "GB in all processes"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["parts", "compiled", "long"])
    parser.add_argument("settings", nargs="*", metavar="SETTING=VALUE")
    args = parser.parse_args()
    benchmark = {"parts": parts, "compiled": compiled, "long": long}[args.what]
    benchmark(dict(item.split("=") for item in args.settings))


if __name__ == "__main__":
    main()
