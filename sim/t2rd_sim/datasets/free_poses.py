"""Labelled images of poses that no policy visits, from which the keypoint encoder learns.

In a policy's episodes the tool is beside the goal most of the time, so an encoder that saw only
those would put it there whenever it failed to find it. These images need no physics.
"""

from __future__ import annotations

from dataclasses import replace
from math import radians
from typing import NamedTuple

import cv2
import numpy as np

from t2rd_core.runtime.images import prepare_image
from t2rd_core.runtime.robot import TOOL_KEYPOINTS
from t2rd_core.runtime.spec import IMAGE, WRIST_IMAGE
from t2rd_core.settings.randomisation import Variation
from t2rd_sim.cell.cell import Cell
from t2rd_sim.datasets.viewpoints import calibrated_view, seen_from
from t2rd_sim.gl import mujoco
from t2rd_sim.randomisation import props
from t2rd_sim.randomisation.appearance import Appearance, CameraError
from t2rd_sim.randomisation.looks import Look
from t2rd_sim.randomisation.randomiser import Randomiser
from t2rd_sim.rendering.camera import Camera
from t2rd_sim.rendering.sensor import expose
from t2rd_sim.rendering.visibility import goal_shape, in_view, things_of, wrist_labels

SUPERSAMPLING = 2  # smooths edges as the area-resize of a real camera's image does


_NEAR_GOAL_SHARE, _UPRIGHT_SHARE = 0.25, 0.3
_CLOSE_UP_SHARE, _COVERED_LENS_SHARE = 0.7, 0.02  # a wrist camera sees only what is near
_NO_GOAL_SHARE, _COVERED_SHARE, _NO_ARM_SHARE, _NO_PEG_SHARE = 0.1, 0.05, 0.06, 0.05
_MARGIN_M, _HIGHEST_M = 0.03, 0.3
_TURN_RAD, _TILT_RAD, _ELBOW_RAD = radians(45), radians(12), 0.5


class Labelled(NamedTuple):
    image: np.ndarray  # uint8 RGB
    keypoints: np.ndarray  # [K, 2], with the image's edges at -1 and 1
    in_view: np.ndarray  # [K], as `Detector.loss` takes it


def photograph(
    camera: Camera,
    appearance: Appearance,
    size_px: int,
    rng: np.random.Generator,
    name: str = IMAGE,
) -> np.ndarray:
    camera.show(appearance)
    side_px = size_px * SUPERSAMPLING
    drawn = camera.render(side_px, side_px, name)
    return expose(prepare_image(drawn, size_px), appearance.sensor, rng)


class PoseSampler:
    """Moves `cell` about, so give it one of its own."""

    def __init__(
        self,
        cell: Cell,
        variation: Variation,
        look: str | Look,
        size_px: int,
        any_camera_share: float = 0.0,
    ) -> None:
        self.cell, self.camera = cell, Camera(cell)
        self._goal = goal_shape(cell)
        self._randomiser = Randomiser(variation, cell.scene, goal=self._goal)
        self._look = Look(look, goal_rgb=cell.robot.goal_rgb) if isinstance(look, str) else look
        self._size_px = size_px
        self._any_camera_share = any_camera_share * (not cell.robot.camera.on_wrist)
        self._last: Appearance | None = None
        self._is_lifelike = False
        self._holds_peg = bool((cell.model.geom_matid == cell.model.material("peg").id).any())

    def sample(self, rng: np.random.Generator) -> Labelled:
        self.cell.set_errors(self._randomiser.bench(rng, len(self.cell.robot.joint_names)))
        self.pose(rng)
        appearance = self._look.after(self._last, rng) if self._last else self._look.sample(rng)
        camera = self._randomiser.camera(CameraError(), rng)
        self._last = appearance = self._randomiser.style(replace(appearance, camera=camera), rng)

        tool_draw, goal_draw = rng.random(2)
        if tool_draw < _NO_ARM_SHARE:
            appearance = replace(appearance, hidden=("arm",))
        elif tool_draw < _NO_ARM_SHARE + _NO_PEG_SHARE and self.may_hide_peg():
            appearance = replace(appearance, hidden=("peg",))
        has_goal = goal_draw >= _NO_GOAL_SHARE + _COVERED_SHARE
        if not has_goal:
            self.cell.hide_goal()
        if goal_draw < _COVERED_SHARE:
            cover = props.on_goal(1.0, self._goal.width_m, self._goal.top_m, rng)
            appearance = replace(appearance, on_goal=(cover,))

        camera, appearance = appearance.camera, self.dress(appearance, rng)
        self._is_lifelike &= appearance.camera == camera  # the policy is not told of another
        self.cell.task.scatter(self.cell, rng, on_table="peg" not in appearance.hidden)
        image = photograph(self.camera, appearance, self._size_px, rng)
        shown, self._sampled, self._has_goal = in_view(self.cell, self.camera), appearance, has_goal
        is_drawn = np.take(self._things_drawn(), things_of(self.cell, IMAGE))
        # Or a detector would doubt every hand that hides what it holds.
        is_drawn[1:TOOL_KEYPOINTS] = "arm" not in appearance.hidden
        shown *= is_drawn
        keypoints = self.camera.pinhole().project(self.cell.landmarks_m())
        return Labelled(image, keypoints.astype(np.float32), shown)

    def may_hide_peg(self) -> bool:
        """Or the object, unless the labels count it among a container's contents."""
        return self._holds_peg and self.cell.task.visibilities(self.cell).get("object") != 0

    def dress(self, appearance: Appearance, rng: np.random.Generator) -> Appearance:
        """The last changes, once all is in place."""
        if self._any_camera_share and rng.random() < self._any_camera_share:
            return seen_from(calibrated_view(self.cell.robot, rng), appearance, self.cell, rng)
        return appearance

    def from_wrist(self, rng: np.random.Generator) -> Labelled:
        """The last `sample` again, from the second camera. Now and then its lens is covered."""
        image = photograph(self.camera, self._sampled, self._size_px, rng, WRIST_IMAGE)
        keypoints, shown = wrist_labels(self.cell, self.camera)
        shown *= np.take(self._things_drawn(), things_of(self.cell, WRIST_IMAGE))
        if rng.random() < _COVERED_LENS_SHARE:
            smear = cv2.resize(self._sampled.wall, (2, 2), interpolation=cv2.INTER_AREA)
            smear = cv2.resize(smear, image.shape[:2]) * rng.random()
            image, shown = expose(smear.astype(np.uint8), self._sampled.sensor, rng), 0 * shown
            self._is_lifelike = False
        return Labelled(image, keypoints, shown)

    def lesson(self) -> dict[str, np.ndarray]:
        """The last `sample`'s readings, and the script's action; NaN if no episode is like it."""
        action = np.array(self.cell.task.expert(self.cell), np.float32)
        if not (self._is_lifelike and all(self._things_drawn())):
            action[:] = np.nan
        return self.cell.readings() | {"expert_action": action}

    def _things_drawn(self) -> list[bool]:
        things, hidden = self.cell.robot.things, self._sampled.hidden
        drawn = ["arm" not in hidden, self._has_goal, *[True] * (len(things) - 2)]
        held = next((index for index, thing in enumerate(things) if thing.is_carried), 0)
        drawn[held] &= "peg" not in hidden
        return drawn

    def close(self) -> None:
        self.camera.close()

    def pose(self, rng: np.random.Generator) -> None:
        """Put the arm and the goal somewhere new."""
        cell, robot = self.cell, self.cell.robot
        low_m = np.subtract(robot.workspace_min_m, (_MARGIN_M, _MARGIN_M, 0))
        high_m = np.add(robot.workspace_max_m, _MARGIN_M)
        tool_m, goal_m = rng.uniform(low_m, high_m, (2, 3))
        is_close = cell.task.wrist_camera_is_close
        if is_close or len(cell.data.qpos) > len(robot.joint_names):
            cell.start_episode(rng)  # scatters the task's free objects
        self._is_lifelike = rng.random() < (_CLOSE_UP_SHARE if is_close else _NEAR_GOAL_SHARE)
        if self._is_lifelike:
            if not is_close:
                cell.reset(tool_m, rng.uniform(*cell.scene.goal_xy_m))
            cell.move_near_goal(rng)
            return
        is_upright = rng.random() < _UPRIGHT_SHARE
        if not is_upright:
            tool_m[2] = rng.uniform(low_m[2], _HIGHEST_M * (high_m - low_m)[:2].max() / 0.58)
        goal_yaw_rad = cell.goal_yaw_rad
        cell.reset(tool_m, goal_m[:2])
        if goal_yaw_rad:
            cell.place_goal(goal_m[:2], goal_yaw_rad)
            cell.pose_joints(cell.joint_positions_rad)  # updates the frames
        if not is_upright:
            self.tilt(rng)

    def tilt(self, rng: np.random.Generator) -> None:
        """And turn the hand, and swing the elbow."""
        cell = self.cell
        joints_rad = cell.joint_positions_rad + self._elbow_swing_rad(rng)
        joints_rad[-3:-1] += rng.normal(0, _TILT_RAD / 1.5, 2)
        joints_rad[-1] += rng.normal(0, _TURN_RAD)
        cell.pose_joints((joints_rad + np.pi) % (2 * np.pi) - np.pi)

    def _elbow_swing_rad(self, rng: np.random.Generator) -> np.ndarray:
        """A motion that leaves the hand where it is; none on an arm with no joint to spare."""
        model, count = self.cell.model, len(self.cell.robot.joint_names)
        jacobian = np.zeros((6, model.nv))
        mujoco.mj_jacSite(model, self.cell.data, jacobian[:3], jacobian[3:], model.site("tool").id)
        spare = np.linalg.svd(jacobian[:, jacobian.any(0)][:, :count])[2][6:]
        return rng.normal(0, _ELBOW_RAD, len(spare)) @ spare if len(spare) else np.zeros(count)
