"""Find the real camera from an image of the printed sheet, and compare it with the trained one."""

from __future__ import annotations

import shlex
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from t2rd.workflows.options import PolicyOptions, Report, Say, UserPath, option
from t2rd_core.arms.settings import Topic
from t2rd_core.calibration import sheet
from t2rd_core.calibration.advice import Correction
from t2rd_core.calibration.arm_check import ArmCheck, check_arm
from t2rd_core.calibration.locate import Fix, locate_camera
from t2rd_core.calibration.overlay import PNG_MARK
from t2rd_core.cameras.calibration_files import read_calibration
from t2rd_core.cameras.perception import robot_of
from t2rd_core.control import diagnostics
from t2rd_core.errors import InputError
from t2rd_core.files import check_new_file, output_path, replacing_path, write_whole
from t2rd_core.photos import read_image
from t2rd_core.runtime.lens import FOV_SLACK_DEG, Lens, narrow_lens_report
from t2rd_core.runtime.policy import Policy
from t2rd_core.settings.scene import Numbers, Xy

_LISTEN_S = 1.0
_OF_WRIST = {"camera_shift_m": "wrist_shift_m", "camera_tilt_deg": "wrist_tilt_deg"}
_UNCHECKED = ArmCheck("the arm is not compared with the joints: only the first camera finds it")


class AlignOptions(PolicyOptions):
    """The options of `t2rd align`."""

    photo: UserPath | None = option(
        "An image of the printed sheet, taken by the camera.", None, "FILE"
    )
    image_topic: Topic | None = option(
        "Take the image and its CameraInfo from this ROS topic instead. Nothing is commanded.",
        None,
        "TOPIC",
    )
    calibration: UserPath | None = option(
        "A calibration file from ROS, OpenCV or Kalibr. It overrides the CameraInfo.", None, "FILE"
    )
    camera: str | None = option(
        "The camera to use from a calibration file with several, such as cam1. The default is the "
        "one whose rostopic is --image-topic.",
        None,
        "NAME",
    )
    fov_deg: float | None = option(
        "The vertical field of view of an uncalibrated lens. An error of 1% puts the camera about "
        "1% too near or too far.",
        None,
        "DEGREES",
        gt=5,
        lt=170,
    )
    sheet_at_m: Xy | None = option(
        "The centre of the sheet in the base frame, on the table. The default is the middle of "
        "the goal area.",
        None,
        ("X", "Y"),
        nargs=2,
    )
    sheet_yaw_deg: float = option(
        "The rotation of the sheet about the base's z axis.", 0, "DEGREES"
    )
    sheet_width_mm: float = option(
        "The width of the printed pattern, in case the printer has scaled it.",
        sheet.WIDTH_MM,
        "MM",
        ge=50,
        le=2000,
    )
    joints_rad: Numbers | None = option(
        "The arm's joint angles in the image, which a wrist camera needs. The default is the "
        "start pose.",
        None,
        "Q",
        nargs="+",
    )
    wrist: bool = option(
        "Say that the image is from the second of two cameras. The arm is then not checked, and "
        "--write-scene keeps the first camera as trained.",
        False,
    )
    overlay: UserPath | None = option(
        "Where to write the overlay image. The default is POLICY_align.png in the current folder.",
        None,
        "FILE",
    )
    write_scene: UserPath | None = option(
        "Write the policy's scene with the camera that was found, to train on it again.",
        None,
        "FILE",
    )


def align(options: AlignOptions, say: Say) -> Report:
    if not options.policy or bool(options.photo) == bool(options.image_topic):
        raise InputError("give a policy with --photo or --image-topic; or --write-sheet sheet.pdf")
    if options.camera and not options.calibration:
        raise InputError("--camera chooses among the cameras of a --calibration FILE; give that")
    check_new_file(options.overlay, (".png", ".jpg"))
    check_new_file(options.write_scene)
    policy = Policy(options.policy, "cpu")
    overlay_path = options.overlay or output_path(
        f"./{policy.path.stem}_align.png", [".png"], [options.photo], PNG_MARK
    )
    info, robot = policy.info, robot_of(policy)
    camera = robot.wrist_camera if options.wrist else robot.camera
    if camera is None:
        raise InputError("--wrist is for a second camera, and this policy has only one")
    if camera.on_wrist and not options.joints_rad:
        raise InputError("a wrist camera moves with the arm, so give the arm's --joints-rad too")
    rgb, lens = _image(options, policy, say)

    from t2rd_sim.aligning import draw_overlay, scene_for
    from t2rd_sim.factory import make_cell, rebuild_cell
    from t2rd_sim.preview import view_warnings

    cell = rebuild_cell(info, **options.sources(policy.path))
    cell.pose_joints(options.joints_rad or robot.start_joint_positions_rad)
    centre_m = options.sheet_at_m or tuple(np.mean(cell.scene.goal_xy_m, 0).round(3).tolist())
    placement = sheet.Placement(centre_m, options.sheet_yaw_deg, options.sheet_width_mm)
    fix = locate_camera(rgb, lens, placement)
    tool_m = cell.tool_position_m
    arm = _UNCHECKED if options.wrist else check_arm(policy, rgb, lens, fix.camera, tool_m)
    correction = Correction.between(fix.camera, cell.camera_pose(camera.name))

    overlay = draw_overlay(cell, rgb, lens, placement.outline_m(fix.pattern), camera)
    with replacing_path(overlay_path) as partial:
        Image.fromarray(overlay).save(partial)
    narrow = narrow_lens_report(lens, camera.fov_deg, FOV_SLACK_DEG)
    warnings, retrain = list[str](), None
    if options.write_scene:
        scene = scene_for(cell, fix.camera, lens, camera)
        write_whole(options.write_scene, scene.to_yaml())
        stored = policy.info.env_settings | {"scene": scene.given}
        stored |= {"robot": options.robot} if options.robot else {}
        moved = make_cell(robot.task, stored, options.task, policy.path.parent)
        retrain = _train_command(
            options.task or robot.task, options.write_scene, stored, policy.path.parent
        )
        warnings = view_warnings(moved, policy.image_size_px)

    errors = correction.errors | (
        {"fov_error_deg": camera.fov_deg - lens.fov_deg} if narrow else {}
    )
    if options.wrist:
        errors = {_OF_WRIST.get(name, name): error for name, error in errors.items()}
    limits = {name: policy.info.tolerance.get(name) for name in errors}
    beyond = [name for name, limit in limits.items() if limit is not None and errors[name] > limit]
    # Without joints the arm may be anywhere, and a tool that goes unseen may be the policy's fault.
    is_contradicted = options.joints_rad and arm.error_m is not None and not arm.agrees
    return {
        "position_m": (fix.camera.position_m + (0, 0, robot.table_height_m)).tolist(),
        "orientation_xyzw": fix.camera.orientation_xyzw.tolist(),
        "sheet_at_m": list(centre_m),
        "corners": fix.corners,
        "misfit_px": fix.misfit_px,
        "seen_tool_error_mm": None if arm.error_m is None else 1000 * arm.error_m,
        "arm_agrees": arm.agrees,
        "notes": _notes(lens, fix, arm, bool(options.joints_rad)),
        "move_m": correction.move_m.tolist(),
        "turn_deg": correction.turn_deg.tolist(),
        "advice": correction.in_words() + ([narrow] if narrow else []),
        "errors": errors,
        "limits": limits,
        "beyond_limits": beyond,
        "warnings": warnings,
        "overlay": str(overlay_path),
        "retrain": retrain,
        "passed": not (warnings or is_contradicted or (beyond and not retrain)),
    }


def _notes(lens: Lens, fix: Fix, arm: ArmCheck, has_joints: bool) -> list[str]:
    """How far the camera that was found is to be trusted."""
    notes = [lens.doubt] if lens.doubt else []
    notes += [f"a stray marker {number}, off the sheet, is left out" for number in fix.strays]
    verdict = arm.verdict
    if arm.agrees is False:
        joints = (
            "check --joints-rad" if has_joints else "give --joints-rad if it is not at its start"
        )
        verdict += f"; {joints}, and check the sheet's place, turn and printed width"
    return [*notes, verdict]


def _image(options: AlignOptions, policy: Policy, say: Say) -> tuple[np.ndarray, Lens]:
    if options.photo:
        rgb, lens = read_image(options.photo), None
    else:
        rgb, lens = _from_ros(str(options.image_topic), policy, say)
    if options.calibration:
        lens = read_calibration(options.calibration, options.camera, options.image_topic or "")
    elif options.fov_deg:
        lens = Lens.ideal(rgb.shape[1], rgb.shape[0], options.fov_deg)
    if lens is None:
        raise InputError("the lens is unknown; give --calibration FILE, or at least --fov-deg")
    return rgb, lens.resized(rgb.shape[1], rgb.shape[0])


def _from_ros(topic: str, policy: Policy, say: Say) -> tuple[np.ndarray, Lens | None]:
    if find_spec("rclpy") is None:
        raise InputError("--image-topic needs ROS 2; run `source /opt/ros/$ROS_DISTRO/setup.bash`")
    from t2rd_ros.survey import survey

    snapshot = diagnostics.Snapshot(robot_of(policy), {}, diagnostics.Topic(topic))
    survey(snapshot, None, _LISTEN_S, "/", use_sim_time=False)
    if snapshot.rgb is None:
        others = ", ".join(snapshot.image_topics) or "none"
        problem = snapshot.image_problem or f"nothing came; the image topics are {others}"
        raise InputError(f"no image from {snapshot.images.name}: {problem}")
    if snapshot.lens_problem:
        say(f"Ignoring CameraInfo: {snapshot.lens_problem}")
    return snapshot.rgb, None if snapshot.lens_problem else snapshot.lens


def _train_command(task: str, scene: Path, stored: dict[str, Any], run: Path) -> str:
    words = ["t2rd-train", "--task", task, "--scene", str(scene)]
    if (config := run / "config.yaml").is_file():  # with the run's method, preset and protocol
        words += ["--config", str(config)]
    for name in ("robot", "tool_frame", "base_frame"):
        words += [f"--{name.replace('_', '-')}", stored[name]] if name in stored else []
    return shlex.join([*words, "--out", f"runs/{scene.stem}"])
