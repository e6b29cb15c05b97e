"""The images that the shipped encoder is pretrained on: many arms, cameras and goals."""

from __future__ import annotations

from contextlib import closing
from math import cos, pi, radians, sin, tan
from typing import Any, NamedTuple

import cv2
import numpy as np

from t2rd_core.runtime.robot import TOOL_KEYPOINTS
from t2rd_core.runtime.spec import IMAGE
from t2rd_core.settings.randomisation import Variation
from t2rd_sim.assets import example_robots
from t2rd_sim.cell.cell import Cell
from t2rd_sim.datasets.free_poses import Labelled, PoseSampler
from t2rd_sim.randomisation.appearance import CameraError, triple
from t2rd_sim.rendering.visibility import UNSURE

# One detector learns the keypoints of both tasks, and a run takes those that it needs.
KEYPOINTS = ("fingertips", "peg_tip", "hand_1", "hand_2", "disc", *(f"box_{n}" for n in "1234"))
MIRRORED = (0, 1, 3, 2, 4, 8, 7, 6, 5)
_FINGERTIPS, _PEG_TIP, _HAND, _DISC, _BOX = 0, 1, slice(2, 4), 4, slice(5, 9)

# Wider than a run's own bounds, since the cell is not known yet.
_BOUNDS = {
    "camera_shift_m": 0.025,
    "camera_tilt_deg": 5,
    "exposure_stops": 0.6,
    "white_balance": 0.18,
    "blur_px": 0.8,
    "noise_levels": 5,
    "light_tilt_deg": 70,
    "shadow_share": 0.5,
    "arm_shade": 0.45,
    "goal_shade": 0.25,
    "clutter": 5,
    "tone_curve": 0.5,
    "soft_shadow": 0.5,
    "highlights": 0.6,
    "arm_finish": 0.25,
    "attachments": 6,
    "dull_share": 0.4,
    "look_alikes": 4,
    "goal_cover": 0.55,
}
_VARIATION = Variation.model_validate(_BOUNDS)
_PANDA_SHARE, _OWN_COLOURS_SHARE, _WRIST_SHARE, _USUAL_STAND_SHARE = 0.78, 0.15, 0.05, 0.25
_OPEN_FINGERS_SHARE, _FINGER_TRAVEL_M = 0.15, 0.04


class OtherArm(NamedTuple):
    file: str  # in example-robot-data
    tool_frame: str
    workspace_min_xy_m: tuple[float, float]
    workspace_max_xy_m: tuple[float, float]
    lifts_peg: bool = True


OTHER_ARMS = (
    OtherArm("ur_description/urdf/ur5_gripper.urdf", "tool0", (0.29, -0.26), (0.71, 0.26)),
    OtherArm("ur_description/urdf/ur10_robot.urdf", "tool0", (0.29, -0.26), (0.71, 0.26)),
    OtherArm("ur_description/urdf/ur3_gripper.urdf", "tool0", (0.2, -0.17), (0.42, 0.17)),
    OtherArm("xarm_description/urdf/xarm7.urdf", "link_eef", (0.26, -0.23), (0.6, 0.23)),
    OtherArm("z1_description/urdf/z1.urdf", "link06", (0.2, -0.18), (0.43, 0.18), False),
    OtherArm(
        "kinova_description/robots/kinova.urdf", "j2s6s200_end_effector", (0.26, -0.23), (0.6, 0.23)
    ),
    OtherArm(
        "so_arm_description/urdf/so101.urdf", "gripper_frame_link", (0.12, -0.1), (0.25, 0.1), False
    ),
)


def draw_images(seed: int, count: int, size_px: int, faces: int) -> Labelled:
    """`count` images of one random cell, stacked, with a label for each of `KEYPOINTS`."""
    cv2.setNumThreads(0)
    rng = np.random.default_rng(seed)
    cell = _random_cell(rng, faces)
    with closing(PoseSampler(cell, _VARIATION, "random", size_px)) as sampler:
        samples = [_sample(sampler, rng) for _ in range(count)]
    return Labelled(*map(np.stack, zip(*samples, strict=True)))


def _random_cell(rng: np.random.Generator, faces: int) -> Cell:
    task = ("reach", "peg")[rng.integers(2)]
    scene: dict[str, Any] = {}
    if rng.random() < _OWN_COLOURS_SHARE:
        vivid = rng.permutation([rng.uniform(0.6, 1), rng.uniform(0, 1), rng.uniform(0, 0.3)])
        scene["goal_rgb"], scene["peg_rgb"] = vivid.tolist(), rng.random(3).tolist()
        scene["disc_radius_m"] = rng.uniform(0.02, 0.05)
    if rng.random() < _PANDA_SHARE:
        scene["camera_on_wrist"] = rng.random() < _WRIST_SHARE
        if task == "reach" and rng.random() < _OPEN_FINGERS_SHARE:
            scene["gripper_joints"] = {"panda_finger_joint1": rng.uniform(0, _FINGER_TRAVEL_M)}
        return Cell(task, scene=scene, faces=faces)
    arm = OTHER_ARMS[rng.integers(len(OTHER_ARMS))]
    scene["workspace_min_xy_m"], scene["workspace_max_xy_m"] = arm[2:4]
    file = str(example_robots() / arm.file)
    return Cell(task if arm.lifts_peg else "reach", file, arm.tool_frame, scene=scene, faces=faces)


def _sample(sampler: PoseSampler, rng: np.random.Generator) -> Labelled:
    cell = sampler.cell
    camera = None if cell.robot.camera.on_wrist else _random_camera(cell, rng)
    image, places, shown = sampler.sample(rng, camera)
    keypoints, in_view = np.zeros((len(KEYPOINTS), 2), np.float32), np.zeros(len(KEYPOINTS))
    hand, goal = places[1:TOOL_KEYPOINTS], places[TOOL_KEYPOINTS:]
    # Like points are numbered as the camera sees them: nothing else tells them apart.
    keypoints[_HAND], in_view[_HAND] = hand[hand[:, 0].argsort()], shown[1]
    if len(goal) == 1:
        keypoints[[_FINGERTIPS, _DISC]] = places[0], goal[0]
        in_view[[_FINGERTIPS, _DISC]] = shown[0], shown[-1]
    else:
        fingertips_m = cell.flange.shifted(np.array(cell.robot.fingertips_m)).position_m
        keypoints[_FINGERTIPS] = sampler.camera.pinhole().project(fingertips_m)
        keypoints[_PEG_TIP] = places[0]
        keypoints[_BOX] = goal[np.arctan2(*(goal - goal.mean(0)).T).argsort()]
        in_view[[_FINGERTIPS, _PEG_TIP]] = min(shown[1], UNSURE), shown[0]
        in_view[_BOX] = shown[-1]
    return Labelled(image, keypoints, in_view.astype(np.float32))


def _random_camera(cell: Cell, rng: np.random.Generator) -> CameraError:
    """Anywhere but behind the arm, with any lens, and with about the workspace in view."""
    robot, mount = cell.robot, cell.mounts[IMAGE]
    low_m, high_m = np.array(robot.workspace_min_m), np.array(robot.workspace_max_m)
    size_m = (high_m - low_m).max()
    if rng.random() < _USUAL_STAND_SHARE:
        around, down = radians(rng.normal(0, 8)), radians(rng.normal(42, 5))
        fov_deg, span_m = rng.uniform(38, 54), size_m * rng.uniform(1.15, 1.7)
    else:
        around, down = rng.uniform(-0.62 * pi, 0.62 * pi), radians(rng.triangular(10, 38, 85))
        fov_deg, span_m = rng.uniform(35, 70), size_m * rng.triangular(1.0, 1.4, 2.2)
    target_m = (low_m + high_m) / 2 + size_m * rng.normal((-0.1, 0, 0.06), 0.1)
    back = np.array([cos(down) * cos(around), cos(down) * sin(around), sin(down)])
    position_m = target_m + back * max(span_m / 2 / tan(radians(fov_deg) / 2), 1.25 * size_m)
    right = np.array([-sin(around), cos(around), 0.0])
    axes = np.column_stack([right, np.cross(right, back), -back])
    axes = axes @ cv2.Rodrigues(np.array([0.0, 0.0, radians(rng.normal(0, 5))]))[0]
    turn_rad = cv2.Rodrigues(mount.rotation.T @ axes)[0].ravel()
    return CameraError(
        triple(position_m - mount.position_m), triple(turn_rad), fov_deg - robot.camera.fov_deg
    )
