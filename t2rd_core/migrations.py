"""The version of every stored format, and the steps that bring an older file up to it.

To change a format, write a function from its last version to the next and append it to that
format's steps. A step never changes afterwards. tests/released holds files to try it on.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from t2rd_core.errors import InputError

Content = dict[str, Any]
VERSION_KEY = "format_version"


class Format:
    """The first of `steps` takes version 1 to version 2, and so on."""

    def __init__(self, *steps: Callable[[Content], Content]) -> None:
        self._steps = steps
        self.version = 1 + len(steps)

    def upgraded(self, stored: Content, source: object) -> Content:
        """What a file of any known version holds, in today's terms and without its version."""
        content = dict(stored)
        found = content.pop(VERSION_KEY)
        if found not in range(1, self.version + 1):
            raise InputError(
                f"{source} has format version {found}, and this T2RD reads up to {self.version}; "
                "upgrade T2RD"
            )
        for step in self._steps[int(found) - 1 :]:
            content = step(content)
        return content

    def stamped(self, content: Content) -> Content:
        return {VERSION_KEY: self.version, **content}


def _policy_1_to_2(info: Content) -> Content:
    """An arm's policy knows the cell as it was drawn then. `Policy` takes `spec` from the graph."""
    if info.get("robot") is None:
        return info
    return info | {"env_settings": info["env_settings"] | {"drawing": 1}}


def _config_1_to_2(config: Content) -> Content:
    """A run goes on as it began. A file that someone typed takes today's defaults."""
    if not {"label", "checkpoint_every_s", "tlda_grid", "lag_s"} <= config.keys():
        return config
    new_factors = "fov_wider_deg tone_curve soft_shadow highlights arm_finish attachments"
    unvaried = dict.fromkeys(f"{new_factors} dull_share look_alikes goal_cover".split(), 0)
    learner = {"keypoint_network": "hourglass", "target_entropy": -1, "impact_cost": 0}
    return {"drawing": 1} | learner | unvaried | config


def _checkpoint_1_to_2(checkpoint: Content) -> Content:
    """The policy network has its new name, and an offset head that is not trained is gone."""
    weights, (critic, actor, *others) = map(checkpoint["agent"].get, ("weights", "optimisers"))
    weights = {re.sub(r"^pilot\.", "policy.", name): weight for name, weight in weights.items()}
    if 8 not in actor["state"]:  # its two weights came after the actor's eight
        actor = {"state": {i - 2 * (i > 8): state for i, state in actor["state"].items()}}
    return checkpoint | {"agent": {"weights": weights, "optimisers": [critic, actor, *others]}}


POLICY = Format(_policy_1_to_2)  # the metadata in policy.onnx
CONFIG = Format(_config_1_to_2)  # a run's config.yaml
CHECKPOINT = Format(_checkpoint_1_to_2)
ENCODER = Format()  # what `t2rd pretrain` writes
SCORES = Format()
SCENE = Format()
ARM = Format()
SWEEP = Format()
