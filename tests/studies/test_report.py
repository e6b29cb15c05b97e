import csv
import html
import io
import json
import re

import pytest

from t2rd_cli.main import main
from t2rd_core.evaluation import Score
from t2rd_core.settings.privileged_sac import NO_LABELS
from t2rd_core.settings.resolve import resolve
from t2rd_core.studies.report import records, to_csv
from t2rd_core.studies.results import gather
from t2rd_core.training.run_folder import RunFolder, Scores


def write_run(path, returns, adapted=None, success=0.5, episodes=30, **given):
    path.mkdir(parents=True)
    folder, settings = RunFolder(path), resolve(given)
    folder.write_settings(settings)
    lines = [{"step": step, "train/return": step / 100} for step in (400, 800)]
    folder.metrics.write_text("".join(f"{json.dumps(line)}\n" for line in lines) + '{"step": 12')

    def scores(by_look):
        rate = success if settings.in_cell else None
        return {look: Score(rate, None, value, episodes, None) for look, value in by_look.items()}

    if returns:
        folder.write_scores(Scores(settings.steps, 1.0, scores(returns), scores(adapted or {})))


def report(folder):
    assert main(["report", str(folder)]) == 0
    lines = csv.DictReader((folder / "report.csv").read_text(encoding="utf-8-sig").splitlines())
    page = (folder / "report.html").read_text(encoding="utf-8")
    return {(line["label"], line["look"]): line for line in lines}, page


def test_seeds_are_pooled_with_students_interval_and_other_settings_are_not(tmp_path):
    for seed, value in enumerate((10, 20, 30)):
        write_run(tmp_path / f"a{seed}", {"unseen": value}, seed=seed, cores=seed)
    write_run(tmp_path / "b", {"unseen": 5}, discount=0.5)
    write_run(tmp_path / "c", {"unseen": 99}, seed=1)
    write_run(tmp_path / "d", None, seed=7)
    write_run(tmp_path / "e", {"unseen": 1}, seed=8)
    (tmp_path / "e" / "scores.json").write_text("{")
    lines, page = report(tmp_path)
    pooled, alone = lines["t2rd discount=0.9", "unseen"], lines["t2rd discount=0.5", "unseen"]
    assert (pooled["seeds"], pooled["return_mean"], pooled["return_sd"]) == (
        "0 1 2",
        "20.0",
        "10.0",
    )
    assert float(pooled["return_ci95"]) == pytest.approx(4.303 * 10 / 3**0.5, abs=0.01)
    assert (alone["return_ci95"], alone["success_mean"], len(lines)) == ("", "0.5", 2)
    for text in ("20.0 <small>± 24.8", "c: repeats", "d: not finished", "is damaged"):
        assert text in page
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:"}


def test_success_stands_beside_return_with_an_interval_and_labels_are_named(tmp_path, capsys):
    no_labels = {"protocol": "deployment", "label": "bare", "encoder": "small"} | NO_LABELS
    for seed in range(3):
        write_run(tmp_path / f"a{seed}", {"unseen": 7}, success=0.0, episodes=2, seed=seed)
    write_run(tmp_path / "b", {"unseen": 5}, **no_labels)
    write_run(tmp_path / "c", {"plain": 5}, method="drq")
    lines, page = report(tmp_path)
    line, printed = lines["t2rd", "unseen"], capsys.readouterr().out
    assert (line["success_high"], line["success_ci95"], line["had_labels"]) == (
        "0.39",
        "0.39",
        "True",
    )
    assert "0% (0–39) 7.0" in printed
    for text in (printed, html.unescape(page)):
        assert "0% (0–39)" in text and "labels only for t2rd" in text and "with no labels" in text


def test_a_label_stays_text(tmp_path):
    label = r'=1+1 <script>"ä" $\frac$'
    write_run(tmp_path / "a", {"unseen": 1}, label=label)
    lines, page = report(tmp_path)
    assert list(lines) == [(f"'{label}", "unseen")]
    assert "<script>" not in page and "&lt;script&gt;&#34;ä" in page


@pytest.mark.parametrize("label", ["a;=1+1", "a\r=1+1", "a\n -1", 'a;"@x', "a\t+1"])
def test_no_cell_is_a_formula_or_a_negative_figure_whatever_the_separator(tmp_path, label):
    write_run(tmp_path / "a", {"unseen": 1}, success=0.17, label=label, method="=own.py")
    text = to_csv(records(gather(tmp_path), ""))
    (line,) = csv.DictReader(io.StringIO(text, newline=""))
    assert (line["label"].replace("'", ""), line["success_by_seed"]) == (label, "0.17")
    for separator in ",;\t":
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        assert not [cell for row in rows for cell in row if re.match(r"\s*[-=+@(]", cell)]


def test_a_run_with_a_bad_file_is_left_out_and_the_others_are_reported(tmp_path):
    write_run(tmp_path / "good", {"unseen": 1})
    good = (tmp_path / "good/scores.json").read_bytes()
    slips = [(b"0.5", b"50"), (b"0.5", b"NaN"), (b": 30", b": 0"), (b'rn": 1', b'rn": null')]
    scores = [b"", b"\xff\xfe\0", b"[1]", b'"ab"', b"[" * 9999]
    scores += [
        b'"exported": {}, "x'.join(good.split(b'"exported')),
        *(good.replace(*x) for x in slips),
    ]
    bad = [("scores.json", content) for content in scores]
    bad += [("metrics.jsonl", x) for x in (b"1\n", b"{}\n", b'{"step": "a"}\n', b"\0\0\n")]
    for seed, (name, content) in enumerate(bad, 1):
        write_run(tmp_path / str(seed), {"unseen": 1}, seed=seed)
        (tmp_path / str(seed) / name).write_bytes(content)
    results = gather(tmp_path)
    assert [line["seeds"] for line in records(results, "")] == ["0"]
    assert ["damaged" in why for why in results.left_out.values()] == [True] * len(bad)


def test_a_published_figure_needs_the_papers_settings_and_real_clips(tmp_path):
    paper = {"preset": "paper", "task": "cartpole-swingup"}
    returns = {"color_hard": 1, "video_hard": 2}
    write_run(tmp_path / "a", returns, label="stand-in", **paper)
    write_run(tmp_path / "b", returns, label="clips", videos="/data", **paper)
    write_run(tmp_path / "c", returns, label="short", videos="/data", steps=1000, **paper)
    write_run(tmp_path / "d", returns, returns, method="pad", videos="/data", **paper)
    lines, page = report(tmp_path)
    assert {
        key: line["published_mean"] for key, line in lines.items() if line["published_mean"]
    } == {
        ("stand-in", "color_hard"): "857.0",
        ("clips", "color_hard"): "857.0",
        ("clips", "video_hard"): "725.0",
        ("pad, adapting", "video_hard"): "123.0",
    }
    assert lines["stand-in", "video_hard"]["stand_in"] == "True"
    assert "725 ± 37" in page and page.count("(stand-in clips)") == 1


def test_a_folder_with_nothing_to_report_is_named(tmp_path, capsys):
    assert main(["report", str(tmp_path)]) == 2
    assert "no finished run" in capsys.readouterr().err
