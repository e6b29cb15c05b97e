"""MuJoCo as a camera and an arm, in real time, on the message types that real drivers use."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PointStamped, WrenchStamped
from rclpy.publisher import Publisher
from sensor_msgs.msg import CameraInfo, Image, JointState
from std_msgs.msg import Float64MultiArray, Header, String
from std_srvs.srv import SetBool

from t2rd_core.errors import InputError
from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.limits import TICK_S
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.spec import IMAGE
from t2rd_ros import messages
from t2rd_ros.node_settings import SimSettings
from t2rd_ros.process import T2rdNode, run_node
from t2rd_sim.cell.cell import Cell
from t2rd_sim.controllers import Rejected
from t2rd_sim.driven_arm import CYCLE_S, ArmController, DrivenArm
from t2rd_sim.factory import rebuild_cell
from t2rd_sim.randomisation.appearance import Sensor
from t2rd_sim.randomisation.looks import Look
from t2rd_sim.rendering.camera import Camera
from t2rd_sim.rendering.sensor import expose
from t2rd_sim.tasks.pick_and_insert import PickAndInsert
from t2rd_sim.tasks.pick_any import PickAny

# Long enough for the last stop of one episode, and for the first image of the next.
_PAUSE_S = 0.3
# After a longer stall the simulation drops time rather than leap.
_MAX_CATCH_UP_S = 0.1
# A request that is sent while discovery is still under way can be lost.
_ANSWER_TIMEOUT_S = 2.0
# A policy that does not see its task by then has failed the episode.
_BLIND_S, _BLIND = 5.0, ("goal_lost", "object_lost", "tool_lost", "camera_moved")
_FORCE_NOISE_N = 0.05  # without it, the controller could not tell this sensor from a stuck one
_SLOWER_THAN_TRAINING = 4  # the node approaches contact slowly, and may try again
_USUAL_HEIGHT_PX, _POINTED_EPISODE_S = 120, 90.0
_POINTS_AHEAD_S = 0.1  # topics and services keep no order between them

Controller = ArmController


class SimNode(T2rdNode):
    """Also plays the user's program: it sets up each episode, enables the policy and judges."""

    def __init__(self) -> None:
        super().__init__("t2rd_sim")
        self._settings = settings = self.declare_settings(SimSettings)
        self._cell = _make_cell(settings)
        robot = self._cell.robot
        self._arm = DrivenArm(self._cell, settings.servo, settings.servo_units)
        self._look = Look(settings.look, settings.textures or None, robot.goal_rgb)
        self._camera = Camera(self._cell)
        task_s = self._cell.task.episode_steps / robot.control_rate_hz
        usual_s = _POINTED_EPISODE_S if robot.fingers else _SLOWER_THAN_TRAINING * task_s
        self._episode_s = settings.episode_s or usual_s
        height_px = max(_USUAL_HEIGHT_PX, self._cell.task.least_image_px)
        self._size_px = (settings.width_px or height_px * 4 // 3, settings.height_px or height_px)
        self._sensor, self._rng = (
            Sensor(noise_levels=settings.noise_levels),
            np.random.default_rng(0),
        )

        self._streams = {
            camera.name: self._add_stream(camera.topic_prefix, camera.fov_deg)
            for camera in robot.cameras
        }
        self._joint_states = self.create_publisher(JointState, "joint_states", 1)
        self._wrenches = self.create_publisher(WrenchStamped, "wrench", 1)
        description = self.create_publisher(String, "robot_description", messages.LATCHED)
        description.publish(String(data=self._arm.urdf))

        for name, value in self._arm.parameters.items():
            self.declare_parameter(name, value)
        for output, kind in messages.COMMAND_CLASSES.items():
            self.create_subscription(kind, f"arm/{output}", partial(self._on_command, output), 1)
        if robot.jaws:
            self.create_subscription(Float64MultiArray, "gripper/commands", self._on_gripper, 1)
        self._enable, self._outcome = None, ""
        if service := settings.enable_service:
            self._enable = self.create_client(SetBool, service)
            beside = service[: service.rfind("/") + 1]
            self.create_subscription(
                DiagnosticStatus, f"{beside}outcome", self._on_outcome, messages.LATCHED
            )
            self._pointers = {
                name: self.create_publisher(PointStamped, beside + name, 1)
                for name in ("object", "goal")
                if robot.fingers
            }

        self._script = self._run_episodes()
        next(self._script)
        self._stepped_s = time.monotonic()
        self.every(TICK_S, self._step)
        self.every(1 / settings.frame_rate_hz, self._publish_image)

    def wind_down(self) -> None:
        self._camera.close()

    def _add_stream(self, prefix: str, fov_deg: float) -> tuple[Publisher, str]:
        """The publisher of one camera's images, and its frame."""
        frame = f"{prefix}camera_optical"
        lens = Lens.ideal(*self._size_px, fov_deg)
        infos = self.create_publisher(CameraInfo, f"{prefix}camera_info", messages.LATCHED)
        infos.publish(messages.camera_info_message(self.header(frame), lens))
        return self.create_publisher(Image, f"{prefix}image", 1), frame

    def _run_episodes(self) -> Iterator[None]:
        """Yields to let one step of the simulation pass."""
        episodes, successes = self._settings.episodes, 0
        self._reset(self._settings.seed)
        while self._enable and not self._joint_states.get_subscription_count():
            yield
        for episode in range(episodes) if episodes else itertools.count():
            self._reset(self._settings.seed + episode)
            yield from self._wait(_PAUSE_S)
            yield from self._start_run()
            yield from self._wait(self._episode_s, until=lambda: self._outcome)
            succeeded = self._cell.succeeded()
            successes += succeeded
            truth = "succeeded" if succeeded else "failed"
            reported = f"; the policy reports {self._outcome}" if self._outcome else ""
            self.get_logger().info(f"episode {episode + 1} {truth}{reported}")
            while self._enable and not (yield from self._set_enabled(False)):
                pass
            yield from self._wait(_PAUSE_S)
        self.get_logger().info(f"{successes}/{episodes} episodes succeeded")
        self.done = True

    def _reset(self, seed: int) -> None:
        # Drawn as the Gymnasium environments draw, so that a seed is the same episode in both.
        task_seed, look_seed = np.random.default_rng(seed).integers(2**63, size=2)
        self._cell.start_episode(np.random.default_rng(task_seed))
        self._camera.show(self._look.sample(np.random.default_rng(look_seed)))
        self._arm.reset()
        self._outcome = ""

    def _wait(self, duration_s: float, until: Callable[[], object] = bool) -> Iterator[None]:
        end_s = self._cell.data.time + duration_s
        while self._cell.data.time < end_s and not until():
            yield

    def _start_run(self) -> Iterator[None]:
        """Asks until the first command comes."""
        give_up_s, points = self._cell.data.time + _BLIND_S, self._points() if self._enable else {}
        while self._enable and not self._arm.active:
            if self._outcome in _BLIND and self._cell.data.time > give_up_s:
                return
            if points:
                yield from self._point(points)
            is_enabled = yield from self._set_enabled(True)
            yield from self._wait(1.0 if is_enabled else 0.1, until=lambda: self._arm.active)
        self._outcome = ""  # of a refusal

    def _points(self) -> dict[str, PointStamped]:
        """For pick-any: the object as a detector would give it, and the goal as RViz would."""
        cell, camera = self._cell, self._camera
        if not isinstance(cell.task, PickAny):
            return {}
        (body, goal_m), side_px = cell.task.pointed_at(), cell.task.least_image_px
        camera.render(side_px, side_px)
        ray = Lens.ideal(side_px, side_px, cell.robot.camera.fov_deg).ray_of(camera.pixel_on(body))
        places = {"object": (self._streams[IMAGE][1], ray)}
        if goal_m is not None:
            places["goal"] = (cell.arm.base_frame, goal_m + (0, 0, cell.robot.table_height_m))
        return {
            name: PointStamped(header=Header(frame_id=frame), point=messages.point_message(place))
            for name, (frame, place) in places.items()
        }

    def _point(self, points: dict[str, PointStamped]) -> Iterator[None]:
        while not all(pointer.get_subscription_count() for pointer in self._pointers.values()):
            yield
        for name, point in points.items():
            self._pointers[name].publish(point)
        yield from self._wait(_POINTS_AHEAD_S)

    def _set_enabled(self, enabled: bool) -> Generator[None, None, bool]:
        """Whether the policy node agreed."""
        assert self._enable is not None
        while not self._enable.service_is_ready():
            yield
        future = self._enable.call_async(SetBool.Request(data=enabled))
        yield from self._wait(_ANSWER_TIMEOUT_S, until=future.done)
        return future.done() and future.result().success

    def _on_outcome(self, message: DiagnosticStatus) -> None:
        self._outcome = message.name

    def _on_command(self, output: str, message: Any) -> None:
        try:
            self._arm.receive(output, message, self.clock_s())
        except Rejected as reason:
            kind = type(message).__name__
            self.get_logger().warning(f"ignoring a {kind}: {reason}", throttle_duration_sec=5.0)

    def _on_gripper(self, message: Float64MultiArray) -> None:
        """As ros2_control's forward position controller, it wants one value for each joint."""
        if len(message.data) == 1:
            self._arm.move_gripper(message.data[0])

    def _step(self) -> None:
        now_s, clock_s = time.monotonic(), self.clock_s()
        self._stepped_s = max(self._stepped_s, now_s - _MAX_CATCH_UP_S)
        for _ in range(round((now_s - self._stepped_s) / CYCLE_S)):
            self._stepped_s += CYCLE_S
            self._arm.cycle(clock_s - (now_s - self._stepped_s))
            next(self._script, None)
        positions = self._arm.joint_positions
        state = JointState(header=self.header(""), name=list(positions))
        state.position = list(positions.values())
        speeds = self._cell.joint_velocities_rad_s.tolist()
        state.velocity = speeds + [0.0] * (len(positions) - len(speeds))
        self._joint_states.publish(state)
        if self._wrenches.get_subscription_count():
            sensed = WrenchStamped(header=self.header(self._cell.arm.base_frame))
            force = sensed.wrench.force
            force_n = self._cell.sensed_force_n() + self._rng.normal(0, _FORCE_NOISE_N, 3)
            force.x, force.y, force.z = force_n.tolist()
            self._wrenches.publish(sensed)

    def _publish_image(self) -> None:
        for name, (publisher, frame) in self._streams.items():
            if publisher.get_subscription_count():
                header = self.header(frame)
                image = self._camera.render(*self._size_px, name)
                image = expose(image, self._sensor, self._rng)
                publisher.publish(messages.image_message(header, image))


def _make_cell(settings: SimSettings) -> Cell:
    if settings.model:
        policy = Policy(settings.model, "cpu")
        return rebuild_cell(policy.info, settings.robot or None, folder=policy.path.parent)
    if settings.robot:
        raise InputError("robot says where a policy's arm is now, so it needs model")
    return Cell(PickAndInsert if settings.task == "pick-and-insert" else settings.task)


def main() -> int:
    return run_node(SimNode)
