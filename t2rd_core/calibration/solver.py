"""The steps from samples to a calibration, and the checks that a calibration has to pass."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import product

import numpy as np

from t2rd_core.arms.settings import MAX_TOOL_ERROR_M, ArmSettings
from t2rd_core.calibration.bundle import Bundle, MovingArm
from t2rd_core.calibration.detection import Detector
from t2rd_core.calibration.disc import depth_of_disc
from t2rd_core.calibration.fitting import Fit, Values
from t2rd_core.calibration.result import (
    TABLE,
    TABLE_POINT,
    TOOL_LENGTH,
    Calibration,
    CameraDetails,
    Details,
)
from t2rd_core.calibration.samples import Samples, spread
from t2rd_core.calibration.search import LEAST_SIGHTINGS, FixedCamera, WristCamera, disagreement
from t2rd_core.cameras.perception import robot_of
from t2rd_core.errors import CheckFailed
from t2rd_core.geometry.kinematics import Kinematics
from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.spec import IMAGE, WRIST_IMAGE
from t2rd_core.settings.scene import CAMERA_PREFIXES

_WINDOWS, _MOST_WINDOWS_OF_A_SHOT, _SURVEYED_SHOTS = 240, 12, 32
_MOST_MISFIT_M, _MOST_WRIST_MISFIT_M, _MOST_DRIFT_M, _MOST_TABLE_POINT_M = 0.015, 0.005, 0.015, 0.02
_SHOTS_OF_A_STRETCH = 10
# What a detector gets wrong in every image alike, which no fit can show.
_TIP_BIAS_M, _GOAL_BIAS_M = 0.0015, 0.0007
_LENGTH_BIAS_M = 0.006  # the hand often hides its fingertips, which are then placed too high
# A stated value stands unless it is this many standard errors from the measured one.
_CONTRADICTED, _MOST_ERROR_M = 2.2, 0.012
# A disc of another size looks like a table at another height, so this much is no contradiction.
_MOST_BY_DISC_M, _DISC_FACE_M = 0.025, 0.001
# If marks lie further from the goal's foot, either may be wrong: they may be under glass, or the
# goal may be misjudged on a table of its own colour.
_MOST_BESIDE_FOOT_M = 0.007
_MOST_KEPT_M = 0.002  # the wide error of such a clash is no evidence for the stated height
# Offsets also soak up the detector's errors, so they must cut the misfit to this share.
_WORTH_OFFSETS, _WORTH_OFFSETS_IF_HOBBY = 0.55, 0.85
_LEAST_MISFIT_M = 1e-4


class Solver:
    """Call `survey`, and then `finish` with the same samples or more. Both raise `CheckFailed`.

    `kinematics` has no joint offsets, and is used by no other thread.
    """

    def __init__(
        self, policy: Policy, arm: ArmSettings, knows_table: bool, kinematics: Kinematics
    ) -> None:
        self._policy, self._robot, self._settings = policy, robot_of(policy), arm
        self._kinematics, self._knows_table = kinematics, knows_table
        self._table_m = arm.table_height_m  # the best guess so far

    @property
    def camera(self) -> Pinhole:
        """The fixed camera in the base frame, as it is known after `survey`."""
        return Pinhole(self._fixed.pose, self._fixed.lens.fov_deg)

    def survey(self, samples: Samples) -> np.ndarray | None:
        """Finds the fixed camera. Gives the goal's foot, if a wrist camera should look at it."""
        policy, robot = self._policy, self._robot
        if not policy.spec.keypoints:
            policy = Policy(robot.task if robot.task in ("reach", "peg") else "reach", "cpu")
        self._detector = Detector(policy)
        arm = self._moving_arm(samples)
        self._fixed = fixed = FixedCamera(self._detector, arm)
        self._adopt(Bundle(arm, fixed.view(fixed.first_sightings)).fit())
        shots = spread(samples.shots[IMAGE], _SURVEYED_SHOTS)
        self._adopt(
            self._checked(Bundle(arm, fixed.sight_tool(arm, shots, 1, self._table_m))).fit()
        )
        self._towards_goal = goal = fixed.sight_goal(arm, self._table_m)
        if not (goal and self._has_wrist(samples)):
            return None
        wrist, top_m = (
            WristCamera(self._detector, arm, goal.pose, self._table_m),
            robot.things[1].height_m,
        )
        if wrist.agreeing >= LEAST_SIGHTINGS / 2 and not self._knows_table:
            self._table_m = wrist.goal_m[2] - top_m
        return np.append(goal.on_plane_m(np.zeros(2), self._table_m + top_m), self._table_m)

    def finish(self, samples: Samples) -> Calibration:
        arm, shots = self._moving_arm(samples), samples.shots[IMAGE]
        windows = min(math.ceil(_WINDOWS / len(shots)), _MOST_WINDOWS_OF_A_SHOT)
        bundle = Bundle(arm, self._fixed.sight_tool(arm, shots, windows, self._table_m))
        bundle, wrist = self._with_wrist(self._checked(bundle), windows)
        fit, errors = self._best_fit(bundle)
        self._check(bundle, fit)
        errors |= self._camera_errors(fit, wrist)
        if errors[TABLE_POINT] > _MOST_TABLE_POINT_M:
            raise CheckFailed(
                f"the camera places points on the table only to {1000 * errors[TABLE_POINT]:.0f} "
                "mm; let it see the hand in more of the workspace"
            )
        self._adopt(fit, wrist)
        notes = []
        if self._robot.wrist_camera and wrist is None:
            notes.append(f"the wrist camera's mount is not measured: {self._why_no_wrist(samples)}")
        table_m = self._settings.table_height_m if self._knows_table else None
        try:
            table_m, errors[TABLE] = self._table(bundle, fit)
        except CheckFailed as why:
            notes.append(f"the table's height is not measured: {why}")
        if TOOL_LENGTH not in errors:
            notes.append("the tool's length is not measured: the images do not tell it well enough")
        return self._result(arm, fit, wrist, table_m, errors, notes)

    def _moving_arm(self, samples: Samples) -> MovingArm:
        """Another task's detector finds the fingertips, and not what they hold."""
        robot, tip_m = self._robot, np.array(self._settings.tool_offset_m)
        if self._detector.robot.task != robot.task and robot.fingertips_m:
            tip_m += np.subtract(robot.fingertips_m, robot.tool_offset_m)
        # A tool that is stated much longer may have an adapter, which moves the hand too.
        is_as_trained = (
            math.dist(self._settings.tool_offset_m, robot.tool_offset_m) < MAX_TOOL_ERROR_M
        )
        knows_hand = bool(robot.hand_ends_m and self._settings.is_trained_arm(robot))
        held_m = self._detector.robot.held_length_m
        return MovingArm(
            robot, self._kinematics, samples, tip_m, held_m, knows_hand and is_as_trained
        )

    def _has_wrist(self, samples: Samples) -> bool:
        return self._detector.has_wrist and bool(samples.shots[WRIST_IMAGE])

    def _why_no_wrist(self, samples: Samples) -> str:
        if not self._detector.has_wrist:
            return "this policy gives no keypoints for it"
        if not self._has_wrist(samples):
            return "it gave no images"
        if self._towards_goal:
            return "it stayed too far above the goal; start with the tool 10 cm above the table"
        return "the goal is not in view"

    def _adopt(self, fit: Fit, wrist: WristCamera | None = None) -> None:
        self._fixed.adopt(fit.values["camera"], fit.values["lens"])
        if wrist:
            wrist.adopt(fit.values["mount"], fit.values["wrist_lens"], fit.values["goal_m"])

    def _checked(self, bundle: Bundle) -> Bundle:
        if len(bundle.fixed.sightings.times_s) < LEAST_SIGHTINGS:
            raise CheckFailed(disagreement(bundle.arm))
        return bundle

    def _with_wrist(self, bundle: Bundle, windows: int) -> tuple[Bundle, WristCamera | None]:
        arm, fixed = bundle.arm, bundle.fixed
        if not (self._towards_goal and self._has_wrist(arm.samples)):
            return bundle, None
        wrist = WristCamera(self._detector, arm, self._towards_goal.pose, self._table_m)
        if wrist.agreeing >= LEAST_SIGHTINGS / 2:
            # The fixed camera would take the bare fingertips for the end of a shorter part.
            if arm.held_m and not wrist.sees_tool(arm):
                raise CheckFailed("the wrist camera sees no part in the fingers; grip it first")
            values = (
                Bundle(arm, fixed, wrist.view(wrist.first_sightings), wrist.goal_m).fit().values
            )
            wrist.adopt(values["mount"], values["wrist_lens"], values["goal_m"])
            if len(wrist.near_shots(arm)) < LEAST_SIGHTINGS:
                return bundle, None
            view = wrist.sight_goal(arm, windows)
            if len(view.sightings.times_s) >= LEAST_SIGHTINGS:
                bundle = Bundle(arm, fixed, view, wrist.goal_m)
                values = bundle.fit(tool_length=True, joint_offsets=arm.is_hobby_arm).values
                return replace(bundle, marks=wrist.sight_table(arm, view, values)), wrist
        raise CheckFailed(
            "the wrist camera does not show the tool and the goal from above; uncover it, and "
            "mount it as docs/guides/insert-and-pick.md says"
        )

    def _best_fit(self, bundle: Bundle) -> tuple[Fit, dict[str, float]]:
        """The tool and the joints stay as they were stated, unless the images clearly disagree."""
        fit, with_offsets = bundle.fit(tool_length=True), False
        # Any other controller turns a pose into joints by itself, and knows no offsets.
        if self._settings.output == "trajectory":
            other = bundle.fit(tool_length=True, joint_offsets=True)
            # A detector's errors would drown what the marks tell.
            kinds = {"marks"} if bundle.marks else fit.misses_m.keys() - {"wrist_tip"}
            misfits_m = [[one.misfit_m(kind) for kind in kinds] for one in (other, fit)]
            shares = np.divide(*np.maximum(misfits_m, _LEAST_MISFIT_M))
            worth = _WORTH_OFFSETS_IF_HOBBY if bundle.arm.is_hobby_arm else _WORTH_OFFSETS
            if np.mean(shares) < worth:
                fit, with_offsets = other, True
        error_m = math.hypot(fit.error("longer_m"), _LENGTH_BIAS_M)
        is_contradicted = abs(fit.values["longer_m"].item()) > _CONTRADICTED * error_m
        errors = {TOOL_LENGTH: error_m} if is_contradicted or error_m < _MOST_ERROR_M else {}
        if not is_contradicted:
            fit = bundle.fit(joint_offsets=with_offsets)
        if with_offsets:
            errors["joint_offsets_rad"] = fit.error("offsets_rad")
        return fit, errors

    def _check(self, bundle: Bundle, fit: Fit) -> None:
        if not fit.misfit_m("tip") < _MOST_MISFIT_M:
            raise CheckFailed(disagreement(bundle.arm))
        misses_m = fit.misses_m["tip"]
        if (stretches := len(misses_m) // _SHOTS_OF_A_STRETCH) > 3:
            usual_m = [np.median(part, axis=0) for part in np.array_split(misses_m, stretches)]
            # The pose has to hold from the end on. Earlier, a detector may be wrong for a while.
            lengths_m = np.linalg.norm(usual_m, axis=1)
            if max(lengths_m[-1], np.median(lengths_m[stretches // 2 :])) > _MOST_DRIFT_M:
                raise CheckFailed("the camera moved while the arm did; fasten it, and try again")
        if bundle.wrist and not fit.misfit_m("goal") < _MOST_WRIST_MISFIT_M:
            raise CheckFailed(
                "the wrist camera sees the goal in places that do not agree; check that the goal "
                "stood still, and that the camera is fastened"
            )

    def _camera_errors(self, fit: Fit, wrist: WristCamera | None) -> dict[str, float]:
        robot, pose = self._robot, self._fixed.pose
        sides_m = np.transpose([robot.workspace_min_m, robot.workspace_max_m])[:2]
        corners_m = np.array([(*xy_m, self._table_m) for xy_m in product(*sides_m)])
        points_m = (corners_m + corners_m.mean(axis=0)) / 2
        seen = Pinhole(pose.moved(fit.values["camera"]), 90.0).project(points_m)

        def placed_m(values: Values) -> np.ndarray:
            camera = Pinhole(pose.moved(values["camera"]), 90.0)
            places = seen * np.exp(fit.values["lens"] - values["lens"])
            return camera.on_plane_m(places, self._table_m) / math.sqrt(len(points_m))

        errors = {TABLE_POINT: math.hypot(fit.error(placed_m), _TIP_BIAS_M)}
        errors["misfit_m"] = fit.misfit_m("tip")
        for name, key in ((IMAGE, "camera"), (WRIST_IMAGE, "mount"))[: 1 + bool(wrist)]:
            turn_rad = fit.error(key, slice(3, 6))
            errors[f"{CAMERA_PREFIXES[name]}_position_m"] = fit.error(key, slice(3))
            errors[f"{CAMERA_PREFIXES[name]}_turn_deg"] = math.degrees(turn_rad)
        return errors

    def _table(self, bundle: Bundle, fit: Fit) -> tuple[float, float]:
        """Its height, and the standard error of that."""
        stated_m, arm, wrist = self._settings.table_height_m, bundle.arm, bundle.wrist
        if wrist:
            table_m, error_m = self._table_from_wrist(bundle, fit)
        else:
            table_m, error_m = self._table_by_disc(arm, fit)
            if self._knows_table and abs(table_m - stated_m) > _MOST_BY_DISC_M + error_m:
                raise CheckFailed(
                    f"the disc's size puts it at {table_m:.3f} m, far from table_height_m"
                )
        times_s = np.array([shot.time_s for shot in arm.samples.shots[IMAGE]])
        lowest_m = arm.flanges(times_s).carry(arm.tip_m)[:, 2].min()
        if error_m > _MOST_ERROR_M or table_m > lowest_m + _CONTRADICTED * error_m:
            raise CheckFailed("the goal is not seen well enough, or has another size")
        # A disc tells the height less well than a ruler. If they clash, either may be wrong.
        is_rough = self._knows_table and not wrist
        kept_within_m = min(error_m, _MOST_KEPT_M) if wrist else error_m
        if abs(table_m - stated_m) < kept_within_m * (_CONTRADICTED if is_rough else 1):
            return stated_m, error_m
        if is_rough:
            table_m, error_m = _between(table_m, stated_m)
        return round(float(table_m), 4), error_m

    def _table_from_wrist(self, bundle: Bundle, fit: Fit) -> tuple[float, float]:
        assert bundle.goal_m is not None
        foot_m = (bundle.goal_m + fit.values["goal_m"])[2] - self._robot.things[1].height_m
        error_m = math.hypot(fit.error("goal_m", slice(2, 3)), _GOAL_BIAS_M)
        if bundle.marks and fit.error("table_m") < error_m:
            table_m = bundle.marks.table_m + fit.values["table_m"].item()
            if abs(table_m - foot_m) < _MOST_BESIDE_FOOT_M:
                return table_m, fit.error("table_m")
            return _between(table_m, foot_m)
        return foot_m, error_m

    def _table_by_disc(self, arm: MovingArm, fit: Fit) -> tuple[float, float]:
        goal, fixed = self._robot.things[1], self._fixed
        if self._robot.task != "reach":
            raise CheckFailed("that takes a wrist camera, or the disc of reach")
        if (view := fixed.sight_goal(arm, self._table_m)) is None:
            raise CheckFailed("the disc is not in view")
        shots, height_m = spread(arm.samples.shots[IMAGE], 25), fixed.pose.position_m[2]
        guess_m = max(height_m - self._table_m, 0.1)
        depth = depth_of_disc(shots, fixed.lens, view, fixed.pose, goal.half_size_m[0], guess_m)
        if depth is None:
            raise CheckFailed("the disc's outline is hidden, or is not round")
        ray, found = view.pose.rotation[:, 2] @ fixed.pose.rotation, fit.values

        def table_m(values: Values) -> float:
            """A longer lens makes the same disc lie further away."""
            step = values["camera"] - found["camera"]
            scale = np.append(np.ones(2), np.exp(values["lens"] - found["lens"]))
            way_m = depth.below_m / -view.pose.rotation[2, 2] * ray * scale
            return float(fixed.pose.moved(step).shifted(way_m).position_m[2])

        return table_m(found) - _DISC_FACE_M, math.hypot(fit.error(table_m), depth.error_m)

    def _result(
        self,
        arm: MovingArm,
        fit: Fit,
        wrist: WristCamera | None,
        table_m: float | None,
        errors: dict[str, float],
        notes: list[str],
    ) -> Calibration:
        values, cameras = fit.values, {IMAGE: self._fixed} | ({WRIST_IMAGE: wrist} if wrist else {})
        poses: dict[str, Pose] = {name: camera.pose for name, camera in cameras.items()}
        described = {}
        for (name, camera), key in zip(cameras.items(), ("delay_s", "wrist_delay_s"), strict=False):
            delay_s = values[key].item() + np.median([x.age_s for x in arm.samples.shots[name]])
            described[name] = CameraDetails(
                delay_s=round(min(max(delay_s, 0.0), 2.0), 3),
                lens=camera.lens,
                lens_is_fitted=camera.fits_lens,
            )
        tool_m = self._settings.tool_offset_m - arm.upright[:, 2] * values["longer_m"]
        offsets = zip(
            self._settings.joint_names, values["offsets_rad"].round(5).tolist(), strict=True
        )
        details = Details(
            tool_offset_m=tuple((tool_m.round(5) + 0.0).tolist()),
            held_length_m=round(self._robot.held_length_m, 5),
            joint_offsets_rad={name: offset_rad for name, offset_rad in offsets if offset_rad},
            cameras=described,
            errors={name: round(error, 5) for name, error in errors.items()},
            notes=tuple(notes),
        )
        fovs_deg = {name: camera.lens.fov_deg for name, camera in cameras.items()}
        scene = self._policy.info.env_settings.get("scene", {})
        return Calibration(poses, fovs_deg, table_m, details, scene)


def _between(one_m: float, other_m: float) -> tuple[float, float]:
    """For two heights that clash: their mean, and an error that reaches both."""
    return (one_m + other_m) / 2, abs(one_m - other_m) / 2
