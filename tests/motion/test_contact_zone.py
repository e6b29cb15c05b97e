"""What the contact zone learns from one contact, and from one run, for the next."""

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


def test_the_tool_is_slow_high_over_a_bowl_once_that_may_hold_a_pile():
    zone, _ = zone_of("pick")
    zone.places_m, over_m, aside_m = [np.array([0.5, 0]), None], (0.5, 0.08, 0.1), (0.5, 0.25, 0.1)
    assert zone.distance_m(np.array(over_m)) > 0.02
    zone.may_hold_pile = True
    assert zone.distance_m(np.array(over_m)) == 0 and zone.distance_m(np.array(aside_m)) > 0.08
