"""MuJoCo as a camera and an arm, in real time, on the message types that real drivers use."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sensor_msgs.msg import CameraInfo, Image, JointState
from std_msgs.msg import String
from std_srvs.srv import SetBool

from t2rd_core.errors import InputError
from t2rd_core.runtime.kinematics import Kinematics, Pose
from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.policy import Policy
from t2rd_ros import messages
from t2rd_ros.node_settings import SimSettings
from t2rd_ros.process import T2rdNode, run_node
from t2rd_ros.sim_controllers import CartesianController, Rejected, Servo, TrajectoryController
from t2rd_sim.camera import Camera
from t2rd_sim.cell import MAX_LEAD_M, Cell
from t2rd_sim.env import EPISODE_STEPS, TICK_S
from t2rd_sim.factory import rebuild_cell
from t2rd_sim.looks import Look

# Long enough for the last stop of one episode, and for the first picture of the next.
_PAUSE_S = 0.3
# After a longer stall the simulation drops time rather than leap.
_MAX_CATCH_UP_S = 0.1
# A request that is sent while discovery is still under way can be lost.
_ANSWER_TIMEOUT_S = 2.0

Controller = Servo | TrajectoryController | CartesianController


class SimNode(T2rdNode):
    """Also plays the user's program: it sets up each episode, enables the policy and judges."""

    def __init__(self) -> None:
        super().__init__("t2rd_sim")
        self._settings = settings = self.declare_settings(SimSettings)
        self._cell = _make_cell(settings)
        robot, arm = self._cell.robot, self._cell.arm
        self._look = Look(settings.look, settings.textures or None, robot.goal_rgb)
        self._camera = Camera(self._cell)
        self._episode_s = EPISODE_STEPS / robot.control_rate_hz
        self._lens = Lens.ideal(settings.width_px, settings.height_px, robot.camera_fov_deg)

        self._images = self.create_publisher(Image, "image", 1)
        self._infos = self.create_publisher(CameraInfo, "camera_info", messages.LATCHED)
        self._infos.publish(messages.camera_info_message(self.header("camera_optical"), self._lens))
        self._joint_states = self.create_publisher(JointState, "joint_states", 1)
        description = self.create_publisher(String, "robot_description", messages.LATCHED)
        description.publish(String(data=arm.urdf()))

        chain = (arm.urdf(), robot.joint_names, arm.base_frame, arm.flange_frame)
        flange, self._tool = Kinematics(*chain, (0, 0, 0)), Kinematics(*chain, robot.tool_offset_m)
        controllers: dict[str, Controller] = {
            "twist": Servo(flange, arm.base_frame, settings.servo_units),
            "trajectory": TrajectoryController(robot.joint_names),
            "pose": CartesianController(flange, arm.base_frame),
        }
        for output, controller in controllers.items():
            callback = partial(self._on_command, controller)
            self.create_subscription(messages.COMMAND_CLASSES[output], f"arm/{output}", callback, 1)
        service = settings.enable_service
        self._enable = self.create_client(SetBool, service) if service else None

        self._script = self._run_episodes()
        next(self._script)
        self._stepped_s = time.monotonic()
        self.every(TICK_S, self._step)
        self.every(1 / settings.frame_rate_hz, self._publish_image)

    def wind_down(self) -> None:
        self._camera.close()

    def _run_episodes(self) -> Iterator[None]:
        """Yields to let one step of the simulation pass."""
        episodes, successes = self._settings.episodes, 0
        self._reset(self._settings.seed)
        while self._enable and not self._joint_states.get_subscription_count():
            yield
        for episode in range(episodes) if episodes else itertools.count():
            self._reset(self._settings.seed + episode)
            yield from self._wait(_PAUSE_S)
            yield from self._set_enabled(True)
            yield from self._wait(self._episode_s)
            succeeded = self._cell.succeeded()
            successes += succeeded
            outcome = "succeeded" if succeeded else "failed"
            self.get_logger().info(f"episode {episode + 1} {outcome}")
            yield from self._set_enabled(False)
            yield from self._wait(_PAUSE_S)
        self.get_logger().info(f"{successes}/{episodes} episodes succeeded")
        self.done = True

    def _reset(self, seed: int) -> None:
        # Drawn as the Gymnasium environments draw, so that a seed is the same episode in both.
        task_seed, look_seed = np.random.default_rng(seed).integers(2**63, size=2)
        self._cell.start_episode(np.random.default_rng(task_seed))
        self._camera.show(self._look.sample(np.random.default_rng(look_seed)))
        self._controller: Controller | None = None
        self._targets_rad = self._cell.joint_positions_rad

    def _wait(self, duration_s: float) -> Iterator[None]:
        end_s = self._cell.data.time + duration_s
        while self._cell.data.time < end_s:
            yield

    def _set_enabled(self, enabled: bool) -> Iterator[None]:
        """Asks until the policy node agrees, and no longer waits for an input."""
        while self._enable is not None:
            if self._enable.service_is_ready():
                future = self._enable.call_async(SetBool.Request(data=enabled))
                deadline_s = time.monotonic() + _ANSWER_TIMEOUT_S
                while not future.done() and time.monotonic() < deadline_s:
                    yield
                answer = future.result()
                if answer and answer.success and not answer.message.startswith("waiting"):
                    return
            yield from self._wait(0.1)

    def _on_command(self, controller: Controller, message: Any) -> None:
        try:
            controller.receive(message, self.clock_s(), self._targets_rad)
        except Rejected as reason:
            kind = type(message).__name__
            self.get_logger().warning(f"ignoring a {kind}: {reason}", throttle_duration_sec=5.0)
        else:
            self._controller = controller

    def _step(self) -> None:
        now_s = time.monotonic()
        self._stepped_s = max(self._stepped_s, now_s - _MAX_CATCH_UP_S)
        for _ in range(round((now_s - self._stepped_s) / TICK_S)):
            self._stepped_s += TICK_S
            if self._controller is not None:
                wanted_rad = self._controller.targets_rad(self._targets_rad, self.clock_s(), TICK_S)
                self._targets_rad = self._give_way(wanted_rad)
                self._cell.set_joint_targets(self._targets_rad)
            self._cell.advance(TICK_S)
            next(self._script, None)
        state = JointState(header=self.header(""), name=list(self._cell.robot.joint_names))
        state.position = self._cell.joint_positions_rad.tolist()
        state.velocity = self._cell.joint_velocities_rad_s.tolist()
        self._joint_states.publish(state)

    def _give_way(self, targets_rad: np.ndarray) -> np.ndarray:
        """Press no harder than the arm in training: a stiff one would force a peg in."""
        target = self._tool.tool_pose(targets_rad)
        table_m = (0, 0, self._cell.robot.table_height_m)
        lead_m = target.position_m - table_m - self._cell.tool_position_m
        excess_m = lead_m - lead_m.clip(-MAX_LEAD_M, MAX_LEAD_M)
        if not excess_m.any():
            return targets_rad
        goal = Pose(target.position_m - excess_m, target.rotation)
        return targets_rad + self._tool.joint_step_rad(targets_rad, goal)

    def _publish_image(self) -> None:
        if self._images.get_subscription_count():
            header = self.header("camera_optical")
            picture = self._camera.render(self._lens.width_px, self._lens.height_px)
            self._images.publish(messages.image_message(header, picture))


def _make_cell(settings: SimSettings) -> Cell:
    if settings.model:
        return rebuild_cell(Policy(settings.model, "cpu").info, settings.robot or None)
    if settings.robot:
        raise InputError("robot says where a policy's arm is now, so it needs model")
    return Cell(settings.task)


def main() -> int:
    return run_node(SimNode)
