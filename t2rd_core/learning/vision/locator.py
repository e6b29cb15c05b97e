"""From two cameras' keypoints to where each thing lies, seen from the tool. It has no weights.

A keypoint's height is known, so its ray gives its place. Places are taken from the tool as the same
camera sees it, which cancels most of that camera's error.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from t2rd_core.geometry.pinhole import LEAST_DOWNWARD, Pinhole
from t2rd_core.runtime.robot import TOOL_KEYPOINTS, RobotSpec, Thing

_AGREES_M = 0.004  # two estimates of one centre
_SAME_THING_M = (0.07, 0.11)  # the cameras' estimates are that far apart at the most
_SURER = (-0.03, -0.005)  # in a tie the fixed camera wins, since it sees the whole table
_FINE_M, _FINE_RAD, _FINE_OPENING = 0.004, 0.08, 0.1


class Detection(NamedTuple):
    keypoints: Tensor  # [B, K, 2]
    shown: Tensor  # [B, K], from 0 to 1


class Located(NamedTuple):
    mu: Tensor  # [B, size]: all that the actor reads
    offsets_m: Tensor  # [B, T - 1, 2]: from the tool to each other thing, along the base's axes
    confidence: Tensor  # [B, 2]
    offset_confidence: Tensor  # [B, T - 1]


def symlog(values: Tensor, fine: float) -> Tensor:
    """Linear within `fine` and logarithmic beyond, so a millimetre counts beside a decimetre."""
    size = values.abs() / fine
    return values.sign() * (size + (size.square() + 1).sqrt()).log() / 3


def turned(vectors: Tensor, yaw_rad: Tensor) -> Tensor:
    """[..., 2] by [..., 1]."""
    return _product(vectors, torch.cat([yaw_rad.cos(), yaw_rad.sin()], dim=-1))


class Locator(nn.Module):
    def __init__(self, robot: RobotSpec) -> None:
        super().__init__()
        assert robot.wrist_camera is not None
        self._things, self._has_jaws = robot.things, robot.jaws is not None
        self._grasp_height_m, self._max_yaw_rad = robot.workspace_min_m[2], robot.max_yaw_rad
        self._held_opening = robot.jaws.opening(robot.jaws.holding) if robot.jaws else 0.0
        self._fixed = _Rays(robot.camera.pinhole, origin_m=np.zeros(3))
        self._wrist = _Rays(robot.wrist_camera.pinhole, origin_m=robot.start_position_m)
        self._counts = [len(thing.points_m) for thing in robot.things]
        self.fixed_keypoints = TOOL_KEYPOINTS + len(robot.things) - 1
        self.wrist_keypoints = sum(self._counts)
        fixed, wrist = (
            Detection(torch.zeros(1, count, 2), torch.ones(1, count))
            for count in (self.fixed_keypoints, self.wrist_keypoints)
        )
        self.size = self(fixed, wrist, torch.zeros(1, 3), *torch.zeros(2, 1, 1)).mu.shape[1]

    def forward(
        self, fixed: Detection, wrist: Detection, tool_m: Tensor, yaw_rad: Tensor, opening: Tensor
    ) -> Located:
        """mu is in the hand's frame, in which the wrist camera's images do not depend on yaw."""
        z = tool_m[:, 2:]
        seen_tip_m = self._fixed.places_m(fixed.keypoints[:, :1], z)[:, 0]
        tip_m = torch.lerp(tool_m[:, :2], seen_tip_m, _trust(fixed.shown[:, :1]))
        close = list(map(Detection, *(part.split(self._counts, dim=1) for part in wrist)))
        tool_centre_m, tool_way = self._pose(self._things[0], close[0], 0 * z)

        mu = [(z - 0.07) / 0.04, yaw_rad]
        offsets_m: list[Tensor] = []
        chances: list[Tensor] = []
        for index, (thing, near) in enumerate(zip(self._things[1:], close[1:], strict=True)):
            own = slice(TOOL_KEYPOINTS + index, TOOL_KEYPOINTS + index + 1)
            far_m = self._fixed.places_m(fixed.keypoints[:, own], 0 * z + thing.height_m)[:, 0]
            far_m, far_trust = turned(far_m - tip_m, -yaw_rad), _trust(fixed.shown[:, own])
            centre_m, way = self._pose(thing, near, thing.height_m - z)
            near_m = centre_m - tool_centre_m
            # If the two places lie far apart, the camera that is less sure has found a look-alike.
            is_surer = _ramp(fixed.shown[:, own] - near.shown[:, :1], *_SURER)
            doubt = far_trust * is_surer * _ramp(_length(near_m - far_m), *_SAME_THING_M)
            trust = _trust(near.shown[:, :1]) * (1 - doubt)
            offset_m = torch.lerp(far_m, near_m, trust)
            mu += [*_described(offset_m), trust, far_trust, symlog(z - thing.height_m, _FINE_M)]
            if thing.symmetry:
                turn_rad = _angle_rad(_product(way, _mirrored(tool_way))) / thing.symmetry
                turn = symlog(trust * self._in_range(turn_rad, yaw_rad, thing), _FINE_RAD)
                mu += [turn, turn.abs()]
            if thing.is_carried:  # then it is as far above the tip as it was when it was grasped
                held_m, _ = self._pose(thing, near, 0 * z + thing.height_m - self._grasp_height_m)
                away_m = torch.lerp(0 * z + 0.1, _length(held_m - tool_centre_m), near.shown[:, :1])
                to_goal_m = _length(offset_m - offsets_m[0])
                mu += [symlog(away_m, _FINE_M), symlog(to_goal_m, _FINE_M)]
            offsets_m.append(offset_m)
            chances.append(torch.maximum(fixed.shown[:, own], near.shown[:, :1]))
        if self._has_jaws:
            mu += [opening, 2 * symlog(opening - self._held_opening, _FINE_OPENING)]

        # Both cameras must show the tool: without it the wrist camera is covered or knocked away.
        tool = torch.minimum(fixed.shown[:, :1], wrist.shown[:, :1])
        of_others = torch.cat(chances, dim=1)
        confidence = torch.cat([tool, of_others.amin(1, keepdim=True)], dim=1)
        in_base_m = turned(torch.stack(offsets_m, dim=1), yaw_rad[:, None])
        return Located(torch.cat(mu, dim=1), in_base_m, confidence, of_others)

    def _in_range(self, turn_rad: Tensor, yaw_rad: Tensor, thing: Thing) -> Tensor:
        """The turn the other way round, where the nearest one would pass the tool's limit."""
        end_rad, period_rad = yaw_rad + turn_rad, 2 * np.pi / thing.symmetry
        is_beyond = end_rad.abs() > self._max_yaw_rad
        return turn_rad - is_beyond * period_rad * (end_rad / period_rad).round()

    def _pose(self, thing: Thing, seen: Detection, above_tip_m: Tensor) -> tuple[Tensor, Tensor]:
        """Its centre, and the direction of `symmetry` times its yaw.

        Corners that look alike may have swapped names, and neither result suffers from that.
        """
        places_m = self._wrist.places_m(seen.keypoints, above_tip_m)
        centre_m, corners_m, shown = places_m[:, :1], places_m[:, 1:], seen.shown[:, 1:, None]
        if not thing.has_corners:
            return centre_m[:, 0], torch.cat([0 * above_tip_m + 1, 0 * above_tip_m], dim=1)
        misses_m = (corners_m[:, :2] + corners_m[:, 2:]) / 2 - centre_m
        weights = shown[:, :2] * shown[:, 2:] * (-(_length(misses_m) / _AGREES_M).square()).exp()
        centre_m = centre_m + (weights * misses_m).sum(1, True) / (weights.sum(1, True) + 0.7)
        at_zero = _unit(places_m.new_tensor(thing.points_m[1:]))
        way = step = _product(_unit(corners_m - centre_m), _mirrored(at_zero))
        for _ in range(thing.symmetry - 1):
            way = _product(way, step)
        return centre_m[:, 0], _unit((shown * way).sum(1))


class _Rays(nn.Module):
    """`Pinhole.on_plane_m` in torch, in a frame with the base's axes at `origin_m`."""

    to_base: Tensor
    position_m: Tensor

    def __init__(self, camera: Pinhole, origin_m: np.ndarray) -> None:
        super().__init__()
        position_m = camera.pose.position_m - origin_m
        for name, value in (("to_base", camera.ray_matrix.T), ("position_m", position_m)):
            self.register_buffer(name, torch.tensor(value, dtype=torch.float32), persistent=False)

    def places_m(self, keypoints: Tensor, height_m: Tensor) -> Tensor:
        """[B, K, 2]: where the keypoints' rays meet the level planes at [B, 1] heights."""
        rays = keypoints @ self.to_base[:2] + self.to_base[2]
        lengths = (height_m[:, None] - self.position_m[2]) / rays[..., 2:].clamp(
            max=-LEAST_DOWNWARD
        )
        return self.position_m[:2] + lengths * rays[..., :2]


def _described(offset_m: Tensor) -> list[Tensor]:
    """Along its own direction, so that the way to go is linear in it."""
    length_m = _length(offset_m)
    size = symlog(length_m, _FINE_M)
    return [offset_m / length_m * size, size]


def _trust(shown: Tensor) -> Tensor:
    return _ramp(shown, 0.4, 0.8)


def _ramp(values: Tensor, low: float, high: float) -> Tensor:
    return ((values - low) / (high - low)).clamp(0, 1)


def _length(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(-1, keepdim=True) + 1e-12).sqrt()


def _unit(vectors: Tensor) -> Tensor:
    return vectors / _length(vectors)


def _product(a: Tensor, b: Tensor) -> Tensor:
    """Of [..., 2] as complex numbers, which ONNX lacks."""
    (ax, ay), (bx, by) = a.unbind(-1), b.unbind(-1)
    return torch.stack([ax * bx - ay * by, ax * by + ay * bx], dim=-1)


def _mirrored(vectors: Tensor) -> Tensor:
    return torch.cat([vectors[..., :1], -vectors[..., 1:]], dim=-1)


def _angle_rad(direction: Tensor) -> Tensor:
    return 2 * (direction[..., 1:] / (1 + 1e-4 + direction[..., :1])).atan()
