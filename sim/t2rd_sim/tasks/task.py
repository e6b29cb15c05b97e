"""What a task consists of. docs/guides/extending.md shows how to write one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from math import hypot, tanh
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from t2rd_core.runtime.parts import Fingers, GoalCondition, Thing
from t2rd_core.settings.scene import Scene
from t2rd_sim.arms.arm import Arm
from t2rd_sim.shapes.clutter import Clutter

if TYPE_CHECKING:
    from t2rd_sim.cell.cell import Cell

Point = tuple[float, float, float]

EPISODE_STEPS = 50
EXPERT_GAIN_PER_S = 2.2  # a higher one overshoots when the images are 200 ms late
_EFFORT_COST = 0.2
_CONTACT_COST = 0.4
_FULL_CONTACT_N = 30.0


def closeness(path_m: float) -> float:
    """From 0 to 1: one slope that is felt across the table, and one for the last centimetres."""
    return 1 - (tanh(4 * path_m) + tanh(15 * path_m)) / 2


class Task(ABC):
    """Places are in the arm's base frame, with z measured from the table top."""

    name = ""  # its class's, unless it is given
    action_axes: Literal["xy", "xyz"] = "xyz"
    yaw_range_rad: float | None = None  # with a number, an entry for the yaw rate follows the axes
    has_gripper = False  # then the action ends with one more entry: -1 closes it and 1 opens it
    has_wrist_camera = False  # beside the scene's camera
    episode_steps = EPISODE_STEPS
    tool_length_m = 0.0  # beyond the fingertips
    finger_gap_m = 0.0  # the width of what the fingers hold, throughout or with `has_gripper`
    start_height_m = (0.08, 0.12)  # of the tool: the least and the most
    workspace_height_m = (0.015, 0.15)
    goal_rgb: tuple[float, ...] = (0.9, 0.05, 0.05)
    goal_width_m = 0.07
    clearance_m = 0.0  # on each side, where `t2rd preview` should check that the cameras resolve it
    goal_margin_m = 0.0  # how far beyond the goal's range `shifts_goal` imagines it
    goal_keypoints_m: Mapping[str, Point] = {"goal": (0.0, 0.0, 0.0)}  # in the goal's frame
    wrist_camera_is_close = False  # it looks at the tool's tip from close by, for precision
    least_image_px = 0  # for a policy that reads more than its input images show
    things: tuple[Thing, ...] = ()  # the tool, the goal and any objects; `tool_and_goal` if empty
    height_tolerance_m = 0.0  # of the goal, where the wrist camera measures its height
    # Drawn like the task's object, but not solid. Their `rgb` is added to the object's colour.
    scenery: Sequence[Clutter] = ()
    notices: tuple[str, ...] = ()  # what it made of the user's files, for preview and training

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.goal_rgb = scene.goal_rgb or self.goal_rgb
        self.held_rgb = scene.peg_rgb  # of the material `peg`

    def tool_and_goal(self) -> tuple[Thing, Thing]:
        """The first two of `things`, from the attributes above."""
        heights_m = [z for _, _, z in self.goal_keypoints_m.values()]
        size_m, names = (self.goal_width_m / 2,) * 2, tuple(self.goal_keypoints_m)
        tool = Thing("tool", 0.0, (self.finger_gap_m / 2,) * 2)
        return tool, Thing("goal", float(np.mean(heights_m)), size_m, keypoints=names)

    def goal_condition(self) -> GoalCondition | None:
        """Success as the node can see it. Without one, the node never reports `arrived`."""
        return None

    def fingers(self, cell: Cell) -> Fingers | None:
        """Only for a policy that chooses its own grasps."""
        return None

    def tolerate(self) -> None:  # noqa: B027
        """Before `suit`, unless the run is an older one: allow for a bench that is not exact."""

    def suit(self, arm: Arm) -> None:  # noqa: B027
        """Before `build`: set whatever depends on the arm."""

    @abstractmethod
    def build(self, spec: Any, goal: Any, tool: Any) -> None:
        """Add objects to the MjSpec, to its body `goal`, and to the frame at the tool's tip.

        The goal lies on the table top and stays where `reset` puts it. The tool's z points down.
        """

    @abstractmethod
    def is_success(self, cell: Cell) -> bool: ...

    def reset(self, cell: Cell, rng: np.random.Generator) -> None:
        tool_m = rng.uniform(cell.robot.start_min_m, cell.robot.start_max_m)
        cell.reset(tool_m, rng.uniform(*self.scene.goal_xy_m))

    def start_near(self, cell: Cell, rng: np.random.Generator) -> None:  # noqa: B027
        """After `reset`, in a share of training episodes: skip to where there is most to learn."""

    def scatter(self, cell: Cell, rng: np.random.Generator, on_table: bool) -> None:  # noqa: B027
        """In training, once all is in place: choose the `scenery`. It must not change the task."""

    def visibilities(self, cell: Cell) -> dict[str, float]:
        """By a thing's name: 0 if the detector is to ignore it, and 2 if any place will do."""
        return {}

    def spares_m(self) -> list[np.ndarray]:
        """The tops of other objects that would do as well as the carried one."""
        return []

    def opening_for_policy(self, cell: Cell) -> float:
        return cell.reported_opening

    def error_m(self, cell: Cell) -> float:
        """How far the task is from done, as `t2rd eval` reports it."""
        return hypot(*cell.offset_m[:2])

    def shaping(self, cell: Cell) -> float:
        """The dense part of the reward, from 0 to 1."""
        return closeness(self.error_m(cell))

    def reward(self, cell: Cell, action: np.ndarray) -> float:
        effort = np.mean(np.square(action[: len(self.action_axes)]))
        contact = min(1.0, cell.contact_force_n() / _FULL_CONTACT_N)
        gain = (2 * self.shaping(cell) + self.is_success(cell)) / 3
        return float(gain - (_EFFORT_COST * effort + _CONTACT_COST * contact))

    def near_miss(self, cell: Cell) -> float:
        """From 0 on a safe way to 1 where an impact is about to happen."""
        return 0.0

    def state(self, cell: Cell) -> np.ndarray:
        """What the critic knows, each part scaled to about 1. The offset comes first."""
        position = (cell.tool_position_m - cell.robot.start_position_m) / 0.2
        opening = [cell.opening] if self.has_gripper else []
        return np.concatenate([cell.offset_m / 0.1, position, opening])

    def keypoints_m(self, cell: Cell) -> dict[str, np.ndarray]:
        """What the encoder learns to find: the tool's tip, the tool's others, then the goal's."""
        goal_m = cell.goal_position_m
        of_goal = {name: goal_m + point_m for name, point_m in self.goal_keypoints_m.items()}
        return cell.tool_keypoints_m() | of_goal

    def centres_m(self, cell: Cell) -> list[np.ndarray]:
        """Of each thing but the tool."""
        centres_m = [cell.goal_position_m + np.mean([*self.goal_keypoints_m.values()], axis=0)]
        for thing in cell.robot.things[2:]:
            points_m = self.keypoints_m(cell)
            centres_m.append(np.mean([points_m[name] for name in thing.keypoint_names], axis=0))
        return centres_m

    def kept_clear_m(self, cell: Cell) -> list[np.ndarray]:
        """Where no clutter is drawn, since it is not solid and would swallow what stands there."""
        return self.centres_m(cell)

    def expert(self, cell: Cell) -> np.ndarray:
        """The action of a script that knows the true state. This one hovers over the goal."""
        hover_m = cell.goal_position_m + (0.0, 0.0, self.start_height_m[0])
        others = [0.0] * (self.yaw_range_rad is not None) + [1.0] * self.has_gripper
        return np.append(cell.action_towards(hover_m), others)


class OffsetTask(Task):
    """One that depends only on `offset_m`, the tool's position minus the goal's."""

    @abstractmethod
    def succeeded(self, offset_m: np.ndarray) -> bool: ...

    @abstractmethod
    def progress(self, offset_m: np.ndarray) -> float:
        """The dense part of the reward, from 0 to 1."""

    @abstractmethod
    def waypoint_m(self, offset_m: np.ndarray) -> Point:
        """The offset that the expert heads for next."""

    @abstractmethod
    def near_offset_m(self, rng: np.random.Generator) -> Point:
        """A free place close to the goal, for training episodes to start from."""

    def is_success(self, cell: Cell) -> bool:
        return self.succeeded(cell.offset_m)

    def shaping(self, cell: Cell) -> float:
        return self.progress(cell.offset_m)

    def start_near(self, cell: Cell, rng: np.random.Generator) -> None:
        goal_m = cell.goal_position_m
        cell.reset(goal_m + self.near_offset_m(rng), goal_m[:2])

    def expert(self, cell: Cell) -> np.ndarray:
        return cell.action_towards(cell.goal_position_m + self.waypoint_m(cell.offset_m))
