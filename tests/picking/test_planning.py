"""Grasps, places and routes, for surfaces that are known exactly."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from t2rd_core.geometry.pose import about_z
from t2rd_core.picking.grasps import NoGrasp, choose_grasp, recentred
from t2rd_core.picking.hand_shape import Box, gap_m, grasp_yaws_rad, hand_boxes
from t2rd_core.picking.places import Goal, Load, releases
from t2rd_core.picking.routes import Waypoint, choose_route
from t2rd_core.picking.window import CLOSE_M, FIRST_OBJECT, WIDE_M, WINDOW_PX, Outline, window_on
from t2rd_core.runtime.policy import Policy

YAWS_RAD, NOTHING, MIDDLE_M = np.radians(np.arange(-90, 91, 7.5)), np.empty((0, 3)), (0.5, 0.0)


@cache
def robot(name="pick-any"):
    return Policy(name, "cpu").info.robot


def top(length_m, width_m, height_m, at_m=MIDDLE_M, yaw_deg=0.0):
    x_m, y_m = (np.arange(-side_m / 2, side_m / 2 + 1e-6, 0.002) for side_m in (length_m, width_m))
    points_m = np.dstack([*np.meshgrid(x_m, y_m, height_m)]).reshape(-1, 3)
    return points_m @ about_z(np.radians(yaw_deg)).T + (*at_m, 0)


def ring(radius_m, height_m, at_m=MIDDLE_M):
    turns_rad = np.linspace(0, 2 * np.pi, 90)
    around = np.column_stack([np.cos(turns_rad), np.sin(turns_rad), 0 * turns_rad])
    return radius_m * around + (*at_m, height_m)


@pytest.mark.parametrize("yaw_deg", [-75, -30, 0, 45])
def test_a_bar_is_taken_across_its_middle_below_its_top(yaw_deg):
    grasp = choose_grasp(robot(), top(0.14, 0.03, 0.05, yaw_deg=yaw_deg), NOTHING, YAWS_RAD)
    assert np.degrees(grasp.yaw_rad) == pytest.approx(yaw_deg, abs=1)
    assert grasp.tip_m == pytest.approx((*MIDDLE_M, 0.03), abs=0.003)
    assert grasp.width_m == pytest.approx(0.03, abs=0.005)


def test_the_fingers_come_down_on_the_sides_that_are_free():
    cube = top(0.04, 0.04, 0.04)
    assert choose_grasp(robot(), cube, NOTHING, YAWS_RAD).yaw_rad == 0
    beside = top(0.04, 0.04, 0.04, (0.5, 0.05))
    assert abs(choose_grasp(robot(), cube, beside, YAWS_RAD).yaw_rad) == pytest.approx(np.pi / 2)


def test_the_palm_keeps_clear_of_a_tall_neighbour_that_the_fingers_would_pass():
    tall = top(0.04, 0.04, 0.12, (0.5, -0.1))
    grasp = choose_grasp(robot(), top(0.04, 0.04, 0.04), tall, YAWS_RAD)
    assert grasp.yaw_rad == pytest.approx(np.pi / 2)  # and the camera is on the other side


@pytest.mark.parametrize(
    ("points_m", "others_m", "why"),
    [
        (top(0.12, 0.09, 0.04), NOTHING, "too wide: about 9. mm.*open to 80 mm"),
        (top(0.04, 0.04, 0.003), NOTHING, "too flat"),
        (top(0.04, 0.04, 0.3), NOTHING, "too tall"),
        (top(0.04, 0.04, 0.04, (0.76, 0)), NOTHING, "out of reach"),
        (top(0.04, 0.04, 0.04), ring(0.05, 0.08), "too close"),
    ],
)
def test_a_refusal_has_its_reason(points_m, others_m, why):
    with pytest.raises(NoGrasp, match=why):
        choose_grasp(robot(), points_m, others_m, YAWS_RAD)


def test_a_fixed_jaw_comes_down_just_beside_the_object():
    so101 = robot("pick-any-so101")
    grasp = choose_grasp(so101, top(0.03, 0.02, 0.025, (0.2, 0)), NOTHING, np.zeros(1))
    assert 0.008 < grasp.tip_m[1] + so101.fingers.inner_m[1] - 0.01 < 0.015
    held = Load.of(so101, top(0.03, 0.02, 0.025, (0.2, 0)), None, grasp).box
    assert held.y_m[1] == pytest.approx(so101.fingers.meet_m, abs=0.002)  # pushed up to that jaw


def test_a_wrist_that_stops_short_one_way_turns_the_other_way_to_the_same_grasp():
    so101, bar_m = robot("pick-any-so101"), top(0.07, 0.03, 0.025, (0.2, 0), yaw_deg=-75)
    grasp = choose_grasp(so101, bar_m, NOTHING, grasp_yaws_rad(so101))
    assert np.degrees(grasp.yaw_rad) == pytest.approx(105)
    assert grasp_yaws_rad(robot()) == pytest.approx(YAWS_RAD)


def test_a_second_look_shifts_the_grasp_only_across_and_only_for_the_same_width():
    grasp = choose_grasp(robot(), top(0.06, 0.03, 0.04), NOTHING, YAWS_RAD)
    shifted = recentred(robot(), grasp, top(0.06, 0.03, 0.04, (0.505, 0.008)))
    assert shifted.tip_m - grasp.tip_m == pytest.approx((0, 0.008, 0), abs=0.0015)
    assert recentred(robot(), grasp, top(0.06, 0.08, 0.04, (0.5, 0.02))) is grasp


CUBE = Load(Box((-0.02, 0.02), (-0.02, 0.02), -0.02), outline=None)


def container(radius_m, height_m, *contents_m):
    rim_m = ring(radius_m, height_m)
    around_m = np.vstack([rim_m, *contents_m])
    return Goal(np.array([*MIDDLE_M, 0]), around_m, rim_m[:, :2].astype(np.float32))


def test_an_object_is_set_down_on_the_table_and_not_dropped():
    release = releases(robot(), Goal(np.array([0.6, 0.1, 0]), NOTHING), CUBE, 0.3)[0]
    assert release.tip_m == pytest.approx((0.6, 0.1, 0.026)) and release.yaw_rad == 0.3
    assert not releases(robot(), Goal(np.array([0.8, 0, 0]), NOTHING), CUBE, 0.0)


def test_each_yaw_has_a_release_and_the_least_turn_comes_first():
    yaws_rad = [one.yaw_rad for one in releases(robot(), ON_TABLE, CUBE, 0.3)]
    assert yaws_rad == pytest.approx([0.3, 0, np.pi / 4, -np.pi / 4, np.pi / 2])


def test_a_window_from_close_by_is_no_wider_than_the_wrist_cameras_image():
    near = window_on(np.zeros(3), np.array([0.03, 0, 0.08]), CLOSE_M)
    assert near.fov_deg < robot("pick-any-so101").wrist_camera.fov_deg


def test_the_open_fingers_go_into_a_wide_container_and_stay_above_a_narrow_one():
    assert releases(robot(), container(0.09, 0.04), CUBE, 0.0)[0].tip_m[2] < 0.036
    assert releases(robot(), container(0.05, 0.06), CUBE, 0.0)[0].tip_m[2] > 0.069


def test_an_object_that_lies_across_the_rim_is_not_in_the_container():
    goal, near_rim_m = container(0.075, 0.04), np.append(np.add(MIDDLE_M, (0.06, 0)), 0.02)
    assert goal.has(near_rim_m, width_m=0.016) and not goal.has(near_rim_m, width_m=0.06)


def outline(length_m, aside_m=0.0, guessed_m=0.04):
    """Of a grey bar that is 4 cm wide and high, from a slant, with a guess of its height."""
    window = window_on(np.array([*MIDDLE_M, 0.04]), np.array([0.62, 0, 0.25]), WIDE_M)
    line, maps = np.linspace(-1, 1, WINDOW_PX), np.zeros((5, WINDOW_PX, WINDOW_PX), np.float32)
    places_m = window.on_plane_m(np.dstack(np.meshgrid(line, line)), 0.04) - MIDDLE_M
    maps[FIRST_OBJECT] = (np.abs(places_m - (aside_m, 0)) < (0.02, length_m / 2)).all(2)
    maps[-1] = guessed_m
    return Outline(window, np.full((WINDOW_PX, WINDOW_PX, 3), 99, np.uint8), maps, 1.0)


BAR = Load(Box((-0.05, 0.05), (-0.02, 0.02), -0.02), outline(0.1))
ON_TABLE = Goal(np.array([*MIDDLE_M, 0]), NOTHING)


@pytest.mark.parametrize(
    ("goal", "load", "seen", "is_there"),
    [
        (ON_TABLE, BAR, outline(0.1, 0.02), True),
        (ON_TABLE, BAR, outline(0.1, 0.04), False),
        (ON_TABLE, BAR, outline(0.1, 0.02, guessed_m=0.08), False),  # it may stand on its end
        (ON_TABLE, BAR, outline(0.05), False),  # only a part shows
        (ON_TABLE, BAR._replace(box=CUBE.box), outline(0.05), True),  # one view had too much
        (container(0.06, 0.04), BAR, outline(0.1, 0.02, guessed_m=0.1), True),
    ],
)
def test_all_of_the_object_must_be_seen_in_the_goal(goal, load, seen, is_there):
    assert (goal.place_of(load, seen) is not None) == is_there


@pytest.mark.parametrize(("aside_m", "stands"), [(0.02, True), (0.07, False)])
def test_a_doubted_container_does_not_lead_away_from_the_point(aside_m, stands):
    goal, point_m = container(0.11, 0.03), np.array([0.5, aside_m, 0])
    doubted = goal.doubted(point_m, outline(0.1))
    assert (doubted is goal) == stands
    assert doubted.place_m == pytest.approx(goal.place_m if stands else point_m)


def test_it_is_put_beside_what_a_container_holds():
    goal = container(0.11, 0.03, top(0.04, 0.04, 0.045))
    release = releases(robot(), goal, CUBE, 0.0)[0]
    assert release.tip_m[2] < 0.045 and goal.has(release.tip_m)
    assert np.abs(release.tip_m[:2] - MIDDLE_M).max() > 0.04


def test_a_yaw_that_has_failed_gives_way_to_one_that_is_as_good():
    grasp = choose_grasp(robot(), top(0.04, 0.04, 0.04), NOTHING, YAWS_RAD, failed_rad=[0.0])
    assert abs(grasp.yaw_rad) == pytest.approx(np.pi / 2)


def route(obstacles_m, *load):
    start, end = (Waypoint(np.array([0.6, y_m, 0.2]), 0.0) for y_m in (-0.22, 0.22))
    return choose_route(robot(), [*hand_boxes(robot()), *load], obstacles_m, start, end)


@pytest.mark.parametrize(
    ("height_m", "load"), [(0.3, ()), (0.15, [CUBE.box._replace(bottom_m=-0.1)])]
)
def test_a_route_goes_round_what_the_hand_or_its_load_would_strike(height_m, load):
    post_m = top(0.04, 0.04, height_m, (0.6, 0))
    assert len(route(post_m - (0, 0, height_m / 2), *load)) == 1
    corners_m = [(0.6, -0.22, 0.2), *(point.tip_m for point in route(post_m, *load))]
    way_m = np.linspace(corners_m[:-1], corners_m[1:], 40).reshape(-1, 3)
    assert min(gap_m([*hand_boxes(robot()), *load], post_m, tip_m, 0.0) for tip_m in way_m) > 0.005


def test_a_route_takes_two_corners_round_a_wall_and_keeps_off_the_workspaces_near_edge():
    wall_m = top(0.3, 0.02, 0.3, (0.62, 0))
    places_m = np.array([point.tip_m for point in route(wall_m)])
    assert len(np.unique(places_m, axis=0)) == 3 and 0.32 < places_m[:, 0].min() < 0.4


def test_a_route_goes_over_a_wall_as_long_as_the_workspace_is_high_enough():
    assert 0.235 < route(top(0.7, 0.02, 0.22))[-1].tip_m[2] < 0.25
    assert route(top(0.7, 0.02, 0.26)) is None


def test_a_narrowed_workspace_is_kept():
    narrow = replace(robot(), workspace_max_m=(0.65, 0.26, 0.26))
    with pytest.raises(NoGrasp, match="out of reach"):
        choose_grasp(narrow, top(0.03, 0.03, 0.04, (0.69, 0)), NOTHING, YAWS_RAD)
