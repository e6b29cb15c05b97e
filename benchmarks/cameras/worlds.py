"""The benches that are calibrated: one cell with given cameras, in each of three simulators."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from t2rd_core.calibration.views import flange_at_start
from t2rd_core.motion.targets import Command
from t2rd_core.photos import find_files
from t2rd_core.runtime.limits import TICK_S
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.runtime.spec import IMAGE, WRIST_IMAGE
from t2rd_sim.cell.cell import Cell
from t2rd_sim.driven_arm import CYCLE_S, DrivenArm
from t2rd_sim.randomisation.appearance import CameraError, Sensor
from t2rd_sim.randomisation.looks import Look
from t2rd_sim.rendering.camera import Camera
from t2rd_sim.rendering.sensor import expose

SIDE_PX = 240


def mount_cameras(cell: Cell, robot: RobotSpec) -> None:
    cell.robot, to_flange = robot, flange_at_start(robot, robot.tool_offset_m).inverse()
    for camera in robot.cameras:
        pose = camera.pinhole.pose
        cell.mounts[camera.name] = to_flange.carrying(pose) if camera.on_wrist else pose


class OwnWorld:
    """`robot` has the true cameras."""

    preset, side_px = "sim", SIDE_PX

    def __init__(self, cell: Cell, robot: RobotSpec, look: str) -> None:
        mount_cameras(cell, robot)
        self.cell, self._arm, self._look = cell, DrivenArm(cell), Look(look, None, robot.goal_rgb)
        self.urdf: str | Path = self._arm.urdf
        self._camera, self._now_s = Camera(cell), 0.0

    def reset(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self.cell.start_episode(self._rng)
        self._camera.show(replace(self._look.sample(self._rng), camera=CameraError()))
        self._arm.reset()

    def images(self) -> dict[str, np.ndarray]:
        drawn = {name: self._camera.render(SIDE_PX, SIDE_PX, name) for name in self.cell.mounts}
        return {name: expose(x, Sensor(noise_levels=1), self._rng) for name, x in drawn.items()}

    def joints(self) -> dict[str, float]:
        return self._arm.joint_positions

    def obey(self, command: Command | None) -> None:
        """And let a tick pass."""
        if command:
            self._arm.send("trajectory", command, self._now_s)
        for _ in range(round(TICK_S / CYCLE_S)):
            self._now_s += CYCLE_S
            self._arm.cycle(self._now_s)

    def has_succeeded(self) -> bool:
        return self.cell.succeeded()

    def close(self) -> None:
        self._camera.close()


class TracedWorld(OwnWorld):
    """Our physics, and the images of benchmarks.path_traced.policies."""

    def __init__(self, cell: Cell, robot: RobotSpec, look: str) -> None:
        from benchmarks.path_traced import camera as path_traced_camera
        from benchmarks.path_traced import policies as path_traced

        super().__init__(cell, robot, look)
        self._drawn = Cell(robot.task, scene=cell.scene.given, faces=path_traced.ALL_FACES)
        mount_cameras(self._drawn, robot)
        self._traced = {x: path_traced_camera.TracedCamera(self._drawn, x) for x in cell.mounts}
        self._probes = find_files(path_traced.BLENDER_PROBES, (".exr",), "probes of blender-data")
        self.side_px = path_traced_camera.SIDE_PX

    def reset(self, seed: int) -> None:
        from benchmarks.path_traced.policies import copy_state, furnish

        super().reset(seed)
        copy_state(self.cell, self._drawn)
        room = furnish(self._drawn, self._probes, seed, self._rng, True)
        for name, camera in self._traced.items():
            camera.enter(room, self._drawn.mounts[name], seed)

    def images(self) -> dict[str, np.ndarray]:
        from benchmarks.path_traced.policies import copy_state

        copy_state(self.cell, self._drawn)
        return {name: camera.image() for name, camera in self._traced.items()}


class BulletWorld:
    """PyBullet's own Panda, physics and images."""

    preset = "franka"

    def __init__(self, cell: Cell, robot: RobotSpec, look: str) -> None:
        from benchmarks.bullet import world as bullet_world

        self._bullet, self._robot = bullet_world, robot
        self.urdf, self.side_px = bullet_world.URDF, bullet_world.World.image_px
        bullet_world.pb.connect(bullet_world.pb.DIRECT)

    def reset(self, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self._world: Any = self._bullet.World(self._robot, self._bullet.Errors(), rng)
        self._target_rad = self._world.joints_rad

    def images(self) -> dict[str, np.ndarray]:
        both = zip((IMAGE, WRIST_IMAGE), self._world.images(), strict=True)
        return {name: image for name, image in both if image is not None}

    def joints(self) -> dict[str, float]:
        return self._world.readings

    def obey(self, command: Command | None) -> None:
        if command and command.joints_rad is not None:
            self._target_rad = command.joints_rad
        if command and command.gripper_position is not None:
            self._world.move_fingers(command.gripper_position)
        self._world.drive(self._target_rad, TICK_S)

    def has_succeeded(self) -> bool:
        return self._world.has_succeeded()

    def close(self) -> None:
        self._bullet.pb.disconnect()


WORLDS = {"own": OwnWorld, "traced": TracedWorld, "bullet": BulletWorld}
