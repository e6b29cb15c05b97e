"""The version of every stored format, and the steps that bring an older file up to it.

To change a format, write a function from its last version to the next and append it to that
format's steps. A step never changes afterwards. tests/released holds files to try it on.
"""

from __future__ import annotations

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


POLICY = Format(_policy_1_to_2)  # the metadata in policy.onnx
CONFIG = Format()  # a run's config.yaml
CHECKPOINT = Format()
SCORES = Format()
SCENE = Format()
ARM = Format()
SWEEP = Format()
