"""A task from outside the package, with a free object, a gripper and a second camera."""

import mujoco
import numpy as np

from t2rd_sim.tasks import Task, closeness

HALF_M = 0.02


class Carry(Task):
    has_gripper = has_wrist_camera = True
    episode_steps = 90

    def build(self, spec, goal, tool):
        goal.add_geom(type=mujoco.mjtGeom.mjGEOM_CYLINDER, size=(0.035, 0.002, 0), material="goal")
        cube = spec.worldbody.add_body(name="cube", pos=(0.4, 0, HALF_M))
        cube.add_freejoint(name="cube")
        box = {"type": mujoco.mjtGeom.mjGEOM_BOX, "size": [HALF_M] * 3, "rgba": (0, 0.2, 0.9, 1)}
        cube.add_geom(spec.find_default("solid"), mass=0.05, **box)

    def reset(self, cell, rng):
        super().reset(cell, rng)
        cell.data.joint("cube").qpos[:2] = rng.uniform((0.35, -0.15), (0.4, 0.15))

    def cube_m(self, cell):
        return cell.data.body("cube").xpos.copy()

    def error_m(self, cell):
        return np.linalg.norm(self.cube_m(cell) - cell.goal_position_m - (0, 0, 0.08))

    def is_success(self, cell):
        return self.error_m(cell) < 0.02

    def shaping(self, cell):
        to_cube_m = np.linalg.norm(self.cube_m(cell) - cell.tool_position_m)
        return (closeness(to_cube_m) + closeness(self.error_m(cell))) / 2

    def state(self, cell):
        return np.append(super().state(cell), (self.cube_m(cell) - cell.tool_position_m) / 0.1)

    def keypoints_m(self, cell):
        return super().keypoints_m(cell) | {"cube": self.cube_m(cell)}

    def expert(self, cell):
        cube_m = self.cube_m(cell)
        gap_m = cube_m - cell.tool_position_m
        if np.linalg.norm(gap_m) > 0.01:
            above_m = 0.06 * (np.hypot(*gap_m[:2]) > 0.008)
            return [*cell.action_towards(cube_m + (0, 0, above_m)), 1]
        aim_m = cell.goal_position_m + (0, 0, 0.08) if cell.opening < 0.1 else cube_m
        return [*cell.action_towards(aim_m), -1]


TASK = Carry
