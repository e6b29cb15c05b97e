import json
import pickle
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from pydantic import TypeAdapter
from runs import t2rd_here

from t2rd import tolerance
from t2rd_cli.main import main
from t2rd_core.evaluation import Episode, Evaluator, Score, Spread
from t2rd_core.runtime.policy import Policy, find_policy
from t2rd_core.runtime.policy_writer import copy_with_info
from t2rd_core.studies.tolerance import sweep

RELEASED = Path(__file__).parents[1] / "released" / "0.1.0"


def score_of(successes, episodes=20):
    return Score.of([Episode(index < successes, 1.0, 0.01) for index in range(episodes)])


@pytest.mark.parametrize("name", ["reach", "peg"])
def test_the_shipped_policies_work_on_unseen_looks(name):
    result = json.loads(t2rd_here("eval", name, "--episodes", 30, "--json").stdout)
    assert result["episodes"] == 30 and result["look"] == "unseen"
    assert 0.8 <= result["success_rate"] <= result["ci95"][1]


def test_eval_films_and_repeats_from_its_seed(tmp_path, capsys):
    arguments = ["eval", "reach", "--look", "test2", "--episodes", "2", "--seed", "7", "--json"]
    assert main([*arguments, "--video", str(tmp_path / "a.mp4")]) == 0
    first = json.loads(capsys.readouterr().out)
    assert main(arguments) == 0
    assert json.loads(capsys.readouterr().out) == first
    assert cv2.VideoCapture(str(tmp_path / "a.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 100


def test_eval_reports_error_and_force_in_another_scene(tmp_path, capsys):
    """The released policy finds the box, but presses a thicker peg on its rim."""
    (tmp_path / "scene.yaml").write_text("peg_radius_m: 0.038")
    arguments = ["eval", str(RELEASED / "peg.onnx"), "--episodes", "2", "--json"]
    assert main([*arguments, "--scene", str(tmp_path / "scene.yaml")]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["peak_force_n"]["p95"] > 30 and result["gentle_share"] < 1
    assert result["success_rate"] < 1 and 0.01 < result["final_error_m"]["p95"] < 0.2


def test_eval_as_the_node_counts_its_outcomes(capsys):
    arguments = "--look plain --episodes 2 --as-node --json".split()
    assert main(["eval", str(RELEASED / "reach.onnx"), *arguments]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["success_rate"], result["mean_return"]) == (1, None)
    assert (result["outcomes"], result["false_arrivals"]) == (
        {"stalled": 2},
        0,
    )  # it has no confidence
    assert "return" not in str(TypeAdapter(Score).validate_python(result))


def test_a_score_has_the_spread_of_errors_and_forces():
    episodes = [
        Episode(index < 100, 1.0, None, index / 1000, index, "arrived" if index else "stalled")
        for index in range(101)
    ]
    score = Score.of(pickle.loads(pickle.dumps(episodes)))  # as they come from a worker
    assert (score.peak_force_n, score.gentle_share) == (Spread(50, 95), 30 / 101)
    assert "50.0 mm median, 95.0 mm at" in score.details()[0]
    assert "100 arrived, 1 stalled; 1 falsely" in score.details()[-1]


def test_the_interval_is_wilsons():
    assert score_of(81, 263).ci95 == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert Score.of([Episode(None, 3.0, None)]) == Score(None, None, 3.0, 1, None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.onnx"], "no policy file"),
        ([__file__], "not a readable ONNX file"),
        (["reach", "--look", "test9"], "unknown look"),
        (["reach", "--textures", "absent"], "not a folder"),
        (["reach", "--scene", "absent.yaml"], "cannot read absent.yaml"),
        (["reach", "--as-node", "--adapt"], "neither adapt nor film"),
        (["reach", "--video", "a.txt"], ".mp4"),
        (["reach", "--error", "delay=0.2"], "did you mean delay_s"),
        (["reach", "--error", "delay_s=200"], "delay_s is"),
    ],
)
def test_bad_input_is_named(capsys, arguments, message):
    assert main(["eval", *arguments]) == 2
    captured = capsys.readouterr()
    assert message in captured.err and not captured.out


def test_foreign_damaged_and_newer_files_are_refused(tmp_path, capsys):
    def refusal(change):
        model = onnx.load(find_policy("reach"))
        change(model)
        onnx.save(model, tmp_path / "a.onnx")
        return main(["eval", str(tmp_path / "a.onnx")]), capsys.readouterr().err

    def with_metadata(**fields):
        def change(model):
            entry = model.metadata_props[0]
            entry.value = json.dumps(json.loads(entry.value) | fields)

        return refusal(change)

    def zero_weights(model):
        for tensor in model.graph.initializer:
            tensor.raw_data = bytes(len(tensor.raw_data))

    for (status, text), expected_status, expected_text in [
        (refusal(lambda model: model.ClearField("metadata_props")), 2, "not a T2RD policy"),
        (refusal(zero_weights), 1, "stored test image"),
        (with_metadata(format_version=9), 2, "format version 9"),
        (with_metadata(robot={"arm": "x"}), 2, "metadata is damaged"),
        (with_metadata(env_id="this:Zen-v0"), 2, "unknown environment"),
        (with_metadata(env_settings={"textures": "/"}), 2, "unknown setting"),
    ]:
        assert status == expected_status and expected_text in text


def test_a_sweep_stops_where_the_policy_fails_and_its_limit_has_no_gap_below():
    successes = {None: 20, 0.1: 17, 0.2: 15, 0.3: 18, 0.4: 3}
    (curve,) = sweep(["delay_s"], lambda errors: score_of(successes[errors.get("delay_s")]))
    assert [size for size, _ in curve.points] == [0, 0.1, 0.2, 0.3, 0.4]
    assert curve.limit == 0.1


def test_tolerance_finds_a_limit_plots_it_and_writes_it_into_a_copy(tmp_path, monkeypatch):
    shipped = Policy("reach")
    copy_with_info(shipped.path, replace(shipped.info, tolerance={}), tmp_path / "bare.onnx")
    monkeypatch.chdir(tmp_path)
    result = tolerance("bare.onnx", factors=["camera_tilt_deg"], episodes=5, write="out.onnx")
    assert 0 < result["limits"]["camera_tilt_deg"] < 45
    assert result["curves"]["camera_tilt_deg"][-1]["success_rate"] < 0.5
    assert Policy(tmp_path / "out.onnx").info.tolerance == result["limits"]
    assert np.ptp(cv2.imread(str(tmp_path / "bare_tolerance.png"))) > 200


def test_tolerance_prints_its_curves_or_their_json(tmp_path, monkeypatch, capsys):
    def score(*_, variation, **__):
        return score_of(20 if variation.get("delay_s", 0) < 0.2 else 5)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Evaluator, "score", score)
    assert main("tolerance reach --factors delay_s".split()) == 0
    assert re.search(r"0\.1 +100% +84% to 100% +limit", capsys.readouterr().out)
    assert main("tolerance reach --factors delay_s --json".split()) == 0
    assert json.loads(capsys.readouterr().out)["limits"] == {"delay_s": 0.1}


@pytest.mark.parametrize(
    ("module", "forbidden"),
    [
        ("t2rd_sim.env", {"torch", "rclpy"}),
        ("t2rd_core.training.run", {"t2rd_sim", "mujoco", "rclpy"}),
        ("t2rd_core.learning.data.workers", {"torch"}),
        ("t2rd_core.evaluation", {"torch", "t2rd_sim"}),
    ],
)
def test_the_packages_keep_to_their_layers(module, forbidden):
    code = f"import sys, {module}; print(*sys.modules)"
    assert not forbidden & set(
        subprocess.check_output([sys.executable, "-c", code], text=True).split()
    )
