"""`t2rd sweep`."""

from __future__ import annotations

import signal
from collections import Counter
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from t2rd.workflows.options import Imports, UserPath, option
from t2rd_cli import output
from t2rd_core.errors import Interrupted
from t2rd_core.files import like_settings
from t2rd_core.processes import handling
from t2rd_core.settings.method_registry import load_method
from t2rd_core.studies.sweep import check_runs, sweep
from t2rd_core.studies.sweep_file import (
    find_sweep,
    plan,
    shipped_sweeps,
    warnings_about,
    with_own_code,
)


class Options(Imports):
    positional = ("file",)
    file: str = option(f"A sweep file, or a shipped sweep: {', '.join(shipped_sweeps())}.", ...)
    out: UserPath | None = option(
        "The sweep's folder, in which each run is TASK/ROW/seed-N. The default is runs/FILE.",
        None,
        "DIR",
    )
    set: list[str] = option(
        "Override the file's settings for every run, as in steps=1e5 or videos=DIR. It also takes "
        "tasks=A,B and seeds=0,1.",
        [],
        "SETTING=VALUE",
        nargs="+",
    )
    only: list[str] = option("Run only these methods or variants.", [], "NAME", nargs="+")
    jobs: int | None = option(
        "The number of runs at a time. By default each run gets one core, or as many as its cores "
        "setting.",
        None,
        "N",
        ge=1,
    )
    ray: str | None = option("Run on this Ray cluster instead of this machine.", None, "ADDRESS")
    gpus: float = option("The share of a GPU that Ray gives each run.", 0, "SHARE", ge=0, le=1024)
    dry_run: bool = option("Check the settings and list the runs, but train nothing.", False)
    task: list[str] = option(
        "The file of your own task, which the sweep knows by its file name.", [], "FILE.py"
    )
    method: list[str] = option(
        "The file of your own method, which the sweep knows by its file name.", [], "FILE.py"
    )


def run(options: Options) -> output.Result:
    path = find_sweep(options.file)
    out = options.out or Path("runs") / path.stem
    for file in options.method:
        load_method(file)
    for file in options.task:
        from t2rd_sim.tasks import load_task  # loads MuJoCo

        load_task(file)
    overrides = like_settings(dict(x.partition("=")[::2] for x in options.set), "--set")
    runs = plan(path, overrides, options.only)
    runs = with_own_code(runs, {"task": options.task, "method": options.method})
    check_runs(runs, out, path)
    for warning in warnings_about(runs):
        output.warn(warning)
    if options.dry_run:
        names = [planned.name for planned in runs]
        output.stdout.print("\n".join(names), f"\n{len(names)} runs in {out}")
        return output.Result({"out": str(out), "runs": names})

    output.stderr.print(f"{len(runs)} runs in {out}; each has a log beside its folder.")
    command = ("t2rd_cli", "train", *(f"--import={module}" for module in options.imports))
    progress = sweep(runs, out, command, options.jobs, options.ray, options.gpus)
    outcomes = []
    try:
        with handling(signal.default_int_handler, signal.SIGHUP), closing(progress):
            for outcome in progress:
                outcomes.append(outcome)
                line = f"{len(outcomes)}/{len(runs)} {outcome.name} {outcome.state}"
                output.stderr.print(f"{line}: {outcome.detail}" if outcome.detail else line)
    except KeyboardInterrupt:
        raise Interrupted("stopped; the same command carries on from the checkpoints") from None
    counts = Counter(outcome.state for outcome in outcomes)
    summary = ", ".join(f"{count} {state}" for state, count in counts.items())
    output.stdout.print(f"{summary}. Next: t2rd report {out}")
    report = {"out": str(out), "runs": [asdict(outcome) for outcome in outcomes]}
    return output.Result(report, failed="failed" in counts)
