"""Entry points. A subcommand is a module with `add_arguments(parser)` and `run(args) -> int`."""

from __future__ import annotations

import argparse
import importlib
import re
import sys
from collections.abc import Sequence
from difflib import get_close_matches

from t2rd_core.errors import InputError, T2rdError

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
    "pretrain": ("pretrain", "pretrain the keypoint encoder on many cameras and arms"),
    "doctor": ("doctor", "read the live ROS graph and say what would go wrong"),
}
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="t2rd", description="Camera policies for ROS 2 arms.")
    subparsers = parser.add_subparsers(dest="command", required=True)
    try:
        for name, (module_name, summary) in COMMANDS.items():
            subparser = subparsers.add_parser(
                name, help=summary, description=summary, allow_abbrev=False
            )
            if argv[:1] == [name]:
                command = importlib.import_module(f"t2rd_cli.{module_name}")
                command.add_arguments(subparser)
                flags = re.findall(r"--[\w-]+", subparser.format_help())
        args, unknown = parser.parse_known_args(argv)
        if unknown:
            close = get_close_matches(unknown[0].partition("=")[0], flags, n=1)
            hint = f"did you mean {close[0]}?" if close else "see --help"
            raise InputError(f"unknown argument {unknown[0]}; {hint}")
        return command.run(args)
    except T2rdError as error:
        print(f"t2rd: {error}", file=sys.stderr)
        return error.exit_status
    except OSError as error:
        print(f"t2rd: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return INTERRUPTED


def train_main() -> int:
    return main(["train", *sys.argv[1:]])
