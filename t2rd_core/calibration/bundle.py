"""The model that a calibration fits: where the cameras should see the tool and the goal."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from t2rd_core.calibration.detection import Sightings
from t2rd_core.calibration.fitting import Fit, Misses, Values, fit
from t2rd_core.calibration.samples import Samples
from t2rd_core.calibration.table_marks import Matches
from t2rd_core.geometry.kinematics import Kinematics
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.robot import RobotSpec

# The priors' standard deviations. Lenses are in the logarithm of their focal length.
_CAMERA, _MOUNT = (0.5,) * 3 + (0.5,) * 3, (0.03,) * 3 + (0.3,) * 3
_LENS, _DELAY_S, _GOAL_M, _HAND_M = 0.4, 0.15, (0.1,) * 3, (0.01, 0.01, 0.05)
_TOOL_LENGTH_M, _JOINT_OFFSET_RAD, _KNOWN_HAND_M = 0.03, 0.035, (0.002,) * 3
# A detector expects an upright tool, so what it finds seems to tilt about another point.
_PIVOT_M = 0.012
_TIP_ASIDE_M, _HELD_ASIDE_M = 0.0007, 0.002  # a held part is never quite centred
# The hand often hides bare fingertips, which are then placed too high. Both are from validation.
_USUAL_RISE_M, _RISE_M = 0.001, 0.002
_HAND_ABOVE_FINGERTIPS_M = 0.06
_NEAREST_M = 0.01


class Flanges(NamedTuple):
    positions_m: np.ndarray  # [N, 3]
    rotations: np.ndarray  # [N, 3, 3]

    def carry(self, point_m: np.ndarray) -> np.ndarray:
        """[N, 3] in the base frame, of a point in the flange's."""
        return self.positions_m + self.rotations @ point_m

    def see(self, point_m: np.ndarray) -> np.ndarray:
        """[N, 3] in the flange's frame, of one point in the base frame, or of one for each."""
        return np.einsum("ni,nij->nj", point_m - self.positions_m, self.rotations)


@dataclass(frozen=True)
class MovingArm:
    robot: RobotSpec
    kinematics: Kinematics
    samples: Samples
    tip_m: np.ndarray  # the first keypoint, in the flange's frame
    held_m: float  # how far that lies beyond the fingertips
    knows_hand: bool  # it is where the policy file has it

    @property
    def hand_m(self) -> np.ndarray:
        """[2, 3]: the hand's keypoints in the flange's frame, or a guess at them."""
        ends_m = np.array(self.robot.hand_ends_m or np.zeros((2, 3)))
        if self.knows_hand:
            return ends_m
        above_m = self.upright[:, 2] * (self.held_m + _HAND_ABOVE_FINGERTIPS_M)
        return ends_m - ends_m.mean(axis=0) + self.tip_m + above_m

    @property
    def is_hobby_arm(self) -> bool:
        """One with five joints. Its joint zeros are often off, and other arms' seldom."""
        return len(self.kinematics.lower_rad) <= 5

    @property
    def tip_seems_higher(self) -> bool:
        """On a hobby arm, that cannot be told from the joints' offsets."""
        return not (self.held_m or self.is_hobby_arm)

    @property
    def upright(self) -> np.ndarray:
        """Takes the base's axes to the flange's, for a tool that stands as in training."""
        return Pose.of((0, 0, 0), self.robot.flange_orientation_xyzw).rotation.T

    def flanges(self, times_s: np.ndarray, offsets_rad: ArrayLike = 0.0) -> Flanges:
        poses = list(map(self.kinematics.tool_pose, self.samples.joints_at(times_s) + offsets_rad))
        rotations = np.reshape([pose.rotation for pose in poses], (-1, 3, 3))
        tools_m = np.reshape([pose.position_m for pose in poses], (-1, 3))
        return Flanges(tools_m - rotations @ self.kinematics.tool_offset_m, rotations)


class View(NamedTuple):
    """A guess at a camera, and what it has seen."""

    pose: Pose  # in the base frame, or for a wrist camera in the flange's
    sightings: Sightings  # of the tip and the hand's ends, or from the wrist of the goal and tip
    fits_lens: bool


@dataclass(frozen=True)
class Bundle:
    """Its values are corrections to these guesses.

    The first joint's offset looks like another place of the camera, and the last one's like another
    mount, so both stay zero. The tool's length looks like another height of the camera, unless the
    hand is known. Tilting the tool shows only a gross error of it.
    """

    arm: MovingArm
    fixed: View
    wrist: View | None = None
    goal_m: np.ndarray | None = None
    marks: Matches | None = None  # in the images of the wrist camera's sightings

    def fit(self, tool_length: bool = False, joint_offsets: bool = False) -> Fit:
        arm, wrist = self.arm, self.wrist
        delay_s = _DELAY_S * arm.samples.is_continuous
        inner_joints = np.pad(np.ones(len(arm.kinematics.lower_rad) - 2), 1)
        aside_m = _HELD_ASIDE_M if arm.held_m else _TIP_ASIDE_M
        spreads: dict[str, ArrayLike] = {
            "camera": _CAMERA,
            "lens": _LENS * self.fixed.fits_lens,
            "delay_s": delay_s,
            "hand_m": _KNOWN_HAND_M if arm.knows_hand else _HAND_M,
            "pivot_m": _PIVOT_M,
            "rise_m": _RISE_M * arm.tip_seems_higher,
            "aside_m": (aside_m, aside_m),
            "longer_m": _TOOL_LENGTH_M * tool_length,
            "offsets_rad": _JOINT_OFFSET_RAD * joint_offsets * inner_joints,
        }
        if wrist:
            spreads |= {"mount": _MOUNT, "wrist_lens": _LENS * wrist.fits_lens}
            spreads |= {"wrist_delay_s": delay_s, "goal_m": _GOAL_M, "wrist_pivot_m": _PIVOT_M}
        if self.marks:
            spreads["table_m"] = _GOAL_M[2]
        return fit(self._misses(), spreads)

    def _misses(self) -> Callable[[Values], Misses]:
        arm, fixed, wrist, upright = self.arm, self.fixed, self.wrist, self.arm.upright

        @lru_cache(maxsize=4)  # most values leave the arm where it was
        def flanges(on_wrist: bool, delay_s: float, *offsets_rad: float) -> Flanges:
            view = wrist if wrist and on_wrist else fixed
            return arm.flanges(view.sightings.times_s - delay_s, offsets_rad)

        tips_m = flanges(False, 0.0, 0.0).carry(arm.tip_m)
        far_m = float(np.linalg.norm(tips_m - fixed.pose.position_m, axis=1).mean())
        # A detector may swap the ends of a hand, which leaves their middle alone.
        tips, hands = fixed.sightings.rays[:, 0], fixed.sightings.rays[:, 1:].mean(axis=1)

        ends_m = arm.hand_m

        def misses(values: Values) -> Misses:
            tip_m = arm.tip_m + upright @ np.append(values["aside_m"], -values["longer_m"])
            poses = flanges(False, *values["delay_s"], *values["offsets_rad"])
            camera, lens = fixed.pose.moved(values["camera"]), values["lens"]
            bias_m = values["pivot_m"] * (poses.rotations @ upright[:, 2] - (0, 0, 1))
            hand_m = [poses.carry(end_m + upright @ values["hand_m"]) for end_m in ends_m]
            rise_m = values["rise_m"] + _USUAL_RISE_M * arm.tip_seems_higher
            seen_tip_m = tip_m + upright[:, 2] * rise_m
            found = {
                "tip": far_m * (rays_to(poses.carry(seen_tip_m) + bias_m, camera, lens) - tips),
                "hand": far_m * (rays_to(hand_m + bias_m, camera, lens).mean(axis=0) - hands),
            }
            if wrist is None:
                return found
            poses = flanges(True, *values["wrist_delay_s"], *values["offsets_rad"])
            mount, lens = wrist.pose.moved(values["mount"]), values["wrist_lens"]
            bias_m = values["wrist_pivot_m"] * (poses.rotations @ upright[:, 2] - (0, 0, 1))
            goals = rays_to(poses.see(self.goal_m + values["goal_m"] + bias_m), mount, lens)
            near_m = float(np.linalg.norm(arm.tip_m - wrist.pose.position_m))
            seen_goals, seen_tips = wrist.sightings.rays.swapaxes(0, 1)
            found["goal"] = near_m * (goals - seen_goals)
            found["wrist_tip"] = near_m * (rays_to(tip_m, mount, lens) - seen_tips)
            if self.marks:
                table_m = self.marks.table_m + values["table_m"]
                found["marks"] = near_m * _misses_of(self.marks, poses, mount, lens, table_m)
            return found

        return misses


def _misses_of(
    marks: Matches, poses: Flanges, mount: Pose, lens: np.ndarray, table_m: np.ndarray
) -> np.ndarray:
    """[N, 2] in the second image, of the point on the table that the first one shows."""
    first, second = (Flanges(*(x[shots] for x in poses)) for shots in marks.shots.T)
    rays = np.column_stack([marks.rays[:, 0] / np.exp(lens), np.ones(len(marks.rays))])
    from_m = first.carry(mount.position_m)
    ways = np.einsum("nij,nj->ni", first.rotations, rays @ mount.rotation.T)
    points_m = from_m + ways * (table_m - from_m[:, 2:]) / ways[:, 2:]
    return rays_to(second.see(points_m), mount, lens) - marks.rays[:, 1]


def rays_to(points_m: np.ndarray, camera: Pose, lens: ArrayLike = 0.0) -> np.ndarray:
    """[..., 2] as in `Sightings`, if the true focal length is `exp(lens)` times the assumed one."""
    optical_m = (points_m - camera.position_m) @ camera.rotation
    return np.exp(lens) * optical_m[..., :2] / optical_m[..., 2:].clip(_NEAREST_M)
