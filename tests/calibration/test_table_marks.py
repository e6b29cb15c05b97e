"""Marks on the table, which the wrist camera sees from several places."""

import cv2
import numpy as np
import pytest

import t2rd
from benchmarks.cameras import calibration
from benchmarks.cameras.calibration import one_placement, parse
from t2rd_core.calibration.table_marks import Goal, match_marks
from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.lens import Lens
from t2rd_sim.factory import rebuild_cell

SIDE_PX, FOV_DEG = 200, 58.0
CAMERAS = [
    Pose.looking_at(np.array([x, y, 0.2]), np.array([x / 2, 0, 0]), np.array([1.0, 0, 0]))
    for x in (-0.05, 0, 0.05)
    for y in (-0.06, -0.03, 0, 0.03, 0.06)
]


def pattern(seed):
    noise = np.random.default_rng(seed).normal(128, 200, (600, 600, 3)).astype(np.float32)
    return cv2.GaussianBlur(noise, (0, 0), 3)


def image_of(table, camera):
    """Each of the table's pixels is a millimetre. Patterned fingers fill the top of the image."""
    line = (2 * np.arange(SIDE_PX) + 1) / SIDE_PX - 1
    places_m = Pinhole(camera, FOV_DEG).on_plane_m(np.dstack(np.meshgrid(line, line)), 0.0)
    image = cv2.remap(table, np.float32(1000 * places_m + 300), None, cv2.INTER_LINEAR)
    image[:50] = pattern(1)[:50, :SIDE_PX]
    return image.clip(0, 255).astype(np.uint8)


def matches_on(table):
    goal = Goal(np.array([0, 0, 0.004]), 0.03, 0.02)  # 4 mm above the true table
    lens = Lens.ideal(SIDE_PX, SIDE_PX, FOV_DEG)
    return match_marks([image_of(table, camera) for camera in CAMERAS], lens, CAMERAS, goal)


def test_matches_meet_on_the_true_table_and_beside_the_goal():
    matches = matches_on(pattern(0))
    points_m = np.array(
        [
            [Pinhole(CAMERAS[n], 90).on_plane_m(ray, 0.0) for n, ray in zip(*match, strict=True)]
            for match in zip(matches.shots, matches.rays, strict=True)
        ]
    )
    assert len(points_m) > 200 and np.linalg.norm(points_m, axis=2).min() > 0.03
    assert np.quantile(np.linalg.norm(np.diff(points_m, axis=1), axis=2), 0.9) < 3e-4


def test_fingers_over_a_plain_table_match_nothing():
    assert matches_on(np.full((600, 600, 3), 200, np.float32)) is None


def test_they_give_the_joint_zeros_of_a_cheap_arm_and_the_table():
    errors = ["--joint-deg", "3", "--sag-mm", "10", "--side-deg", "0"]
    args = parse(["pick-so101", "--look", "validation", "--episodes", "0", *errors])
    found = one_placement(t2rd.Policy(args.policy, "cpu"), args, seed=203)
    assert found["joints_deg"] == pytest.approx(0, abs=0.8)  # two of them are 2.8 degrees off
    assert found["table_mm"] < 2.5


def test_marks_under_thick_glass_give_a_height_whose_error_reaches_the_truth(monkeypatch):
    cell = rebuild_cell((policy := t2rd.Policy("insert", "cpu")).info)
    cell.model.geom("table").pos[2] -= 0.012  # the fixture stays where it is
    monkeypatch.setattr(calibration, "rebuild_cell", lambda *_, **__: cell)
    args = parse(["insert", "--look", "validation", "--episodes", "0"])
    found = one_placement(policy, args, seed=201)  # it states the table 10 mm low
    assert 4 < found["table_mm"] < found["table_error_mm"] + 1.5
