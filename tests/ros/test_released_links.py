"""A node put together as T2RD 0.1's was, from `ArmLink`, `CameraLink` and a bare `Supervisor`."""

import threading
import time

import numpy as np
import pytest
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from rig import asking, image_message, wait_for
from sensor_msgs.msg import Image, JointState
from stand_ins import write_policy
from std_msgs.msg import String

from t2rd_core.runtime.arm import load_arm
from t2rd_core.runtime.perception import Perception
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.supervisor import Rules, Supervisor
from t2rd_ros import messages
from t2rd_ros.arm_link import ArmLink
from t2rd_ros.camera_link import CameraLink
from t2rd_ros.process import T2rdNode
from t2rd_ros.reporter import Reporter
from t2rd_sim import panda


@pytest.fixture
def node():
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    node = T2rdNode("own", namespace="released_links")
    yield node
    node.destroy_node()
    rclpy.shutdown()


def test_the_links_still_feed_a_supervisor(node, tmp_path):
    perception = Perception(Policy(write_policy(tmp_path / "policy.onnx"), "cpu"))
    robot, lock, wishes = perception.robot, threading.Lock(), []
    supervisor, arm = Supervisor(robot, None, Rules(), 1.0), load_arm("sim", robot)
    link = ArmLink(node, arm, robot, supervisor, lock)
    reporter = Reporter(node, perception.policy, supervisor)
    parts = (perception, supervisor, reporter, lock, link.tool_above_table_m)
    camera = CameraLink(node, None, *parts, lambda: wishes.append(supervisor.readings.wish_m_s))
    description = node.create_publisher(String, arm.robot_description_topic, messages.LATCHED)
    description.publish(String(data=panda.urdf()))
    joints = node.create_publisher(JointState, arm.joint_states_topic, 1)
    images = node.create_publisher(Image, "image", 1)
    state = JointState(name=arm.joint_names, position=robot.start_joint_positions_rad)
    executor = SingleThreadedExecutor()

    def has_both():
        joints.publish(state)
        images.publish(image_message(asking(x=1.0)()))
        camera.refresh()
        for _ in range(4):
            rclpy.spin_once(node, executor=executor, timeout_sec=0.01)
        return wishes and link.tool_above_table_m() is not None

    wait_for(has_both)
    camera.close()
    assert np.allclose(link.tool_above_table_m(), robot.start_position_m, atol=1e-3)
    assert link.stale_joints(time.monotonic() + 10) == arm.joint_names and wishes[-1][0] > 0.1
