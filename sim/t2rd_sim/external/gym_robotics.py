"""Makes Gymnasium-Robotics' environments, such as FetchReach, work with MuJoCo 4.

Its joint helpers assert `model.jnt_type[i] in (mjJNT_HINGE, mjJNT_SLIDE)`. That compares MuJoCo's
enum with a NumPy integer, which MuJoCo 4.2 finds unequal whatever their values are.
"""

from __future__ import annotations

import io
from contextlib import redirect_stderr
from typing import Any


def register_robotics() -> None:
    with redirect_stderr(io.StringIO()):  # it prints a notice about its Adroit tasks
        from gymnasium_robotics.utils import mujoco_utils

    for field in ("qpos", "qvel"):
        getter, setter = _accessors(field)
        setattr(mujoco_utils, f"get_joint_{field}", getter)
        setattr(mujoco_utils, f"set_joint_{field}", setter)


def _accessors(field: str) -> tuple[Any, Any]:
    def get(model: Any, data: Any, name: str) -> Any:
        return getattr(data.joint(name), field).copy()

    def put(model: Any, data: Any, name: str, value: Any) -> None:
        getattr(data.joint(name), field)[:] = value

    return get, put
