"""One path-traced cell that a shipped policy was not made for: its hand, its camera, its light."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.path_traced.camera import TracedCamera
from benchmarks.path_traced.room import Node, furnish, mi
from t2rd_core.runtime.spec import IMAGE
from t2rd_sim.cell.cell import Cell

ALL_FACES = 10**6
SCENE = {
    "camera_position_m": [0.92, 0.45, 0.62],
    "camera_looks_at_m": [0.47, 0.0, 0.03],
    "camera_fov_deg": 42.0,
}
HAND_RGB = {"hand": (0.05, 0.05, 0.06), "finger": (0.1, 0.25, 0.8)}
_TABLE = 1  # the kitchen's wood
_SUN = (0.22, 0.3, 0.015)  # down and across the probe, and its radius, as shares of the height
_SUN_OVER_ROOM = 4.0
_JOG_M_S, _HIGHEST_M, _PAUSE_S, _GOAL_STAYS_S = (0.05, 0.15), 0.15, 0.6, 30.0


class Lab:
    """The table and the light are always the same. Objects and the goal are not."""

    def __init__(self, task: str, probe: Path) -> None:
        self.cell = cell = Cell(task, scene=SCENE, faces=ALL_FACES)
        for geom in range(cell.model.ngeom):
            if rgb := HAND_RGB.get(cell.model.geom(geom).name.partition("_")[0]):
                cell.model.mat_rgba[cell.model.geom_matid[geom], :3] = rgb
        self._probe, self.camera = probe, TracedCamera(cell)
        cell.start_episode(np.random.default_rng(0))
        room = furnish(cell, [probe], _TABLE, np.random.default_rng(0), look_alike=False)
        light = room["light"] | {"bitmap": _with_sun(room["light"]["bitmap"])}
        self._fixed = {"table": room["table"], "light": light}

    def enter(self, seed: int, look_alike: bool = True) -> None:
        """Set objects out around the cell as it stands."""
        room = furnish(self.cell, [self._probe], _TABLE, np.random.default_rng(seed), look_alike)
        self.camera.enter(room | self._fixed, self.cell.mounts[IMAGE], seed)

    def jog(
        self, seconds: float, rate_hz: float, seed: int
    ) -> Iterator[tuple[float, np.ndarray, np.ndarray]]:
        """Straight moves between random places. Now and then all on the table is set out anew."""
        cell, rng, robot = self.cell, np.random.default_rng(seed), self.cell.robot
        places_m, times_s = [robot.start_position_m], [0.0]
        while times_s[-1] < seconds:
            place_m = rng.uniform(robot.workspace_min_m, robot.workspace_max_m)
            place_m[2] += rng.uniform(0, _HIGHEST_M) * (rng.random() < 0.5)
            arrives_s = times_s[-1] + np.linalg.norm(place_m - places_m[-1]) / rng.uniform(
                *_JOG_M_S
            )
            places_m += [place_m, place_m]
            times_s += [arrives_s, arrives_s + _PAUSE_S]
        for index, time_s in enumerate(np.arange(0, seconds, 1 / rate_hz)):
            if index % round(_GOAL_STAYS_S * rate_hz) == 0:
                cell.start_episode(rng)
                self.enter(seed + index)
            tool_m = np.array([np.interp(time_s, times_s, axis) for axis in np.transpose(places_m)])
            cell.reset(tool_m, cell.goal_position_m[:2])
            yield time_s, cell.joint_positions_rad, self.camera.image()


def _with_sun(probe: Node) -> Node:
    light = np.array(probe, np.float32)[..., :3]
    rows, columns = np.indices(light.shape[:2]) / len(light)
    sun = np.hypot(rows - _SUN[0], columns - _SUN[1]) < _SUN[2]
    light[sun] += _SUN_OVER_ROOM * light.mean() / sun.mean() * np.array([1.0, 0.92, 0.8])
    return mi.Bitmap(light)
