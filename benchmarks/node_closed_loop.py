"""Success through real ROS 2 processes, over each output, beside `t2rd eval` on the same episodes.

python benchmarks/node_closed_loop.py [--episodes 50] [--look random] [--jobs 3]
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

from t2rd_cli.output import print_table
from t2rd_core.runtime.arm import COMMAND_TYPES
from t2rd_ros.launch_plan import plan_launch

FIRST_DOMAIN = 81


def evaluate(model: str, episodes: int, look: str) -> float:
    t2rd = Path(sysconfig.get_path("scripts"), "t2rd")
    command = [str(t2rd), "eval", model, "--episodes", str(episodes), "--look", look, "--json"]
    return json.loads(subprocess.check_output(command))["success_rate"]


def drive(arguments: dict[str, str], domain: int) -> tuple[float, Counter[str]]:
    """The share of episodes that succeeded, and how often each fault stopped the arm."""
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
        faults = Counter(re.findall(r"running: .*\n.*: waiting: (\w+):", policy_log.read()))
    score = re.search(r"(\d+)/(\d+) episodes succeeded", sim.stderr)
    if score is None:
        raise SystemExit(sim.stderr)
    return int(score[1]) / int(score[2]), faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["reach", "peg"])
    parser.add_argument("--episodes", type=int, default=50)
    parser.add_argument("--look", default="random")
    parser.add_argument("--jobs", type=int, default=3, help="cases that run side by side")
    args = parser.parse_args()

    expected = {model: evaluate(model, args.episodes, args.look) for model in args.models}
    cases = [
        {"model": model, "output": output, "episodes": str(args.episodes), "look": args.look}
        for model, output in itertools.product(args.models, COMMAND_TYPES)
    ]
    with ThreadPoolExecutor(args.jobs) as pool:
        results = list(pool.map(drive, cases, itertools.count(FIRST_DOMAIN)))
    rows = [
        (
            case["model"],
            case["output"],
            f"{success:.0%}",
            f"{expected[case['model']]:.0%}",
            f"{100 * (success - expected[case['model']]):+.0f}",
            ", ".join(f"{count} {cause}" for cause, count in faults.items()) or "none",
        )
        for case, (success, faults) in zip(cases, results, strict=True)
    ]
    print_table(("policy", "output", "over ROS", "t2rd eval", "points", "stops"), rows)


if __name__ == "__main__":
    main()
