"""Train with the real command, and measure time, memory and success.

    python benchmarks/training.py reach peg --seeds 0 1 2
    python benchmarks/training.py control-sac control-sac-plain
    python benchmarks/training.py ablations

Each result is appended to results.csv in --out. Variants that are already there are skipped.
"""

from __future__ import annotations

import argparse
import csv
import json
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import yaml

from t2rd_cli.output import print_table
from t2rd_core.config import resolve
from t2rd_core.variation import Variation

T2RD = [sys.executable, "-m", "t2rd_cli"]
PAPER = resolve({"preset": "paper"}).model_dump()


def as_in_paper(*names: str) -> dict[str, Any]:
    return {name: PAPER[name] for name in names}


PLAIN = as_in_paper("look", "paired", *Variation.model_fields)
ON_PICTURES = {"stored_features": False, "batch_size": 32}
NO_KEYPOINTS = ON_PICTURES | {"encoder": "small", "keypoint_weight": 0}
NO_LABELS = NO_KEYPOINTS | as_in_paper("critic_input", "offset_weight")
SAC = {"method": "sac"}
# Without labels the pictures are small and the horizon short, or nothing is learned in minutes.
PROTOCOL = PLAIN | NO_LABELS | {
    "image_size_px": 32, "shift_px": 1, "discount": 0.8, "batch_size": 64,
    "updates_per_step": 0.5, "auxiliary_every": 2,
}  # fmt: skip

ABLATIONS: dict[str, dict[str, Any]] = {
    "fast": {},
    "no-t2rd-losses": SAC,
    "paper-views": as_in_paper("look", "paired"),
    "no-variation": as_in_paper(*Variation.model_fields),
    "critics-on-mu": as_in_paper("critic_input"),
    "critics-on-mu-no-delay": as_in_paper("critic_input", "delay_s", "lag_s"),
    "no-offset": as_in_paper("offset_weight"),
    "no-stored-features": ON_PICTURES,
    "no-keypoints": NO_KEYPOINTS,
    "no-labels": NO_LABELS,
    "paper-t2rd": as_in_paper(
        "predictor", "reconstruction_weight", "ema_rate"
    ),
    "paper-sac": as_in_paper(
        "discount", "initial_temperature", "temperature_learning_rate", "critic_target_rate",
        "layer_norm", "actor_every", "batch_size", "warmup_steps", "replay_newest_share",
        "final_learning_rate_share",
    ),
    "protocol-t2rd": PROTOCOL,
    "protocol-sac": PROTOCOL | SAC,
}  # fmt: skip
SHORT = {"steps": 6000, "validation_episodes": 0, "test_episodes": 100}
VARIANTS = {
    "reach": {},
    "peg": {"task": "peg"},
    "control-sac": SAC,
    "control-sac-plain": SAC | as_in_paper("look", "paired"),
    **{name: SHORT | changes for name, changes in ABLATIONS.items()},
}


def train(settings: dict[str, Any], folder: Path) -> tuple[float, float]:
    """Wall-clock minutes of the whole command, and its peak memory in GB over all processes."""
    config = folder.with_suffix(".yaml")
    config.write_text(yaml.safe_dump(settings))
    started_s, peak_bytes = time.monotonic(), 0
    command = [*T2RD, "train", "--config", str(config), "--out", str(folder)]
    process = psutil.Popen(command, stdout=sys.stderr)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = (process, *process.children(recursive=True))
            peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in family))
        time.sleep(0.5)
    if process.returncode:
        sys.exit(f"training in {folder} failed")
    return (time.monotonic() - started_s) / 60, peak_bytes / 1e9


def measure(variant: str, seed: int, out: Path) -> dict[str, Any]:
    folder = out / f"{variant}-{seed}"
    minutes, peak_gb = train(VARIANTS[variant] | {"seed": seed}, folder)
    last = json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])
    return {
        "variant": variant,
        "seed": seed,
        "minutes": round(minutes, 1),
        "peak_gb": round(peak_gb, 2),
        "unseen_success": last["test/success"],
        "unseen_return": round(last["test/return"], 1),
    }


def read_rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("variants", nargs="+", choices=[*VARIANTS, "ablations"], metavar="VARIANT")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark"))
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    results = args.out / "results.csv"
    for variant in ABLATIONS if "ablations" in args.variants else args.variants:
        for seed in args.seeds:
            if any((r["variant"], r["seed"]) == (variant, str(seed)) for r in read_rows(results)):
                continue
            row = measure(variant, seed, args.out)
            with results.open("a", newline="") as file:
                writer = csv.DictWriter(file, row)
                if not file.tell():
                    writer.writeheader()
                writer.writerow(row)
    rows = read_rows(results)
    print_table(list(rows[0]), (list(row.values()) for row in rows))


if __name__ == "__main__":
    main()
