"""Does one program pick a part with pick-any, and then insert it with insert?

python -m benchmarks.picking.then_insert [--episodes 20] [--seed 100]

The part stands on the table at any yaw, in the `unseen` look. The controller has a force sensor in
every second episode. An episode counts if its last outcome is `arrived`, and the part is seated.
"""

from __future__ import annotations

import argparse
from contextlib import closing

import numpy as np

import t2rd
from benchmarks.arguments import at_least
from t2rd_sim.as_node import NodeBench, NodeEpisode, Setup
from t2rd_sim.env import CellEnv
from t2rd_sim.tasks.pick_and_insert import PickAndInsert


class _Bench(NodeBench):
    def force_n(self) -> np.ndarray | None:
        """With a little noise, or the sensor would be taken for a stuck one."""
        force_n = super().force_n()
        return None if force_n is None else force_n + self.env.np_random.normal(0, 0.1, 3)


def play(bench: NodeBench, insert: t2rd.Policy) -> NodeEpisode:
    if (picked := bench.run(grasp_height_m=insert.info.robot.held_length_m)).outcome != "arrived":
        return picked
    bench.controller.switch(insert)
    return homed if (homed := bench.home()).outcome != "home" else bench.run()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=at_least(1), default=20)
    parser.add_argument("--seed", type=at_least(0), default=100, help="of the first episode")
    args, successes = parser.parse_args(), 0
    pick_any, insert = t2rd.Policy("pick-any", "cpu"), t2rd.Policy("insert", "cpu")
    with closing(CellEnv(PickAndInsert, "unseen", **pick_any.info.env_settings)) as env:
        for seed in range(args.seed, args.seed + args.episodes):
            last = play(_Bench(pick_any, env, seed, Setup(has_sensor=seed % 2 == 1)), insert)
            successes += last.outcome == "arrived" and last.success
            truth = "success" if last.success else "failure"
            print(
                f"{seed}: a {truth} with {last.peak_force_n:.0f} N, {last.outcome}: {last.reason}"
            )
    print(f"{successes} of {args.episodes} episodes succeed.")


if __name__ == "__main__":
    main()
