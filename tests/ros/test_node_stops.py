"""Each cause of a stop, seen on the wire."""

import signal
import time

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.time import Time
from rig import FakeArm, FakeCamera, FakeSensor, asking, flange_m, settled_count, wait_for
from rosgraph_msgs.msg import Clock

from t2rd_core.control.supervisor import STOP_REPEATS
from t2rd_ros.messages import xyz
from t2rd_sim.arms import panda

FORWARD = asking(x=0.4)


class Run:
    def __init__(self, rig, output="trajectory", urdf=None, **parameters):
        self.rig, self.output = rig, output
        self.camera, self.arm = FakeCamera(rig, FORWARD), FakeArm(rig, output, urdf=urdf)
        self.node = rig.start_policy(arm="sim", output=output, speed_scale=0.25, **parameters)

    def move(self):
        arm = self.arm
        count, from_m = len(arm.commands), arm.flange_m
        self.rig.drive_until(
            lambda: len(arm.commands) > count + 5 and np.linalg.norm(arm.flange_m - from_m) > 0.002
        )

    def assert_stops(self, state, harm, mend=lambda: None):
        self.assert_ends(state, harm, mend, self.assert_stop_was_sent)

    def assert_ends(self, state, harm, mend=lambda: None, check=lambda: None):
        """A stall of a busy computer is a fault of its own, so the attempt may be repeated."""
        for _ in range(5):
            self.move()
            harm()
            wait_for(lambda: not self.rig.state.startswith("running"), state)
            if self.rig.state.startswith(state):
                break
            mend()
        assert self.rig.state.startswith(state)
        check()
        mend()

    def assert_stop_was_sent(self):
        def is_stop(command):
            if self.output == "twist":
                return xyz(command.twist.linear) + xyz(command.twist.angular) == [0.0] * 6
            if self.output == "pose":
                held_m = xyz(command.pose.position)
            else:
                held_m = flange_m(command.points[-1].positions)
            return np.allclose(held_m, self.arm.flange_m, atol=1e-3)

        wait_for(lambda: all(map(is_stop, self.arm.commands[1 - STOP_REPEATS :])), "the stop")
        wait_for(lambda: not any(self.rig.speed_m_s()), "a zero on ~/twist")


def setter(target, name, value):
    return lambda: setattr(target, name, value)


@pytest.mark.parametrize("output", ["twist", "trajectory", "pose"])
def test_faults_of_camera_and_arm_stop_it_until_enabled_again(rig, output):
    run = Run(rig, output)
    camera, arm, still = run.camera, run.arm, FORWARD()
    depth = FORWARD()
    depth.encoding = "16UC1"
    for state, target, name, value in [
        ("fault: no_image", camera, "source", None),
        ("fault: no_image: no image for 0.25 s that can be used", camera, "source", lambda: depth),
        ("fault: frozen_image", camera, "source", lambda: still),
        ("fault: stale_joints", arm, "is_silent", True),
        ("fault: stale_joints", arm, "nan_joint", "panda_joint3"),
    ]:
        run.assert_stops(
            state, setter(target, name, value), setter(target, name, vars(target)[name])
        )

    report, count = rig.diagnostics(), settled_count(arm.commands)
    assert report["level"] == DiagnosticStatus.ERROR
    assert report["stop_reason"].endswith("from panda_joint3")
    assert rig.diagnostics()["message"].startswith("fault") and len(arm.commands) == count
    run.assert_stops("disabled: on request", lambda: rig.enable(False))


@pytest.mark.parametrize("output", ["twist", "trajectory", "pose"])
def test_a_blocked_tool_is_let_go(rig, output):
    run = Run(rig, output)
    run.camera.source = asking(x=0.98)
    run.assert_stops("fault: lag", *(setter(run.arm, "is_blocked", on) for on in (True, False)))


def test_a_high_force_and_a_silent_sensor_stop_the_arm(rig):
    sensor, run = FakeSensor(rig), Run(rig, wrench_topic="wrench")
    mend = setter(sensor, "force_n", sensor.force_n)
    run.assert_stops("fault: force: the tool meets 34 N", setter(sensor, "force_n", 25.0), mend)
    run.assert_stops("fault: stale_wrench", setter(sensor, "force_n", None), mend)


def test_either_of_two_cameras_stops_the_arm_when_it_is_lost(rig):
    wrist, run = FakeCamera(rig, asking(y=0.3), topic="wrist/image"), Run(rig, wrist=True)
    run.move()
    assert min(rig.speed_m_s()[:2]) > 0  # each camera asks for one axis
    for name, camera in (("wrist", wrist), ("first", run.camera)):
        harm, mend = (setter(camera, "source", source) for source in (None, camera.source))
        run.assert_stops(f"fault: no_image: no image for 0.25 s from the {name} camera", harm, mend)


def test_a_joint_limit_stops_the_arm(rig):
    run = Run(rig, urdf=panda.urdf().replace('upper="2.8973"', 'upper="0.06"', 1))
    harm, mend = (setter(run.camera, "source", source) for source in (asking(y=0.9), FORWARD))
    run.assert_stops("fault: joint_limit: panda_joint1", harm, mend)


@pytest.mark.parametrize("flaw", ["non_finite", "inference_failed", "inference_hung"])
def test_a_policy_that_breaks_stops_the_arm(rig, flaw):
    run = Run(rig, "twist", flaw=flaw)
    harm, mend = (setter(run.camera, "source", source) for source in (asking(z=1), FORWARD))
    run.assert_stops(f"fault: {flaw}", harm, mend)
    assert not any("finite" in reason for reason in run.arm.rejections)
    run.node.process.terminate()
    assert run.node.exit_status() == 0


@pytest.mark.parametrize(
    ("number", "output"), [(signal.SIGINT, "twist"), (signal.SIGTERM, "trajectory")]
)
def test_a_signal_sends_a_last_stop(rig, number, output):
    run = Run(rig, output)
    run.move()
    run.node.process.send_signal(number)
    assert run.node.exit_status() == 0
    run.assert_stop_was_sent()
    assert "Traceback" not in run.node.log


def test_a_paused_or_backward_clock_stops_the_arm(rig):
    class SimulatedTime:
        now_ns, step_ns = 10**12, 10**7

    def tick():
        SimulatedTime.now_ns += SimulatedTime.step_ns
        clock.publish(Clock(clock=Time(nanoseconds=SimulatedTime.now_ns).to_msg()))

    clock = rig.node.create_publisher(Clock, "/clock", 1)
    rig.node.create_timer(0.01, tick)
    run = Run(rig, use_sim_time=True)
    mend = setter(SimulatedTime, "step_ns", 10**7)
    for state, step_ns in [("is paused", 0), ("went backward", -(10**7))]:
        harm = setter(SimulatedTime, "step_ns", step_ns)
        run.assert_stops(f"fault: clock: the clock {state}", harm, mend)


def test_a_run_ends_at_rest_or_on_time_and_leaves_the_arm_alone(rig):
    run = Run(rig, max_run_s=2.5)
    run.assert_stops("finished: max_run_s (2.5 s) is over", lambda: None)
    harm, mend = (setter(run.camera, "source", source) for source in (asking(), FORWARD))
    run.assert_stops("finished: the policy has come to rest", harm, mend)
    count = settled_count(run.arm.commands)
    time.sleep(0.5)
    assert len(run.arm.commands) <= count + 1
