"""Camera policies for robot arms: train one in simulation, score it, and run it.

    run = t2rd.train(task="reach", out="runs/reach")
    t2rd.evaluate(run, look="unseen").success_rate
    controller = t2rd.Controller(run, arm="my_arm.yaml", urdf="arm.urdf")

Importing this loads neither torch, MuJoCo nor ROS.
"""

import importlib
from typing import TYPE_CHECKING

from t2rd.api import Run, adapt, align, calibrate, evaluate, tolerance, train
from t2rd_core.errors import CheckFailed, InputError, Interrupted, T2rdError

__all__ = [
    "CheckFailed",
    "Command",
    "Controller",
    "InputError",
    "Interrupted",
    "Outcome",
    "Policy",
    "Refusal",
    "Run",
    "Score",
    "T2rdError",
    "adapt",
    "align",
    "calibrate",
    "evaluate",
    "tolerance",
    "train",
]

_ON_FIRST_USE = {
    "Command": "t2rd_core.motion.targets",
    "Controller": "t2rd_core.control.controller",
    "Outcome": "t2rd_core.runtime.outcome",
    "Policy": "t2rd_core.runtime.policy",
    "Refusal": "t2rd_core.runtime.outcome",
    "Score": "t2rd_core.evaluation",
}

if TYPE_CHECKING:
    from t2rd_core.control.controller import Controller
    from t2rd_core.evaluation import Score
    from t2rd_core.motion.targets import Command
    from t2rd_core.runtime.outcome import Outcome, Refusal
    from t2rd_core.runtime.policy import Policy
else:

    def __getattr__(name):
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module 't2rd' has no attribute {name!r}")
        return getattr(importlib.import_module(_ON_FIRST_USE[name]), name)

    def __dir__():
        return __all__
