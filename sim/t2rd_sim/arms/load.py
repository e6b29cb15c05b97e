"""From the user's file and frame names to an arm, or to a message that names the remedy."""

from __future__ import annotations

import logging
import multiprocessing
from difflib import get_close_matches
from functools import cache, lru_cache
from pathlib import Path

from t2rd_core.arms.built_in import BUILT_IN_ARMS
from t2rd_core.arms.settings import MIN_JOINTS
from t2rd_core.errors import InputError
from t2rd_core.files import refuse_lfs_pointer
from t2rd_core.geometry.urdf import is_xacro, parse_xml
from t2rd_sim.arms.arm import ArmOptions
from t2rd_sim.arms.chain import build_arm
from t2rd_sim.arms.own_arm import OwnArm
from t2rd_sim.descriptions.description import Description
from t2rd_sim.descriptions.mjcf import read_mjcf
from t2rd_sim.descriptions.urdf import read_urdf


def load_own_arm(
    file: str, tool_frame: str | None, base_frame: str | None, options: ArmOptions
) -> OwnArm:
    """From a URDF, an MJCF, or the copy that a run keeps."""
    path = Path(file).expanduser().absolute()
    refuse_lfs_pointer(path)
    try:
        return _load(path, path.read_bytes(), tool_frame, base_frame, options)
    except OSError as error:
        names = "" if path.suffix else f"; the built-in arms are {', '.join(BUILT_IN_ARMS)}"
        raise InputError(f"cannot read the arm's file {path}: {error.strerror}{names}") from None


@lru_cache(maxsize=32)  # a worker builds many cells with the same arm
def _load(
    path: Path, content: bytes, tool_frame: str | None, base_frame: str | None, options: ArmOptions
) -> OwnArm:
    if path.suffix == ".npz":
        return _load_copy(path, options)
    description = _describe(path, content)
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
    if options.drawing == 1 and multiprocessing.parent_process() is None:  # workers would repeat it
        _warn_of_drawing_1(path.name)
    return build_arm(description, str(path), base_frame, tool_frame, options)


@cache
def _warn_of_drawing_1(file: str) -> None:
    logging.getLogger(__name__).warning(
        "Only the built-in Panda has drawing 1, so %s is drawn as in drawing 2. A policy that was "
        "trained in drawing 1 may score differently in simulation; on a robot nothing changes.",
        file,
    )


def _load_copy(path: Path, options: ArmOptions) -> OwnArm:
    arm = OwnArm.load(path)
    if options._replace(faces=arm.options.faces) == arm.options:
        return arm
    if not Path(arm.source).is_file() or Path(arm.source).suffix == path.suffix:
        raise InputError(
            f"{path} has the gripper as it stood in training. To draw it otherwise, say where "
            f"{Path(arm.source).name} is with --robot FILE"
        )
    return load_own_arm(arm.source, arm.flange_frame, arm.base_frame, options)


def _describe(path: Path, content: bytes) -> Description:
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
        for part in root.iter("include", "model"):
            refuse_lfs_pointer(path.parent / part.get("file", ""))
        return read_mjcf(path)
    if root.tag != "robot":
        raise InputError(f"{path} holds <{root.tag}>; give a URDF (<robot>) or an MJCF (<mujoco>)")
    return read_urdf(root, path)


def _ends(description: Description) -> str:
    """The frames that a tool is likely to hang on."""
    links = description.links
    moved_by = {name: sum(bool(links[n].joint) for n in description.way_to(name)) for name in links}
    least = min(MIN_JOINTS, max(moved_by.values()))
    far = [name for name, count in moved_by.items() if count >= least and " at " not in name]
    return f"the frames near the arm's end are {', '.join(far)}"
