"""The cell's cameras: draws the present state in a given appearance."""

from __future__ import annotations

from functools import partial
from math import cos, dist, sin

import cv2
import numpy as np
from numpy.typing import ArrayLike

from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.spec import IMAGE
from t2rd_sim.cell.bench_errors import OBJECT_BODY, meshes_of
from t2rd_sim.cell.cell import Cell
from t2rd_sim.cell.model import TEXTURE_SLOTS
from t2rd_sim.gl import mujoco
from t2rd_sim.randomisation.appearance import Appearance, CameraError, Light
from t2rd_sim.rendering.renderer import Renderer
from t2rd_sim.shapes.clutter import Clutter, triple

_SHAPES = {
    "box": mujoco.mjtGeom.mjGEOM_BOX,
    "cylinder": mujoco.mjtGeom.mjGEOM_CYLINDER,
    "ellipsoid": mujoco.mjtGeom.mjGEOM_ELLIPSOID,
}
# MuJoCo's cameras look along -z with y up: the optical frame turned over about x.
_OPTICAL_TO_MUJOCO = np.diag([1.0, -1.0, -1.0])
_CLEAR_AROUND_GOAL_M = 0.12  # clutter that would lie on the goal is left out
_SHADOW_RINGS = 4
_BASE = Pose(np.zeros(3), np.eye(3))
_UNSEEN_GROUP = 5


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
        self._arm = [index for index, name in enumerate(materials) if name.startswith("arm")]
        self._objects = [self._model.material(name).id for name in ("goal", "peg")]
        self._model.mat_specular[self._arm + self._objects] = 1.0  # the light alone sets the gloss
        names = [self._model.geom(index).name for index in range(self._model.ngeom)]
        self._geoms = {
            surface: [index for index, name in enumerate(names) if name.startswith(surface)]
            for surface in ("table", "floor", "wall")
        }
        self._slots: dict[str, np.ndarray | None] = dict.fromkeys(TEXTURE_SLOTS)
        model, self._groups = self._model, self._model.geom_group.copy()
        self._parts = {
            "arm": model.body_rootid[model.geom_bodyid] == model.body("hand").rootid[0],
            "peg": model.geom_matid == model.material("peg").id,
            "goal": model.geom_bodyid == model.body("goal").id,
        }
        self._object_scale = cell.errors.object_scale
        self._shown: Appearance | None = None
        self._error: CameraError | None = None
        self._mounts: dict[str, Pose] = {}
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
        model.light_specular[0] = light.gloss
        shifts_rgb = np.resize(appearance.arm_shifts_rgb or 0.0, (len(self._arm), 3))
        self._paint(self._arm, appearance.arm_gain_rgb, shifts_rgb)
        self._paint(self._objects, 1.0, (appearance.goal_shift_rgb, appearance.peg_shift_rgb))
        model.geom_group[:] = self._groups
        for part in appearance.hidden:
            model.geom_group[self._parts[part]] = _UNSEEN_GROUP
        self._shown = appearance
        self._aim(appearance.camera)

    def render(self, width_px: int, height_px: int, camera: str = IMAGE) -> np.ndarray:
        """A uint8 RGB image whose height spans the field of view."""
        if self._object_scale != (scale := self._cell.errors.object_scale):
            self._object_scale = scale
            for mesh in meshes_of(self._model, OBJECT_BODY):
                self._renderer.reload_mesh(mesh)
        props = partial(self._add_props, on_wrist=bool(self._model.camera(camera).bodyid[0]))
        with self._cell.tilted(self._shown.hand_tilt_rad if self._shown else (0.0, 0.0, 0.0)):
            return self._renderer.render(self._cell.data, width_px, height_px, props, camera)

    def pinhole(self, name: str = IMAGE) -> Pinhole:
        """That camera as it stands now, with the appearance's error."""
        pose = self._cell.camera_pose(name, self._mounts[name])
        return Pinhole(pose, self._model.camera(name).fovy[0])

    def in_sight(self, points_m: np.ndarray, slack_m: np.ndarray, name: str = IMAGE) -> np.ndarray:
        """Which points the last square image shows, or has within `slack_m` of a surface."""
        pinhole, side_px = self.pinhole(name), self._renderer.size_px[0]
        places = pinhole.project(points_m)
        pixels_xy = ((places + 1) / 2 * side_px).clip(0, side_px - 1).astype(int)
        is_in_front = self._renderer.depths_m(pixels_xy) > pinhole.depths_m(points_m) - slack_m
        return (np.abs(places).max(1) < 1) & is_in_front

    def depths_m(self) -> np.ndarray:
        """[H, W]: how far along the optical axis the last image's surfaces lie."""
        return self._renderer.depths_m()

    def bodies(self) -> np.ndarray:
        """[H, W]: which of the model's bodies the last image shows in each pixel."""
        return self._renderer.bodies()

    def pixel_on(self, body: str) -> np.ndarray:
        """The one that lies deepest inside that body in the last image, or else its origin's."""
        mask = (self.bodies() == self._model.body(body).id).view(np.uint8)
        if not mask.any():
            place = self.pinhole().project(self._cell.data.body(body).xpos)
            return ((place + 1) * len(mask) - 1) / 2
        return np.array(cv2.minMaxLoc(cv2.distanceTransform(mask, cv2.DIST_L2, 3))[3], float)

    def set_texture(self, name: str, pixels: np.ndarray) -> None:
        """Of a task's own object."""
        self._renderer.set_texture(name, pixels)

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

    def _paint(self, materials: list[int], gain: ArrayLike, shift: ArrayLike) -> None:
        rgb = self._base_rgb[materials] * np.asarray(gain) + np.asarray(shift)
        self._model.mat_rgba[materials, :3] = rgb.clip(0, 1)

    def _aim(self, error: CameraError) -> None:
        if error == self._error:
            return
        self._error, cell = error, self._cell
        for camera in cell.robot.cameras:
            own = error if camera.name == IMAGE else error.of_wrist or CameraError()
            self._mounts[camera.name] = mount = misplaced(cell.mounts[camera.name], own)
            if camera.on_wrist:
                mount = Pose(np.zeros(3), cell.arm.flange_in_hand).carrying(mount)
            placed = self._model.camera(camera.name)
            mujoco.mju_mat2Quat(placed.quat, (mount.rotation @ _OPTICAL_TO_MUJOCO).ravel())
            placed.pos, placed.fovy = mount.position_m, camera.fov_deg + own.fov_deg

    def _add_props(self, on_wrist: bool) -> None:
        cell, shown = self._cell, self._shown
        if shown is None:
            return
        goal_m = cell.goal_position_m
        kept_clear_m = cell.task.kept_clear_m(cell)

        def is_clear(item: Clutter) -> bool:
            # A large one keeps its edge as far away as a small one.
            clear_m = _CLEAR_AROUND_GOAL_M + max(0.0, max(item.half_size_m[:2]) - 0.05)
            return all(dist(item.position_m[:2], at_m[:2]) >= clear_m for at_m in kept_clear_m)

        bowl = shown.bowl if all(map(is_clear, shown.bowl)) else ()
        for item in (*filter(is_clear, shown.clutter), *bowl):
            self._add(item, _BASE)
        for item in cell.task.scenery:
            rgb = self._model.mat_rgba[self._objects[1], :3] + item.rgb
            self._add(item._replace(rgb=triple(rgb.clip(0, 1))), _BASE)
        for item in shown.on_goal:
            self._add(item, Pose(goal_m * (1, 1, 0), _BASE.rotation))
        for item in shown.on_base:
            self._add(item, _BASE)
        if "arm" in shown.hidden or not (shown.on_hand or shown.light.soft_shadow):
            return
        fingertips_m = cell.flange.shifted(np.array(cell.robot.fingertips_m)).position_m
        hand = Pose(fingertips_m, cell.data.body("hand").xmat.reshape(3, 3))
        for item in () if on_wrist else shown.on_hand:  # they would blind it
            self._add(item, hand)
        if shown.light.soft_shadow:
            self._add_soft_shadow(fingertips_m, shown.light)

    def _add_soft_shadow(self, fingertips_m: np.ndarray, light: Light) -> None:
        """Nested translucent ovals, since a shadow map is hard-edged and takes a second pass."""
        direction = np.array(light.direction)
        height_m = fingertips_m[2] + 0.05
        x, y, _ = fingertips_m + direction * height_m / max(-direction[2], 0.3)
        for ring in range(_SHADOW_RINGS):
            size_m = (0.04 + 0.3 * height_m) * (0.6 + 0.35 * ring)
            oval = Clutter("ellipsoid", (x, y, 0.003), (1.3 * size_m, size_m, 1e-4), 0.0, (0, 0, 0))
            self._add(oval._replace(opacity=light.soft_shadow / _SHADOW_RINGS), _BASE)

    def _add(self, item: Clutter, frame: Pose) -> None:
        if self._scene.ngeom == self._scene.maxgeom:
            return
        x, y, z = item.half_size_m
        c, s = cos(item.yaw_rad), sin(item.yaw_rad)
        cr, sr = cos(item.roll_rad), sin(item.roll_rad)
        turn = np.array([[c, -s * cr, s * sr], [s, c * cr, -c * sr], [0, sr, cr]])
        geom = self._scene.geoms[self._scene.ngeom]
        mujoco.mjv_initGeom(
            geom,
            _SHAPES[item.shape],
            np.array((x, z, z) if item.shape == "cylinder" else (x, y, z)),
            frame.position_m + frame.rotation @ item.position_m,
            (frame.rotation @ turn).ravel(),
            np.array([*item.rgb, item.opacity], np.float32),
        )
        geom.emission = item.emission
        if item.opacity < 1:
            geom.transparent, geom.specular, geom.category = True, 0.0, mujoco.mjtCatBit.mjCAT_DECOR
        self._scene.ngeom += 1


def misplaced(mount: Pose, error: CameraError) -> Pose:
    turn = cv2.Rodrigues(np.array(error.turn_rad))[0]
    return Pose(mount.position_m + error.shift_m, mount.rotation @ turn)


def pinhole_with(cell: Cell, error: CameraError) -> Pinhole:
    """The cell's first camera, as it would stand now with this error."""
    pose = cell.camera_pose(IMAGE, misplaced(cell.mounts[IMAGE], error))
    return Pinhole(pose, cell.robot.camera.fov_deg + error.fov_deg)
