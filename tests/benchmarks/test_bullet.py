"""The shipped insert in another physics engine, where the arm hardly gives way."""

import pytest

pytest.importorskip("pybullet", reason="needs `pip install '.[benchmarks]'`")

from benchmarks.bullet.policies import play  # noqa: E402
from benchmarks.bullet.world import Errors  # noqa: E402


@pytest.mark.parametrize(
    ("task", "errors", "outcomes"),
    [
        ("insert", Errors(), {"arrived"}),
        ("insert", Errors(table_m=-0.005), {"arrived"}),
        ("insert", Errors(obstacle="part"), {"slipped"}),  # it slides while the tool still turns
        ("peg", Errors(obstacle="lid", rigid_grip=True), {"blocked"}),
    ],
)
def test_the_outcome_is_true_and_the_contact_gentle(task, errors, outcomes):
    played = play(task, errors, has_sensor=False, speed_scale=1.0, seed=0)
    assert played.outcome in outcomes and played.success == (played.outcome == "arrived")
    assert played.peak_force_n < 80 and played.final_force_n < 5


def test_the_peg_with_no_labels_does_not_land_on_the_rim():
    played = play("peg-pixels", Errors(), has_sensor=False, speed_scale=1.0, seed=0)
    assert played.outcome == "arrived" and played.success and played.peak_force_n < 10
