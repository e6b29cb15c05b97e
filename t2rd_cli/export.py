"""`t2rd export`."""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path

from t2rd_cli import output
from t2rd_cli.scoring import check_new_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, help="a folder that t2rd-train wrote")
    parser.add_argument("--out", type=Path, metavar="FILE", help="(RUN/policy.onnx)")
    output.add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    from t2rd_core.learning.run import export_run
    from t2rd_core.learning.run_folder import RunFolder
    from t2rd_sim import ENV_IDS
    from t2rd_sim.factory import make_env

    folder = RunFolder(args.run)
    env_id = ENV_IDS[folder.read_settings().task]
    path = args.out or folder.policy
    check_new_file(path)
    export_run(folder, partial(make_env, env_id), path)
    if args.json:
        output.print_json({"policy": str(path)})
    else:
        output.stdout.print(f"Wrote {path}")
    return 0
