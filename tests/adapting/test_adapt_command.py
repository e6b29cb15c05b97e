import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import t2rd
from benchmarks.adapting.bags import write_bag
from t2rd_cli.main import main
from t2rd_core.adapting import procedure
from t2rd_core.adapting.camera_fit import detect
from t2rd_core.adapting.detector_tuning import TrainingSet, tune_detector
from t2rd_core.adapting.footage import collect
from t2rd_core.adapting.labelling import by_joints, without_goals
from t2rd_core.adapting.network import Network
from t2rd_core.recordings.frames import Frame
from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.policy import Policy
from t2rd_core.settings.randomisation import Variation
from t2rd_core.settings.scene import load_scene
from t2rd_core.training.run_folder import RunFolder
from t2rd_sim.datasets.free_poses import photograph
from t2rd_sim.factory import rebuild_cell
from t2rd_sim.randomisation.looks import Look
from t2rd_sim.rendering.camera import Camera
from t2rd_sim.twin import CellTwin

RELEASED = Path(__file__).parents[1] / "released" / "0.1.0"


@pytest.fixture
def adapt(tmp_path, capsys):
    def adapt(recording, *flags, policy="reach"):
        words = [policy, recording, "--out", tmp_path / "out", "--episodes", 1, *flags]
        return main(["adapt", *map(str, words)]), capsys.readouterr()

    return adapt


def write_images(folder, images):
    folder.mkdir()
    for index, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{index}.png")
    return folder


def test_a_bag_gives_the_camera_and_a_policy_that_finds_a_strange_hand(lab, tmp_path):
    write_bag(tmp_path / "bag", lab.frames, lab.robot.joint_names, Lens.ideal(160, 160, 42))
    random_state = torch.get_rng_state()
    report = t2rd.adapt("reach", tmp_path / "bag", out=tmp_path / "out", steps=60, episodes=1)
    assert report["adapted"] and torch.equal(torch.get_rng_state(), random_state)
    assert report == json.loads((tmp_path / "out" / "report.json").read_text())
    assert report["frames"] == {"learned_from": 16, "held_out": 4}
    before, after = (report[when]["held_out"]["tool_error_mm"] for when in ("before", "after"))
    assert after < before / 2
    assert report["camera"]["errors"]["camera_shift_m"] == pytest.approx(0.357, abs=0.015)

    scene, policy = load_scene(report["scene"]), Policy(tmp_path / "out")
    assert scene.camera_position_m == pytest.approx(lab.robot.camera.position_m, abs=0.015)
    assert policy.info.robot.camera.position_m == scene.camera_position_m
    assert policy.info.env_settings["scene"] == scene.given
    assert not policy.info.results  # they were the old weights'


def test_a_policy_that_tuning_made_worse_is_not_handed_back(
    adapt, lab, reach, tmp_path, monkeypatch
):
    def blind(network, *_):
        torch.nn.init.constant_(network.encoder.detector.votes.bias, -100.0)

    monkeypatch.setattr(procedure, "tune_detector", blind)
    folder = write_images(tmp_path / "photos", [image for *_, image in lab.frames])
    status, printed = adapt(folder, "--steps", 1)
    assert status == 0
    assert "the given policy, unchanged" in printed.out
    assert (tmp_path / "out" / "policy.onnx").read_bytes() == reach.path.read_bytes()
    assert not (tmp_path / "out" / "scene.yaml").exists()


def test_what_cannot_be_adapted_is_refused_with_the_remedy(adapt, lab, tmp_path):
    rng = np.random.default_rng(0)
    noisy = lab.frames[0][2] // 2 + rng.integers(8, size=(12, 160, 160, 3), dtype=np.uint8)
    still = write_images(tmp_path / "still", noisy)
    for policy, words in (("reach", "as it moves"), (RELEASED / "reach.onnx", "train it again")):
        status, printed = adapt(still, policy=policy)
        assert (status, words in printed.err) == (2, True)
    assert not (tmp_path / "out").exists()

    write_images(tmp_path / "out", noisy[:1])
    status, printed = adapt(still)
    assert (status, "holds something already" in printed.err) == (2, True)


def test_two_commands_cannot_share_a_folder(adapt, lab, tmp_path):
    write_bag(tmp_path / "bag", lab.frames, lab.robot.joint_names, Lens.ideal(160, 160, 42))
    with RunFolder(tmp_path / "out").claim(resume=False):
        status, printed = adapt(tmp_path / "bag", "--steps", 1)
    assert status == 2 and "another run is using" in printed.err


@pytest.mark.parametrize("task", ["insert", "pick"])
def test_a_policy_with_two_cameras_has_only_its_fixed_one_tuned(task, tmp_path):
    given, rng, frames = Policy(task, "cpu"), np.random.default_rng(0), []
    cell = rebuild_cell(given.info)
    cell.start_episode(rng)
    with closing(Camera(cell)) as camera:
        for index in range(12):
            cell.place_tool(rng.uniform((0.35, -0.2, 0.1), (0.6, 0.2, 0.2)))
            image = photograph(camera, Look("plain").sample(rng), 160, rng)
            frames.append(Frame(2.0 * index, image.copy, joints_rad=cell.joint_positions_rad))
    recorded, network = collect(given, frames), Network(given)
    with closing(CellTwin(cell, Variation(), given.image_size_px, 0)) as twin:
        view = given.info.robot.camera.pinhole
        arms, tables = twin.arms(recorded.joints_rad(), view), twin.tables(12, view)
        real = without_goals(given, by_joints(recorded, arms), view, twin)
        simulated = twin.images(4, view)
    blues = [(x[..., 2] > 2.0 * x[..., 0] + 30).sum() for x in (real.image, recorded.images)]
    assert (
        blues[0] <= blues[1] / 10
        and np.abs(arms.keypoints[:, 0] - detect(given, recorded.images)[0][:, 0]).mean() < 0.05
    )
    background = np.median(real.image, axis=0).astype(np.float32)
    tool_m = np.zeros((len(recorded), 3))
    tune_detector(
        network, TrainingSet(real, background, arms, tool_m, tables, simulated), 2, True, rng, print
    )
    (tmp_path / "policy.onnx").write_bytes(network.to_file(given.info))
    case = given.info.known_case
    inputs = (case.image(given.image_shape), np.array(case.tool_position_m))
    before, after = (
        x.observe(*inputs, **case.others(given.spec)) for x in (given, Policy(tmp_path))
    )
    assert np.array_equal(before.wrist_keypoints, after.wrist_keypoints)
    assert not np.array_equal(before.keypoints, after.keypoints)
