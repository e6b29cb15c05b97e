"""What the contact zone learns from one contact."""

import numpy as np
import pytest

from t2rd_core.motion.contact_zone import ContactZone
from t2rd_core.runtime.policy import Policy


def zone_of(name):
    robot = Policy(name, "cpu").info.robot
    return ContactZone(robot), robot.things[1].height_m


def test_a_contact_near_the_rims_height_tells_that_height_and_any_other_does_not():
    zone, rim_m = zone_of("peg")
    assert zone.rim_error_m == 0
    zone.touched_m += [np.array([0.5, 0, rim_m + above_m]) for above_m in (0.007, 0.04)]
    assert zone.rim_error_m == pytest.approx(0.007)
