"""Success behind each preset's driver and each output, beside `t2rd eval` on the same episodes.

python -m benchmarks.node.controllers POLICY [--episodes 40]

It runs in simulated time, through the node's own `Controller` and the stand-ins of
`t2rd_sim.controllers`. The arm is the policy's own throughout. A preset brings the defaults of its
file, the delays that we assume for its driver and, for the FR3, its joint limits.
"""

from __future__ import annotations

import argparse
import itertools
import re
from collections import Counter
from functools import cache
from statistics import fmean

import gymnasium
from joblib import Parallel, delayed

from t2rd_cli.output import print_table
from t2rd_core.arms.settings import COMMAND_TYPES
from t2rd_core.evaluation import run_episode
from t2rd_core.runtime.policy import Policy
from t2rd_sim.as_node import NodeEpisode, Setup, run_episode_as_node
from t2rd_sim.factory import rebuild_env

FR3_LIMITS_RAD = [
    *[(-2.7437, 2.7437), (-1.7837, 1.7837), (-2.9007, 2.9007), (-3.0421, -0.1518)],
    *[(-2.8065, 2.8065), (0.5445, 4.5169), (-3.0159, 3.0159)],
]
ENDS_WITHOUT_A_STOP = ("arrived", "stalled", "timed_out")


def as_fr3(urdf: str) -> str:
    limits = (f'lower="{low}" upper="{high}"' for low, high in FR3_LIMITS_RAD)
    return re.sub(r'lower="\S+" upper="\S+"', lambda _: next(limits), urdf, count=7)


# `lag_s` comes on top of the 30 ms of the cell's servos. Franka's effort gains come to 50 ms in
# all, and UR's servoj looks 30 ms ahead. The xArm's figures are guesses on the slow side.
DRIVERS = {
    "franka": {"lag_s": 0.02},
    "fr3": {"lag_s": 0.02, "edit_urdf": as_fr3},
    "ur": {"lag_s": 0.03},
    "xarm": {"lag_s": 0.04, "joint_rate_hz": 25.0},
}


@cache
def load(name: str, look: str) -> tuple[Policy, gymnasium.Env]:
    policy = Policy(name, "cpu")
    return policy, rebuild_env(policy.info, look=look, folder=policy.path.parent)


def drive(name: str, look: str, episodes: int, setup: Setup) -> list[NodeEpisode]:
    return [run_episode_as_node(*load(name, look), seed, setup) for seed in range(episodes)]


def describe(episodes: list[NodeEpisode], evaluated: list[bool]) -> tuple[str, ...]:
    """A stop is false unless the tool was pressing on something."""
    success = fmean(episode.success for episode in episodes)
    stopped = [episode for episode in episodes if episode.outcome not in ENDS_WITHOUT_A_STOP]
    stops = Counter(episode.outcome for episode in stopped)
    false = [one for one in stopped if one.outcome != "blocked" or one.peak_force_n < 1]
    return (
        f"{success:.0%}",
        f"{100 * (success - fmean(evaluated)):+.1f}",
        ", ".join(f"{count} {cause}" for cause, count in stops.items()) or "none",
        str(len(false)),
        f"{1000 * max(episode.step_back_m for episode in episodes):.2f}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy")
    parser.add_argument("--episodes", type=int, default=40)
    parser.add_argument("--look", default="unseen")
    parser.add_argument("--presets", nargs="+", choices=DRIVERS, default=DRIVERS)
    parser.add_argument("--outputs", nargs="+", choices=COMMAND_TYPES, default=COMMAND_TYPES)
    parser.add_argument("--speed-scales", nargs="+", type=float, default=[0.25, 1.0])
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()

    world = load(args.policy, args.look)
    evaluated = [bool(run_episode(*world, seed).success) for seed in range(args.episodes)]
    print(f"t2rd eval: {fmean(evaluated):.1%} of {args.episodes} episodes", flush=True)
    cases = list(itertools.product(args.presets, args.outputs, args.speed_scales))
    setups = [Setup({"output": o, "speed_scale": s}, **DRIVERS[preset]) for preset, o, s in cases]
    results = Parallel(args.jobs)(
        delayed(drive)(args.policy, args.look, args.episodes, setup) for setup in setups
    )
    rows = [
        (*map(str, case), *describe(episodes, evaluated))
        for case, episodes in zip(cases, results, strict=True)
    ]
    columns = ("success", "points", "stops", "false", "step back mm")
    print_table(("preset", "output", "speed", *columns), rows)
    humble = run_episode_as_node(*world, 0, Setup({"output": "twist"}, servo="humble"))
    print(f"Twists to Humble's Servo end in `{humble.outcome}`: {humble.reason}")
    world[1].close()


if __name__ == "__main__":
    main()
