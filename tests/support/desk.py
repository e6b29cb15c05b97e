"""A `Controller` on an arm that is only kinematics and a lag, with readings that can lie."""

from collections import deque
from dataclasses import replace

import numpy as np
from stand_ins import SIZE_PX, robot, write_policy

from t2rd_core.control.controller import Controller
from t2rd_core.geometry.kinematics import Kinematics
from t2rd_core.runtime.limits import TICK_S
from t2rd_core.runtime.policy import Policy, PolicyOutput
from t2rd_core.runtime.spec import CONFIDENCE_NAMES
from t2rd_sim.arms import panda

IMAGE = np.zeros((SIZE_PX, SIZE_PX, 3), np.uint8)


class Puppet(Policy):
    """Answers whatever `answer` returns. With `sees`, it claims keypoints and confidence."""

    def __init__(self, folder, task="reach", sees=False, **info):
        self.answer = lambda: PolicyOutput(-np.ones(len(self.spec.action)))
        super().__init__(write_policy(folder / f"{task}.onnx", task, **info), "cpu")
        if sees:
            names = self.info.robot.keypoint_names
            self.spec = replace(self.spec, keypoints=names, confidence=CONFIDENCE_NAMES)

    def observe(self, image, tool_position_m=None, **others):
        return self.answer()


class Desk:
    """`sent` holds (time, the tool's commanded place, command) for each position that went out."""

    def __init__(self, folder, output="trajectory", task="reach", urdf=None, **settings):
        self.robot, self.output, self.policy = robot(task), output, Puppet(folder, task)
        self.action = np.zeros(3)
        self.policy.answer = lambda: PolicyOutput(self.action[: len(self.robot.action_axes)])
        settings = {"output": output, "max_lag_m": 0.02, "refuse_frozen": False} | settings
        self.controller = Controller(self.policy, "sim", urdf or panda.urdf(), **settings)
        frames = (panda.JOINT_NAMES, "panda_link0", "panda_link8")
        self.kinematics = Kinematics(panda.urdf(), *frames, self.robot.tool_offset_m)
        self.put(self.robot.start_joint_positions_rad)
        self.now_s = self.clock_s = 100.0
        self.sag_rad, self.is_blocked = np.zeros(7), False
        self.readings = lambda joints_rad: [joints_rad]
        self.joint_age_s = self.image_age_s = 0.0
        self.clock_step_s = TICK_S
        self.history_rad = deque(maxlen=100)
        self.commands, self.sent = [], []
        self.run(0.4)

    @property
    def tool_m(self):
        return self.kinematics.tool_pose(self.joints_rad).position_m

    @property
    def outcome(self):
        return self.controller.outcome and self.controller.outcome.name

    def put(self, joints_rad):
        """As another program would."""
        self.joints_rad = self.set_point_rad = np.array(joints_rad, float)

    def drive(self, action, duration_s):
        self.action = np.array(action, float)
        self.controller.enable(self.now_s, wait=True)
        return self.run(duration_s)

    def run(self, duration_s):
        """The positions that went out meanwhile."""
        count = len(self.sent)
        for _ in range(round(duration_s / TICK_S)):
            self.tick()
        return self.sent[count:]

    def tick(self):
        controller = self.controller
        self.now_s += TICK_S
        self.clock_s += self.clock_step_s
        self.history_rad.append(self.joints_rad)
        for reading_rad in self.readings(self.joints_rad):
            controller.read_joints(reading_rad, self.now_s, self.joint_age_s)
        if controller.wants_image(self.now_s, self.image_age_s):
            controller.act_on(IMAGE, self.now_s)
        if command := controller.tick(self.now_s, self.clock_s):
            self.commands.append(command)
            self._obey(command)
        if not self.is_blocked:
            way_rad = self.set_point_rad + self.sag_rad - self.joints_rad
            self.joints_rad = self.joints_rad + 0.4 * way_rad

    def _obey(self, command):
        kinematics = self.kinematics
        if self.output == "twist":
            step = np.append(command.linear_m_s, command.angular_rad_s) * TICK_S
            goal = kinematics.tool_pose(self.set_point_rad).moved(step)
        elif command.flange is None:
            return
        elif self.output == "pose":
            goal = command.flange.shifted(kinematics.tool_offset_m)
            self.sent.append((self.now_s, goal.position_m, command))
        else:
            self.set_point_rad = command.joints_rad
            tool_m = kinematics.tool_pose(command.joints_rad).position_m
            self.sent.append((self.now_s, tool_m, command))
            return
        self.set_point_rad = self.set_point_rad + kinematics.joint_step_rad(
            self.set_point_rad, goal
        )


def places_m(sent):
    return np.array([place_m for _, place_m, _ in sent]).reshape(-1, 3)


def largest_step_m(sent):
    return np.linalg.norm(np.diff(places_m(sent), axis=0), axis=1).max()
