"""Programs that follow the manual of a release keep importing."""

import pkgutil

import pytest

DOCUMENTED = {
    "t2rd": "CheckFailed Command Controller InputError Interrupted Outcome Policy Refusal Run "
    "Score T2rdError adapt align evaluate tolerance train",
    "t2rd_core.learning.method": "Method MethodSettings",
    "t2rd_core.learning.networks": "follow frozen_copy mlp",
    "t2rd_core.runtime.images": "prepare_image",
    "t2rd_core.runtime.lens": "Lens",
    "t2rd_core.runtime.limits": "TICK_S",
    "t2rd_core.runtime.policy": "Policy",
    "t2rd_sim.controllers": "CartesianController Servo TrajectoryController",
    "t2rd_sim.factory": "rebuild_env",
    "t2rd_sim.labels": "Labeller",
    "t2rd_sim.tasks": "OffsetTask PoseTask Task closeness",
}


@pytest.mark.parametrize("module", DOCUMENTED)
def test_a_documented_name_imports(module):
    assert set(DOCUMENTED[module].split()) <= set(dir(pkgutil.resolve_name(module)))
