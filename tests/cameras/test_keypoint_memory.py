from functools import partial

import numpy as np
import pytest

from t2rd_core.cameras.keypoint_memory import (
    KeypointMemory,
    are_fingers_confirmed,
)
from t2rd_sim.cell.cell import Cell

GOAL_M, SEEN, UNSEEN = np.array([0.6, 0.05]), np.ones(4), np.array([1, 1, 1, 0.0])


@pytest.fixture(scope="module")
def cell():
    return Cell("reach")


def note(memory, cell, camera_m, tool_xy_m, confidence):
    robot = cell.robot.with_camera(cell.robot.view_from(np.array(camera_m)))
    cell.reset(np.append(tool_xy_m, 0.03), GOAL_M)
    keypoints = robot.camera.pinhole.project(cell.landmarks_m())
    memory.note(robot, keypoints * confidence[:, None], confidence, cell.tool_position_m)
    return keypoints[3]


def test_a_goal_under_the_hand_is_remembered_from_the_side_where_the_hand_covers_it(cell):
    for camera_m, is_remembered in (((0.5, 0.55, 0.6), True), ((1.05, 0.0, 0.55), False)):
        memory = KeypointMemory(4)
        place = note(memory, cell, camera_m, (0.35, -0.1), SEEN)
        assert not memory.hidden[:, 2].any()
        for _ in range(4):
            note(memory, cell, camera_m, GOAL_M, UNSEEN)
        assert memory.hidden[3].tolist() == pytest.approx([*place, 1] if is_remembered else [0] * 3)


def test_a_goal_behind_the_forearm_is_remembered(cell):
    view = cell.robot.view_from(np.array([0.6, 0.6, 0.66]))
    robot, memory = cell.robot.with_camera(view), KeypointMemory(4)
    for tool_m, confidence in (((0.35, 0.2, 0.03), SEEN), ((0.6, 0.0, 0.03), UNSEEN)):
        cell.reset(np.array(tool_m), np.array([0.44, -0.22]))
        memory.note(robot, view.project(cell.landmarks_m()), confidence, cell.tool_position_m)
    assert memory.hidden[3, 2]


def test_a_goal_that_was_taken_away_in_plain_view_does_not_return_behind_the_hand(cell):
    memory, camera_m = KeypointMemory(4), (0.5, 0.55, 0.6)
    for confidence in (SEEN, *[UNSEEN] * 4):
        note(memory, cell, camera_m, (0.35, -0.1), confidence)
    note(memory, cell, camera_m, GOAL_M, UNSEEN)
    assert not memory.hidden.any()


def test_a_faint_sighting_counts_only_where_the_goal_was_seen_before(cell):
    memory, robot, tool_m = KeypointMemory(4), cell.robot, np.array([0.35, -0.1, 0.03])
    cell.reset(tool_m, GOAL_M)
    keypoints, faint = robot.camera.pinhole.project(cell.landmarks_m()), np.array([1, 1, 1, 0.2])
    for shift, confidence, is_known in (
        (0, faint, 0),
        (0, SEEN, 0),
        (0, faint, 1),
        (0.2, faint, 0),
    ):
        memory.note(robot, keypoints + np.outer((0, 0, 0, 1), (shift, 0)), confidence, tool_m)
        assert memory.hidden[3, 2] == is_known


def test_a_faint_tool_counts_only_where_the_joints_have_it(cell):
    cell.reset(tool_m := np.array([0.35, -0.1, 0.03]), GOAL_M)
    tip = cell.robot.camera.pinhole.project([tool_m])
    confirm = partial(KeypointMemory(4).confirm_tip, cell.robot)
    assert confirm((tip, [0.2]), tool_m) and not confirm((tip, [0.01]), tool_m)
    assert not confirm((tip, [0.2]), tool_m + (0, 0.05, 0))


@pytest.mark.parametrize(("task", "counts"), [("pick", True), ("insert", False)])
def test_faint_fingers_count_where_the_mount_puts_them_but_a_faint_part_never_does(task, counts):
    robot = Cell(task).robot
    tip = robot.wrist_camera.pinhole.project(robot.start_position_m)
    assert are_fingers_confirmed(robot, tip, 0.2) == counts
    assert not are_fingers_confirmed(robot, tip, 0.01)
    assert not are_fingers_confirmed(robot, tip + 0.5, 0.2)


def test_an_object_in_the_fingers_counts_as_seen_at_the_tool():
    robot, memory = Cell("pick").robot, KeypointMemory(5)
    memory.carry(robot, robot.start_position_m)
    *place, is_hidden = memory.hidden[-1]
    miss_m = robot.camera.pinhole.misses_m(np.array(place), robot.start_position_m)
    assert is_hidden and np.linalg.norm(miss_m) < 0.025 and not memory.hidden[:-1].any()


def test_the_joints_place_the_tip_only_while_the_camera_still_shows_it(cell):
    memory, tool_m = KeypointMemory(4), np.array([0.35, -0.1, 0.03])
    for confidence, is_placed in ((SEEN, True), (np.array([0.1, 1, 1, 1]), False)):
        note(memory, cell, (0.5, 0.55, 0.6), tool_m[:2], confidence)
        memory.place_tip(cell.robot, tool_m)
        assert (memory.hidden[0, 2] > 0.5) == is_placed
        assert memory.hidden[0, :2] == pytest.approx(
            cell.robot.camera.pinhole.project(tool_m) * is_placed, abs=1e-6
        )


@pytest.mark.parametrize(
    ("tip_confidence", "aside_m", "is_mended"),
    [(0.3, 0, True), (0.9, 0, False), (0.3, 0.05, False)],
)
def test_a_stray_tip_is_mended_only_by_a_hand_that_is_in_place(
    cell, tip_confidence, aside_m, is_mended
):
    cell.reset(tool_m := np.array([0.45, -0.1, 0.03]), GOAL_M)
    true = cell.robot.camera.pinhole.project(cell.landmarks_m())
    seen = true + np.outer((1, 0, 0, 0), (0.5, 0)), np.array([tip_confidence, 0.2, 0.2, 1])
    memory = KeypointMemory(4)
    mended, _ = memory.mend_tip(cell.robot, seen, tool_m + (0, aside_m, 0), 0.0)
    assert mended == pytest.approx(true if is_mended else seen[0], abs=0.01)
    assert memory.hidden[0, 2] == is_mended


@pytest.mark.parametrize(("tool_xy_m", "is_kept"), [(GOAL_M, True), ((0.35, -0.1), False)])
def test_a_goal_that_the_hand_shades_may_be_fainter_than_one_in_the_open(cell, tool_xy_m, is_kept):
    memory = KeypointMemory(4)
    for at_m, confidence in (((0.35, -0.1), SEEN), (tool_xy_m, np.array([1, 1, 1, 0.04]))):
        cell.reset(tool_m := np.append(at_m, 0.03), GOAL_M)
        keypoints = cell.robot.camera.pinhole.project(cell.landmarks_m())
        memory.note(cell.robot, keypoints, confidence, tool_m)
    assert memory.hidden[3, 2] == is_kept


@pytest.fixture
def box():
    """A memory that has seen the box, its corners, and a way to show it a frame."""
    cell, memory = Cell("peg"), KeypointMemory(7)
    robot = cell.robot.with_camera(cell.robot.view_from(np.array((0.5, 0.55, 0.7))))

    def show(tool_m, order=(0, 1, 2, 3), confidence=0.9, goal_m=GOAL_M):
        cell.reset(np.array(tool_m), goal_m)
        places = robot.camera.pinhole.project(cell.landmarks_m())
        places[3:] = places[3:][list(order)]
        memory.note(robot, places, np.repeat((1, confidence), (3, 4)), np.array(tool_m))
        return places[3:]

    return memory, show((0.35, -0.2, 0.12)), show


def test_corners_that_trade_names_beside_the_hand_leave_the_box_as_it_was(box):
    memory, corners, show = box
    assert not memory.hidden[:, 2].any()
    for order in ((1, 3, 0, 2), (0, 0, 2, 3), (3, 1, 1, 0)):
        show((*GOAL_M, 0.07), order)
        assert memory.hidden[3:] == pytest.approx(np.column_stack([corners, np.ones(4)]))


def test_a_box_that_is_moved_or_taken_away_is_not_kept(box):
    memory, _, show = box
    moved = show((0.35, -0.2, 0.12), goal_m=GOAL_M + (0, 0.1))
    assert memory.hidden[3:] == pytest.approx(np.column_stack([moved, np.zeros(4)]))
    for _ in range(4):
        show((0.35, -0.2, 0.12), confidence=0.0)
    assert not memory.hidden.any()


@pytest.mark.parametrize(
    ("confidence", "aside_m", "counts"), [(0.3, 0, True), (0.02, 0, False), (0.3, 0.05, False)]
)
def test_a_faint_part_is_left_to_the_wrist_camera_if_it_is_in_place(confidence, aside_m, counts):
    cell, memory = Cell("insert"), KeypointMemory(4)
    cell.reset(tool_m := np.array([0.45, -0.1, 0.08]), GOAL_M)
    seen = cell.robot.camera.pinhole.project(cell.landmarks_m()), np.full(4, confidence)
    memory.confirm_tip(cell.robot, seen, tool_m + (0, aside_m, 0))
    assert memory.hidden[0, 2] == counts
