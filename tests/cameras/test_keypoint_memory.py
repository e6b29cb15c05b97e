import numpy as np
import pytest

from t2rd_core.cameras.keypoint_memory import KeypointMemory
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


def test_a_goal_that_was_taken_away_in_plain_view_does_not_return_behind_the_hand(cell):
    memory, camera_m = KeypointMemory(4), (0.5, 0.55, 0.6)
    for confidence in (SEEN, *[UNSEEN] * 4):
        note(memory, cell, camera_m, (0.35, -0.1), confidence)
    note(memory, cell, camera_m, GOAL_M, UNSEEN)
    assert not memory.hidden.any()
