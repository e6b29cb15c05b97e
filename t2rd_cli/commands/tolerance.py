"""`t2rd tolerance`."""

from __future__ import annotations

import argparse
from dataclasses import asdict, replace
from pathlib import Path

from t2rd_cli import output
from t2rd_cli.scoring import add_scoring_arguments, cell_settings, check_new_file
from t2rd_core.errors import InputError
from t2rd_core.evaluation import Evaluator, Score
from t2rd_core.files import output_path
from t2rd_core.settings.randomisation import check_factors, missing_for
from t2rd_core.studies.figures import PNG_MARK
from t2rd_core.studies.tolerance import SIZES, WORKS, Curve, plot, sweep


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scoring_arguments(parser, episodes=40)
    parser.add_argument(
        "--factors",
        nargs="+",
        choices=SIZES,
        metavar="FACTOR",
        help=f"any of {', '.join(SIZES)} (all that the cell has)",
    )
    parser.add_argument("--plot", type=Path, metavar="FILE", help="(POLICY_tolerance.png)")
    parser.add_argument("--write", type=Path, metavar="FILE", help="save a copy with these limits")


def run(args: argparse.Namespace) -> int:
    from t2rd_core.runtime.policy import Policy
    from t2rd_core.runtime.policy_writer import copy_with_info
    from t2rd_sim.factory import rebuild_env

    policy = Policy(args.policy, "cpu")
    if policy.info.robot is None:
        raise InputError(f"{args.policy} is for a benchmark or gym task, with no cell to vary")
    factors = args.factors or [name for name in SIZES if not missing_for(name, policy.info.robot)]
    check_factors(factors, policy.info.robot)
    check_new_file(args.write)
    check_new_file(args.plot, suffixes=(".png", ".svg", ".pdf"))
    plot_path = args.plot or output_path(f"{policy.path.stem}_tolerance.png", (), mark=PNG_MARK)
    if args.write and args.write.resolve() == plot_path.resolve():
        raise InputError(f"{args.write} is the plot's name; give --write another")
    look = {"look": args.look or "unseen", "textures": args.textures, "variation_at_bounds": True}
    look |= cell_settings(args, policy.path)
    curves: list[Curve] = []
    with Evaluator(rebuild_env) as evaluator:

        def score(errors: dict[str, float]) -> Score:
            return evaluator.score(policy.path, args.episodes, args.seed, variation=errors, **look)

        for curve in sweep(factors, score):
            curves.append(curve)
            output.stderr.print(f"Measured {curve.factor} ({len(curves)}/{len(factors)})")

    limits = {curve.factor: curve.limit for curve in curves}
    if args.json:
        points = {c.factor: [{"size": x, **asdict(s)} for x, s in c.points] for c in curves}
        output.print_json({"limits": limits, "curves": points, "plot": str(plot_path)})
    else:
        _print_curves(curves)
        output.stdout.print(f"A limit is the last size with {WORKS:.0%} success. Plot: {plot_path}")
    if args.write:
        info = replace(policy.info, tolerance=policy.info.tolerance | limits)
        copy_with_info(policy.path, info, args.write)
    plot(curves, plot_path)
    return 0


def _print_curves(curves: list[Curve]) -> None:
    rows = [
        (
            curve.factor if size == 0 else "",
            f"{size:g}",
            f"{score.success_rate:.0%}",
            "{:.0%} to {:.0%}".format(*score.ci95 or (0, 0)),
            "limit" if size == curve.limit else "",
        )
        for curve in curves
        for size, score in curve.points
    ]
    output.print_table(("factor", "size", "success", "95% interval", ""), rows)
