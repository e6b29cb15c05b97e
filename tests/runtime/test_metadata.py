"""Metadata that cannot be right is refused as the policy loads."""

import json
import math
import random

import numpy as np
import onnx
import pytest
from seeing import write_seeing_policy

from t2rd_core.arms.settings import load_arm
from t2rd_core.errors import CheckFailed, InputError
from t2rd_core.runtime.metadata import METADATA_KEY
from t2rd_core.runtime.policy import Policy

ODD = [None, True, 0, -1, 3, 1e9, 10**400, math.nan, "", "xy"]
ODD += [[], [0], [0, 0, 0], [[]], {}, {"a": 1}]
GONE = object()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    settings = {"image_size_px": 16, "frames": 1, "drawing": 2, "proprio": False}
    model = onnx.load(write_seeing_policy(tmp_path_factory.mktemp("policy") / "a.onnx"))
    fields = json.loads(model.metadata_props[0].value)
    return model, fields | {"env_settings": settings, "tolerance": {"delay_s": 0.2}}


@pytest.fixture
def load(model, tmp_path):
    def load(place, value):
        holder = fields = json.loads(json.dumps(model[1]))
        for key in place[:-1]:
            holder = holder[key]
        holder[place[-1]] = value
        if value is GONE:
            del holder[place[-1]]
        onnx.helper.set_model_props(model[0], {METADATA_KEY: json.dumps(fields)})
        onnx.save(model[0], tmp_path / "edited.onnx")
        return Policy(tmp_path / "edited.onnx", "cpu")

    return load


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        ("robot.metres_per_action", 25, "250 m/s"),
        ("robot.control_rate_hz", 1e6, "control_rate_hz"),
        ("robot.cameras.0.fov_deg", 0, "cameras.0.fov_deg"),
        ("robot.cameras.0.orientation_xyzw", [0, 0, 0, 0], "length 1"),
        ("robot.workspace_max_m", [-1, -1, -1], "inside the workspace"),
        ("robot.tool_offset_m", [0, 0, 103], "tool_offset_m"),
        ("robot.start_joint_positions_rad", [0], "joint_names"),
        ("robot.action_axes", "xyz", "another network"),
        ("env_settings.image_size_px", 100_000, "image_size_px"),
        ("env_settings.frames", 2, "another network"),
        ("env_settings.action_repeat", 2, "another kind of task"),
        ("tolerance.delay_s", "long", "delay_s"),
        ("crop_px", 17, "another network"),
    ],
)
def test_what_cannot_be_right_is_named(load, place, value, cause):
    with pytest.raises(InputError, match=cause):
        load([int(key) if key.isdigit() else key for key in place.split(".")], value)


def places(value, above=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*above, key)
            yield from places(value[key], (*above, key))


def test_any_metadata_gives_a_usable_policy_or_a_message(model, load, count=400):
    rng, every, loaded = random.Random(0), list(places(model[1])), 0
    for _ in range(count):
        place, value = rng.choice(every), rng.choice([*ODD, GONE])
        try:
            policy = load(place, value)
            output = policy.observe(np.zeros(policy.image_shape, np.uint8))
            if robot := policy.info.robot:
                assert np.abs(robot.velocity_m_s(output.action)).max() <= 2
                assert np.isfinite(robot.camera.pinhole.project(robot.start_position_m)).all()
                load_arm("sim", robot)
            loaded += 1
        except InputError:
            pass
        except CheckFailed:  # the network's answer is not the stored one
            assert place[0] == "known_case"
        except Exception as error:
            pytest.fail(f"{error!r} for {place} = {value!r}")
    assert 0 < loaded < count / 2
