"""Arms and tasks as the pieces of MJCF text that T2RD 0.1 gave. The cell itself uses none of it."""

from __future__ import annotations

from collections.abc import Iterable
from importlib import resources
from math import pi
from typing import Any
from xml.etree import ElementTree
from xml.sax.saxutils import quoteattr

from t2rd_sim.arm import SERVO_LAG_S
from t2rd_sim.gl import mujoco


def mjcf_assets() -> str:
    from t2rd_sim.panda import MESHES

    return "".join(f'<mesh name="{name}" file="{name}.stl"/>' for name in MESHES)


def mjcf_body(tool: str, finger_gap_m: float) -> str:
    """The arm's body tree. `tool` is MJCF in the hand's frame, whose z points out of the flange."""
    from t2rd_sim.panda import FLANGE_OFFSET_M, JOINTS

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
    from t2rd_sim.panda import JOINT_NAMES, JOINTS, STIFFNESS_N_M_PER_RAD

    return "".join(
        f'<position joint="{name}" kp="{stiffness}" kv="{stiffness * SERVO_LAG_S}" '
        f'inheritrange="1" forcerange="{-joint.torque_n_m} {joint.torque_n_m}"/>'
        for name, joint, stiffness in zip(JOINT_NAMES, JOINTS, STIFFNESS_N_M_PER_RAD, strict=True)
    )


class PandaText:
    mjcf_assets = staticmethod(mjcf_assets)
    mjcf_body = staticmethod(mjcf_body)
    mjcf_actuators = staticmethod(mjcf_actuators)


class ChainText:
    """For a `DrawnArm`. Its pieces are cut from the XML of a model that holds it alone."""

    def mesh_files(self) -> dict[str, bytes]:
        return {}  # the vertices stand in the text

    def mjcf_assets(self) -> str:
        return _text(e for e in self._alone().findall("asset/*") if e.get("name") != "arm")

    def mjcf_body(self, tool: str, finger_gap_m: float) -> str:
        base = self._alone().findall("worldbody/body")
        base[0].findall(".//body[@name='hand']")[0].extend(ElementTree.fromstring(f"<a>{tool}</a>"))
        return _text(base)

    def mjcf_actuators(self: Any) -> str:
        gains = f'kp="{self.STIFFNESS}" kv="{self.STIFFNESS * SERVO_LAG_S}"'
        return "".join(f"<position joint={quoteattr(name)} {gains}/>" for name in self.joint_names)

    def _alone(self: Any) -> ElementTree.Element:
        spec = _room()
        self.add_to(spec, spec.worldbody.add_body())
        for material in spec.materials:  # MJCF cannot hold a texture's pixels
            material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = ""
        for texture in spec.textures:
            spec.delete(texture)
        return ElementTree.fromstring(spec.to_xml())


class TaskText:
    """For a `Task`."""

    @property
    def tool_mjcf(self) -> str:
        return self._geoms("tool")

    @property
    def goal_mjcf(self) -> str:
        return self._geoms("goal")

    def _geoms(self: Any, body: str) -> str:
        spec = _room()
        for name in ("goal", "peg"):
            spec.add_material(name=name)
        self.build(spec, *(spec.worldbody.add_body(name=name) for name in ("goal", "tool")))
        return _text(ElementTree.fromstring(spec.to_xml()).findall(f".//body[@name='{body}']/geom"))


def _room() -> Any:
    return mujoco.MjSpec.from_string((resources.files("t2rd_sim") / "cell.xml").read_text())


def _text(elements: Iterable[ElementTree.Element]) -> str:
    return "".join(ElementTree.tostring(element, "unicode") for element in elements)
