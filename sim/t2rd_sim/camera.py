"""The cell's one camera: draws the present state in a given appearance."""

from __future__ import annotations

from math import cos, dist, radians, sin, tan

import cv2
import numpy as np

from t2rd_sim.appearance import Appearance, CameraError, Clutter, Sensor
from t2rd_sim.cell import TEXTURE_SLOTS, Cell
from t2rd_sim.gl import mujoco
from t2rd_sim.renderer import Renderer

_SHAPES = {
    "box": mujoco.mjtGeom.mjGEOM_BOX,
    "cylinder": mujoco.mjtGeom.mjGEOM_CYLINDER,
    "ellipsoid": mujoco.mjtGeom.mjGEOM_ELLIPSOID,
}
# MuJoCo's cameras look along -z with y up: the optical frame turned over about x.
_OPTICAL_TO_MUJOCO = np.diag([1.0, -1.0, -1.0])
_CLEAR_AROUND_GOAL_M = 0.12  # clutter that would lie on the goal is left out


class Camera:
    """Holds a GL context, so use it from the thread that made it."""

    def __init__(self, cell: Cell) -> None:
        self._cell = cell
        self._model = cell.model
        self._renderer = Renderer(self._model)
        self._scene = self._renderer.scene
        self._scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
        self._base_rgb = self._model.mat_rgba[:, :3].copy()
        self._slots: dict[str, np.ndarray | None] = dict.fromkeys(TEXTURE_SLOTS)
        self._clutter: tuple[Clutter, ...] = ()
        self._error: CameraError | None = None
        self._aim(CameraError())

    def show(self, appearance: Appearance) -> None:
        """Use this appearance from now on. Its `sensor` part is for `expose`."""
        model = self._model
        self._cover("table", appearance.table)
        self._cover("floor", appearance.floor)
        self._cover("wall", appearance.wall)
        light = appearance.light
        direction = np.divide(light.direction, np.linalg.norm(light.direction))
        model.light_dir[0] = direction
        model.light_pos[0] = model.stat.center - 1.5 * direction  # shadows cover the work area
        model.light_diffuse[0] = light.diffuse_rgb
        model.vis.headlight.ambient[:] = light.ambient
        self._scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = light.shadows
        self._paint("arm", gain=appearance.arm_gain_rgb)
        self._paint("goal", shift=appearance.goal_shift_rgb)
        self._paint("peg", shift=appearance.peg_shift_rgb)
        self._clutter = appearance.clutter
        self._aim(appearance.camera)

    def render(self, width_px: int, height_px: int) -> np.ndarray:
        """A uint8 RGB picture whose height spans the field of view."""
        return self._renderer.render(self._cell.data, width_px, height_px, self._add_clutter)

    def project(self, points_m: np.ndarray) -> np.ndarray:
        """[K, 2] places in the square picture: x right and y down, with edges at -1 and 1."""
        optical_m = (points_m - self._model.cam_pos[0]) @ self._optical_axes
        return optical_m[:, :2] / (optical_m[:, 2:] * tan(radians(self._model.cam_fovy[0]) / 2))

    def close(self) -> None:
        self._renderer.close()

    def _cover(self, surface: str, pixels: np.ndarray) -> None:
        """Use the slot that already holds these pixels, or else the least recently used one."""
        model = self._model
        slot = next((name for name, held in self._slots.items() if held is pixels), None)
        if slot is None:
            slot = next(iter(self._slots))
            self._renderer.set_texture(slot, pixels)
        del self._slots[slot]
        self._slots[slot] = pixels
        model.geom(surface).matid = model.material(slot).id

    def _paint(
        self, material: str, gain: tuple[float, ...] = (1,), shift: tuple[float, ...] = (0,)
    ) -> None:
        index = self._model.material(material).id
        self._model.mat_rgba[index, :3] = (self._base_rgb[index] * gain + shift).clip(0, 1)

    def _aim(self, error: CameraError) -> None:
        if error == self._error:
            return
        self._error, robot = error, self._cell.robot
        nominal = np.empty(9)
        mujoco.mju_quat2Mat(nominal, np.roll(robot.camera_orientation_xyzw, 1))
        self._optical_axes = nominal.reshape(3, 3) @ cv2.Rodrigues(np.array(error.turn_rad))[0]
        axes = self._optical_axes @ _OPTICAL_TO_MUJOCO
        mujoco.mju_mat2Quat(self._model.cam_quat[0], axes.ravel())
        self._model.cam_pos[0] = np.add(robot.camera_position_m, error.shift_m)
        self._model.cam_fovy[0] = robot.camera_fov_deg + error.fov_deg

    def _add_clutter(self) -> None:
        goal_xy_m = self._cell.goal_position_m[:2]
        for item in self._clutter:
            if dist(item.position_m[:2], goal_xy_m) < _CLEAR_AROUND_GOAL_M:
                continue
            x, y, z = item.half_size_m
            c, s = cos(item.yaw_rad), sin(item.yaw_rad)
            mujoco.mjv_initGeom(
                self._scene.geoms[self._scene.ngeom],
                _SHAPES[item.shape],
                np.array((x, z, z) if item.shape == "cylinder" else (x, y, z)),
                np.array(item.position_m),
                np.array([c, -s, 0, s, c, 0, 0, 0, 1]),
                np.array([*item.rgb, 1], np.float32),
            )
            self._scene.ngeom += 1


def expose(image: np.ndarray, sensor: Sensor, rng: np.random.Generator) -> np.ndarray:
    """What an imperfect camera makes of a rendered picture."""
    if sensor == Sensor():
        return image
    levels = cv2.transform(image, np.diag(sensor.gain_rgb))
    if sensor.blur_px:
        levels = cv2.GaussianBlur(levels, (0, 0), sensor.blur_px)
    if sensor.noise_levels:
        noise = rng.standard_normal(levels.size, dtype=np.float32).reshape(levels.shape)
        levels = cv2.addWeighted(levels, 1.0, noise, sensor.noise_levels, 0.0, dtype=cv2.CV_8U)
    return levels
