"""What the commands share about the user's own arm, scene and environment."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from t2rd_cli import output

if TYPE_CHECKING:
    from t2rd_core.learning.run_evaluator import Simulator
    from t2rd_core.settings import Settings


def add_import_flag(parser: argparse.ArgumentParser) -> None:
    """A flag and no setting, so that no file can cause an import."""
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module that registers the gym:ID task",
    )


def add_moved_robot_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--robot", metavar="FILE", help="the policy's URDF or MJCF, if it moved")


def whereabouts(args: argparse.Namespace) -> dict[str, Any]:
    """What the flags add to a policy file for its environment to be found."""
    return {name: value for name in ("robot", "imports") if (value := vars(args).get(name))}


def simulator_for(settings: Settings, imports: Sequence[str]) -> Simulator:
    from t2rd_core.learning.run_evaluator import Simulator
    from t2rd_sim import ENV_IDS, GYM_ID
    from t2rd_sim.factory import make_env, rebuild_env

    env_id = GYM_ID if settings.gym_id else ENV_IDS[settings.task]
    found: dict[str, Any] = {"imports": imports} if imports else {}
    return Simulator(partial(make_env, env_id, **found), partial(rebuild_env, **found))


def describe_cell(settings: Settings) -> None:
    """Say what was assumed about the arm, and what the camera will miss."""
    from t2rd_sim.factory import make_cell
    from t2rd_sim.preview import view_warnings

    cell = make_cell(settings.task, settings.policy_env)
    for line in (*cell.notices, *view_warnings(cell, settings.image_size_px)):
        output.stderr.print(line)
