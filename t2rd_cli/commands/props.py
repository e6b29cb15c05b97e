"""`t2rd props`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from t2rd.workflows.options import CommandOptions, UserPath, one_of, option
from t2rd_cli import output
from t2rd_core.errors import InputError
from t2rd_core.files import check_new_file, write_whole
from t2rd_core.settings.catalogue import CELL_TASKS
from t2rd_core.settings.scene import load_scene


class Options(CommandOptions):
    task: Annotated[str, one_of(*CELL_TASKS)] | None = option(
        "Write only this task's objects. The default is all four tasks.", None, "|".join(CELL_TASKS)
    )
    scene: UserPath | None = option("Your own sizes, colours and meshes, as YAML.", None, "FILE")
    out: UserPath = option("The folder to write into.", Path("props"), "DIR")


def run(options: Options) -> output.Result:
    scene = load_scene(options.scene or {})

    from t2rd_sim.printing import props_of

    props = []
    for task in [options.task] if options.task else CELL_TASKS:
        try:
            props += [(task, prop) for prop in props_of(task, scene)]
        except InputError as error:
            hint = "" if options.task else ". If you do not need that task, choose one with --task"
            raise InputError(f"{task}: {error}{hint}") from None
    for _, prop in props:
        check_new_file(options.out / prop.file_name)
    written, rows = [], []
    for task, prop in props:
        write_whole(path := options.out / prop.file_name, prop.content)
        written.append(
            {"task": task, "file": str(path), "size_mm": prop.size_mm, "colour": prop.colour}
        )
        rows.append((task, str(path), " x ".join(f"{x:g}" for x in prop.size_mm if x), prop.colour))
    output.print_table(("task", "file", "size in mm", "colour"), rows)
    warnings = [prop.warning for _, prop in props if prop.warning]
    for warning in warnings:
        output.warn(warning)
    return output.Result({"props": written, "warnings": warnings})
