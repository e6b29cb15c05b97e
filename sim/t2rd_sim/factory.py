"""Build environments and cells from settings. These functions can be handed to workers."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from t2rd_core.errors import InputError
from t2rd_core.runtime.metadata import PolicyInfo
from t2rd_core.runtime.robot import RobotSpec
from t2rd_sim import ENV_IDS, GYM_ID

if TYPE_CHECKING:
    from t2rd_sim.cell import Cell

_OF_CELL = ("robot", "tool_frame", "base_frame", "scene", "drawing")
_OF_GYM = ("gym_id", "gym_arguments", "gym_camera")
_STORED_SETTINGS = {"image_size_px", "frames", "proprio", "action_repeat", *_OF_CELL, *_OF_GYM}
_SAME_POSE_RAD = 2e-3


def make_env(env_id: str, **settings: Any) -> gymnasium.Env:
    # Gymnasium would import the module in an id such as `module:Name`, and ids come from files.
    if env_id not in (*ENV_IDS.values(), GYM_ID):
        raise InputError(f"unknown environment {env_id!r}; known: {', '.join(ENV_IDS.values())}")
    if "imports" in settings and env_id != GYM_ID:
        raise InputError("--import is for gym:ID tasks")
    return gymnasium.make(env_id, disable_env_checker=True, **settings)


def make_cell(task: str, settings: dict[str, Any]) -> Cell:
    """The cell of the environment that has these settings."""
    from t2rd_sim.cell import Cell  # loads MuJoCo, which a gym:ID task may not need

    return Cell(task, **{name: settings[name] for name in _OF_CELL if name in settings})


def rebuild_env(info: PolicyInfo, robot: str | None = None, **overrides: Any) -> gymnasium.Env:
    """The environment that a policy file was trained for. `robot` is where its arm's file is."""
    env = make_env(info.env_id, **_stored_settings(info, robot) | overrides)
    if info.robot and "robot" in info.env_settings:
        _check_same_arm(info.robot, env.get_wrapper_attr("robot"))
    return env


def rebuild_cell(info: PolicyInfo, robot: str | None = None) -> Cell:
    if info.robot is None:
        raise InputError("this policy was not trained for an arm; use a reach or peg policy")
    cell = make_cell(info.robot.task, _stored_settings(info, robot))
    if "robot" in info.env_settings:
        _check_same_arm(info.robot, cell.robot)
    return cell


def _stored_settings(info: PolicyInfo, robot: str | None) -> dict[str, Any]:
    settings = info.env_settings
    if unknown := sorted(set(settings) - _STORED_SETTINGS):
        raise InputError(f"the policy file has the unknown setting {unknown[0]!r}; upgrade T2RD")
    if not isinstance(settings.get("scene", {}), dict):
        raise InputError("the policy file's scene is damaged; export it again")
    if info.robot is None or "robot" not in settings:
        if robot:
            raise InputError("this policy was not trained with --robot, so it needs no such file")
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
    return settings | {"robot": str(path), "scene": settings.get("scene", {}) | found}


def _check_same_arm(trained: RobotSpec, rebuilt: RobotSpec) -> None:
    poses_rad = (trained.start_joint_positions_rad, rebuilt.start_joint_positions_rad)
    if trained.joint_names != rebuilt.joint_names or not np.allclose(*poses_rad, 0, _SAME_POSE_RAD):
        raise InputError(
            f"that file's arm has other joints or link lengths than the {trained.arm} that the "
            "policy was trained with; give the file that was used in training"
        )
