"""`t2rd sweep`."""

from __future__ import annotations

import argparse
import signal
from collections import Counter
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from t2rd_cli import output
from t2rd_cli.scoring import at_least
from t2rd_cli.world import add_import_flag
from t2rd_core.cores import usable_cores
from t2rd_core.errors import InputError, Interrupted
from t2rd_core.files import like_settings
from t2rd_core.processes import handling
from t2rd_core.settings.method_registry import load_method
from t2rd_core.settings.resolve import check_files, check_warm_up
from t2rd_core.settings.schema import PATHS
from t2rd_core.studies.sweep import Runner, run_here, run_on_ray, sweep
from t2rd_core.studies.sweep_file import (
    PlannedRun,
    find_sweep,
    plan,
    shipped_sweeps,
    warnings_about,
    with_own_code,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help=f"a YAML file, or any of {', '.join(shipped_sweeps())}")
    parser.add_argument("--out", type=Path, metavar="DIR", help="(runs/FILE)")
    parser.add_argument(
        "--set",
        action="extend",
        nargs="+",
        default=[],
        metavar="SETTING=VALUE",
        help="for every run, such as steps=1e5 or videos=DIR; also tasks=A,B and seeds=0,1",
    )
    parser.add_argument("--only", nargs="+", metavar="NAME", help="just these methods or variants")
    parser.add_argument(
        "--jobs", type=at_least(1), metavar="N", help="runs at a time here (one for each core)"
    )
    parser.add_argument("--ray", metavar="ADDRESS", help="run on this Ray cluster instead")
    parser.add_argument(
        "--gpus", type=float, default=0.0, metavar="SHARE", help="that Ray sets aside for a run (0)"
    )
    parser.add_argument("--dry-run", action="store_true", help="check and list the runs")
    for kind in ("task", "method"):
        text = f"where a {kind} of your own is, which the sweep names; may be repeated"
        parser.add_argument(f"--{kind}", action="append", default=[], metavar="FILE.py", help=text)
    add_import_flag(parser)
    output.add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    path = find_sweep(args.file)
    out = args.out or Path("runs") / path.stem
    if not 0 <= args.gpus <= 1024:
        raise InputError(f"--gpus is {args.gpus:g}; give the share of a GPU for a run, such as 0.5")
    for file in args.method:
        load_method(file)
    for file in args.task:
        from t2rd_sim.tasks import load_task  # loads MuJoCo

        load_task(file)
    overrides = like_settings(dict(x.partition("=")[::2] for x in args.set), "--set")
    runs = _chosen(plan(path, overrides), args)
    runs = with_own_code(runs, {"task": args.task, "method": args.method})
    by_files = {str(r.settings.model_dump(include={"method", *PATHS})): r.settings for r in runs}
    for settings in by_files.values():
        check_files(settings)
    for planned in runs:
        if not (out / planned.name).exists():
            check_warm_up(planned.settings, f"{path}, {planned.settings.label}")
    for warning in warnings_about(runs):
        output.warn(warning)
    if args.dry_run:
        names = [planned.name for planned in runs]
        if args.json:
            output.print_json({"out": str(out), "runs": names})
        else:
            output.stdout.print("\n".join(names), f"\n{len(names)} runs in {out}")
        return 0

    cores = max(planned.settings.cores for planned in runs)
    runner: Runner
    if args.ray:
        cores = cores or 1
        runner = partial(run_on_ray, address=args.ray, cores=cores, gpus=args.gpus)
    else:
        at_once = min(len(runs), args.jobs or max(1, usable_cores() // (cores or 1)))
        cores = cores or max(1, usable_cores() // at_once)
        runner = partial(run_here, at_once=at_once)
    runs = [replace(r, settings=r.settings.model_copy(update={"cores": cores})) for r in runs]

    output.stderr.print(f"{len(runs)} runs in {out}; each has a log beside its folder.")
    command = ("t2rd_cli", "train", *(f"--import={module}" for module in args.imports))
    outcomes = []
    try:
        with (
            handling(signal.default_int_handler, signal.SIGHUP),
            closing(sweep(runs, out, command, runner)) as progress,
        ):
            for outcome in progress:
                outcomes.append(outcome)
                line = f"{len(outcomes)}/{len(runs)} {outcome.name} {outcome.state}"
                output.stderr.print(f"{line}: {outcome.detail}" if outcome.detail else line)
    except KeyboardInterrupt:
        raise Interrupted("stopped; the same command carries on from the checkpoints") from None
    counts = Counter(outcome.state for outcome in outcomes)
    if args.json:
        output.print_json({"out": str(out), "runs": [asdict(outcome) for outcome in outcomes]})
    else:
        summary = ", ".join(f"{count} {state}" for state, count in counts.items())
        output.stdout.print(f"{summary}. Next: t2rd report {out}")
    return int(counts["failed"] > 0)


def _chosen(runs: list[PlannedRun], args: argparse.Namespace) -> list[PlannedRun]:
    names = list(dict.fromkeys(planned.variant for planned in runs))
    if unknown := [name for name in args.only or () if name not in names]:
        raise InputError(f"{args.file} has no {unknown[0]!r}, only {', '.join(names)}")
    return [planned for planned in runs if planned.variant in (args.only or names)]
