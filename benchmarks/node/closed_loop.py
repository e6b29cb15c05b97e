"""Success through real ROS 2 processes, over each output, beside `t2rd eval` on the same episodes.

python -m benchmarks.node.closed_loop [--episodes 50] [--look random] [--jobs 3]
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import re
import subprocess
import sysconfig
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from t2rd_cli.output import print_table
from t2rd_core.arms.settings import COMMAND_TYPES
from t2rd_ros.launch_plan import plan_launch

FIRST_DOMAIN = 81


class Episode(NamedTuple):
    succeeded: bool
    faults: list[str]  # the simulated arm carries on after these; a real one would stay stopped


def evaluate(model: str, episodes: int, look: str) -> float:
    t2rd = Path(sysconfig.get_path("scripts"), "t2rd")
    command = [str(t2rd), "eval", model, "--episodes", str(episodes), "--look", look, "--json"]
    return json.loads(subprocess.check_output(command))["success_rate"]


def drive(arguments: dict[str, str], domain: int) -> list[Episode]:
    private = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_DOMAIN_ID": str(domain)}
    env = os.environ | private
    policy_plan, sim_plan = plan_launch(arguments)
    with tempfile.TemporaryFile("w+") as policy_log:
        policy = subprocess.Popen(policy_plan.command(), env=env, stderr=policy_log)
        try:
            sim = subprocess.run(sim_plan.command(), env=env, capture_output=True, text=True)
        finally:
            policy.terminate()
            policy.wait()
        policy_log.seek(0)
        runs = policy_log.read().split("disabled: on request")
    if sim.returncode:
        raise SystemExit(sim.stderr)
    outcomes = re.findall(r"episode \d+ (succeeded|failed)", sim.stderr)
    return [
        Episode(outcome == "succeeded", re.findall(r"running: .*\n.*: waiting: (\w+):", run))
        for outcome, run in zip(outcomes, runs, strict=False)
    ]


def describe(episodes: list[Episode], expected: float) -> tuple[str, ...]:
    success = fmean(episode.succeeded for episode in episodes)
    clean = fmean(episode.succeeded and not episode.faults for episode in episodes)
    faults = Counter(cause for episode in episodes for cause in set(episode.faults))
    stops = ", ".join(f"{count} {cause}" for cause, count in faults.items()) or "none"
    points = f"{100 * (success - expected):+.0f}"
    return f"{expected:.0%}", f"{success:.0%}", points, f"{clean:.0%}", stops


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["reach", "peg"])
    parser.add_argument("--outputs", nargs="+", choices=COMMAND_TYPES, default=COMMAND_TYPES)
    parser.add_argument("--episodes", type=int, default=50)
    parser.add_argument("--look", default="random")
    parser.add_argument("--jobs", type=int, default=3, help="cases that run side by side")
    args = parser.parse_args()

    expected = {model: evaluate(model, args.episodes, args.look) for model in args.models}
    cases = [
        {"model": model, "output": output, "episodes": str(args.episodes), "look": args.look}
        for model, output in itertools.product(args.models, args.outputs)
    ]
    with ThreadPoolExecutor(args.jobs) as pool:
        results = list(pool.map(drive, cases, itertools.count(FIRST_DOMAIN)))
    rows = [
        (case["model"], case["output"], *describe(episodes, expected[case["model"]]))
        for case, episodes in zip(cases, results, strict=True)
    ]
    columns = ("t2rd eval", "over ROS", "points", "with no stop", "episodes stopped")
    print_table(("policy", "output", *columns), rows)


if __name__ == "__main__":
    main()
