"""Files of settings as people type them: each gives its right value, or a message."""

import random
from pathlib import Path

import pytest
import yaml
from stand_ins import robot

from t2rd_core.arms.settings import ArmSettings, load_arm
from t2rd_core.errors import InputError
from t2rd_core.files import read_yaml
from t2rd_core.settings import resolve as config
from t2rd_core.settings.scene import Scene, load_scene
from t2rd_core.settings.schema import Settings
from t2rd_core.studies.sweep_file import plan
from t2rd_core.yaml_text import dump_yaml, parse_yaml

ROBOT = robot()
ARM = "format_version: 1\npreset: franka\nallow_other_arm: true\ntable_height_m: 0\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(25))


def read_training(path):
    settings = config.resolve(config.with_absolute_paths(config.read_config(path)))
    config.check_files(settings)
    return settings


READERS = {
    "train": read_training,
    "scene": load_scene,
    "arm": lambda path: load_arm(str(path), ROBOT),
    "sweep": lambda path: plan(path, {}),
}


@pytest.fixture
def read(tmp_path):
    def read(kind, content):
        path = tmp_path / "typed.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return READERS[kind](path)

    return read


@pytest.mark.parametrize(
    ("kind", "line", "value"),
    [
        ("train", "steps: 016000", 16_000),
        ("train", "seed: 010", 10),
        ("train", "batch_size: 1e2", 100),
        ("train", "learning_rate: 1.E-3", 0.001),
        ("train", "proprio: On", True),
        ("train", "steps: 9000\n---\n", 9000),
        ("train", "label: 0o17", "0o17"),
        *(("train", f"label: {x}", x) for x in "010 1.10 1e3 1:5 no True 0x1F 2026-12-27".split()),
        ("scene", "camera_fov_deg: 060", 60),
        ("scene", "goal_rgb: [032, 064, 224]", (32 / 255, 64 / 255, 224 / 255)),
        ("scene", 'goal_rgb: "#f00"', (1, 0, 0)),
        ("scene", "disc_radius_m: 4e-2", 0.04),
    ],
)
def test_a_value_is_what_was_meant(read, kind, line, value):
    assert getattr(read(kind, line), line.partition(":")[0]) == value


@pytest.mark.parametrize(
    ("kind", "content", "cause"),
    [
        ("train", "steps: yes", "steps is yes, but it should be a number"),
        ("train", "learning_rate: true", "should be a number"),
        ("train", "steps: 16.000", "no separator, such as 16000"),
        ("train", "steps: 16,000", "no separator, such as 16000"),
        ("train", "batch_size: 1 024", "no separator, such as 1024"),
        ("train", "discount: 0,9", "decimals follow a point"),
        ("train", "checkpoint_every_s: 1:30", "valid number"),
        ("train", "robot: [a]", r"robot is \['a'\]"),
        ("train", "steps: 80000\nseed: 1\nsteps: 600", "line 3: it gives steps twice"),
        ("train", "learning-rate: 0.1\nlearning_rate: 0.2", "learning_rate twice"),
        ("train", "task: gym:A\ngym_arguments: '{a: 1, a: 2}'", "gives a twice"),
        ("train", "label: 2026-27-12", "no date"),
        ("train", "overlays: ~nobodyx/pics", "user that does not exist"),
        ("train", "steps: 9000\n---\nsteps: 600", "2 documents"),
        ("train", "label: größer".encode("latin-1"), "UTF-8"),
        pytest.param("train", BOMB, "aliases", id="aliases"),
        pytest.param("train", "a: " + "[" * 600, "not valid YAML", id="deep"),
        pytest.param("train", "#" * 1_000_001, "over 1 MB", id="large"),
        ("train", "label: &a [*a]", "aliases"),
        ("scene", "table_height_m: -0.02\ntable_height_m: 0.1", "table_height_m twice"),
        ("scene", 'goal_rgb: "#ff00"', "#rrggbb"),
        ("arm", ARM + "tool_offset_m: [0,0,-0.1034]", "from the tip"),
        ("arm", ARM + "tool_offset_m: [0, 0,1]", "from the tip"),
        ("arm", ARM.replace(" 0", " -2") + "tool_offset_m: [0,0,0.1]", "table_height_m is -2"),
        ("sweep", "seeds: 1:5", r"as in \[0, 1, 2\]"),
        ("sweep", "seeds: 0-2", r"as in \[0, 1, 2\]"),
        ("sweep", "grid:\n  dynamics_weight: 0,5", r"as 0.5 .* as \[0, 5\]"),
        ("sweep", "grid:\n  steps: 16,000", "16000"),
        ("sweep", "settings: {steps: 8000}\nsettings: {envs: 2}", "settings twice"),
        ("sweep", "variants:\n  low: {envs: 1}\n  low: {envs: 2}", "low twice"),
        ("sweep", "variants:\n  a: {label: x}\n  b: {label: x}", "share the label x"),
    ],
)
def test_a_slip_is_refused_with_its_cause(read, kind, content, cause):
    with pytest.raises(InputError, match=cause):
        read(kind, content)


def test_a_sweeps_rows_stay_apart_and_keep_their_folders(read):
    runs = read("sweep", "settings: {label: pilot}\nmethods: [t2rd, sac]")
    assert [run.settings.label for run in runs] == ["pilot t2rd", "pilot sac"]
    runs = read("sweep", "seeds: 0,1\ngrid: {learning_rate: [1e-3, 0.10], layer_norm: off}")
    assert [run.name for run in runs[1:3]] == [
        "reach/t2rd-learning_rate=0.1-layer_norm=false/seed-0",
        "reach/t2rd-learning_rate=1e-3-layer_norm=false/seed-1",
    ]
    runs = read("sweep", "variants:\n  010: &a {envs: 2, frames: 2}\n  off: {<<: *a, envs: 3}")
    found = [(run.settings.label, run.settings.envs, run.settings.frames) for run in runs]
    assert found == [("010", 2, 2), ("off", 3, 2)]


def test_an_environments_arguments_get_plain_values(read):
    text = "{a: no, b: 'no', c: 1e-3, d: [010, 9.80]}"
    for given in (text, f'"{text}"'):
        arguments = read("train", f"task: gym:A\ngym_arguments: {given}").gym_arguments
        assert repr(arguments) == "{'a': False, 'b': 'no', 'c': 0.001, 'd': [10, 9.8]}"


@pytest.mark.parametrize("label", ["1e-3", "089", "no", "1:5", "2026-27-12", "~", "a: b", "é"])
def test_written_text_reads_back(read, label):
    values = {"label": label, "learning_rate": 1e-5}
    assert parse_yaml(dump_yaml(values).encode(), "it") == values
    settings = read("train", yaml.safe_dump(values))  # as T2RD 0.1 wrote it
    assert (settings.label, settings.learning_rate) == (label, 1e-5)
    assert read("train", dump_yaml(parse_yaml(yaml.safe_dump(values).encode(), "it"))) == settings


def test_the_files_of_opencv_and_of_a_topic_are_read(tmp_path):
    (file := tmp_path / "a.yml").write_text("%YAML:1.0\n---\nk: !!opencv-matrix\n  data: [ 505. ]")
    assert read_yaml(file) == {"k": {"data": [505.0]}}
    for version in ("1.0", "1.1", "1.2"):
        file.write_text(f"%YAML {version}\n---\nk: [010, y]", "utf-8-sig")
        assert read_yaml(file) == {"k": [10, "y"]}
    file.write_text("width: 640\n---\nwidth: 641\n---\nk: [1,")
    assert read_yaml(file, first_of_many=True) == {"width": 640}


def test_what_is_shipped_or_was_released_has_the_values_of_yaml_1_1():
    root = Path(__file__).parents[2]
    for path in [*root.glob("config/*.yaml"), *root.glob("tests/released/**/*.yaml")]:
        assert read_yaml(path) == yaml.safe_load(path.read_bytes()), path


SLIPS = [
    *"0 -1 2 010 0.5 1e999 .nan -.inf yes ~ 1:5 0,5 x [] {} [[1]] [1,2] [0,0,0] [a,b,c]".split(),
    *"{a:b} [{}] *a &a ~x/y / . '' 2026-13-45 reach peg paper gym: a.py é ² !!set !!binary".split(),
    *("{a: [1]}", "{<<: 1}", '"\\0"', '"\\ud800"', '"\\U7fffffff"', '"#"', "9" * 400, "x" * 300),
]
KEYS = {
    "train": [*Settings.model_fields, *["task", "look", "scene", "robot", "method"] * 10],
    "scene": [*Scene.model_fields, "camera_calibration"],
    "arm": [*ArmSettings.model_fields, "preset"],
    "sweep": ["tasks", "seeds", "methods", "variants", "grid", "settings"],
}


@pytest.mark.parametrize("kind", READERS)
def test_any_file_gives_a_value_or_a_message(read, kind, count=250):
    rng, outcomes = random.Random(0), set()
    clean = yaml.safe_load(ARM + "tool_offset_m: [0, 0, 0.1]") if kind == "arm" else {}
    for _ in range(count):
        lines = dict(clean)
        for key in rng.sample([*KEYS[kind], "format_version"], rng.randint(1, 2)):
            lines[key] = rng.choice(SLIPS)
            if kind == "sweep" and rng.random() < 0.6:
                inner = f"{{{rng.choice(KEYS['train'])}: {lines[key]}}}"
                lines[key] = f"{{a: {inner}}}" if key == "variants" else inner
        content = bytearray("".join(f"{key}: {value}\n" for key, value in lines.items()).encode())
        if rng.random() < 0.2:
            content[rng.randrange(len(content))] = rng.choice(b"\0\t\r\n :-[{\"'#&*!|%\xff")
        try:
            outcomes.add(bool(read(kind, bytes(content))))
        except InputError:
            outcomes.add(False)
        except Exception as error:
            pytest.fail(f"{error!r} for {bytes(content)!r}")
    assert outcomes == {True, False}
