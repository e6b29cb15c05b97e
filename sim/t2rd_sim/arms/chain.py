"""From a description to a serial chain. Other joints stand still, unless the task grasps."""

from __future__ import annotations

from math import isfinite
from xml.sax.saxutils import quoteattr

import numpy as np
from trimesh.transformations import euler_from_matrix, translation_matrix

from t2rd_core.geometry.links import Joint, arm_joints
from t2rd_sim.arms.arm import USUAL_OUTFIT, Outfit, xml_numbers
from t2rd_sim.arms.face_budget import (
    ARM_WEIGHT,
    FINGER_WEIGHT,
    HAND_WEIGHT,
    Piece,
    fingerprint,
    thin,
)
from t2rd_sim.arms.fingers import ON_THE_HAND
from t2rd_sim.arms.grasp import Grasp, carrier_of, find_grasp
from t2rd_sim.arms.own_arm import BARE_LINK_RADIUS_M, DrawnArm
from t2rd_sim.arms.resting_joints import finger_links, gripper_positions
from t2rd_sim.descriptions.description import Description, Shape
from t2rd_sim.descriptions.meshes import thinned
from t2rd_sim.descriptions.units import size_warnings
from t2rd_sim.meshes.parts import Part, cached

_FACES_OF_DRAWING_1 = 3000
_HAND_HEIGHT_M = 0.06  # above the fingertips, where the hand's ends are taken
_FINGER_RADIUS_M = 0.06  # what lies further from the tool's axis is no finger
_PARALLEL = 0.99


class Chain(DrawnArm):
    def __init__(
        self,
        description: Description,
        base_frame: str,
        flange_frame: str,
        outfit: Outfit = USUAL_OUTFIT,
    ) -> None:
        self.name, self.base_frame, self.flange_frame = description.name, base_frame, flange_frame
        self.outfit = outfit
        to_base = np.linalg.inv(description.pose_at_zero(base_frame))
        joints, doubts = arm_joints(description.links, flange_frame)
        poses = {name: to_base @ description.pose_at_zero(name) for name in (*joints, flange_frame)}
        origins_m = np.array([np.zeros(3), *(poses[name][:3, 3] for name in joints)])
        self.joint_names = tuple(joint.name for joint in joints.values())
        self.steps_m = np.diff(origins_m, axis=0)
        self.axes = np.array([poses[name][:3, :3] @ joint.axis for name, joint in joints.items()])
        self.slides = np.array([joint.kind == "prismatic" for joint in joints.values()])
        self.ranges = np.array([_range(joint) for joint in joints.values()])

        flange = translation_matrix(-origins_m[-1]) @ poses[flange_frame]
        self.chain_urdf = self._write_urdf(list(joints.values()), flange)
        self.flange_in_hand = self._find_hand_axes(flange)
        self.hand_pose = flange.copy()
        self.hand_pose[:3, :3] = flange[:3, :3] @ self.flange_in_hand.T

        shapes, lost = description.read_shapes()
        length_m = np.linalg.norm([*self.steps_m[1:], flange[:3, 3]], axis=1).sum()
        self.warnings = size_warnings(description, shapes, next(iter(joints)), length_m)
        to_links = [translation_matrix(-origin_m) @ to_base for origin_m in origins_m]
        hand, grasp = np.linalg.inv(to_links[-1]) @ self.hand_pose, None
        if outfit.fingers_move:
            grasp = find_grasp(description, shapes, list(joints)[-1], hand, outfit.finger_gap_m)
        pieces, notices = self._place(description, shapes, list(joints), to_links, grasp)
        self.fingertips_m, self.hand_ends_m = self._measure_hand(_carried(pieces, len(joints)))
        if grasp:
            notices.append(self._take_over(grasp))
        self.parts = _parts(pieces, outfit)
        if not self.parts:
            notices.append("No link has a shape, so the arm is drawn as rods.")
        self.lost_shapes = tuple(lost)
        self.notices = (*doubts, *description.notices, *lost, *notices)

    def _place(
        self,
        description: Description,
        shapes: dict[str, list[Shape]],
        moved: list[str],
        to_links: list[np.ndarray],
        grasp: Grasp | None,
    ) -> tuple[list[Piece], list[str]]:
        """Every shape in the frame of the link that carries it, and notices about the gripper."""
        positions: dict[str, float] = {}
        notices: list[str] = []
        if self.outfit.drawing > 1 and not grasp:
            hand = np.linalg.inv(to_links[-1]) @ self.hand_pose
            positions, notices = gripper_positions(
                description, shapes, moved[-1], hand, self.outfit
            )
        pieces, fingers = [], finger_links(description, moved[-1])
        for name, own in shapes.items():
            link = len(set(description.way_to(name)) & set(moved))
            pose = to_links[link] @ description.pose(name, positions)
            if grasp and (finger := carrier_of(description, name, grasp.links)) != ON_THE_HAND:
                link, pose = len(moved) + 1 + finger, description.pose_at_zero(name)
                pose = np.linalg.inv(description.pose_at_zero(grasp.links[finger])) @ pose
            weight = HAND_WEIGHT if link == len(moved) else ARM_WEIGHT
            placed = [shape.moved(pose) for shape in own]
            pieces.append(Piece(link, placed, FINGER_WEIGHT if name in fingers else weight))
        return pieces, notices

    def _take_over(self, grasp: Grasp) -> str:
        """Gives a notice."""
        self.fingers, self.pads, self.gap_m = grasp.fingers, grasp.pads, grasp.gap_m
        self.jaws = jaws = grasp.jaws
        self.overhang_m = grasp.overhang_m
        self.fingertips_m = tuple(((grasp.between_m @ self.flange_in_hand).round(4) + 0.0).tolist())
        across_m = grasp.axis * np.linalg.norm(np.diff(self.hand_ends_m, axis=0)) / 2
        self.hand_ends_m = grasp.between_m - (0, 0, _HAND_HEIGHT_M) + [-across_m, across_m]
        return (
            f"The gripper closes with {jaws.joint} at {jaws.closed:.3g}, and opens to "
            f"{1000 * grasp.gap_m:.0f} mm at {jaws.open:.3g}."
        )

    def _write_urdf(self, chain: list[Joint], flange: np.ndarray) -> str:
        names = [self.base_frame, *(f"moved_by_{name}" for name in self.joint_names)]
        links = [quoteattr(name) for name in (*names, self.flange_frame)]
        joints = "".join(
            f"""
  <joint name={quoteattr(joint.name)} type="{_urdf_type(joint)}">
    <parent link={links[n]}/><child link={links[n + 1]}/>
    <origin xyz="{xml_numbers(self.steps_m[n])}"/><axis xyz="{xml_numbers(self.axes[n])}"/>
    <limit lower="{_range(joint)[0]}" upper="{_range(joint)[1]}"
           velocity="{joint.speed_per_s}" effort="0"/>
  </joint>"""
            for n, joint in enumerate(chain)
        )
        return f"""<robot name={quoteattr(self.name)}>
  {"".join(f"<link name={link}/>" for link in links)}{joints}
  <joint name="t2rd_flange" type="fixed">
    <parent link={links[-2]}/><child link={links[-1]}/>
    <origin xyz="{xml_numbers(flange[:3, 3])}"
            rpy="{xml_numbers(euler_from_matrix(flange))}"/>
  </joint>
</robot>"""

    def _find_hand_axes(self, flange: np.ndarray) -> np.ndarray:
        """The tool points along the flange's z, unless the last joint rolls about another axis."""
        last_axis = self.axes[-1] @ flange[:3, :3]
        outwards_m = (self.steps_m[-1] + flange[:3, 3]) @ flange[:3, :3]
        along = int(np.abs(last_axis).argmax())
        if abs(last_axis[along]) < _PARALLEL or abs(outwards_m[along]) <= abs(outwards_m[2]):
            along = 2
        axes = np.roll(np.eye(3), 2 - along, axis=0)
        return axes * [[1], [-1], [-1]] if outwards_m[along] < -BARE_LINK_RADIUS_M else axes

    def _measure_hand(self, shapes: list[Shape]) -> tuple[tuple[float, ...], np.ndarray]:
        """How far the hand reaches out of the flange, and two points across its widest way."""
        points_m = np.vstack([self.hand_pose[:3, 3], *(shape.mesh.vertices for shape in shapes)])
        points_m = (points_m - self.hand_pose[:3, 3]) @ self.hand_pose[:3, :3]
        length_m = points_m[np.hypot(*points_m.T[:2]) < _FINGER_RADIUS_M, 2].max()
        half_widths_m = np.maximum(np.ptp(points_m[:, :2], axis=0) / 2, BARE_LINK_RADIUS_M)
        across_m = np.diag([*half_widths_m, 0])[half_widths_m.round(3).argmax()]
        ends_m = np.array([-across_m, across_m]) + (0, 0, length_m - _HAND_HEIGHT_M)
        return tuple((round(length_m, 4) * self.flange_in_hand[2] + 0.0).tolist()), ends_m


def _range(joint: Joint) -> tuple[float, float]:
    return (joint.lower, joint.upper) if isfinite(joint.upper - joint.lower) else (0.0, 0.0)


def _urdf_type(joint: Joint) -> str:
    return joint.kind if joint.slides or any(_range(joint)) else "continuous"


def _carried(pieces: list[Piece], link: int) -> list[Shape]:
    return [shape for piece in pieces if piece.link == link for shape in piece.shapes]


def _parts(pieces: list[Piece], outfit: Outfit) -> list[Part]:
    if outfit.drawing > 1:
        key = b"".join([str(outfit.faces).encode(), *fingerprint(pieces)])
        return cached(key, lambda: thin(pieces, outfit.faces))
    area_m2 = sum(shape.mesh.area for piece in pieces for shape in piece.shapes)
    parts = []
    for link in sorted({piece.link for piece in pieces}):
        for shape in thinned(_carried(pieces, link), _FACES_OF_DRAWING_1 / max(area_m2, 1e-6)):
            corners_m = shape.mesh.triangles.reshape(-1, 3).astype(np.float32)
            vertices_m, faces = np.unique(corners_m, axis=0, return_inverse=True)
            parts.append(Part(link, shape.rgb, vertices_m, faces.reshape(-1, 3)))
    return parts
