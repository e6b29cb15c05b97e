"""How well `t2rd align` finds a camera, on simulated 640x480 images of a poor webcam.

python -m benchmarks.cameras.alignment              # errors over random camera poses
python -m benchmarks.cameras.alignment --save DIR   # a photo and its lens, to try the command on
"""

from __future__ import annotations

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import yaml

from t2rd_core.calibration import sheet
from t2rd_core.calibration.advice import Correction, with_camera
from t2rd_core.calibration.arm_check import check_arm
from t2rd_core.calibration.locate import locate_camera
from t2rd_core.errors import InputError
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.spec import IMAGE
from t2rd_core.settings.scene import Scene
from t2rd_sim.cell.cell import Cell
from t2rd_sim.preview import view_warnings
from t2rd_sim.randomisation.appearance import CameraError, random_direction
from t2rd_sim.randomisation.looks import Look
from t2rd_sim.rendering.camera import Camera

LENS = Lens(640, 480, (505.0, 508.0), (326.0, 235.0), "plumb_bob", (-0.25, 0.08, 1e-3, -1e-3, 0.0))
SHEET_AT_M = (0.55, 0.0)
SHEET_SLIPS_M = (0.0, 0.05)
NOISE_LEVELS, BLUR_PX = 5.0, 0.7
_DRAWN = Lens.ideal(1600, 1200, 62.0)  # finer and wider than the webcam, which is sampled from it


def photograph(
    camera: Pose, page: np.ndarray, rng: np.random.Generator, yaw_deg: float = 0.0
) -> np.ndarray:
    """The cell in an unseen look, with the printed `page` on its table."""
    cell = Cell("reach", scene=with_camera(Scene(), camera, 62.0).given)
    cell.hide_goal()
    drawer, look = Camera(cell), Look("unseen").sample(rng)
    drawer.show(replace(look, camera=CameraError()))
    ideal = drawer.render(_DRAWN.width_px, _DRAWN.height_px)
    # The page's corners, by the simulator's own projection: x runs down it and y to its right.
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)
    right_m, down_m = ((corners - 0.5) * sheet.PAGE_MM / 1000).T
    turned_m = (down_m + 1j * right_m) * np.exp(1j * np.radians(yaw_deg))
    corners_m = np.column_stack([turned_m.real, turned_m.imag, 0 * down_m]) + (*SHEET_AT_M, 0)
    seen_px = drawer.pinhole().project(corners_m) * _DRAWN.height_px / 2 + _DRAWN.centre_px
    drawer.close()
    paper = cv2.resize(page, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    paper = cv2.cvtColor((35 + 0.7 * paper).astype(np.uint8), cv2.COLOR_GRAY2RGB)
    from_px = corners * np.float32(paper.shape[1::-1]) - 0.5
    warp = cv2.getPerspectiveTransform(from_px, seen_px.astype(np.float32))
    cv2.warpPerspective(paper, warp, ideal.shape[1::-1], ideal, borderMode=cv2.BORDER_TRANSPARENT)
    return _through_the_webcam(ideal, rng)


def _through_the_webcam(ideal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    maps = cv2.initInverseRectificationMap(
        LENS.matrix, np.array(LENS.distortion), np.eye(3), _DRAWN.matrix, (640, 480), cv2.CV_32FC1
    )
    blurred = cv2.GaussianBlur(ideal, (0, 0), BLUR_PX * _DRAWN.focal_px[0] / LENS.focal_px[0])
    image = cv2.remap(blurred, *maps, cv2.INTER_LINEAR)
    noisy = (image + rng.normal(0, NOISE_LEVELS, image.shape)).clip(0, 255).astype(np.uint8)
    return cv2.imdecode(cv2.imencode(".jpg", noisy, [cv2.IMWRITE_JPEG_QUALITY, 85])[1], 1)


def printed(pattern: str) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        sheet.write_sheet(pattern, Path(folder, "sheet.png"))
        return cv2.imread(f"{folder}/sheet.png", cv2.IMREAD_GRAYSCALE)


def moved_camera(rng: np.random.Generator, distance_m: float, angle_deg: float) -> Pose:
    """From the default pose, in random directions that keep all goals and starts in view."""
    usual = Cell("reach").mounts[IMAGE]
    while True:
        turn_rad = np.radians(angle_deg) * random_direction(rng)
        camera = usual.moved(np.append(distance_m * random_direction(rng), turn_rad))
        if not view_warnings(Cell("reach", scene=with_camera(Scene(), camera, 50).given), 48):
            return camera


def save_example(folder: Path, camera: Pose, rng: np.random.Generator) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(folder / "photo.png"), photograph(camera, printed("aruco"), rng)[..., ::-1])
    calibration = {
        "image_width": LENS.width_px,
        "image_height": LENS.height_px,
        "camera_matrix": {"rows": 3, "cols": 3, "data": LENS.matrix.ravel().tolist()},
        "distortion_model": LENS.model,
        "distortion_coefficients": {"rows": 1, "cols": 5, "data": list(LENS.distortion)},
    }
    (folder / "camera.yaml").write_text(yaml.safe_dump(calibration))


def measure(pattern: str, poses: int) -> None:
    rng, page, errors = np.random.default_rng(0), printed(pattern), []
    policy, cell = Policy("reach", "cpu"), Cell("reach")
    cell.pose_joints(cell.robot.start_joint_positions_rad)
    doubted = dict.fromkeys(SHEET_SLIPS_M, 0)
    for _ in range(poses):
        camera = moved_camera(rng, rng.uniform(0, 0.15), rng.uniform(0, 15))
        rgb = photograph(camera, page, rng)
        try:
            fix = locate_camera(rgb, LENS, sheet.Placement(SHEET_AT_M))
        except InputError:
            continue
        for slip_m in SHEET_SLIPS_M:  # a sheet that lies off its place shifts the camera as much
            found = Pose(fix.camera.position_m + (0, slip_m, 0), fix.camera.rotation)
            arm = check_arm(policy, rgb, LENS, found, cell.tool_position_m)
            doubted[slip_m] += arm.agrees is False
        error = Correction.between(fix.camera, camera)
        errors.append((1000 * np.linalg.norm(error.move_m), np.linalg.norm(error.turn_deg)))
    median, worst = np.median(errors, axis=0), np.max(errors, axis=0)
    print(
        f"{pattern}: found in {len(errors)} of {poses}; median {median[0]:.1f} mm and "
        f"{median[1]:.2f} deg, worst {worst[0]:.1f} mm and {worst[1]:.2f} deg"
    )
    for slip_m, count in doubted.items():
        print(f"  with the sheet {1000 * slip_m:.0f} mm off in y, the arm disagrees in {count}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--poses", type=int, default=40)
    parser.add_argument(
        "--save", type=Path, metavar="DIR", help="with the camera off by 15 cm, 15°"
    )
    args = parser.parse_args()
    if args.save:
        generator = np.random.default_rng(0)
        save_example(args.save, moved_camera(generator, 0.15, 15), generator)
    else:
        for name in sheet.PATTERNS:
            measure(name, args.poses)
