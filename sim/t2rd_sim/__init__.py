"""The simulated cell and the benchmark. Importing this registers their Gymnasium ids."""

import os
import sys

import gymnasium

from t2rd_core.catalogue import BENCHMARK_REPEATS

# MuJoCo and Mesa read these once, when they load.
if sys.platform == "linux":
    os.environ.setdefault("MUJOCO_GL", "egl")
    os.environ.setdefault("LP_NUM_THREADS", "0")  # helper threads only slow small pictures down

CELL_IDS = {"reach": "t2rd/Reach-v0", "peg": "t2rd/PegInBox-v0"}
BENCHMARK_IDS = {
    task: f"t2rd/{task.title().replace('-', '').replace('_', '')}-v0" for task in BENCHMARK_REPEATS
}
ENV_IDS = CELL_IDS | BENCHMARK_IDS

for _task, _id in ENV_IDS.items():
    _class = "env:CellEnv" if _task in CELL_IDS else "benchmark.env:BenchmarkEnv"
    gymnasium.register(_id, entry_point=f"t2rd_sim.{_class}", kwargs={"task": _task})

GYM_ID = "t2rd/Gym-v0"  # takes the id of the environment that it shows as `gym_id`
gymnasium.register(GYM_ID, entry_point="t2rd_sim.gym_env:GymEnv")
