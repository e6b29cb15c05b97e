"""Drive `t2rd.Controller` in PyBullet, on a bench that may be built wrongly.

python -m benchmarks.bullet.policies insert --table-mm -5 [--sensor] [--rigid-grip] [--episodes 10]
python -m benchmarks.bullet.policies all  # each of `CASES`, at both speeds, with a sensor and none

It needs `pip install '.[benchmarks]'`. No policy has seen this simulator in training. An episode
takes up to a minute of one core.
"""

from __future__ import annotations

import argparse
import itertools
import math
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from multiprocessing import get_context

import numpy as np
import pybullet

import t2rd
from benchmarks.bullet.world import URDF, Errors, World
from benchmarks.mishaps.report import SPEED_SCALES, Played, summary
from t2rd_core.cores import usable_cores
from t2rd_core.runtime.policy import SHIPPED

_OBSTACLES = ("none", "part", "chip", "deep-chip", "lid", "cube", "pile")
_OF_INSERT = [
    *(Errors(table_m=mm / 1000) for mm in (-25, -10, -5, 10)),
    Errors(tool_m=-0.025),
    *(Errors(obstacle=kind) for kind in ("part", "chip", "deep-chip")),
]
CASES = [
    *(("insert", replace(errors, rigid_grip=r)) for r in (False, True) for errors in _OF_INSERT),
    *(("peg", Errors(obstacle="lid", rigid_grip=r)) for r in (False, True)),
    ("peg", Errors(table_m=0.01)),
    *(("pick", Errors(object_m=mm / 1000)) for mm in (30, 43, 55)),
    ("pick", Errors(finger_gap_m=0.0016)),
    *(("pick", Errors(obstacle=kind)) for kind in ("cube", "pile")),
]


@cache
def _policy(task: str) -> t2rd.Policy:
    if not pybullet.isConnected():
        pybullet.connect(pybullet.DIRECT)
    return t2rd.Policy(task, "cpu")


def play(task: str, errors: Errors, has_sensor: bool, speed_scale: float, seed: int) -> Played:
    robot, rng = _policy(task).info.robot, np.random.default_rng(seed)
    world = World(robot, errors, rng)
    stated = {"table_height_m": 0.0, "tool_offset_m": robot.tool_offset_m, "recordings": "none"}
    controller = t2rd.Controller(_policy(task), "franka", URDF, speed_scale=speed_scale, **stated)
    see_through = partial(world.see_through, controller, has_sensor=has_sensor)
    outcome = see_through(controller.enable)
    for done in range(1, errors.cubes + 1) if errors.cubes > 1 else ():
        if outcome.name != "arrived" or world.cubes_in_bowl() != done:
            break
        last = see_through(controller.home) or see_through(controller.enable)
        # The run after the last cube must find nothing.
        outcome = outcome if done == errors.cubes and last.name == "object_lost" else last
    left_n = math.hypot(*world.force_n())
    return Played(outcome.name, outcome.reason, world.has_succeeded(), world.peak_force_n, left_n)


def _every_case(pool: ProcessPoolExecutor, runs: list[tuple[float, int]]) -> Iterator[str]:
    every: dict[bool, list[Played]] = {False: [], True: []}
    for (task, errors), has_sensor in itertools.product(CASES, (False, True)):
        jobs = [pool.submit(play, task, errors, has_sensor, *run) for run in runs]
        every[has_sensor] += (played := [job.result() for job in jobs])
        given = {k: v for k, v in vars(errors).items() if v != getattr(Errors, k)}
        yield f"{task} {given}{', sensor' * has_sensor}: {summary(played)}"
    yield f"\nWith no sensor: {summary(every[False])}\nWith a sensor:  {summary(every[True])}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("policy", choices=(*(name for name in SHIPPED if name != "pick-any"), "all"))
    add("--table-mm", type=float, default=0, help="the table is this much higher than stated")
    add("--tool-mm", type=float, default=0, help="the part or peg is this much longer than stated")
    add("--cube-mm", type=float, default=40, help="the side of the cube")
    add("--cubes", type=int, default=1, help="so many lie on the table, and each gets a run")
    add("--finger-mm", type=float, default=0, help="the fingers read this much too wide")
    add("--obstacle", choices=_OBSTACLES, default="none", help="what is in the goal already")
    add("--rigid-grip", action="store_true", help="the part cannot slide in the fingers")
    add("--sensor", action="store_true", help="give the controller the force")
    add("--speed-scale", type=float, help="by default 0.25, and with `all` 1 as well")
    add("--episodes", type=int, default=10)
    args = parser.parse_args()
    sizes_m = (mm / 1000 for mm in (args.table_mm, args.tool_mm, args.cube_mm, args.finger_mm))
    case = (args.policy, Errors(*sizes_m, args.rigid_grip, args.obstacle, args.cubes), args.sensor)
    usual = SPEED_SCALES if args.policy == "all" else SPEED_SCALES[:1]
    scales = [args.speed_scale] if args.speed_scale else usual
    runs = list(itertools.product(scales, range(args.episodes)))
    with ProcessPoolExecutor(usable_cores(), get_context("spawn")) as pool:
        if args.policy == "all":
            for line in _every_case(pool, runs):
                print(line, flush=True)
            return
        jobs = [pool.submit(play, *case, *run) for run in runs]
        played = [job.result() for job in jobs]
    for seed, one in enumerate(played):
        truth = "success" if one.success else "failure"
        print(f"{seed}: a {truth} with {one.peak_force_n:.0f} N, {one.outcome}: {one.reason}")
    print(summary(played))


if __name__ == "__main__":
    main()
