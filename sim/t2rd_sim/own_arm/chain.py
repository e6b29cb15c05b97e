"""The user's arm as a serial chain. Whatever else has a joint, such as a gripper, stays at zero."""

from __future__ import annotations

from math import isfinite
from xml.sax.saxutils import quoteattr

import numpy as np
from trimesh.exchange.stl import export_stl
from trimesh.transformations import euler_from_matrix

from t2rd_sim.arm import xml_numbers
from t2rd_sim.own_arm.description import Description, Shape
from t2rd_sim.own_arm.meshes import thinned

_FACES = 3000  # of the whole arm
_STIFFNESS, _SERVO_LAG_S = 3000.0, 0.03  # as the Panda's, since a file's masses cannot be trusted
_HAND_HEIGHT_M = 0.06  # above the fingertips, where the hand's ends are taken
_FINGER_RADIUS_M = 0.06  # what lies further from the tool's axis is no finger
_BARE_LINK_RADIUS_M = 0.03
_PARALLEL = 0.99


class Chain:
    """An `Arm`. Each moving link's frame lies at its joint, and at zero has the base's axes."""

    ready_pose_rad: tuple[float, ...] | None = None

    def __init__(self, description: Description, base_frame: str, flange_frame: str) -> None:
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
        carried: list[list[Shape]] = [[] for _ in origins_m]
        for name, parts in shapes.items():
            index = len(set(description.way_to(name)) & set(moved))
            for part in parts:
                mesh = part.mesh.apply_transform(poses[name]).apply_translation(-origins_m[index])
                carried[index].append(Shape(mesh, part.rgb))
        self.fingertips_m, self.hand_ends_m = self._measure_hand(carried[-1])
        area_m2 = sum(shape.mesh.area for parts in carried for shape in parts)
        self._shapes = [thinned(parts, _FACES / max(area_m2, 1e-6)) for parts in carried]
        if not area_m2:
            notices.append("No link has a shape, so the arm is drawn as rods.")
        self.notices = tuple(notices)

    def mesh_files(self) -> dict[str, bytes]:
        return {f"{name}.stl": export_stl(shape.mesh) for name, shape in self._named()}

    def mjcf_assets(self) -> str:
        return "".join(
            f'<mesh name="{name}" file="{name}.stl" inertia="shell"/>'
            f'<material name="{name}" rgba="{xml_numbers(shape.rgb)} 1"/>'
            for name, shape in self._named()
        )

    def mjcf_body(self, tool: str, finger_gap_m: float) -> str:
        axes = xml_numbers(self._hand_axes.T[:2].ravel())
        body = f'<body name="hand" pos="{xml_numbers(self._flange[:3, 3])}" xyaxes="{axes}" '
        body += f'gravcomp="1">{tool}</body>'
        for n, joint in reversed(list(enumerate(self._joints))):
            kind = "slide" if joint.kind == "prismatic" else "hinge"
            limits = f'range="{joint.lower} {joint.upper}"' if self._is_limited(n) else ""
            body = f"""
            <body pos="{xml_numbers(self._steps_m[n])}" gravcomp="1">
              <inertial pos="0 0 0" mass="2" diaginertia="0.01 0.01 0.01"/>
              <joint name="joint{n}" type="{kind}" axis="{xml_numbers(self._axes[n])}" {limits}
                     armature="0.1"/>
              {self._geoms(n + 1)}{body}
            </body>"""
        return f"<body>{self._geoms(0)}{body}</body>"

    def mjcf_actuators(self) -> str:
        return "".join(
            f'<position joint="joint{n}" kp="{_STIFFNESS}" kv="{_STIFFNESS * _SERVO_LAG_S}"/>'
            for n in range(len(self._joints))
        )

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

    def _named(self) -> list[tuple[str, Shape]]:
        links = enumerate(self._shapes)
        return [(f"arm{n}_{k}", shape) for n, parts in links for k, shape in enumerate(parts)]

    def _geoms(self, link: int) -> str:
        if any(self._shapes):
            names = (f"arm{link}_{k}" for k in range(len(self._shapes[link])))
            return "".join(f'<geom class="arm" mesh="{name}" material="{name}"/>' for name in names)
        end_m = (*self._steps_m, self._flange[:3, 3])[link]
        if np.linalg.norm(end_m) < 1e-3:
            return ""
        rod = f'type="cylinder" size="{_BARE_LINK_RADIUS_M}" fromto="0 0 0 {xml_numbers(end_m)}"'
        return f'<geom {rod} material="arm"/>'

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
