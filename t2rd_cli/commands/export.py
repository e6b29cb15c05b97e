"""`t2rd export`."""

from __future__ import annotations

from t2rd.workflows.options import Imports, OwnCode, UserPath, option
from t2rd_cli import output
from t2rd_cli.world import simulator_for
from t2rd_core.files import check_new_file


class Options(OwnCode, Imports):
    positional = ("run",)
    run: UserPath = option("A run folder, as t2rd-train writes it.", ...)
    out: UserPath | None = option(
        "The policy file to write, which must not exist yet. The default is RUN/policy.onnx.",
        None,
        "FILE",
    )


def run(options: Options) -> output.Result:
    from t2rd_core.training.run import export_run
    from t2rd_core.training.run_folder import RunFolder

    options.load_method()
    folder = RunFolder(options.run)
    settings = folder.read_settings()
    simulator = simulator_for(settings, options.imports, options.task, folder.path, options.method)
    path = options.out or folder.policy
    check_new_file(path)
    export_run(folder, simulator.make_env, path)
    output.stdout.print(f"Wrote {path}")
    return output.Result({"policy": str(path)})
