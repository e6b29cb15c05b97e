"""The cell's tasks, one file each. `t2rd_core.settings.catalogue.CELL_TASK_CLASSES` lists them."""

from __future__ import annotations

import pkgutil
import runpy
from functools import lru_cache
from inspect import isabstract
from pathlib import Path

from t2rd_core.errors import InputError
from t2rd_core.runtime.parts import GoalCondition, Thing
from t2rd_core.settings.catalogue import CELL_TASK_CLASSES
from t2rd_core.settings.scene import Scene
from t2rd_sim.tasks.peg import PegInBox
from t2rd_sim.tasks.pose_task import Placement, PoseTask
from t2rd_sim.tasks.reach import Reach
from t2rd_sim.tasks.task import OffsetTask, Point, Task, closeness

__all__ = [
    "TASKS",
    "GoalCondition",
    "OffsetTask",
    "PegInBox",
    "Placement",
    "Point",
    "PoseTask",
    "Reach",
    "Task",
    "Thing",
    "closeness",
    "load_task",
    "make_task",
]

TASKS: dict[str, type[Task]] = {
    name: pkgutil.resolve_name(f"{__name__}.{name.replace('-', '_')}:{class_name}")
    for name, class_name in CELL_TASK_CLASSES.items()
}


def make_task(name: str | type[Task], scene: Scene) -> Task:
    """A name may come from a stored file, so it never loads code."""
    if not isinstance(name, str):
        return name(scene)
    if name not in TASKS:
        raise InputError(f"unknown task {name!r}; choose from {', '.join(TASKS)}")
    return TASKS[name](scene)


def load_task(file: str | Path) -> type[Task]:
    """Runs the user's file, and gives the class that it calls `TASK`."""
    path = Path(file).expanduser().absolute()
    try:
        return _load(path, path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from None


@lru_cache(maxsize=8)  # by content too, since a notebook outlives an edit
def _load(path: Path, _content: bytes) -> type[Task]:
    task = runpy.run_path(str(path), run_name=path.name).get("TASK")
    if not (isinstance(task, type) and issubclass(task, Task)):
        raise InputError(f"{path} must end with `TASK = ` and a subclass of t2rd_sim.tasks.Task")
    if isabstract(task):
        missing = ", ".join(sorted(task.__abstractmethods__))
        raise InputError(f"{path}: {task.__name__} must define {missing}")
    # The policy file records which file it was.
    return type(task.__name__, (task,), {"name": path.name})
