"""Does pick-any keep clear of something tall in its way, and how hard does it strike one?

python -m benchmarks.picking.obstacles [--episodes 30] [--speed-scale 0.25] [--sensor]

A post that is fixed to the table stands on the straight way from the hand to the object. It is a
box or a cylinder of any colour, 3 to 10 cm wide, and 1 to 15 cm higher than the palm's bottom. An
episode ends when the hand begins to go down over the object, or when the run does.
"""

from __future__ import annotations

import argparse
import math
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np

from benchmarks.picking.any_object import policy_named
from t2rd_core.cores import usable_cores
from t2rd_core.picking.hand_shape import gap_m, hand_boxes
from t2rd_core.runtime.robot import PALM_ABOVE_TIP_M, RobotSpec
from t2rd_sim.as_node import NodeBench, NodeEpisode, Setup
from t2rd_sim.cell.cell import Cell
from t2rd_sim.env import CellEnv
from t2rd_sim.gl import mujoco
from t2rd_sim.tasks.pick_any import PickAny

_CLEAR_M, _DOWN_M = 0.02, 0.03
_OVER_OBJECT = "it is over the object"


def task_with_post(robot: RobotSpec, rng: np.random.Generator) -> type[PickAny]:
    start_m, boxes = robot.start_position_m, hand_boxes(robot)
    half_m = rng.uniform(0.015, 0.05, 2)
    height_m = start_m[2] + PALM_ABOVE_TIP_M + rng.uniform(0.01, 0.15)
    while True:  # the hand has room at both ends of its way
        object_m = rng.uniform(robot.workspace_min_m + np.array(0.04), robot.workspace_max_m)
        object_m = np.append(np.minimum(object_m, robot.workspace_max_m - np.array(0.04))[:2], 0)
        post_m = start_m + (object_m - start_m) * rng.uniform(0.3, 0.8) + rng.normal(0, 0.03, 3)
        top_m, ends_m = np.append(post_m[:2], height_m)[None], (start_m, object_m + (0, 0, 0.2))
        way_m = min(gap_m(boxes, top_m, at_m, 0.0) for at_m in np.linspace(*ends_m, 30))
        room_m = min(gap_m(boxes, top_m, at_m, 0.0) for at_m in ends_m) - math.hypot(*half_m)
        if way_m == 0 and room_m > _CLEAR_M:
            break
    is_round, rgb = rng.random() < 0.5, rng.random(3) * rng.uniform(0.3, 1)

    class WithPost(PickAny):
        GOALS, NEIGHBOURS = ("hold",), 0

        def build(self, spec: Any, goal: Any, tool: Any) -> None:
            super().build(spec, goal, tool)
            post = spec.worldbody.add_geom(spec.find_default("solid"), rgba=(*rgb, 1))
            post.type = mujoco.mjtGeom.mjGEOM_CYLINDER if is_round else mujoco.mjtGeom.mjGEOM_BOX
            post.size = (half_m[0], height_m / 2, 0) if is_round else (*half_m, height_m / 2)
            post.pos = (*post_m[:2], height_m / 2)

        def reset(self, cell: Cell, rng: np.random.Generator) -> None:
            super().reset(cell, rng)
            # Its usual place may be inside the post, which flings it away.
            self.stand(cell, self.on_table[0], object_m, rng.uniform(0, 6))
            cell.advance(0.3)

    return WithPost


class _UntilOverObject(NodeBench):
    def meddle(self) -> None:
        is_down = self.cell.tool_position_m[2] < self.robot.start_position_m[2] - _DOWN_M
        if is_down and self.controller.is_busy:
            self.controller.disable(_OVER_OBJECT)


def play(args: argparse.Namespace, seed: int) -> NodeEpisode:
    policy = policy_named(args.policy)
    task = task_with_post(policy.info.robot, np.random.default_rng(seed))
    setup = Setup({"speed_scale": args.speed_scale}, has_sensor=args.sensor)
    with closing(CellEnv(task, args.look, **policy.info.env_settings)) as env:
        return _UntilOverObject(policy, env, seed, setup).run()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policy", choices=("pick-any", "pick-any-ur5e"), default="pick-any")
    parser.add_argument("--episodes", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0, help="of the first episode")
    parser.add_argument("--look", default="unseen")
    parser.add_argument("--speed-scale", type=float, default=0.25, help="as in the presets")
    parser.add_argument("--sensor", action="store_true", help="give the controller the force")
    args, episodes = parser.parse_args(), []
    seeds = range(args.seed, args.seed + args.episodes)
    with ProcessPoolExecutor(usable_cores(), get_context("spawn")) as pool:
        for seed, one in zip(seeds, pool.map(partial(play, args), seeds), strict=True):
            episodes.append(one)
            print(f"{seed}: {one.peak_force_n:.0f} N in {one.duration_s:.0f} s, {one.reason}")
    forces_n = [one.peak_force_n for one in episodes]
    print(
        f"{np.count_nonzero(forces_n)} of {len(episodes)} touch the post, with up to "
        f"{max(forces_n):.0f} N. {sum(one.reason.startswith(_OVER_OBJECT) for one in episodes)} "
        f"get to the object. Outcomes: {dict(Counter(one.outcome for one in episodes))}"
    )


if __name__ == "__main__":
    main()
