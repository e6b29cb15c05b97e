"""How often the node's check names a spoiled image, and how often it objects to a good one.

python -m benchmarks.node.spoiled_images [--episodes 100] [--look unseen]

Images come from the shipped policies' own episodes. The node warns once an oddity has lasted a
second, so an episode counts as warned by that rule; single frames are counted beside it.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable

import cv2
import numpy as np

from t2rd_cli.output import print_table
from t2rd_core.cameras.image_checks import WARN_AFTER_S, find_unfamiliar
from t2rd_core.cameras.perception import robot_of
from t2rd_core.runtime.images import prepare_image
from t2rd_core.runtime.policy import Policy
from t2rd_sim.factory import rebuild_env

RNG = np.random.default_rng(0)


def covered(image: np.ndarray, tint: np.ndarray) -> np.ndarray:
    """Behind a finger or tape: tinted, utterly out of focus, with sensor noise."""
    blurred = cv2.GaussianBlur(image, (0, 0), len(image) / 6)
    noisy = 0.4 * blurred + 150 * tint + RNG.normal(0, 1.5, image.shape)
    return noisy.clip(0, 255).astype(np.uint8)


def mislabelled(image: np.ndarray) -> np.ndarray:
    """At a camera's resolution, since YUYV shares one colour between two neighbouring pixels."""
    yuyv = cv2.cvtColor(cv2.resize(image, None, fx=4, fy=4), cv2.COLOR_RGB2YUV_YUY2)
    return prepare_image(cv2.cvtColor(yuyv, cv2.COLOR_YUV2RGB_UYVY), len(image))


SPOILERS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "none (false alarms)": lambda image, _: image,
    "half the light (false alarms)": lambda image, _: image // 2,
    "covered lens": covered,
    "red and blue swapped": lambda image, _: np.ascontiguousarray(image[..., ::-1]),
    "no colour": lambda image, _: cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None].repeat(3, 2),
    "YUYV labelled UYVY": lambda image, _: mislabelled(image),
    "an eighth of the light": lambda image, _: image // 8,
}


def film(policy: Policy, look: str, episodes: int) -> list[list[np.ndarray]]:
    films = []
    with rebuild_env(policy.info, look=look) as env:
        for seed in range(episodes):
            images, over = [env.reset(seed=seed)[0]], False
            while not over:
                image, _, _, over, _ = env.step(policy.act(images[-1]))
                images.append(image)
            films.append(images)
    return films


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["reach", "peg"])
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--look", default="unseen")
    args = parser.parse_args()
    rows = []
    for model in args.models:
        policy = Policy(model, "cpu")
        robot, films = robot_of(policy), film(policy, args.look, args.episodes)
        window = round(WARN_AFTER_S * robot.control_rate_hz) + 1
        for name, spoil in SPOILERS.items():
            odd = np.array(
                [
                    [bool(find_unfamiliar(spoil(image, tint), robot.goal_rgb)) for image in images]
                    for images, tint in zip(films, RNG.random((len(films), 3)), strict=True)
                ]
            )
            lasting = np.lib.stride_tricks.sliding_window_view(odd, window, axis=1).all(axis=2)
            rows.append((model, name, f"{lasting.any(axis=1).mean():.0%}", f"{odd.mean():.1%}"))
    print_table(("policy", "spoiled by", "episodes warned", "frames"), rows)


if __name__ == "__main__":
    main()
