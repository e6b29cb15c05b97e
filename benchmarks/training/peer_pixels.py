"""What does Stable-Baselines3's SAC learn from the pixels protocol's images, in a given time?

    pip install -e '.[benchmarks]' && python -m benchmarks.training.peer_pixels --minutes 12

It has no use for a pair of images, so it acts and learns on the randomised one. It is scored on
the episodes that end `t2rd-train --protocol pixels`. docs/results.md has the figures.
"""

from __future__ import annotations

import argparse
import time
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np
from stable_baselines3 import SAC
from stable_baselines3.common.vec_env import DummyVecEnv

from benchmarks.arguments import at_least
from benchmarks.training.peers import TUNED
from t2rd_cli import output
from t2rd_core.evaluation import Score, run_episode
from t2rd_core.settings.resolve import resolve
from t2rd_sim import ENV_IDS
from t2rd_sim.factory import make_env

_STEPS_BETWEEN_CLOCK_READINGS = 100


@dataclass
class Peer:
    model: SAC

    def act(self, image: np.ndarray, tool_position_m: np.ndarray | None = None) -> np.ndarray:
        return self.model.predict(image, deterministic=True)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", choices=("reach", "peg"), default="reach")
    parser.add_argument("--minutes", type=float, default=20, help="of training")
    parser.add_argument("--episodes", type=at_least(1), default=200)
    parser.add_argument("--seed", type=at_least(0), default=0)
    args = parser.parse_args()
    unpaired = {"paired": False, "plain_episodes": False}
    settings = resolve({"task": args.task, "protocol": "pixels"} | unpaired)
    task = partial(make_env, ENV_IDS[args.task])
    options = TUNED | {"gamma": settings.discount, "n_steps": settings.return_steps}
    with closing(DummyVecEnv([partial(task, **settings.training_env)])) as env:
        model = SAC("CnnPolicy", env, buffer_size=100_000, seed=args.seed, device="cpu", **options)
        end_s = time.monotonic() + 60 * args.minutes
        while time.monotonic() < end_s:
            model.learn(_STEPS_BETWEEN_CLOCK_READINGS, reset_num_timesteps=False)
    with task(**settings.policy_env, look="unseen") as test_env:
        score = Score.of([run_episode(Peer(model), test_env, n) for n in range(args.episodes)])
    output.print_json({"steps": model.num_timesteps} | asdict(score))


if __name__ == "__main__":
    main()
