"""`t2rd preview`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from t2rd_cli import output
from t2rd_cli.scoring import at_least, check_new_file
from t2rd_core.errors import InputError
from t2rd_core.files import output_path, replacing_path
from t2rd_core.settings.catalogue import CELL_TASKS, is_own_task
from t2rd_core.settings.resolve import (
    check_files,
    laid_over,
    read_config,
    resolve,
    with_absolute_paths,
)
from t2rd_core.settings.schema import Settings

_SETTINGS = ("robot", "tool_frame", "base_frame", "scene", "image_size_px")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--task", help=f"{', '.join(CELL_TASKS)} or your own FILE.py (reach)")
    for name in _SETTINGS:
        description = Settings.model_fields[name].description
        parser.add_argument(f"--{name.replace('_', '-')}", metavar="X", help=description)
    parser.add_argument("--config", type=Path, metavar="FILE", help="as for t2rd-train")
    parser.add_argument("--seed", type=at_least(0), default=0, help="of the first picture")
    parser.add_argument("--out", type=Path, metavar="FILE", help="(TASK_preview.png)")
    output.add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    given = read_config(args.config) if args.config else {}
    flags = {name: value for name in ("task", *_SETTINGS) if (value := vars(args)[name])}
    given = laid_over(given, flags)
    task_file = args.task if is_own_task(args.task or "") else None
    if task_file:
        given["task"] = Path(task_file).name
    settings = resolve(with_absolute_paths(given))
    if not settings.in_cell:
        raise InputError(f"preview is for the arm's tasks, and not for {settings.task}")
    check_files(settings)
    check_new_file(args.out, (".png", ".jpg"))
    path = args.out or output_path(f"{Path(settings.task).stem}_preview.png", (".png",))

    from PIL import Image

    from t2rd_sim.factory import env_id_of, make_env
    from t2rd_sim.preview import contact_sheet, goal_width_px, view_warnings

    keywords: dict[str, Any] = settings.training_env | {"paired": False}
    with make_env(env_id_of(settings.task), task_file=task_file, **keywords) as env:
        with replacing_path(path) as partial:
            Image.fromarray(contact_sheet(env, args.seed)).save(partial)
        cell = env.get_wrapper_attr("cell")
    warnings = view_warnings(cell, settings.image_size_px)
    width_px = goal_width_px(cell, settings.image_size_px)
    if args.json:
        found = {"goal_width_px": width_px, "notices": cell.notices, "warnings": warnings}
        output.print_json({"picture": str(path)} | found)
    else:
        for line in (*cell.notices, *warnings):
            output.stdout.print(line)
        output.stdout.print(f"Wrote {path}. The goal is {width_px:.1f} px wide or more.")
    return 1 if warnings else 0
