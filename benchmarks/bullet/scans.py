"""Pick-any in PyBullet, with that simulator's Panda, table, physics and renderer."""

from __future__ import annotations

import math
from functools import partial

import cv2
import numpy as np
import pybullet as pb

import t2rd
from benchmarks.bullet.world import URDF, Errors, World
from benchmarks.picking.scans import Scan
from t2rd_core.runtime.robot import RobotSpec

_APART_M, _BOWL_M, _NEAR_M = 0.015, 0.075, 0.05
_AREA_M = np.array([(0.45, -0.2), (0.65, 0.2)])


class Tabletop(World):
    """Its first object is the one to take."""

    drawn_px = image_px = 320

    def __init__(self, robot: RobotSpec, scans: list[Scan], goal: str, seed: int) -> None:
        if not pb.isConnected():
            pb.connect(pb.DIRECT)
        self._scans, self.goal, self.bodies = scans, goal, []
        super().__init__(robot, Errors(), np.random.default_rng(seed))

    def middle_m(self, order: int = 0) -> np.ndarray:
        return np.array(pb.getBasePositionAndOrientation(self.bodies[order])[0])

    def points(self) -> dict[str, np.ndarray]:
        """The pixel that lies deepest inside the object, and that of the goal."""
        pinhole = self._robot.camera.pinhole
        bodies = self.camera_image(pinhole, 0)[4]
        mask = (np.reshape(bodies, (self.drawn_px,) * 2) == self.bodies[0]).astype(np.uint8)
        object_px, goal_px = (
            (pinhole.project([self.middle_m(), self.goal_m]) + 1) * self.image_px - 1
        ) / 2
        if mask.any():
            object_px = cv2.minMaxLoc(cv2.distanceTransform(mask, cv2.DIST_L2, 3))[3]
        return {"object_px": object_px} | ({} if self.goal == "hold" else {"goal_px": goal_px})

    def has_succeeded(self) -> bool:
        touched = {point[2] for point in pb.getContactPoints(self.bodies[0])}
        if self.goal == "hold":
            return touched == {self._arm}
        most_m = _BOWL_M if self.goal == "bowl" else _NEAR_M
        return self._arm not in touched and math.dist(self.middle_m()[:2], self.goal_m[:2]) < most_m

    def build(self) -> None:
        if self.goal == "bowl":
            self.add_bowl()
        taken = [(self.goal_m[:2], _BOWL_M + _APART_M)]
        for scan in self._scans:
            radius_m, around_m = math.hypot(*scan.size_m[:2]) / 2, 0.12 * bool(self.bodies)
            spots_m = self._rng.uniform(_AREA_M[0] - around_m, _AREA_M[1] + around_m, (400, 2))
            gaps_m = np.min([np.hypot(*(spots_m - at_m).T) - r_m for at_m, r_m in taken], axis=0)
            free_m = spots_m[gaps_m >= min(radius_m + _APART_M, gaps_m.max())][:8]
            # The nearest of a few, so that neighbours are in the way.
            at_m = free_m[np.hypot(*(free_m - taken[1][0]).T).argmin() if self.bodies else 0]
            taken.append((at_m, radius_m))
            self.bodies.append(self._add_scan(scan, at_m))

    def _add_scan(self, scan: Scan, place_m: np.ndarray) -> int:
        middle_m = scan.foot_m + (0, 0, scan.size_m[2] / 2)
        count = len(scan.pieces)
        solid = pb.createCollisionShapeArray(
            [pb.GEOM_MESH] * count,
            fileNames=list(map(str, scan.pieces)),
            collisionFramePositions=[(-middle_m).tolist()] * count,
        )
        drawn = pb.createVisualShape(
            pb.GEOM_MESH, fileName=str(scan.folder / "textured.obj"), visualFramePosition=-middle_m
        )
        turn = pb.getQuaternionFromEuler((0, 0, self._rng.uniform(0, 2 * math.pi)))
        body = pb.createMultiBody(scan.mass_kg, solid, drawn, (*place_m, scan.size_m[2] / 2), turn)
        pb.changeDynamics(
            body, -1, lateralFriction=0.6, rollingFriction=5e-4, spinningFriction=1e-3
        )
        return int(body)


def play(
    policy: t2rd.Policy, scans: list[Scan], goal: str, seed: int, lifted_m: float
) -> tuple[str, str, bool, bool]:
    """The outcome, its reason, the truth, and whether another object rose by `lifted_m`."""
    world = Tabletop(robot := policy.info.robot, scans, goal, seed)
    stated = {"table_height_m": 0.0, "tool_offset_m": robot.tool_offset_m, "recordings": "none"}
    controller, heights_m = t2rd.Controller(policy, "franka", URDF, speed_scale=1, **stated), []

    def watch() -> None:
        heights_m.append([world.middle_m(order)[2] for order in range(1, len(scans))])

    outcome = world.see_through(
        controller, partial(controller.enable, **world.points()), watch=watch
    )
    took_another = (np.max(heights_m, axis=0) - heights_m[0] > lifted_m).any()
    return outcome.name, outcome.reason, world.has_succeeded(), bool(took_another)
