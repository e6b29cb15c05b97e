"""An arm's topics for a node that was built on T2RD 0.1, around a bare `Supervisor`.

It lacks the checks that `Controller` adds. A new node should use `arm_topics`, as ours does.
"""

from __future__ import annotations

import threading
import time

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Header, String

from t2rd_core.errors import InputError
from t2rd_core.runtime.arm import ArmSettings
from t2rd_core.runtime.joints import JointTracker
from t2rd_core.runtime.kinematics import kinematics_of
from t2rd_core.runtime.motion import ArmMotion, Command
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.runtime.safety import JOINT_TIMEOUT_S
from t2rd_core.runtime.supervisor import Supervisor
from t2rd_ros import messages
from t2rd_ros.arm_topics import JOINT_QOS


class ArmLink:
    """Hands the supervisor its motion once `robot_description` has come. `lock` guards both."""

    def __init__(
        self,
        node: Node,
        arm: ArmSettings,
        robot: RobotSpec,
        supervisor: Supervisor,
        lock: threading.Lock,
    ) -> None:
        self.arm = arm
        self._node, self._robot, self._supervisor, self._lock = node, robot, supervisor, lock
        self._joints = JointTracker(arm.joint_names)
        command_class = messages.COMMAND_CLASSES[arm.output]
        self._publisher = node.create_publisher(command_class, arm.command_topic, 1)
        node.create_subscription(JointState, arm.joint_states_topic, self._on_joints, JOINT_QOS)
        node.create_subscription(
            String, arm.robot_description_topic, self._on_description, messages.LATCHED
        )

    def listener_warning(self) -> str | None:
        if self._publisher.get_subscription_count():
            return None
        return f"nobody listens on {self._publisher.topic_name}; start the arm's controller"

    def stale_joints(self, now_s: float) -> tuple[str, ...]:
        return self._joints.unheard_since(now_s - JOINT_TIMEOUT_S)

    def tool_above_table_m(self) -> np.ndarray | None:
        """The tool's position as the policy knows it, or None before the arm has told it."""
        motion = self._supervisor.motion
        if not isinstance(motion, ArmMotion) or not self._joints.has_all:
            return None
        return motion.measured().position_m - self.arm.table_origin_m

    def send(self, header: Header, command: Command) -> None:
        if self.arm.output == "twist":
            self._publisher.publish(messages.twist_message(header, command))
        elif self.arm.output == "pose":
            self._publisher.publish(messages.pose_message(header, command))
        else:
            self._publisher.publish(messages.trajectory_message(self.arm.joint_names, command))

    def _on_joints(self, message: JointState) -> None:
        with self._lock:
            self._joints.update(message.name, message.position, time.monotonic())

    def _on_description(self, message: String) -> None:
        if self._supervisor.motion is not None:
            return  # an arm's geometry must not change under a run
        try:
            kinematics = kinematics_of(self.arm, message.data)
            motion = ArmMotion(self.arm, self._robot, kinematics, self._joints)
        except InputError as error:
            self._node.get_logger().error(str(error))
            return
        with self._lock:
            self._supervisor.motion = motion
