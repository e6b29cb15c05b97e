"""Real nodes as processes, on private DDS domains that stay on loopback."""

import itertools
import os

import pytest

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"
rclpy = pytest.importorskip("rclpy", reason="needs ROS 2, or `pip install -e '.[ros]'`")

from rig import Rig  # noqa: E402

# Each test has its own, since discovery remembers an earlier test's topics for some time.
_domains = (str(20 + number % 60) for number in itertools.count(os.getpid()))


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", next(_domains))
    monkeypatch.setenv("ROS_LOG_DIR", str(tmp_path))
    rig = Rig(tmp_path)
    yield rig
    rig.close()
