from dataclasses import asdict

import pytest
import torch

import t2rd
from t2rd_core.learning.learner import make_policy_network
from t2rd_core.learning.method import Sizes
from t2rd_core.learning.vision.detector import Detector
from t2rd_core.learning.vision.keypoint_encoder import KeypointEncoder, read_weights
from t2rd_core.learning.vision.mirror_view import (
    MirrorView,
    rings_in_first_camera,
    rings_in_wrist_camera,
)
from t2rd_core.settings.resolve import resolve
from t2rd_core.training.export import load_policy_network
from t2rd_sim.datasets.pretraining import draw_images

SIDE = 8
CORNERS = [(1, 1), (5, 2), (6, 6), (2, 5)]


def votes(cells, along_x=0.0):
    maps = torch.zeros(len(cells), 3, SIDE, SIDE)
    maps[:, 0], maps[:, 1] = -15, along_x
    for index, (x, y) in enumerate(cells):
        maps[index, 0, y, x] = 5
    return maps.flatten(0, 1)


def in_mirror(cells):
    return [(SIDE - 1 - x, y) for x, y in cells]


def located(rings, direct, mirrored):
    maps = MirrorView(rings, SIDE)(torch.stack([direct, mirrored]))
    return Detector(1, 8, 4 * SIDE, sum(rings)).locate(maps)


@pytest.mark.parametrize("first", range(4))
def test_the_views_are_averaged_whichever_corner_the_mirror_counts_first(first):
    cells, backwards = [(3, 4), *CORNERS], [(3, 4), *(CORNERS[first - n] for n in range(4))]
    keypoints, shown = located([1, 4], votes(cells, 0.4), votes(in_mirror(backwards), -0.2))
    wanted = (torch.tensor(cells) + torch.tensor([0.8, 0.5])) * 2 / SIDE - 1
    assert keypoints[0] == pytest.approx(wanted, abs=1e-3) and shown.min() > 0.99


def test_what_only_one_view_sees_is_not_trusted():
    _, shown = located([1, 1], votes([(1, 1), (4, 4)]), votes(in_mirror([(1, 1), (7, 0)])))
    assert shown[0, 0] > 0.99 and shown[0, 1] < 0.05


@pytest.mark.parametrize(
    ("name", "first", "wrist"),
    [
        ("peg", [1, 2, 4], None),
        ("insert", [1, 2, 1], [1, 4, 1, 4]),
        ("pick", [1, 2, 1, 1], [1, 1, 1, 1, 1, 4]),
    ],
)
def test_the_rings_follow_a_tasks_keypoints(name, first, wrist):
    robot = t2rd.Policy(name, "cpu").info.robot
    assert rings_in_first_camera(robot) == first
    assert wrist is None or rings_in_wrist_camera(robot) == wrist


def test_the_shipped_detector_is_more_exact_with_the_mirror():
    images, truth, in_view = map(torch.from_numpy, draw_images(0, 60, 96, 7000, "insert")["image"])
    encoder, misses = KeypointEncoder(1, 32, 96, truth.shape[1]).eval(), []
    encoder.detector.load_state_dict(read_weights("shipped", 32))
    for _ in range(2):
        found = encoder.detect(images.permute(0, 3, 1, 2).float()).keypoints
        misses.append((found - truth).norm(dim=-1)[in_view == 1].clamp(max=0.05).mean())
        encoder.add_mirror([1, 1, 2, 1, 4, 1, 1, 1])
    assert misses[1] < 0.98 * misses[0]


@pytest.mark.parametrize(
    ("given", "looks"),
    [
        ({}, True),
        ({"task": "pick", "freeze_encoder": True}, True),
        ({"task": "pick"}, False),
        ({"scene": {"goal_rgb": [0, 1, 0]}}, False),
        ({"pretrained": "none"}, False),
    ],
)
def test_only_weights_that_still_know_mirror_images_are_exported_with_one(given, looks):
    settings = resolve(given)
    robot = t2rd.Policy(settings.task, "cpu").info.robot
    sizes = Sizes(len(robot.action_axes) + len(robot.extra_actions), robot=asdict(robot))
    weights = make_policy_network(settings, sizes).state_dict()
    modules = load_policy_network(weights, settings, sizes).modules()
    assert sum(isinstance(one, MirrorView) for one in modules) == looks * len(robot.cameras)
