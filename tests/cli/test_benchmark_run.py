"""One short run on a benchmark task, and what the other commands make of it."""

import json

import pytest
import torch
from PIL import Image
from runs import metrics, t2rd_here
from torch import nn

from t2rd_cli.main import main
from t2rd_core.learning.learner import make_policy_network
from t2rd_core.learning.method import Sizes
from t2rd_core.runtime.policy import Policy
from t2rd_core.settings.resolve import resolve
from t2rd_core.studies.probes import attention

FLAGS = (
    "--task cartpole-swingup --action-repeat 50 --steps 120 --warmup-steps 40 --envs 1 "
    "--image-size-px 16 --encoder-channels 8 --batch-size 8 --auxiliary-batch-size 4 --device cpu "
    "--updates-per-step 0.2 --test-episodes 1 --test-every 60 --test-looks train,video_hard "
    "--video-episodes 1 --cores 1 --json"
).split()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cartpole")
    return folder, json.loads(t2rd_here("train", "--out", folder, *FLAGS).stdout)


def test_it_reports_returns_and_says_which_clips_are_stand_ins(run):
    folder, result = run
    assert result["success_rate"] is None and result["stand_ins"] == ["video_hard"]
    assert [line["step"] for line in metrics(folder) if "test/train/return" in line] == [60, 120]
    assert max(line.get("simulator_steps", 0) for line in metrics(folder)) == 120 * 50
    info = Policy(folder, "cpu").info
    assert info.robot is None and info.results["video_hard"]["stand_in"]
    assert (folder / "video.mp4").stat().st_size > 1000


def test_eval_repeats_the_closing_test(run, capsys):
    folder, result = run
    assert main(["eval", str(folder), "--look", "video_hard", "--episodes", "1", "--json"]) == 0
    scored = json.loads(capsys.readouterr().out)
    assert scored["mean_return"] == result["exported"]["video_hard"]["mean_return"]
    assert scored["stand_in"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["eval", "--textures", "."], "try --videos"),
        (["eval", "--adapt"], "does not adapt"),
        (["tolerance"], "no cell to vary"),
        (["analyze", "--look", "unseen"], "unknown look"),
    ],
)
def test_what_does_not_apply_is_refused(run, capsys, arguments, message):
    assert main([*arguments, str(run[0])]) == 2
    assert message in capsys.readouterr().err


def test_analyze_draws_four_images(run, capsys):
    small = ["--backgrounds", "3", "--decoder-steps", "20", "--json"]
    assert main(["analyze", str(run[0]), *small]) == 0
    found = json.loads(capsys.readouterr().out)
    for name in ("states", "spread", "reconstruction", "attention"):
        assert Image.open(found[name]["picture"]).entropy() > 1
    assert found["spread"]["steps"] == [0, 12, 30, 60, 120]
    assert min(found["spread"]["epsilon over backgrounds"]) > 0
    assert -1 < found["states"]["silhouette"] < 1


def test_attention_finds_the_only_place_that_a_head_reads():
    torch.manual_seed(0)
    network = make_policy_network(resolve({"method": "drq", "image_size_px": 32}), Sizes(action=2))
    first = next(layer for layer in network.head.modules() if isinstance(layer, nn.Linear))
    first.weight.data.view(len(first.weight), 4, 4, -1)[:, :3] = 0  # all but the bottom row
    for heat in attention(network, 255 * torch.rand(1, 3, 32, 32), None):
        assert heat[0, :8].max() == 0 and heat[0, 24:].sum() > 0
