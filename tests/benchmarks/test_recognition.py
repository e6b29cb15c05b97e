import numpy as np
import pytest

from benchmarks.node import recognition
from t2rd_core.runtime.policy import PolicyOutput
from t2rd_sim.env import CellEnv


class CountsColours:
    """It stands still, and is sure of the peg where it sees green and of the box where red."""

    def observe(self, image, tool_position_m):
        red, green, blue = image.astype(float).transpose(2, 0, 1)
        shown = [(green > 1.3 * np.maximum(red, blue)), (red > 4 * np.maximum(green, blue))]
        return PolicyOutput(np.zeros(3), None, np.sum(shown, axis=(1, 2)) / 8)


@pytest.mark.parametrize("fault", [None, *recognition.FAULTS.values()])
def test_a_fault_takes_away_its_own_thing_and_no_other(fault):
    with CellEnv("peg", "plain") as env:
        film = recognition.watch(CountsColours(), env, 1, fault)
    alarms = [recognition.has_alarm(column) for column in film.T]
    assert alarms == [bool(fault) and fault.of == name for name in ("tool", "goal")]
    assert len(film) == (10 if fault else 50)


def test_an_alarm_takes_half_a_second_of_doubt_in_one_thing():
    film = np.ones((20, 2))
    film[3:7, 0] = film[7:11, 1] = 0.4
    assert not recognition.has_alarm(film)
    film[11, 1] = 0.4
    assert recognition.has_alarm(film)
