"""Entry points. A subcommand is a module with an `Options` model and `run(options) -> Result`.

`train` has a flag for every setting, and so adds and reads its flags itself.
"""

from __future__ import annotations

import argparse
import importlib
import re
import signal
import sys
from collections.abc import Sequence
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path

from t2rd_core.errors import ERROR_PREFIX, InputError, Interrupted, T2rdError
from t2rd_core.files import user_path
from t2rd_core.processes import handling, stop_with_parent

# Name -> (module, summary). Only the chosen module is imported, so that a robot's computer needs
# neither torch nor MuJoCo.
COMMANDS = {
    "demo": ("demo", "Try the policies on a simulated arm, in a web page."),
    "train": ("train", "Train a policy in simulation and export it."),
    "eval": ("evaluate", "Score a policy file in simulation."),
    "export": ("export", "Write the policy file from a run's checkpoint."),
    "tolerance": ("tolerance", "Find how much camera error, delay and blur a policy tolerates."),
    "preview": ("preview", "Show what a policy will see of your arm and scene."),
    "props": ("props", "Write the tasks' objects as files to print."),
    "calibrate": ("calibrate", "Measure the cameras, the table and the tool from the moving arm."),
    "align": ("align", "Compare the real camera's pose with the trained one."),
    "sweep": ("studies.sweep", "Train a grid of methods, tasks, settings and seeds."),
    "report": ("studies.report", "Write tables and learning curves of many runs."),
    "analyze": ("studies.analyze", "Draw figures of what a run's encoder has learned."),
    "replay": ("replay", "Run a policy over a bag, a LeRobot data set, a video or images."),
    "adapt": ("adapt", "Fit a policy to a recording of your own cell."),
    "pretrain": ("pretrain", "Pretrain the keypoint encoder, or the outliner of pick-any."),
    "doctor": ("doctor", "Read the live ROS graph and say what would go wrong."),
}


def main(argv: Sequence[str] | None = None) -> int:
    try:
        with handling(signal.default_int_handler, signal.SIGTERM):
            stop_with_parent()
            return _run(list(sys.argv[1:] if argv is None else argv))
    except T2rdError as error:
        print(f"{ERROR_PREFIX}{error}", file=sys.stderr)
        return error.exit_status
    except OSError as error:
        print(f"{ERROR_PREFIX}{error}", file=sys.stderr)
        return 2
    except ModuleNotFoundError as error:
        if find_spec("mujoco"):
            raise
        remedy = "this command needs the full install, `pip install .`, and not a robot's"
        print(f"{ERROR_PREFIX}{error}; {remedy}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return Interrupted.exit_status


def train_main() -> int:
    return main(["train", *sys.argv[1:]])


def _run(argv: list[str]) -> int:
    if argv[:1] == ["--json"]:
        argv = [*argv[1:2], "--json", *argv[2:]]
    parser = argparse.ArgumentParser(prog="t2rd", description="Camera policies for ROS 2 arms.")
    parser.add_argument("--version", action=_Version, nargs=0, help="Print the version.")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (_, summary) in COMMANDS.items():
        subparsers.add_parser(
            name, help=summary, description=summary, allow_abbrev=False, conflict_handler="resolve"
        ).add_argument(
            "--version", action=_Version, nargs=0, help=argparse.SUPPRESS, default=argparse.SUPPRESS
        )
    if not argv or argv[0] not in COMMANDS:
        parser.parse_known_args(argv)
        raise InputError(f"unknown argument {argv[0]}; the command comes first, see --help")
    subparser = subparsers.choices[argv[0]]
    command = importlib.import_module(f"t2rd_cli.commands.{COMMANDS[argv[0]][0]}")
    if argv[0] == "train":
        command.add_arguments(subparser)
        command.add_later_arguments(subparser, parser.parse_known_args(argv)[0])
        args = _parse(subparser, argv[1:])
        vars(args).update({k: user_path(v) for k, v in vars(args).items() if isinstance(v, Path)})
        return command.run(args)
    from t2rd_cli import flags, output  # here, where a Ctrl-C during the import is caught

    flags.add_flags(subparser, command.Options)
    output.add_json_flag(subparser)
    given = vars(_parse(subparser, argv[1:]))
    with output.only_json(as_json := given.pop("json")):
        result = command.run(command.Options.checked(given, argv[0]))
    if as_json:
        output.print_json(result.report)
    return int(result.failed)


def _parse(parser: argparse.ArgumentParser, arguments: list[str]) -> argparse.Namespace:
    args, unknown = parser.parse_known_args(arguments)
    if unknown:
        known = re.findall(r"--[\w-]+", parser.format_help())
        close = get_close_matches(unknown[0].partition("=")[0], known, n=1)
        hint = f"did you mean {close[0]}?" if close else "see --help"
        raise InputError(f"unknown argument {unknown[0]}; {hint}")
    return args


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # slow enough to be felt in every command

        print(f"t2rd {version('t2rd_ros')}")
        parser.exit()
