import json
import shutil
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from runs import TINY, metrics, t2rd, t2rd_here
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from t2rd_cli.main import main
from t2rd_core.errors import CheckFailed
from t2rd_core.learning.learner import make_policy_network
from t2rd_core.learning.method import Sizes
from t2rd_core.runtime.policy import Policy
from t2rd_core.settings.resolve import resolve
from t2rd_core.training import export
from t2rd_core.training.run_folder import RunFolder
from t2rd_sim import ENV_IDS
from t2rd_sim.factory import make_env

PEG = "--task peg --proprio --frames 2 --steps 150 --seed 3".split()
VALIDATED = "--validation-episodes 1 --validate-every 75 --validate-after-share 0".split()


def weights(path):
    return [tensor.raw_data for tensor in onnx.load(path).graph.initializer]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "my [run] é"
    done = t2rd("train", "--out", folder, *TINY, *PEG, *VALIDATED, "--video-episodes", 3, "--json")
    return folder, done


def test_the_learner_learns(tmp_path):
    """No constant action succeeds in over a tenth of episodes."""
    brief = "--steps 1200 --look plain --validation-episodes 0"
    test = "--test-looks plain --test-episodes 20 --video-episodes 0"
    t2rd_here("train", "--out", tmp_path, *brief.split(), *test.split())
    assert Policy(tmp_path).info.results["plain"]["success_rate"] >= 0.6


def test_a_run_leaves_its_policy_settings_curves_and_video(run):
    folder, done = run
    result, policy = json.loads(done.stdout), Policy(folder / "policy.onnx")
    assert result["episodes"] == 2
    assert policy.info.results["unseen"]["mean_return"] == result["mean_return"]
    assert (policy.frames, policy.needs_tool_position, policy.info.robot.task) == (2, True, "peg")
    assert "tool_offset_m:" in (folder / "arm.yaml").read_text()
    assert "The replay needs" in done.stderr and str(folder) in done.stderr
    assert RunFolder(folder).read_settings().seed == 3
    assert all("step" in record for record in metrics(folder))
    curves = EventAccumulator(str(folder / "tensorboard")).Reload().Tags()["scalars"]
    assert {"loss/critic", "loss/consistency", "validation/return", "test/unseen/success"} <= set(
        curves
    )
    assert cv2.VideoCapture(str(folder / "video.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 150


def test_the_checkpoint_with_the_best_validation_is_kept(run):
    returns = [r["validation/return"] for r in metrics(run[0]) if "validation/return" in r]
    saved = RunFolder(run[0]).load()
    assert len(set(returns)) == 2
    assert saved["best"]["mean_return"] == max(returns)
    assert all(
        torch.equal(w, saved["best"]["weights"][name]) for name, w in saved["policy"].items()
    )


def test_a_seed_repeats_and_validating_changes_nothing(run, tmp_path):
    ending = t2rd_here("train", "--out", tmp_path, *TINY, *PEG).stdout
    for words in ("Final error", "Peak force", f"policy.launch.py model:={tmp_path}/policy.onnx"):
        assert words in ending
    first, second = (RunFolder(path).load()["learner"]["weights"] for path in (run[0], tmp_path))
    assert all(torch.equal(first[name], second[name]) for name in first)


def test_export_gives_the_runs_policy_again(run, tmp_path):
    assert main(["export", str(run[0]), "--out", str(tmp_path / "again.onnx")]) == 0
    assert weights(tmp_path / "again.onnx") == weights(run[0] / "policy.onnx")


def test_earlier_work_is_never_overwritten(run, tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    before = (run[0] / "policy.onnx").read_bytes()
    for arguments, message in [
        (["train", "--out", run[0]], "holds an earlier run"),
        (["train", "--out", tmp_path], "is not empty"),
        (
            ["train", "--out", run[0], "--resume", "--frames", "1"],
            "cannot change when it is resumed",
        ),
        (["export", run[0], "--out", run[0] / "policy.onnx"], "exists already"),
        (["export", run[0]], "exists already"),
        (["export", tmp_path], "not a run folder"),
    ]:
        assert main(list(map(str, arguments))) == 2
        assert message in capsys.readouterr().err
    assert (run[0] / "policy.onnx").read_bytes() == before


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_checkpoint_never_runs_code(run, tmp_path, capsys):
    shutil.copy(run[0] / "config.yaml", tmp_path)
    torch.save({"format_version": 1, "x": Payload(tmp_path / "ran")}, tmp_path / "checkpoint.pt")
    assert main(["export", str(tmp_path)]) == 2
    assert "not a T2RD checkpoint" in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()


def test_a_replay_beyond_the_machine_is_refused_at_the_start(tmp_path):
    huge = ["--steps", 10**10, "--replay-capacity", 10**10]
    done = t2rd_here("train", "--out", tmp_path, *TINY, *huge, status=2)
    assert "lower --replay-capacity" in done.stderr
    assert not (tmp_path / "config.yaml").exists()


@pytest.mark.parametrize("given", [{}, {"preset": "paper"}, {"preset": "paper", "method": "sac"}])
def test_the_file_holds_the_encoder_the_mu_head_and_the_actors_mean_only(tmp_path, given):
    settings, path = resolve(given), tmp_path / "policy.onnx"
    with make_env(ENV_IDS["reach"], **settings.policy_env) as env:
        sizes = Sizes(action=2, keypoints=4, robot=asdict(env.get_wrapper_attr("robot")))
        network = make_policy_network(settings, sizes)
        export.export_policy(network, settings, env, path)
    model = onnx.load(path)
    onnx.checker.check_model(model)
    assert (model.ir_version, model.opset_import[0].version) == (8, 17)
    assert [item.name for item in model.graph.output][:2] == ["action", "mu"]
    acting = [
        w for name, w in network.named_parameters() if "style" not in name and "spread" not in name
    ]
    stored = sum(np.prod(tensor.dims) for tensor in model.graph.initializer)
    assert stored <= sum(w.numel() for w in acting) + 300  # the keypoint grid
    images = np.zeros((3, *env.observation_space.shape), np.uint8)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    action, mu = session.run(["action", "mu"], {"image": images})
    assert (action.shape, mu.shape) == ((3, 2), (3, settings.mu_size))


class Restless(torch.nn.Module):
    """Gives another mu at each call, which no file can repeat."""

    def forward(self, z):
        return z[:, :1] + torch.from_numpy(np.random.default_rng().normal(size=50)).float()


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_an_export_that_disagrees_with_torch_is_not_written(tmp_path):
    settings = resolve({"in_metres": False})
    network = make_policy_network(settings, Sizes(action=2, keypoints=4))
    network.head = Restless()
    with make_env(ENV_IDS["reach"]) as env, pytest.raises(CheckFailed):
        export.export_policy(network, settings, env, tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_a_cuda_run_exports_a_policy_that_the_cuda_provider_runs(tmp_path):
    t2rd("train", "--out", tmp_path, *TINY, *PEG, "--device", "cuda")
    assert Policy(tmp_path, "cuda").provider == "CUDAExecutionProvider"
