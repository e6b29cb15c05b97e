"""`t2rd pretrain`."""

from __future__ import annotations

import argparse
import time
from functools import partial
from pathlib import Path

from t2rd_cli import output
from t2rd_cli.scoring import at_least, check_new_file
from t2rd_core.cores import usable_cores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, size = parser.add_argument, at_least(1, 10**7)
    add(
        "--out",
        type=Path,
        metavar="FILE",
        default=Path("encoder.safetensors"),
        help="(%(default)s)",
    )
    for flag, default, meaning in (
        ("--pictures", 49_000, "the most to render; each takes 23 kB, twice over for a moment"),
        ("--render-s", 3600, "the most time to spend on rendering them"),
        ("--train-s", 3000, "the time to spend on learning from them"),
        ("--faces", 12_000, "of each arm"),
    ):
        add(flag, type=size, default=default, metavar="N", help=f"{meaning} ({default})")
    add("--device", choices=("auto", "cpu", "cuda"), default="auto")
    output.add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    check_new_file(args.out, (".safetensors",))
    from t2rd_core.learning import hardware
    from t2rd_core.training import pretraining
    from t2rd_sim.datasets.pretraining import MIRRORED, draw_pictures

    device, say, started_s = (
        hardware.pick_device(args.device),
        output.stderr.print,
        time.monotonic(),
    )
    draw = partial(draw_pictures, faces=args.faces)
    columns = pretraining.collect(draw, args.pictures, args.render_s, usable_cores(), say)
    hardware.keep_freed_memory()
    detector, passes = pretraining.fit(columns, MIRRORED, args.train_s, device, say)
    pretraining.write_weights(detector, args.out)
    pictures, elapsed_s = len(columns[0]), round(time.monotonic() - started_s)
    if args.json:
        cost = {"pictures": pictures, "passes": passes, "elapsed_s": elapsed_s}
        output.print_json({"encoder": str(args.out)} | cost)
    else:
        output.stdout.print(
            f"Wrote {args.out} after {elapsed_s} s, from {pictures} pictures, each seen "
            f"{passes / pictures:.1f} times. Train with it by `t2rd-train --pretrained {args.out}`."
        )
    return 0
