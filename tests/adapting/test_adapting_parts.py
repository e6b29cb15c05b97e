from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

from t2rd_core.adapting import footage, labelling
from t2rd_core.adapting.camera_fit import LEAST_MATCH, detect
from t2rd_core.adapting.collage import Picks, real_images
from t2rd_core.adapting.control_tuning import tune_control
from t2rd_core.adapting.held_out import Accuracy, Detections
from t2rd_core.adapting.network import Network
from t2rd_core.adapting.outline import Outline
from t2rd_core.adapting.pair_losses import PairLosses
from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.geometry.pose import Pose
from t2rd_core.learning.vision.keypoint_encoder import content_of
from t2rd_core.recordings.frames import Frame
from t2rd_core.runtime.policy import Policy


@pytest.fixture(scope="module")
def recorded(reach, lab):
    frames = (Frame(time_s, rgb.copy, joints_rad=joints) for time_s, joints, rgb in lab.frames)
    return footage.collect(reach, frames)


def test_the_weights_come_out_of_a_file_and_go_back_unchanged(reach, recorded, tmp_path):
    network, images = Network(reach), torch.tensor(recorded.images).permute(0, 3, 1, 2).float()
    network.renormalise(images)
    (tmp_path / "policy.onnx").write_bytes(network.to_file(reach.info))
    keypoints = detect(reach, recorded.images)[0]
    assert detect(Policy(tmp_path), recorded.images)[0] == pytest.approx(keypoints, abs=1e-3)
    # Training begins where the file stood, although it normalises by the batch.
    in_training = network.train().encode(images).keypoints.detach().numpy()
    assert in_training == pytest.approx(keypoints, abs=0.01)


def test_the_names_of_a_files_weights_do_not_matter(tmp_path):
    reach = Policy(Path(__file__).with_name("one_view_reach.onnx"))  # its actor is tuned too
    model = onnx.compose.add_prefix(
        onnx.load(reach.path), "other/", rename_inputs=False, rename_outputs=False
    )
    onnx.save(model, tmp_path / "policy.onnx")
    network, given = Network(Policy(tmp_path)), Network(reach)
    for weight in network.parameters():
        weight.data += 0.5
    network.go_half_way_back()
    votes, given_votes = network.encoder.detector.votes, given.encoder.detector.votes
    assert torch.allclose(votes.bias, given_votes.bias + 0.25, atol=1e-5)
    assert torch.allclose(network.actor.mean.bias, given.actor.mean.bias + 0.5, atol=1e-5)


def test_a_long_recording_is_thinned_evenly_and_held_out_in_stretches(reach, lab, monkeypatch):
    monkeypatch.setattr(footage, "MOST_FRAMES", 100)
    frames = (Frame(float(index), lab.frames[index % 20][2].copy) for index in range(400))
    kept = footage.collect(reach, frames)
    assert kept.times_s.tolist() == list(range(0, 400, 4))
    learned, held_out = kept.split()
    assert sorted([*learned.times_s, *held_out.times_s]) == kept.times_s.tolist()
    assert (len(held_out), np.sum(np.diff(held_out.times_s) > 4)) == (20, 3)


def test_the_outline_tells_the_recording_s_joints_from_others(twin, lab, recorded):
    def match(joints_rad):
        return Outline.of(twin, lab.view, joints_rad, recorded.details, recorded.background).match

    assert match(recorded.joints_rad()[::-1]) < LEAST_MATCH < match(recorded.joints_rad()) / 2


def test_the_real_goal_makes_way_for_a_painted_one_with_a_label(reach, twin, lab, recorded):
    def redness(images):
        return images[..., 0] > 2.0 * images[..., 1] + 30

    real = labelling.by_joints(recorded, twin.arms(recorded.joints_rad(), lab.view))
    cleared = labelling.without_goals(reach, real, lab.view, twin)
    assert redness(cleared.image).sum() < 0.02 * redness(real.image).sum()
    assert (cleared.image == real.image)[real.cover == 1].all()

    tables, order, rng = twin.tables(20, lab.view), np.arange(20), np.random.default_rng(0)
    given = (Picks(order, order), np.median(cleared.image, axis=0), np.zeros(20, bool), rng)
    painted = real_images(cleared, tables, *given)
    shows = painted.in_view[:, 3] == 1
    centres_px = [np.argwhere(red).mean(0)[::-1] + 0.5 for red in redness(painted.image[shows])]
    misses_px = np.linalg.norm(
        centres_px - reach.image_size_px / 2 * (painted.keypoints[shows, 3] + 1), axis=1
    )
    assert shows.sum() > 10
    assert np.median(misses_px) < 0.5


def test_with_no_joints_only_a_tool_that_moves_is_believed(reach, twin, lab):
    view, rng = reach.info.robot.camera.pinhole, np.random.default_rng(0)
    arms = twin.arms(np.array([joints_rad for _, joints_rad, _ in lab.frames]), view)
    recorded = footage.collect(reach, (Frame(n, image.copy) for n, image in enumerate(arms.image)))
    real = labelling.by_policy(reach, recorded, recorded.background)
    misses = np.abs(real.keypoints - arms.keypoints[:, :3])[real.is_labelled]
    assert len(misses) >= 10
    assert misses.max() < 0.06

    still = recorded.only(np.full(3, rng.choice(np.flatnonzero(real.is_labelled))))
    assert not labelling.by_policy(reach, still, still.background).is_labelled.any()


def test_the_actor_learns_a_camera_on_the_other_side_from_keypoints_alone(twin):
    reach = Policy(Path(__file__).with_name("one_view_reach.onnx"), "cpu")
    network, robot = Network(reach), reach.info.robot
    trained, middle_m = robot.camera.pinhole, np.array([0.5, 0.0, 0.0])
    turn = Pose(np.zeros(3), np.eye(3)).moved(np.array([0, 0, 0, 0, 0, np.pi / 2])).rotation
    position_m = middle_m + turn @ (trained.pose.position_m - middle_m)
    moved = Pinhole(Pose(position_m, turn @ trained.pose.rotation), trained.fov_deg)
    places_m = np.array([(0.45, 0.0, 0.03)] * 3 + [(0.6, 0.0, 0.0)]) + twin.landmarks_m

    def heading_deg():
        z = content_of(torch.tensor(moved.project(places_m[None])).float())
        x, y = network.act(z, None)[0].tolist()
        return np.degrees(np.arctan2(y, x))

    assert abs(heading_deg()) > 45
    tune_control(network, twin, robot, moved, 150, np.random.default_rng(0))
    assert abs(heading_deg()) < 15


def test_the_pair_losses_pull_the_real_frame_to_its_twin_and_never_the_other_way(reach):
    torch.manual_seed(0)
    network = Network(reach)
    losses, twin_z = PairLosses(network), torch.randn(64, network.encoder.size, requires_grad=True)
    z = (twin_z + 0.3 * torch.randn_like(twin_z)).detach().requires_grad_()
    losses(z, twin_z, torch.zeros(64, 3), twin_z.detach()).backward()
    assert (z.grad * (z - twin_z)).sum() > 0
    assert twin_z.grad is None
    assert all(weight.grad is None for weight in network.head.parameters())


def test_the_total_error_counts_a_miss_or_a_doubt_as_not_found():
    tool = Detections(np.array([True, True, True, False]), np.array([2.0, 4.0, 500.0, 1.0]))
    goal = Detections(np.array([True, True]), np.array([1.0, 2.0]))
    assert Accuracy.of(tool, goal) == Accuracy(3.0, 0.5, 1.5, 1.0, (2 + 4 + 30 + 30) / 4 + 1.5)
    unlabelled = Detections(np.array([True, False]), None)
    assert Accuracy.of(unlabelled, goal) == Accuracy(None, 0.5, 1.5, 1.0, 15 + 1.5)
