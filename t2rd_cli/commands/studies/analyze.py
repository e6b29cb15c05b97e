"""`t2rd analyze`."""

from __future__ import annotations

from t2rd.workflows.options import OwnCode, UserPath, option
from t2rd_cli import output
from t2rd_cli.world import simulator_for
from t2rd_core.errors import InputError
from t2rd_core.files import FIGURE_MARK, output_path, replacing_path
from t2rd_core.settings.catalogue import looks_of
from t2rd_core.training.run_folder import RunFolder

_IMAGES = ("states", "spread", "reconstruction", "attention")


class Options(OwnCode):
    positional = ("run",)
    run: UserPath = option("A run folder, as t2rd-train writes it.", ...)
    out: UserPath | None = option(
        "The folder for the figures. The default is RUN/analysis.", None, "DIR"
    )
    look: str | None = option(
        "The look from which new backgrounds come. The default is unseen, or video_hard for a "
        "benchmark task."
    )
    backgrounds: int = option("The number of backgrounds for each state.", 40, "N", ge=2, le=1000)
    decoder_steps: int = option(
        "The number of steps in which the image decoder is fitted.", 1000, "N", ge=10, le=10**6
    )


def run(options: Options) -> output.Result:
    options.load_method()
    folder = RunFolder(options.run)
    settings = folder.read_settings()
    if settings.gym_id:
        raise InputError("analyze compares a state in several looks, and a gym:ID task has one")
    look = options.look or ("unseen" if settings.in_cell else "video_hard")
    looks_of(settings.task).check(look)
    out = options.out or folder.path / "analysis"
    paths = {name: output_path(out / f"{name}.png", (), mark=FIGURE_MARK) for name in _IMAGES}
    saved = folder.load_existing()
    if saved["sizes"]["other_cameras"]:
        raise InputError("analyze is for a policy that reads one camera, and this one reads more")

    import torch

    from t2rd_core.studies.analysis import Analysis

    torch.set_num_threads(1)  # most of the work is on single images
    out.mkdir(parents=True, exist_ok=True)
    found = {}
    own = settings.policy_env | settings.look_env(settings.look)
    simulator = simulator_for(settings, (), options.task, folder.path, options.method)
    with simulator.make_env(**own) as env:
        analysis = Analysis(settings, saved, env, look, options.backgrounds, options.decoder_steps)
        for name, figure, values in analysis.drawings():
            with replacing_path(path := paths[name]) as partial:
                figure.savefig(partial, dpi=110)
            found[name] = {"picture": str(path), **values}
            output.stdout.print(f"Wrote {path}")
    return output.Result(found | {"look": look, "stand_in": settings.uses_stand_in(look)})
