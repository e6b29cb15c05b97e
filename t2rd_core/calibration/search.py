"""Find each camera from nothing, and then look again through windows that the guess aims."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import compress

import cv2
import numpy as np

from t2rd_core.calibration.bundle import MovingArm, View
from t2rd_core.calibration.detection import GOAL, TOOL, Detector, Sightings, turned, window
from t2rd_core.calibration.fitting import Values
from t2rd_core.calibration.samples import Shot, spread
from t2rd_core.calibration.table_marks import Goal, Matches, match_marks
from t2rd_core.calibration.views import flange_at_start, view_like
from t2rd_core.errors import CheckFailed
from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.robot import TOOL_KEYPOINTS
from t2rd_core.runtime.spec import IMAGE, WRIST_IMAGE

LEAST_SIGHTINGS = 7
_SEARCHED_SHOTS, _GOOD_SHARE = 24, 0.7
_AGREES = 0.03  # two rays, at a depth of 1
_ROLLS_RAD = (0.0, math.pi, math.pi / 2, -math.pi / 2)
_CLOSER = 0.6  # of the field of view, for a tool that looks small
# A window that was centred on the tool would let a detector that sees nothing confirm any guess.
_JITTER, _WRIST_JITTER = 0.35, 0.12  # of half a window
_ZOOMS = (0.8, 1.05)
_SAME_GOAL_M, _SAME_TIP = 0.04, 0.25
_HIGHEST_OVER_GOAL_M = 0.14  # of the tool
_OF_TOOL = range(TOOL_KEYPOINTS)


class FixedCamera:
    """`pose` is in the base frame, and improves with `lens` as fits are adopted."""

    def __init__(self, detector: Detector, arm: MovingArm) -> None:
        self._detector, self._rng = detector, np.random.default_rng(0)
        shots, told = arm.samples.shots[IMAGE], arm.samples.lenses.get(IMAGE)
        if len(shots) < LEAST_SIGHTINGS:
            raise CheckFailed(
                f"the arm takes {len(shots)} different poses in the images, and "
                f"{LEAST_SIGHTINGS} are needed"
            )
        self.lens = told or Lens.assumed(shots[0].rgb, arm.robot.camera.fov_deg)
        self.fits_lens, shots = told is None, spread(shots, _SEARCHED_SHOTS)
        most, found = 0, 0
        for view in self._search_windows():
            seen = detector.sight(IMAGE, self.lens, shots, view, TOOL, _OF_TOOL)
            found = max(found, len(seen.times_s))
            agreeing, pose = _resect(arm, seen)
            if pose and agreeing > most:
                most, self.pose, self.first_sightings = agreeing, pose, seen
            if most >= _GOOD_SHARE * len(shots):
                break
        if found < LEAST_SIGHTINGS:
            wanted = "the hand with a part in its fingers" if arm.held_m else "the hand"
            raise CheckFailed(
                f"the policy finds the tool in only {found} of {len(shots)} images; check that the "
                f"camera shows {wanted}, and that the tool starts a few centimetres above the table"
            )
        if most < LEAST_SIGHTINGS:
            raise CheckFailed(disagreement(arm))

    def view(self, sightings: Sightings) -> View:
        return View(self.pose, sightings, self.fits_lens)

    def adopt(self, step: np.ndarray, lens: np.ndarray) -> None:
        self.pose, self.lens = self.pose.moved(step), self.lens.zoomed(math.exp(lens.item()))

    def sight_tool(self, arm: MovingArm, shots: list[Shot], windows: int, table_m: float) -> View:
        whole = self._overview(arm, table_m)
        half_width_m = float(whole.half_width_m(arm.robot.middle_m + (0, 0, table_m)))

        def windows_of(shot: Shot) -> Iterator[Pinhole]:
            (tip_m,) = arm.flanges(np.array([shot.time_s])).carry(arm.tip_m)
            for _ in range(windows):
                aside_m = whole.pose.rotation[:, :2] @ self._rng.uniform(-1, 1, 2) * half_width_m
                aimed = Pose.level(self.pose.position_m, tip_m + _JITTER * aside_m)
                half_view = half_width_m / math.dist(tip_m, aimed.position_m)
                turn = self.pose.rotation.T @ aimed.rotation
                yield window(turn, half_view * self._rng.uniform(*_ZOOMS))

        return self.view(self._detector.sight(IMAGE, self.lens, shots, windows_of, TOOL, _OF_TOOL))

    def sight_goal(self, arm: MovingArm, table_m: float) -> Pinhole | None:
        """A level camera that is aimed at the goal, if that is in view."""
        robot, whole = self._detector.robot, self._overview(arm, table_m)
        view = window(self.pose.rotation.T @ whole.pose.rotation, whole.half_view)
        keypoints = [robot.keypoint_names.index(name) for name in robot.things[1].keypoint_names]
        shots = spread(arm.samples.shots[IMAGE], _SEARCHED_SHOTS // 2)
        seen = self._detector.sight(IMAGE, self.lens, shots, view, GOAL, keypoints)
        if len(seen.times_s) < len(shots) / 4:
            return None
        ray = np.append(np.median(seen.rays.mean(axis=1), axis=0), 1.0)
        return Pinhole(Pose.level(self.pose.position_m, self.pose.shifted(ray).position_m), 90.0)

    def _overview(self, arm: MovingArm, table_m: float) -> Pinhole:
        view = arm.robot.view_from(self.pose.position_m - (0, 0, table_m))
        return Pinhole(Pose(self.pose.position_m, view.pose.rotation), view.fov_deg)

    def _search_windows(self) -> Iterator[Pinhole]:
        half_view, lens = math.tan(math.radians(self.lens.fov_deg) / 2), self.lens
        yield from (window(turned(roll_rad=roll_rad), half_view) for roll_rad in _ROLLS_RAD)
        yield window(turned(), _CLOSER * half_view)
        wider = max(1.0, lens.width_px / lens.height_px)
        for pan, tilt in ((-1, 1), (1, 1), (-1, -1), (1, -1)):
            aside_rad = np.arctan(half_view * (np.array([wider, 1.0]) - _CLOSER)) * (pan, tilt)
            yield window(turned(*aside_rad), _CLOSER * half_view)


class WristCamera:
    """`pose` is in the flange's frame. It begins as trained, but for its roll."""

    def __init__(
        self, detector: Detector, arm: MovingArm, towards_goal: Pose, table_m: float
    ) -> None:
        """`towards_goal` is the fixed camera's line of sight, on which this one finds the goal."""
        self._detector, self._rng, robot = detector, np.random.default_rng(0), arm.robot
        assert robot.wrist_camera is not None
        at_start = flange_at_start(robot, robot.tool_offset_m).inverse()
        trained = robot.wrist_camera.pinhole
        self._trained = Pinhole(at_start.carrying(trained.pose), trained.fov_deg)
        shots, told = arm.samples.shots[WRIST_IMAGE], arm.samples.lenses.get(WRIST_IMAGE)
        self.lens = told or Lens.assumed(shots[0].rgb, trained.fov_deg)
        self.fits_lens, self.agreeing = told is None, -1.0
        self._keypoints = [len(robot.things[0].points_m), 0]  # the goal's centre, and the tip
        # The goal may be anywhere on that line, from far below the assumed table up to the tool.
        heights_m = table_m + np.linspace(-0.4, 0.4, 161)
        ahead = towards_goal.rotation[:, 2]
        lengths_m = (heights_m - towards_goal.position_m[2]) / min(ahead[2], -0.05)
        places_m = towards_goal.position_m + np.outer(lengths_m, ahead)
        shots = spread(shots, 2 * _SEARCHED_SHOTS)
        for roll_rad in _ROLLS_RAD:
            view = window(turned(roll_rad=roll_rad), trained.half_view)
            seen = detector.sight(WRIST_IMAGE, self.lens, shots, view, GOAL, self._keypoints)
            pose = self._trained.pose.carrying(view.pose.inverse())
            votes = _votes(arm, Pinhole(pose, 90.0), seen, places_m)
            if votes.max() > self.agreeing:
                self.agreeing, self.goal_m = float(votes.max()), places_m[votes.argmax()]
                self.pose, self.first_sightings = pose, seen
                self._upright = view
            if self.agreeing >= LEAST_SIGHTINGS / 2:
                break

    def sees_tool(self, arm: MovingArm) -> bool:
        shots = spread(arm.samples.shots[WRIST_IMAGE], _SEARCHED_SHOTS // 2)
        seen = self._detector.sight(WRIST_IMAGE, self.lens, shots, self._upright, TOOL, [0])
        return len(seen.times_s) >= len(shots) / 4

    def view(self, sightings: Sightings) -> View:
        return View(self.pose, sightings, self.fits_lens)

    def adopt(self, step: np.ndarray, lens: np.ndarray, goal_m: np.ndarray) -> None:
        self.pose, self.lens = self.pose.moved(step), self.lens.zoomed(math.exp(lens.item()))
        self.goal_m = self.goal_m + goal_m

    def near_shots(self, arm: MovingArm) -> list[Shot]:
        """From further away than it was trained, a detector misplaces the goal's top."""
        shots = arm.samples.shots[WRIST_IMAGE]
        tips_m = arm.flanges(np.array([shot.time_s for shot in shots])).carry(arm.tip_m)
        is_near = tips_m[:, 2] - self.goal_m[2] < _HIGHEST_OVER_GOAL_M
        return list(compress(shots, is_near))

    def sight_goal(self, arm: MovingArm, windows: int) -> View:
        like = view_like(self._trained, self.pose.position_m, arm.tip_m)
        turn, shots = self.pose.rotation.T @ like.pose.rotation, self.near_shots(arm)
        goals_m = arm.flanges(np.array([shot.time_s for shot in shots])).see(self.goal_m)
        is_in_view = np.abs(like.project(goals_m)).max(axis=1) < 0.8
        shots = list(compress(shots, is_in_view))

        def windows_of(_: Shot) -> Iterator[Pinhole]:
            for aside_rad in (
                _WRIST_JITTER * like.half_view * self._rng.uniform(-1, 1, (windows, 2))
            ):
                yield window(turn @ turned(*aside_rad), like.half_view)

        return self.view(
            self._detector.sight(WRIST_IMAGE, self.lens, shots, windows_of, GOAL, self._keypoints)
        )

    def sight_table(self, arm: MovingArm, view: View, values: Values) -> Matches | None:
        """In the images of `view`, which a fit has corrected by `values`."""
        times_s, goal = view.sightings.times_s, arm.robot.things[1]
        images = {shot.time_s: shot.rgb for shot in arm.samples.shots[WRIST_IMAGE]}
        flanges = arm.flanges(times_s - values["wrist_delay_s"], values["offsets_rad"])
        mount, zoom = self.pose.moved(values["mount"]), math.exp(values["wrist_lens"].item())
        foot_m = self.goal_m + values["goal_m"] - (0, 0, goal.height_m)
        matches = match_marks(
            [images[time_s] for time_s in times_s],
            self.lens.zoomed(zoom),
            [Pose(*flange).carrying(mount) for flange in zip(*flanges, strict=True)],
            Goal(foot_m, goal.height_m, math.hypot(*goal.half_size_m)),
        )
        return matches and matches._replace(rays=zoom * matches.rays)


def disagreement(arm: MovingArm) -> str:
    swapped = ", that the two cameras are not swapped" * (arm.robot.wrist_camera is not None)
    return (
        "no camera pose puts the tool where the joints have it; check that the camera stood "
        f"still{swapped}, that its image is not mirrored, and that the URDF is this arm's"
    )


def _resect(arm: MovingArm, seen: Sightings) -> tuple[int, Pose | None]:
    """The pose that the most tips agree with, and their number."""
    if len(seen.times_s) < LEAST_SIGHTINGS:
        return 0, None
    flanges = arm.flanges(seen.times_s)
    # The hand keeps the points from lying in one plane, whatever the motion.
    points_m = np.vstack([flanges.carry(arm.tip_m), flanges.carry(arm.hand_m.mean(axis=0))])
    rays = np.vstack([seen.rays[:, 0], seen.rays[:, 1:].mean(axis=1)])
    if rays[: len(seen.rays)].std(axis=0).max() < _AGREES:  # any camera far away would fit
        return 0, None
    try:
        is_found, turn, shift, inliers = cv2.solvePnPRansac(
            points_m,
            rays,
            np.eye(3),
            np.zeros(5),
            reprojectionError=_AGREES,
            flags=cv2.SOLVEPNP_SQPNP,
        )
    except cv2.error:  # the few points that agree lie on one spot
        return 0, None
    if not is_found:
        return 0, None
    pose = Pose(shift.ravel(), cv2.Rodrigues(turn)[0]).inverse()
    is_above = pose.position_m[2] > points_m[:, 2].min()  # a mirrored image is one from below
    return int((inliers < len(seen.rays)).sum()) * is_above, pose


def _votes(arm: MovingArm, mount: Pinhole, seen: Sightings, places_m: np.ndarray) -> np.ndarray:
    """For each place of the goal, about how many of the wrist camera's rays pass through it."""
    votes, flanges = np.zeros(len(places_m)), arm.flanges(seen.times_s)
    for position_m, rotation, (goal, tip) in zip(*flanges, seen.rays, strict=True):
        if math.dist(tip, mount.project(arm.tip_m)) < _SAME_TIP:
            misses_m = mount.misses_m(goal, (places_m - position_m) @ rotation)
            votes += np.exp(-np.square(misses_m / _SAME_GOAL_M).sum(axis=1))
    return votes
