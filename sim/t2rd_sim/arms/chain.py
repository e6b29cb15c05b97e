"""From a description to a serial chain. Other joints stand still, unless the task grasps."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from trimesh.transformations import translation_matrix

from t2rd_core.geometry.links import Joint, Link, arm_joints
from t2rd_core.geometry.urdf import write_urdf
from t2rd_sim.arms.arm import ArmOptions
from t2rd_sim.arms.fingers import ON_THE_HAND
from t2rd_sim.arms.grasp import Grasp, find_grasp
from t2rd_sim.arms.gripper import Gripper
from t2rd_sim.arms.hand import HAND_HEIGHT_M, finger_links, hand_axes, measure_hand, without_markers
from t2rd_sim.arms.own_arm import OwnArm
from t2rd_sim.arms.resting_joints import gripper_positions
from t2rd_sim.descriptions.description import Description, Shape
from t2rd_sim.descriptions.units import size_warnings
from t2rd_sim.meshes.face_budget import (
    ARM_WEIGHT,
    FINGER_WEIGHT,
    HAND_WEIGHT,
    Piece,
    decimated_parts,
    fingerprint,
)
from t2rd_sim.meshes.parts import cached


def build_arm(
    description: Description, source: str, base_frame: str, flange_frame: str, options: ArmOptions
) -> OwnArm:
    joints, doubts = arm_joints(description.links, flange_frame)
    moved, to_base = list(joints), np.linalg.inv(description.pose(base_frame))
    poses = {name: to_base @ description.pose(name) for name in (*joints, flange_frame)}
    origins_m = np.array([np.zeros(3), *(poses[name][:3, 3] for name in joints)])
    steps_m = np.diff(origins_m, axis=0)
    chain = [replace(j, axis=poses[name][:3, :3] @ j.axis) for name, j in joints.items()]
    flange = translation_matrix(-origins_m[-1]) @ poses[flange_frame]
    shapes, lost = description.read_shapes()
    flange_in_hand = hand_axes(description, shapes, moved, flange_frame)
    hand_pose = flange.copy()
    hand_pose[:3, :3] = flange[:3, :3] @ flange_in_hand.T

    to_links = [translation_matrix(-origin_m) @ to_base for origin_m in origins_m]
    hand = np.linalg.inv(to_links[-1]) @ hand_pose
    shapes, notices = without_markers(description, shapes, moved[-1], hand)
    gripper = Gripper(description, shapes, moved[-1], hand)
    if options.fingers_move:
        grasp, of_gripper = find_grasp(gripper, options.finger_gap_m), gripper.notices
        pieces = _pieces(description, shapes, moved, to_links, {}, gripper)
    else:
        positions, of_gripper = gripper_positions(gripper, moved[-1], options)
        grasp, pieces = None, _pieces(description, shapes, moved, to_links, positions, None)
    notices += of_gripper
    on_hand = [shape for piece in pieces if piece.link == len(moved) for shape in piece.shapes]
    hand_length_m, hand_ends_m = measure_hand(on_hand, hand_pose)
    key = b"".join([str(options.faces).encode(), *fingerprint(pieces)])
    if not (parts := cached(key, lambda: decimated_parts(pieces, options.faces))):
        notices.append("No link has a shape, so the arm is drawn as rods.")

    length_m = np.linalg.norm([*steps_m[1:], flange[:3, 3]], axis=1).sum()
    links = _links(base_frame, chain, steps_m, flange_frame, flange)
    arm = OwnArm(
        name=description.name,
        joint_names=tuple(joint.name for joint in chain),
        base_frame=base_frame,
        flange_frame=flange_frame,
        chain_urdf=write_urdf(description.name, links),
        flange_in_hand=flange_in_hand,
        fingertips_m=tuple((round(hand_length_m, 4) * flange_in_hand[2] + 0.0).tolist()),
        hand_ends_m=hand_ends_m,
        options=options,
        source=source,
        notices=(*doubts, *description.notices, *lost, *notices),
        lost_shapes=tuple(lost),
        warnings=size_warnings(description, shapes, moved[0], length_m),
        steps_m=steps_m,
        axes=np.array([joint.axis for joint in chain]),
        slides=np.array([joint.slides for joint in chain]),
        ranges=np.array([joint.finite_range for joint in chain]),
        hand_pose=hand_pose,
        parts=parts,
    )
    return _with_grasp(arm, grasp) if grasp else arm


def _pieces(
    description: Description,
    shapes: dict[str, list[Shape]],
    moved: list[str],
    to_links: list[np.ndarray],
    positions: dict[str, float],
    moving: Gripper | None,
) -> list[Piece]:
    """Every shape in the frame of the link, or of the moving finger, that carries it."""
    pieces, fingers = [], finger_links(description, moved[-1])
    for name, own in shapes.items():
        link = len(set(description.way_to(name)) & set(moved))
        pose = to_links[link] @ description.pose(name, positions)
        if moving and (finger := moving.carrier_of(name)) != ON_THE_HAND:
            link = len(moved) + 1 + finger
            pose = np.linalg.inv(description.pose(moving.links[finger])) @ description.pose(name)
        weight = HAND_WEIGHT if link == len(moved) else ARM_WEIGHT
        placed = [shape.moved(pose) for shape in own]
        pieces.append(Piece(link, placed, FINGER_WEIGHT if name in fingers else weight))
    return pieces


def _with_grasp(arm: OwnArm, grasp: Grasp) -> OwnArm:
    across_m = grasp.axis * np.linalg.norm(np.diff(arm.hand_ends_m, axis=0)) / 2
    notice = (
        f"The gripper closes with {grasp.jaws.joint} at {grasp.jaws.closed:.3g}, and opens to "
        f"{1000 * grasp.gap_m:.0f} mm at {grasp.jaws.open:.3g}."
    )
    return replace(
        arm,
        fingers=grasp.fingers,
        pads=grasp.pads,
        gap_m=grasp.gap_m,
        jaws=grasp.jaws,
        overhang_m=grasp.overhang_m,
        fingertips_m=tuple(((grasp.between_m @ arm.flange_in_hand).round(4) + 0.0).tolist()),
        hand_ends_m=grasp.between_m - (0, 0, HAND_HEIGHT_M) + [-across_m, across_m],
        notices=(*arm.notices, notice),
    )


def _links(
    base_frame: str, chain: list[Joint], steps_m: np.ndarray, flange_frame: str, flange: np.ndarray
) -> dict[str, Link]:
    links, parent = {base_frame: Link(None, np.eye(4))}, base_frame
    for joint, step_m in zip(chain, steps_m, strict=True):
        links[f"moved_by_{joint.name}"] = Link(parent, translation_matrix(step_m), joint)
        parent = f"moved_by_{joint.name}"
    return links | {flange_frame: Link(parent, flange)}
