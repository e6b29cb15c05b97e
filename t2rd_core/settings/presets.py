"""The defaults of a run, from the rules in config/presets."""

from __future__ import annotations

from fnmatch import fnmatchcase
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from t2rd_core.arms.built_in import BUILT_IN_ARMS, PANDA
from t2rd_core.files import read_yaml
from t2rd_core.settings.scene import LOOK_KEYS
from t2rd_core.settings.schema import RunSettings

Values = dict[str, Any]


def preset_values(run: RunSettings, given: Values) -> Values:
    """`run` is the checked form of what `given` says of the task, method, protocol and so on."""
    scene = given.get("scene", {})
    robot = given.get("robot") or PANDA
    has_own_arm = robot not in BUILT_IN_ARMS
    facts = run.model_dump(exclude_unset=True) | {
        "task": run.task,
        "preset": run.preset,
        "world": run.world,
        "robot": robot,
        "look": given.get("look"),
        "camera": "wrist" if scene.get("camera_on_wrist") else "fixed",
        "lens": scene.get("camera_fov_deg"),
        "things": "own" if has_own_arm or any(map(scene.get, LOOK_KEYS)) else "built-in",
    }
    values: Values = {}
    for name in ("choices", "tasks", run.preset, "methods"):
        for rule in _rules(name):
            known = values | facts
            is_excepted = "unless" in rule and _holds(rule["unless"], known)
            if _holds(rule.get("when", {}), known) and not is_excepted:
                values |= rule["set"]
    return values


@cache
def _rules(name: str) -> list[Values]:
    file = read_yaml(Path(str(resources.files("t2rd_config")), "presets", f"{name}.yaml"))
    return (_rules(file["extends"]) if "extends" in file else []) + file["rules"]


def _holds(condition: Values, facts: Values) -> bool:
    return all(
        any(
            fnmatchcase(str(facts.get(name) or "unset"), pattern)
            for pattern in (wanted if isinstance(wanted, list) else [wanted])
        )
        for name, wanted in condition.items()
    )
