"""A policy with no labels knows one view, to which a calibrated camera nearby is warped."""

from contextlib import closing

import numpy as np
import pytest

import t2rd
from benchmarks.cameras.worlds import OwnWorld
from t2rd_core.calibration.result import Calibration, Details
from t2rd_core.calibration.views import apply_calibration
from t2rd_core.cameras.perception import Perception
from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.geometry.pose import Pose
from t2rd_sim.factory import rebuild_cell

MIDDLE_M, TOOL_M = np.array([0.5, 0, 0]), np.array([0.58, 0.12, 0.03])


def camera_at(position_m, fov_deg=50.0):
    return Pinhole(Pose.looking_at(np.array(position_m), MIDDLE_M, np.array([1.0, 0, -1])), fov_deg)


def warped(camera, trained, points_m):
    rays = camera.optical_m(points_m) @ np.linalg.inv(camera.warp_like(trained, TOOL_M)).T
    return camera.places_of(rays)


def test_the_tool_and_all_above_it_appear_where_they_did_in_training():
    trained, camera = camera_at((1.1, 0, 0.6), 42), camera_at((1.2, 0.1, 0.5))
    axis_m = TOOL_M + np.outer((-0.03, 0, 0.1, 0.3), (0, 0, 1))
    assert warped(camera, trained, axis_m) == pytest.approx(trained.project(axis_m))


def test_an_overhead_camera_keeps_its_view_of_the_table():
    trained, camera = camera_at((0.58, 0.12, 0.8), 42), camera_at((0.65, 0.05, 0.85))
    around_m = TOOL_M + [(0.1, 0, 0), (0, -0.1, 0), (-0.1, 0.1, 0)]
    assert warped(camera, trained, around_m) == pytest.approx(trained.project(around_m))


@pytest.mark.parametrize("shift_m", [(0.09, 0, -0.1), (-0.1, 0, 0.09)])
def test_reach_rests_on_its_disc_with_a_camera_that_is_nine_degrees_lower_or_higher(shift_m):
    perception = Perception(t2rd.Policy("reach-pixels", "cpu"))
    cell = rebuild_cell(perception.policy.info)
    camera = camera_at(np.add(cell.robot.camera.position_m, shift_m))
    found = Calibration({"image": camera.pose}, {"image": camera.fov_deg}, 0.0, Details())
    assert apply_calibration(perception, found) is None
    tool_m = TOOL_M - (0.08, 0.05, 0)
    with closing(OwnWorld(cell, cell.robot.with_camera(camera), "plain")) as world:
        world.reset(0)
        for step in range(20):
            cell.reset(tool_m, TOOL_M[:2])
            tool_m += 0.1 * perception.decide(world.images(), 0.1 * step, tool_m).velocity_m_s
    assert np.linalg.norm(tool_m - TOOL_M) < cell.task.SUCCESS_RADIUS_M
