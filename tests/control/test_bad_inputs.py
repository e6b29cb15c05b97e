"""What `Controller` says of inputs in the wrong form."""

import numpy as np
import pytest
from desk import Desk
from dots import DotBench, DotPolicy
from PIL import Image

import t2rd


@pytest.mark.parametrize("image", [np.zeros((3, 48, 64), np.float32), Image.new("RGB", (8, 8))])
def test_an_image_of_the_wrong_kind_is_named(image):
    controller = t2rd.Controller("reach", max_wait_s=0.5)
    controller.enable(0.0, wait=True)
    for tick in range(30):
        controller.step(0.02 * tick, image)
    assert controller.outcome.name == "no_image" and "uint8 RGB" in controller.outcome.reason


def test_none_for_a_joint_is_a_missing_reading(tmp_path):
    desk = Desk(tmp_path)
    desk.drive((1, 0, 0), 0.3)
    desk.readings = lambda joints_rad: [[*joints_rad[:6], None]]
    desk.run(0.5)
    assert desk.outcome == "stale_joints" and "panda_joint7" in desk.controller.outcome.reason


def test_a_key_of_the_arm_needs_an_arm():
    with pytest.raises(t2rd.InputError, match="max_force_n has no effect without an arm"):
        t2rd.Controller("peg", max_force_n=20)


@pytest.mark.parametrize("reading", [100.0, 1.0, 0.08])
def test_a_gripper_reading_in_another_unit_keeps_the_arm_still(reading):
    bench = DotBench(DotPolicy("pick"), max_wait_s=1)
    bench.finger = dict.fromkeys(bench.finger, reading)
    assert "outside its trained range of 0 to 0.04" in bench.do("enable").reason
    assert np.ptp(bench.path_m, axis=0).max() == 0
