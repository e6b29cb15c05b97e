"""The policy node's side of an arm: its description, joints and force come in, commands go out."""

from __future__ import annotations

import time
from typing import Any

from geometry_msgs.msg import WrenchStamped
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import JointState
from std_msgs.msg import Header, String

from t2rd_core.arms.downstream import PARAMETERS
from t2rd_core.arms.settings import ArmSettings
from t2rd_core.control.controller import Controller
from t2rd_core.control.supervisor import Mode
from t2rd_core.errors import InputError
from t2rd_core.motion.targets import Command
from t2rd_core.runtime.robot import RobotSpec
from t2rd_ros import messages
from t2rd_ros.links.controller_probe import ControllerProbe
from t2rd_ros.links.gripper import GripperLink
from t2rd_ros.links.subscription import Mailbox
from t2rd_ros.process import T2rdNode

# Deep enough that a gripper's messages cannot push out the arm's.
JOINT_QOS = QoSProfile(depth=10, reliability=ReliabilityPolicy.BEST_EFFORT)
# All that a sensor at 1 kHz sends in a tick, so that no short peak is missed.
WRENCH_QOS = QoSProfile(depth=30, reliability=ReliabilityPolicy.BEST_EFFORT)


class ArmTopics:
    def __init__(self, node: T2rdNode, arm: ArmSettings, controller: Controller) -> None:
        self.arm, self._node, self._controller = arm, node, controller
        command_class = messages.COMMAND_CLASSES[arm.output]
        self._publisher = node.create_publisher(command_class, arm.command_topic, 1)
        self._commands = Mailbox(node, command_class, arm.command_topic, JOINT_QOS)
        self._joint_states = Mailbox(node, JointState, arm.joint_states_topic, JOINT_QOS)
        self._wrenches = None
        if arm.wrench_topic:
            self._wrenches = Mailbox(node, WrenchStamped, arm.wrench_topic, WRENCH_QOS)
        # These two outlast a policy that has no use for them, since the hand may hold something.
        self._gripper_states: Mailbox | None = None
        self._gripper_link: GripperLink | None = None
        self.prepare_for(controller.robot)
        self.follow_policy()
        node.create_subscription(
            String, arm.robot_description_topic, self._on_description, messages.LATCHED
        )
        names = PARAMETERS[arm.output] if arm.ask_controller else ()
        self._probe = ControllerProbe(node, self._publisher.topic_name, names)
        self._parameters: dict[str, Any] = {}
        self.force_notice: str | None = None  # of a gripper that ignores gripper_effort

    def prepare_for(self, robot: RobotSpec) -> None:
        """Connect to the gripper if this policy has one, or raise `InputError`."""
        node, arm = self._node, self.arm
        if self._gripper_link is None and robot.jaws and (joint := arm.gripper_joint_for(robot)):
            arm.check_gripper(robot)
            self._gripper_link = GripperLink(node, arm, robot.jaws, joint)
            if (topic := arm.gripper_states_topic) and topic != arm.joint_states_topic:
                self._gripper_states = Mailbox(node, JointState, topic, JOINT_QOS)

    def follow_policy(self) -> None:
        jaws = self._controller.robot.jaws
        self._gripper = self._gripper_link if jaws else None
        if self._gripper and jaws:
            self._gripper.suit(jaws)
            self._gripper.wanted = None
            self._gripper.flush()  # so that the next run's first goal is sent in any case

    def read(self) -> None:
        """Pass on the joint states, the forces and anyone's commands that have come."""
        now_s = time.monotonic()
        of_gripper = self._gripper_states.take() if self._gripper_states else ()
        for state in (*self._joint_states.take(), *of_gripper):
            if len(state.name) == len(state.position):
                positions_rad = dict(zip(state.name, state.position, strict=True))
                self._controller.read_joints(positions_rad, now_s, self._node.age_s(state.header))
        for sensed in self._wrenches.take() if self._wrenches else ():
            force_n = messages.xyz(sensed.wrench.force)
            self._controller.read_force(force_n, now_s, self._node.age_s(sensed.header))
        for command in self._commands.take():
            self._controller.hear_command(messages.numbers_of(command), now_s)

    def flush(self) -> None:
        """On the executor's thread, which an action's answers belong to."""
        if self._gripper:
            if self._controller.mode is not Mode.RUNNING:
                self._gripper.wanted = None
            gripper = self._controller.supervisor.gripper
            self._gripper.flush(gripper is not None and gripper.is_on_object)

    def refresh(self) -> None:
        self.force_notice = self._gripper.force_notice() if self._gripper else None
        parameters = self._probe.refresh()
        if self._probe.has_listener and parameters not in (None, self._parameters):
            assert parameters is not None
            self._parameters = parameters
            self._node.get_logger().info(f"the arm's controller has {parameters}")
            self._controller.suit_controller(parameters)
        # A pose for the wrong link is a jump, so none goes to a controller that is not yet known.
        is_unknown = self.arm.output == "pose" and not self._probe.has_listener
        is_unknown |= bool(self._gripper and self._gripper.missing)
        self._controller.await_controller(parameters is None or is_unknown)

    def listener_warning(self) -> str | None:
        if self._gripper and (name := self._gripper.missing):
            return f"nobody serves {name}; start the gripper's controller"
        if self._probe.has_listener:
            return None
        return f"nobody listens on {self._publisher.topic_name}; start the arm's controller"

    def send(self, header: Header, command: Command) -> None:
        if self._gripper:
            self._gripper.wanted = command.gripper_position
        if self.arm.output == "twist":
            message = messages.servo_message(header, command)
        elif command.flange is None:
            return
        elif self.arm.output == "pose":
            message = messages.pose_message(header, command)
        else:
            message = messages.trajectory_message(self.arm.joint_names, command)
        self._publisher.publish(message)
        self._controller.competitors.note_sent(messages.numbers_of(message))

    def _on_description(self, message: String) -> None:
        try:
            self._controller.describe(message.data)
        except InputError as error:
            self._node.get_logger().error(str(error))
