"""`t2rd preview`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from t2rd.workflows.options import MAX_SEED, CommandOptions, UserPath, option
from t2rd_cli import output
from t2rd_cli.world import notices_of, try_expert
from t2rd_core.errors import InputError
from t2rd_core.files import check_new_file, output_path, replacing_path
from t2rd_core.settings.catalogue import CELL_TASKS, is_own_task
from t2rd_core.settings.resolve import (
    check_files,
    laid_over,
    read_config,
    resolve,
    with_absolute_paths,
)


class Options(CommandOptions):
    task: str | None = option(
        f"The task, which is one of {', '.join(CELL_TASKS)} or FILE.py. The default is reach."
    )
    robot: str | None = option(
        "Your arm's URDF or MJCF file. The default is a Franka Panda.", None, "FILE"
    )
    tool_frame: str | None = option(
        "The link, body or site that carries the tool, such as tool0.", None, "LINK"
    )
    base_frame: str | None = option("The link that positions are measured from.", None, "LINK")
    scene: str | None = option(
        "A scene file with your table, workspace, goal and camera.", None, "FILE"
    )
    image_size_px: str | None = option("The side of the policy's square image.", None, "PIXELS")
    config: UserPath | None = option(
        "A YAML file of training settings. Flags override it.", None, "FILE"
    )
    seed: int = option("The random seed of the first image.", 0, "N", ge=0, le=MAX_SEED)
    out: UserPath | None = option(
        "The PNG or JPG file to write. The default is TASK_preview.png.", None, "FILE"
    )


def run(options: Options) -> output.Result:
    given = read_config(options.config) if options.config else {}
    flags = options.model_dump(exclude={"config", "seed", "out"}, exclude_none=True)
    given = laid_over(given, flags)
    task_file = options.task if is_own_task(options.task or "") else None
    if task_file:
        given["task"] = Path(task_file).name
    settings = resolve(with_absolute_paths(given))
    if not settings.in_cell:
        raise InputError(f"preview is for the arm's tasks, and not for {settings.task}")
    check_files(settings)
    check_new_file(options.out, (".png", ".jpg"))
    path = options.out or output_path(f"{Path(settings.task).stem}_preview.png", (".png",))

    from PIL import Image

    from t2rd_sim.factory import env_id_of, make_env
    from t2rd_sim.preview import contact_sheet, goal_width_px, view_warnings

    keywords: dict[str, Any] = settings.training_env | {"paired": False}
    with make_env(env_id_of(settings.task), task_file=task_file, **keywords) as env:
        with replacing_path(path) as partial:
            Image.fromarray(contact_sheet(env, options.seed)).save(partial)
        cell = env.get_wrapper_attr("cell")
    warnings = view_warnings(cell, settings.image_size_px)
    warnings += filter(None, [try_expert(settings, task_file)])
    notices, width_px = notices_of(cell, settings), goal_width_px(cell, settings.image_size_px)
    for line in (*notices, *warnings):
        output.stdout.print(line)
    width = f" The goal is {width_px:.1f} px wide or more." if width_px else ""
    output.stdout.print(f"Wrote {path}.{width}")
    found = {"goal_width_px": width_px, "notices": notices, "warnings": warnings}
    return output.Result({"picture": str(path)} | found, failed=bool(warnings))
