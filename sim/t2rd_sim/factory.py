"""Build environments by id. Both functions can be handed to worker processes."""

from __future__ import annotations

from typing import Any

import gymnasium

from t2rd_core.errors import InputError
from t2rd_core.runtime.metadata import PolicyInfo
from t2rd_sim import ENV_IDS

_STORED_SETTINGS = {"image_size_px", "frames", "proprio", "action_repeat"}


def make_env(env_id: str, **settings: Any) -> gymnasium.Env:
    # Gymnasium would import the module in an id such as `module:Name`, and ids come from files.
    if env_id not in ENV_IDS.values():
        raise InputError(f"unknown environment {env_id!r}; known: {', '.join(ENV_IDS.values())}")
    return gymnasium.make(env_id, disable_env_checker=True, **settings)


def rebuild_env(info: PolicyInfo, **overrides: Any) -> gymnasium.Env:
    """The environment that a policy file was trained for."""
    if unknown := sorted(set(info.env_settings) - _STORED_SETTINGS):
        raise InputError(f"the policy file has the unknown setting {unknown[0]!r}; upgrade T2RD")
    return make_env(info.env_id, **info.env_settings | overrides)
