from dataclasses import asdict

import numpy as np
import onnx
import pytest
import torch

from t2rd_core.errors import CheckFailed
from t2rd_core.learning.learner import make_policy_network
from t2rd_core.learning.method import Sizes
from t2rd_core.learning.vision.encoders import Encoding
from t2rd_core.runtime.policy import Policy
from t2rd_core.settings.resolve import resolve
from t2rd_core.training.export import export_policy
from t2rd_sim import ENV_IDS
from t2rd_sim.factory import make_env


class FindsTheBrightSpot(torch.nn.Module):
    def __init__(self, encoder):
        super().__init__()
        self.encoder = encoder

    def forward(self, images):
        line = (torch.arange(images.shape[-1]) + 0.5) * 2 / images.shape[-1] - 1
        light = images[:, 0] / (images[:, 0].sum((1, 2), keepdim=True) + 1e-3)
        spot = torch.stack([light.sum(1) @ line, light.sum(2) @ line], dim=1)
        found = self.encoder(images)
        return Encoding(found.z, found.maps, spot[:, None], images[:, :2].amax((2, 3)) / 255)


def exported(path, given, change=lambda encoder: encoder):
    settings = resolve({"protocol": "papers", "image_size_px": 24, "shift_px": 0} | given)
    network = make_policy_network(settings, Sizes(action=2))
    network.encoder = change(network.encoder)
    with make_env(ENV_IDS["reach"], **settings.policy_env) as env:
        export_policy(network, settings, env, path)
    return Policy(path, "cpu")


@pytest.mark.parametrize("crop_px", [0, 19])
def test_keypoints_are_places_in_the_whole_image(tmp_path, crop_px):
    policy = exported(tmp_path / "a.onnx", {"crop_px": crop_px}, FindsTheBrightSpot)
    image = np.zeros((24, 24, 3), np.uint8)
    image[5, 17, 0] = 255
    _, keypoints, confidence = policy.observe(image)
    np.testing.assert_allclose(keypoints, [[17.5 / 12 - 1, 5.5 / 12 - 1]], atol=1e-4)
    assert confidence.tolist() == [1, 0]
    assert policy.spec.keypoints == policy.info.robot.keypoint_names[:1] != ()
    onnx.checker.check_model(policy.path, full_check=True)


def test_the_spec_describes_each_input_and_no_output_that_the_encoder_lacks(tmp_path):
    policy = exported(tmp_path / "a.onnx", {"proprio": True})
    assert policy.info.spec.shapes == {"image": (24, 24, 3), "tool_position": (3,), "action": (2,)}
    assert [item.name for item in onnx.load(policy.path).graph.output] == ["action", "mu"]


@pytest.mark.parametrize("name", ["mu", "wrist_keypoints", "offsets", "offset_confidence"])
def test_an_output_that_the_file_computes_differently_stops_the_export(tmp_path, name):
    settings = resolve({"task": "pick", "image_size_px": 16, "encoder_channels": 8})
    with make_env(ENV_IDS["pick"], **settings.policy_env) as env:
        network = make_policy_network(settings, Sizes(5, robot=asdict(env.unwrapped.robot)))
        outputs = network.outputs

        def wrong_when_traced(**inputs):
            given = outputs(**inputs)
            return given._replace(**{name: getattr(given, name) + 0.1 * torch.jit.is_tracing()})

        network.outputs = wrong_when_traced
        with pytest.raises(CheckFailed, match=f"'s {name} differs"):
            export_policy(network, settings, env, tmp_path / "a.onnx")
    assert not (tmp_path / "a.onnx").exists()


@pytest.mark.parametrize(
    ("wished", "height_m", "given"),
    [
        ((0.04, 0, -0.8), 0.11, (0.04, 0, -0.8)),
        ((0.3, -0.3, -0.8), 0.11, (0.3, -0.3, 0)),
        ((0.3, -0.3, -0.8), 0.14, (0.3, -0.3, -0.8)),
        ((0.3, -0.3, 0.5), 0.11, (0.3, -0.3, 0.5)),
        ((0.04, 0, -0.2), 0.05, (0, 0, -0.2)),
        ((0.3, -0.3, 0.5), 0.05, (0.3, -0.3, 0.5)),
    ],
)
def test_a_peg_with_no_labels_sinks_only_once_it_is_lined_up_and_stays_so(wished, height_m, given):
    settings = resolve({"task": "peg", "protocol": "pixels", "scene": {"box_height_m": 0.08}})
    network = make_policy_network(settings, Sizes(action=3))
    torch.nn.init.zeros_(network.actor.mean.weight)
    network.actor.mean.bias.data = torch.tensor(wished).atanh()
    action, _ = network(torch.zeros(1, 48, 48, 3), torch.tensor([[0.5, 0, height_m]]))
    assert action[0].tolist() == pytest.approx(given, abs=1e-5)
