"""Tries a task's expert in a cell, since a policy that imitates it can do no better."""

from __future__ import annotations

from t2rd_sim.env import CellEnv
from t2rd_sim.tasks import Task

_DECIDING_EPISODES = 3  # this many successes pass, and this many failures do not
_LIFTED_M, _PRESSING_N = 0.015, 1.0


def expert_failure(env: CellEnv) -> str | None:
    """Why it mostly fails. None if it succeeds, or if the task has no expert of its own."""
    if type(env.cell.task).expert is Task.expert:
        return None
    reasons: list[str] = []
    episodes = 0
    while max(len(reasons), episodes - len(reasons)) < _DECIDING_EPISODES:
        reasons += filter(None, [_failure(env, seed=episodes)])
        episodes += 1
    if len(reasons) < _DECIDING_EPISODES:
        return None
    return (
        f"The task cannot be learned in this cell, because the expert that training imitates "
        f"fails in {len(reasons)} of {episodes} episodes. In the last, {reasons[-1]}."
    )


def _failure(env: CellEnv, seed: int) -> str | None:
    env.reset(seed=seed)
    cell, task, carried = env.cell, env.cell.task, env.robot.carried
    index = env.robot.things.index(carried) - 1 if carried else 0
    heights_m = []
    for _ in range(task.episode_steps):
        heights_m.append(task.centres_m(cell)[index][2])
        env.act(env.expert_action())
        if cell.succeeded():
            return None
    short = f"{1000 * task.error_m(cell):.0f} mm short"
    if (force_n := cell.contact_force_n()) > _PRESSING_N:
        return f"the tool was stuck {short}, and pressed with {force_n:.0f} N; give it more room"
    if not carried:
        return f"the time ran out after {task.episode_steps} steps, with the task {short}"
    if max(heights_m) < heights_m[0] + _LIFTED_M:
        return (
            f"the fingers never lifted the {carried.name}; it must stand still as it is saved, and "
            "have steep sides near its top"
        )
    return f"the fingers lifted the {carried.name}, but it did not come to rest in the goal"
