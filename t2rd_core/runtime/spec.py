"""What a policy takes and gives. The one place that spells the names of its inputs and outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from t2rd_core.runtime.robot import STORED, YAW, RobotSpec

IMAGE, WRIST_IMAGE, TOOL_POSITION = "image", "wrist_image", "tool_position"
ACTION, MU, KEYPOINTS, CONFIDENCE = "action", "mu", "keypoints", "confidence"
TOOL_YAW, GRIPPER_OPENING = "tool_yaw", "gripper_opening"
WRIST_KEYPOINTS, OFFSETS, OFFSET_CONFIDENCE = "wrist_keypoints", "offsets", "offset_confidence"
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
    name: str
    dtype: Literal["uint8", "float32"]  # uint8 for an image, float32 for anything else
    shape: tuple[Side, ...]  # without the batch axis
    meaning: str = ""

    @property
    def is_image(self) -> bool:
        return self.dtype == "uint8"


@dataclass(frozen=True, config=STORED)
class ActionEntry:
    name: str
    scale: Annotated[float, Field(ge=0)] = 1.0  # what an action of 1 asks for, in `unit`
    unit: str = ""


@dataclass(frozen=True, config=STORED)
class PolicySpec:
    inputs: tuple[Input, ...]
    action: tuple[ActionEntry, ...]
    keypoints: tuple[str, ...] = ()  # both empty where the file lacks that output
    confidence: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        inputs: Mapping[str, Sequence[int]],
        outputs: Mapping[str, Sequence[int]],
        robot: RobotSpec | None,
    ) -> PolicySpec:
        """From the shapes of a network's inputs and outputs, without the batch axis."""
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
        """Of each input and output that this describes."""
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
