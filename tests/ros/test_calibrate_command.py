"""The node's side of a calibration. tests/calibration has the motion and the fit."""

import subprocess
import sys

import pytest
from rig import FakeArm, FakeCamera, asking, wait_for
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

from t2rd_ros import messages


def test_the_node_shows_its_calibration_and_ctrl_c_stops_a_new_one(rig):
    pose = "camera_position_m: [1.1, 0.04, 0.55]\ncamera_orientation_xyzw: [0.64, 0.64, -0.3, -0.3]"
    (rig.folder / "old.yaml").write_text(pose)
    markers = rig.listen(MarkerArray, "t2rd_policy/markers", messages.LATCHED)
    texts = rig.listen(String, "t2rd_policy/calibration", messages.LATCHED)
    arm = FakeArm(rig)
    FakeCamera(rig, asking())
    rig.start_policy(arm="sim", output="trajectory", calibration=str(rig.folder / "old.yaml"))
    shown = {marker.ns: marker for marker in wait_for(lambda: markers)[-1].markers}
    assert messages.xyz(shown["fixed camera"].points[0]) == pytest.approx([1.1, 0.04, 0.55])
    assert shown["table"].header.frame_id == "panda_link0" and len(shown["workspace"].points) == 24
    assert "[1.1, 0.04, 0.55]" in wait_for(lambda: texts)[-1].data

    out, start_m = rig.folder / "cell.yaml", arm.flange_m
    words = ["calibrate", "--node", f"{rig.namespace}/t2rd_policy", "--out", str(out)]

    def is_stopped_on_its_way():  # a stall of a busy computer can rightly end a try
        with subprocess.Popen([sys.executable, "-m", "t2rd_cli", *words]) as command:
            wait_for(lambda: command.poll() or rig.state.startswith("calibrating"), "the start")
            wait_for(lambda: command.poll() or arm.flange_m[2] > start_m[2] + 0.02, "the rise")
            command.terminate()
        return command.returncode == 130

    wait_for(is_stopped_on_its_way)
    wait_for(lambda: not rig.state.startswith("calibrating"), "the stop")
    assert rig.state.startswith(("disabled: on request", "fault")) and not out.exists()
