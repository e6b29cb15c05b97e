"""Train with the real command, and measure its time, its memory and its success.

    python benchmarks/training.py reach peg --seeds 0 1 2 [--set device=cuda]

Runs go one after the other, each with all cores.
"""

from __future__ import annotations

import argparse
import sys
import time
from contextlib import suppress
from itertools import product
from pathlib import Path

import psutil

from t2rd_cli.output import print_table
from t2rd_core.learning.run_folder import RunFolder


def train(flags: list[str]) -> tuple[float, float]:
    """Wall-clock minutes of the whole command, and its peak memory in GB over all processes."""
    started_s, peak_bytes = time.monotonic(), 0
    process = psutil.Popen([sys.executable, "-m", "t2rd_cli", "train", *flags], stdout=sys.stderr)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = (process, *process.children(recursive=True))
            peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in family))
        time.sleep(0.5)
    if process.returncode:
        sys.exit(process.returncode)
    return (time.monotonic() - started_s) / 60, peak_bytes / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="+")
    parser.add_argument("--seeds", nargs="+", default=["0"])
    parser.add_argument("--set", nargs="+", default=[], metavar="FLAG=VALUE")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark"))
    args = parser.parse_args()
    rows = []
    for task, seed in product(args.tasks, args.seeds):
        folder = RunFolder(args.out / f"{task}-{seed}")
        flags = ["--task", task, "--seed", seed, "--out", str(folder.path)]
        minutes, peak_gb = train(flags + [f"--{item}" for item in args.set])
        look, score = next(iter(folder.read_scores().exported.items()))
        rows.append((task, seed, f"{minutes:.1f}", f"{peak_gb:.2f}", f"{look}: {score}"))
    print_table(("task", "seed", "minutes", "peak GB", ""), rows)


if __name__ == "__main__":
    main()
