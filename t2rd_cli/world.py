"""What the commands share about the user's own arm, scene, task and method."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from t2rd_cli import output
from t2rd_core.errors import InputError
from t2rd_core.settings.idle import idle_settings

if TYPE_CHECKING:
    import gymnasium

    from t2rd_core.settings.schema import Settings
    from t2rd_core.training.run_evaluator import Simulator
    from t2rd_sim.cell.cell import Cell
    from t2rd_sim.env import CellEnv


def add_import_flag(parser: argparse.ArgumentParser) -> None:
    """A flag and no setting, so that no file can cause an import."""
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="A Python module to import, because it registers a gym:ID task. It may be repeated.",
    )


def simulator_for(
    settings: Settings,
    imports: Sequence[str],
    task_file: str | None = None,
    folder: Path | None = None,
    method_file: str | None = None,
) -> Simulator:
    """`folder` is the run's, which may hold copies of the arm, the meshes and the user's code."""
    from t2rd_core.training import kept_inputs
    from t2rd_core.training.run_evaluator import Simulator
    from t2rd_sim.factory import env_id_of, make_env, rebuild_env

    if task_file and (name := Path(task_file).name) != settings.task:
        raise InputError(f"this run's task is {settings.task}, and not {name}")
    code_files = tuple(filter(None, (task_file, method_file)))
    if folder:
        kept_inputs.check_code(folder, code_files)
        kept_inputs.warn_of_changed_meshes(folder, settings.scene)
    given = {"imports": imports, "task_file": task_file, "folder": folder}
    found: dict[str, Any] = {name: value for name, value in given.items() if value}
    make = partial(make_env, env_id_of(settings.task), **found)
    return Simulator(make, partial(rebuild_env, **found), _keep_arm, code_files)


def _keep_arm(env: gymnasium.Env, folder: Path) -> None:
    from t2rd_sim.factory import keep_arm

    keep_arm(env.get_wrapper_attr("cell"), folder)


def describe_cell(
    settings: Settings, task_file: str | None, folder: Path, is_new_run: bool
) -> None:
    """Say what was assumed and what the camera will miss, and refuse a run that cannot learn."""
    from t2rd_sim.factory import make_cell
    from t2rd_sim.preview import blind_camera, sees_goals, view_warnings

    cell = make_cell(settings.task, settings.policy_env, task_file, folder)
    for line in notices_of(cell, settings):
        output.stderr.print(line)
    if is_new_run and not (sees_goals(cell) or cell.robot.camera.on_wrist):
        raise InputError(blind_camera(cell))
    for line in view_warnings(cell, settings.image_size_px):
        output.stderr.print(line)
    if is_new_run and (failure := try_expert(settings, task_file)):
        raise InputError(failure)


def notices_of(cell: Cell, settings: Settings) -> list[str]:
    from t2rd_sim.preview import camera_notices

    idle = (f"{warning}." for warning in cell.scene.idle_warnings(settings.task, settings.robot))
    return [*cell.notices, *cell.task.notices, *camera_notices(cell), *idle]


def try_expert(settings: Settings, task_file: str | None) -> str | None:
    """Why it fails, if this run would imitate it. The built-in cells are known to work."""
    is_taught = settings.imitation_weight and "imitation_weight" not in idle_settings(settings)
    is_rebuilt = any("camera" not in key and not key.endswith("_rgb") for key in settings.scene)
    if not ((settings.imitates or is_taught) and (is_rebuilt or settings.robot or task_file)):
        return None
    from t2rd_sim.factory import env_id_of, make_env
    from t2rd_sim.trial import expert_failure

    keywords = settings.policy_env | {"look": "plain"}
    with closing(make_env(env_id_of(settings.task), task_file=task_file, **keywords)) as env:
        return expert_failure(cast("CellEnv", env.unwrapped))
