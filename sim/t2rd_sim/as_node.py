"""Run a policy as the node would, stops and all, in simulated time and without ROS."""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from t2rd_core.errors import InputError
from t2rd_core.runtime.arm import load_arm
from t2rd_core.runtime.controller import Controller, Mode
from t2rd_core.runtime.limits import TICK_S
from t2rd_core.runtime.perception import robot_of
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.spec import IMAGE, WRIST_IMAGE, as_inputs
from t2rd_sim.driven_arm import CYCLE_S, DrivenArm
from t2rd_sim.env import CellEnv

_SETTLING_S = 0.3  # after the last command, for the arm to get there


@dataclass(frozen=True)
class Setup:
    """The default is a real arm's default file, at full speed, with a trajectory controller."""

    settings: dict[str, Any] = field(default_factory=dict)  # keys of the arm's file
    servo: str = "jazzy"
    servo_units: str = "unitless"
    lag_s: float = 0.0
    joint_rate_hz: float = 1 / TICK_S
    max_run_s: float | None = None
    edit_urdf: Callable[[str], str] = str


class NodeEpisode(NamedTuple):
    outcome: str  # what the node reports
    reason: str
    success: bool  # the truth, once the arm stands
    final_error_m: float
    peak_force_n: float
    travel_m: float  # the tool's greatest distance from its start
    step_back_m: float  # the largest reversal of the set point from one cycle to the next
    duration_s: float


def run_episode_as_node(
    policy: Policy,
    env: gymnasium.Env,
    seed: int,
    setup: Setup | None = None,
    before_picture: Callable[[CellEnv, float], None] = lambda env, run_s: None,
) -> NodeEpisode:
    """The episode that `seed` gives in `t2rd eval`. A run may last as long, over `speed_scale`.

    `before_picture` gets the environment and how long the arm has run, and may meddle.
    """
    robot, setup, world = robot_of(policy), setup or Setup(), env.unwrapped
    if not isinstance(world, CellEnv):
        raise InputError("only a policy for an arm can run as the node does")
    env.reset(seed=seed)
    cell, response = world.cell, world.response
    arm = DrivenArm(cell, setup.servo, setup.servo_units, setup.lag_s + response.lag_s)
    keys = {"output": "trajectory", "max_lag_m": 0.02} | setup.settings
    settings = load_arm("sim", robot, keys)
    episode_s = cell.task.episode_steps / robot.control_rate_hz
    max_run_s = setup.max_run_s or episode_s / settings.speed_scale
    urdf = setup.edit_urdf(arm.urdf)
    controller = Controller(policy, settings, urdf, max_run_s=max_run_s, refuse_frozen=False)
    controller.suit_controller(arm.parameters)
    controller.enable(0.0, wait=True)

    pictures: deque[tuple[float, dict[str, np.ndarray]]] = deque()
    start_m, set_points_m = cell.tool_position_m, [arm.set_point_m]
    run_s = idle_s = travel_m = peak_force_n = 0.0
    for cycle in itertools.count():
        now_s = cycle * CYCLE_S
        if _is_due(cycle, robot.control_rate_hz) and controller.is_busy:
            before_picture(world, run_s)
            observation, info = world.observe()
            peak_force_n = max(peak_force_n, info["peak_force_n"])
            inputs = as_inputs(observation)
            newest = {name: inputs[name][..., -3:] for name in cell.cameras}
            pictures.append((now_s + response.delay_s, newest))
        if _is_due(cycle, setup.joint_rate_hz):
            controller.read_joints(arm.joint_positions, now_s)
        if settings.force_limit_n:
            controller.read_force(cell.sensed_force_n(), now_s)
        if _is_due(cycle, 1 / TICK_S):
            due = pictures.popleft()[1] if pictures and pictures[0][0] <= now_s else {}
            wrist_image = due.get(WRIST_IMAGE) if controller.perception.wrist else None
            # A policy that places its things by the joints of the picture's moment gets the stamp.
            age_s = response.delay_s if robot.things else 0.0
            if command := controller.step(now_s, due.get(IMAGE), None, None, wrist_image, age_s):
                arm.send(settings.output, command, now_s)
        arm.cycle(now_s + CYCLE_S)
        set_points_m.append(arm.set_point_m)
        travel_m = max(travel_m, math.dist(cell.tool_position_m, start_m))
        run_s += CYCLE_S * (controller.mode is Mode.RUNNING)
        idle_s += CYCLE_S * (not controller.is_busy)
        if idle_s > _SETTLING_S:
            break
    assert controller.outcome is not None
    return NodeEpisode(
        controller.outcome.name,
        controller.outcome.reason,
        cell.succeeded() and bool(cell.goal_position_m[2] > -1),  # a hidden goal is under the floor
        float(cell.task.error_m(cell)),
        max(peak_force_n, cell.take_peak_force_n()),
        travel_m,
        largest_step_back_m(np.array(set_points_m)),
        run_s,
    )


def largest_step_back_m(path_m: np.ndarray) -> float:
    """How far any step of a path goes against the step before it, if that was a step at all."""
    steps_m = np.diff(path_m, axis=0)
    lengths_m = np.linalg.norm(steps_m[:-1], axis=1)
    against_m = -np.sum(steps_m[1:] * steps_m[:-1], axis=1) / np.maximum(lengths_m, 1e-5)
    return float(against_m.max(initial=0.0)) + 0.0


def _is_due(cycle: int, rate_hz: float) -> bool:
    return cycle % round(1 / (rate_hz * CYCLE_S)) == 0
