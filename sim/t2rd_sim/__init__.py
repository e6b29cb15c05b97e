"""The simulated cell and the benchmark. Importing this registers their Gymnasium ids."""

import os
import sys
from contextlib import suppress

import gymnasium

from t2rd_core.settings.catalogue import BENCHMARK_REPEATS, CELL_TASK_CLASSES

# MuJoCo and Mesa read these once, when they load.
if sys.platform == "linux":
    os.environ.setdefault("MUJOCO_GL", "egl")
    os.environ.setdefault("LP_NUM_THREADS", "0")  # helper threads only slow small images down

# PyPI's torch imports Triton with its first optimiser, and Triton's LLVM crashes as it loads if
# Mesa's is there already. So it goes first, unless it may be too late for that.
if "mujoco" not in sys.modules:
    with suppress(ImportError):
        import triton  # noqa: F401

CELL_IDS = {task: f"t2rd/{name}-v0" for task, name in CELL_TASK_CLASSES.items()}
BENCHMARK_IDS = {
    task: f"t2rd/{task.title().replace('-', '').replace('_', '')}-v0" for task in BENCHMARK_REPEATS
}
ENV_IDS = CELL_IDS | BENCHMARK_IDS

for _task, _id in ENV_IDS.items():
    _class = "env:CellEnv" if _task in CELL_IDS else "external.dmc:BenchmarkEnv"
    gymnasium.register(_id, entry_point=f"t2rd_sim.{_class}", kwargs={"task": _task})

OWN_TASK_ID = "t2rd/OwnTask-v0"  # takes a subclass of `t2rd_sim.tasks.Task` as `task`
gymnasium.register(OWN_TASK_ID, entry_point="t2rd_sim.env:CellEnv")

GYM_ID = "t2rd/Gym-v0"  # takes the id of the environment that it shows as `gym_id`
gymnasium.register(GYM_ID, entry_point="t2rd_sim.external.gym_env:GymEnv")
