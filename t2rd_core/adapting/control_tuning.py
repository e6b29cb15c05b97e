"""Teach mu's head and the actor a camera that has moved, if the camera is no input of theirs.

They read keypoints alone, so this needs no image: given a state's keypoints from the new camera,
they learn to do what they did with its keypoints from the trained one.
"""

from __future__ import annotations

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from t2rd_core.adapting.network import Network
from t2rd_core.adapting.twin import GOAL, TOOL, Twin
from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.learning.vision.detector import JUST_OUTSIDE
from t2rd_core.learning.vision.keypoint_encoder import content_of
from t2rd_core.runtime.robot import RobotSpec

_CAMERAS, _STATES_EACH, _BATCH, _RATE = 600, 100, 256, 2e-3
_FROM_GOAL_M = (0.01, 0.4)  # the scales of the tool's offset
_NOISE = 0.005  # of a keypoint, in shares of half the image's side


def tune_control(
    network: Network,
    twin: Twin,
    robot: RobotSpec,
    found: Pinhole,
    steps: int,
    rng: np.random.Generator,
) -> None:
    """`robot` has the trained camera."""
    assert network.actor is not None
    landmarks_m = _draw_states_m(twin, robot, _CAMERAS * _STATES_EACH, rng)
    tool_m = torch.from_numpy(landmarks_m[:, 0]).float()
    with torch.no_grad():
        z = _content(robot.camera.pinhole.project(landmarks_m))
        wanted = network.act(z, tool_m)
    places = np.concatenate(
        [twin.jostled(found).project(m) for m in np.split(landmarks_m, _CAMERAS)]
    )
    z = _content(places + rng.normal(0, _NOISE, places.shape))

    weights = [*network.head.parameters(), *network.actor.parameters()]
    optimiser = torch.optim.Adam(weights, _RATE, fused=True)
    for step in range(steps):
        chosen = torch.from_numpy(rng.integers(len(z), size=_BATCH))
        loss = F.smooth_l1_loss(network.act(z[chosen], tool_m[chosen]), wanted[chosen], beta=0.2)
        optimiser.zero_grad()
        loss.backward()
        optimiser.param_groups[0]["lr"] = _RATE * min(20 * (step + 1) / steps, 1 - step / steps)
        optimiser.step()


def _content(places: np.ndarray) -> Tensor:
    return content_of(torch.from_numpy(places.clip(-JUST_OUTSIDE, JUST_OUTSIDE)).float())


def _draw_states_m(
    twin: Twin, robot: RobotSpec, count: int, rng: np.random.Generator
) -> np.ndarray:
    """[count, K, 3]. The tool is often close to the goal, and often at its highest or lowest."""
    low_m, high_m = np.array(robot.workspace_min_m), np.array(robot.workspace_max_m)
    goal_m = np.column_stack([rng.uniform(*twin.scene.goal_xy_m, (count, 2)), np.zeros(count)])
    least, most = np.log(_FROM_GOAL_M)
    scales_m = np.exp(rng.uniform(least, most, (count, 1)))
    tool_m = goal_m + scales_m * rng.normal(size=(count, 3))
    is_outside = ((tool_m < low_m) | (tool_m > high_m))[:, :2].any(1)
    tool_m[is_outside] = rng.uniform(low_m, high_m, (is_outside.sum(), 3))
    heights_m = low_m[2] + rng.uniform(-0.1, 1.4, count).clip(0, 1) * (high_m - low_m)[2]
    is_level = "z" not in robot.action_axes
    tool_m[:, 2] = robot.start_position_m[2] if is_level else heights_m
    parts = (tool_m[:, None] + twin.landmarks_m[TOOL], goal_m[:, None] + twin.landmarks_m[GOAL])
    return np.concatenate(parts, axis=1)
