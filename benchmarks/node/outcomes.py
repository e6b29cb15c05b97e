"""Whether `arrived` tells the truth, with mishaps among the episodes.

python -m benchmarks.node.outcomes POLICY [--episodes 100] [--only "no goal"]

It runs in simulated time, through the node's own `Controller` with its default time limit. Of every
ten episodes four are sound, and each mishap has one: either from the start, or 0.5 s into the run.
With `--only`, every episode has that mishap from the start.
"""

from __future__ import annotations

import argparse
from collections import Counter, defaultdict
from dataclasses import replace
from math import radians

import numpy as np

from t2rd_cli.output import print_table
from t2rd_core.control.supervisor import Rules
from t2rd_core.runtime.policy import Policy
from t2rd_sim.as_node import NodeEpisode, Setup, run_episode_as_node
from t2rd_sim.env import CellEnv
from t2rd_sim.factory import rebuild_env
from t2rd_sim.randomisation import props
from t2rd_sim.randomisation.appearance import random_direction
from t2rd_sim.rendering.visibility import goal_shape
from t2rd_sim.shapes.clutter import triple

BUMP_M, BUMP_DEG = (0.03, 0.15), (5.0, 15.0)
NEAR_START_M = 0.03


def remove_goal(env: CellEnv, rng: np.random.Generator) -> None:
    env.cell.hide_goal()


def cover_goal(env: CellEnv, rng: np.random.Generator) -> None:
    goal = goal_shape(env.cell)
    cover = props.on_goal(1.0, goal.width_m, goal.top_m, rng)
    env.appearance = replace(env.appearance, on_goal=(cover,))


def bump_camera(env: CellEnv, rng: np.random.Generator) -> None:
    camera = env.appearance.camera
    shift_m = camera.shift_m + rng.uniform(*BUMP_M) * random_direction(rng)
    turn_rad = camera.turn_rad + radians(rng.uniform(*BUMP_DEG)) * random_direction(rng)
    camera = replace(camera, shift_m=triple(shift_m), turn_rad=triple(turn_rad))
    env.appearance = replace(env.appearance, camera=camera)


MISHAPS = {"no goal": remove_goal, "covered goal": cover_goal, "bumped camera": bump_camera}
CASES = [("sound", 0.0)] * 4 + [(name, at_s) for name in MISHAPS for at_s in (0.0, 0.5)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy")
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--look", default="unseen")
    parser.add_argument("--speed-scale", type=float, default=1.0)
    parser.add_argument("--only", choices=MISHAPS)
    args = parser.parse_args()
    policy = Policy(args.policy, "cpu")
    setup = Setup({"speed_scale": args.speed_scale}, lag_s=0.02, max_run_s=Rules.max_run_s)
    results: dict[tuple[str, float], list[NodeEpisode]] = defaultdict(list)
    with rebuild_env(policy.info, look=args.look, folder=policy.path.parent) as env:
        for seed in range(args.episodes):
            name, at_s = case = (args.only, 0.0) if args.only else CASES[seed % len(CASES)]
            due = [MISHAPS[name]] if name in MISHAPS else []

            def meddle(world: CellEnv, run_s: float, due=due, at_s=at_s, seed=seed) -> None:
                if due and run_s >= at_s:
                    due.pop()(world, np.random.default_rng(seed))

            results[case].append(run_episode_as_node(policy, env, seed, setup, meddle))

    def agreeing(episodes: list[NodeEpisode]) -> str:
        count = sum((episode.outcome == "arrived") == episode.success for episode in episodes)
        return f"{count}/{len(episodes)}"

    rows = [
        (
            name + f" at {at_s} s" * bool(at_s),
            agreeing(episodes),
            str(sum(episode.success for episode in episodes)),
            ", ".join(f"{n} {o}" for o, n in Counter(e.outcome for e in episodes).most_common()),
            str(sum(episode.travel_m < NEAR_START_M for episode in episodes)),
            f"{100 * max(episode.travel_m for episode in episodes):.1f}",
        )
        for (name, at_s), episodes in results.items()
    ]
    print_table(("case", "agree", "successes", "outcomes", "under 3 cm", "most travel cm"), rows)
    print(f"`arrived` agrees with the truth in {agreeing(sum(results.values(), []))} episodes")


if __name__ == "__main__":
    main()
