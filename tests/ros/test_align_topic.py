import json

import numpy as np
from rig import FakeCamera
from sensor_msgs.msg import CameraInfo
from stand_ins import encode

from benchmarks.cameras.alignment import LENS, photograph, printed
from t2rd_cli.main import main
from t2rd_ros import messages
from t2rd_sim.cell.cell import Cell


def test_a_live_camera_in_its_trained_place_passes(rig, capsys):
    rgb = photograph(Cell("reach").mounts["image"], printed("aruco"), np.random.default_rng(0))
    infos = rig.node.create_publisher(CameraInfo, "camera_info", messages.LATCHED)
    infos.publish(messages.camera_info_message(rig.header(), LENS))
    FakeCamera(rig, lambda: encode(rgb, "bgr8"))
    flags = ["--image-topic", f"{rig.namespace}/image", "--overlay", str(rig.folder / "both.png")]
    assert main(["align", "reach", *flags, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["errors"]["camera_shift_m"] < 0.005
