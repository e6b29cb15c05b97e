"""When the arm must stop, and when it may start: plain functions of time and state.

Every time is on a steady clock and marks an arrival. A stamp can only add a reason to stop.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

IMAGE_TIMEOUT_S = 0.25
JOINT_TIMEOUT_S = 0.25
JOINTS_OVERDUE_S = 0.15  # a run pauses from then on, so that the arm is at rest by the time-out
INFERENCE_TIMEOUT_S = 0.25
# No delay is this long: such stamps count from another zero, as simulated time does.
OTHER_CLOCK_S = 1000.0
FROZEN_AFTER_S = 0.25
CLOCK_TIMEOUT_S = 0.25
JOINT_MARGIN_RAD = 0.05
# How far outside the trained region a tool may start.
START_SLACK_M = 0.02
START_SLACK_DEG = 10.0
# A tool is at rest once it is sent less far than this, at full speed, within the window.
REST_DISTANCE_M = 0.004
REST_WINDOW_S = 1.0
REST_AT_GOAL_M = 0.012  # where the policy is seen to be at its goal, it may dither this much
# A policy that turns or grasps pauses to line up, and for the gripper. Short of its goal, it is at
# rest only after this long.
PATIENT_WINDOW_S = 4.0


class Fault(Exception):
    """A reason to stop at once. `cause` is a fixed word that programs may match."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(f"{cause}: {detail}")
        self.cause, self.detail = cause, detail


@dataclass
class Readings:
    """What the node knows of its inputs. A time of None means never so far."""

    image_s: float | None = None  # the last image, unless it proved unusable
    dropped_because: str | None = None  # set while images are unusable
    decided_s: float | None = None  # the image behind `desired_m_s`
    desired_m_s: np.ndarray = field(default_factory=lambda: np.zeros(3))
    desired_rad_s: float = 0.0  # of the yaw
    opens: bool | None = None  # the gripper; None leaves it as it is
    image_unchanged_for_s: float = 0.0
    inference_error: str | None = None
    stale_joints: tuple[str, ...] = ()
    clock_advanced_s: float | None = None
    clock_went_back: bool = False
    arm_fault: Fault | None = None  # the readings are false, or the arm is not ours to command
    joints_are_overdue: bool = False
    arm_is_moving: bool = False
    late_fault: Fault | None = None  # of the images
    view_fault: Fault | None = None  # the images do not show what they must
    homing_fault: Fault | None = None  # what the camera showed during the last homing
    unmeasured: str | None = None  # why the arm may only calibrate
    pair_fault: Fault | None = None  # of two cameras, one is lost
    awaited: str | None = None  # what else a motion has to wait for
    is_looking: bool = False  # tool and goal have not been in view for long enough to start

    @property
    def is_arm_known(self) -> bool:
        return not (self.stale_joints or self.arm_fault)

    def note_decision(
        self, desired_m_s: np.ndarray, image_s: float, unchanged_for_s: float
    ) -> None:
        self.desired_m_s, self.image_unchanged_for_s = desired_m_s, unchanged_for_s
        self.decided_s, self.image_s = image_s, max(image_s, self.image_s or image_s)
        self.dropped_because = self.inference_error = None


def find_arm_fault(now_s: float, readings: Readings) -> Fault | None:
    """What forbids any motion, homing included."""
    if readings.clock_went_back:
        return Fault("clock", "the clock went backward")
    if _older(readings.clock_advanced_s, now_s, CLOCK_TIMEOUT_S):
        return Fault("clock", "the clock is paused")
    if readings.arm_fault:
        return readings.arm_fault
    if readings.stale_joints:
        names = ", ".join(readings.stale_joints)
        return Fault("stale_joints", f"no usable position for {JOINT_TIMEOUT_S} s from {names}")
    return None


def find_policy_fault(
    now_s: float, readings: Readings, control_period_s: float, refuse_frozen: bool
) -> Fault | None:
    """What forbids using the images. Waiting for the first one is no fault."""
    if readings.inference_error is not None:
        return Fault("inference_failed", readings.inference_error)
    if readings.pair_fault:
        return readings.pair_fault
    if readings.image_s is None and readings.dropped_because:
        return Fault("no_image", f"no image that can be used: {readings.dropped_because}")
    if _older(readings.image_s, now_s, IMAGE_TIMEOUT_S):
        dropped = f" that can be used: {readings.dropped_because}" * bool(readings.dropped_because)
        return Fault("no_image", f"no image for {IMAGE_TIMEOUT_S} s{dropped}")
    if _older(readings.decided_s, now_s, control_period_s + INFERENCE_TIMEOUT_S):
        return Fault("inference_hung", f"the policy has not answered for {INFERENCE_TIMEOUT_S} s")
    if not np.isfinite(readings.desired_m_s).all():
        return Fault("non_finite", f"the policy asked for {readings.desired_m_s.tolist()} m/s")
    if not math.isfinite(readings.desired_rad_s):
        return Fault("non_finite", f"the policy asked to turn at {readings.desired_rad_s} rad/s")
    if refuse_frozen and readings.image_unchanged_for_s > FROZEN_AFTER_S:
        return Fault("frozen_image", "the camera repeats one image, without even noise")
    return readings.late_fault


def find_pause_fault(gap_s: float) -> Fault | None:
    """After a gap between ticks, even a reading that has just come may have waited in a queue."""
    if gap_s <= JOINT_TIMEOUT_S:
        return None
    return Fault("paused", f"this program did not run for {gap_s:.2f} s")


def find_late_image_fault(age_s: float, max_age_s: float) -> Fault | None:
    if age_s <= max_age_s:
        return None
    return Fault(
        "late_image",
        f"frames arrive {age_s:.2f} s after their stamps (max_image_age_s is {max_age_s:g}); "
        "shorten the camera's queues, or synchronise its computer's clock",
    )


def find_lag_fault(lag_m: np.ndarray, max_lag_m: float) -> Fault | None:
    distance_m = float(np.linalg.norm(lag_m))
    return None if distance_m <= max_lag_m else lag_fault(distance_m, max_lag_m)


def lag_fault(distance_m: float, max_lag_m: float) -> Fault:
    return Fault(
        "lag",
        f"the tool is {distance_m:.3f} m behind its command (max_lag_m is {max_lag_m}); it is "
        "blocked, or the controller is inactive or scales the command",
    )


def find_joint_fault(
    names: Sequence[str],
    positions_rad: np.ndarray,
    step_rad: np.ndarray,
    limits_rad: tuple[np.ndarray, np.ndarray],
) -> Fault | None:
    """A joint that is already near its limit may still move away from it."""
    if not np.isfinite(step_rad).all():
        return Fault("non_finite", "inverse kinematics gave no finite answer")
    next_rad = positions_rad + step_rad
    too_low = (next_rad < limits_rad[0] + JOINT_MARGIN_RAD) & (step_rad < -1e-6)
    too_high = (next_rad > limits_rad[1] - JOINT_MARGIN_RAD) & (step_rad > 1e-6)
    if not (too_low | too_high).any():
        return None
    name = names[int(np.argmax(too_low | too_high))]
    return Fault("joint_limit", f"{name} would come within {JOINT_MARGIN_RAD} rad of its limit")


def outside_trained_region(
    position_m: np.ndarray, tilt_rad: float, workspace_m: tuple[np.ndarray, np.ndarray]
) -> str | None:
    """Why a run may not start from here."""
    for axis, value_m, low_m, high_m in zip("xyz", position_m, *workspace_m, strict=True):
        if not low_m - START_SLACK_M <= value_m <= high_m + START_SLACK_M:
            return (
                f"the tool is outside the trained region: {axis} is {value_m:.3f} m, not "
                f"{low_m:.3f} to {high_m:.3f}; call ~/home"
            )
    if math.degrees(tilt_rad) > START_SLACK_DEG:
        return (
            f"the tool is outside the trained region: it is tilted {math.degrees(tilt_rad):.0f} "
            "degrees from the trained direction; call ~/home"
        )
    return None


def has_come_to_rest(
    trail: Sequence[tuple[float, Sequence[float]]],
    within_m: float = REST_DISTANCE_M,
    window_s: float = REST_WINDOW_S,
) -> bool:
    """`trail` holds (seconds into the run, commanded travel in metres), oldest first.

    Travel is judged rather than speed, since a policy at its goal dithers.
    """
    end_s, end_m = trail[-1]
    for time_s, travel_m in reversed(trail):
        if math.dist(travel_m, end_m) > within_m:
            return False
        if end_s - time_s >= window_s:
            return True
    return False


def _older(time_s: float | None, now_s: float, timeout_s: float) -> bool:
    return time_s is not None and now_s - time_s > timeout_s
