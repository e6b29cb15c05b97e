"""Arguments shared by the commands that run a policy in simulation."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from t2rd_cli import output
from t2rd_cli.world import add_moved_robot_flag, add_task_flag, whereabouts
from t2rd_core.errors import InputError
from t2rd_core.files import has_content, output_path
from t2rd_core.settings.groups import MAX_EPISODES
from t2rd_core.training.kept_inputs import find_changed_code


def add_scoring_arguments(parser: argparse.ArgumentParser, episodes: int) -> None:
    parser.add_argument(
        "policy", help="an .onnx file, or a shipped one: reach, peg, insert or pick"
    )
    parser.add_argument(
        "--look",
        help="plain, random, unseen (the default), test1 ... test4; "
        "on a benchmark task train (the default), color_hard, video_hard and others",
    )
    parser.add_argument("--textures", metavar="DIR", help="your photos, on table, floor and wall")
    parser.add_argument("--scene", metavar="FILE", help="another cell than the policy's own")
    add_moved_robot_flag(parser)
    add_task_flag(parser)
    parser.add_argument(
        "--episodes", type=at_least(1, MAX_EPISODES), default=episodes, help=f"({episodes})"
    )
    parser.add_argument("--seed", type=at_least(0), default=0, help="of the first episode")
    output.add_json_flag(parser)


def cell_settings(args: argparse.Namespace, policy_path: Path) -> dict[str, Any]:
    """For `rebuild_env`. The policy's folder may hold the arm and the meshes of its training."""
    if change := find_changed_code(policy_path.parent, filter(None, [args.task_file])):
        output.warn(change)
    scene = {"scene": args.scene} if args.scene else {}
    return whereabouts(args) | scene | {"folder": policy_path.parent}


def check_new_file(path: Path | None, suffixes: tuple[str, ...] = ()) -> None:
    """Called before the work, so that neither it nor an earlier file is lost."""
    if path is None:
        return
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"{path} must end in one of {', '.join(suffixes)}")
    if has_content(path):
        raise InputError(f"{path} exists already; remove it or choose another name")
    output_path(path, suffixes).parent.mkdir(parents=True, exist_ok=True)


def at_least(low: int, most: int = 2**32 - 1) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not low <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not between {low} and {most}")
        return int(text)

    return whole_number
