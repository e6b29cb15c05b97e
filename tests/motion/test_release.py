"""How pick moves over the bowl, and where it lets go, when other objects may lie in there."""

import math

import numpy as np
import pytest

from t2rd_core.motion.contact_zone import ContactZone
from t2rd_core.motion.piles import on_others_m
from t2rd_core.motion.release import ReleasePlaces
from t2rd_core.runtime.policy import Policy

BOWL_M = np.array([0.5, 0.1])
ROBOT = Policy("pick", "cpu").info.robot


def detour_end_m(places, tool_m, opens=False, touched_m=()):
    while np.any(velocity_m_s := places.detour_m_s(tool_m, BOWL_M, opens, touched_m)):
        tool_m = tool_m + 0.02 * velocity_m_s
    assert velocity_m_s is not None
    return tool_m


def test_an_object_is_let_go_where_the_policy_wishes_unless_an_earlier_one_lies_there():
    places, wished_m = ReleasePlaces(ROBOT), np.append(BOWL_M + (0.02, 0.01), 0.08)
    assert places.detour_m_s(wished_m, BOWL_M, opens=False, touched_m=()) is None
    assert (detour_end_m(places, wished_m, opens=True) == wished_m).all()
    places.forget_choice()
    second_m = detour_end_m(places, wished_m, opens=True)
    assert math.dist(second_m, wished_m) > 0.04 and math.dist(second_m[:2], BOWL_M) < 0.03
    assert second_m[2] < 0.085


def test_an_object_is_not_let_go_over_the_bowls_wall():
    end_m = detour_end_m(ReleasePlaces(ROBOT), np.append(BOWL_M + (0.02, 0.048), 0.11), opens=True)
    assert math.dist(end_m[:2], BOWL_M) < 0.032


@pytest.mark.parametrize(
    ("seen_x_m", "yaw_rad", "is_in_bowl"),
    [(-0.08, 0, True), (-0.095, 0, False), (0.08, 0, False), (0.08, math.pi, True)],
)
def test_a_cube_that_seems_to_be_in_the_far_wall_lies_higher_up(seen_x_m, yaw_rad, is_in_bowl):
    offsets_m = np.array([[0.0, 0.0], [seen_x_m, 0.0]])
    assert (on_others_m(ROBOT, offsets_m, 0.1, yaw_rad) < ROBOT.goal.radius_m) == is_in_bowl


def test_a_policy_that_gets_no_lower_is_helped_down_before_the_hand_opens():
    places, tool_m = ReleasePlaces(ROBOT), np.append(BOWL_M, 0.1)
    for _ in range(15):
        assert places.detour_m_s(tool_m, BOWL_M, opens=False, touched_m=()) is None
    assert detour_end_m(places, tool_m) == pytest.approx([*BOWL_M, 0.084], abs=0.001)


def test_a_hand_that_was_deep_in_the_bowl_lets_go_rather_than_rise_again():
    places = ReleasePlaces(ROBOT)
    assert places.detour_m_s(np.append(BOWL_M, 0.07), BOWL_M, opens=False, touched_m=()) is None
    assert detour_end_m(places, np.append(BOWL_M, 0.072))[2] == 0.072


@pytest.mark.parametrize(("height_m", "is_full"), [(0.064, False), (0.089, False), (0.1, True)])
def test_a_contact_tells_one_layer_from_a_pile(height_m, is_full):
    places, tool_m = ReleasePlaces(ROBOT), np.append(BOWL_M, height_m)
    end_m = detour_end_m(places, tool_m, touched_m=[tool_m])
    assert places.is_full == is_full == (end_m[2] > 0.11) == (math.dist(end_m[:2], BOWL_M) < 0.02)
    assert end_m[2] > height_m


@pytest.mark.parametrize(
    ("height_m", "wider_mm", "is_felt"), [(0.1, 0.8, True), (0.1, 0.4, False), (0.07, 0.8, False)]
)
def test_fingers_that_are_pried_apart_twice_tell_the_edge_of_a_pile(height_m, wider_mm, is_felt):
    places, tool_m = ReleasePlaces(ROBOT), np.append(BOWL_M, height_m)
    for tries in (1, 2):
        places.note_grip(np.append(BOWL_M, 0.12), BOWL_M, 0.0)
        places.note_grip(tool_m, BOWL_M, wider_mm / 40)
        assert (detour_end_m(places, tool_m, opens=True)[2] > 0.11) == is_felt
        assert places.is_full == (is_felt and tries == 2)


def held_keypoints(risen_m):
    """Of a cube that has slid up in the fingers by this much."""
    top_m = ROBOT.start_position_m + (0, 0, 0.02 + risen_m)
    return ROBOT.wrist_camera.pinhole.project(
        top_m + np.pad(ROBOT.carried.points_m, ((0, 0), (0, 1)))
    )


@pytest.mark.parametrize(
    ("height_m", "risen_mm", "ends"),
    [
        (0.1, (2, 3), "full"),
        (0.07, (2, 3), "let go"),  # one layer
        (0.1, (1, 1), None),
        (0.1, (3, 0, 3), None),
        (0.1, (-3, -3), None),
    ],
)
def test_a_cube_that_is_seen_to_slide_up_has_met_something(height_m, risen_mm, ends):
    places, tool_m = ReleasePlaces(ROBOT), np.append(BOWL_M, height_m)
    places.note_view(np.append(BOWL_M, 0.12), BOWL_M, held_keypoints(0))
    for mm in risen_mm:
        places.note_view(tool_m, BOWL_M, held_keypoints(mm / 1000))
    detour_m_s = places.detour_m_s(tool_m, BOWL_M, opens=False, touched_m=())
    assert (detour_m_s is None, places.is_full) == (ends is None, ends == "full")


def test_a_cube_that_has_slid_on_one_layer_still_tells_a_pile_beside_it():
    places = ReleasePlaces(ROBOT)
    views = [(0.12, 0), (0.07, 2), (0.07, 3), (0.12, 3), (0.1, 3), (0.1, 3), (0.1, 5), (0.1, 6)]
    for height_m, mm in views:
        assert not places.is_full
        places.note_view(tool_m := np.append(BOWL_M, height_m), BOWL_M, held_keypoints(mm / 1000))
        places.detour_m_s(tool_m, BOWL_M, opens=False, touched_m=())
    assert places.is_full


def test_the_hand_crosses_the_bowl_above_two_cubes_and_sinks_only_straight_and_with_a_load():
    zone, tool_m = ContactZone(ROBOT), np.append(BOWL_M - (0.2, 0), 0.07)
    zone.places_m, lowest_m = [BOWL_M, None], np.inf
    for _ in range(300):
        tool_m = tool_m + 0.01 * zone.past_pile(tool_m, np.array([0.2, 0, 0]))
        if abs(tool_m[0] - BOWL_M[0]) < 0.09:
            lowest_m = min(lowest_m, tool_m[2])
    assert tool_m[0] > BOWL_M[0] + 0.2 and lowest_m > 0.004 + 2 * 0.04 + 0.02
    inside_m, slanting_m_s = np.append(BOWL_M, 0.09), np.array([0.03, 0, -0.1])
    assert not zone.past_pile(inside_m, slanting_m_s).any()
    zone.holds = True
    assert zone.past_pile(inside_m, slanting_m_s) == pytest.approx([0, 0, -0.1])
