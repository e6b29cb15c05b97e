"""Where pick lets go, when earlier runs have filled the bowl."""

import numpy as np

from t2rd_core.motion.release import ReleasePlaces
from t2rd_core.runtime.policy import Policy

BOWL_M = np.array([0.5, 0.1])


def let_go_m(places, wished_m):
    tool_m = np.append(wished_m, 0.08)
    assert places.detour_m_s(tool_m, BOWL_M, opens=False) is None
    while np.any(velocity_m_s := places.detour_m_s(tool_m, BOWL_M, opens=True)):
        tool_m = tool_m + 0.02 * velocity_m_s
    places.forget_choice()
    return tool_m[:2]


def test_an_object_is_let_go_where_the_policy_wishes_unless_an_earlier_one_lies_there():
    places, wished_m = ReleasePlaces(Policy("pick", "cpu").info.robot), BOWL_M + (0.02, 0.01)
    first_m, second_m = (let_go_m(places, wished_m) for _ in range(2))
    assert (first_m == wished_m).all() and np.linalg.norm(second_m - first_m) > 0.04
    assert np.linalg.norm(second_m - BOWL_M) < 0.03
