"""`t2rd train`, also installed as `t2rd-train`."""

from __future__ import annotations

import argparse
import shlex
import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from t2rd_cli import output
from t2rd_cli.setting_flags import add_own_flags, add_setting_flags
from t2rd_cli.world import add_import_flag, describe_cell, simulator_for
from t2rd_core.errors import InputError
from t2rd_core.files import user_path
from t2rd_core.settings import resolve as config
from t2rd_core.settings.catalogue import GYM_PREFIX, is_own_task
from t2rd_core.settings.idle import idle_warnings
from t2rd_core.settings.method_registry import find_settings, is_own_method, load_method
from t2rd_core.settings.schema import Settings

if TYPE_CHECKING:
    from t2rd_core.training.run_folder import RunFolder, Scores

_PLAIN_LINE_EVERY_S = 20.0
_USAGE = "t2rd-train [--task TASK] [--out DIR] [--SETTING VALUE ...]"
_SHORT_HELP = f"""\
usage: {_USAGE}

Train a camera policy in simulation, and export it as DIR/policy.onnx.

  --task TASK        The task: reach (the default), peg, insert, pick or others.
  --out DIR          The run folder. The default is runs/TASK.
  --resume           Continue the run in --out.
  --robot FILE       Your arm's URDF or MJCF. The default is a Franka Panda.
  --tool-frame LINK  The link that carries the tool, such as tool0.
  --scene FILE       A YAML file with your table, workspace, goal and camera.
  --steps N          The number of actions to take in training.
  --seed N           The random seed. The default is 0.
  --method METHOD    The method: t2rd (the default), bit, drq or others.
  --device DEVICE    Where to train: auto (the default), cpu or cuda.
  --config FILE      A YAML file of settings. Flags override it.
  --json             Print the result as one JSON object.
  --help-all         Show every setting, with its default.

examples:
  t2rd-train --task peg --out runs/peg
  t2rd-train --robot ur5e.urdf --tool-frame tool0 --scene my_cell.yaml
  t2rd-train --out runs/peg --resume"""


class _ShortHelp(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(_SHORT_HELP)
        parser.exit()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = _USAGE
    parser.add_argument("-h", "--help", action=_ShortHelp, nargs=0, help="Show the usual flags.")
    parser.add_argument("--help-all", action="help", help="Show every setting, with its default.")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="The run folder. The default is runs/TASK."
    )
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="A YAML file of settings. Flags override it."
    )
    parser.add_argument("--resume", action="store_true", help="Continue the run in --out.")
    add_import_flag(parser)
    output.add_json_flag(parser)
    add_setting_flags(parser)


def add_later_arguments(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    if is_own_method(file := vars(args).get("method", "")):
        name = load_method(file)
        add_own_flags(parser, find_settings(name), config.own_settings(name))


def run(args: argparse.Namespace) -> int:
    in_file = config.read_config(args.config) if args.config else {}
    names = {*Settings.model_fields, *config.own_settings(Path(vars(args).get("method", "")).name)}
    flags = {name: value for name, value in vars(args).items() if name in names}
    given = config.with_absolute_paths(config.laid_over(in_file, flags))
    out = user_path(args.out or _usual_folder(str(given.get("task", "reach"))))
    settings = _resumed_settings(out, given) if args.resume else config.resolve(given)
    config.check_files(settings, out)
    if not args.resume:
        config.check_warm_up(settings)
    for warning in idle_warnings(settings, dict.fromkeys([*config.typed_by_hand(in_file), *flags])):
        output.warn(warning)

    # Only now the slow imports, so that a typing error is reported at once.
    task_file = flags["task"] if is_own_task(flags.get("task", "")) else None
    if settings.robot or settings.scene or is_own_task(settings.task):
        describe_cell(settings, task_file, out, is_new_run=not args.resume)
    from t2rd_core.training.run import train
    from t2rd_core.training.run_folder import RunFolder

    folder = RunFolder(out)
    method_file = flags["method"] if is_own_method(flags.get("method", "")) else None
    simulator = simulator_for(settings, args.imports, task_file, out, method_file)
    reporter = _Reporter(settings.steps)
    with reporter.bar:
        scores = train(settings, folder, simulator, reporter, args.resume)
    if args.json:
        look = settings.test_looks[0]
        first = {"policy": str(folder.policy), "look": look, **asdict(scores.exported[look])}
        stand_ins = list(filter(settings.uses_stand_in, settings.test_looks))
        output.print_json(first | asdict(scores) | {"stand_ins": stand_ins})
    else:
        own_code = ["--task", task_file] if task_file else [f"--import={x}" for x in args.imports]
        _print_ending(settings, folder, scores, own_code)
    return 0


def _usual_folder(task: str) -> Path:
    return Path("runs", Path(task).stem if is_own_task(task) else task.removeprefix(GYM_PREFIX))


def _resumed_settings(out: Path, given: dict[str, Any]) -> Settings:
    file = out / "config.yaml"
    if not file.is_file():
        raise InputError(f"{out} holds no run to resume; leave out --resume to start one")
    stored = config.read_run_settings(file)
    settings = config.resolve(config.laid_over(stored.model_dump(), given))
    config.check_resumable(stored, settings)
    return settings


def _print_ending(settings: Settings, folder: RunFolder, scores: Scores, own: list[str]) -> None:
    say = output.stdout.print
    for how, by_look in (("", scores.exported), (", adapting", scores.adapted)):
        for look, score in by_look.items():
            note = output.STAND_IN_NOTE if settings.uses_stand_in(look) else ""
            say(f"{folder.policy} on {look} looks{how}: {score}{note}")
            if look == settings.test_looks[0]:
                for line in score.details():
                    say(f"  {line}")
    if settings.video_episodes:
        say(f"Watch it in {folder.video}")
    policy = str(folder.policy.absolute())
    if not settings.in_cell or own:
        say(f"Next: {shlex.join(['t2rd', 'eval', policy, *own])}")
        return
    launch = ["ros2", "launch", "t2rd_ros", "policy.launch.py", f"model:={policy}"]
    say(f"Next, on a simulated arm: {shlex.join(launch)}")
    doctor = ["t2rd", "doctor", "--model", policy, "--arm", str(folder.arm)]
    say(f"For a real one, fill in {folder.arm}, then: {shlex.join(doctor)} --image-topic TOPIC")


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
