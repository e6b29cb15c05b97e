"""The released home of `t2rd_core.evaluation`."""

from t2rd_core.evaluation import *  # noqa: F403
from t2rd_core.evaluation import __all__  # noqa: F401
