"""Play each mishap of `benchmarks.mishaps.cases`, and count false arrivals and hard contacts.

python -m benchmarks.mishaps.play [PART_OF_A_NAME ...] [--episodes 2] [--output trajectory]
"""

from __future__ import annotations

import argparse
import itertools
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.mishaps.cases import MISHAPS, stage
from benchmarks.mishaps.report import SPEED_SCALES, Played, summary
from t2rd_core.cores import usable_cores


def play(name: str, has_sensor: bool, episodes: int, output: str) -> list[Played]:
    setup = {"has_sensor": has_sensor, "output": output}
    runs = itertools.product(SPEED_SCALES, range(episodes))
    ended = (stage(name, seed, speed_scale=scale, **setup).play() for scale, seed in runs)
    return [Played(*(getattr(episode, key) for key in Played._fields)) for episode in ended]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[""])
    parser.add_argument("--episodes", type=int, default=2, help="at each speed, for each arm")
    parser.add_argument("--output", default="trajectory")
    args = parser.parse_args()
    names = [name for name in MISHAPS if any(part in name for part in args.names)]
    cases = list(itertools.product(names, (False, True)))
    every: dict[bool, list[Played]] = {False: [], True: []}
    with ProcessPoolExecutor(usable_cores(), get_context("spawn")) as pool:
        jobs = [pool.submit(play, *case, args.episodes, args.output) for case in cases]
        for (name, has_sensor), job in zip(cases, jobs, strict=True):
            every[has_sensor] += job.result()
            print(f"{name}{', sensor' * has_sensor}: {summary(job.result())}", flush=True)
    print(f"\nWith no sensor: {summary(every[False])}\nWith a sensor:  {summary(every[True])}")


if __name__ == "__main__":
    main()
