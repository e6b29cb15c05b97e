"""A fixed camera and a wrist camera: pairing, the controller's stops, and replay."""

import csv
import itertools

import numpy as np
import pytest
from recorded import image, write_bag
from stand_ins import encode, image_asking, robot, write_policy

from t2rd_cli.main import main
from t2rd_core.cameras.pairing import MAX_SKEW_S, Pairer
from t2rd_core.control.controller import Controller
from t2rd_core.control.supervisor import Mode
from t2rd_core.errors import InputError
from t2rd_core.learning.learner import make_policy_network
from t2rd_core.learning.method import Sizes
from t2rd_core.recordings.videos import read_video
from t2rd_core.settings.resolve import resolve
from t2rd_core.settings.scene import CAMERA_KEYS, CAMERA_PREFIXES, Scene
from t2rd_core.training.export import export_policy
from t2rd_sim.factory import make_env

TICK_S = 0.02


def pairs_s(rates_hz, offset_s):
    first_s, wrist_s = (np.arange(0, 3, 1 / rate_hz) for rate_hz in rates_hz)
    arrivals = [*((t, "image") for t in first_s), *((t + offset_s, "wrist_image") for t in wrist_s)]
    pairer = Pairer(robot(wrist=True).cameras)
    pairs = filter(None, (pairer.add(t, t, name) for t, name in sorted(arrivals)))
    return np.array([list(pair.values()) for pair in pairs])


@pytest.mark.parametrize("rates_hz", [(10, 10), (30, 30), (30, 10), (15, 30)])
@pytest.mark.parametrize("offset_s", [0.0, 0.001, 0.05, 0.08])
def test_cameras_at_the_control_rate_pair_in_any_phase(rates_hz, offset_s):
    pairs = pairs_s(rates_hz, offset_s)
    assert np.ptp(pairs, axis=1).max() <= MAX_SKEW_S
    assert np.diff(pairs.max(axis=1)).max() < 0.14
    assert (np.diff(pairs, axis=0) > 0).all()


def test_slow_cameras_that_never_meet_are_named_as_the_cause():
    pairer = Pairer(cameras := robot(wrist=True).cameras)
    for index in range(8):
        assert pairer.add("frame", 0.1 * index, cameras[index % 2].name) is None
    assert "raise their rates" in pairer.find_fault(0.7).detail


class Run:
    def __init__(self, folder):
        self.controller = Controller(write_policy(folder / "two.onnx", wrist=True), device="cpu")
        self.cameras = {
            "image": lambda: image_asking(x=0.4),
            "wrist_image": lambda: image_asking(y=-0.2),
        }
        self._times_s = (TICK_S * tick for tick in itertools.count(1))
        self.controller.enable(0.0, wait=True)
        self.command = self.run(0.5)

    def run(self, duration_s):
        """The cameras take turns, so that each frame has to wait for its pair."""
        for tick in range(round(duration_s / TICK_S)):
            name, camera = list(self.cameras.items())[tick % 2]
            command = self.controller.step(next(self._times_s), **{name: camera()})
        return command


def test_each_image_goes_to_its_own_input(tmp_path):
    run = Run(tmp_path)
    assert run.controller.mode is Mode.RUNNING
    np.testing.assert_allclose(run.command.linear_m_s, [0.1, -0.05, 0], atol=0.005)


STILL = image_asking()


@pytest.mark.parametrize(
    ("name", "camera", "outcome"),
    [
        ("image", lambda: None, "no_image: no image for 0.25 s from the first camera"),
        ("wrist_image", lambda: None, "no_image: no image for 0.25 s from the wrist camera"),
        ("wrist_image", lambda: STILL, "frozen_image"),
        ("wrist_image", lambda: STILL[..., 0] / 2, "that can be used: from the wrist camera"),
    ],
)
def test_a_fault_of_either_camera_stops_the_run(tmp_path, name, camera, outcome):
    run = Run(tmp_path)
    run.cameras[name] = camera
    run.run(0.6)
    assert outcome in str(run.controller.outcome)


def test_a_late_wrist_camera_stops_the_run(tmp_path):
    controller = Run(tmp_path).controller
    controller.take_frame(STILL, 0.51)
    controller.take_frame(STILL, 0.51, age_s=2.0, camera="wrist_image")
    controller.tick(0.52)
    assert controller.state.startswith("fault: late_image")


def test_a_policy_with_one_camera_refuses_a_second(tmp_path):
    controller = Controller(write_policy(tmp_path / "one.onnx"), device="cpu")
    with pytest.raises(InputError, match="takes no wrist_image"):
        controller.step(0.0, STILL, wrist_image=STILL)


def test_replay_pairs_a_bags_two_topics(tmp_path, capsys):
    asked = {"/front": {"x": 0.4}, "/hand": {"y": -0.2}}
    frames = {
        topic: [image(encode(image_asking(**action), "rgb8")) for _ in range(30)]
        for topic, action in asked.items()
    }
    policy = write_policy(tmp_path / "two.onnx", wrist=True)
    command = ["replay", policy, str(write_bag(tmp_path / "bag", frames)), "--topic", "/front"]
    assert main(command) == 2 and "--wrist-topic" in capsys.readouterr().err
    assert main([*command, "--wrist-topic", "/front"]) == 2
    assert main([*command, "--wrist-topic", "/hand", "--out", str(tmp_path / "out")]) == 0
    with (tmp_path / "out" / "commands.csv").open() as table:
        velocities_m_s = [(row["vx_m_s"], row["vy_m_s"]) for row in csv.DictReader(table)]
    assert len(velocities_m_s) in (10, 11)
    np.testing.assert_allclose(np.array(velocities_m_s, float) - (0.1, -0.05), 0, atol=0.005)
    _, as_rgb = next(read_video(tmp_path / "out" / "annotated.mp4"))
    height_px, width_px, _ = as_rgb().shape
    assert width_px == 2 * height_px


def test_a_third_camera_needs_only_its_keys_in_the_scene(tmp_path, monkeypatch):
    monkeypatch.setitem(CAMERA_PREFIXES, "side_image", "side_camera")
    keys = dict.fromkeys(CAMERA_KEYS) | {"position_m": (0.5, 0.7, 0.4)}
    for key, value in {"": True, **{f"_{key}": value for key, value in keys.items()}}.items():
        monkeypatch.setattr(Scene, f"side_camera{key}", value, raising=False)
    small = {"method": "drq", "image_size_px": 32, "scene": {"wrist_camera": True}}
    settings, path = resolve(small), tmp_path / "three.onnx"
    network = make_policy_network(settings, Sizes(2, other_cameras=("wrist_image", "side_image")))
    with make_env("t2rd/Reach-v0", **settings.policy_env) as env:
        export_policy(network.eval(), settings, env, path)
        images = env.reset(seed=0)[0]
    controller = Controller(path, device="cpu", refuse_frozen=False)
    assert controller.robot.cameras[2].topic_prefix == "side/"
    controller.enable(0.0, wait=True)
    for tick in range(1, 40):
        assert controller.mode is not Mode.FAULT or tick > 30
        controller.step(tick * TICK_S, **images | ({"side_image": None} if tick > 20 else {}))
    assert controller.outcome.reason == "no image for 0.25 s from the side camera"
