"""The keypoints that the shipped encoder is pretrained to find, and which of them a task uses."""

from __future__ import annotations

from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.runtime.spec import IMAGE, WRIST_IMAGE


def _outline(name: str) -> tuple[str, ...]:
    return (name, *(f"{name}_{corner}" for corner in "1234"))


# Points that look alike are numbered as the camera sees them, since nothing else tells them apart.
HAND, BOX = ("hand_1", "hand_2"), _outline("box")[1:]
_IN_BOWL = ("bowl", "spot", "contents")
PRETRAINED = {
    IMAGE: ("fingertips", "peg_tip", *HAND, "disc", *BOX, "fixture", "bowl", "object"),
    WRIST_IMAGE: (*_outline("part"), *_outline("fixture"), "tool", *_IN_BOWL, *_outline("object")),
}
_OF_FIRST_CAMERA = {
    "reach": ("fingertips", *HAND, "disc"),
    "peg": ("peg_tip", *HAND, *BOX),
    "insert": ("peg_tip", *HAND, "fixture"),
    "pick": ("fingertips", *HAND, "bowl", "object"),
    "pick-any": ("fingertips", *HAND, "bowl"),
}
_OF_WRIST_CAMERA = {
    "insert": (_outline("part"), _outline("fixture")),
    "pick": (("tool",), _IN_BOWL, _outline("object")),
    "pick-any": (("tool",), _IN_BOWL),
}


def pretrained_names(robot: RobotSpec, camera: str) -> tuple[str, ...]:
    """For each of this camera's keypoints. It is empty for a task of the user's own."""
    if camera == IMAGE:
        return _OF_FIRST_CAMERA.get(robot.task, ())
    groups = zip(_OF_WRIST_CAMERA.get(robot.task, ()), robot.things, strict=False)
    return tuple(name for group, thing in groups for name in group[: len(thing.points_m)])


def cameras_of(task: str | None) -> tuple[str, ...]:
    """Those whose detectors a built-in task uses, or else all."""
    return (IMAGE, WRIST_IMAGE) if task is None or task in _OF_WRIST_CAMERA else (IMAGE,)


def mirrored(camera: str) -> list[int]:
    """Which pretrained keypoint each one becomes in a mirror."""
    names, twins = PRETRAINED[camera], {"hand_1": "hand_2", "hand_2": "hand_1"}
    for name in ("box", "part", "fixture", "object"):
        corners = _outline(name)[1:]
        twins |= dict(zip(corners, reversed(corners), strict=True))
    return [names.index(twins.get(name, name)) for name in names]
