"""What the cell needs of an arm, whether it is our Panda or the user's own."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Protocol

import numpy as np


class Arm(Protocol):
    """The hand is a body at the flange whose z axis points out of the arm."""

    name: str
    joint_names: tuple[str, ...]
    base_frame: str
    flange_frame: str
    flange_in_hand: np.ndarray  # [3, 3]
    fingertips_m: tuple[float, ...]  # in the flange's frame
    hand_ends_m: np.ndarray  # [2, 3]: points that a camera can find, in the hand's frame
    ready_pose_rad: tuple[float, ...] | None  # None where it has to be searched for
    notices: tuple[str, ...]

    def mesh_files(self) -> dict[str, bytes]: ...

    def mjcf_assets(self) -> str:
        """The names of the materials of its surface begin with `arm`."""
        ...

    def mjcf_body(self, tool: str, finger_gap_m: float) -> str:
        """The body tree, with a body named `hand` that holds the MJCF `tool`."""
        ...

    def mjcf_actuators(self) -> str: ...

    def urdf(self) -> str:
        """The chain from the base to the flange, as in `robot_description`."""
        ...


def xml_numbers(numbers: Iterable[float]) -> str:
    return " ".join(f"{number:.9g}" for number in numbers)
