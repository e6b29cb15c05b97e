"""Train with the real command, and measure its time, its memory and its success.

    python -m benchmarks.training.cost reach peg --seeds 0 1 2 [--set device=cuda] [--beside DIR]

Runs go one after the other, each with all cores. With --beside, each is followed by the same
command in another checkout, such as `git worktree add DIR COMMIT` makes, and times are compared.
"""

from __future__ import annotations

import argparse
import os
import sys
import time
from contextlib import suppress
from itertools import product
from pathlib import Path

import psutil

from t2rd_cli.output import print_table
from t2rd_core.training.run_folder import RunFolder


def train(flags: list[str], checkout: Path | None = None) -> tuple[float, float]:
    """Wall-clock minutes of the whole command, and its peak memory in GB over all processes."""
    started_s, peak_bytes = time.monotonic(), 0
    command, env = [sys.executable, "-m", "t2rd_cli", "train", *flags], dict(os.environ)
    if checkout:
        env["PYTHONPATH"] = os.pathsep.join([str(checkout), str(checkout / "sim")])
    process = psutil.Popen(command, stdout=sys.stderr, cwd=checkout, env=env)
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
    parser.add_argument("--beside", type=lambda text: Path(text).absolute(), metavar="DIR")
    args = parser.parse_args()
    checkouts = {"": None} | ({"-beside": args.beside} if args.beside else {})
    rows = []
    for task, seed in product(args.tasks, args.seeds):
        own_minutes = 0.0
        for suffix, checkout in checkouts.items():
            folder = RunFolder(args.out.absolute() / f"{task}-{seed}{suffix}")
            flags = ["--task", task, "--seed", seed, "--out", str(folder.path)]
            minutes, peak_gb = train(flags + [f"--{item}" for item in args.set], checkout)
            own_minutes = own_minutes or minutes
            look, score = next(iter(folder.read_scores().exported.items()))
            figures = (f"{minutes:.1f}", f"{own_minutes / minutes:.2f}", f"{peak_gb:.2f}")
            rows.append((folder.path.name, *figures, f"{look}: {score}"))
    print_table(("run", "minutes", "ours / its", "peak GB", ""), rows)


if __name__ == "__main__":
    main()
