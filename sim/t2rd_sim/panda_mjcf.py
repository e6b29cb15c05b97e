"""The Panda as pieces of MJCF text, for programs that build a model of their own from them."""

from __future__ import annotations

from math import pi

from t2rd_sim.arm import SERVO_LAG_S
from t2rd_sim.panda import FLANGE_OFFSET_M, JOINT_NAMES, JOINTS, MESHES, STIFFNESS_N_M_PER_RAD


def mjcf_assets() -> str:
    return "".join(f'<mesh name="{name}" file="{name}.stl"/>' for name in MESHES)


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
        f'<position joint="{name}" kp="{stiffness}" kv="{stiffness * SERVO_LAG_S}" '
        f'inheritrange="1" forcerange="{-joint.torque_n_m} {joint.torque_n_m}"/>'
        for name, joint, stiffness in zip(JOINT_NAMES, JOINTS, STIFFNESS_N_M_PER_RAD, strict=True)
    )
