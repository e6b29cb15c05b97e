"""Listen to the live graph for a while and take the snapshot that `t2rd doctor` examines."""

from __future__ import annotations

import math
import os
import time
from functools import partial
from typing import Any

import numpy as np
import rclpy
from geometry_msgs.msg import WrenchStamped
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from t2rd_core.arms.downstream import PARAMETERS, DownstreamController
from t2rd_core.arms.joints import JointTracker
from t2rd_core.arms.settings import ArmSettings, kinematics_of
from t2rd_core.cameras import image_checks
from t2rd_core.cameras.encodings import IMAGE_TYPES, BadFrame, decode, encoding_of
from t2rd_core.control.arm_setup import check_link_lengths
from t2rd_core.control.diagnostics import ArmSnapshot, Endpoint, Snapshot, Topic
from t2rd_core.errors import Problem
from t2rd_core.runtime.images import prepare_image
from t2rd_core.runtime.lens import Lens, camera_info_topic
from t2rd_ros import messages
from t2rd_ros.links.arm import JOINT_QOS, WRENCH_QOS
from t2rd_ros.links.controller_probe import ControllerProbe
from t2rd_ros.links.gripper import GripperLink
from t2rd_ros.links.subscription import MatchedSubscription

_DISCOVERY_S = 3.0  # the longest wait for a first image, on top of the listening time
_REFRESH_S = 0.2
_GLANCE_PX = 64  # about what a policy takes
_IMAGE_QUEUE = 30  # so that a frame is never lost by our own slowness


def survey(
    snapshot: Snapshot,
    arm: ArmSettings | None,
    duration_s: float,
    namespace: str,
    use_sim_time: bool,
) -> None:
    """Fill in `snapshot`, which names the image topic. Nothing is commanded."""
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = _Surveyor(snapshot, arm, namespace, use_sim_time)
        node.listen(duration_s)
        node.conclude()
        node.destroy_node()
    finally:
        rclpy.shutdown()


class _Surveyor(Node):
    def __init__(
        self, snapshot: Snapshot, arm: ArmSettings | None, namespace: str, use_sim_time: bool
    ) -> None:
        sim_time = Parameter("use_sim_time", value=use_sim_time)
        name = f"t2rd_doctor_{os.getpid()}"
        super().__init__(name, namespace=namespace, parameter_overrides=[sim_time])
        self._snapshot = snapshot
        self._image = self._camera_info = self._urdf = None
        self._is_asking = False
        self._gripper: GripperLink | None = None
        topic = snapshot.images.name = self.resolve_topic_name(snapshot.images.name)
        infos = messages.CAMERA_INFO_CLASSES
        self._matched = [
            MatchedSubscription(self, topic, messages.IMAGE_CLASSES, self._on_image, _IMAGE_QUEUE),
            MatchedSubscription(
                self, camera_info_topic(topic), infos, self._on_camera_info, takes_latched=True
            ),
        ]
        if arm:
            names = (arm.joint_states_topic, arm.robot_description_topic, arm.command_topic)
            joints, description, command = (Topic(self.resolve_topic_name(name)) for name in names)
            snapshot.arm = ArmSnapshot(arm, joints, description, command)
            self.create_subscription(JointState, joints.name, self._on_joints, JOINT_QOS)
            self._joints = JointTracker(arm.joint_names)
            if arm.wrench_topic:
                wrench = snapshot.arm.wrench = Topic(self.resolve_topic_name(arm.wrench_topic))
                on_wrench = partial(self._on_wrench, wrench)
                self.create_subscription(WrenchStamped, wrench.name, on_wrench, WRENCH_QOS)
            self._watch_gripper(snapshot.arm)
            asked = PARAMETERS[arm.output] if arm.ask_controller else ()
            self._probe = ControllerProbe(self, command.name, asked)
            classes = {"std_msgs/msg/String": String}
            self._matched.append(
                MatchedSubscription(
                    self, description.name, classes, self._on_description, takes_latched=True
                )
            )

    def listen(self, duration_s: float) -> None:
        give_up_s = time.monotonic() + _DISCOVERY_S
        while self._image is None and time.monotonic() < give_up_s:
            self._spin_for(_REFRESH_S)
        end_s = time.monotonic() + duration_s
        while time.monotonic() < end_s + _DISCOVERY_S * self._is_asking:
            self._spin_for(_REFRESH_S)

    def conclude(self) -> None:
        snapshot, arm = self._snapshot, self._snapshot.arm
        snapshot.image_topics = [
            name
            for name, types in sorted(self.get_topic_names_and_types())
            if set(types) & set(IMAGE_TYPES)
            and self.count_publishers(name)
            and not name.endswith("/debug_image")
        ]
        arm_topics = [arm.joint_states, arm.description, arm.command, arm.wrench] if arm else []
        for topic in filter(None, [snapshot.images, *arm_topics]):
            topic.publishers = self._endpoints(self.get_publishers_info_by_topic(topic.name))
            topic.subscribers = self._endpoints(self.get_subscriptions_info_by_topic(topic.name))
        rgb = snapshot.rgb = self._examine_image()
        try:
            if self._camera_info is not None:
                snapshot.lens = Lens.from_camera_info(self._camera_info, snapshot.images.name)
            if snapshot.lens and rgb is not None:
                snapshot.lens = snapshot.lens.resized(rgb.shape[1], rgb.shape[0])
        except Problem as problem:
            snapshot.lens_problem = problem
        if arm and self._urdf is not None:
            self._examine_arm(arm, self._urdf)
        if arm and self._gripper and (name := self._gripper.missing):
            remedy = "start the gripper's controller, or correct gripper and gripper_topic"
            arm.gripper_problem = Problem(f"nobody serves {name}", remedy)

    def _watch_gripper(self, arm: ArmSnapshot) -> None:
        settings, robot = arm.settings, self._snapshot.robot
        if not (robot.jaws and (joint := settings.gripper_joint_for(robot))):
            return

        def on_state(message: JointState) -> None:
            arm.gripper_heard |= joint in message.name

        topic = settings.gripper_states_topic or settings.joint_states_topic
        self.create_subscription(JointState, topic, on_state, JOINT_QOS)
        try:
            settings.check_gripper(robot)
            self._gripper = GripperLink(self, settings, robot.jaws, joint)
        except Problem as problem:
            arm.gripper_problem = problem

    def _examine_arm(self, arm: ArmSnapshot, urdf: str) -> None:
        try:
            kinematics = kinematics_of(arm.settings, urdf)
            check_link_lengths(arm.settings, self._snapshot.robot, kinematics)
        except Problem as problem:
            arm.description_problem = problem
            return
        if self._joints.has_all and not arm.jump:
            tool = kinematics.tool_pose(self._joints.positions_rad)
            arm.tool_position_m = tool.position_m - arm.settings.table_origin_m
        try:
            DownstreamController.of(arm.settings, kinematics, arm.controller_parameters)
        except Problem as problem:
            arm.controller_problem = problem

    def _examine_image(self) -> np.ndarray | None:
        if self._image is None:
            return None
        snapshot, encoding = self._snapshot, encoding_of(self._image)
        try:
            rgb = decode(self._image)
        except BadFrame as error:
            snapshot.image, snapshot.image_problem = encoding, error
            return None
        snapshot.image = f"{rgb.shape[1]}x{rgb.shape[0]} {encoding}"
        oddity = image_checks.find_unfamiliar(
            prepare_image(rgb, _GLANCE_PX), snapshot.robot.expected_rgb
        )
        if encoding.startswith("mono"):
            snapshot.image_problem = Problem(
                f"{encoding} has no colour, which the policy finds its goal by",
                "use a colour stream",
            )
        elif oddity in image_checks.OF_THE_ENCODING:
            cause, _, remedy = image_checks.WARNINGS[oddity].partition("; ")
            snapshot.image_problem = Problem(cause, remedy)
        return rgb

    def _spin_for(self, duration_s: float) -> None:
        for subscription in self._matched:
            subscription.refresh()
        if arm := self._snapshot.arm:
            arm.force_notice = self._gripper.force_notice() if self._gripper else None
            parameters = self._probe.refresh()
            arm.controller_parameters, self._is_asking = parameters or {}, parameters is None
        end_s = time.monotonic() + duration_s
        while (left_s := end_s - time.monotonic()) > 0:
            rclpy.spin_once(self, timeout_sec=left_s)

    def _endpoints(self, infos: list[Any]) -> list[Endpoint]:
        return [
            Endpoint(
                info.node_name,
                info.topic_type,
                reliable=info.qos_profile.reliability == ReliabilityPolicy.RELIABLE,
                latched=info.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL,
            )
            for info in infos
            if info.node_name != self.get_name()
        ]

    def _note(self, topic: Topic, message: Any) -> None:
        topic.arrivals_s.append(self.get_clock().now().nanoseconds * 1e-9)
        topic.stamps_s.append(messages.seconds(message.header.stamp))

    def _on_image(self, message: Any) -> None:
        self._image = message
        self._note(self._snapshot.images, message)

    def _on_camera_info(self, message: Any) -> None:
        self._camera_info = message

    def _on_description(self, message: String) -> None:
        self._urdf = message.data

    def _on_wrench(self, topic: Topic, message: WrenchStamped) -> None:
        if np.isfinite(messages.xyz(message.wrench.force)).any():
            self._note(topic, message)

    def _on_joints(self, message: JointState) -> None:
        arm = self._snapshot.arm
        assert arm is not None
        readings = zip(message.name, message.position, strict=False)
        heard = {name for name, position_rad in readings if math.isfinite(position_rad)}
        arm.joints_heard |= heard
        now_s = time.monotonic()
        self._joints.update(message.name, message.position, now_s)
        if fault := self._joints.find_fault(now_s):
            arm.jump = fault.detail
        if arm.settings.joint_names[0] in heard:  # a gripper's messages would inflate the rate
            self._note(arm.joint_states, message)
