from dataclasses import replace

import numpy as np
import pytest
from stand_ins import robot

from t2rd_core.arms.settings import load_arm, policy_for
from t2rd_core.arms.template import write_arm_file
from t2rd_core.errors import InputError
from t2rd_sim.cell.cell import Cell

CLEAN = "format_version: 1\npreset: franka\ntable_height_m: 0.01\ntool_offset_m: [0, 0, 0.1]\n"
MEASURED = {"table_height_m": 0.0, "tool_offset_m": [0, 0, 0.1]}


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "arm.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_arm(str(path), robot())

    return load


@pytest.mark.parametrize("preset", ["franka", "fr3", "ur", "xarm"])
def test_a_preset_starts_slowly_and_guesses_no_measurement(preset):
    with pytest.raises(InputError, match="table_height_m must be given.*tool_offset_m must be"):
        load_arm(preset, robot())
    assert load_arm(preset, robot(), MEASURED | {"allow_other_arm": True}).speed_scale == 0.25


def test_a_policy_for_another_arm_is_refused():
    with pytest.raises(InputError, match="franka_panda.*this arm is a ur.*allow_other_arm"):
        load_arm("ur", robot(), MEASURED)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("0.01", "1e-2"),
        CLEAN.replace("0.01", "'0.01'  # measured"),
        CLEAN.replace(" [0, 0, 0.1]", "\n  - 0\n  - 0.0\n  - 1e-1"),
        CLEAN.replace("[0, 0, 0.1]", "0 0 0.1"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, content):
    assert load(content) == load(CLEAN)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "speed_scal: 0.1", "did you mean speed_scale"),
        (CLEAN + "speed_scale: 25", "speed_scale is 25"),
        (CLEAN + "table_height_m: 0.2", "table_height_m twice"),
        (CLEAN + "output: servo", "output is 'servo'"),
        (CLEAN + "command_topic: my topic", "command_topic is 'my topic'"),
        (CLEAN + "joint_names: [a, b, c, d, e, a]", "listed once"),
        (CLEAN + "workspace_max_m: [0.3, 1, 1]", "shuts out"),
        (CLEAN.replace("0.01", ".nan"), "finite"),
        (CLEAN.replace("0.01", "no"), "should be a number"),
        (CLEAN.replace("0.01", "0,01"), "table_height_m is '0,01'"),
        (CLEAN.replace("0.1]", "103]"), "tool_offset_m is 103"),
        (CLEAN.replace(", 0.1]", "]"), "at least 3"),
        (CLEAN.replace("franka", "kuka"), "unknown preset 'kuka'"),
        (CLEAN.replace(": 1\n", ": 2\n"), "format version 2"),
        (CLEAN + "name: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("", "key: value"),
    ],
)
def test_a_mistake_is_named(load, content, cause):
    with pytest.raises(InputError, match=cause):
        load(content)


def test_the_workspace_stands_on_the_table_and_can_only_shrink(load):
    arm = load(CLEAN + "workspace_min_m: [-1, -0.1, -1]\ntable_clearance_m: 0.025")
    low_m, high_m = arm.workspace_m(robot())
    np.testing.assert_allclose(low_m, [robot().workspace_min_m[0], -0.1, 0.035])
    np.testing.assert_allclose(high_m, np.add(robot().workspace_max_m, [0, 0, 0.01]))


@pytest.mark.parametrize(
    ("task", "keys", "cause"),
    [
        ("peg", {}, r"tool_offset_m is .*0\.090 m from the tip that this peg policy"),
        ("reach", {"tool_offset_m": [0, 0, -0.1034]}, "tool_offset_m"),
        ("reach", {"tool_offset_m": [0, 0, 1]}, "tool_offset_m"),  # typed as [0, 0,1]
        ("reach", {"table_height_m": -2}, "table_height_m is -2"),
    ],
)
def test_a_tool_or_table_far_from_the_trained_one_needs_its_override(task, keys, cause):
    with pytest.raises(InputError, match=f"{cause}.*allow_other_geometry"):
        load_arm("franka", robot(task), MEASURED | keys | {"allow_other_arm": True})
    if "table_height_m" not in keys:
        assert load_arm("franka", robot(task), MEASURED | keys | {"allow_other_geometry": True})


def test_an_fr3_takes_the_pandas_policies():
    assert load_arm("fr3", robot(), MEASURED).is_trained_arm(robot())


def test_a_mismatch_names_the_key_that_differs():
    names = tuple(f"fr3_joint{n}" for n in range(1, 8))
    own = replace(
        robot(), arm="fr3", joint_names=names, base_frame="base", flange_frame="fr3_link8"
    )
    with pytest.raises(InputError, match="base_frame is fr3_link0.*is base; correct base_frame"):
        load_arm("fr3", own, MEASURED)


@pytest.mark.parametrize("frames", [{}, {"base_frame": "no", "flange_frame": "tool: 0"}])
def test_the_file_that_training_writes_needs_only_its_blanks_filled_in(tmp_path, frames):
    trained, path = replace(robot(), **frames), tmp_path / "arm.yaml"
    write_arm_file(trained, path)
    with pytest.raises(InputError, match="table_height_m must be given.*tool_offset_m must be"):
        load_arm(str(path), trained)
    text = path.read_text()
    for key, value in (MEASURED | {"command_topic": "/arm/joint_trajectory"}).items():
        text = text.replace(f"\n{key}:", f"\n{key}: {value}")
    path.write_text(text)
    write_arm_file(trained, path)
    assert load_arm(str(path), trained).is_trained_arm(trained)


@pytest.mark.parametrize("preset", ["fr3", "franka", "ur", "xarm"])
def test_a_presets_force_sensor_is_optional_until_the_user_names_one(preset):
    rest = {"table_height_m": 0, "tool_offset_m": (0, 0, 0.1034), "allow_other_arm": True}
    arm = load_arm(preset, robot(), rest)
    assert arm.wrench_topic and not arm.needs_wrench
    assert load_arm(preset, robot(), rest | {"wrench_topic": "ft"}).needs_wrench
    assert load_arm(preset, robot(), rest | {"max_force_n": 20}).needs_wrench


@pytest.mark.parametrize(("preset", "built_in"), [("so101", "so101"), ("ur", "ur5e")])
def test_a_built_in_arm_has_a_preset_that_picks(tmp_path, preset, built_in):
    trained, path = Cell("pick", built_in).robot, tmp_path / "arm.yaml"
    write_arm_file(trained, path)
    assert f"preset: {preset} " in path.read_text()
    assert policy_for("pick", path) == f"pick-{built_in}".removesuffix("-panda")
    assert [policy_for(name, path) for name in ("peg", "pick.onnx")] == ["peg", "pick.onnx"]
    measured = {"table_height_m": 0, "tool_offset_m": trained.tool_offset_m}
    load_arm(str(path), trained, measured).check_gripper(trained)

    names = [f"left_{name}" for name in trained.joint_names]
    renamed = measured | {"joint_names": names, "base_frame": "left_base_link"}
    assert load_arm(preset, trained, renamed).is_trained_arm(trained)
    with pytest.raises(InputError, match="correct joint_names"):
        load_arm(preset, trained, renamed | {"joint_names": names[::-1]})
    with pytest.raises(InputError, match="correct base_frame"):
        load_arm(preset, trained, renamed | {"base_frame": "base"})
