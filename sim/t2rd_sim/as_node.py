"""Run a policy as the node would, stops and all, in simulated time and without ROS."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from t2rd_core.arms.settings import load_arm
from t2rd_core.cameras.perception import robot_of
from t2rd_core.control.controller import Controller
from t2rd_core.control.supervisor import Rules
from t2rd_core.errors import InputError
from t2rd_core.motion.targets import Command
from t2rd_core.recordings.failures import NOWHERE
from t2rd_core.runtime.limits import TICK_S
from t2rd_core.runtime.outcome import Outcome
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.spec import as_inputs
from t2rd_sim.driven_arm import CYCLE_S, DrivenArm
from t2rd_sim.env import CellEnv

_SETTLING_S = 1.0  # after the last command, before the truth is read


@dataclass(frozen=True)
class Setup:
    """The default is a real arm's default file, at full speed, with a trajectory controller."""

    settings: dict[str, Any] = field(default_factory=dict)  # keys of the arm's file
    servo: str = "jazzy"
    servo_units: str = "unitless"
    lag_s: float = 0.0
    joint_rate_hz: float = 1 / TICK_S
    max_run_s: float = Rules.max_run_s
    edit_urdf: Callable[[str], str] = str
    has_sensor: bool = False  # of force; settings that need one have it too


class NodeEpisode(NamedTuple):
    outcome: str  # what the node reports; `home` after a homing or calibration that succeeded
    reason: str
    success: bool  # the truth, once the arm stands
    final_error_m: float
    peak_force_n: float
    travel_m: float  # the tool's greatest distance from its start
    step_back_m: float  # the largest reversal of the set point from one cycle to the next
    duration_s: float
    final_force_n: float  # a second after the end


class NodeBench:
    """A controller on the episode that `seed` gives in `t2rd eval`.

    A subclass stages a mishap by overriding `meddle`, or one of the methods that carry the signals.
    """

    sees_while_idle = False  # as the node does; a score has no use for those images

    def __init__(
        self,
        policy: Policy,
        env: gymnasium.Env,
        seed: int,
        setup: Setup | None = None,
        make_controller: Callable[..., Controller] = Controller,
    ) -> None:
        self.robot, self._setup, world = robot_of(policy), setup or Setup(), env.unwrapped
        if not isinstance(world, CellEnv):
            raise InputError("only a policy for an arm can run as the node does")
        env.reset(seed=seed)
        self.env, self.cell, setup = world, world.cell, self._setup
        lag_s = setup.lag_s + world.response.lag_s
        self.arm = DrivenArm(self.cell, setup.servo, setup.servo_units, lag_s)
        keys: dict[str, Any] = {"output": "trajectory", "max_lag_m": 0.02}
        if self.cell.errors.table_m or self.cell.errors.tool_m:
            table_height_m = self.arm.tool_m[2] - self.cell.reported_tool_m[2]
            keys |= {"table_height_m": float(table_height_m), "allow_other_geometry": True}
        self._settings = load_arm("sim", self.robot, keys | setup.settings)
        urdf = setup.edit_urdf(self.arm.urdf)
        of_run = {"max_run_s": setup.max_run_s, "refuse_frozen": False, "recordings": NOWHERE}
        self.controller = make_controller(policy, self._settings, urdf, **of_run)
        self.controller.suit_controller(self.arm.parameters)
        self.cycles, self.run_s, self._peak_force_n = 0, 0.0, 0.0
        self._in_transit: deque[tuple[float, dict[str, np.ndarray]]] = deque()

    @property
    def now_s(self) -> float:
        return self.cycles * CYCLE_S

    def run(self, **points: Any) -> NodeEpisode:
        """Pick-any is pointed at the task's object and goal. `points` are further keywords."""
        points |= self.env.points() if self.controller.is_pointed else {}
        self.controller.enable(self.now_s, wait=True, **points)
        return self._see_through()

    def home(self) -> NodeEpisode:
        self.controller.home(self.now_s, wait=True)
        return self._see_through()

    def calibrate(self) -> NodeEpisode:
        self.controller.calibrate(self.now_s, wait=True)
        return self._see_through()

    def meddle(self) -> None:
        """Called in every cycle of the arm."""

    def images(self) -> dict[str, np.ndarray]:
        observation, info = self.env.observe()
        self._peak_force_n = max(self._peak_force_n, info["peak_force_n"])
        return {
            name: as_inputs(observation)[name][..., -3:]
            for name in self.controller.perception.views
        }

    def joints(self) -> dict[str, float]:
        return self.arm.joint_positions

    def force_n(self) -> np.ndarray | None:
        has_sensor = self._setup.has_sensor or self._settings.needs_wrench
        return self.cell.sensed_force_n() if has_sensor else None

    def send(self, command: Command) -> None:
        self.arm.send(self._settings.output, command, self.now_s)

    def cycle(self) -> None:
        controller, now_s, delay_s = self.controller, self.now_s, self.env.response.delay_s
        self.meddle()
        if self._is_due(self.robot.control_rate_hz) and (
            controller.is_busy or self.sees_while_idle
        ):
            self._in_transit.append((now_s + delay_s, self.images()))
        if self._is_due(self._setup.joint_rate_hz):
            controller.read_joints(self.joints(), now_s)
        if (force_n := self.force_n()) is not None:
            controller.read_force(force_n, now_s)
        if self._is_due(1 / TICK_S):
            is_there = self._in_transit and self._in_transit[0][0] <= now_s
            due: dict[str, Any] = self._in_transit.popleft()[1] if is_there else {}
            if command := controller.step(now_s, image_age_s=delay_s, **due):
                self.send(command)
        self.arm.cycle(now_s + CYCLE_S)
        self.cycles += 1
        self.run_s += CYCLE_S * controller.supervisor.is_moving

    def _see_through(self) -> NodeEpisode:
        cell, controller = self.cell, self.controller
        cell.take_peak_force_n()
        start_m, set_points_m = cell.tool_position_m, [self.arm.set_point_m]
        self.run_s = self._peak_force_n = idle_s = travel_m = 0.0
        while idle_s < _SETTLING_S:
            self.cycle()
            set_points_m.append(self.arm.set_point_m)
            travel_m = max(travel_m, math.dist(cell.tool_position_m, start_m))
            idle_s += CYCLE_S * (not controller.is_busy)
        outcome = controller.outcome or Outcome("home", controller.supervisor.reason)
        has_goal = cell.goal_position_m[2] > -1  # a hidden one is underground
        return NodeEpisode(
            outcome.name,
            outcome.reason,
            cell.succeeded() and bool(has_goal or cell.robot.fingers),
            float(cell.task.error_m(cell)),
            max(self._peak_force_n, cell.take_peak_force_n()),
            travel_m,
            largest_step_back_m(np.array(set_points_m)),
            self.run_s,
            math.hypot(*cell.sensed_force_n()),
        )

    def _is_due(self, rate_hz: float) -> bool:
        return self.cycles % round(1 / (rate_hz * CYCLE_S)) == 0


def run_episode_as_node(
    policy: Policy,
    env: gymnasium.Env,
    seed: int,
    setup: Setup | None = None,
    before_image: Callable[[CellEnv, float], None] = lambda env, run_s: None,
) -> NodeEpisode:
    """`before_image` gets the environment and how long the arm has run, and may meddle."""

    class Meddled(NodeBench):
        def images(self) -> dict[str, np.ndarray]:
            before_image(self.env, self.run_s)
            return super().images()

    return Meddled(policy, env, seed, setup).run()


def largest_step_back_m(path_m: np.ndarray) -> float:
    """How far any step of a path goes against the step before it, if that was a step at all."""
    steps_m = np.diff(path_m, axis=0)
    lengths_m = np.linalg.norm(steps_m[:-1], axis=1)
    against_m = -np.sum(steps_m[1:] * steps_m[:-1], axis=1) / np.maximum(lengths_m, 1e-5)
    return float(against_m.max(initial=0.0)) + 0.0
