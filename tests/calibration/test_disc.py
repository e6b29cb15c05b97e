"""The distance of a disc of known size, from an image that is drawn exactly."""

import math

import cv2
import numpy as np
import pytest

from t2rd_core.calibration.disc import depth_of_disc
from t2rd_core.calibration.samples import Shot
from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.lens import Lens


@pytest.mark.parametrize("elevation_deg", [27, 60, 89])
def test_the_discs_distance_does_not_take_on_an_error_of_the_cameras_tilt(elevation_deg):
    radius_m, away_m, up_rad = 0.035, 0.8, math.radians(elevation_deg)
    true = Pose.level(away_m * np.array([math.cos(up_rad), 0, math.sin(up_rad)]), np.zeros(3))
    line = (2 * np.arange(960) + 1) / 960 - 1
    places_m = Pinhole(true, 20.0).on_plane_m(np.dstack(np.meshgrid(line, line)), 0.0)
    is_disc = np.linalg.norm(places_m, axis=2, keepdims=True) < radius_m
    rgb = np.where(is_disc, (200, 20, 20), (120, 120, 120)).astype(np.uint8)
    shot = Shot(0.0, 0.0, cv2.resize(rgb, (240, 240), interpolation=cv2.INTER_AREA), np.zeros(7))

    tilted = true.moved(np.radians([0, 0, 0, 0, 1.5, 0]))
    lens, view = Lens.ideal(240, 240, 20.0), Pinhole(tilted, 10.0)
    depth = depth_of_disc([shot], lens, view, tilted, radius_m, true.position_m[2])
    assert depth.below_m / -tilted.rotation[2, 2] == pytest.approx(away_m, rel=0.015)
