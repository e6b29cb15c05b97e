"""`t2rd eval`."""

from __future__ import annotations

import argparse
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from t2rd_cli import output
from t2rd_cli.scoring import add_scoring_arguments, cell_settings, check_new_file
from t2rd_cli.world import add_import_flag, add_method_flag, load_own_method
from t2rd_core.errors import InputError
from t2rd_core.settings.catalogue import GYM_LOOKS, VIDEO_LOOKS
from t2rd_core.settings.randomisation import Variation

if TYPE_CHECKING:
    import gymnasium

    from t2rd_core.evaluation import Episode
    from t2rd_core.runtime.policy import Policy

_VIDEO_EPISODES = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scoring_arguments(parser, episodes=100)
    add_import_flag(parser)
    add_method_flag(parser)
    parser.add_argument("--video", type=Path, metavar="FILE", help="film the first five episodes")
    parser.add_argument("--videos", metavar="DIR", help="clips for the benchmark's video looks")
    parser.add_argument(
        "--adapt",
        action="store_true",
        help="go on learning in each episode, as pad does; needs the run's checkpoint",
    )
    parser.add_argument(
        "--as-node",
        action="store_true",
        help="run it through the node's controller, stops included; needs no ROS",
    )
    parser.add_argument(
        "--error",
        action="append",
        default=[],
        metavar="FACTOR=SIZE",
        help="add an error of exactly this size, such as delay_s=0.2; may be repeated",
    )


def run(args: argparse.Namespace) -> int:
    from t2rd_core.cameras.perception import robot_of
    from t2rd_core.evaluation import Evaluator, record_video, run_episode
    from t2rd_core.runtime.policy import Policy
    from t2rd_sim.factory import rebuild_env

    check_new_file(args.video)
    policy = Policy(args.policy, "cpu")
    conditions = _conditions(args, policy) | cell_settings(args, policy.path)
    if args.as_node and (args.adapt or args.video):
        raise InputError("--as-node can neither adapt nor film; drop --adapt and --video")
    if args.as_node:
        robot_of(policy)
    if args.adapt:
        if args.video:
            raise InputError("--video films the policy file, which cannot adapt; drop one of them")
        from t2rd_core.training.test_time import load_adapting_learner, score_adapting

        load_own_method(args)
        learner = load_adapting_learner(policy.path.parent)
    # Built here even with no video, so that a wrong look or folder is reported at once.
    with rebuild_env(policy.info, render_mode="rgb_array", **conditions) as env:
        if args.video:
            seeds = range(args.seed, args.seed + min(args.episodes, _VIDEO_EPISODES))
            record_video(policy, env, seeds, args.video)
        if args.adapt:
            score = score_adapting(learner, env, args.episodes, args.seed)
        else:
            with Evaluator(rebuild_env, run=_as_node if args.as_node else run_episode) as evaluator:
                score = evaluator.score(policy.path, args.episodes, args.seed, **conditions)
    look, stand_in = conditions["look"], conditions["look"] in VIDEO_LOOKS and not args.videos
    if args.json:
        asked = {"look": look, "textures": args.textures, "errors": conditions.get("variation", {})}
        asked |= {"scene": args.scene, "as_node": args.as_node}
        output.print_json(score.to_dict() | asked | {"stand_in": stand_in})
        return 0
    note = output.STAND_IN_NOTE if stand_in else ""
    where = f"{args.textures or look}" + (f" in {args.scene}" if args.scene else "")
    output.stdout.print(f"{args.policy} on {where}{' as the node' * args.as_node}: {score}{note}")
    for line in score.details():
        output.stdout.print(line)
    return 0


def _as_node(policy: Policy, env: gymnasium.Env, seed: int) -> Episode:
    from t2rd_core.evaluation import Episode
    from t2rd_sim.as_node import run_episode_as_node

    result = run_episode_as_node(policy, env, seed)
    figures = (result.final_error_m, result.peak_force_n, result.outcome)
    return Episode(result.success, math.nan, None, *figures)


def _conditions(args: argparse.Namespace, policy: Policy) -> dict[str, Any]:
    if "gym_id" in policy.info.env_settings:
        if args.textures or args.error or args.videos:
            raise InputError("--textures, --error and --videos are not for a gym:ID task")
        return {"look": args.look or GYM_LOOKS.training[0]}
    if policy.info.robot is None:
        if args.textures or args.error:
            raise InputError("--textures and --error are for the arm's tasks; here try --videos")
        return {"look": args.look or "train", "videos": args.videos}
    if args.videos:
        raise InputError("--videos is for the benchmark tasks; here try --textures")
    errors = dict(error.partition("=")[::2] for error in args.error)
    return {
        "look": args.look or "unseen",
        "textures": args.textures,
        "variation": Variation.checked(errors, "--error").model_dump(exclude_defaults=True),
        "variation_at_bounds": True,
    }
