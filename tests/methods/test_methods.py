"""What every method must do, and what only PIE-G and PAD do."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from synthetic import PAPER, SIZES, changed_parts, learner_and_replay

from t2rd_core.errors import InputError
from t2rd_core.methods.pieg import HUB_MODEL
from t2rd_core.runtime.policy import Policy
from t2rd_core.settings.method_registry import method_names
from t2rd_core.training.export import export_weights
from t2rd_core.training.test_time import score_adapting
from t2rd_sim import ENV_IDS
from t2rd_sim.factory import make_env


@pytest.mark.parametrize("method", method_names())
@pytest.mark.parametrize("preset", [{"protocol": "papers"}, PAPER | {"frames": 3}])
def test_every_method_exports_the_same_kind_of_file(tmp_path, method, preset):
    learner, _ = learner_and_replay(method=method, precision="float32", **preset)
    with make_env(ENV_IDS["reach"], look="plain", **learner.settings.policy_env) as env:
        export_weights(
            learner.policy.state_dict(), learner.settings, SIZES, env, tmp_path / "a.onnx"
        )
        image = env.reset(seed=99)[0]
    policy = Policy(tmp_path / "a.onnx", "cpu")
    action = learner.policy.eval()(torch.from_numpy(image[None]))[0][0].detach()
    assert policy.info.method == method and policy.info.robot is not None
    assert policy.act(image) == pytest.approx(action.numpy(), abs=1e-3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "svea", "protocol": "deployment"}, "use --protocol papers"),
        ({"method": "drq", "shift_px": 0}, "is sac"),
    ],
)
def test_a_method_refuses_settings_that_would_quietly_turn_it_off(settings, message):
    with pytest.raises(InputError, match=message):
        learner_and_replay(**settings)


def test_pieg_reads_imagenet_features_and_their_differences():
    learner, replay = learner_and_replay(method="pieg", frames=3)
    learner.begin({})
    weights = load_file(hf_hub_download(HUB_MODEL, "model.safetensors"))

    def layer(x, convolution, norm, stride=1):
        kernel = weights[f"{convolution}.weight"]
        x = F.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return F.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    stack = 255 * torch.rand(1, 9, 32, 32)
    x = layer(stack.view(3, 3, 32, 32) / 255 - 0.5, "conv1", "bn1", 2).relu()
    x = F.max_pool2d(x, 3, 2, 1)
    for name, stride in (("layer1.0", 1), ("layer1.1", 1), ("layer2.0", 2), ("layer2.1", 1)):
        inner = layer(x, f"{name}.conv1", f"{name}.bn1", stride).relu()
        skip = layer(x, f"{name}.downsample.0", f"{name}.downsample.1", 2) if stride > 1 else x
        x = (layer(inner, f"{name}.conv2", f"{name}.bn2") + skip).relu()
    expected = torch.cat([x[1], x[2], x[1] - x[0], x[2] - x[1]])
    for encoder in (learner.target_encoder, learner.method.encoder):
        assert torch.allclose(encoder.eval()(stack).maps[0], expected, atol=1e-3)

    encoder.train()
    learner.update(replay, 0, np.random.default_rng(0))
    assert not torch.equal(encoder.resnet.bn1.running_mean, weights["bn1.running_mean"])
    assert torch.equal(encoder.resnet.conv1.weight, weights["conv1.weight"])


def test_pieg_names_a_wrong_weights_file(tmp_path):
    (tmp_path / "a.safetensors").write_text("no weights")
    learner, _ = learner_and_replay(method="pieg", pieg_weights=str(tmp_path / "a.safetensors"))
    with pytest.raises(InputError, match=r"cannot load ResNet-18 from .*a\.safetensors"):
        learner.begin({})


def test_pad_adapts_within_an_episode_and_forgets_after_it():
    learner, _ = learner_and_replay(method="pad", image_size_px=16)
    first_layer, seen, scores = learner.method.encoder.layers[0], [], []
    first_layer.register_forward_hook(lambda layer, *_: seen.append(layer.weight.sum().item()))
    with make_env(ENV_IDS["reach"], look="test1", image_size_px=16) as env:
        for _ in range(2):
            assert not changed_parts(
                learner, lambda: scores.append(score_adapting(learner, env, 1))
            )
    assert len(set(seen)) == 50  # the trained weights, and a step after each action but the last
    assert scores[0] == scores[1]


@pytest.mark.parametrize("preset", [{"protocol": "papers"}, PAPER])
def test_per_frame_layers_see_no_other_frame_and_export(tmp_path, preset):
    learner, _ = learner_and_replay(frames=3, per_frame_layers=2, precision="float32", **preset)
    side_px, first_two = learner.settings.window_px, learner.method.encoder.layers[:3]
    frame, other = torch.rand(2, 1, 3, side_px, side_px)
    before, after, last = first_two(torch.cat([frame, other, frame], dim=1)).chunk(3, dim=1)
    assert torch.allclose(before, last, atol=1e-6) and not torch.allclose(before, after)
    with make_env(ENV_IDS["reach"], look="plain", **learner.settings.policy_env) as env:
        export_weights(
            learner.policy.state_dict(), learner.settings, SIZES, env, tmp_path / "a.onnx"
        )
        image = env.reset(seed=0)[0]
    action = learner.policy.eval()(torch.from_numpy(image[None]))[0][0].detach()
    assert Policy(tmp_path / "a.onnx", "cpu").act(image) == pytest.approx(action.numpy(), abs=1e-3)
