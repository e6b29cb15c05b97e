"""Tasks as T2RD 0.1 took them: any object with the offset's functions and geoms in MJCF."""

from __future__ import annotations

from typing import Any

import numpy as np

from t2rd_core.scene import Scene
from t2rd_sim.gl import mujoco
from t2rd_sim.tasks.task import OffsetTask, Point

_SIZES = "action_axes tool_length_m finger_gap_m start_height_m workspace_height_m goal_width_m"
_OF_GEOM = "type pos quat fromto size material rgba mass".split()


class MjcfTask(OffsetTask):
    def __init__(self, scene: Scene, given: Any) -> None:
        super().__init__(scene)
        self._given = given
        for name in (*_SIZES.split(), "goal_rgb"):
            setattr(self, name, getattr(given, name))
        self.goal_keypoints_m = {f"goal_{n}": m for n, m in enumerate(given.goal_landmarks_m)}

    def build(self, spec: Any, goal: Any, tool: Any) -> None:
        for parent, mjcf in ((tool, self._given.tool_mjcf), (goal, self._given.goal_mjcf)):
            parts = mujoco.MjSpec.from_string(
                '<mujoco><default><default class="solid"/></default>'
                f"<worldbody>{mjcf}</worldbody></mujoco>"
            )
            for geom in parts.geoms:
                copy = parent.add_geom(spec.find_default(geom.classname.name))
                for name in _OF_GEOM:
                    setattr(copy, name, getattr(geom, name))
                copy.alt.type, copy.alt.euler = geom.alt.type, geom.alt.euler

    def succeeded(self, offset_m: np.ndarray) -> bool:
        return self._given.succeeded(offset_m)

    def progress(self, offset_m: np.ndarray) -> float:
        return self._given.progress(offset_m)

    def waypoint_m(self, offset_m: np.ndarray) -> Point:
        return self._given.waypoint_m(offset_m)

    def near_offset_m(self, rng: np.random.Generator) -> Point:
        return self._given.near_offset_m(rng)
