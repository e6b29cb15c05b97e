"""What the outliner learns from is what the controller shows it."""

import numpy as np
import pytest
import torch

from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.geometry.pose import Pose
from t2rd_core.learning.vision.outliner import HEIGHT_UNIT_M, Outliner
from t2rd_core.picking.window import FIRST_OBJECT, Outline, view_of
from t2rd_core.runtime.policy import Policy
from t2rd_core.training import outlining
from t2rd_sim.datasets.tabletops import GROUP, draw_tabletops


@pytest.fixture(scope="module")
def tabletops():
    return draw_tabletops(seed=10**7, count=24, size_px=outlining.IMAGE_PX, faces=7000)[GROUP]


@pytest.fixture(scope="module")
def windows(tabletops):
    torch.manual_seed(0)
    return outlining.cut_windows(*map(torch.from_numpy, tabletops))


def test_a_pair_has_other_colours_on_the_same_objects(tabletops):
    is_object = tabletops.ids >= FIRST_OBJECT
    change = np.abs(tabletops.image.astype(int) - tabletops.paired_image)[is_object]
    assert change.mean() > 30 and 5 < np.median(tabletops.heights_mm[is_object]) < 80


def test_the_shipped_outliner_finds_the_labelled_object_and_its_height(windows):
    policy, overlaps, misses_m = Policy("pick-any", "cpu"), [], []
    case = policy.info.known_case
    inputs = (case.image(policy.image_shape), np.array(case.tool_position_m))
    for index in np.flatnonzero(windows.kinds[:, FIRST_OBJECT].sum((1, 2)) > 20):
        down, half_view, height_m = view = windows.views[index].numpy()
        position_m = np.array([0, 0, height_m])
        pose = Pose.level(position_m, position_m + (np.sqrt(1 - down**2), 0, -down))
        window = Pinhole(pose, np.degrees(2 * np.arctan(half_view)))
        assert view_of(window) == pytest.approx(view, abs=1e-4)
        image = windows.images[index].permute(1, 2, 0).numpy()
        others = case.others(policy.spec) | {"window": image, "window_view": view}
        found = Outline(window, image, policy.observe(*inputs, **others).outline, 1.0)
        labels = torch.cat([windows.kinds[index], HEIGHT_UNIT_M * windows.heights[index]])
        truth = Outline(window, image, labels.numpy(), 1.0)
        overlaps.append((found.mask & truth.mask).sum() / (found.mask | truth.mask).sum())
        misses_m.append(abs(found.top_m - truth.top_m) if found.is_found else 1.0)
    assert len(overlaps) > 8 and np.median(overlaps) > 0.75 and np.median(misses_m) < 0.012


def test_its_loss_falls_and_counts_disagreement_between_the_views(windows):
    torch.manual_seed(0)
    few = outlining.Windows(windows.images[[0, 1, 24, 25]], *(part[:2] for part in windows[1:]))
    network, losses = Outliner(), []
    optimiser = torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(8):
        outlines = network(few.images, few.views.repeat(2, 1))
        optimiser.zero_grad()
        losses.append(outlining.loss_of(outlines, few))
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < 0.8 * losses[0]
    alike = (type(outlines)(*(x[rows] for x in outlines)) for rows in ([0, 1] * 2, [2, 3] * 2))
    assert sum(outlining.loss_of(one, few) for one in alike) / 2 < losses[-1]
