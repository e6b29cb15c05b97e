"""The simulated cell and its tasks. Importing this package registers their Gymnasium ids."""

import os
import sys

import gymnasium

# MuJoCo and Mesa read these once, when they load.
if sys.platform == "linux":
    os.environ.setdefault("MUJOCO_GL", "egl")
    os.environ.setdefault("LP_NUM_THREADS", "0")  # helper threads only slow small pictures down

ENV_IDS = {"reach": "t2rd/Reach-v0", "peg": "t2rd/PegInBox-v0"}

for _task, _id in ENV_IDS.items():
    gymnasium.register(_id, entry_point="t2rd_sim.env:CellEnv", kwargs={"task": _task})
