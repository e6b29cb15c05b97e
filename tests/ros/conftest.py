"""Real nodes as processes, on a private DDS domain that stays on loopback."""

import os

import pytest

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_DOMAIN_ID"] = str(20 + os.getpid() % 60)
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"
rclpy = pytest.importorskip("rclpy", reason="needs ROS 2, or `pip install -e '.[ros]'`")

from rig import Rig  # noqa: E402


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_LOG_DIR", str(tmp_path))
    rig = Rig(tmp_path)
    yield rig
    rig.close()
