"""A bench in PyBullet: that simulator's own Panda, table, physics and renderer.

Nothing here comes from T2RD's simulator. The props are built to the sizes in the docs, and the
cameras stand where the policy file says.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pybullet as pb
import pybullet_data

from t2rd import Controller
from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.limits import TICK_S
from t2rd_core.runtime.outcome import Outcome
from t2rd_core.runtime.robot import RobotSpec

DATA = Path(pybullet_data.getDataPath())
URDF = DATA / "franka_panda" / "panda.urdf"
STEP_S = 0.004
FINGER_JOINT = "panda_finger_joint1"
_ARM, _FLANGE, _FINGERS = list(range(7)), 7, [9, 10]
_TORQUES_N_M = [87.0] * 4 + [12.0] * 3
_GRIP_N, _FINGER_M_S, _PAD_FRICTION = 20.0, 0.05, 0.6
_TABLE_TOP_M = 0.625  # of table.urdf, above its origin
_RED, _GREEN, _BLUE = (0.7, 0.08, 0.08, 1), (0.55, 0.9, 0.55, 1), (0.1, 0.25, 0.85, 1)
_CUBES_APART_M = 0.1  # which leaves room for an open finger
_GREY = (0.3, 0.3, 0.3, 1)
_TICKS_PER_IMAGE, _SETTLING_S = 5, 1.0

# Half sizes, and the middle's place. A third entry turns it, by roll, pitch and yaw.
Box = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Errors:
    """How the bench differs from what the controller is told."""

    table_m: float = 0.0  # higher
    tool_m: float = 0.0  # the part or the peg sticks out further
    object_m: float = 0.04  # the cube's side
    finger_gap_m: float = 0.0  # the fingers read wider
    rigid_grip: bool = False  # the held part cannot slide
    obstacle: str = "none"  # in the goal: none, part, chip, deep-chip, lid, cube or pile
    cubes: int = 1  # on the table, for pick


class World:
    drawn_px, image_px = 240, 120

    def __init__(self, robot: RobotSpec, errors: Errors, rng: np.random.Generator) -> None:
        self._robot, self._errors, self._rng = robot, errors, rng
        pb.resetSimulation()
        pb.setGravity(0, 0, -9.81)
        pb.setTimeStep(STEP_S)
        floor_m = errors.table_m - _TABLE_TOP_M
        pb.loadURDF(str(DATA / "plane.urdf"), (0, 0, floor_m))
        table = pb.loadURDF(
            str(DATA / "table" / "table.urdf"), (0.4, 0, floor_m), useFixedBase=True
        )
        self._arm = pb.loadURDF(str(URDF), useFixedBase=True)
        pb.setCollisionFilterPair(self._arm, table, 0, -1, False)
        self._light = (rng.uniform(-1, 1), rng.uniform(-1, 1), 1.5)
        self.goal_m = np.append(rng.uniform((0.45, -0.2), (0.65, 0.2)), errors.table_m)
        self._yaw_rad = rng.uniform(-1, 1) * math.pi / 4 * (robot.task == "insert")
        self._half_gap_m = {"reach": 0.0, "peg": 0.02, "insert": 0.01}.get(robot.task, 0.04)
        self._desired_half_gap_m = 0.04 * bool(robot.jaws)
        self._pose_arm()
        self._held, self._cubes = None, []
        self.build()
        self._add_obstacle()
        self.peak_force_n = 0.0
        self.drive(self.joints_rad, 0.3)
        self.peak_force_n, self._ticks = 0.0, itertools.count()

    def build(self) -> None:
        getattr(self, f"_build_{self._robot.task}")()

    def see_through(
        self,
        controller: Controller,
        start: Callable[..., None],
        has_sensor: bool = False,
        watch: Callable[[], None] = lambda: None,
    ) -> Outcome | None:
        """One motion, such as `controller.enable`, and a second more."""
        start(next(self._ticks) * TICK_S, wait=True)
        while controller.is_busy:
            tick, target_rad = next(self._ticks), self.target_rad
            image, wrist_image = (None, None) if tick % _TICKS_PER_IMAGE else self.images()
            force_n = self.force_n() + self._rng.normal(0, 0.1, 3) if has_sensor else None
            command = controller.step(tick * TICK_S, image, self.readings, force_n, wrist_image)
            if command and command.joints_rad is not None:
                target_rad = command.joints_rad
            if command and command.gripper_position is not None:
                self.move_fingers(command.gripper_position)
            self.drive(target_rad, TICK_S)
            watch()
        self.drive(self.target_rad, _SETTLING_S)
        return controller.outcome

    @property
    def joints_rad(self) -> np.ndarray:
        return np.array([state[0] for state in pb.getJointStates(self._arm, _ARM)])

    @property
    def readings(self) -> dict[str, float]:
        finger_m = sum(state[0] for state in pb.getJointStates(self._arm, _FINGERS)) / 2
        positions = dict(zip(self._robot.joint_names, self.joints_rad.tolist(), strict=True))
        return positions | {FINGER_JOINT: finger_m + self._errors.finger_gap_m / 2}

    @property
    def flange(self) -> Pose:
        return Pose.of(*pb.getLinkState(self._arm, _FLANGE, computeForwardKinematics=True)[4:6])

    def force_n(self) -> np.ndarray:
        """What the surroundings exert on the arm and on what it holds throughout."""
        ours, total_n = {self._arm, self._held} - {None}, np.zeros(3)
        for point in (point for body in ours for point in pb.getContactPoints(body)):
            if point[2] not in ours:
                for size_n, direction in ((9, 7), (10, 11), (12, 13)):
                    total_n += point[size_n] * np.array(point[direction])
        return total_n

    def move_fingers(self, half_gap_m: float) -> None:
        self._desired_half_gap_m = half_gap_m

    def drive(self, target_rad: np.ndarray, duration_s: float) -> None:
        """Straight from the last target to this one, as a trajectory controller goes."""
        from_rad, self.target_rad = self.target_rad, target_rad
        for set_point_rad in np.linspace(from_rad, target_rad, round(duration_s / STEP_S) + 1)[1:]:
            pb.setJointMotorControlArray(
                self._arm, _ARM, pb.POSITION_CONTROL, set_point_rad, forces=_TORQUES_N_M
            )
            for finger in _FINGERS:
                pb.setJointMotorControl2(
                    *(self._arm, finger, pb.POSITION_CONTROL, self._desired_half_gap_m),
                    force=_GRIP_N,
                    maxVelocity=_FINGER_M_S,
                )
            pb.stepSimulation()
            self.peak_force_n = max(self.peak_force_n, math.hypot(*self.force_n()))

    def images(self) -> tuple[np.ndarray, np.ndarray | None]:
        robot = self._robot
        if (wrist := robot.wrist_camera) is None:
            return self._render(robot.camera.pinhole), None
        at_start = Pose.of(robot.start_position_m, robot.flange_orientation_xyzw)
        at_start = at_start.shifted(-np.array(robot.tool_offset_m))
        mount = at_start.inverse().carrying(wrist.pinhole.pose)
        from_wrist = self._render(Pinhole(self.flange.carrying(mount), wrist.fov_deg))
        return self._render(robot.camera.pinhole), from_wrist

    def has_succeeded(self) -> bool:
        task = self._robot.task
        if task == "reach":
            return math.dist(self.flange.position_m[:2], self.goal_m[:2]) < 0.03
        if task == "pick":
            return self.cubes_in_bowl() == len(self._cubes)
        end = Pose.of(*pb.getBasePositionAndOrientation(self._held))
        x, y, z = end.shifted(np.array([0, 0, -self._half_length_m])).position_m - self.goal_m
        radius_m, top_m = (0.013, 0.03 - 0.025 * 2 / 3) if task == "insert" else (0.04, 0.04)
        return math.hypot(x, y) < radius_m and z < top_m

    def cubes_in_bowl(self) -> int:
        """Of those that lay on the table."""
        count = 0
        for cube in self._cubes:
            x, y, z = pb.getBasePositionAndOrientation(cube)[0] - self.goal_m
            is_free = not pb.getContactPoints(cube, self._arm)
            count += math.hypot(x, y) < 0.06 and z < 0.04 + self._errors.object_m and is_free
        return count

    def _pose_arm(self) -> None:
        robot = self._robot
        self.target_rad = np.array(robot.start_joint_positions_rad)
        self.target_rad[0] += self._rng.uniform(-0.2, 0.2)
        self.target_rad[6] += self.target_rad[0]  # so that the hand keeps its yaw
        for joint, position in zip(
            _ARM + _FINGERS, [*self.target_rad, *[self._half_gap_m] * 2], strict=True
        ):
            pb.resetJointState(self._arm, joint, position)
        # The Franka Hand's fingers are geared to each other.
        gear = pb.createConstraint(
            *(self._arm, _FINGERS[0], self._arm, _FINGERS[1], pb.JOINT_GEAR),
            *((1, 0, 0), (0, 0, 0), (0, 0, 0)),
        )
        pb.changeConstraint(gear, gearRatio=-1, erp=0.1, maxForce=50)

    def _build_reach(self) -> None:
        # A fan of triangles, since PyBullet shades a cylinder's top as if it were a dome.
        rim_m = [
            (0.035 * math.cos(a), 0.035 * math.sin(a), 0.002) for a in np.arange(24) * math.pi / 12
        ]
        fan = [corner for n in range(1, 23) for corner in (0, n, n + 1)]
        shape = {"vertices": rim_m, "indices": fan, "normals": [(0, 0, 1)] * 24}
        disc = pb.createVisualShape(pb.GEOM_MESH, rgbaColor=(0.9, 0.05, 0.05, 1), **shape)
        pb.createMultiBody(0, -1, disc, self.goal_m)

    def _build_peg(self) -> None:
        self._add_fixed(
            [*_walls((0.04, 0.04), (0.05, 0.05), 0.06), ((0.05, 0.05, 0.001), (0, 0, 0))]
        )
        self._hold(0.0866, 0.0334, pb.GEOM_CYLINDER, (0.02, 0.02))

    def _build_insert(self) -> None:
        self._add_fixed(_walls((0.018, 0.013), (0.03, 0.0405), 0.03))
        self._hold(0.05, 0.02, pb.GEOM_BOX, (0.015, 0.01))

    def add_bowl(self) -> None:
        lean_rad = math.atan2(0.0285, 0.04)
        staves = [
            (
                (0.002, 0.0145, 0.0245),
                (0.06 * math.cos(a), 0.06 * math.sin(a), 0.02),
                (0, lean_rad, a),
            )
            for a in np.arange(16) * math.pi / 8
        ]
        floor = [((0.046, 0.019, 0.002), (0, 0, 0.002), (0, 0, n * math.pi / 4)) for n in range(4)]
        self._add_fixed(staves + floor)

    def _build_pick(self) -> None:
        self.add_bowl()
        while True:  # there may be no room left for the last one, so all are drawn again
            places_m = self._rng.uniform((0.45, -0.2), (0.65, 0.2), (self._errors.cubes, 2))
            from_bowl_m = min(math.dist(place_m, self.goal_m[:2]) for place_m in places_m)
            gaps_m = [math.dist(*pair) for pair in itertools.combinations(places_m, 2)]
            if from_bowl_m >= 0.155 and min(gaps_m, default=1) >= _CUBES_APART_M:
                break
        self._cubes = [self._add_cube(place_m, self._errors.object_m) for place_m in places_m]

    def _add_cube(self, place_m: np.ndarray, side_m: float, raised_m: float = 0.0) -> int:
        turn = pb.getQuaternionFromEuler((0, 0, self._rng.uniform(-1, 1) * math.pi / 4))
        middle_m = (*place_m, self._errors.table_m + side_m / 2 + raised_m)
        cube = pb.loadURDF(
            str(DATA / "cube_small.urdf"), middle_m, turn, globalScaling=side_m / 0.05
        )
        pb.changeVisualShape(cube, -1, textureUniqueId=-1, rgbaColor=_BLUE)
        return cube

    def _add_obstacle(self) -> None:
        kind = self._errors.obstacle
        tops_m = {"part": 0.07, "chip": 0.03, "deep-chip": 0.02}
        if kind in tops_m:
            half_m = tops_m[kind] / 2
            colour = _GREEN if kind == "part" else _GREY
            self._add_fixed([((0.015, 0.01, half_m), (0, 0, half_m))], colour)
        elif kind == "lid":
            self._add_fixed([((0.041, 0.041, 0.002), (0, 0, 0.06))], (0.3, 0.03, 0.03, 1))
        elif kind == "cube":
            self._add_cube(self.goal_m[:2], 0.04, raised_m=0.004)
        elif kind == "pile":
            place_m = self.goal_m[:2] + self._rng.uniform(-0.018, 0.018, 2)
            for raised_m in (0.004, 0.044):
                self._add_cube(place_m, 0.04, raised_m)

    def _add_fixed(self, boxes: list[Box], rgba: tuple[float, ...] = _RED) -> None:
        goal = Pose.of(self.goal_m, pb.getQuaternionFromEuler((0, 0, self._yaw_rad)))
        for half_m, middle_m, *turn in boxes:
            pose = goal.carrying(Pose.of(middle_m, pb.getQuaternionFromEuler(*turn or [(0, 0, 0)])))
            solid = pb.createCollisionShape(pb.GEOM_BOX, halfExtents=half_m)
            drawn = pb.createVisualShape(pb.GEOM_BOX, halfExtents=half_m, rgbaColor=rgba)
            pb.createMultiBody(0, solid, drawn, pose.position_m, pose.orientation_xyzw)

    def _hold(
        self, free_m: float, gripped_m: float, kind: int, half_m: tuple[float, float]
    ) -> None:
        """A tool error changes the length below the fingers."""
        free_m += self._errors.tool_m
        self._half_length_m = half_length_m = (free_m + gripped_m) / 2
        sizes = {"halfExtents": (*half_m, half_length_m), "radius": half_m[0]}
        solid = pb.createCollisionShape(kind, height=2 * half_length_m, **sizes)
        drawn = pb.createVisualShape(kind, length=2 * half_length_m, rgbaColor=_GREEN, **sizes)
        fingertips_m = self.flange.shifted(np.array(self._robot.fingertips_m)).position_m
        middle = Pose(fingertips_m + (0, 0, half_length_m - free_m), np.eye(3))
        self._held = pb.createMultiBody(0.05, solid, drawn, middle.position_m)
        pb.changeDynamics(self._held, -1, lateralFriction=_PAD_FRICTION)  # the pads' own is 1
        if self._errors.rigid_grip:
            in_flange = self.flange.inverse().carrying(middle)
            pb.createConstraint(
                *(self._arm, _FLANGE, self._held, -1, pb.JOINT_FIXED, (0, 0, 0)),
                *(in_flange.position_m, (0, 0, 0), in_flange.orientation_xyzw),
            )

    def camera_image(self, pinhole: Pinhole, flags: int = pb.ER_NO_SEGMENTATION_MASK) -> Any:
        camera, fov_deg = pinhole.pose, pinhole.fov_deg
        _, down, forward = camera.rotation.T
        view = pb.computeViewMatrix(camera.position_m, camera.position_m + forward, -down)
        lens = pb.computeProjectionMatrixFOV(fov_deg, 1.0, 0.01, 10.0)
        size_px, renderer = (self.drawn_px,) * 2, pb.ER_TINY_RENDERER
        return pb.getCameraImage(*size_px, view, lens, self._light, renderer=renderer, flags=flags)

    def _render(self, pinhole: Pinhole) -> np.ndarray:
        rgba = np.reshape(self.camera_image(pinhole)[2], (self.drawn_px, self.drawn_px, 4))
        size_px = (self.image_px, self.image_px)
        rgb = cv2.resize(rgba[..., :3].astype(np.float32), size_px, interpolation=cv2.INTER_AREA)
        return (rgb + self._rng.normal(0, 1, rgb.shape)).clip(0, 255).astype(np.uint8)


def _walls(
    inner_m: tuple[float, float], outer_m: tuple[float, float], height_m: float
) -> list[Box]:
    (x, y), (far_x, far_y), z = inner_m, outer_m, height_m / 2
    return [
        box
        for side in (-1, 1)
        for box in (
            (((far_x - x) / 2, far_y, z), (side * (far_x + x) / 2, 0, z)),
            ((x, (far_y - y) / 2, z), (0, side * (far_y + y) / 2, z)),
        )
    ]
