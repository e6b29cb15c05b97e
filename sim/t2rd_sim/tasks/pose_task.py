"""Tasks for two cameras and a turning tool, in which all that matters is where things lie."""

from __future__ import annotations

from abc import abstractmethod
from math import gcd, hypot, pi, radians, remainder
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from t2rd_core.errors import InputError
from t2rd_core.geometry.pose import about_z
from t2rd_core.runtime.parts import GoalCondition
from t2rd_core.settings.scene import Scene
from t2rd_sim.tasks.task import EXPERT_GAIN_PER_S, Task

if TYPE_CHECKING:
    from t2rd_sim.cell.cell import Cell


class Placement(NamedTuple):
    position_m: np.ndarray  # of a thing's centre keypoint
    yaw_rad: float = 0.0


def nearest_turn_rad(turn_rad: float, symmetry: int) -> float:
    """The smallest turn that comes to the same, for a shape with this `Thing.symmetry`."""
    return remainder(turn_rad, 2 * pi / symmetry) if symmetry else 0.0


class PoseTask(Task):
    """It lists its `things` and says where they are, which is what `--method dagger` needs.

    At a yaw of zero the fingers close along the base's y axis.
    """

    has_wrist_camera = wrist_camera_is_close = True
    goal_radius_m = goal_depth_m = 0.0  # of its goal condition

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        if scene.camera_on_wrist:
            raise InputError(
                "this task needs a fixed camera as well; leave camera_on_wrist out, and describe "
                "the wrist's with the wrist_camera keys"
            )

    def goal_condition(self) -> GoalCondition | None:
        return GoalCondition(self.goal_radius_m, self.goal_depth_m) if self.goal_radius_m else None

    @abstractmethod
    def placements(self, cell: Cell) -> list[Placement]:
        """Of each of `things`."""

    def turns_by(self, symmetry: int) -> None:
        """Set `yaw_range_rad`: the scene's, or less where a shorter turn comes to the same."""
        most_rad = pi / symmetry if symmetry else 0.0
        self.yaw_range_rad = min(radians(self.scene.yaw_range_deg), most_rad)

    def random_yaw_rad(self, rng: np.random.Generator) -> float:
        return radians(self.scene.yaw_range_deg) * rng.uniform(-1, 1)

    def turn_rad(self, cell: Cell, index: int) -> float:
        """What the tool has to turn to fit this thing: the shorter way, if its range allows."""
        placements, symmetry = self.placements(cell), self.things[index].symmetry
        turn_rad = nearest_turn_rad(placements[index].yaw_rad - placements[0].yaw_rad, symmetry)
        end_rad = cell.tool_yaw_rad + turn_rad
        if symmetry and abs(end_rad) > cell.robot.max_yaw_rad:
            return nearest_turn_rad(end_rad, symmetry) - cell.tool_yaw_rad
        return turn_rad

    def action(self, cell: Cell, way_m: np.ndarray, rise_m_s: float, turn_rad: float) -> np.ndarray:
        """Along the level `way_m` and through `turn_rad`, more slowly as each is used up."""
        robot = cell.robot
        level = EXPERT_GAIN_PER_S * way_m[:2] / robot.max_speed_m_s
        level /= max(1.0, hypot(*level))  # by its length, so that it is the same in any frame
        turn = EXPERT_GAIN_PER_S * turn_rad / robot.max_yaw_rate_rad_s
        return np.clip([*level, rise_m_s / robot.max_speed_m_s, turn], -1, 1)

    def state(self, cell: Cell) -> np.ndarray:
        tool, *others = self.placements(cell)
        offsets = [(other.position_m - tool.position_m) / 0.1 for other in others]
        turns_rad = [self.turn_rad(cell, index) for index in range(1, len(self.things))]
        return np.concatenate([super().state(cell), *offsets, turns_rad, [cell.tool_yaw_rad]])

    def centres_m(self, cell: Cell) -> list[np.ndarray]:
        return [placement.position_m for placement in self.placements(cell)[1:]]

    def keypoints_m(self, cell: Cell) -> dict[str, np.ndarray]:
        others = zip(self.things[1:], self.placements(cell)[1:], strict=True)
        return cell.tool_keypoints_m() | {thing.name: at.position_m for thing, at in others}

    def wrist_keypoints_m(self, cell: Cell) -> np.ndarray:
        """[K, 3]. Corners that look alike are told apart by how they lie towards the hand."""
        points_m, hand_rad = [], cell.tool_yaw_rad
        for thing, (centre_m, yaw_rad) in zip(self.things, self.placements(cell), strict=True):
            alike = gcd(thing.symmetry, 4 if len(set(thing.half_size_m)) == 1 else 2)
            turn = about_z(hand_rad + nearest_turn_rad(yaw_rad - hand_rad, alike))
            points_m.append(centre_m + thing.points_m @ turn[:, :2].T)
        return np.vstack(points_m)
