"""Latency, missed ticks and memory of the policy node, fed by another process at 30 Hz.

python -m benchmarks.node.latency [--minutes 10]
python -m benchmarks.node.latency --model pick-any [--pairs 300]

The node takes its longest path: it undistorts every frame that it uses, and solves inverse
kinematics for a trajectory controller. The latencies are its own, from /diagnostics.

A policy with two cameras needs images that follow the arm. It drives the simulator in lockstep, on
one core, and each pair of 640x480 images is timed in CPU time and by the wall clock.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np
import psutil
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import CameraInfo, Image, JointState
from std_msgs.msg import String
from std_srvs.srv import SetBool
from trajectory_msgs.msg import JointTrajectory

from benchmarks.node.lockstep import lockstep
from t2rd_cli.output import print_table
from t2rd_core.control.supervisor import Mode
from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.policy import Policy
from t2rd_ros import messages
from t2rd_ros.launch_plan import NodePlan
from t2rd_ros.links.cameras import CameraTopics
from t2rd_ros.process import T2rdNode
from t2rd_sim.arms import panda
from t2rd_sim.cell.cell import Cell
from t2rd_sim.factory import rebuild_cell
from t2rd_sim.randomisation.looks import Look
from t2rd_sim.rendering.camera import Camera

FRAME_RATE_HZ = 30
SETTLING_S = 10.0  # memory is compared from here on


class World(T2rdNode):
    """A camera whose disc changes sides five times a second, and an arm that swings with it.

    The swing is small, since the images do not follow the arm and the node would notice.
    """

    def __init__(self, policy: Policy, width_px: int, height_px: int) -> None:
        super().__init__("world")
        cell = rebuild_cell(policy.info)
        self._start_rad = self._joints_rad = list(cell.robot.start_joint_positions_rad)
        self._frames = self._film(cell, width_px, height_px)
        self._sent = 0
        self.report: dict[str, str] = {}
        self._images = self.create_publisher(Image, "image", 1)
        self._states = self.create_publisher(JointState, "joint_states", 1)
        self._enable = self.create_client(SetBool, "t2rd_policy/enable")
        lens = replace(
            Lens.ideal(width_px, height_px, cell.robot.camera.fov_deg + 1),
            distortion=(-0.02, 0.0, 0.0, 0.0, 0.0),
        )
        info = messages.camera_info_message(self.header(), lens)
        self.create_publisher(CameraInfo, "camera_info", messages.LATCHED).publish(info)
        urdf = String(data=panda.urdf())
        self.create_publisher(String, "robot_description", messages.LATCHED).publish(urdf)
        self.create_subscription(JointTrajectory, "arm/trajectory", self._on_command, 1)
        self.create_subscription(DiagnosticArray, "diagnostics", self._on_report, 1)
        self.every(1 / FRAME_RATE_HZ, self._publish)

    def _film(self, cell: Cell, width_px: int, height_px: int) -> list[list[Image]]:
        camera, rng, sides = Camera(cell), np.random.default_rng(0), []
        camera.show(Look("random").sample(rng))
        tool_m = cell.robot.start_position_m
        for goal_y_m in (-0.15, 0.15):
            cell.reset(tool_m, np.array([0.6, goal_y_m]))
            image = camera.render(width_px, height_px)
            noisy = [image ^ rng.integers(0, 2, image.shape, np.uint8) for _ in range(7)]
            sides.append([messages.image_message(self.header(), frame) for frame in noisy])
        camera.close()
        return sides

    def _publish(self) -> None:
        self._sent += 1
        side = self._frames[self._sent // 6 % 2]
        frame = side[self._sent % len(side)]
        frame.header = self.header()
        self._states.publish(JointState(name=list(panda.JOINT_NAMES), position=self._joints_rad))
        self._images.publish(frame)

    def _on_command(self, message: JointTrajectory) -> None:
        self._joints_rad = list(message.points[-1].positions)

    def _on_report(self, message: DiagnosticArray) -> None:
        self.report = {item.key: item.value for item in message.status[0].values}
        if not message.status[0].message.startswith("running"):
            self._joints_rad = list(self._start_rad)
            self._enable.call_async(SetBool.Request(data=True))


def measure(model: str, width_px: int, height_px: int, duration_s: float) -> dict[str, str]:
    world = World(Policy(model, "cpu"), width_px, height_px)
    parameters = {"model": model, "device": "cpu", "arm": "sim", "output": "trajectory"}
    parameters |= {"speed_scale": "0.25", "max_run_s": "1e6", "start_enabled": "true"}
    node = psutil.Popen(NodePlan("policy_node", parameters).command(), stderr=subprocess.DEVNULL)
    executor = rclpy.executors.SingleThreadedExecutor()
    executor.add_node(world)
    memory_mb = []
    try:
        for phase_s in (SETTLING_S, duration_s / 2, duration_s / 2):
            start_s, cpu_before_s = time.monotonic(), sum(node.cpu_times()[:2])
            while time.monotonic() < start_s + phase_s:
                executor.spin_once()
            memory_mb.append(node.memory_info().rss / 1e6)
        cpu_share = (sum(node.cpu_times()[:2]) - cpu_before_s) / phase_s
    finally:
        node.terminate()
        node.wait()
        world.destroy_node()
    report = world.report
    missed = int(report["ticks_without_fresh_frame"]) / int(report["control_ticks"])
    return {
        "picture": f"{width_px}x{height_px}",
        "seconds": f"{duration_s:.0f}",
        "median ms": report["latency_median_ms"],
        "p99 ms": report["latency_p99_ms"],
        "ticks without a frame": f"{missed:.2%}",
        "MB at start, middle, end": ", ".join(f"{mb:.1f}" for mb in memory_mb),
        "of a core": f"{cpu_share:.0%}",
        "faults": report["faults"],
    }


def measure_pairs(model: str, pairs: int, recordings: str) -> dict[str, list[float]]:
    """Seconds for each pair of a run. Taking the two messages from DDS counts as well."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    cv2.setNumThreads(0)  # as the node's process does
    found, taking_s = defaultdict[str, list[float]](list), dict[str, float]()
    on_image, act_on = CameraTopics._on_image, CameraTopics._act_on

    def take(topics: CameraTopics, camera: Any, message: Image) -> None:
        taking_s[camera.name] = time.thread_time() - world.spin_began_s
        on_image(topics, camera, message)

    def act(topics: CameraTopics, job: Any) -> None:
        if topics._controller.mode is not Mode.RUNNING:
            act_on(topics, job)
            return
        cpu_s, wall_s = time.thread_time() - sum(taking_s.values()), time.perf_counter()
        tick: Callable[[], float] = topics._on_decision

        def command() -> float:
            sent_s = tick()
            found["CPU, to the command"].append(time.thread_time() - cpu_s)
            found["wall, from arrival to the command"].append(time.perf_counter() - wall_s)
            return sent_s

        topics._on_decision = command
        act_on(topics, job)
        topics._on_decision = tick
        found["CPU, with checks and recording"].append(time.thread_time() - cpu_s)
        found["CPU, of which taking the messages"].append(sum(taking_s.values()))

    sim = {"model": model, "look": "plain", "enable_service": "t2rd_policy/enable"}
    sim |= {"width_px": 640, "height_px": 480, "frame_rate_hz": 10}
    policy = {"model": model, "device": "cpu", "arm": "sim", "output": "trajectory"}
    policy |= {"refuse_frozen": False, "recordings": recordings}
    with (
        patch.multiple(CameraTopics, _on_image=take, _act_on=act),
        lockstep(sim, policy) as world,
    ):
        world.run_until(lambda: len(found["CPU, to the command"]) >= pairs, most_s=pairs)
        world.policy._controller.await_recordings()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="reach")
    parser.add_argument("--minutes", type=float, default=10.0, help="at 640x480; a tenth at 1080p")
    parser.add_argument("--pairs", type=int, default=300, help="for a policy with two cameras")
    args = parser.parse_args()
    os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_DOMAIN_ID="80")
    if Policy(args.model, "cpu").info.robot.wrist_camera:
        with tempfile.TemporaryDirectory() as recordings:
            found = measure_pairs(args.model, args.pairs, recordings)
        rows = [
            (name, *(f"{1e3 * x:.1f}" for x in np.percentile(times_s, (50, 95, 99))))
            for name, times_s in found.items()
        ]
        print_table(("ms a pair", "median", "p95", "p99"), rows)
        return
    rclpy.init(args=[])
    small = measure(args.model, 640, 480, 60 * args.minutes)
    large = measure(args.model, 1920, 1080, 6 * args.minutes)
    rclpy.shutdown()
    print_table(("", "", ""), [(name, small[name], large[name]) for name in small])
    growth = float(large["median ms"]) / float(small["median ms"])
    print(f"{1920 * 1080 / (640 * 480):.2f} times the pixels take {growth:.2f} times as long")


if __name__ == "__main__":
    main()
