"""LeRobot's SO101Follower on a simulated cell. It follows so_follower.py and motors_bus.py."""

import importlib.util
import math
import sys
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from t2rd_sim.driven_arm import DrivenArm

RAD_PER_COUNT = math.tau / 4095
JAW_CLOSED_RAD = -0.174533
DEAD_BAND_RAD = math.radians(0.5)  # a servo ignores a smaller error


@dataclass(kw_only=True)
class CameraConfig:
    fps: int | None = None
    width: int | None = None
    height: int | None = None


@dataclass
class OpenCVCameraConfig(CameraConfig):
    index_or_path: int


@dataclass(kw_only=True)
class SO101FollowerConfig:
    port: str
    id: str | None = None
    disable_torque_on_disconnect: bool = True
    cameras: dict = field(default_factory=dict)
    use_degrees: bool = True


class Bench:
    """The arm, its clock and its cameras. `images` gives each camera's by its index."""

    def __init__(self, cell, images):
        self.cell, self._images, self._encoders = cell, images, DrivenArm(cell)
        self.now_s, self.is_connected, self.has_torque, self._frames = 0.0, False, False, None
        self.calibration = {
            name: SimpleNamespace(range_min=800 + n, range_max=3300)
            for n, name in enumerate(cell.robot.joint_names)
        } | {"gripper": SimpleNamespace(range_min=2030, range_max=3480)}
        self._goals_rad = self._pulled_to_rad = cell.joint_positions_rad - cell.joints.sag_rad

    def example(self, monkeypatch):
        """examples/lerobot_so101.py, with this in place of LeRobot and of the clock."""
        lerobot = SimpleNamespace(
            OpenCVCameraConfig=OpenCVCameraConfig,
            SO101FollowerConfig=SO101FollowerConfig,
            SO101Follower=self._configure,
        )
        for name in ("lerobot.cameras.opencv", "lerobot.robots.so_follower"):
            monkeypatch.setitem(sys.modules, name, lerobot)
        path = Path(__file__).parents[2] / "examples/lerobot_so101.py"
        spec = importlib.util.spec_from_file_location(path.stem, path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        module.time = SimpleNamespace(monotonic=lambda: self.now_s, sleep=self.sleep)
        return module

    def sleep(self, duration_s):
        band_rad = (self._goals_rad - DEAD_BAND_RAD, self._goals_rad + DEAD_BAND_RAD)
        self._pulled_to_rad = self._pulled_to_rad.clip(*band_rad)
        self.cell.set_joint_targets(self._pulled_to_rad)
        self.cell.advance(duration_s)
        if int(10 * (self.now_s + duration_s)) > int(10 * self.now_s):
            self._frames = None
        self.now_s += duration_s

    def connect(self):
        self.is_connected = self.has_torque = True

    def disconnect(self):
        self.is_connected, self.has_torque = False, not self._config.disable_torque_on_disconnect

    def get_observation(self):
        assert self.is_connected and self._config.use_degrees
        seen, positions_rad = {}, {"gripper": JAW_CLOSED_RAD} | self._encoders.joint_positions
        for name, motor in self.calibration.items():
            low, high = motor.range_min, motor.range_max
            if name == "gripper":
                count = round(low + (positions_rad[name] - JAW_CLOSED_RAD) / RAD_PER_COUNT)
                seen["gripper.pos"] = (min(high, max(low, count)) - low) / (high - low) * 100
            else:
                count = round((low + high) / 2 + positions_rad[name] / RAD_PER_COUNT)
                seen[f"{name}.pos"] = (count - (low + high) / 2) * 360 / 4095
        self._frames = self._frames or self._images()  # `read_latest` repeats a frame
        return seen | {key: self._frames[one.index_or_path] for key, one in self.cameras.items()}

    def send_action(self, action):
        assert self.is_connected and action
        self._goals_rad = self._goals_rad.copy()
        for key, value in action.items():
            motor = self.calibration[name := key.removesuffix(".pos")]
            low, high = motor.range_min, motor.range_max
            if name == "gripper":
                count = int(np.clip(value, 0, 100) / 100 * (high - low) + low)
                self._encoders.move_gripper(JAW_CLOSED_RAD + (count - low) * RAD_PER_COUNT)
            else:
                count = int(value * 4095 / 360 + (low + high) / 2)
                goal_rad = (count - (low + high) / 2) * RAD_PER_COUNT
                self._goals_rad[self.cell.robot.joint_names.index(name)] = goal_rad

    def _configure(self, config):
        self._config, self.cameras = config, config.cameras
        return self
