"""From the user's file and frame names to an arm, or to a message that names the remedy."""

from __future__ import annotations

from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path

from t2rd_core.arms.settings import MIN_JOINTS
from t2rd_core.errors import InputError
from t2rd_core.geometry.urdf import is_xacro, parse_xml
from t2rd_sim.arms.arm import USUAL_OUTFIT, Outfit
from t2rd_sim.arms.chain import Chain
from t2rd_sim.arms.own_arm import DrawnArm
from t2rd_sim.descriptions.description import Description
from t2rd_sim.descriptions.mjcf import read_mjcf
from t2rd_sim.descriptions.urdf import read_urdf


def load_own_arm(
    file: str, tool_frame: str | None, base_frame: str | None, outfit: Outfit = USUAL_OUTFIT
) -> DrawnArm:
    """From a URDF, an MJCF, or the copy that a run keeps."""
    path = Path(file).expanduser().absolute()
    try:
        return _load(path, path.read_bytes(), tool_frame, base_frame, outfit)
    except OSError as error:
        raise InputError(f"cannot read the arm's file {path}: {error.strerror}") from None


@lru_cache(maxsize=32)  # a worker builds many cells with the same arm
def _load(
    path: Path, content: bytes, tool_frame: str | None, base_frame: str | None, outfit: Outfit
) -> DrawnArm:
    if path.suffix == ".npz":
        return _load_copy(path, outfit)
    description = _describe(path, content, outfit.drawing)
    if tool_frame is None:
        raise InputError(
            f"say which frame carries the tool with --tool-frame; {_ends(description)}"
        )
    base_frame = base_frame or description.base_frame
    for frame in (tool_frame, base_frame):
        if frame not in description.links:
            close = get_close_matches(frame, description.links, n=1)
            hint = f"did you mean {close[0]}? " if close else ""
            raise InputError(f"{path.name} has no frame {frame!r}; {hint}{_ends(description)}")
    if any(description.links[name].joint for name in description.way_to(base_frame)):
        raise InputError(f"a joint moves {base_frame}; give --base-frame a link that stays still")
    joints = [j for name in description.way_to(tool_frame) if (j := description.links[name].joint)]
    if odd := next((j for j in joints if j.kind not in ("revolute", "prismatic")), None):
        raise InputError(
            f"{tool_frame} hangs on the {odd.kind} joint {odd.name}, which cannot be driven; give "
            "--tool-frame a frame before any gripper's joints, on an arm with a fixed base"
        )
    if len(joints) < MIN_JOINTS:
        raise InputError(
            f"{len(joints)} joints move {tool_frame}, and holding a tool upright takes {MIN_JOINTS}"
            f"; give --tool-frame a frame at the arm's end: {_ends(description)}"
        )
    arm = Chain(description, base_frame, tool_frame, outfit)
    arm.source = str(path)
    return arm


def _load_copy(path: Path, outfit: Outfit) -> DrawnArm:
    arm = DrawnArm.load(path)
    if outfit._replace(faces=arm.outfit.faces) == arm.outfit:
        return arm
    if not Path(arm.source).is_file() or Path(arm.source).suffix == path.suffix:
        raise InputError(
            f"{path} has the gripper as it stood in training. To draw it otherwise, say where "
            f"{Path(arm.source).name} is with --robot FILE"
        )
    return load_own_arm(arm.source, arm.flange_frame, arm.base_frame, outfit)


def _describe(path: Path, content: bytes, drawing: int) -> Description:
    try:
        root = parse_xml(content)
    except ValueError as error:
        raise InputError(f"{path} is not XML of a URDF or an MJCF ({error})") from None
    if is_xacro(root):
        raise InputError(
            f"{path} is a xacro file; expand it first, with `xacro {path.name} > arm.urdf` and "
            "the arguments that it needs"
        )
    if root.tag == "mujoco":
        return read_mjcf(path, drawing)
    if root.tag != "robot":
        raise InputError(f"{path} holds <{root.tag}>; give a URDF (<robot>) or an MJCF (<mujoco>)")
    return read_urdf(root, path, drawing)


def _ends(description: Description) -> str:
    """The frames that a tool is likely to hang on."""
    links = description.links
    moved_by = {name: sum(bool(links[n].joint) for n in description.way_to(name)) for name in links}
    least = min(MIN_JOINTS, max(moved_by.values()))
    far = [name for name, count in moved_by.items() if count >= least and " at " not in name]
    return f"the frames near the arm's end are {', '.join(far)}"
