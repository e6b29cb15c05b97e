"""`t2rd eval`."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from pathlib import Path

from t2rd_cli import output
from t2rd_cli.scoring import add_scoring_arguments, check_new_file
from t2rd_core.variation import Variation

_VIDEO_EPISODES = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scoring_arguments(parser, episodes=100)
    parser.add_argument("--video", type=Path, metavar="FILE", help="film the first five episodes")
    parser.add_argument(
        "--error",
        action="append",
        default=[],
        metavar="FACTOR=SIZE",
        help="add an error of exactly this size, such as delay_s=0.2; may be repeated",
    )


def run(args: argparse.Namespace) -> int:
    from t2rd_core.runtime.policy import Policy
    from t2rd_core.studies.evaluation import Evaluator, record_video
    from t2rd_sim.factory import rebuild_env

    check_new_file(args.video)
    policy = Policy(args.policy, "cpu")
    errors = dict(error.partition("=")[::2] for error in args.error)
    variation = Variation.checked(errors, "--error").model_dump(exclude_defaults=True)
    look = {"look": args.look, "textures": args.textures}
    scene = look | {"variation": variation, "variation_at_bounds": True}
    # Built here even with no video, so that a wrong look or folder is reported at once.
    with rebuild_env(policy.info, render_mode="rgb_array", **scene) as env:
        if args.video:
            seeds = range(args.seed, args.seed + min(args.episodes, _VIDEO_EPISODES))
            record_video(policy, env, seeds, args.video)
    with Evaluator(rebuild_env) as evaluator:
        score = evaluator.score(policy.path, args.episodes, args.seed, **scene)
    if args.json:
        output.print_json(asdict(score) | look | {"errors": variation})
        return 0
    output.stdout.print(f"{args.policy} on {args.textures or args.look}: {score}")
    if score.final_speed_m_s is not None:
        speed_mm_s = 1000 * score.final_speed_m_s
        output.stdout.print(f"In the last second of a success it moves at {speed_mm_s:.1f} mm/s.")
    return 0
