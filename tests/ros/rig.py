"""The world around a node under test: a camera, an arm that obeys at once, and an operator."""

import array
import itertools
import math
import subprocess
import threading
import time
from collections import defaultdict

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import TwistStamped, WrenchStamped
from rclpy.action import ActionClient, ActionServer
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CompressedImage, Image, JointState
from stand_ins import encode, image_asking, robot, write_policy
from std_msgs.msg import Header, String
from std_srvs.srv import SetBool

from t2rd_core.geometry.kinematics import Kinematics
from t2rd_ros import messages
from t2rd_ros.launch_plan import NodePlan
from t2rd_ros.links.subscription import Mailbox
from t2rd_sim import controllers
from t2rd_sim.arms import panda

PATIENCE_S = 60.0  # only ever used up by a test that fails
BEST_EFFORT = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
_namespaces = (f"/rig{number}" for number in itertools.count())


def wait_for(condition, what="a condition"):
    give_up_s = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < give_up_s, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


def settled_count(heard):
    """How many messages there are once no more come. A busy computer delivers them late."""

    def has_settled():
        count = len(heard)
        time.sleep(0.3)
        return len(heard) == count

    wait_for(has_settled, "silence")
    return len(heard)


def flange_kinematics(urdf=None):
    return Kinematics(
        urdf or panda.urdf(), panda.JOINT_NAMES, "panda_link0", "panda_link8", (0, 0, 0)
    )


_FLANGE = flange_kinematics()  # for the tests' own thread


def flange_m(joints_rad):
    return _FLANGE.tool_pose(np.array(joints_rad)).position_m


def image_message(fields):
    kind = Image if hasattr(fields, "encoding") else CompressedImage
    return kind(**vars(fields) | {"data": array.array("B", fields.data)})


def asking(x=0.0, y=0.0, z=0.0):
    """A source of ever new rgb8 frames on which a tiny policy gives this action."""
    return lambda: encode(image_asking(x, y, z), "rgb8")


class NodeProcess:
    def __init__(self, plan, folder):
        self._log = folder / f"{plan.executable}.{time.monotonic_ns()}.txt"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(plan.command(), stdout=log, stderr=log)

    @property
    def log(self):
        return self._log.read_text()

    def exit_status(self):
        return self.process.wait(PATIENCE_S)


class Rig:
    """Its timers and subscriptions run on a thread; `heard` keeps every message by topic."""

    def __init__(self, folder):
        self.folder, self.namespace = folder, next(_namespaces)
        self._context = rclpy.Context()
        rclpy.init(args=[], context=self._context, signal_handler_options=SignalHandlerOptions.NO)
        self.node = rclpy.create_node("rig", namespace=self.namespace, context=self._context)
        self.heard = defaultdict(list)
        self.processes = []
        self._clients, self._mail = {}, []
        self.node.create_timer(0.02, self._deliver)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._closing = False
        self._thread = threading.Thread(target=self._spin)
        self._thread.start()

    def _spin(self):
        while not self._closing:
            self._executor.spin_once(timeout_sec=0.05)

    def close(self):
        for node in self.processes:
            node.process.terminate()
        for node in self.processes:
            node.exit_status()
            print(node.log)
        self._closing = True
        self._thread.join()
        for waitable in list(self.node.waitables):  # an action's topics would outlive its node
            if isinstance(waitable, ActionClient | ActionServer):
                waitable.destroy()
        self.node.destroy_node()
        rclpy.shutdown(context=self._context)

    def header(self):
        return Header(stamp=self.node.get_clock().now().to_msg())

    def listen(self, kind, topic, qos=100):
        self.poll(kind, topic, qos, self.heard[topic].append)
        return self.heard[topic]

    def poll(self, kind, topic, qos, callback):
        """An executor would take one message at a time, and fall behind on a busy computer."""
        qos = QoSProfile(depth=qos) if isinstance(qos, int) else qos
        self._mail.append((Mailbox(self.node, kind, topic, qos), callback))

    def _deliver(self):
        for mailbox, callback in list(self._mail):
            for message in mailbox.take():
                callback(message)

    def launch(self, plan):
        self.processes.append(NodeProcess(plan, self.folder))
        return self.processes[-1]

    def start(self, executable, **parameters):
        return self.launch(NodePlan(executable, parameters, {"__ns": self.namespace}))

    def start_policy(self, flaw=None, proprio=False, sees=False, wrist=False, **parameters):
        self.twists = self.listen(TwistStamped, "t2rd_policy/twist")
        self.states = self.listen(String, "t2rd_policy/state", messages.LATCHED)
        self.listen(DiagnosticArray, "diagnostics")
        model = write_policy(
            self.folder / "tiny.onnx", flaw=flaw, proprio=proprio, sees=sees, wrist=wrist
        )
        node = self.start("policy_node", model=model, **parameters)
        wait_for(lambda: self.states and self.node.count_publishers("t2rd_policy/twist"), "a state")
        return node

    @property
    def state(self):
        return self.states[-1].data

    def diagnostics(self):
        """The next report, as one dictionary."""
        reports = self.heard["diagnostics"]
        reports.clear()
        (status,) = wait_for(lambda: reports, "diagnostics")[-1].status
        values = {item.key: item.value for item in status.values}
        return values | {"level": status.level, "message": status.message}

    def call(self, kind, service, node="t2rd_policy", patience_s=3.0, **fields):
        service = f"{node}/{service}"
        if service not in self._clients:
            self._clients[service] = self.node.create_client(kind, service)
        client = self._clients[service]

        def attempt():  # a request that is sent during discovery can be lost
            answered = threading.Event()
            future = client.call_async(kind.Request(**fields))
            future.add_done_callback(lambda _: answered.set())
            return answered.wait(patience_s) and future.result()

        wait_for(client.service_is_ready, service)
        return wait_for(attempt, service)

    def enable(self, enabled=True):
        return self.call(SetBool, "enable", data=enabled)

    def speed_m_s(self):
        return messages.xyz(self.twists[-1].twist.linear) if self.twists else [0.0] * 3

    def drive_until(self, condition):
        """Enables again after any stop, which a stall of a busy computer can rightly cause."""

        def has_happened():
            if not self.state.startswith("running"):
                self.enable()
            return self.state.startswith("running") and condition()

        wait_for(has_happened, "the run")


class FakeCamera:
    """Publishes whatever `source` returns, at 30 Hz, unless that is None."""

    def __init__(self, rig, source, kind=Image, qos=30, topic="image"):
        self.source, self._rig, self._lock = source, rig, threading.Lock()
        self._publisher = rig.node.create_publisher(kind, topic, qos)
        self._start_s, self._frames = time.monotonic(), 0
        rig.node.create_timer(1 / 30, self._publish)

    def close(self):
        with self._lock:
            self.source = None
            self._rig.node.destroy_publisher(self._publisher)

    def _publish(self):
        with self._lock:  # frames that fell due during a stall are made up for
            due = round((time.monotonic() - self._start_s) * 30) - self._frames
            for _ in range(min(due, 10)):  # a few at a time, or the arm would never get its turn
                self._frames += 1
                if (source := self.source) and (fields := source()):
                    message = image_message(fields)
                    message.header = getattr(fields, "header", None) or self._rig.header()
                    self._publisher.publish(message)


class FakeSensor:
    """A load cell along z, silent while `force_n` is None. Best effort, as franka_ros2 is."""

    def __init__(self, rig, force_n=-9.0):
        self.force_n, self._rig = force_n, rig
        self._publisher = rig.node.create_publisher(WrenchStamped, "wrench", BEST_EFFORT)
        rig.node.create_timer(0.01, self._publish)

    def _publish(self):
        if (force_n := self.force_n) is not None:
            message = WrenchStamped(header=self._rig.header())
            force = message.wrench.force
            force.x, force.y, force.z = math.nan, math.nan, force_n
            self._publisher.publish(message)


class FakeArm:
    """A Panda behind the simulator's controllers. Its joint states are shuffled and split.

    `make` builds another controller from the flange's kinematics and the base frame.
    """

    def __init__(
        self, rig, output="trajectory", names=panda.JOINT_NAMES, urdf=None, qos=100, make=None
    ):
        self.joints_rad = np.array(robot().start_joint_positions_rad)
        self.reported_rad = np.zeros(7)  # an error in what it reports
        self.is_blocked, self.nan_joint, self.is_silent = False, None, False
        self.header, self._rig, self._names = rig.header, rig, names
        flange = flange_kinematics(urdf if make else None)
        self._controller = {
            "twist": controllers.Servo(flange, "panda_link0", "speed_units"),
            "trajectory": controllers.TrajectoryController(panda.JOINT_NAMES),
            "pose": controllers.CartesianController(flange, "panda_link0"),
        }[output]
        if make:
            self._controller = make(flange, "panda_link0")
            for name, value in self._controller.parameters.items():
                rig.node.declare_parameter(name, value)
        self.commands, self.rejections, self._stepped_s = [], [], time.time()
        node, kind = rig.node, messages.COMMAND_CLASSES[output]
        rig.poll(kind, f"arm/{output}", qos, self._on_command)
        self._states = node.create_publisher(JointState, "joint_states", 10)
        description = node.create_publisher(String, "robot_description", messages.LATCHED)
        description.publish(String(data=urdf or panda.urdf()))
        node.create_timer(0.02, self._step)

    @property
    def flange_m(self):
        return flange_m(self.joints_rad)

    def _on_command(self, message):
        try:
            self._controller.receive(message, time.time(), self.joints_rad)
            self.commands.append(message)
        except controllers.Rejected as reason:
            self.rejections.append(str(reason))

    def _step(self):
        now_s, before_s = time.time(), self._stepped_s
        self._stepped_s = now_s
        if self.commands and not self.is_blocked:
            self.joints_rad = self._controller.targets_rad(self.joints_rad, now_s, now_s - before_s)
        readings = dict(
            zip(self._names, (self.joints_rad + self.reported_rad).tolist(), strict=True)
        )
        readings |= {"finger": 0.01, self.nan_joint or "idle": float("nan")}
        names = np.random.default_rng().permutation(list(readings)).tolist()
        for part in () if self.is_silent else (names[:4], names[4:]):
            positions = [readings[name] for name in part]
            self._states.publish(JointState(header=self.header(), name=part, position=positions))
