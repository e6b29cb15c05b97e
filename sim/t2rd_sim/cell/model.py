"""Puts the room, the arm, the task's objects and the cameras together as one MuJoCo model."""

from __future__ import annotations

from importlib import resources
from typing import Any

import numpy as np

from t2rd_core.errors import InputError
from t2rd_core.settings.scene import Scene
from t2rd_sim.arms.arm import Arm
from t2rd_sim.gl import mujoco
from t2rd_sim.tasks import Task

HELD_BODY = "held"  # at the tool's tip; it carries whatever the task puts into the hand
MAX_TEXTURE_PX = 256
# Enough for a view and its paired view, so that switching between them uploads nothing.
TEXTURE_SLOTS = tuple(f"surface{n}" for n in range(7))
_TABLE_MARGIN_M, _TABLE_AROUND_BASE_M = 0.19, 0.18
_NEAREST_TO_WRIST_M = 0.01


def build_model(scene: Scene, arm: Arm, task: Task, tool_offset_m: np.ndarray) -> mujoco.MjModel:
    spec = _room(scene)
    spec.add_material(name="goal", rgba=(*task.goal_rgb, 1))
    spec.add_material(name="peg", rgba=(*task.held_rgb, 1))
    goal = spec.worldbody.add_body(name="goal", mocap=True)
    hand = arm.add_to(spec, spec.worldbody.add_body(name="base", pos=(0, 0, -scene.table_height_m)))
    tip_m = arm.flange_in_hand @ tool_offset_m
    hand.add_site(name="tool", pos=tip_m, group=5)
    for name, camera in scene.cameras.items():
        (hand if camera.on_wrist else spec.worldbody).add_camera(name=name)
        if camera.on_wrist:
            spec.visual.map.znear = _NEAREST_TO_WRIST_M
    task.build(spec, goal, hand.add_body(name=HELD_BODY, pos=tip_m, gravcomp=1).add_frame())
    try:
        return spec.compile()
    except ValueError as error:
        raise InputError(f"MuJoCo cannot build the cell: {' '.join(str(error).split())}") from None


def _room(scene: Scene) -> Any:
    spec = mujoco.MjSpec.from_string((resources.files("t2rd_sim") / "cell.xml").read_text())
    low_m, high_m = np.array(scene.workspace_min_xy_m), np.array(scene.workspace_max_xy_m)
    spec.stat.center = (*(low_m + high_m) / 2, 0.1)
    low_m = np.minimum(low_m - _TABLE_MARGIN_M, -_TABLE_AROUND_BASE_M)
    high_m = np.maximum(high_m + _TABLE_MARGIN_M, _TABLE_AROUND_BASE_M)
    table = spec.geom("table")
    table.pos[:2], table.size[:2] = (low_m + high_m) / 2, (high_m - low_m) / 2
    for name in TEXTURE_SLOTS:
        texture = spec.add_texture(name=name, width=MAX_TEXTURE_PX, height=MAX_TEXTURE_PX)
        texture.type = mujoco.mjtTexture.mjTEXTURE_2D
        texture.builtin = mujoco.mjtBuiltin.mjBUILTIN_FLAT
        spec.add_material(name=name).textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
    return spec
