"""From two cameras' keypoints to where each thing lies, seen from the tool. It has no weights.

A keypoint's ray gives its place once its height is known. That height is the stated one, or comes
from how large the thing looks. Places are taken from the tool as the same camera sees it, which
cancels most of that camera's error.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from t2rd_core.learning.vision.rays import Detection, Rays, length, ramp, trust_in
from t2rd_core.runtime.parts import Thing
from t2rd_core.runtime.robot import TOOL_KEYPOINTS, RobotSpec
from t2rd_core.runtime.spec import HAS_DELIVERED, HIDDEN_KEYPOINTS

_AGREES_M = 0.004  # two estimates of one centre
_SAME_THING_M = (0.07, 0.11)  # the cameras' estimates are that far apart at the most
_SURER = (-0.03, -0.005)  # in a tie the fixed camera wins, since it sees the whole table
_FINE_M, _FINE_RAD, _FINE_OPENING = 0.004, 0.08, 0.1
_MOUNT_ERROR_M, _SIZE_MARGIN = 0.02, 1.4  # how far an estimate may lie beyond the tolerance
# A held part looks small, so its apparent size is believed only where it clearly says more.
_DOUBTED_HEIGHT_M = (0.0015, 0.004)
_BESIDE_GOAL_M = (0.03, 0.04)  # from its edge: an object that near may have bounced out


class Located(NamedTuple):
    mu: Tensor  # [B, size]: all that the actor reads
    offsets_m: Tensor  # [B, T - 1, 2]: from the tool to each other thing, along the base's axes
    confidence: Tensor  # [B, 2]
    offset_confidence: Tensor  # [B, T - 1]


class _Sighting(NamedTuple):
    """Of one thing, by the wrist camera."""

    centre_m: Tensor  # [B, 2], in the hand's frame
    way: Tensor  # [B, 2]: the direction of `symmetry` times its yaw


def symlog(values: Tensor, fine: float) -> Tensor:
    """Linear within `fine` and logarithmic beyond, so a millimetre counts beside a decimetre."""
    size = values.abs() / fine
    # This is asinh, in operators that every GPU provider has.
    return values / (values.abs() + 1e-12) * (size + (size.square() + 1).sqrt()).log() / 3


def turned(vectors: Tensor, yaw_rad: Tensor) -> Tensor:
    """[..., 2] by [..., 1]."""
    return _product(vectors, torch.cat([yaw_rad.cos(), yaw_rad.sin()], dim=-1))


class Locator(nn.Module):
    trained_cameras: Tensor

    def __init__(self, robot: RobotSpec) -> None:
        super().__init__()
        assert robot.wrist_camera is not None
        self._robot = robot
        self._held_opening = robot.jaws.opening(robot.jaws.holding) if robot.jaws else 0.0
        self._counts = [len(thing.points_m) for thing in robot.things]
        self.fixed_keypoints = TOOL_KEYPOINTS + len(robot.things) - 1
        self.wrist_keypoints = sum(self._counts)
        cameras = robot.camera_inputs()
        both = torch.from_numpy(np.stack([cameras["camera"], cameras["wrist_camera"]]))
        self.register_buffer("trained_cameras", both, persistent=False)
        hidden = np.zeros((self.fixed_keypoints, 3), np.float32)
        self.optional_inputs = cameras | {HIDDEN_KEYPOINTS: hidden}
        if robot.things[1].holds_several:
            self.optional_inputs[HAS_DELIVERED] = np.zeros(1, np.float32)
        fixed, wrist = (
            Detection(torch.zeros(1, count, 2), torch.ones(1, count))
            for count in (self.fixed_keypoints, self.wrist_keypoints)
        )
        self.size = self(fixed, wrist, torch.zeros(1, 3), *torch.zeros(2, 1, 1)).mu.shape[1]

    def forward(
        self,
        seen: Detection,
        wrist: Detection,
        tool_m: Tensor,
        yaw_rad: Tensor,
        opening: Tensor,
        camera: Tensor | None = None,
        wrist_camera: Tensor | None = None,
        hidden_keypoints: Tensor | None = None,
        has_delivered: Tensor | None = None,
    ) -> Located:
        """mu is in the hand's frame, in which the wrist camera's images do not depend on yaw."""
        far = Rays(self.trained_cameras[:1] if camera is None else camera)
        rays = Rays(self.trained_cameras[1:] if wrist_camera is None else wrist_camera)
        fixed, z, goal = seen.completed(hidden_keypoints), tool_m[:, 2:], self._robot.things[1]
        seen_tip_m = far.places_m(fixed.keypoints[:, :1], z)[:, 0]
        tip_m = torch.lerp(tool_m[:, :2], seen_tip_m, trust_in(fixed.shown[:, :1]))
        close = list(map(Detection, *(part.split(self._counts, dim=1) for part in wrist)))
        end_m, top_m = self._heights_m(rays, close[0], close[1], z)
        tool = _sighting(rays, self._robot.things[0], close[0], end_m)
        seen_z = goal.height_m + end_m - top_m

        mu = [(seen_z - 0.07) / 0.04, yaw_rad]
        offsets_m: list[Tensor] = []
        chances: list[Tensor] = []
        for index, (thing, near) in enumerate(zip(self._robot.things[1:], close[1:], strict=True)):
            own = slice(TOOL_KEYPOINTS + index, TOOL_KEYPOINTS + index + 1)
            far_m = far.places_m(fixed.keypoints[:, own], thing.height_m)[:, 0]
            far_m, far_trust = turned(far_m - tip_m, -yaw_rad), trust_in(fixed.shown[:, own])
            sighting = _sighting(
                rays, thing, near, _top_m(rays, thing, near, -z) if index else top_m
            )
            near_m, trust = sighting.centre_m - tool.centre_m, trust_in(near.shown[:, :1])
            if not (thing.is_carried and goal.holds_several):  # of several, either will do
                # If the two places lie far apart, the less sure camera has found a look-alike.
                is_surer = ramp(seen.shown[:, own] - near.shown[:, :1], *_SURER)
                is_other = ramp(length(near_m - far_m), *_SAME_THING_M)
                trust = trust * (1 - far_trust * is_surer * is_other)
            offset_m = torch.lerp(far_m, near_m, trust)
            chance, shown = torch.maximum(fixed.shown[:, own], near.shown[:, :1]), near.shown[:, :1]
            if thing.is_carried and goal.holds_several:
                spot_m, contents_m = _inside_m(rays, close[1], goal, thing, z, tool.centre_m)
                has_contents = close[1].shown[:, 2:]
                mu += [*_described(offsets_m[0] + spot_m), trust_in(has_contents)]
                share = trust_in(has_contents) * _is_over(
                    length(offset_m - offsets_m[0]) - goal.half_size_m[0], chance, has_delivered
                )
                offset_m = torch.lerp(offset_m, contents_m, share)
                chance = torch.maximum(chance, share * has_contents)
                trust, far_trust, shown = (x * (1 - share) for x in (trust, far_trust, shown))
            above_m = seen_z - thing.height_m
            mu += [*_described(offset_m), trust, far_trust, symlog(above_m, _FINE_M)]
            if thing.symmetry:
                turn_rad = _angle_rad(_product(sighting.way, _mirrored(tool.way))) / thing.symmetry
                turn = symlog(trust * self._in_range(turn_rad, yaw_rad, thing), _FINE_RAD)
                mu += [turn, turn.abs()]
            if thing.is_carried:  # then it is as far above the tip as it was when it was grasped
                held_top_m = _top_m(rays, thing, near, 0 * z - self._robot.workspace_min_m[2])
                held_m = _sighting(rays, thing, near, held_top_m).centre_m
                away_m = torch.lerp(0 * z + 0.1, length(held_m - tool.centre_m), shown)
                to_goal_m = length(offset_m - offsets_m[0])
                mu += [symlog(away_m, _FINE_M), symlog(to_goal_m, _FINE_M)]
            offsets_m.append(offset_m)
            chances.append(chance)
        if self._robot.jaws:
            mu += [opening, 2 * symlog(opening - self._held_opening, _FINE_OPENING)]

        # Both cameras must show the tool: without it the wrist camera is covered or knocked away.
        # Any part of the hand will do, since it may hide its own tip from the fixed camera.
        of_hand = fixed.shown[:, :TOOL_KEYPOINTS].amax(1, keepdim=True)
        from_wrist = wrist.shown[:, :1]
        if self._robot.carried:  # it hides the fingertips, but shows that the camera works
            from_wrist = torch.maximum(from_wrist, close[-1].shown[:, :1])
        of_tool = torch.minimum(of_hand, from_wrist)
        of_others = torch.cat(chances, dim=1)
        confidence = torch.cat([of_tool, of_others.amin(1, keepdim=True)], dim=1)
        in_base_m = turned(torch.stack(offsets_m, dim=1), yaw_rad[:, None])
        return Located(torch.cat(mu, dim=1), in_base_m, confidence, of_others)

    def _heights_m(
        self, rays: Rays, part: Detection, goal: Detection, z: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Of the held part's end and of the goal's top, above where the tip is said to be."""
        end_m, top_m = 0 * z, self._robot.things[1].height_m - z
        if not self._robot.height_tolerance_m:
            return end_m, top_m
        most_m = self._robot.height_tolerance_m + _MOUNT_ERROR_M
        (of_part, part_trust), (of_goal, trust) = (
            _nearness_per_m(rays, *pair)
            for pair in zip(self._robot.things, (part, goal), strict=False)
        )
        raised_m = (rays.height_m - 1 / of_goal - top_m).clamp(-most_m, most_m)
        end_m = (rays.height_m - 1 / of_part).clamp(-most_m, most_m)
        # The camera's own error moves both heights, and cancels only if both are measured.
        end_m = end_m * ramp(end_m.abs(), *_DOUBTED_HEIGHT_M) * part_trust * trust
        return end_m, top_m + trust * raised_m

    def _in_range(self, turn_rad: Tensor, yaw_rad: Tensor, thing: Thing) -> Tensor:
        """The turn the other way round, where the nearest one would pass the tool's limit."""
        end_rad, period_rad = yaw_rad + turn_rad, 2 * np.pi / thing.symmetry
        is_beyond = end_rad.abs() > self._robot.max_yaw_rad
        return turn_rad - is_beyond * period_rad * (end_rad / period_rad + 0.5).floor()


def _sighting(rays: Rays, thing: Thing, seen: Detection, above_tip_m: Tensor) -> _Sighting:
    """Corners that look alike may have swapped names, and neither result suffers from that."""
    places_m = rays.places_m(seen.keypoints, above_tip_m)
    centre_m, corners_m, shown = places_m[:, :1], places_m[:, 1:], seen.shown[:, 1:, None]
    if not thing.has_corners:
        return _Sighting(centre_m[:, 0], torch.cat([0 * above_tip_m + 1, 0 * above_tip_m], dim=1))
    misses_m = (corners_m[:, :2] + corners_m[:, 2:]) / 2 - centre_m
    weights = shown[:, :2] * shown[:, 2:] * (-(length(misses_m) / _AGREES_M).square()).exp()
    centre_m = centre_m + (weights * misses_m).sum(1, True) / (weights.sum(1, True) + 0.7)
    at_zero = _unit(places_m.new_tensor(thing.points_m[1:]))
    way = step = _product(_unit(corners_m - centre_m), _mirrored(at_zero))
    for _ in range(thing.symmetry - 1):
        way = _product(way, step)
    return _Sighting(centre_m[:, 0], _unit((shown * way).sum(1)))


def _nearness_per_m(rays: Rays, thing: Thing, seen: Detection) -> tuple[Tensor, Tensor]:
    """One over how far below the camera a thing of its stated size lies, and how sure that is.

    It goes by the width along y. The camera sees the other side at a slant, and less exactly.
    """
    corners = rays.slopes(seen.keypoints[:, 1:])
    near, far = length(corners[:, 0] - corners[:, 3]), length(corners[:, 1] - corners[:, 2])
    agreement = ramp(1 - 2 * (near - far).abs() / (near + far), 0.75, 0.88)
    trust = agreement * ramp(seen.shown[:, 1:].amin(1, keepdim=True), 0.2, 0.6)
    return (near + far) / (4 * thing.half_size_m[1]), trust


def _top_m(rays: Rays, thing: Thing, seen: Detection, base_m: Tensor) -> Tensor:
    """Above the tip, of an object that stands at `base_m`. A wider one is as much higher."""
    if not (thing.size_tolerance and thing.has_corners):
        return base_m + thing.height_m
    nearness, trust = _nearness_per_m(rays, thing, seen)
    scale = nearness * (rays.height_m - base_m) / (1 + nearness * thing.height_m)
    most = _SIZE_MARGIN * thing.size_tolerance
    return base_m + thing.height_m * (1 + trust * (scale - 1).clamp(-most, most))


def _inside_m(
    rays: Rays, seen: Detection, goal: Thing, carried: Thing, z: Tensor, tool_m: Tensor
) -> tuple[Tensor, Tensor]:
    """From a container's centre to its free spot, and from the tool to its contents."""
    centre_m, spot_m = rays.places_m(seen.keypoints[:, :2], goal.height_m - z).unbind(1)
    trust = trust_in(seen.shown[:, :2].amin(1, keepdim=True))
    contents_m = rays.places_m(seen.keypoints[:, 2:], carried.height_m - z)[:, 0]
    return trust * (spot_m - centre_m), contents_m - tool_m


def _is_over(beside_goal_m: Tensor, chance: Tensor, has_delivered: Tensor | None) -> Tensor:
    """Whether the goal's contents are this run's object: no other is seen, or it is the next's."""
    is_missing = 1 - ramp(chance, 0.55, 0.7)
    if has_delivered is None:
        return is_missing
    return torch.maximum(is_missing, has_delivered * ramp(beside_goal_m, *_BESIDE_GOAL_M))


def _described(offset_m: Tensor) -> list[Tensor]:
    """Along its own direction, so that the way to go is linear in it."""
    length_m = length(offset_m)
    size = symlog(length_m, _FINE_M)
    return [offset_m / length_m * size, size]


def _unit(vectors: Tensor) -> Tensor:
    return vectors / length(vectors)


def _product(a: Tensor, b: Tensor) -> Tensor:
    """Of [..., 2] as complex numbers, which ONNX lacks."""
    (ax, ay), (bx, by) = a.unbind(-1), b.unbind(-1)
    return torch.stack([ax * bx - ay * by, ax * by + ay * bx], dim=-1)


def _mirrored(vectors: Tensor) -> Tensor:
    return torch.cat([vectors[..., :1], -vectors[..., 1:]], dim=-1)


def _angle_rad(direction: Tensor) -> Tensor:
    """CUDA has no arctangent, so the angle is halved until a short series is exact enough."""
    tangent = direction[..., 1:] / (1 + 1e-4 + direction[..., :1])
    for _ in range(2):
        tangent = tangent / (1 + (1 + tangent.square()).sqrt())
    square = tangent.square()
    return 8 * tangent * (1 - square * (1 / 3 - square * (1 / 5 - square / 7)))
