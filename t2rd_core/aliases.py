"""The modules and names of T2RD 0.1 that have moved since. Importing them still works.

To move or rename something public, add it to `MOVED`. `*` is where the rest of a module went.
"""

from __future__ import annotations

import importlib
import pkgutil
from functools import cache, partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

_LEARNING = "t2rd_core.learning"

# Old module -> old name -> `module`, or `module:name` if the name changed too.
MOVED: dict[str, dict[str, str]] = {
    f"{_LEARNING}.agent": {
        "Agent": __name__,
        "Metrics": f"{_LEARNING}.sac",
        "OFFSET_SIZE": f"{_LEARNING}.privileged_learner",
        "make_pilot": f"{_LEARNING}.learner:make_policy_network",
    },
    f"{_LEARNING}.examiner": {
        "*": f"{_LEARNING}.run_evaluator",
        "Examiner": f"{_LEARNING}.run_evaluator:RunEvaluator",
    },
    f"{_LEARNING}.export": {"load_pilot": f"{_LEARNING}.export:load_policy_network"},
    f"{_LEARNING}.pilot": {
        "*": f"{_LEARNING}.policy_network",
        "Pilot": f"{_LEARNING}.policy_network:PolicyNetwork",
    },
    f"{_LEARNING}.replay": {
        "*": f"{_LEARNING}.replay_buffer",
        "Replay": f"{_LEARNING}.replay_buffer:ReplayBuffer",
    },
    "t2rd_core.method_settings": {"*": "t2rd_core.methods.settings"},
    "t2rd_core.methods": dict.fromkeys(
        ("check_method", "find_method", "method_names"), "t2rd_core.method_registry"
    ),
    "t2rd_core.runtime.settings": {"Settings": "t2rd_core.runtime.settings:CheckedSettings"},
    "t2rd_core.settings": {},  # see _REGROUPED
    "t2rd_core.studies.adaptation": {
        "*": f"{_LEARNING}.adaptation",
        "load_adapting_agent": f"{_LEARNING}.adaptation:load_adapting_learner",
    },
    "t2rd_core.studies.evaluation": {"*": "t2rd_core.evaluation"},
    "t2rd_sim.cell": {"MAX_TEXTURE_PX": "t2rd_sim.model"},
    "t2rd_sim.ik": {"Upright": "t2rd_sim.ik:IkSolver"},
    "t2rd_sim.own_arm.description": {"Joint": "t2rd_core.runtime.links"},
    "t2rd_sim.panda": dict.fromkeys(
        ("mjcf_actuators", "mjcf_assets", "mjcf_body"), "t2rd_sim.mjcf_text"
    ),
}
_REGROUPED = {
    "ViewSettings": "look videos action_repeat paired near_start_share training_episode_steps "
    "proprio image_size_px frames",
    "NetworkSettings": "",
    "SacSettings": "critic_input stored_features encoder_target_rate",
    "AuxiliarySettings": "keypoint_learning_rate muon_learning_rate keypoint_weight offset_weight "
    "normalised_losses ema_rate",
}


class Agent:
    """Becomes the learner that the settings choose, and so does a subclass of it."""

    def __new__(cls, settings: Any = None, *_: Any, **__: Any) -> Any:
        if settings is None:  # a copy
            return super().__new__(cls)
        learner = importlib.import_module(f"{_LEARNING}.learner").learner_class(settings)
        return super().__new__(type(cls.__name__, (cls, learner), {}))

    def __init__(self, settings: Any, sizes: Any, device: Any) -> None:
        method = importlib.import_module(f"{_LEARNING}.learner").make_method(settings, sizes)
        super().__init__(method, sizes, device)  # type: ignore[call-arg]


@cache
def _regrouped(name: str) -> type:
    """A group of settings, with those that have gone to other groups as well."""
    from pydantic import create_model

    fields = pkgutil.resolve_name("t2rd_core.settings:Settings").model_fields
    gone = {key: (fields[key].annotation, fields[key]) for key in _REGROUPED[name].split()}
    group = pkgutil.resolve_name(f"{_LEARNING}.sac_settings:{name}")
    return create_model(name, __base__=group, **gone)  # type: ignore[call-overload]


def _look_up(old_module: str, name: str) -> Any:
    if old_module == "t2rd_core.settings" and name in _REGROUPED:
        return _regrouped(name)
    moved = MOVED[old_module]
    place = moved.get(name, None if name.startswith("__") else moved.get("*"))
    if place is None:
        raise AttributeError(f"module {old_module!r} has no attribute {name!r}")
    module, _, new_name = place.partition(":")
    return getattr(importlib.import_module(module), new_name or name)


class _Loader(SourceFileLoader):
    """Runs the module's file, if it still has one, and lets it look up its old names."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_look_up, self.name)
        if self.path:
            super().exec_module(module)
            return
        moved = MOVED[self.name]
        rest = dir(importlib.import_module(moved["*"])) if "*" in moved else []
        vars(module)["__all__"] = [name for name in (*moved, *rest) if name[0].isalpha()]


class Finder:
    """For `sys.meta_path`. Nothing is imported on its account until an old name is asked for."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in MOVED:
            return None
        spec = PathFinder.find_spec(name, path) or ModuleSpec(name, None)
        spec.loader = _Loader(name, spec.origin or "")
        return spec
