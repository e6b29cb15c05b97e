"""Check the camera that was found against the arm, since a misplaced sheet fits just as well."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from t2rd_core.cameras.perception import Perception
from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.spec import IN_VIEW

MOST_ERROR_M = 0.03


@dataclass(frozen=True)
class ArmCheck:
    verdict: str
    agrees: bool | None = None  # None if nothing could be compared
    error_m: float | None = None  # across the line of sight


def check_arm(
    policy: Policy, rgb: np.ndarray, lens: Lens, camera: Pose, tool_position_m: np.ndarray
) -> ArmCheck:
    """The policy finds the tool in the image. `tool_position_m` is where the joints put it."""
    perception = Perception(policy)
    perception.lens = lens
    decision = perception.look(rgb, tool_position_m)
    if decision.keypoints is None or decision.confidence is None:
        return ArmCheck("the arm is not compared with the joints: this policy gives no keypoints")
    found = perception.robot.with_camera(Pinhole(camera, perception.camera.fov_deg))
    elsewhere = "the arm in the image is not where the joints put it"
    if decision.confidence[0] < IN_VIEW:
        if found.has_tool_in_view(tool_position_m):
            return ArmCheck(f"{elsewhere}, or the policy does not know this hand", agrees=False)
        return ArmCheck("the arm is not compared with the joints: the tool is out of view")
    error_m = found.seen_tool_error_m(decision.keypoints, tool_position_m)
    if error_m > MOST_ERROR_M:
        return ArmCheck(f"{elsewhere}: its tool is {1000 * error_m:.0f} mm off", False, error_m)
    verdict = f"the tool is seen {1000 * error_m:.0f} mm from where the joints put it"
    return ArmCheck(verdict, True, error_m)
