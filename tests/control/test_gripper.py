"""What the controller makes of a gripper's readings, and what it says of its force."""

import pytest
from stand_ins import robot

from t2rd_core.arms.gripper_goals import force_notice, force_parameters
from t2rd_core.arms.settings import load_arm
from t2rd_core.control.gripper import Gripper
from t2rd_core.runtime.parts import Jaws

JAWS = Jaws("finger", 0.0, 0.04, 0.02)


class Hand:
    def __init__(self, period_s=0.02):
        self.gripper, self.now_s, self._period_s = Gripper(JAWS, "finger"), 0.0, period_s
        self.read(0.04)

    def read(self, *positions):
        for position in positions:
            self.now_s += self._period_s
            self.gripper.read({"finger": position}, self.now_s)

    def close_to(self, position):
        self.gripper.tell(False, self.now_s)
        steps = round(1 / self._period_s)
        self.read(*(max(position, 0.04 - 0.05 * n * self._period_s) for n in range(2 * steps)))
        return self


@pytest.mark.parametrize("period_s", [0.02, 1 / 15])
@pytest.mark.parametrize("wrong", [0.0, 0.015, 0.04])
def test_one_wrong_reading_changes_nothing_but_a_lasting_one_does(period_s, wrong):
    hand = Hand(period_s).close_to(0.0215)
    hand.read(wrong)
    assert hand.gripper.holds and hand.gripper.opening_for_policy == JAWS.opening(JAWS.holding)
    hand.read(0.0215, *[0.0] * 8)
    assert not hand.gripper.holds and hand.gripper.opening_for_policy == -1


def test_an_object_that_settles_in_the_fingers_stays_held():
    hand = Hand().close_to(0.0215)
    for step in range(40):
        hand.read(0.0215 - step * 1e-4)
        assert hand.gripper.holds


def test_fingers_that_close_on_nothing_hold_nothing_and_that_is_told():
    gripper = Hand().close_to(0.0).gripper
    assert not gripper.has_held and "stopped at 0% of" in gripper.oddity


@pytest.mark.parametrize("step_m", [0.0002, 0.0003, 0.0005, 0.001])
def test_fingers_that_have_only_begun_to_close_again_hold_nothing(step_m):
    hand = Hand()
    hand.gripper.suit(JAWS, takes_any_width=True)
    hand.read(0.0385, 0.0395, *[0.04] * 20)  # their last move that counts ends just short of open
    hand.gripper.tell(False, hand.now_s)
    for step in range(1, 15):
        hand.read(0.04 - step * step_m)
        assert not hand.gripper.holds


def test_a_reading_with_an_old_stamp_is_stale():
    gripper = Gripper(JAWS, "finger")
    gripper.read({"finger": 0.04}, 0.0, age_s=30.0)
    fault = gripper.find_fault(0.0, is_running=False)
    assert fault.cause == "stale_gripper" and "30.00 s after" in fault.detail


@pytest.mark.parametrize(
    ("keys", "parameters", "words"),
    [
        ({"gripper": "franka"}, {}, "30 N at the least"),
        ({"gripper": "franka", "gripper_effort": 40}, {}, None),
        ({"gripper": "position"}, {}, "ignores gripper_effort"),
        ({"gripper": "gripper_command"}, {}, "ignores gripper_effort"),
        ({"gripper": "gripper_command"}, {"gains.finger.p": 50.0}, None),
        ({"gripper": "gripper_command", "gripper_force_is_set": True}, {}, None),
        ({"gripper": "parallel_gripper_command"}, {"max_effort_interface": ""}, "set its max_eff"),
        ({"gripper": "parallel_gripper_command"}, {"max_effort_interface": "j/effort"}, None),
    ],
)
def test_a_gripping_force_that_the_driver_ignores_is_told(keys, parameters, words):
    arm = load_arm("sim", robot("pick"), {"gripper_force_is_set": False} | keys)
    assert parameters.keys() <= set(force_parameters(arm, "finger"))
    notice = force_notice(arm, parameters)
    assert words in notice if words else notice is None
