"""What a policy takes and gives. The one place that spells the names of its inputs and outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from t2rd_core.runtime.parts import STORED
from t2rd_core.runtime.robot import YAW, RobotSpec

IMAGE, WRIST_IMAGE, TOOL_POSITION = "image", "wrist_image", "tool_position"
ACTION, MU, KEYPOINTS, CONFIDENCE = "action", "mu", "keypoints", "confidence"
TOOL_YAW, GRIPPER_OPENING = "tool_yaw", "gripper_opening"
# Inputs that a file may have defaults for, as it may for `RobotSpec.camera_inputs`.
HIDDEN_KEYPOINTS, HAS_DELIVERED = "hidden_keypoints", "has_delivered"
WINDOW, WINDOW_VIEW, WAYPOINT = "window", "window_view", "waypoint"  # of pick-any
UNKNOWN_POSITION_M = (0.0, 0.0, -1.0)  # the default of `tool_position`, where that is optional
CONFIDENCE_NAMES = ("tool", "goal")
IN_VIEW = 0.5  # the confidence from which a thing counts as seen
Side = Annotated[int, Field(ge=1, le=4096)]

_MEANINGS = {
    IMAGE: "RGB from the trained camera; of several frames the oldest comes first",
    WRIST_IMAGE: "RGB from a second camera, on the wrist",
    TOOL_POSITION: "metres in the base frame, with z from the table top",
    TOOL_YAW: "radians about the base's z axis, from the start's orientation",
    GRIPPER_OPENING: "from -1 (closed) to 1 (open), in proportion to the gripper's joint",
}


@dataclass(frozen=True, config=STORED)
class Input:
    """One input of the network."""

    name: str
    """The name of the input in the ONNX graph."""
    dtype: Literal["uint8", "float32"]
    """The element type, which is uint8 for an image and float32 for anything else."""
    shape: tuple[Side, ...]
    """The shape, without the batch axis."""
    meaning: str = ""
    """What the input holds, in words."""

    @property
    def is_image(self) -> bool:
        return self.dtype == "uint8"


@dataclass(frozen=True, config=STORED)
class ActionEntry:
    """One entry of the action."""

    name: str
    """The name of the entry, such as `vx` or `gripper`."""
    scale: Annotated[float, Field(ge=0)] = 1.0
    """What an action of 1 asks for, in `unit`."""
    unit: str = ""
    """The unit of `scale`, such as m/s."""


@dataclass(frozen=True, config=STORED)
class PolicySpec:
    """What the network takes and gives. It must agree with the file's own graph."""

    inputs: tuple[Input, ...]
    """The inputs of the network."""
    action: tuple[ActionEntry, ...]
    """The entries of the output `action`, in order."""
    keypoints: tuple[str, ...] = ()
    """The names of the rows of the output `keypoints`. It is empty without that output."""
    confidence: tuple[str, ...] = ()
    """The names of the entries of the output `confidence`. It is empty without that output."""

    @classmethod
    def of(
        cls,
        inputs: Mapping[str, Sequence[int]],
        outputs: Mapping[str, Sequence[int]],
        robot: RobotSpec | None,
    ) -> PolicySpec:
        """Describes a network from the shapes of its inputs and outputs, without the batch axis."""
        described = tuple(
            Input(name, _dtype(shape), tuple(shape), _MEANINGS.get(name, ""))
            for name, shape in inputs.items()
        )
        action = tuple(ActionEntry(f"action_{index}") for index in range(outputs[ACTION][0]))
        count = outputs.get(KEYPOINTS, (0,))[0]
        keypoints = tuple(f"keypoint_{index}" for index in range(count))
        if robot is not None:
            speed = robot.max_speed_m_s
            action = tuple(ActionEntry(f"v{axis}", speed, "m/s") for axis in robot.action_axes)
            turn = ActionEntry(YAW, robot.max_yaw_rate_rad_s, "rad/s")
            action += tuple(turn if n == YAW else ActionEntry(n) for n in robot.extra_actions)
            keypoints = robot.keypoint_names[:count] + keypoints[len(robot.keypoint_names) :]
        return cls(described, action, keypoints, CONFIDENCE_NAMES if CONFIDENCE in outputs else ())

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each input and output that this describes."""
        shapes = {item.name: item.shape for item in self.inputs} | {ACTION: (len(self.action),)}
        if self.keypoints:
            shapes[KEYPOINTS] = (len(self.keypoints), 2)
        if self.confidence:
            shapes[CONFIDENCE] = (len(self.confidence),)
        return shapes


def as_inputs(observation: np.ndarray | Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """An environment's observation by input name. A bare array is the image."""
    return dict(observation) if isinstance(observation, Mapping) else {IMAGE: observation}


def _dtype(shape: Sequence[int]) -> Literal["uint8", "float32"]:
    return "uint8" if len(shape) == 3 else "float32"
