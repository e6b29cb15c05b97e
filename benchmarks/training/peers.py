"""Time to 90% success on reach in the plain look: T2RD against Stable-Baselines3's SAC.

    pip install -e '.[benchmarks]' && python -m benchmarks.training.peers

The learners run one after the other, each with all cores. Clocks stop during evaluation. A peer
is stopped at ten times T2RD's time. T2RD keeps its default settings; the peers get the easier job
of training in the very look that they are scored on, with no randomisation. But only
T2RD has labels, an expert to imitate and a pretrained encoder.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import cv2
import joblib
import numpy as np
import torch
from stable_baselines3 import SAC
from stable_baselines3.common.vec_env import DummyVecEnv

from t2rd_cli.output import print_table, stderr
from t2rd_core.settings.resolve import resolve
from t2rd_core.training.loop import Trainer
from t2rd_sim import ENV_IDS
from t2rd_sim.factory import make_env

GOAL, EPISODES, HEAD_START = 0.9, 50, 10
TUNED = {
    "gamma": 0.9,
    "learning_rate": 1e-3,
    "batch_size": 64,
    "tau": 0.05,
    "train_freq": 2,
    "learning_starts": 400,
    "ent_coef": "auto_0.02",
    "policy_kwargs": {
        "share_features_extractor": False,
        "net_arch": [128, 128],
        "features_extractor_kwargs": {"features_dim": 128},
    },
}
reach = partial(make_env, ENV_IDS["reach"])
Act = Callable[[np.ndarray], np.ndarray]


def success_rate(act: Act, look: str, give_up: bool = False) -> float:
    """With `give_up`, ends as soon as the goal is out of reach and returns the rate so far."""
    outcomes: list[bool] = []
    with reach(look=look) as env:
        for seed in range(EPISODES):
            image, info = env.reset(seed=seed)
            over = False
            while not over:
                image, _, _, over, info = env.step(act(image))
            outcomes.append(info["is_success"])
            if give_up and outcomes.count(False) > round((1 - GOAL) * EPISODES):
                break
    return float(np.mean(outcomes))


def race(
    name: str,
    work: Callable[[], int],
    act: Act,
    check_every_s: float,
    limit_s: float = np.inf,
    unseen_at_s: float | None = None,
) -> dict[str, Any]:
    """`work` trains for a moment and returns the steps so far."""
    elapsed_s, checked_s, plain, unseen = 0.0, 0.0, 0.0, None
    while plain < GOAL and elapsed_s < limit_s:
        started_s = time.perf_counter()
        steps = work()
        elapsed_s += time.perf_counter() - started_s
        if unseen is None and unseen_at_s is not None and elapsed_s >= unseen_at_s:
            unseen = success_rate(act, "unseen")
        if elapsed_s - checked_s >= check_every_s:
            checked_s, plain = elapsed_s, success_rate(act, "plain", give_up=True)
            stderr.print(f"{name}: {plain:.0%} after {elapsed_s:.0f} s and {steps} steps")
    if plain < GOAL:
        plain = success_rate(act, "plain")
    if unseen is None:
        unseen = success_rate(act, "unseen")
    return {"name": name, "seconds": elapsed_s, "steps": steps, "plain": plain, "unseen": unseen}


def race_t2rd(seed: int) -> dict[str, Any]:
    settings = resolve({"seed": seed, "device": "cpu"})
    env = partial(reach, **settings.training_env)
    with closing(Trainer(settings, env, action_size=2)) as trainer:

        def work() -> int:
            trainer.advance()
            return trainer.steps

        @torch.no_grad()
        def act(image: np.ndarray) -> np.ndarray:
            # All are scored on the environment's usual images, enlarged as a policy file would.
            image = cv2.resize(image, (settings.image_size_px,) * 2)
            action = trainer.learner.policy.eval()(torch.from_numpy(image[None]))[0]
            trainer.learner.policy.train()
            return action[0].numpy()

        return race("T2RD", work, act, check_every_s=4)


def race_peer(name: str, options: dict[str, Any], seed: int, ours_s: float) -> dict[str, Any]:
    torch.set_num_threads(joblib.cpu_count())
    env = DummyVecEnv([partial(reach, look="plain")])
    # The default buffer of a million steps only reserves memory that these runs never fill.
    model = SAC("CnnPolicy", env, buffer_size=100_000, seed=seed, device="cpu", **options)

    def work() -> int:
        return model.learn(10, reset_num_timesteps=False).num_timesteps

    def act(image: np.ndarray) -> np.ndarray:
        return model.predict(image, deterministic=True)[0]

    with closing(env):
        return race(name, work, act, ours_s / 2, HEAD_START * ours_s, unseen_at_s=ours_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    ours = race_t2rd(seed)
    peers = {"SB3 SAC, defaults": {}, "SB3 SAC, tuned": TUNED}
    results = [ours, *(race_peer(*peer, seed, ours["seconds"]) for peer in peers.items())]
    print_table(
        ("learner", "seconds", "x T2RD", "steps", "plain", "", "unseen at T2RD's time"),
        (
            (
                result["name"],
                f"{result['seconds']:.0f}",
                f"{result['seconds'] / ours['seconds']:.1f}",
                str(result["steps"]),
                f"{result['plain']:.0%}",
                "reached" if result["plain"] >= GOAL else "stopped",
                f"{result['unseen']:.0%}",
            )
            for result in results
        ),
    )


if __name__ == "__main__":
    main()
