"""Reach and peg in metres: the same state gives the same z from any camera."""

import numpy as np
import pytest
import torch

import t2rd
from t2rd_core.learning.vision.metric_encoder import MetricEncoder
from t2rd_core.settings.resolve import resolve
from t2rd_sim.cell.cell import Cell

CAMERAS_M = [(1.05, 0.0, 0.55), (0.5, 0.7, 0.4), (0.75, -0.25, 0.8)]


def near_goal(task):
    cell = Cell(task)
    cell.reset(np.array([0.47, 0.02, cell.robot.start_position_m[2]]), np.array([0.52, 0.08]))
    return cell


def content(cell, camera_m, change=lambda keypoints: keypoints):
    robot = cell.robot.with_camera(cell.robot.view_from(np.array(camera_m)))
    keypoints = change(robot.camera.pinhole.project(cell.landmarks_m()))
    encoder = MetricEncoder(resolve({"task": robot.task}), robot)
    inputs = (torch.tensor(x, dtype=torch.float32)[None] for x in (keypoints, cell.tool_position_m))
    return encoder.content(*inputs)[0].numpy()


@pytest.mark.parametrize("task", ["reach", "peg"])
def test_z_starts_with_the_true_offset_wherever_the_camera_stands(task):
    cell = near_goal(task)
    first, *others = (content(cell, camera_m) for camera_m in CAMERAS_M)
    np.testing.assert_allclose(0.06 * first[:2], -cell.offset_m[:2], atol=5e-4)
    np.testing.assert_allclose(others, [first] * 2, atol=0.01)


def test_two_keypoints_on_one_corner_do_not_move_the_box():
    cell = near_goal("peg")
    doubled = content(cell, CAMERAS_M[1], lambda keypoints: keypoints[[0, 1, 2, 3, 4, 5, 5]])
    np.testing.assert_allclose(0.06 * doubled[:2], -cell.offset_m[:2], atol=0.002)


def test_a_keypoint_that_lies_a_diagonal_away_from_a_corner_does_not_move_the_box():
    cell = near_goal("peg")
    camera, points_m = cell.robot.view_from(np.array(CAMERAS_M[1])), cell.landmarks_m()
    points_m[4] = 2 * points_m[3] - points_m[6]
    astray = content(cell, CAMERAS_M[1], lambda _: camera.project(points_m))
    np.testing.assert_allclose(0.06 * astray[:2], -cell.offset_m[:2], atol=0.003)


@pytest.mark.parametrize("name", ["reach", "reach-ur5e", "reach-so101", "peg"])
def test_a_shipped_policy_heads_for_a_goal_on_any_side_and_at_any_distance(name):
    policy, rng = t2rd.Policy(name, "cpu"), np.random.default_rng(0)
    robot, image = policy.info.robot, np.zeros((96, 96, 3), np.uint8)
    corners = np.array([(1, -1), (1, 1), (-1, -1), (-1, 1)] if name == "peg" else [(0, 0)])
    goal = robot.things[1]
    for tool_m, goal_m in rng.uniform(robot.workspace_min_m, robot.workspace_max_m, (150, 2, 3)):
        tool_m[2], goal_m[2] = robot.start_position_m[2], goal.height_m
        way_m = (goal_m - tool_m)[:2]
        of_goal_m = goal_m + np.pad(corners * goal.half_size_m, ((0, 0), (0, 1)))
        places = robot.camera.pinhole.project([*(tool_m + robot.hand_keypoints_m()), *of_goal_m])
        told = np.pad(places, ((0, 0), (0, 1)), constant_values=1).astype(np.float32)
        action = policy.observe(image, tool_m, hidden_keypoints=told).action
        assert action[:2] @ way_m > 0 or np.hypot(*way_m) < 0.02, (tool_m, goal_m)


def test_the_shipped_peg_goes_straight_down_over_the_middle_of_its_box():
    policy, cell = t2rd.Policy("peg", "cpu"), Cell("peg")
    for height_m in (0.12, 0.08, 0.065, 0.04):
        cell.reset(tool_m := np.array([0.55, 0.0, height_m]), tool_m[:2])
        places = policy.info.robot.camera.pinhole.project(cell.landmarks_m())
        told = np.pad(places, ((0, 0), (0, 1)), constant_values=1).astype(np.float32)
        x, y, z = policy.observe(
            np.zeros((96, 96, 3), np.uint8), tool_m, hidden_keypoints=told
        ).action
        assert np.hypot(x, y) < 0.025 and z < -0.1
