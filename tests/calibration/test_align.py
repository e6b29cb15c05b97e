import json
import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from stand_ins import write_policy

import t2rd
from benchmarks.cameras.alignment import (
    LENS,
    SHEET_AT_M,
    moved_camera,
    photograph,
    printed,
    save_example,
)
from t2rd_cli.main import main
from t2rd_core.calibration import sheet
from t2rd_core.calibration.advice import Correction
from t2rd_core.calibration.locate import locate_camera
from t2rd_core.errors import InputError
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.policy_writer import copy_with_info
from t2rd_sim.cell.cell import Cell

PHOTO = "--photo photo.png --calibration camera.yaml".split()


def assert_close(found, truth):
    step = found.step_to(truth)
    assert np.linalg.norm(step[:3]) < 0.005 and np.degrees(np.linalg.norm(step[3:])) < 0.5


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("pattern", "yaw_deg"), [("aruco", 0), ("aruco", 100), ("charuco", 0)])
def test_the_pose_is_recovered_through_noise_and_distortion(pattern, yaw_deg):
    rng = np.random.default_rng(1)
    camera = moved_camera(rng, 0.1, 10)
    rgb = photograph(camera, printed(pattern), rng, yaw_deg)
    fix = locate_camera(rgb, LENS, sheet.Placement(SHEET_AT_M, yaw_deg))
    assert fix.pattern == pattern
    assert_close(fix.camera, camera)


@pytest.mark.parametrize(("pattern", "number"), [("aruco", 23), ("charuco", 4)])
def test_a_stray_marker_is_left_out_and_a_second_sheet_is_refused(pattern, number):
    lens, placement = Lens.ideal(800, 600, 50.0), sheet.Placement(SHEET_AT_M)
    table, small = np.full((600, 800), 255, np.uint8), sheet.pattern_image(pattern, 1)
    table[30 : 30 + len(small), 30:250] = small

    def locate():
        return locate_camera(cv2.cvtColor(table, cv2.COLOR_GRAY2RGB), lens, placement)

    clean = locate()
    table[300:350, 500:550] = sheet.board(pattern).getDictionary().generateImageMarker(number, 50)
    assert (clean.strays, (fix := locate()).strays) == ((), (number,))
    assert fix.corners == clean.corners
    assert_close(fix.camera, clean.camera)
    table[380 : 380 + len(small), 100:320] = small
    with pytest.raises(InputError, match="two sheets"):
        locate()


def test_the_arm_shows_a_misplaced_sheet_and_only_an_overlay_is_replaced(tmp_path, capsys):
    cell = Cell("reach")
    save_example(tmp_path, cell.mounts["image"], np.random.default_rng(0))
    start_rad = cell.robot.start_joint_positions_rad

    def align(*flags):
        status = main(["align", "reach", *PHOTO, "--json", *map(str, flags)])
        return status, json.loads(capsys.readouterr().out)

    files = {"photo": tmp_path / "photo.png", "calibration": "camera.yaml"}
    result = t2rd.align("reach", joints_rad=np.array(start_rad), **files)
    assert result["passed"] and result["arm_agrees"] and result["seen_tool_error_mm"] < 15
    with pytest.raises(t2rd.InputError, match="did you mean joints_rad"):
        t2rd.align("reach", joint_rad=start_rad, **files)
    status, result = align("--sheet-at-m", 0.55, 0.06)
    assert result["seen_tool_error_mm"] == pytest.approx(60, abs=15)
    assert "not where the joints put it" in result["notes"][-1] and status == 0
    status, result = align("--joints-rad", 0.3, *start_rad[1:])
    assert (status, result["arm_agrees"], result["beyond_limits"]) == (1, False, [])

    Image.new("RGB", (64, 48)).save("reach_align.png")
    assert main(["align", "reach", *PHOTO]) == 2
    assert Image.open("reach_align.png").size == (64, 48)


def test_the_advice_is_for_someone_behind_the_camera():
    trained = Cell("reach").mounts["image"]  # faces -x, so that +y is to its right
    astray = Pose(trained.position_m + (0.03, 0.02, -0.01), trained.rotation)
    moves = ["move 2.0 cm left", "move 3.0 cm forward", "move 1.0 cm up"]
    assert Correction.between(astray, trained).in_words() == moves

    def advice(turn_rad):
        return Correction.between(trained.moved(np.append([0, 0, 0], turn_rad)), trained).in_words()

    assert advice([0, -0.1, 0]) == ["tilt 5.7° up"]  # about -y, a camera that faces -x dips
    assert advice([0, 0, 0.1])[0].endswith("right")  # about z, it turns to the left
    assert advice(0.1 * trained.rotation[:, 2]) == ["roll 5.7° anticlockwise"]


def test_a_moved_camera_fails_and_its_scene_rebuilds_it(tmp_path, capsys):
    # Back and up, from where it still sees every goal.
    camera = Cell("reach").mounts["image"].moved(np.array([0.1, 0.02, 0.11, 0, 0, 0.03]))
    save_example(tmp_path, camera, np.random.default_rng(0))
    shipped = Policy("reach", "cpu")
    info = replace(shipped.info, tolerance={"camera_shift_m": 0.1})
    copy_with_info(shipped.path, info, tmp_path / "own.onnx")
    assert main(["align", "own.onnx", *PHOTO]) == 1
    assert re.search(r"camera_shift_m +0.1[45]\d +0.1 +too much", capsys.readouterr().out)
    assert Image.open("own_align.png").size == (1152, 384)

    assert main(["align", "own.onnx", *PHOTO, "--write-scene", "my cell.yaml", "--json"]) == 0
    assert "--scene 'my cell.yaml'" in json.loads(capsys.readouterr().out)["retrain"]
    assert_close(Cell("reach", scene="my cell.yaml").mounts["image"], camera)
    assert main(["align", "reach", *PHOTO, "--write-scene", "my cell.yaml"]) == 2


def test_a_wrist_cameras_scene_is_in_the_flanges_frame(tmp_path, capsys):
    scene = {"camera_on_wrist": True, "table_height_m": -0.05}
    cell, shipped = Cell("peg", scene=scene), Policy("peg", "cpu")
    settings = shipped.info.env_settings | {"scene": scene}
    info = replace(shipped.info, robot=cell.robot, env_settings=settings)
    copy_with_info(shipped.path, info, tmp_path / "wrist.onnx")
    cell.reset(np.array([0.47, 0.0, 0.3]), np.zeros(2))
    mount = cell.mounts["image"].moved(np.array([0.01, 0, 0, 0, 0.03, 0]))
    camera = cell.camera_pose(mount=mount)
    save_example(tmp_path, camera, np.random.default_rng(0))
    assert main(["align", "wrist.onnx", *PHOTO]) == 2
    assert "--joints-rad" in capsys.readouterr().err
    joints = ["--joints-rad", *(f"{angle:.6f}" for angle in cell.joint_positions_rad)]
    main(["align", "wrist.onnx", *PHOTO, *joints, "--write-scene", "wrist.yaml"])
    assert "the lens is too narrow" in capsys.readouterr().out
    assert_close(Cell("peg", scene="wrist.yaml").mounts["image"], mount)


def test_each_of_two_cameras_is_aligned_and_the_other_is_kept(tmp_path, capsys):
    scene = {"camera_position_m": [1.1, 0.1, 0.5], "wrist_camera_fov_deg": 50.0}
    cell = Cell("reach", scene=scene)
    write_policy(tmp_path / "two.onnx", wrist=True, robot=cell.robot, env_settings={"scene": scene})
    cell.reset(np.array([0.47, 0.0, 0.3]), np.zeros(2))
    mount = cell.mounts["wrist_image"].moved(np.array([0.01, 0, 0, 0, 0.03, 0]))
    save_example(tmp_path, cell.flange.carrying(mount), np.random.default_rng(0))
    joints = ["--joints-rad", *(f"{angle:.6f}" for angle in cell.joint_positions_rad)]
    main(["align", "two.onnx", "--wrist", *PHOTO, *joints, "--write-scene", "a.yaml", "--json"])
    errors = json.loads(capsys.readouterr().out)["errors"]
    assert errors["wrist_shift_m"] == pytest.approx(0.01, abs=0.003)
    found = Cell("reach", scene="a.yaml")
    assert_close(found.mounts["wrist_image"], mount)
    assert_close(found.mounts["image"], cell.mounts["image"])

    save_example(tmp_path, cell.mounts["image"], np.random.default_rng(0))
    main(["align", "two.onnx", *PHOTO, "--write-scene", "b.yaml"])
    assert Cell("reach", scene="b.yaml").robot.wrist_camera.fov_deg == 50
    assert main(["align", "reach", "--wrist", *PHOTO, *joints]) == 2
    assert "has only one" in capsys.readouterr().err


def test_the_sheet_prints_at_its_true_size(tmp_path):
    assert main("align --write-sheet sheet.pdf".split()) == 0
    box = re.search(rb"MediaBox \[ 0 0 (\S+) (\S+) \]", (tmp_path / "sheet.pdf").read_bytes())
    assert [float(points) / 72 * 25.4 for points in box.groups()] == pytest.approx([297, 210])
    dark_columns = np.flatnonzero(printed("aruco")[500] == 0)
    assert (np.ptp(dark_columns) + 1) / sheet.PX_PER_MM == sheet.WIDTH_MM


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "--photo or --image-topic"),
        ("--photo blank.png", "--calibration FILE"),
        ("--photo blank.png --fov-deg 50", "found 0 of the sheet's corners"),
        ("--photo blank.png --fov-deg 50 --sheet-at-m 550 0", "sheet_at_m is '550'"),
        ("--photo blank.png --fov-deg 50 --camera cam1", "cameras of a --calibration"),
        ("--photo none.png --fov-deg 50", "cannot read the image none.png"),
    ],
)
def test_bad_input_is_named(flags, message, capsys):
    Image.new("RGB", (64, 48), "grey").save("blank.png")
    assert main(["align", "reach", *flags.split()]) == 2
    assert message in capsys.readouterr().err
