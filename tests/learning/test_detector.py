from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch

import t2rd_sim  # noqa: F401
from t2rd_core.errors import InputError
from t2rd_core.learning.keypoint_trainer import KeypointTrainer
from t2rd_core.learning.vision.detector import Detector
from t2rd_core.learning.vision.keypoint_encoder import KeypointEncoder, Labelled, read_weights
from t2rd_core.learning.vision.weights_file import write_weights
from t2rd_core.runtime.keypoints import PRETRAINED, cameras_of
from t2rd_core.training import pretraining
from t2rd_core.training.rendered_set import RenderedSet
from t2rd_sim.datasets.pretraining import draw_images


def test_a_look_alike_does_not_drag_a_keypoint_and_no_peak_means_not_in_view():
    detector = Detector(1, 8, 32, 2)
    maps = torch.zeros(1, 6, 8, 8)
    maps[:, ::3] = -12
    maps[0, 0, 1, 6], maps[0, 0, 6, 1] = 5.0, 4.9
    maps[0, 1, 1, 6] = 0.25  # a quarter of a cell to the right
    keypoints, shown = detector.locate(maps)
    assert keypoints[0, 0].tolist() == pytest.approx([0.6875, -0.625], abs=1e-3)
    assert shown[0, 0] > 0.99 and shown[0, 1] < 0.01


def test_a_missing_object_teaches_no_place_and_a_doubtful_one_no_visibility():
    detector, truth = Detector(1, 8, 32, 3), torch.zeros(1, 3, 2)
    maps = 0.01 * torch.randn(1, 9, 8, 8)
    maps[:, ::3, 3:5, 3:5] += 3  # around the true place
    maps.requires_grad_()
    detector.loss(maps, truth, torch.tensor([[1.0, 0.0, 0.5]])).backward()
    gradients = maps.grad.reshape(3, 3, 64)
    assert (gradients[:, 1:].abs().sum((1, 2)) > 0).tolist() == [True, False, True]
    seen, missing, doubtful = gradients[:, 0].sum(1).tolist()
    assert seen < 0 < missing and doubtful == pytest.approx(0, abs=1e-6)


def test_a_keypoint_in_the_wrong_place_is_taught_to_doubt_unless_there_are_several():
    detector, maps = Detector(1, 8, 32, 3), torch.full((1, 9, 8, 8), -9.0)
    maps[:, 1::3] = maps[:, 2::3] = maps[:, ::3, 0, 0] = 0.0
    maps.requires_grad_()
    detector.loss(maps, torch.zeros(1, 3, 2), torch.tensor([[1.0, 2.0, -1.0]])).backward()
    wrong, one_of_several, untaught = maps.grad.reshape(3, 3, 64)[:, 0].sum(1).tolist()
    assert one_of_several < 0 < wrong and untaught == 0


def test_one_of_several_that_the_window_cuts_off_does_not_deny_the_others():
    detector, maps = Detector(1, 8, 32, 2), torch.zeros(1, 6, 8, 8, requires_grad=True)
    detector.loss(maps, torch.full((1, 2, 2), 1.15), torch.tensor([[1.0, 2.0]])).backward()
    only_one, one_of_several = maps.grad.reshape(2, 3, 64)[:, 0].sum(1).tolist()
    assert only_one > 0 and one_of_several == pytest.approx(0, abs=1e-6)


def test_keypoints_that_look_alike_may_trade_names_but_not_share_a_place():
    detector, maps = Detector(1, 8, 32, 2), torch.zeros(1, 6, 8, 8)
    maps[:, ::3] = -9
    maps[0, 0, 1, 1] = maps[0, 3, 6, 6] = 4
    truth, shown = detector.locate(maps)[0], torch.ones(1, 2)
    right = detector.loss(maps, truth, shown)
    assert detector.loss(maps, truth.flip(1), shown) > 2 * right
    detector.alike = [slice(0, 2)]
    assert detector.loss(maps, truth.flip(1), shown) == right
    assert detector.loss(maps[:, :3].repeat(1, 2, 1, 1), truth, shown) > 1.5 * right


def dots():
    """Images with one bright pixel, which a quarter of them lack."""
    (x, y), shown = torch.randint(16, (2, 32)), (torch.arange(32) % 4 > 0).float()
    images = torch.zeros(32, 3, 16, 16)
    images[torch.arange(32), :, y, x] = 255 * shown[:, None]
    return Labelled(images, (torch.stack([x, y], dim=1)[:, None] + 0.5) / 8 - 1, shown[:, None])


def test_the_trainer_teaches_an_encoder_where_a_dot_is_and_whether_there_is_one():
    torch.manual_seed(0)
    encoder, lines = KeypointEncoder(frames=1, channels=8, window_px=16, keypoints=1), []
    trainer, progress = KeypointTrainer([encoder], 0.04, 0.03), np.arange(100) / 100
    assert trainer.fit(lambda: encoder.loss(dots()), progress, (0.1, 0.05), 4, lines.append) == 100
    images, truth, in_view = dots()
    found, shown = encoder.eval().detect(images)
    assert (found - truth)[in_view == 1].abs().mean() * 8 < 0.7
    assert torch.equal(shown > 0.5, in_view == 1) and len(lines) == 3


@pytest.mark.parametrize("env_id", ["t2rd/Reach-v0", "t2rd/PegInBox-v0"])
def test_the_shipped_encoder_finds_a_tasks_keypoints_from_another_side_before_any_training(env_id):
    scene = {"camera_position_m": [0.7, -0.65, 0.6], "camera_fov_deg": 48}
    with gymnasium.make(env_id, image_size_px=96, labels=True, scene=scene, frames=2) as env:
        stacks, infos = zip(*(env.reset(seed=seed) for seed in range(24)), strict=True)
    images = torch.tensor(np.array(stacks)).permute(0, 3, 1, 2).float()
    truth = torch.tensor(np.array([info["keypoints"] for info in infos]))
    encoder = KeypointEncoder(2, 32, 96, truth.shape[1]).eval()
    weights = read_weights("shipped", 32)
    encoder.start_from(
        weights, Labelled(images[:12, 3:], truth[:12], torch.ones(12, truth.shape[1]))
    )
    found = encoder(images[12:])
    miss_px = 40 * (found.keypoints - truth[12:]).norm(dim=-1)
    assert miss_px.median(0).values.max() < 2 and found.confidence.median(0).values.min() > 0.5


def test_pretraining_for_peg_draws_its_cells_and_keeps_the_wrists_detector():
    draw = partial(draw_images, size_px=pretraining.IMAGE_PX, faces=7000, task="peg")
    cpu, start = torch.device("cpu"), pretraining.read_start("shipped", 32)
    with closing(RenderedSet(draw, 6, 60, cpu)) as drawn:
        weights, _ = pretraining.fit(drawn, 32, 0.001, cpu, print, start, cameras_of("peg"))
        in_view = drawn.sample("image", 30)[2]
    assert (in_view[:, PRETRAINED["image"].index("box_1")] == 1).any()
    assert not torch.equal(weights["votes.weight"], start["image"]["votes.weight"])
    assert torch.equal(weights["wrist_image.votes.weight"], start["wrist_image"]["votes.weight"])


def test_pretraining_writes_weights_that_a_run_takes_and_other_files_are_refused(tmp_path):
    draw, cpu = partial(draw_images, size_px=pretraining.IMAGE_PX, faces=7000), torch.device("cpu")
    with closing(RenderedSet(draw, 6, 60, cpu)) as drawn:
        start = pretraining.read_start("shipped", 32)
        weights, passes = pretraining.fit(drawn, 32, 0.001, cpu, print, start)
    assert drawn.counts == {"image": 6, "wrist_image": 6} and passes >= 12
    path = tmp_path / "encoder.safetensors"
    write_weights("encoder", weights, path)
    for camera in ("image", "wrist_image"):
        votes = read_weights(str(path), 32, camera)["votes.weight"]
        assert 0 < (votes - start[camera]["votes.weight"]).abs().max() < 0.01
    with pytest.raises(InputError, match="has 32 channels"):
        read_weights(str(path), 24)
    path.write_bytes(b"no weights")
    for wrong in (path, tmp_path / "missing.safetensors"):
        with pytest.raises(InputError, match="not an encoder"):
            read_weights(str(wrong), 32)
