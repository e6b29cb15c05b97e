"""Measure how much of each sim-to-real error a policy tolerates."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import Annotated

from t2rd.workflows.evaluate import ScoringOptions
from t2rd.workflows.options import Report, Say, UserPath, one_of, option
from t2rd_core.errors import InputError
from t2rd_core.evaluation import Evaluator, Score
from t2rd_core.files import FIGURE_MARK, check_new_file, output_path
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.policy_writer import copy_with_info
from t2rd_core.settings.groups import MAX_EPISODES
from t2rd_core.settings.randomisation import check_factors, missing_for
from t2rd_core.studies.tolerance import SIZES, Curve, plot, sweep


class ToleranceOptions(ScoringOptions):
    """The options of `t2rd tolerance`."""

    episodes: int = option(
        "The number of episodes for each size of error.", 40, "N", ge=1, le=MAX_EPISODES
    )
    factors: list[Annotated[str, one_of(*SIZES)]] = option(
        "The factors to measure, which are by default all that apply to the cell. "
        f"Choose from {', '.join(SIZES)}.",
        [],
        "FACTOR",
        nargs="+",
    )
    plot: UserPath | None = option(
        "The PNG, SVG or PDF file for the plot. The default is POLICY_tolerance.png in the "
        "current folder.",
        None,
        "FILE",
    )
    write: UserPath | None = option(
        "Save a copy of the policy that carries the measured limits, which doctor and align then "
        "check.",
        None,
        "FILE",
    )


def tolerance(options: ToleranceOptions, say: Say) -> Report:
    from t2rd_sim.factory import rebuild_env

    policy = Policy(options.policy, "cpu")
    if policy.info.robot is None:
        raise InputError(f"{options.policy} is for a benchmark or gym task, with no cell to vary")
    factors = options.factors or [
        name for name in SIZES if not missing_for(name, policy.info.robot)
    ]
    check_factors(factors, policy.info.robot)
    check_new_file(options.write)
    check_new_file(options.plot, suffixes=(".png", ".svg", ".pdf"))
    usual_name = f"{policy.path.stem}_tolerance.png"
    plot_path = options.plot or output_path(usual_name, (), mark=FIGURE_MARK)
    if options.write and options.write.resolve() == plot_path.resolve():
        raise InputError(f"{options.write} is the plot's name; give --write another")
    look = {
        "look": options.look or "unseen",
        "textures": options.textures,
        "variation_at_bounds": True,
    }
    look |= options.cell_settings(policy.path, say)
    curves: list[Curve] = []
    with Evaluator(rebuild_env) as evaluator:

        def score(errors: dict[str, float]) -> Score:
            return evaluator.score(
                policy.path, options.episodes, options.seed, variation=errors, **look
            )

        for curve in sweep(factors, score):
            curves.append(curve)
            # With its limit, which is then not lost if the files cannot be written.
            say(f"Measured {curve.factor} ({len(curves)}/{len(factors)}): limit {curve.limit:g}")

    limits = {curve.factor: curve.limit for curve in curves}
    if options.write:
        info = replace(policy.info, tolerance=policy.info.tolerance | limits)
        copy_with_info(policy.path, info, options.write)
    plot(curves, plot_path)
    points = {c.factor: [{"size": x, **asdict(s)} for x, s in c.points] for c in curves}
    return {"limits": limits, "curves": points, "plot": str(plot_path)}
