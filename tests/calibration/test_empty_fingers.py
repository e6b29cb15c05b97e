"""Bare fingertips must not pass for the end of a shorter part."""

from dataclasses import replace

import pytest

import t2rd
from benchmarks.cameras.calibration import one_placement, parse
from t2rd_sim.rendering.camera import Camera


@pytest.mark.parametrize(
    ("task", "cause"), [("insert", "no part in the fingers"), ("peg", "a part in its fingers")]
)
def test_a_task_with_a_held_part_is_not_calibrated_without_it(monkeypatch, task, cause):
    show = Camera.show
    monkeypatch.setattr(Camera, "show", lambda own, x: show(own, replace(x, hidden=("peg",))))
    args = parse([task, "--look", "validation", "--episodes", "0"])
    (said,) = one_placement(t2rd.Policy(task, "cpu"), args, seed=200)["said"]
    assert said.startswith("not_calibrated") and cause in said
