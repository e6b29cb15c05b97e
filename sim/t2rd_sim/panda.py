"""The Franka Panda: one table of its published kinematics, written as MJCF and as URDF."""

from __future__ import annotations

from math import pi
from typing import NamedTuple

import numpy as np

from t2rd_sim.assets import robotics_assets


class Joint(NamedTuple):
    origin_m: str  # in the parent link's frame
    roll_rad: float
    lower_rad: float
    upper_rad: float
    speed_rad_s: float
    torque_n_m: float
    link_mass_kg: float


JOINTS = (
    Joint("0 0 0.333", 0.0, -2.8973, 2.8973, 2.175, 87, 2.7),
    Joint("0 0 0", -pi / 2, -1.7628, 1.7628, 2.175, 87, 2.7),
    Joint("0 -0.316 0", pi / 2, -2.8973, 2.8973, 2.175, 87, 2.0),
    Joint("0.0825 0 0", pi / 2, -3.0718, -0.0698, 2.175, 87, 2.1),
    Joint("-0.0825 0.384 0", -pi / 2, -2.8973, 2.8973, 2.61, 12, 3.0),
    Joint("0 0 0", pi / 2, -0.0175, 3.7525, 2.61, 12, 1.3),
    Joint("0.088 0 0", pi / 2, -2.8973, 2.8973, 2.61, 12, 0.2),
)
JOINT_NAMES = tuple(f"panda_joint{n}" for n in range(1, 8))
FLANGE_OFFSET_M = 0.107
READY_POSE_RAD = (0.0, -0.2, 0.0, -2.4, 0.0, 2.2, pi / 4)

_STIFFNESS_N_M_PER_RAD = (4500, 4500, 3500, 3500, 2000, 2000, 2000)
_SERVO_LAG_S = 0.03
_MESHES = (*(f"link{n}" for n in range(8)), "hand", "finger")


def mesh_files() -> dict[str, bytes]:
    """The low-polygon collision meshes, which draw many times faster than the visual ones."""
    folder = robotics_assets() / "kitchen_franka" / "franka_assets" / "meshes" / "collision"
    return {f"{name}.stl": (folder / f"{name}.stl").read_bytes() for name in _MESHES}


def mjcf_assets() -> str:
    return "".join(f'<mesh name="{name}" file="{name}.stl"/>' for name in _MESHES)


def mjcf_body(tool: str, finger_gap_m: float) -> str:
    """The arm's body tree. `tool` is MJCF in the hand's frame, whose z points out of the flange."""
    body = f"""
        <body name="hand" pos="0 0 {FLANGE_OFFSET_M}" euler="0 0 {-pi / 4}" gravcomp="1">
          <geom class="arm" mesh="hand" mass="0.73"/>
          <geom class="arm" mesh="finger" pos="0 {finger_gap_m / 2} 0.0584" mass="0.015"/>
          <geom class="arm" mesh="finger" pos="0 {-finger_gap_m / 2} 0.0584" mass="0.015"
                euler="0 0 {pi}"/>
          {tool}
        </body>"""
    for n, joint in reversed(list(enumerate(JOINTS, start=1))):
        body = f"""
        <body name="panda_link{n}" pos="{joint.origin_m}" euler="{joint.roll_rad} 0 0" gravcomp="1">
          <joint name="panda_joint{n}" range="{joint.lower_rad} {joint.upper_rad}" armature="0.1"/>
          <geom class="arm" mesh="link{n}" mass="{joint.link_mass_kg}"/>
          {body}
        </body>"""
    return f'<body name="panda_link0"><geom class="arm" mesh="link0"/>{body}</body>'


def mjcf_actuators() -> str:
    return "".join(
        f'<position joint="{name}" kp="{stiffness}" kv="{stiffness * _SERVO_LAG_S}" '
        f'inheritrange="1" forcerange="{-joint.torque_n_m} {joint.torque_n_m}"/>'
        for name, joint, stiffness in zip(JOINT_NAMES, JOINTS, _STIFFNESS_N_M_PER_RAD, strict=True)
    )


def urdf() -> str:
    """The chain from panda_link0 to the flange, panda_link8, as in `robot_description`."""
    links = "".join(f'<link name="panda_link{n}"/>' for n in range(9))
    joints = "".join(
        f"""
  <joint name="panda_joint{n}" type="revolute">
    <parent link="panda_link{n - 1}"/><child link="panda_link{n}"/>
    <origin xyz="{joint.origin_m}" rpy="{joint.roll_rad} 0 0"/><axis xyz="0 0 1"/>
    <limit lower="{joint.lower_rad}" upper="{joint.upper_rad}"
           velocity="{joint.speed_rad_s}" effort="{joint.torque_n_m}"/>
  </joint>"""
        for n, joint in enumerate(JOINTS, start=1)
    )
    return f"""<robot name="panda">
  {links}{joints}
  <joint name="panda_joint8" type="fixed">
    <parent link="panda_link7"/><child link="panda_link8"/>
    <origin xyz="0 0 {FLANGE_OFFSET_M}" rpy="0 0 0"/>
  </joint>
</robot>"""


class Panda:
    """The `Arm` of a cell that names no other."""

    name = "franka_panda"
    joint_names = JOINT_NAMES
    base_frame, flange_frame = "panda_link0", "panda_link8"
    flange_in_hand = np.array([[1, -1, 0], [1, 1, 0], [0, 0, 2**0.5]]) / 2**0.5
    fingertips_m: tuple[float, ...] = (0.0, 0.0, 0.1034)
    hand_ends_m = np.array([(0.0, -0.085, 0.04), (0.0, 0.085, 0.04)])
    ready_pose_rad: tuple[float, ...] | None = READY_POSE_RAD
    notices: tuple[str, ...] = ()

    mesh_files = staticmethod(mesh_files)
    mjcf_assets = staticmethod(mjcf_assets)
    mjcf_body = staticmethod(mjcf_body)
    mjcf_actuators = staticmethod(mjcf_actuators)
    urdf = staticmethod(urdf)
