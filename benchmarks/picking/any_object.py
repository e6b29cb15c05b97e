"""Does pick-any pick scanned objects that it has never seen, each among four others?

python -m benchmarks.picking.any_object FOLDER [--policy pick-any-so101] [--world bullet]

FOLDER is `ycb` in a clone of github.com/elpis-lab/YCB_Dataset. Each object that fits the gripper
gets one episode in each round, beside four others that are no taller than the arm can clear. The
goal is in turn the bowl, a place on the table, and none. The object is pointed at by a pixel on it.
Our own simulator shows the `unseen` look. A pick counts if the outcome is `arrived` and is true.
"""

from __future__ import annotations

import argparse
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.picking.scans import Scan, read_scans, task_with
from t2rd_core.cameras.perception import robot_of
from t2rd_core.cores import usable_cores
from t2rd_core.runtime.policy import Policy
from t2rd_sim.as_node import NodeBench
from t2rd_sim.env import CellEnv
from t2rd_sim.tasks.pick_any import PickAny

LIFTED_M = 0.03  # a neighbour that rises so far was taken


class Picked(NamedTuple):
    outcome: str
    reason: str
    success: bool
    took_another: bool


class _Watched(NodeBench):
    highest_m: np.ndarray | None = None

    def meddle(self) -> None:
        task = self.cell.task
        now_m = np.array([task.middle_m(self.cell, n)[2] for n in range(1, len(task.on_table))])
        if self.highest_m is None:
            self.first_m = self.highest_m = now_m
        self.highest_m = np.maximum(self.highest_m, now_m)


@cache
def policy_named(name: str) -> Policy:
    return Policy(name, "cpu")


def in_own_world(name: str, scans: list[Scan], goal: str, seed: int) -> Picked:
    policy = policy_named(name)
    with closing(CellEnv(task_with(scans, goal), "unseen", **policy.info.env_settings)) as env:
        bench = _Watched(policy, env, seed)
        episode = bench.run()
    took_another = bool((bench.highest_m - bench.first_m > LIFTED_M).any())
    return Picked(episode.outcome, episode.reason, episode.success, took_another)


def in_bullet(name: str, scans: list[Scan], goal: str, seed: int) -> Picked:
    from benchmarks.bullet.scans import play

    return Picked(*play(policy_named(name), scans, goal, seed, LIFTED_M))


def episodes(name: str, folder: Path, rounds: int) -> list[tuple[list[Scan], str, int]]:
    robot, scans, found = robot_of(policy_named(name)), read_scans(folder), []
    tallest_m = robot.start_position_m[2] - robot.fingers.overhang_m - 0.012
    low = [scan for scan in scans if scan.size_m[2] <= tallest_m]
    fitting = [scan for scan in low if scan.fits(robot.fingers.gap_m, tallest_m)]
    # A small arm's workspace has no room for a long object beside the bowl.
    room_m = max(np.subtract(robot.workspace_max_m, robot.workspace_min_m))
    fitting = [scan for scan in fitting if np.hypot(*scan.size_m[:2]) < 0.6 * room_m]
    for seed, scan in enumerate(fitting * rounds):
        others = [other for other in low if other is not scan]
        chosen = np.random.default_rng(seed).permutation(len(others))[: PickAny.NEIGHBOURS]
        goal = PickAny.GOALS[(seed + seed // len(fitting)) % len(PickAny.GOALS)]
        found.append(([scan, *(others[index] for index in chosen)], goal, seed))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--policy", default="pick-any")
    parser.add_argument("--world", choices=("own", "bullet"), default="own")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--first", type=int, help="run only so many episodes")
    args, picks = parser.parse_args(), []
    cases = episodes(args.policy, args.folder, args.rounds)[: args.first]
    play = in_own_world if args.world == "own" else in_bullet
    with ProcessPoolExecutor(usable_cores(), get_context("spawn")) as pool:
        jobs = [pool.submit(play, args.policy, *case) for case in cases]
        for (scans, goal, seed), job in zip(cases, jobs, strict=True):
            picks.append(pick := job.result())
            truth = "success" if pick.success else "failure"
            print(
                f"{seed} {scans[0].folder.name}, {goal}: a {truth}, {pick.outcome}: {pick.reason}"
            )
    arrived = [pick for pick in picks if pick.outcome == "arrived"]
    print(
        f"{sum(pick.success for pick in arrived)} of {len(picks)} picks succeed, of "
        f"{len({scans[0].folder for scans, *_ in cases})} objects. "
        f"{sum(pick.took_another for pick in picks)} take a wrong object, and "
        f"{sum(not pick.success for pick in arrived)} arrive falsely. "
        f"Outcomes: {dict(Counter(pick.outcome for pick in picks))}"
    )


if __name__ == "__main__":
    main()
