"""Score a policy file in simulation."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import gymnasium

from t2rd.workflows.options import (
    MAX_SEED,
    Imports,
    OwnCode,
    PolicyOptions,
    Report,
    Say,
    UserPath,
    option,
)
from t2rd_core.cameras.perception import robot_of
from t2rd_core.errors import InputError
from t2rd_core.evaluation import Episode, Evaluator, Score, record_video, run_episode
from t2rd_core.files import check_new_file
from t2rd_core.runtime.policy import Policy
from t2rd_core.settings.catalogue import GYM_LOOKS, VIDEO_LOOKS
from t2rd_core.settings.groups import MAX_EPISODES
from t2rd_core.settings.randomisation import Variation
from t2rd_core.training.kept_inputs import find_changed_code

_VIDEO_EPISODES = 5


class ScoringOptions(PolicyOptions):
    """The options that `t2rd eval` and `t2rd tolerance` share."""

    look: str | None = option(
        "The look to score in, such as plain, random, unseen (the default) or test1. A benchmark "
        "task has train (the default), color_hard, video_hard and others."
    )
    textures: str | None = option(
        "A folder of your own photos, to show on the table, the floor and the wall.", None, "DIR"
    )
    scene: str | None = option(
        "A scene file to score in, instead of the policy's own. A key that the file leaves out "
        "takes its default, except that the lens and your arm's start pose and fingertips stay as "
        "trained.",
        None,
        "FILE",
    )
    seed: int = option(
        "The seed of the first episode. Each later episode takes the next seed.",
        0,
        "N",
        ge=0,
        le=MAX_SEED,
    )

    def cell_settings(self, policy_path: Path, say: Say) -> dict[str, Any]:
        """The keywords for `rebuild_env`."""
        if change := find_changed_code(policy_path.parent, filter(None, [self.task])):
            say(f"Warning: {change}.")
        return self.sources(policy_path) | ({"scene": self.scene} if self.scene else {})


class EvalOptions(ScoringOptions, OwnCode, Imports):
    """The options of `t2rd eval`."""

    episodes: int = option("The number of episodes.", 100, "N", ge=1, le=MAX_EPISODES)
    video: UserPath | None = option(
        "Write a video of the first five episodes to this MP4 file.", None, "FILE"
    )
    videos: str | None = option(
        "A folder of clips for a benchmark task's video looks.", None, "DIR"
    )
    adapt: bool = option(
        "Keep learning during each episode, as the method pad does. This needs the run's "
        "checkpoint.",
        False,
    )
    as_node: bool = option(
        "Run the policy through the node's controller, with its stops. This needs no ROS. "
        "Pick-any is always run so.",
        False,
    )
    error: list[str] = option(
        "Add an error of exactly this size, such as delay_s=0.2. The factors are those of domain "
        "randomisation.",
        [],
        "FACTOR=SIZE",
    )


def evaluate(options: EvalOptions, say: Say) -> tuple[Score, Report]:
    from t2rd_sim.factory import rebuild_env

    check_new_file(options.video)
    policy = Policy(options.policy, "cpu")
    conditions = _conditions(options, policy) | options.cell_settings(policy.path, say)
    conditions |= {"imports": options.imports} if options.imports else {}
    as_node = options.as_node or policy.is_pointed
    if as_node and (options.adapt or options.video):
        what = "--as-node" if options.as_node else "pick-any runs as the node, and"
        raise InputError(f"{what} can neither adapt nor film; drop --adapt and --video")
    if as_node:
        robot_of(policy)
    if options.adapt:
        if options.video:
            raise InputError("--video films the policy file, which cannot adapt; drop one of them")
        from t2rd_core.training.test_time import load_adapting_learner, score_adapting

        options.load_method()
        learner = load_adapting_learner(policy.path.parent)
    # Built here even with no video, so that a wrong look or folder is reported at once.
    with rebuild_env(policy.info, render_mode="rgb_array", **conditions) as env:
        if options.video:
            seeds = range(options.seed, options.seed + min(options.episodes, _VIDEO_EPISODES))
            record_video(policy, env, seeds, options.video)
        if options.adapt:
            score = score_adapting(learner, env, options.episodes, options.seed)
        else:
            with Evaluator(rebuild_env, run=_as_node if as_node else run_episode) as evaluator:
                score = evaluator.score(policy.path, options.episodes, options.seed, **conditions)
    return score, score.to_dict() | {
        "look": conditions["look"],
        "textures": options.textures,
        "errors": conditions.get("variation", {}),
        "scene": options.scene,
        "as_node": as_node,
        "stand_in": conditions["look"] in VIDEO_LOOKS and not options.videos,
    }


def _as_node(policy: Policy, env: gymnasium.Env, seed: int) -> Episode:
    from t2rd_sim.as_node import run_episode_as_node

    result = run_episode_as_node(policy, env, seed)
    figures = (result.final_error_m, result.peak_force_n, result.outcome)
    return Episode(result.success, math.nan, None, *figures)


def _conditions(options: EvalOptions, policy: Policy) -> dict[str, Any]:
    if "gym_id" in policy.info.env_settings:
        if options.textures or options.error or options.videos:
            raise InputError("--textures, --error and --videos are not for a gym:ID task")
        return {"look": options.look or GYM_LOOKS.training[0]}
    if policy.info.robot is None:
        if options.textures or options.error:
            raise InputError("--textures and --error are for the arm's tasks; here try --videos")
        return {"look": options.look or "train", "videos": options.videos}
    if options.videos:
        raise InputError("--videos is for the benchmark tasks; here try --textures")
    errors = dict(error.partition("=")[::2] for error in options.error)
    return {
        "look": options.look or "unseen",
        "textures": options.textures,
        "variation": Variation.checked(errors, "--error").model_dump(exclude_defaults=True),
        "variation_at_bounds": True,
    }
