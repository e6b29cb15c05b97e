"""Run a policy through episodes of an environment."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Protocol

import gymnasium
import numpy as np

from t2rd_core.errors import InputError
from t2rd_core.evaluation.scores import Episode
from t2rd_core.recordings.videos import VideoWriter
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.spec import IMAGE, TOOL_POSITION, as_inputs

FINAL_STEPS = 10  # the last second


class Actor(Protocol):
    def act(self, image: np.ndarray, tool_position_m: np.ndarray | None = None) -> np.ndarray: ...


def run_episode(
    policy: Actor, env: gymnasium.Env, seed: int, on_step: Callable[[], None] = lambda: None
) -> Episode:
    observation, _ = env.reset(seed=seed)
    total_reward, infos, over = 0.0, [], False
    while not over:
        on_step()
        inputs = _told(policy, env) | as_inputs(observation)
        action = policy.act(inputs.pop(IMAGE), inputs.pop(TOOL_POSITION, None), **inputs)
        observation, reward, terminated, truncated, info = env.step(action)
        total_reward += float(reward)
        infos.append(info)
        over = terminated or truncated
    return summarise(infos, total_reward)


def _told(policy: Actor, env: gymnasium.Env) -> dict[str, np.ndarray]:
    """The optional inputs that a calibrated controller with an arm would give."""
    if not (isinstance(policy, Policy) and policy.takes_cameras):
        return {}
    if policy.is_pointed:
        raise InputError(f"{policy.path} works only under the controller, as in `t2rd eval`")
    cell = env.get_wrapper_attr("cell")
    return {TOOL_POSITION: cell.reported_tool_m, **cell.robot.camera_inputs()}


def summarise(infos: list[dict[str, Any]], total_reward: float) -> Episode:
    """From the `info` of each step."""
    speeds_m_s = [info["speed_m_s"] for info in infos[-FINAL_STEPS:] if "speed_m_s" in info]
    final_speed_m_s = float(np.mean(speeds_m_s)) if speeds_m_s else None
    forces_n = (info["peak_force_n"] for info in infos if "peak_force_n" in info)
    success, error_m = infos[-1].get("is_success"), infos[-1].get("error_m")
    return Episode(success, total_reward, final_speed_m_s, error_m, max(forces_n, default=None))


def record_video(policy: Policy, env: gymnasium.Env, seeds: Iterable[int], path: Path) -> None:
    with VideoWriter(path, env.metadata["render_fps"]) as video:
        for seed in seeds:
            run_episode(policy, env, seed, lambda: video.write(np.asarray(env.render())))
