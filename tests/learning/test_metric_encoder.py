"""Reach and peg in metres: the same state gives the same z from any camera."""

import numpy as np
import pytest
import torch

from t2rd_core.learning.vision.metric_encoder import MetricEncoder
from t2rd_core.settings.resolve import resolve
from t2rd_sim.cell.cell import Cell

CAMERAS_M = [(1.05, 0.0, 0.55), (0.5, 0.7, 0.4), (0.75, -0.25, 0.8)]


def content(cell, camera_m, change=lambda keypoints: keypoints):
    robot = cell.robot.with_camera(cell.robot.view_from(np.array(camera_m)))
    keypoints = change(robot.camera.pinhole.project(cell.landmarks_m()))
    encoder = MetricEncoder(resolve({"task": robot.task}), robot)
    inputs = (torch.tensor(x, dtype=torch.float32)[None] for x in (keypoints, cell.tool_position_m))
    return encoder.content(*inputs)[0].numpy()


@pytest.mark.parametrize("task", ["reach", "peg"])
def test_z_starts_with_the_true_offset_wherever_the_camera_stands(task):
    cell = Cell(task)
    cell.start_episode(np.random.default_rng(0))
    first, *others = (content(cell, camera_m) for camera_m in CAMERAS_M)
    np.testing.assert_allclose(0.06 * first[:2], -cell.offset_m[:2], atol=5e-4)
    np.testing.assert_allclose(others, [first] * 2, atol=0.01)


def test_two_keypoints_on_one_corner_do_not_move_the_box():
    cell = Cell("peg")
    cell.start_episode(np.random.default_rng(0))
    doubled = content(cell, CAMERAS_M[1], lambda keypoints: keypoints[[0, 1, 2, 3, 4, 5, 5]])
    np.testing.assert_allclose(0.06 * doubled[:2], -cell.offset_m[:2], atol=0.002)
