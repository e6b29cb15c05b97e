"""`t2rd export`."""

from __future__ import annotations

import argparse
from pathlib import Path

from t2rd_cli import output
from t2rd_cli.scoring import check_new_file
from t2rd_cli.world import (
    add_import_flag,
    add_method_flag,
    add_task_flag,
    load_own_method,
    simulator_for,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, help="a folder that t2rd-train wrote")
    parser.add_argument("--out", type=Path, metavar="FILE", help="(RUN/policy.onnx)")
    add_task_flag(parser)
    add_method_flag(parser)
    add_import_flag(parser)
    output.add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    from t2rd_core.training.run import export_run
    from t2rd_core.training.run_folder import RunFolder

    load_own_method(args)
    folder = RunFolder(args.run)
    settings = folder.read_settings()
    simulator = simulator_for(settings, args.imports, args.task_file, folder.path, args.method_file)
    path = args.out or folder.policy
    check_new_file(path)
    export_run(folder, simulator.make_env, path)
    if args.json:
        output.print_json({"policy": str(path)})
    else:
        output.stdout.print(f"Wrote {path}")
    return 0
