import json
import pickle
import re
from pathlib import Path

import pytest

from t2rd_cli.main import main
from t2rd_core.errors import InputError
from t2rd_core.files import read_yaml
from t2rd_core.settings.catalogue import BENCHMARK_REPEATS
from t2rd_core.settings.privileged_sac import NO_LABELS
from t2rd_core.settings.resolve import check_resumable, laid_over, read_config, resolve, to_yaml
from t2rd_core.settings.schema import GROUPS, Settings

CLEAN = "task: peg\nlearning_rate: 0.0003\nsteps: 20000\nproprio: true\n"


def from_yaml(tmp_path, content):
    (tmp_path / "settings.yaml").write_bytes(content)
    return resolve(read_config(tmp_path / "settings.yaml"))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("0.0003", "3e-4").encode(),
        CLEAN.replace("20000", "20_000").replace("true", "yes").encode(),
        CLEAN.replace("20000", "2e4").encode(),
        CLEAN.replace("learning_rate", "learning-rate").encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"---\n# größer\n{CLEAN}\n\n".encode(),
    ],
)
def test_yaml_as_people_save_it_means_the_same(tmp_path, content):
    expected = resolve({"task": "peg", "learning_rate": 3e-4, "steps": 20_000, "proprio": True})
    assert from_yaml(tmp_path, content) == expected


@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_saved_settings_read_back_whole(tmp_path, preset):
    settings = resolve({"preset": preset, "overlays": "my: photos #1"})
    assert from_yaml(tmp_path, to_yaml(settings).encode()) == settings


@pytest.mark.parametrize(
    ("yaml", "flags", "message"),
    [
        ("learning_rte: 1e-3", [], "did you mean learning_rate"),
        ("", ["--learning-rte", "1e-3"], "did you mean --learning-rate"),
        ("steps: many", [], "steps is 'many'"),
        ("steps: [", [], "not valid YAML"),
        ("- a list", [], "setting: value"),
        ("steps: !!python/object/apply:os.getpid []", [], "not valid YAML"),
        ("format_version: 99", [], "format version 99"),
        ("steps: 10", ["--steps", "0"], "steps is"),
        ("", ["--discount", "nan"], "discount is"),
        ("", ["--task", "pegg"], "the tasks are reach, peg"),
        ("", ["--method", "os.path"], "unknown method"),
        ("", ["--encoder", "small"], "keypoint_weight needs the keypoint encoder"),
        ("learner: pixel_sac", ["--critic-input", "state"], "pixel_sac does not fit critic_input"),
        ("learner: dagger", ["--method", "t2rd"], "dagger does not fit the method t2rd"),
        ("", ["--overlays", "nowhere"], "not a folder"),
        ("", ["--resume"], "no run to resume"),
        ("", ["--steps", "16.000"], "no separator"),
        ("", ["--steps", "100"], "warmup_steps is 250 and steps only 100"),
        ("", ["--test-episodes", "1e9"], "less than or equal to 100000"),
        ("", ["--batch-size", "1000000"], "less than or equal to 16384"),
        ("", ["--hidden-size", "100000"], "less than or equal to 8192"),
    ],
)
def test_bad_settings_are_named_and_leave_nothing_behind(tmp_path, capsys, yaml, flags, message):
    (tmp_path / "a.yaml").write_text(yaml)
    arguments = ["train", "--out", str(tmp_path / "run"), "--config", str(tmp_path / "a.yaml")]
    assert main(arguments + flags) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_every_size_has_a_limit():
    # Intervals cost nothing, and the others are held to the cores, the memory and the steps.
    free = {"cores", "replay_capacity", "warmup_steps", "training_episode_steps"}
    for name, field in Settings.model_fields.items():
        if field.annotation is int and name not in free and not name.endswith("_every"):
            with pytest.raises(InputError, match=f"{name} is .* less than"):
                resolve({name: 10**11})


def test_on_resume_a_folder_may_move_but_not_replace_what_was_trained_on():
    check_resumable(resolve({"overlays": "/old"}), resolve({"overlays": "/new"}))
    task = {"task": "cheetah-run"}
    check_resumable(resolve(task), resolve(task | {"videos": "/for/testing"}))
    task["look"] = "natural_video"
    for name in ("overlays", "videos"):
        with pytest.raises(InputError, match=f"{name} was None"):
            check_resumable(resolve(task), resolve(task | {name: "/new"}))


def test_help_fits_a_screen_and_help_all_lists_every_setting(capsys):
    texts = []
    for flag in ("--help", "--help-all"):
        with pytest.raises(SystemExit):
            main(["train", flag])
        texts.append(capsys.readouterr().out)
    short, whole = texts
    assert len(short.splitlines()) <= 24 and max(map(len, short.splitlines())) <= 80
    assert all(f"{flag} " in whole for flag in re.findall(r"^  (--[\w-]+)", short, re.MULTILINE))
    assert all(f"--{name.replace('_', '-')}" in whole for name in Settings.model_fields)
    assert "--delay-s SECONDS" in whole and not re.search(r" X\b", whole)


def test_a_typed_setting_with_no_effect_is_reported(tmp_path, capsys):
    def warnings(*flags):
        assert main(["train", "--out", str(tmp_path / "a.yaml"), *map(str, flags)]) == 2
        return re.findall(r"Warning: (\w+) has no effect", capsys.readouterr().err)

    idle = {"method": "drq", "consistency_weight": 2, "keypoint_learning_rate": 1, "discount": 0.5}
    (tmp_path / "a.yaml").write_text(to_yaml(resolve(idle)))
    (tmp_path / "typed.yaml").write_text(str(idle))
    assert warnings("--config", tmp_path / "a.yaml") == []
    assert warnings("--config", tmp_path / "typed.yaml") == list(idle)[1:3]
    assert warnings("--forward-weight", 0, "--ema-rate", 1) == ["forward_weight"]
    assert warnings("--method", "bit", "--forward-weight", 0, "--ema-rate", 1) == []


@pytest.mark.parametrize(
    ("given", "learner"),
    [
        ({}, "privileged_sac"),
        ({"critic_input": "mu"}, "privileged_sac"),
        (NO_LABELS, "pixel_sac"),
        ({"protocol": "pixels"}, "pixel_sac"),
        ({"protocol": "papers", "offset_weight": "1"}, "privileged_sac"),
        ({"preset": "paper", "protocol": "deployment"}, "pixel_sac"),
        ({"task": "gym:Pendulum-v1", "protocol": "deployment"}, "privileged_sac"),
        ({"task": "pick"}, "dagger"),
        ({"task": "push.py", "learner": "dagger"}, "dagger"),
        ({"task": "pick", "learner": "pixel_sac"}, "pixel_sac"),
        ({"preset": "paper", "learner": "privileged_sac"}, "privileged_sac"),
    ],
)
def test_a_run_has_the_learner_that_it_names_or_that_its_settings_call_for(given, learner):
    settings = resolve(given)
    assert settings.learner == learner and (settings.method == "dagger") == (learner == "dagger")
    stored = settings.model_dump()
    assert resolve({name: stored[name] for name in stored if name != "learner"}) == settings


def test_a_label_that_is_turned_on_over_a_runs_settings_changes_the_learner():
    stored = resolve({"protocol": "papers"}).model_dump()
    assert resolve(laid_over(stored, {"critic_input": "state"})).learner == "privileged_sac"


def test_a_stored_run_with_untaught_keypoints_keeps_the_hourglass_that_it_had(tmp_path):
    stored = resolve({"keypoint_weight": 0, "stored_features": False}).model_dump()
    assert stored.pop("learner") and stored["keypoint_network"] == "unet"
    content = json.dumps(stored | {"format_version": 2}, indent=1).encode()
    assert from_yaml(tmp_path, content).keypoint_network == "hourglass"


def test_a_flat_name_is_its_groups_setting():
    settings = resolve({"discount": "0.5"})
    assert settings.discount == settings.sac.discount == settings.model_dump()["discount"] == 0.5
    assert pickle.loads(pickle.dumps(settings)) == settings and not hasattr(settings, "discont")
    assert sum(len(group.model_fields) for group in GROUPS.values()) == len(Settings.model_fields)


@pytest.mark.parametrize(
    ("given", "share"),
    [
        ({}, 0.03),
        ({"robot": "ur5e", "scene": {"camera_fov_deg": 60}}, 0.03),
        ({"robot": "own.urdf"}, 0.15),
        ({"scene": {"goal_rgb": [0.1, 0.7, 0.2]}}, 0.15),
    ],
)
def test_the_encoder_is_tuned_gently_on_things_that_it_knows(given, share):
    assert resolve(given).pretrained_rate_share == share


def test_the_presets_rules_ask_for_known_choices_and_set_known_settings():
    files = sorted((Path(__file__).parents[2] / "config" / "presets").glob("*.yaml"))
    choices = {"task", "preset", "protocol", "method", "learner", "look", "world", "camera", "lens"}
    choices |= {"device", "things", "robot"}
    for rule in (rule for file in files for rule in read_yaml(file)["rules"]):
        assert rule.keys() <= {"when", "unless", "set"}
        assert (rule.get("when", {}) | rule.get("unless", {})).keys() <= choices
        assert rule["set"].keys() <= Settings.model_fields.keys()
    assert len(files) == 6
    for task, repeat in BENCHMARK_REPEATS.items():
        assert resolve({"task": task}).action_repeat == repeat


@pytest.mark.parametrize(
    "run",
    [
        {"protocol": "pixels"},
        {"protocol": "pixels", "task": "peg"},
        {"protocol": "papers", "preset": "thorough"},
        {"protocol": "papers", "preset": "thorough", "task": "peg"},
        {"preset": "thorough", "task": "cartpole-swingup"},
        {"preset": "thorough", "task": "finger-spin"},
    ],
)
def test_svea_gets_the_start_the_steps_and_the_augmentations_of_a_t2rd_with_two_phases(run):
    t2rd, svea = resolve(run), resolve(run | {"method": "svea"})
    assert 0 < svea.clean_share == pytest.approx(1 - t2rd.distil_share)
    shared = {"steps", "image_size_px", "overlay_probability", "paste_share", "near_start_share"}
    assert svea.model_dump(include=shared) == t2rd.model_dump(include=shared)
