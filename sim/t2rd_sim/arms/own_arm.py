"""The user's arm as the cell simulates and draws it: plain data, of which a run keeps a copy."""

from __future__ import annotations

from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from t2rd_core.errors import InputError
from t2rd_core.files import replacing
from t2rd_core.migrations import Format
from t2rd_core.runtime.parts import Jaws
from t2rd_sim.arms.arm import Arm, ArmOptions, add_servo
from t2rd_sim.arms.fingers import Finger, Pad, add_fingers
from t2rd_sim.gl import mujoco
from t2rd_sim.meshes.parts import UNREADABLE, Part, draw, read_parts, write_parts

BARE_LINK_RADIUS_M = 0.03
_FORMAT = Format()


class Drive(NamedTuple):
    """Of each joint. The defaults are about the Panda's, since a file's cannot be trusted."""

    stiffness: float = 3000.0
    most_effort: float | None = None
    armature: float = 0.1
    link_mass_kg: float = 2.0


@dataclass(eq=False, kw_only=True)
class OwnArm(Arm):
    """Each moving link's frame lies at its joint, and at zero has the base's axes."""

    steps_m: np.ndarray  # [joints, 3], each from the joint before
    axes: np.ndarray  # [joints, 3]
    slides: np.ndarray  # [joints]: whether it is prismatic
    ranges: np.ndarray  # [joints, 2]; both are zero where there is no limit
    hand_pose: np.ndarray  # [4, 4], in the last link's frame
    parts: list[Part]
    fingers: tuple[Finger, ...] = ()  # with `fingers_move`; their parts' links follow the arm's
    pads: tuple[Pad, ...] = ()
    gap_m: float = 0.0
    drive: Drive = Drive()

    def add_to(self, spec: Any, base: Any) -> Any:
        body, drive = base, self.drive
        self._draw(spec, body, 0)
        for n, name in enumerate(self.joint_names):
            body = body.add_body(name=f"link{n + 1}", pos=self.steps_m[n], gravcomp=1)
            body.mass, body.inertia = drive.link_mass_kg, (drive.link_mass_kg / 200,) * 3
            body.ipos, body.explicitinertial = (0, 0, 0), True
            joint = body.add_joint(name=name, axis=self.axes[n], range=self.ranges[n])
            joint.armature = drive.armature
            if self.slides[n]:
                joint.type = mujoco.mjtJoint.mjJNT_SLIDE
            add_servo(spec, name, drive.stiffness, drive.most_effort)
            self._draw(spec, body, n + 1)
        x, y, _, place_m = self.hand_pose[:3].T
        hand = body.add_body(name="hand", pos=place_m, xyaxes=(*x, *y), gravcomp=1)
        if self.fingers:
            bodies = add_fingers(spec, hand, self.fingers, self.pads, self.gap_m)
            for link, finger in enumerate(bodies, start=len(self.joint_names) + 1):
                self._draw_parts(spec, finger, link)
        return hand

    def save(self, path: Path) -> None:
        facts = {field.name: getattr(self, field.name) for field in fields(self)}
        parts, facts["outfit"] = facts.pop("parts"), facts.pop("options")
        for name in ("highest_m", "wrist_camera", "drive"):  # only built-in arms have them
            del facts[name]
        facts["jaws"] = astuple(self.jaws) if self.jaws else None
        plain = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in facts.items()}
        with replacing(path) as file:
            write_parts(file, parts, _FORMAT.stamped(plain))

    @staticmethod
    def load(path: Path) -> OwnArm:
        try:
            parts, stored = read_parts(path)
            facts = _FORMAT.upgraded(stored, path)
            arrays = {field.name for field in fields(OwnArm) if field.type == "np.ndarray"}
            options = ArmOptions(*_tuples(facts.pop("outfit")))
            values: dict[str, Any] = {
                k: np.array(v) if k in arrays else _tuples(v) for k, v in facts.items()
            }
            values["fingers"] = tuple(Finger(*row) for row in values.get("fingers", ()))
            values["pads"] = tuple(Pad(*row) for row in values.get("pads", ()))
            values["jaws"] = Jaws(*values["jaws"]) if values.get("jaws") else None
            return OwnArm(**values, options=options, parts=parts)
        except InputError:
            raise
        except UNREADABLE:
            raise InputError(
                f"{path} is damaged; move it away, and the arm's own URDF or MJCF is used instead"
            ) from None

    def _draw_parts(self, spec: Any, body: Any, link: int) -> None:
        draw(spec, body, [part for part in self.parts if part.link == link], f"link{link}")

    def _draw(self, spec: Any, body: Any, link: int) -> None:
        self._draw_parts(spec, body, link)
        end_m = (*self.steps_m, self.hand_pose[:3, 3])[link]
        if not self.parts and np.linalg.norm(end_m) > 1e-3:
            rod = body.add_geom(type=mujoco.mjtGeom.mjGEOM_CYLINDER, material="arm")
            rod.size[0], rod.fromto = BARE_LINK_RADIUS_M, (0, 0, 0, *end_m)


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
