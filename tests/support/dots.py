"""A kinematic arm whose cameras draw each keypoint as a dot, and a policy that finds the dots.

The geometry is exact, so a test sees the calibration's own error and not a network's.
"""

import math
from collections import deque
from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from t2rd_core.calibration.views import flange_at_start
from t2rd_core.control.controller import Controller
from t2rd_core.geometry.kinematics import Kinematics
from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.limits import TICK_S
from t2rd_core.runtime.policy import Policy, PolicyOutput
from t2rd_sim.cell.cell import Cell

WIDTH_PX, HEIGHT_PX = 200, 150
_CIRCLE = np.array([(math.cos(a), math.sin(a), 0) for a in np.linspace(0, math.tau, 40)])


@cache
def cell_of(task, arm=None):
    return Cell(task, arm)


def _blob(channel):
    """Its centre, how far it reaches along its longer axis, and whether it is there."""
    m = cv2.moments(channel)
    if m["m00"] < 200:
        return np.zeros(2), np.zeros(2), 0.0
    spread = np.array([[m["mu20"], m["mu11"]], [m["mu11"], m["mu02"]]]) / m["m00"]
    (least, most), axes = np.linalg.eigh(spread)
    centre = (2 * np.array([m["m10"], m["m01"]]) / m["m00"] + 1) / len(channel) - 1
    is_cut = channel[[0, -1]].any() or channel[:, [0, -1]].any()
    return centre, 2 * math.sqrt(most - least) * axes[:, 1] / len(channel), float(not is_cut)


class DotPolicy(Policy):
    """Red is the goal, green the tip and blue the hand. It moves the tip over the goal."""

    def __init__(self, task="reach", arm=None, takes_cameras=True):
        self.observe = super().observe
        super().__init__(task, "cpu")
        self.observe, self.takes_cameras = self._find, takes_cameras
        self.cell = cell_of(task, arm)
        self.info = replace(self.info, robot=self.cell.robot)
        self._stored = self.info.known_case.image(self.image_shape)

    def _find(self, image, tool_position_m=None, camera=None, wrist_image=None, **_):
        (goal, _, sees_goal), (tip, _, sees_tip), (hand, half, sees_hand) = map(
            _blob, cv2.split(image)
        )
        tool = sees_tip * sees_hand * (hand[1] < tip[1])
        tool = 1.0 if np.array_equal(image, self._stored) else tool
        count, action, wrist = len(self.spec.keypoints), np.zeros(len(self.spec.action)), None
        if wrist_image is not None:
            (near, _, sees_near), (end, _, sees_end), (_, _, other) = map(
                _blob, cv2.split(wrist_image)
            )
            wrist = np.array([end] * len(self.info.robot.things[0].points_m) + [near] * 8)
            is_stored = wrist_image.min(axis=2).mean() > 5 and wrist_image.std() > 0
            tool, sees_goal = (
                tool * (is_stored or sees_end * (1 - other)),
                max(sees_goal, sees_near),
            )
        elif camera is not None and tool_position_m is not None:
            rays = np.array([(*goal, 1), (*tip, 1)]) @ camera[:3]
            lengths = (np.array([0, tool_position_m[2]]) - camera[3, 2]) / rays[:, 2]
            action = (8 * np.subtract(*(rays * lengths[:, None])[:, :2])).clip(-1, 1)
        keypoints = np.array([tip, hand - half, hand + half, *[goal] * (count - 3)])
        return PolicyOutput(action, keypoints, np.array([tool, sees_goal]), wrist)


def camera_at(robot, bearing_deg, elevation_deg, turn_deg=(2, -3, 4), fov_deg=52.0):
    bearing, elevation = np.radians([bearing_deg, elevation_deg])
    way = np.array([math.cos(bearing), math.sin(bearing), math.tan(elevation)]) * math.cos(
        elevation
    )
    distance_m = math.dist(robot.camera.position_m, robot.middle_m)
    pose = robot.view_from(robot.middle_m + distance_m * way).pose
    return Pinhole(
        pose.moved(np.append(np.zeros(3), pose.rotation @ np.radians(turn_deg))), fov_deg
    )


class DotBench:
    """Its attributes are the truth, in the base frame. `path_m` is where the tip has been."""

    def __init__(self, policy, camera=None, preset="sim", tells_lens=True, **settings):
        self.policy, self.robot, self._cell = policy, policy.info.robot, policy.cell
        robot = self.robot
        arm, self.camera = self._cell.arm, camera or robot.camera.pinhole
        self.urdf, self.tool_m = arm.urdf(), np.array(robot.tool_offset_m)
        self._flange = Kinematics(
            self.urdf, robot.joint_names, arm.base_frame, arm.flange_frame, (0, 0, 0)
        )
        self.goal_m = np.append(np.mean(self._cell.scene.goal_xy_m, axis=0), 0.0)
        self.joints_rad = np.array(robot.start_joint_positions_rad)
        self.zeros_rad, self.delay_ticks, self.disc_m = np.zeros(len(self.joints_rad)), 0, 0.035
        self.wrist, self.finger = None, {robot.jaws.joint: robot.jaws.open} if robot.jaws else {}
        if wrist := robot.wrist_camera:
            mount = flange_at_start(robot, self.tool_m).inverse().carrying(wrist.pinhole.pose)
            self.wrist = Pinhole(mount, wrist.fov_deg)
        self._given = {
            "output": "trajectory",
            "speed_scale": 0.25,
            "refuse_frozen": False,
        } | settings
        self._preset, self._tells_lens, self.meddle = preset, tells_lens, lambda images: images
        self.ticks, self.path_m, self._past = 0, [], deque(maxlen=20)
        self.restart()

    def restart(self, **settings):
        self.controller = Controller(self.policy, self._preset, self.urdf, **self._given | settings)
        for view, true in zip(
            self.controller.perception.views.values(), (self.camera, self.wrist), strict=False
        ):
            view.lens = Lens.ideal(WIDTH_PX, HEIGHT_PX, true.fov_deg) if self._tells_lens else None

    @property
    def flange(self):
        return self._flange.tool_pose(self.joints_rad - self.zeros_rad)

    @property
    def moved_s(self):
        """Without the pauses for the solver, which depend on the computer."""
        return TICK_S * (np.abs(np.diff(self.path_m, axis=0)).max(axis=1) > 1e-6).sum()

    def do(self, motion, during=lambda seconds: None):
        """Sees `calibrate`, `home` or `enable` through, and gives the outcome."""
        getattr(self.controller, motion)(self.ticks * TICK_S, wait=True)
        first, self.path_m, target_rad = self.ticks, [], self.joints_rad
        while self.controller.is_busy:
            during((self.ticks - first) * TICK_S)
            self._past.appendleft(self.flange)
            self.path_m.append(self._past[0].shifted(self.tool_m).position_m)
            seen = self._past[min(self.delay_ticks, len(self._past) - 1)]
            images = self.meddle(self.images(seen)) if self.ticks % 8 == 0 else {}
            joints = dict(zip(self.robot.joint_names, self.joints_rad, strict=True)) | self.finger
            command = self.controller.step(self.ticks * TICK_S, joints_rad=joints, **images)
            if command and command.joints_rad is not None:
                target_rad = command.joints_rad
            self.joints_rad, self.ticks = (self.joints_rad + target_rad) / 2, self.ticks + 1
        return self.controller.outcome

    def images(self, flange):
        tip_m = flange.shifted(self.tool_m).position_m
        ends_m = [flange.shifted(np.array(end_m)).position_m for end_m in self.robot.hand_ends_m]
        top_m = self.goal_m + (0, 0, self.robot.things[1].height_m or 0.001)
        if self.wrist is None:
            return {"image": _drawn(self.camera, top_m + self.disc_m * _CIRCLE, [tip_m], ends_m)}
        wrist = Pinhole(flange.carrying(self.wrist.pose), self.wrist.fov_deg)
        return {
            "image": _drawn(self.camera, [top_m], [tip_m], ends_m),
            "wrist_image": _drawn(wrist, [top_m], [tip_m], []),
        }


def _drawn(camera, *points_m):
    """Many points are a polygon."""
    planes = np.zeros((3, 4 * HEIGHT_PX, 4 * WIDTH_PX), np.uint8)
    for plane, points in zip(planes, points_m, strict=True):
        pixels = (
            camera.project(np.reshape(points, (-1, 3))) * HEIGHT_PX + (WIDTH_PX, HEIGHT_PX)
        ) * 2 - 0.5
        fine = (16 * pixels.clip(-1e4, 1e4)).round().astype(np.int32)
        if len(fine) > 2:
            cv2.fillConvexPoly(plane, fine, 255, shift=4)
            cv2.polylines(plane, [fine], True, 128, shift=4)  # the edge's pixels are half covered
        for centre in fine[: 2 * (len(fine) <= 2)]:
            cv2.circle(plane, centre.tolist(), 16 * 12, 255, -1, shift=4)
    size = (WIDTH_PX, HEIGHT_PX)
    return np.dstack([cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in planes])


def moved(camera, shift_m=(0, 0, 0), turn_deg=(0, 0, 0)):
    pose = camera.pose.moved(np.append(shift_m, np.radians(turn_deg)))
    return Pinhole(pose, camera.fov_deg)
