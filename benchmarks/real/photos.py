"""Does a reach policy find a real hand, and would it bring that hand to rest on a disc?

python -m benchmarks.real.photos --write-scene scene.yaml FOLDER
t2rd-train --scene scene.yaml --out runs/photos
python -m benchmarks.real.photos runs/photos FOLDER [--sheet sheet.png] [--json]

FOLDER holds photographs from one fixed camera, and labels.json. That file has `K`, the 3x3
intrinsics with no distortion; `base_from_camera`, the 4x4 pose of the optical frame; and `frames`,
with each photograph's `file`, `flange_m`, `flange_xyzw` and `tcp_m`; an upright hand may have
`hand_yaw_deg` in place of its flange. The table is at z = 0. Our
figures are on camera 0 of perception/sandbox/eyehandcal/tests/caldata_jpeg.pkl in
facebookresearch/fairo, with the camera's pose fitted to its marker pixels.

The fingertips' error is the true tool's distance from the line of sight through the first keypoint.

A photographed hand cannot move, so a painted disc moves the opposite way. A photograph counts if
its hand is within 15 degrees of the trained orientation and at most 15 cm up. The disc starts 10 cm
away, in each of eight directions that is in view. A start succeeds if the disc stays within 3 cm of
the point under the fingertips for the last of five seconds. This shows where the command vanishes
on a real image, but not how the look of a moving arm changes. The policy is told the camera's
pose above the disc, as a calibration would tell it. If the pose is none of its inputs, the image is
warped to the trained view instead, as the controller does.
"""

from __future__ import annotations

import argparse
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks.contact_sheet import write_sheet
from t2rd_cli import output
from t2rd_core.calibration.advice import with_camera
from t2rd_core.calibration.result import Calibration, Details
from t2rd_core.calibration.views import apply_calibration
from t2rd_core.cameras.annotation import annotate
from t2rd_core.cameras.perception import Decision, Perception
from t2rd_core.errors import InputError
from t2rd_core.evaluation.rollouts import FINAL_STEPS
from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.limits import TICK_S
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.runtime.spec import IMAGE, IN_VIEW
from t2rd_core.settings.scene import Scene
from t2rd_sim.cell.cell import Cell
from t2rd_sim.factory import rebuild_cell
from t2rd_sim.gl import mujoco
from t2rd_sim.tasks.task import EPISODE_STEPS

NEAR_M = 0.03  # for the fingertips, and reach's own radius of success
START_M, STARTS = 0.10, 8  # from the hand, in evenly spread directions
MOST_TURN_DEG, MOST_HEIGHT_M = 15.0, 0.15  # of a hand that stands as in training
_SUBPIXEL_BITS = 4
_UPRIGHT_XYZW, _TCP_M = (0.92388, -0.38268, 0, 0), np.array([0, 0, 0.1034])  # of the flange


@dataclass(frozen=True)
class Photo:
    name: str
    rgb: np.ndarray
    flange: Pose
    tool_m: np.ndarray


class Album:
    def __init__(self, folder: Path) -> None:
        try:
            labels = json.loads((folder / "labels.json").read_text())
            self.photos = [_read_photo(folder, frame) for frame in labels["frames"]]
            (fx, _, cx), (_, fy, cy), _ = labels["K"]
            self.lens = Lens(*self.photos[0].rgb.shape[1::-1], (fx, fy), (cx, cy))
            matrix = np.array(labels["base_from_camera"])
        except (OSError, ValueError, LookupError) as error:
            raise InputError(f"cannot read the photos in {folder}: {error!r}") from error
        self.camera = Pose.of(matrix[:3, 3], Pose(matrix[:3, 3], matrix[:3, :3]).orientation_xyzw)

    def seen_by_its_camera(self, robot: RobotSpec) -> RobotSpec:
        return robot.with_camera(Pinhole(self.camera, robot.camera.fov_deg))

    def calibration(self, table_height_m: float) -> Calibration:
        poses, fovs_deg = {IMAGE: self.camera}, {IMAGE: self.lens.fov_deg}
        return Calibration(poses, fovs_deg, table_height_m, Details())

    def scene_yaml(self) -> str:
        return with_camera(Scene(), self.camera, round(self.lens.fov_deg, 1)).to_yaml()

    def cover(self, polygons_m: np.ndarray) -> np.ndarray:
        """How much of each pixel, from 0 to 255, some [P, V, 3] convex polygons cover."""
        pixels = (polygons_m - self.camera.position_m) @ self.camera.rotation @ self.lens.matrix.T
        corners_px = pixels[..., :2] / pixels[..., 2:].clip(0.01)
        mask = np.zeros((self.lens.height_px, self.lens.width_px), np.uint8)
        for polygon in (corners_px * 2**_SUBPIXEL_BITS).round().astype(np.int32):
            cv2.fillConvexPoly(mask, polygon, (255,), cv2.LINE_8, _SUBPIXEL_BITS)
        return mask


class PaintedDisc:
    """Paints the goal into a photo, behind the hand and as far below it as in training."""

    def __init__(self, album: Album, photo: Photo, cell: Cell) -> None:
        self._album, self._photo = album, photo
        hand_m = _hand_triangles_m(cell) @ photo.flange.rotation.T + photo.flange.position_m
        self._beside_hand = ~album.cover(hand_m)
        turns_rad = np.linspace(0, 2 * np.pi, 48, endpoint=False)
        rim = np.column_stack([np.cos(turns_rad), np.sin(turns_rad), 0 * turns_rad])
        self._rim_m = cell.scene.disc_radius_m * rim
        self.under_tool_m = photo.tool_m - (0, 0, cell.robot.start_position_m[2])
        white = np.percentile(photo.rgb, 95, axis=(0, 1))  # the room's light, and its tint
        self._rgb = (white * cell.robot.goal_rgb).astype(np.uint8)

    def at(self, offset_m: np.ndarray) -> np.ndarray:
        disc = self._album.cover((self.under_tool_m + offset_m + self._rim_m)[None])
        painted = self._photo.rgb.copy()
        painted[(disc & self._beside_hand) > 0] = self._rgb
        return painted


def stands_as_in_training(photo: Photo, robot: RobotSpec) -> bool:
    trained = Pose.of(photo.flange.position_m, robot.flange_orientation_xyzw)
    turn_deg = np.degrees(np.linalg.norm(trained.step_to(photo.flange)[3:]))
    return bool(turn_deg <= MOST_TURN_DEG and photo.tool_m[2] <= MOST_HEIGHT_M)


def close_the_loop(
    perception: Perception, disc: PaintedDisc, tool_m: np.ndarray, offset_m: np.ndarray
) -> tuple[float, Decision]:
    """A photographed hand cannot move, so the disc moves the opposite way.

    Returns the disc's largest distance from under the hand in the last second.
    """
    robot, distances_m = perception.robot, []
    limiter, period_s = robot.limiter(), 1 / robot.control_rate_hz
    clear_of_walls_m = np.add(robot.workspace_min_m, robot.workspace_max_m) / 2
    for step in range(EPISODE_STEPS):
        decision = perception.decide(disc.at(offset_m), step * period_s, tool_m)
        for _ in range(round(period_s / TICK_S)):
            velocity_m_s = limiter.step(decision.velocity_m_s, clear_of_walls_m, TICK_S)
            offset_m = offset_m - TICK_S * velocity_m_s
        distances_m.append(np.linalg.norm(offset_m))
    return float(max(distances_m[-FINAL_STEPS:])), decision


def measure(policy: Policy, album: Album) -> tuple[dict[str, Any], list[np.ndarray]]:
    """The figures, and an image of each photo and of the end of each start."""

    def fresh_perception() -> Perception:
        perception = Perception(policy)
        perception.lens = album.lens
        return perception

    trained, cell = fresh_perception().robot, rebuild_cell(policy.info, folder=policy.path.parent)
    if trained.task != "reach" or trained.camera.on_wrist:
        raise InputError(f"{policy.path} is not a reach policy with a fixed camera")
    robot = album.seen_by_its_camera(trained)
    camera_off_m = np.subtract(trained.camera.position_m, robot.camera.position_m)
    errors_m, confidences, rests_m, stills, ends = {}, [], [], [], []
    for photo in album.photos:
        decision, caption = fresh_perception().decide(photo.rgb, 0.0, photo.tool_m), photo.name
        if decision.keypoints is not None:
            errors_m[photo.name] = robot.seen_tool_error_m(decision.keypoints, photo.tool_m)
            caption += f"  {1000 * errors_m[photo.name]:.0f} mm"
        if decision.confidence is not None:
            confidences.append(decision.confidence)
        stills.append(annotate(decision, robot, caption, photo.tool_m))
        if not stands_as_in_training(photo, robot):
            continue
        disc = PaintedDisc(album, photo, cell)
        # The policy counts heights from its table, on which the disc lies.
        down_m = disc.under_tool_m * (0, 0, -1)
        lowered = Pinhole(album.camera.moved(np.append(down_m, np.zeros(3))), robot.camera.fov_deg)
        for turn_rad in np.linspace(0, 2 * np.pi, STARTS, endpoint=False):
            offset_m = START_M * np.array([np.cos(turn_rad), np.sin(turn_rad), 0.0])
            if np.abs(robot.camera.pinhole.project(disc.under_tool_m + offset_m)).max() < 1:
                perception = fresh_perception()
                if policy.takes_cameras:
                    perception.use(trained.with_camera(lowered), {})
                else:
                    apply_calibration(perception, album.calibration(disc.under_tool_m[2]))
                rest_m, decision = close_the_loop(perception, disc, photo.tool_m + down_m, offset_m)
                rests_m.append(rest_m)
                caption = f"{photo.name}  rests {1000 * rest_m:.0f} mm off"
                ends.append(annotate(decision, robot, caption, photo.tool_m))

    figures: dict[str, Any] = {
        "photos": len(album.photos),
        "trained_camera_off_m": float(np.linalg.norm(camera_off_m)),
        "starts": len(rests_m),
        "starts_at_rest_on_disc": sum(rest_m < NEAR_M for rest_m in rests_m),
    }
    if errors_m:
        figures["median_error_m"] = float(np.median(list(errors_m.values())))
        figures["within_3_cm"] = sum(error_m <= NEAR_M for error_m in errors_m.values())
        figures["errors_m"] = errors_m
    if confidences:
        tool, goal = np.transpose(confidences)
        figures["median_tool_confidence"] = float(np.median(tool))
        figures["tool_seen"] = int(np.sum(tool >= IN_VIEW))
        figures["goal_imagined"] = int(np.sum(goal >= IN_VIEW))
    return figures, stills + ends


def _read_photo(folder: Path, frame: dict[str, Any]) -> Photo:
    bgr = cv2.imread(str(folder / frame["file"]))
    if bgr is None:
        raise ValueError(f"{frame['file']} is missing or is no image")
    if "flange_m" in frame:
        flange = Pose.of(frame["flange_m"], frame["flange_xyzw"])
    else:
        yaw_rad = np.radians(frame["hand_yaw_deg"])
        tool = Pose.of(frame["tcp_m"], _UPRIGHT_XYZW).moved(np.array([0, 0, 0, 0, 0, yaw_rad]))
        flange = tool.shifted(-_TCP_M)
    rgb = cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
    return Photo(frame["file"], rgb, flange, np.array(frame["tcp_m"]))


def _hand_triangles_m(cell: Cell) -> np.ndarray:
    """[T, 3, 3], in the flange's frame: all that the last joint carries."""
    model, data, triangles_m = cell.model, cell.data, []
    carried = {int(model.joint(cell.robot.joint_names[-1]).bodyid[0])}
    for body, parent in enumerate(model.body_parentid):
        if parent in carried:
            carried.add(body)
    for geom in np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_MESH):
        if model.geom_bodyid[geom] in carried:
            mesh = model.geom_dataid[geom]
            faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
            corners_m = model.mesh_vert[model.mesh_vertadr[mesh] + faces]
            turn = data.geom_xmat[geom].reshape(3, 3)
            triangles_m.append(corners_m @ turn.T + data.geom_xpos[geom])
    return (np.concatenate(triangles_m) - cell.flange.position_m) @ cell.flange.rotation


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", nargs="?", help="a policy file or a run's folder")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--write-scene", type=Path, metavar="FILE", help="for the photos' camera")
    parser.add_argument("--sheet", type=Path, metavar="FILE", help="an image of what it saw")
    output.add_json_flag(parser)
    args = parser.parse_args()
    if not args.policy and not args.write_scene:
        parser.error("give a policy, or --write-scene")
    try:
        album = Album(args.folder)
        if args.write_scene:
            args.write_scene.write_text(album.scene_yaml())
        if not args.policy:
            return
        figures, images = measure(Policy(args.policy, "cpu"), album)
    except InputError as error:
        parser.error(str(error))
    if args.sheet:
        write_sheet(args.sheet, images, columns=STARTS)
    if args.json:
        output.print_json(figures)
    else:
        rows = [(name, f"{value:.3g}") for name, value in figures.items() if name != "errors_m"]
        output.print_table(("figure", "value"), rows)


if __name__ == "__main__":
    main()
