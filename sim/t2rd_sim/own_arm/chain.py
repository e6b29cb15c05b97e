"""The user's arm as a serial chain. Whatever else has a joint, such as a gripper, stands still."""

from __future__ import annotations

from math import isfinite
from typing import Any
from xml.sax.saxutils import quoteattr

import numpy as np
from trimesh.transformations import euler_from_matrix, translation_matrix

from t2rd_sim.arm import USUAL_OUTFIT, Outfit, add_servo, xml_numbers
from t2rd_sim.drawing.parts import Part, cached, draw
from t2rd_sim.drawing.thinning import (
    ARM_WEIGHT,
    FINGER_WEIGHT,
    HAND_WEIGHT,
    Piece,
    fingerprint,
    thin,
)
from t2rd_sim.gl import mujoco
from t2rd_sim.own_arm.description import Description, Shape
from t2rd_sim.own_arm.gripper import finger_links, gripper_positions
from t2rd_sim.own_arm.meshes import thinned

_FACES_OF_DRAWING_1 = 3000
_STIFFNESS = 3000.0  # as the Panda's, since a file's masses cannot be trusted
_HAND_HEIGHT_M = 0.06  # above the fingertips, where the hand's ends are taken
_FINGER_RADIUS_M = 0.06  # what lies further from the tool's axis is no finger
_BARE_LINK_RADIUS_M = 0.03
_PARALLEL = 0.99


class Chain:
    """An `Arm`. Each moving link's frame lies at its joint, and at zero has the base's axes."""

    ready_pose_rad: tuple[float, ...] | None = None

    def __init__(
        self,
        description: Description,
        base_frame: str,
        flange_frame: str,
        outfit: Outfit = USUAL_OUTFIT,
    ) -> None:
        self.name, self.base_frame, self.flange_frame = description.name, base_frame, flange_frame
        to_base = np.linalg.inv(description.pose_at_zero(base_frame))
        poses = {name: to_base @ description.pose_at_zero(name) for name in description.links}
        way = [(name, description.links[name].joint) for name in description.way_to(flange_frame)]
        moved = [name for name, joint in way if joint]
        self._joints = [joint for _, joint in way if joint]
        self.joint_names = tuple(joint.name for joint in self._joints)
        self._axes = [poses[name][:3, :3] @ joint.axis for name, joint in way if joint]
        origins_m = np.array([np.zeros(3), *(poses[name][:3, 3] for name in moved)])
        self._steps_m = np.diff(origins_m, axis=0)
        self._flange = poses[flange_frame].copy()
        self._flange[:3, 3] -= origins_m[-1]

        self.flange_in_hand = self._find_hand_axes()
        self._hand_axes = self._flange[:3, :3] @ self.flange_in_hand.T

        shapes, notices = description.read_shapes()
        positions: dict[str, float] = {}
        if outfit.drawing > 1:
            hand = description.pose_at_zero(flange_frame)
            hand[:3, :3] = hand[:3, :3] @ self.flange_in_hand.T
            positions, more = gripper_positions(description, shapes, moved[-1], hand, outfit)
            positions = {k: v for k, v in positions.items() if k not in self.joint_names}
            notices = notices + more
        pieces, fingers = [], finger_links(description, moved[-1])
        for name, own in shapes.items():
            link = len(set(description.way_to(name)) & set(moved))
            pose = (
                translation_matrix(-origins_m[link]) @ to_base @ description.pose(name, positions)
            )
            weight = HAND_WEIGHT if link == len(moved) else ARM_WEIGHT
            placed = [shape.moved(pose) for shape in own]
            pieces.append(Piece(link, placed, FINGER_WEIGHT if name in fingers else weight))
        self.fingertips_m, self.hand_ends_m = self._measure_hand(_carried(pieces, len(moved)))
        self._parts = _parts(pieces, outfit)
        if not self._parts:
            notices.append("No link has a shape, so the arm is drawn as rods.")
        self.notices = tuple(notices)

    def add_to(self, spec: Any, base: Any) -> Any:
        body = base
        self._draw(spec, body, 0)
        for n, joint in enumerate(self._joints):
            body = body.add_body(name=f"link{n + 1}", pos=self._steps_m[n], gravcomp=1)
            body.mass, body.inertia, body.ipos = 2, (0.01, 0.01, 0.01), (0, 0, 0)
            body.explicitinertial = True
            hinge = body.add_joint(name=joint.name, axis=self._axes[n], armature=0.1)
            if joint.kind == "prismatic":
                hinge.type = mujoco.mjtJoint.mjJNT_SLIDE
            if self._is_limited(n):
                hinge.range = (joint.lower, joint.upper)
            add_servo(spec, joint.name, _STIFFNESS)
            self._draw(spec, body, n + 1)
        axes = self._hand_axes.T[:2].ravel()
        return body.add_body(name="hand", pos=self._flange[:3, 3], xyaxes=axes, gravcomp=1)

    def urdf(self) -> str:
        names = [self.base_frame, *(f"moved_by_{name}" for name in self.joint_names)]
        links = [quoteattr(name) for name in (*names, self.flange_frame)]
        joints = "".join(
            f"""
  <joint name={quoteattr(joint.name)} type="{joint.kind if self._is_limited(n) else "continuous"}">
    <parent link={links[n]}/><child link={links[n + 1]}/>
    <origin xyz="{xml_numbers(self._steps_m[n])}"/><axis xyz="{xml_numbers(self._axes[n])}"/>
    <limit lower="{max(joint.lower, -1e3)}" upper="{min(joint.upper, 1e3)}"
           velocity="{joint.speed_per_s}" effort="0"/>
  </joint>"""
            for n, joint in enumerate(self._joints)
        )
        return f"""<robot name={quoteattr(self.name)}>
  {"".join(f"<link name={link}/>" for link in links)}{joints}
  <joint name="t2rd_flange" type="fixed">
    <parent link={links[-2]}/><child link={links[-1]}/>
    <origin xyz="{xml_numbers(self._flange[:3, 3])}"
            rpy="{xml_numbers(euler_from_matrix(self._flange))}"/>
  </joint>
</robot>"""

    def _is_limited(self, n: int) -> bool:
        joint = self._joints[n]
        return isfinite(joint.upper - joint.lower) and joint.lower < joint.upper

    def _draw(self, spec: Any, body: Any, link: int) -> None:
        draw(spec, body, [part for part in self._parts if part.link == link], f"link{link}")
        end_m = (*self._steps_m, self._flange[:3, 3])[link]
        if not self._parts and np.linalg.norm(end_m) > 1e-3:
            rod = body.add_geom(type=mujoco.mjtGeom.mjGEOM_CYLINDER, material="arm")
            rod.size[0], rod.fromto = _BARE_LINK_RADIUS_M, (0, 0, 0, *end_m)

    def _find_hand_axes(self) -> np.ndarray:
        """The tool points along the flange's z, unless the last joint rolls about another axis."""
        to_flange = self._flange[:3, :3]
        last_axis = self._axes[-1] @ to_flange
        outwards_m = (self._steps_m[-1] + self._flange[:3, 3]) @ to_flange
        along = int(np.abs(last_axis).argmax())
        if abs(last_axis[along]) < _PARALLEL or abs(outwards_m[along]) <= abs(outwards_m[2]):
            along = 2
        axes = np.roll(np.eye(3), 2 - along, axis=0)
        return axes * [[1], [-1], [-1]] if outwards_m[along] < -_BARE_LINK_RADIUS_M else axes

    def _measure_hand(self, shapes: list[Shape]) -> tuple[tuple[float, ...], np.ndarray]:
        """How far the hand reaches out of the flange, and two points across its widest way."""
        points_m = np.vstack([self._flange[:3, 3], *(shape.mesh.vertices for shape in shapes)])
        points_m = (points_m - self._flange[:3, 3]) @ self._hand_axes
        length_m = points_m[np.hypot(*points_m.T[:2]) < _FINGER_RADIUS_M, 2].max()
        half_widths_m = np.maximum(np.ptp(points_m[:, :2], axis=0) / 2, _BARE_LINK_RADIUS_M)
        across_m = np.diag([*half_widths_m, 0])[half_widths_m.round(3).argmax()]
        ends_m = np.array([-across_m, across_m]) + (0, 0, length_m - _HAND_HEIGHT_M)
        return tuple((round(length_m, 4) * self.flange_in_hand[2] + 0.0).tolist()), ends_m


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
