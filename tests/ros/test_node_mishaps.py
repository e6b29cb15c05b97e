"""Mishaps that would make an arm jump, judged by the commands on the wire."""

import math
import signal
import time

import numpy as np
from rclpy.duration import Duration
from rig import FakeArm, FakeCamera, asking, flange_m, settled_count, wait_for
from sensor_msgs.msg import JointState
from stand_ins import robot
from std_srvs.srv import SetBool
from test_node_stops import Run, setter

from t2rd_core.control.supervisor import MAX_STEP_S
from t2rd_ros.launch_plan import NodePlan
from t2rd_sim.arms import panda
from t2rd_sim.controllers import CartesianController

# Of the longest tick, at the speed of these runs.
MAX_STEP_RAD = 0.02


def sent_rad(commands):
    return np.array([point.positions for command in commands for point in command.points])


def assert_no_jump(commands):
    assert np.abs(np.diff(sent_rad(commands), axis=0)).max() < MAX_STEP_RAD


def late_header(rig, age_s):
    def header():
        stamped = rig.header()
        stamped.stamp = (rig.node.get_clock().now() - Duration(seconds=age_s)).to_msg()
        return stamped

    return header


def test_false_wrapped_and_late_inputs_cause_no_jump(rig):
    run = Run(rig)
    arm, camera = run.arm, run.camera
    strays = rig.node.create_publisher(JointState, "joint_states", 10)
    zeros = JointState(name=list(panda.JOINT_NAMES), position=[0.0] * 7)
    stray = rig.node.create_timer(0.1, lambda: strays.publish(zeros))
    stray.cancel()

    run.assert_ends("fault: joint_jump", lambda: strays.publish(zeros))
    run.assert_ends("fault: joint_jump", stray.reset, stray.cancel)

    late, on_time = (setter(arm, "header", late_header(rig, age_s)) for age_s in (0.5, 0.0))
    run.assert_ends("fault: late_joints", late, on_time)

    def late_frame(source=camera.source):
        frame = source()
        frame.header = late_header(rig, 2.0)()
        return frame

    late, on_time = (setter(camera, "source", source) for source in (late_frame, camera.source))
    run.assert_ends("fault: late_image", late, on_time)

    def wrap_and_disable():
        arm.reported_rad = arm.reported_rad - math.tau * np.eye(7)[6]
        time.sleep(0.2)
        rig.enable(False)

    run.assert_ends("disabled", wrap_and_disable, setter(arm, "reported_rad", np.zeros(7)))
    settled_count(arm.commands)
    assert_no_jump(arm.commands)


def test_an_arm_that_was_jogged_while_the_node_was_paused_is_left_there(rig):
    run = Run(rig)
    run.move()
    run.node.process.send_signal(signal.SIGSTOP)
    try:
        run.arm.is_blocked = True
        count = settled_count(run.arm.commands)
        swing_rad = 0.4 * np.eye(7)[[0, 6]].sum(0)  # the hand keeps its yaw
        jogged_rad = run.arm.joints_rad = run.arm.joints_rad + swing_rad
        time.sleep(0.3)
    finally:
        run.node.process.send_signal(signal.SIGCONT)
    wait_for(lambda: rig.state.startswith("fault"), "the fault")
    # One command may have been on its way out when the process was stopped.
    assert settled_count(run.arm.commands) <= count + 1
    count = len(run.arm.commands)
    rig.drive_until(lambda: len(run.arm.commands) > count)
    assert np.abs(sent_rad(run.arm.commands[count : count + 1]) - jogged_rad).max() < MAX_STEP_RAD


def test_a_second_node_cannot_drive_the_arm_until_the_first_has_let_go(rig):
    run = Run(rig, max_run_s=600)
    run.camera.source = lambda: asking(y=0.3 * math.copysign(1, time.time() % 2 - 1), x=0.05)()
    parameters = {"model": str(rig.folder / "tiny.onnx"), "arm": "sim", "output": "trajectory"}
    names = {"__ns": rig.namespace, "__node": "second"}
    second = rig.launch(NodePlan("policy_node", parameters | {"speed_scale": 0.25}, names))

    wait_for(lambda: "disabled" in second.log, "the second node")

    def ask_second(enabled):
        return rig.call(SetBool, "enable", node="second", data=enabled)

    def is_refused():
        run.move()
        answer = ask_second(True)
        ask_second(False)  # it may have been let in during a stall of the first
        return not answer.success and "other_commander" in answer.message

    wait_for(is_refused, "the refusal")
    rig.enable(False)
    wait_for(lambda: ask_second(True).success and "following the policy" in second.log)
    assert_no_jump(run.arm.commands)


def test_poses_are_those_of_the_controllers_own_link(rig):
    tcp = """<link name="tcp"/><joint name="tcp" type="fixed"><parent link="panda_link8"/>
        <child link="tcp"/><origin xyz="0 0 0.1" rpy="0 0 1"/></joint></robot>"""
    urdf = panda.urdf().replace("</robot>", tcp)
    arm = FakeArm(rig, "pose", urdf=urdf, make=lambda *at: CartesianController(*at, "tcp"))
    FakeCamera(rig, asking(x=0.4))
    rig.start_policy(arm="sim", output="pose", speed_scale=0.25)
    start_m = flange_m(robot().start_joint_positions_rad)
    rig.drive_until(lambda: arm.flange_m[0] > start_m[0] + 0.01)
    first = arm.commands[0].pose.position
    assert math.dist((first.x, first.y, first.z), start_m - (0, 0, 0.1)) < 0.025 * MAX_STEP_S
    assert abs(arm.flange_m[2] - start_m[2]) < 0.001
