"""`t2rd analyze`."""

from __future__ import annotations

import argparse
from pathlib import Path

from t2rd_cli import output
from t2rd_cli.scoring import at_least
from t2rd_cli.world import add_method_flag, add_task_flag, load_own_method, simulator_for
from t2rd_core.errors import InputError
from t2rd_core.files import output_path
from t2rd_core.settings.catalogue import looks_of
from t2rd_core.studies.figures import PNG_MARK, save_figure
from t2rd_core.training.run_folder import RunFolder

_PICTURES = ("states", "spread", "reconstruction", "attention")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, help="a folder that t2rd-train wrote")
    parser.add_argument("--out", type=Path, metavar="DIR", help="(RUN/analysis)")
    parser.add_argument("--look", help="of the new backgrounds (unseen, or video_hard)")
    parser.add_argument(
        "--backgrounds", type=at_least(2, 1000), default=40, help="for each state (40)"
    )
    parser.add_argument("--decoder-steps", type=at_least(10, 10**6), default=1000, help="(1000)")
    add_task_flag(parser)
    add_method_flag(parser)
    output.add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    load_own_method(args)
    folder = RunFolder(args.run)
    settings = folder.read_settings()
    if settings.gym_id:
        raise InputError("analyze compares a state in several looks, and a gym:ID task has one")
    look = args.look or ("unseen" if settings.in_cell else "video_hard")
    looks_of(settings.task).check(look)
    out = args.out or folder.path / "analysis"
    paths = {name: output_path(out / f"{name}.png", (), mark=PNG_MARK) for name in _PICTURES}
    saved = folder.load_existing()
    if saved["sizes"].get("has_wrist_camera"):
        raise InputError("analyze is for a policy that reads one camera, and this one reads two")

    import torch

    from t2rd_core.studies.analysis import Analysis

    torch.set_num_threads(1)  # most of the work is on single pictures
    out.mkdir(parents=True, exist_ok=True)
    found = {}
    own = settings.policy_env | settings.look_env(settings.look)
    simulator = simulator_for(settings, (), args.task_file, folder.path, args.method_file)
    with simulator.make_env(**own) as env:
        analysis = Analysis(settings, saved, env, look, args.backgrounds, args.decoder_steps)
        for name, figure, values in analysis.drawings():
            save_figure(figure, path := paths[name], dpi=110)
            found[name] = {"picture": str(path), **values}
            (output.stderr if args.json else output.stdout).print(f"Wrote {path}")
    if args.json:
        output.print_json(found | {"look": look, "stand_in": settings.uses_stand_in(look)})
    return 0
