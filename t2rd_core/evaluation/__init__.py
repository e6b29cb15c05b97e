"""Rollouts and scores. Training and the studies both use them; they import neither."""

from t2rd_core.evaluation.evaluator import Evaluator, RebuildEnv
from t2rd_core.evaluation.rollouts import Actor, record_video, run_episode
from t2rd_core.evaluation.scores import Episode, Score, Spread

__all__ = [
    "Actor",
    "Episode",
    "Evaluator",
    "RebuildEnv",
    "Score",
    "Spread",
    "record_video",
    "run_episode",
]
