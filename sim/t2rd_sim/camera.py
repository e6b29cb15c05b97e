"""The cell's one camera: draws the present state in a given appearance."""

from __future__ import annotations

from math import cos, dist, radians, sin, tan

import cv2
import numpy as np

from t2rd_core.runtime.kinematics import Pose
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
_NEAREST_M = 0.01


class Camera:
    """Holds a GL context, so use it from the thread that made it."""

    def __init__(self, cell: Cell) -> None:
        self._cell = cell
        self._model = cell.model
        self._renderer = Renderer(self._model)
        self._scene = self._renderer.scene
        self._scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
        self._base_rgb = self._model.mat_rgba[:, :3].copy()
        materials = (self._model.material(index).name for index in range(self._model.nmat))
        self._arm_materials = [name for name in materials if name.startswith("arm")]
        names = [self._model.geom(index).name for index in range(self._model.ngeom)]
        self._geoms = {
            surface: [index for index, name in enumerate(names) if name.startswith(surface)]
            for surface in ("table", "floor", "wall")
        }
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
        for material in self._arm_materials:
            self._paint(material, gain=appearance.arm_gain_rgb)
        self._paint("goal", shift=appearance.goal_shift_rgb)
        self._paint("peg", shift=appearance.peg_shift_rgb)
        self._clutter = appearance.clutter
        self._aim(appearance.camera)

    def render(self, width_px: int, height_px: int) -> np.ndarray:
        """A uint8 RGB picture whose height spans the field of view."""
        return self._renderer.render(self._cell.data, width_px, height_px, self._add_clutter)

    def project(self, points_m: np.ndarray) -> np.ndarray:
        """[K, 2] places in the square picture: x right and y down, with edges at -1 and 1."""
        return project(points_m, self._cell.camera_pose(self._mount), self._model.cam_fovy[0])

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
        model.geom_matid[self._geoms[surface]] = model.material(slot).id

    def _paint(
        self, material: str, gain: tuple[float, ...] = (1,), shift: tuple[float, ...] = (0,)
    ) -> None:
        index = self._model.material(material).id
        self._model.mat_rgba[index, :3] = (self._base_rgb[index] * gain + shift).clip(0, 1)

    def _aim(self, error: CameraError) -> None:
        if error == self._error:
            return
        self._error, robot = error, self._cell.robot
        self._mount = misplaced(self._cell.camera_mount, error)
        in_body = self._mount
        if robot.camera_on_wrist:
            in_body = Pose(np.zeros(3), self._cell.arm.flange_in_hand).carrying(in_body)
        axes = in_body.rotation @ _OPTICAL_TO_MUJOCO
        mujoco.mju_mat2Quat(self._model.cam_quat[0], axes.ravel())
        self._model.cam_pos[0] = in_body.position_m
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


def misplaced(mount: Pose, error: CameraError) -> Pose:
    turn = cv2.Rodrigues(np.array(error.turn_rad))[0]
    return Pose(mount.position_m + error.shift_m, mount.rotation @ turn)


def project(points_m: np.ndarray, camera: Pose, fov_deg: float) -> np.ndarray:
    """What lies behind the camera comes out far beyond the picture's edge."""
    optical_m = (points_m - camera.position_m) @ camera.rotation
    return optical_m[:, :2] / (optical_m[:, 2:].clip(_NEAREST_M) * tan(radians(fov_deg) / 2))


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
