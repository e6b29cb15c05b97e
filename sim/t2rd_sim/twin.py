"""The simulator's copy of a real cell, which `t2rd adapt` poses as a recording has it."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from t2rd_core.adapting.twin import TOOL, Images, Layers
from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.runtime.spec import IMAGE
from t2rd_core.settings.randomisation import Variation
from t2rd_sim.cell.bench_errors import BenchErrors
from t2rd_sim.cell.cell import Cell
from t2rd_sim.datasets.free_poses import SUPERSAMPLING, PoseSampler
from t2rd_sim.gl import mujoco
from t2rd_sim.randomisation.appearance import Appearance, CameraError
from t2rd_sim.randomisation.looks import Look
from t2rd_sim.randomisation.randomiser import Randomiser
from t2rd_sim.rendering.camera import misplaced
from t2rd_sim.rendering.visibility import goal_shape, in_view, things_of
from t2rd_sim.shapes.clutter import triple

_NO_GOAL_SHARE = 0.12
_IN_FRONT_M = 5e-4  # of the empty cell; a disc is 2 mm thick
_UNDER_THE_FLOOR_M = -2.0


class _Sampler(PoseSampler):
    """Looks through the camera of the recording."""

    error = CameraError()

    def dress(self, appearance: Appearance, rng: np.random.Generator) -> Appearance:
        return replace(appearance, camera=self.error)


class CellTwin:
    """A `t2rd_core.adapting.twin.Twin`. Moves `cell` about, so give it one of its own."""

    def __init__(self, cell: Cell, variation: Variation, size_px: int, seed: int) -> None:
        self._cell, self._size_px, self._rng = cell, size_px, np.random.default_rng(seed)
        self.scene, self.urdf = cell.scene, cell.arm.urdf()
        self.colours = [(cell.robot.goal_rgb, cell.task.goal_width_m)]
        if carried := cell.robot.carried:
            self.colours.append((cell.task.held_rgb, 2 * max(carried.half_size_m)))
        self._things = np.array(things_of(cell, IMAGE))
        cell.reset(cell.robot.start_position_m, np.zeros(2))
        self.landmarks_m = cell.landmarks_m()
        self.landmarks_m[TOOL] -= cell.tool_position_m
        self._sampler = _Sampler(cell, variation, "random", size_px)
        self._camera = self._sampler.camera
        self._randomiser = Randomiser(variation, cell.scene, goal=goal_shape(cell))
        self._look = Look("random", goal_rgb=cell.robot.goal_rgb)
        self._plain, self._last = Look("plain").sample(self._rng), self._look.sample(self._rng)
        self._empty: tuple[tuple[CameraError, int], np.ndarray] | None = None

    def tool_m(self, joints_rad: np.ndarray) -> np.ndarray:
        self._pose_alone(joints_rad)
        return self._cell.tool_position_m

    def arm_depths_m(self, joints_rad: np.ndarray, view: Pinhole, side_px: int) -> np.ndarray:
        self._pose_alone(joints_rad)
        return self._draw(self._plain, view, side_px)[1]

    def jostled(self, view: Pinhole) -> Pinhole:
        error = self._randomiser.camera(CameraError(), self._rng)
        return Pinhole(misplaced(view.pose, error), view.fov_deg + error.fov_deg)

    def free_pose_rad(self) -> np.ndarray:
        self._sampler.pose(self._rng)
        return self._cell.joint_positions_rad

    def arms(self, joints_rad: np.ndarray, view: Pinhole) -> Layers:
        layers = []
        for pose_rad in joints_rad:
            self._pose_alone(pose_rad)
            styled = self._randomiser.style(self._plain, self._rng)
            light = replace(styled.light, shadows=False, soft_shadow=0.0)
            bare = replace(styled, light=light, clutter=(), bowl=())
            bare = replace(bare, on_hand=(), on_base=(), on_goal=())
            layers.append(self._layer(bare, view))
        return Layers(*map(np.array, zip(*layers, strict=True)))

    def tables(self, count: int, view: Pinhole) -> Layers:
        cell, rng, layers = self._cell, self._rng, []
        for _ in range(count):
            goal_m = rng.uniform(cell.scene.workspace_min_xy_m, cell.scene.workspace_max_xy_m)
            if cell.task.wrist_camera_is_close:  # it also places an object, or turns the goal
                cell.start_episode(rng)
            else:
                cell.reset(cell.robot.start_position_m, goal_m)
            self._last = self._look.after(self._last, rng)
            appearance = replace(
                self._randomiser.style(self._last, rng), hidden=("arm",), on_base=()
            )
            has_goal = rng.random() >= _NO_GOAL_SHARE
            if not has_goal:
                cell.hide_goal()
            layers.append(self._layer(appearance, view))
            layers[-1].in_view[self._things == 1] *= has_goal
        return Layers(*map(np.array, zip(*layers, strict=True)))

    def images(self, count: int, view: Pinhole) -> Images:
        drawn = []
        for _ in range(count):
            self._sampler.error = self._as_error(self.jostled(view))
            drawn.append(self._sampler.sample(self._rng))
        self._cell.set_errors(BenchErrors())
        self._cell.task.scenery = []
        return Images(*map(np.array, zip(*drawn, strict=True)))

    def close(self) -> None:
        self._sampler.close()

    def _pose_alone(self, joints_rad: np.ndarray) -> None:
        cell = self._cell
        joints_rad, opening = np.split(joints_rad, [len(cell.robot.joint_names)])
        if len(opening):
            cell.grip.place(float(opening[0]))
        cell.pose_joints(joints_rad)
        self._clear_table()

    def _clear_table(self) -> None:
        model = self._cell.model
        loose = model.jnt_qposadr[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
        self._cell.data.qpos[loose + 2] = _UNDER_THE_FLOOR_M
        self._cell.hide_goal()

    def _layer(self, appearance: Appearance, view: Pinhole) -> Layers:
        size_px = self._size_px
        drawn, depths_m = self._draw(appearance, view, SUPERSAMPLING * size_px)
        mask = np.isfinite(depths_m)
        image, cutout, cover = (
            cv2.resize(part, (size_px, size_px), interpolation=cv2.INTER_AREA)
            for part in (drawn, drawn * mask[..., None], mask.astype(np.float32))
        )
        nearest_m = depths_m.reshape(size_px, SUPERSAMPLING, size_px, SUPERSAMPLING).min((1, 3))
        keypoints = view.project(self._cell.landmarks_m()).astype(np.float32)
        centres = np.array([keypoints[self._things == thing].mean(0) for thing in self._things])
        shown = in_view(self._cell, self._camera)
        return Layers(image, keypoints, shown, cutout, cover, nearest_m, centres)

    def _draw(
        self, appearance: Appearance, view: Pinhole, side_px: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The image, and the depths of all in it that the empty cell lacks."""
        camera, error = self._camera, self._as_error(view)
        if self._empty is None or self._empty[0] != (error, side_px):
            goal_m, qpos = self._cell.data.mocap_pos.copy(), self._cell.data.qpos.copy()
            self._clear_table()
            camera.show(replace(self._plain, camera=error, hidden=("arm",)))
            camera.render(side_px, side_px)
            self._empty = (error, side_px), camera.depths_m()
            self._cell.data.mocap_pos, self._cell.data.qpos = goal_m, qpos
            self._cell.pose_joints(self._cell.joint_positions_rad)
        camera.show(replace(appearance, camera=error))
        drawn, depths_m = camera.render(side_px, side_px), camera.depths_m()
        return drawn, np.where(depths_m < self._empty[1] - _IN_FRONT_M, depths_m, np.inf)

    def _as_error(self, view: Pinhole) -> CameraError:
        mount = self._cell.mounts[IMAGE]
        step = mount.step_to(view.pose)
        wider_deg = view.fov_deg - self._cell.robot.camera.fov_deg
        return CameraError(triple(step[:3]), triple(step[3:] @ mount.rotation), wider_deg)
