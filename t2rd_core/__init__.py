"""Learning, running and studying T2RD policies. Imports neither ROS nor the simulator."""

import sys

from t2rd_core.aliases import Finder

sys.meta_path.insert(0, Finder())
