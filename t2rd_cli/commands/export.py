"""`t2rd export`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from t2rd.workflows.options import Imports, OwnCode, UserPath, option
from t2rd_cli import output
from t2rd_cli.world import notices_of, simulator_for
from t2rd_core.errors import InputError
from t2rd_core.files import check_new_file
from t2rd_core.settings.catalogue import PICK_ANY

_OF_CELL = {"robot", "tool_frame", "base_frame", "scene"}


class Options(OwnCode, Imports):
    positional = ("run",)
    run: UserPath = option(
        "A run folder, as t2rd-train writes it, or pick-any, which needs no training.", ...
    )
    out: UserPath | None = option(
        "The policy file to write, which must not exist yet. The default is RUN/policy.onnx, or "
        "pick-any.onnx.",
        None,
        "FILE",
    )
    robot: str | None = option("For pick-any: the arm, as in t2rd-train.", None, "NAME|FILE")
    tool_frame: str | None = option("For pick-any: the link that carries the tool.", None, "LINK")
    base_frame: str | None = option("For pick-any: the arm's base link.", None, "LINK")
    scene: str | None = option("For pick-any: a scene file or a calibration.", None, "FILE")
    outliner: UserPath | None = option(
        "For pick-any: weights from `t2rd pretrain --network outliner`.", None, "FILE"
    )


def run(options: Options) -> output.Result:
    given = options.model_dump(include={*_OF_CELL, "outliner"}, exclude_none=True)
    if str(options.run) == PICK_ANY and not options.run.is_dir():
        path = _export_pick_any(options, {key: given[key] for key in given.keys() & _OF_CELL})
    elif given:
        raise InputError(f"--{min(given).replace('_', '-')} is for pick-any; a run has its own")
    else:
        path = _export_run(options)
    output.stdout.print(f"Wrote {path}")
    return output.Result({"policy": str(path)})


def _export_run(options: Options) -> Path:
    from t2rd_core.training.run import export_run
    from t2rd_core.training.run_folder import RunFolder

    options.load_method()
    folder = RunFolder(options.run)
    settings = folder.read_settings()
    simulator = simulator_for(settings, options.imports, options.task, folder.path, options.method)
    path = options.out or folder.policy
    check_new_file(path)
    export_run(folder, simulator.make_env, path)
    return path


def _export_pick_any(options: Options, of_cell: dict[str, Any]) -> Path:
    """Its cell is that of a run of pick, so it takes the same arms, scenes and defaults."""
    from t2rd_core.settings.resolve import resolve
    from t2rd_core.training.pick_any import export_pick_any
    from t2rd_sim.factory import env_id_of, make_env

    check_new_file(path := options.out or Path(f"{PICK_ANY}.onnx"))
    settings = resolve({"task": "pick", **of_cell})
    with make_env(env_id_of(PICK_ANY), look="plain", **settings.policy_env) as env:
        for line in notices_of(env.get_wrapper_attr("cell"), settings):
            output.stderr.print(line)
        export_pick_any(env, settings.policy_env, options.outliner, path)
    return path
