"""The arms that come with the simulator, and the scene that each has unless the user gives keys."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

PANDA, SO101, UR5E = BUILT_IN_ARMS = ("panda", "so101", "ur5e")

_SCENES: dict[str, dict[str, Any]] = {
    SO101: {
        # Beyond these, wrist_flex meets its limit with the tool raised and turned.
        "workspace_min_xy_m": [0.15, -0.097],
        "workspace_max_xy_m": [0.237, 0.078],
        # Further to the left, the wrist's roll has no 45 degrees left to turn by.
        "goal_min_xy_m": [0.175, -0.095],
        "goal_max_xy_m": [0.235, 0.048],
        "camera_position_m": [0.57, -0.01, 0.37],
        "camera_looks_at_m": [0.19, -0.01, 0.04],
        "disc_radius_m": 0.025,
        "object_size_m": [0.025, 0.025, 0.025],
        "bowl_radius_m": 0.045,
    }
}
OWN_SCENE_KEYS = {key for scene in _SCENES.values() for key in scene}
# A default is left out if the user has given a key that it could contradict. All are prefixes.
_GIVES_WAY_TO = {
    "goal_m": ("workspace_m",),
    "camera_": ("workspace_m", "camera_on", "camera_position", "camera_orient", "camera_looks"),
    "object_size_m": ("object_mesh",),
}


def over_scene_of(arm: str | None, values: Mapping[str, Any]) -> dict[str, Any]:
    """A scene's keys, with the arm's own underneath if it is built in."""
    given = [key for key, value in values.items() if value]
    displaced = tuple(
        default
        for default, rivals in _GIVES_WAY_TO.items()
        if any(key.startswith(rivals) for key in given)
    )
    own = _SCENES.get(arm or PANDA, {})
    return {key: value for key, value in own.items() if not key.startswith(displaced)} | {**values}
