"""Build environments and cells from settings. These functions can be handed to workers.

Beside the settings, which may come from a stored file, they take what only a flag or an argument
gives: `task_file`, the user's own task, and `folder`, the run that may hold copies of the arm
and of the meshes.
"""

from __future__ import annotations

import logging
import multiprocessing
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from t2rd_core.arms.built_in import BUILT_IN_ARMS, PANDA
from t2rd_core.errors import InputError
from t2rd_core.runtime.metadata import PolicyInfo
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.settings.catalogue import DRAWN_ARM_FILE, GYM_PREFIX, is_own_task
from t2rd_core.settings.scene import CAMERA_PREFIXES, load_scene
from t2rd_core.training.kept_inputs import with_kept_meshes
from t2rd_sim import ENV_IDS, GYM_ID, OWN_TASK_ID

if TYPE_CHECKING:
    from t2rd_sim.cell.cell import Cell
    from t2rd_sim.tasks import Task

Place = str | Path | None

_OF_CELL = ("robot", "tool_frame", "base_frame", "scene", "drawing", "tolerant")
_OF_GYM = ("gym_id", "gym_arguments", "gym_camera")
_STORED_SETTINGS = {"image_size_px", "frames", "proprio", "action_repeat", *_OF_CELL, *_OF_GYM}
_SAME_POSE_RAD = 2e-3


def env_id_of(task: str) -> str:
    if task.startswith(GYM_PREFIX):
        return GYM_ID
    return OWN_TASK_ID if is_own_task(task) else ENV_IDS[task]


def make_env(
    env_id: str, *, task_file: Place = None, folder: Place = None, **settings: Any
) -> gymnasium.Env:
    # Gymnasium would import the module in an id such as `module:Name`, and ids come from files.
    if env_id not in (*ENV_IDS.values(), GYM_ID, OWN_TASK_ID):
        raise InputError(f"unknown environment {env_id!r}; known: {', '.join(ENV_IDS.values())}")
    if "imports" in settings and env_id != GYM_ID:
        raise InputError("--import is for gym:ID tasks")
    if env_id == OWN_TASK_ID:
        settings["task"] = _own_task("a file of your own", task_file)
    elif task_file:
        raise InputError(f"{task_file} is not needed: the task of {env_id} is built in")
    return gymnasium.make(env_id, disable_env_checker=True, **_with_kept_inputs(settings, folder))


def make_cell(
    task: str, settings: dict[str, Any], task_file: Place = None, folder: Place = None
) -> Cell:
    """The cell of the environment that has these settings."""
    from t2rd_sim.cell.cell import Cell

    settings = _with_kept_inputs(settings, folder)
    chosen = _own_task(task, task_file) if is_own_task(task) else task
    return Cell(chosen, **{name: settings[name] for name in _OF_CELL if name in settings})


def keep_arm(cell: Cell, folder: Path) -> None:
    """Copy the user's arm into a new run's folder, as it is drawn."""
    if cell.arm.source not in BUILT_IN_ARMS:
        cell.arm.save(folder / DRAWN_ARM_FILE)


def rebuild_env(
    info: PolicyInfo,
    robot: str | None = None,
    *,
    scene: Any = None,
    task_file: Place = None,
    folder: Place = None,
    **overrides: Any,
) -> gymnasium.Env:
    """The environment that a policy file was trained for. `robot` is where its arm's file is.

    `scene`, a file or its values, takes the place of the whole trained scene.
    """
    if info.robot and is_own_task(info.robot.task):
        _own_task(info.robot.task, task_file)
    settings = _stored_settings(info, robot, scene, folder) | overrides
    env = make_env(info.env_id, task_file=task_file, **settings)
    if info.robot and "robot" in settings:
        _check_arm(info.robot, env.get_wrapper_attr("cell"), in_own_scene=scene is None)
    return env


def rebuild_cell(
    info: PolicyInfo,
    robot: str | None = None,
    *,
    scene: Any = None,
    task_file: Place = None,
    folder: Place = None,
) -> Cell:
    if info.robot is None:
        raise InputError("this policy was not trained for an arm; use one such as reach")
    settings = _stored_settings(info, robot, scene, folder)
    cell = make_cell(info.robot.task, settings, task_file)
    if "robot" in settings:
        _check_arm(info.robot, cell, in_own_scene=scene is None)
    return cell


def _own_task(name: str, file: Place) -> type[Task]:
    from t2rd_sim.tasks import load_task

    if not file:
        raise InputError(
            f"the task comes from {name}, and code is run only when you ask for it; "
            "say where it is with --task FILE.py"
        )
    return load_task(file)


def _with_kept_inputs(settings: dict[str, Any], folder: Place) -> dict[str, Any]:
    if folder and settings.get("scene"):
        settings = settings | {"scene": with_kept_meshes(settings["scene"], folder)}
    if folder and settings.get("robot") and (kept := Path(folder, DRAWN_ARM_FILE)).is_file():
        return settings | {"robot": str(kept)}
    return settings


def _stored_settings(
    info: PolicyInfo, robot: str | None, scene: Any, folder: Place
) -> dict[str, Any]:
    settings = info.env_settings
    if unknown := sorted(set(settings) - _STORED_SETTINGS):
        raise InputError(f"the policy file has the unknown setting {unknown[0]!r}; upgrade T2RD")
    if not isinstance(settings.get("scene", {}), dict):
        raise InputError("the policy file's scene is damaged; export it again")
    settings = _with_kept_inputs(settings, folder)
    if scene is not None:
        settings = settings | {"scene": _other_scene(info.robot, scene, settings.get("robot"))}
    if info.robot is None or settings.get("robot", PANDA) in BUILT_IN_ARMS:
        if robot and robot != settings.get("robot", PANDA):
            raise InputError("this policy was not trained with --robot FILE, so it needs no file")
        return settings
    path = Path(robot or settings["robot"]).expanduser()
    if not path.is_file():
        raise InputError(
            f"this policy needs the file of its arm, {Path(settings['robot']).name}, and there is "
            f"no {path}; say where it is now with --robot FILE, or robot:=FILE in a launch"
        )
    # What was worked out for training is taken as it was, and not searched for again.
    found = {
        "start_joints_rad": info.robot.start_joint_positions_rad,
        "fingertips_m": info.robot.fingertips_m,
    }
    given = settings.get("scene", {})
    chosen = given | found if scene is None else found | given
    return settings | {"robot": str(path), "scene": chosen}


def _other_scene(trained: RobotSpec | None, given: Any, arm: str | None) -> dict[str, Any]:
    """The node crops a wider lens to the trained field of view, so only a narrower one counts."""
    if trained is None:
        raise InputError("this policy was not trained for an arm, so it takes no scene")
    scene = load_scene(given, arm)
    keys = {f"{CAMERA_PREFIXES[camera.name]}_fov_deg": camera.fov_deg for camera in trained.cameras}
    lenses = {key: min(getattr(scene, key) or deg, deg) for key, deg in keys.items()}
    return scene.given | lenses


def _check_arm(trained: RobotSpec, cell: Cell, in_own_scene: bool) -> None:
    poses_rad = (trained.start_joint_positions_rad, cell.robot.start_joint_positions_rad)
    if trained.joint_names != cell.robot.joint_names or (
        in_own_scene and not np.allclose(*poses_rad, 0, _SAME_POSE_RAD)
    ):
        raise InputError(
            f"that file's arm has other joints or link lengths than the {trained.arm} that the "
            "policy was trained with; give the file that was used in training"
        )
    if cell.arm.lost_shapes and multiprocessing.parent_process() is None:  # workers repeat it
        _warn_once(cell.arm.lost_shapes)


@cache
def _warn_once(lost_shapes: tuple[str, ...]) -> None:
    logging.getLogger(__name__).warning(
        "The arm is drawn without some of its meshes. If training had them, the policy will "
        "do worse than it can.\n%s",
        "\n".join(lost_shapes),
    )
