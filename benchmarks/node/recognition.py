"""How often a policy's confidence shows a missing goal or tool, and how often it errs.

python -m benchmarks.node.recognition [POLICY ...] [--episodes 100] [--look unseen] [--json]

An alarm is a confidence that stays under the threshold for half a second. A fault is
recognised if the right confidence raises an alarm within a second. Half of the episodes have the
fault from their start, and the others get it in their first two seconds. A false alarm is one of
either confidence, at any time in a sound episode.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from benchmarks.arguments import at_least
from t2rd_cli import output
from t2rd_core.errors import InputError
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.spec import IMAGE, IN_VIEW, TOOL_POSITION, as_inputs
from t2rd_sim.env import CellEnv
from t2rd_sim.factory import rebuild_env
from t2rd_sim.randomisation import props

ALARM_STEPS = 5
LATEST_ONSET_STEP, WITHIN_STEPS = 20, 10


class Fault(NamedTuple):
    of: str  # the confidence that should fall
    cause: Callable[[CellEnv], None]


def _dress(env: CellEnv, **changes: Any) -> None:
    env.appearance = replace(env.appearance, **changes)


def _cover_goal(env: CellEnv) -> None:
    task = env.cell.task
    top_m = max(z_m for _, _, z_m in task.goal_keypoints_m.values())
    _dress(env, on_goal=(props.on_goal(1.0, task.goal_width_m, top_m, env.np_random),))


FAULTS = {
    "missing goal": Fault("goal", lambda env: env.cell.hide_goal()),
    "covered goal": Fault("goal", _cover_goal),
    "missing arm": Fault("tool", lambda env: _dress(env, hidden=("arm",))),
    "missing peg": Fault("tool", lambda env: _dress(env, hidden=("peg",))),
}


def has_alarm(confidences: np.ndarray) -> bool:
    """Of [steps], or of any column of [steps, columns]."""
    windows = np.lib.stride_tricks.sliding_window_view(confidences < IN_VIEW, ALARM_STEPS, axis=0)
    return bool(windows.all(-1).any())


def watch(policy: Policy, env: CellEnv, seed: int, fault: Fault | None) -> np.ndarray:
    """The confidences of a whole sound episode, or of the first second of a fault.

    Even seeds have the fault from their start, and odd ones get it on the way.
    """
    rng = np.random.default_rng(seed)
    onset = int(rng.integers(1, LATEST_ONSET_STEP + 1)) if fault and seed % 2 else 0
    observation, confidences = env.reset(seed=seed)[0], []
    for step in range(onset + WITHIN_STEPS if fault else env.cell.task.episode_steps):
        if fault and step == onset:
            fault.cause(env)
            observation = env.observe()[0]
        inputs = as_inputs(observation)
        answer = policy.observe(inputs.pop(IMAGE), inputs.pop(TOOL_POSITION, None), **inputs)
        confidences.append(answer.confidence)
        observation = env.step(answer.action)[0]
    return np.array(confidences[onset:])


def measure(policy: Policy, look: str, episodes: int) -> dict[str, float]:
    """The share of episodes with an alarm, for each fault and with none."""
    if policy.info.robot is None or not policy.spec.confidence:
        raise InputError(f"{policy.path} gives no confidence")
    with rebuild_env(policy.info, look=look, folder=policy.path.parent) as wrapped:
        env: Any = wrapped.unwrapped
        alarms = {"sound": [has_alarm(watch(policy, env, s, None)) for s in range(episodes)]}
        for name, fault in FAULTS.items():
            if name != "missing peg" or policy.info.robot.task == "peg":
                column = policy.spec.confidence.index(fault.of)
                films = (watch(policy, env, seed, fault) for seed in range(episodes))
                alarms[name] = [has_alarm(film[:, column]) for film in films]
    return {name: float(np.mean(each)) for name, each in alarms.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policies", nargs="*", default=["reach", "peg"], metavar="POLICY")
    parser.add_argument("--episodes", type=at_least(1), default=100)
    parser.add_argument("--look", default="unseen")
    output.add_json_flag(parser)
    args = parser.parse_args()
    try:
        shares = {x: measure(Policy(x, "cpu"), args.look, args.episodes) for x in args.policies}
    except InputError as error:
        parser.error(str(error))
    if args.json:
        output.print_json(shares)
    else:
        rows = [(x, case, f"{share:.1%}") for x in shares for case, share in shares[x].items()]
        output.print_table(("policy", "episodes", "with an alarm"), rows)


if __name__ == "__main__":
    main()
