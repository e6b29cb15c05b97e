"""Entry points. A subcommand is a module with `add_arguments(parser)` and `run(args) -> int`.

If some of its flags depend on others, it adds them in `add_later_arguments(parser, args)`.
"""

from __future__ import annotations

import argparse
import importlib
import re
import signal
import sys
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

from t2rd_core.errors import InputError, T2rdError
from t2rd_core.files import user_path
from t2rd_core.processes import handling, stop_with_parent

# Name -> (module, summary). Only the chosen module is imported, so that a robot's computer needs
# neither torch nor MuJoCo.
COMMANDS = {
    "train": ("train", "train a policy in simulation and export it"),
    "eval": ("evaluate", "score a policy file in its own task"),
    "export": ("export", "write the policy file from a run's checkpoint"),
    "tolerance": ("tolerance", "find how much camera error, delay and blur a policy stands"),
    "preview": ("preview", "show what a policy will see of your arm and scene"),
    "align": ("align", "compare the real camera's pose with the trained one"),
    "sweep": ("sweep", "train a grid of methods, tasks, settings and seeds"),
    "report": ("report", "write tables and learning curves of many runs"),
    "analyze": ("analyze", "draw what a run's representation holds"),
    "replay": ("replay", "run a policy over a ROS 2 bag or a video, without ROS"),
    "adapt": ("adapt", "fit a policy to a recording of your own cell"),
    "pretrain": ("pretrain", "pretrain the keypoint encoder on many cameras and arms"),
    "doctor": ("doctor", "read the live ROS graph and say what would go wrong"),
}
INTERRUPTED = 130
ERROR_PREFIX = "t2rd: "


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
    except KeyboardInterrupt:
        return INTERRUPTED


def train_main() -> int:
    return main(["train", *sys.argv[1:]])


def _run(argv: list[str]) -> int:
    if argv[:1] == ["--json"]:
        argv = [*argv[1:2], "--json", *argv[2:]]
    parser = argparse.ArgumentParser(prog="t2rd", description="Camera policies for ROS 2 arms.")
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (_, summary) in COMMANDS.items():
        subparsers.add_parser(
            name, help=summary, description=summary, allow_abbrev=False, conflict_handler="resolve"
        ).add_argument("--version", action=_Version, nargs=0, help=argparse.SUPPRESS)
    if not argv or argv[0] not in COMMANDS:
        parser.parse_known_args(argv)
        raise InputError(f"unknown argument {argv[0]}; the command comes first, see --help")
    subparser = subparsers.choices[argv[0]]
    command = importlib.import_module(f"t2rd_cli.commands.{COMMANDS[argv[0]][0]}")
    command.add_arguments(subparser)
    args, unknown = parser.parse_known_args(argv)
    if hasattr(command, "add_later_arguments"):
        command.add_later_arguments(subparser, args)
        args, unknown = parser.parse_known_args(argv)
    if unknown:
        flags = re.findall(r"--[\w-]+", subparser.format_help())
        close = get_close_matches(unknown[0].partition("=")[0], flags, n=1)
        hint = f"did you mean {close[0]}?" if close else "see --help"
        raise InputError(f"unknown argument {unknown[0]}; {hint}")
    # The shell leaves the ~ of --out=~/runs as it is.
    vars(args).update({k: user_path(v) for k, v in vars(args).items() if isinstance(v, Path)})
    return command.run(args)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # slow enough to be felt in every command

        print(f"t2rd {version('t2rd_ros')}")
        parser.exit()
