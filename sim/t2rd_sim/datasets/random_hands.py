"""Arms with made-up grippers, from which the detector learns what grippers in general look like."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from math import pi
from typing import Any

import numpy as np
from trimesh.transformations import rotation_matrix

from t2rd_core.errors import InputError
from t2rd_sim.arms.arm import ArmOptions
from t2rd_sim.arms.hand import measure_hand
from t2rd_sim.arms.load import load_own_arm
from t2rd_sim.arms.own_arm import OwnArm
from t2rd_sim.assets import example_robots
from t2rd_sim.cell.cell import Cell
from t2rd_sim.descriptions.description import Colour, Shape
from t2rd_sim.descriptions.primitives import MIRROR, bar, drum, plate
from t2rd_sim.meshes import FACES
from t2rd_sim.meshes.face_budget import Piece, decimated_parts
from t2rd_sim.meshes.parts import Part

_PANDA = ("panda_description/urdf/panda.urdf", "panda_link8")
# This tool frame lies at the arm's own fingertips, so a new hand goes on the link before.
_WRISTS = {"j2s6s200_end_effector": "j2s6s200_link_6"}
_FULL_SIZE_REACH_M = 0.55  # an arm whose workspace ends nearer gets a smaller hand
_TRIES = 20


def random_hand_cell(
    rng: np.random.Generator,
    file: str | None = None,
    tool_frame: str | None = None,
    scene: dict[str, Any] | None = None,
    faces: int = FACES,
) -> Cell:
    """Reach, with a new gripper on this URDF's arm, or on a Panda. The gripper is only drawn."""
    if file is None or tool_frame is None:
        file, tool_frame = str(example_robots() / _PANDA[0]), _PANDA[1]
    usual = Cell("reach", file, tool_frame, scene=scene, faces=faces)
    scene = usual.scene.given | {"start_joints_rad": usual.robot.start_joint_positions_rad}
    bare = load_own_arm(file, _WRISTS.get(tool_frame, tool_frame), None, ArmOptions(faces=faces))
    size = min(1.0, usual.scene.workspace_max_xy_m[0] / _FULL_SIZE_REACH_M) ** 0.5
    for _ in range(_TRIES):
        with suppress(InputError):  # with a long hand, a small arm misses a corner of its workspace
            return Cell("reach", _with_hand(bare, rng, size), scene=scene)
        size *= 0.95
    return usual


def _with_hand(arm: OwnArm, rng: np.random.Generator, size: float) -> OwnArm:
    """In place of all that it has beyond its flange."""
    shapes, length_m = _random_hand(rng, size)
    turn = rotation_matrix(rng.integers(4) * pi / 4, (0, 0, 1))
    link, placed = len(arm.joint_names), [shape.moved(arm.hand_pose @ turn) for shape in shapes]
    kept = [_up_to_flange(part, arm.hand_pose) if part.link == link else part for part in arm.parts]
    hand = decimated_parts([Piece(link, placed)], FACES)
    _, ends_m = measure_hand(shapes, np.eye(4))
    return replace(
        arm,
        parts=[part for part in kept if len(part.faces) >= 4] + hand,
        fingertips_m=tuple((round(length_m, 4) * arm.flange_in_hand[2]).tolist()),
        hand_ends_m=ends_m @ turn[:3, :3].T,
    )


def _up_to_flange(part: Part, hand_pose: np.ndarray) -> Part:
    is_beyond = (part.vertices_m - hand_pose[:3, 3]) @ hand_pose[:3, 2] > 0.003
    return replace(part, faces=part.faces[~is_beyond[part.faces].any(1)])


def _random_hand(rng: np.random.Generator, size: float) -> tuple[list[Shape], float]:
    """Its shapes, and how far out its fingertips are."""
    palm_rgb = _random_rgb(rng)
    finger_rgb = palm_rgb if rng.random() < 0.55 else _random_rgb(rng)
    pad_rgb = finger_rgb if rng.random() < 0.6 else _random_rgb(rng)
    neck_m, half_width_m = rng.uniform(0.008, 0.05), rng.uniform(0.028, 0.075)
    root_m = neck_m + rng.uniform(0.03, 0.08)
    tip_m = root_m + rng.uniform(0.04, 0.11)
    half_gap_m = rng.uniform(0, 0.052) * (rng.random() > 0.2)

    neck_rgb = palm_rgb if rng.random() < 0.5 else _random_rgb(rng)
    shapes = [drum(rng.uniform(0.025, 0.042), 0, neck_m, neck_rgb)]
    if rng.random() < 0.3:
        half_width_m = rng.uniform(0.03, 0.045)
        shapes.append(drum(half_width_m, neck_m, root_m, palm_rgb))
    else:
        edge_m = half_width_m * np.array([rng.uniform(0.45, 1), 1, rng.uniform(0.5, 1)])
        heights_m = (neck_m, rng.uniform(neck_m, root_m), root_m)
        outline_m = [(s * x, z) for x, z in zip(edge_m, heights_m, strict=True) for s in (1, -1)]
        shapes.append(plate(outline_m, rng.uniform(0.035, 0.07), palm_rgb))

    make_finger = (_sliding_finger, _hinged_finger, _linkage_finger)[rng.integers(3)]
    finger = make_finger(rng, (half_width_m, root_m), (half_gap_m, tip_m), finger_rgb)
    pad_m, pad_depth_m = rng.uniform(0.012, 0.035), rng.uniform(0.008, 0.022)
    pad_x_m = half_gap_m + 0.002
    finger.append(bar((pad_x_m, tip_m - pad_m), (pad_x_m, tip_m), 0.005, pad_depth_m, pad_rgb))
    shapes += [*finger, *(shape.moved(MIRROR) for shape in finger)]
    return [shape.moved(np.diag([size, size, size, 1])) for shape in shapes], size * tip_m


# Each takes the palm's outer corner and the inner corner of the fingertip, as x and z.


def _sliding_finger(
    rng: np.random.Generator, palm_m: tuple[float, float], tip_m: tuple[float, float], rgb: Colour
) -> list[Shape]:
    """Straight or tapered, on a carriage that runs along a rail."""
    (_, root_m), (gap_m, end_m) = palm_m, tip_m
    width_m, depth_m = rng.uniform(0.008, 0.03), rng.uniform(0.014, 0.032)
    taper = 1.0 if rng.random() < 0.35 else rng.uniform(0.25, 0.8)
    start_m, rail_z_m = (gap_m + width_m / 2, root_m), root_m + 0.003
    return [
        bar(start_m, (gap_m + taper * width_m / 2, end_m), width_m, depth_m, rgb, taper),
        bar((0, rail_z_m), (gap_m + width_m, rail_z_m), rng.uniform(0.006, 0.016), depth_m, rgb),
    ]


def _hinged_finger(
    rng: np.random.Generator, palm_m: tuple[float, float], tip_m: tuple[float, float], rgb: Colour
) -> list[Shape]:
    """A claw that swings from a knuckle, and may be bent."""
    width_m, depth_m = rng.uniform(0.012, 0.026), rng.uniform(0.016, 0.035)
    taper = rng.uniform(0.3, 0.9)
    knuckle_m = np.array([palm_m[0] * rng.uniform(0.4, 0.85), palm_m[1] - 0.01])
    end_m = np.add(tip_m, (taper * width_m / 2, -0.002))
    bend_m = (knuckle_m + end_m) / 2 + (rng.uniform(0, 0.018), 0)
    return [
        bar(knuckle_m, bend_m, width_m, depth_m, rgb),
        bar(bend_m, end_m, width_m, depth_m, rgb, taper),
    ]


def _linkage_finger(
    rng: np.random.Generator, palm_m: tuple[float, float], tip_m: tuple[float, float], rgb: Colour
) -> list[Shape]:
    """Two bars that keep the fingertip parallel, of which the outer one has an elbow."""
    (edge_m, root_m), (gap_m, end_m) = palm_m, tip_m
    width_m, depth_m = rng.uniform(0.007, 0.015), rng.uniform(0.016, 0.034)
    joint_z_m = root_m + (end_m - root_m) * rng.uniform(0.35, 0.6)
    inner_m = np.array([gap_m + 0.007, joint_z_m])
    outer_m = inner_m + (rng.uniform(0.012, 0.022), -0.006)
    knuckle_m = np.array([0.75 * min(edge_m, 0.045), root_m - 0.022])
    elbow_m = (max(knuckle_m[0], outer_m[0]) + rng.uniform(0, 0.022), root_m - 0.012)
    knuckle_rgb = rgb if rng.random() < 0.6 else _random_rgb(rng)
    return [
        bar((0.012, root_m - 0.012), inner_m, width_m, depth_m, rgb),
        bar(knuckle_m, elbow_m, width_m, 0.7 * depth_m, knuckle_rgb),
        bar(elbow_m, outer_m, width_m, depth_m, rgb),
        plate([inner_m - (0.005, 0), outer_m, (gap_m + 0.006, end_m), tip_m], 0.7 * depth_m, rgb),
    ]


def _random_rgb(rng: np.random.Generator) -> Colour:
    """Black, grey, white or coloured."""
    kind = rng.choice(4, p=(0.42, 0.2, 0.18, 0.2))
    if kind == 3:
        return tuple(rng.permutation([rng.uniform(0.5, 1), rng.random(), rng.uniform(0, 0.35)]))
    return (rng.uniform(*((0.02, 0.15), (0.25, 0.7), (0.8, 0.95))[kind]),) * 3
