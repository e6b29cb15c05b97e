"""`t2rd train`, also installed as `t2rd-train`."""

from __future__ import annotations

import argparse
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from t2rd_cli import output
from t2rd_cli.world import add_import_flag, describe_cell, simulator_for
from t2rd_core.catalogue import GYM_PREFIX
from t2rd_core.config import check_files, check_resumable, read_config, resolve, with_absolute_paths
from t2rd_core.errors import InputError
from t2rd_core.settings import GROUPS, Settings

_PLAIN_LINE_EVERY_S = 20.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "t2rd-train [--task TASK] [--out DIR] [--config FILE] [--SETTING VALUE ...]"
    parser.add_argument("--out", type=Path, metavar="DIR", help="the run's folder (runs/TASK)")
    parser.add_argument("--config", type=Path, metavar="FILE", help="YAML settings; flags win")
    parser.add_argument("--resume", action="store_true", help="carry on the run in --out")
    add_import_flag(parser)
    output.add_json_flag(parser)
    fast, paper = resolve({}), resolve({"preset": "paper"})
    listed = set()
    for group in GROUPS:
        section = parser.add_argument_group((group.__doc__ or "").rstrip("."))
        for name, field in group.model_fields.items():
            if name in listed:
                continue
            listed.add(name)
            value, paper_value = _as_typed(getattr(fast, name)), _as_typed(getattr(paper, name))
            same = value == paper_value or name == "preset"
            default = value if same else f"{value}; paper: {paper_value}"
            options: dict[str, Any] = {"metavar": "X"}
            if field.annotation is bool:
                options = {"action": argparse.BooleanOptionalAction}
            elif get_origin(field.annotation) is Literal:
                options = {"metavar": "|".join(get_args(field.annotation))}
            section.add_argument(
                f"--{name.replace('_', '-')}",
                default=argparse.SUPPRESS,
                help=f"{field.description} ({default})",
                **options,
            )


def _as_typed(value: object) -> object:
    return ",".join(value) if isinstance(value, tuple) else None if value == {} else value


def run(args: argparse.Namespace) -> int:
    given = read_config(args.config) if args.config else {}
    given |= {name: value for name, value in vars(args).items() if name in Settings.model_fields}
    given = with_absolute_paths(given)
    out = args.out or Path("runs") / str(given.get("task", "reach")).removeprefix(GYM_PREFIX)
    settings = _resumed_settings(out, given) if args.resume else resolve(given)
    check_files(settings)

    # Only now the slow imports, so that a typing error is reported at once.
    if settings.robot or settings.scene:
        describe_cell(settings)
    from t2rd_core.learning.run import train
    from t2rd_core.learning.run_folder import RunFolder

    folder = RunFolder(out)
    simulator = simulator_for(settings, args.imports)
    reporter = _Reporter(settings.steps)
    with reporter.bar:
        scores = train(settings, folder, simulator, reporter, args.resume)
    if args.json:
        look = settings.test_looks[0]
        first = {"policy": str(folder.policy), "look": look, **asdict(scores.exported[look])}
        stand_ins = list(filter(settings.uses_stand_in, settings.test_looks))
        output.print_json(first | asdict(scores) | {"stand_ins": stand_ins})
        return 0
    for how, by_look in (("", scores.exported), (", adapting", scores.adapted)):
        for look, score in by_look.items():
            note = output.STAND_IN_NOTE if settings.uses_stand_in(look) else ""
            output.stdout.print(f"{folder.policy} on {look} looks{how}: {score}{note}")
    if settings.video_episodes:
        output.stdout.print(f"Watch it in {folder.video}")
    return 0


def _resumed_settings(out: Path, given: dict[str, Any]) -> Settings:
    config = out.expanduser() / "config.yaml"
    if not config.is_file():
        raise InputError(f"{out} holds no run to resume; leave out --resume to start one")
    stored = resolve(read_config(config))
    settings = resolve(stored.model_dump() | given)
    check_resumable(stored, settings)
    return settings


class _Reporter:
    """A live bar on a terminal, and a line now and then in a log file."""

    def __init__(self, steps: int) -> None:
        self.bar = Progress(
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
            TextColumn("left, {task.description}"),
            console=output.stderr,
            transient=True,
            disable=not output.stderr.is_terminal,
            refresh_per_second=2,
        )
        self._task = self.bar.add_task("starting", total=steps)
        self._steps = steps
        self._printed_at_s = time.monotonic()
        self._started = False

    def say(self, text: str) -> None:
        output.stderr.print(text)

    def progress(self, steps: int, outcome: dict[str, float]) -> None:
        if not self._started:
            # The steps of a resumed run's past must not count towards its speed.
            self.bar.reset(self._task, completed=steps)
            self._started = True
        text = "no episode yet"
        if "success" in outcome:
            text = f"{outcome['success']:.0%} success while exploring"
        elif outcome:
            text = f"return {outcome['return']:.0f} while exploring"
        self.bar.update(self._task, completed=steps, description=text)
        if self.bar.disable and time.monotonic() - self._printed_at_s > _PLAIN_LINE_EVERY_S:
            self._printed_at_s = time.monotonic()
            left_s = self.bar.tasks[0].time_remaining or 0
            self.say(f"Step {steps}/{self._steps}, {left_s / 60:.1f} min left, {text}")
