"""`t2rd align`."""

from __future__ import annotations

import argparse
import shlex
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image
from pydantic import Field

from t2rd_cli import output
from t2rd_cli.scoring import check_new_file
from t2rd_cli.world import add_moved_robot_flag, whereabouts
from t2rd_core.arms.settings import Topic
from t2rd_core.calibration import sheet
from t2rd_core.calibration.advice import Correction, with_wrist_camera
from t2rd_core.calibration.arm_check import ArmCheck, check_arm
from t2rd_core.calibration.locate import Fix, locate_camera
from t2rd_core.calibration.overlay import PNG_MARK
from t2rd_core.cameras.calibration_files import read_calibration
from t2rd_core.cameras.perception import robot_of
from t2rd_core.control import diagnostics
from t2rd_core.errors import InputError
from t2rd_core.files import output_path, replacing_path, write_whole
from t2rd_core.photos import read_picture
from t2rd_core.runtime.lens import FOV_SLACK_DEG, Lens, narrow_lens_report
from t2rd_core.runtime.policy import Policy
from t2rd_core.settings.scene import Numbers, Xy, load_scene
from t2rd_core.validation import CheckedSettings

if TYPE_CHECKING:
    from t2rd_sim.cell.cell import Cell

_LISTEN_S = 1.0
_OF_WRIST = {"camera_shift_m": "wrist_shift_m", "camera_tilt_deg": "wrist_tilt_deg"}
_UNCHECKED = ArmCheck("the arm is not compared with the joints: only the first camera finds it")


class _Options(CheckedSettings):
    image_topic: Topic | None
    fov_deg: float | None = Field(gt=5, lt=170)
    sheet_at_m: Xy | None
    sheet_yaw_deg: float
    sheet_width_mm: float = Field(ge=50, le=2000)
    joints_rad: Numbers | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("policy", nargs="?", help="an .onnx file, or a shipped one: reach, peg, insert or pick")
    add("--write-sheet", type=Path, metavar="FILE", help="write the sheet to print, and no more")
    add("--pattern", choices=sheet.PATTERNS, default="aruco", help="of that sheet (aruco)")
    add("--photo", type=Path, metavar="FILE", help="the camera's picture of the sheet")
    add("--image-topic", help="or take the picture, and its CameraInfo, from ROS")
    add("--calibration", type=Path, metavar="FILE", help="from ROS, OpenCV or Kalibr")
    add("--camera", metavar="NAME", help="which of several in that file, such as cam1")
    add("--fov-deg", help="or its vertical field of view, which is less exact")
    add("--sheet-at-m", nargs=2, metavar=("X", "Y"), help="its centre (the goal area's middle)")
    add("--sheet-yaw-deg", default=0, help="its turn about z, from how it is marked (0)")
    add("--sheet-width-mm", default=sheet.WIDTH_MM, help="of the pattern as printed (%(default)s)")
    add("--joints-rad", nargs="+", metavar="Q", help="where the arm is (the start pose)")
    add("--wrist", action="store_true", help="the picture is from the second of two cameras")
    add_moved_robot_flag(parser)
    add("--task", dest="task_file", metavar="FILE.py", help="the policy's task, if it is your own")
    add("--overlay", type=Path, metavar="FILE", help="(POLICY_align.png)")
    add("--write-scene", type=Path, metavar="FILE", help="with the camera where it is, to retrain")
    output.add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    if args.write_sheet:
        return _write_sheet(args)
    options = _Options.checked({name: vars(args)[name] for name in _Options.model_fields}, "align")
    if not args.policy or bool(args.photo) == bool(options.image_topic):
        raise InputError("give a policy with --photo or --image-topic; or --write-sheet sheet.pdf")
    if args.camera and not args.calibration:
        raise InputError("--camera chooses among the cameras of a --calibration FILE; give that")
    check_new_file(args.overlay, (".png", ".jpg"))
    check_new_file(args.write_scene)
    policy = Policy(args.policy, "cpu")
    overlay_path = args.overlay or output_path(
        f"./{policy.path.stem}_align.png", [".png"], [args.photo], PNG_MARK
    )
    info, trained_scene = policy.info, load_scene(policy.info.env_settings.get("scene", {}))
    robot = robot_of(policy).from_wrist if args.wrist else robot_of(policy)
    if robot is None:
        raise InputError("--wrist is for a second camera, and this policy has only one")
    if args.wrist:
        seen_so = info.env_settings | {"scene": trained_scene.from_wrist.given}
        info = replace(info, robot=robot, env_settings=seen_so)
    if robot.camera_on_wrist and not options.joints_rad:
        raise InputError("a wrist camera moves with the arm, so give the arm's --joints-rad too")
    rgb, lens = _picture(args, options, policy)

    from t2rd_sim.aligning import draw_overlay, scene_for
    from t2rd_sim.factory import make_cell, rebuild_cell
    from t2rd_sim.preview import view_warnings

    cell = rebuild_cell(info, args.robot, task_file=args.task_file, folder=policy.path.parent)
    cell.pose_joints(options.joints_rad or robot.start_joint_positions_rad)
    centre_m = options.sheet_at_m or tuple(np.mean(cell.scene.goal_xy_m, 0).round(3).tolist())
    placement = sheet.Placement(centre_m, options.sheet_yaw_deg, options.sheet_width_mm)
    fix = locate_camera(rgb, lens, placement)
    tool_m = cell.tool_position_m
    arm = _UNCHECKED if args.wrist else check_arm(policy, rgb, lens, fix.camera, tool_m)
    correction = Correction.between(fix.camera, cell.camera_pose(cell.camera_mount))

    overlay = draw_overlay(cell, rgb, lens, placement.outline_m(fix.pattern))
    with replacing_path(overlay_path) as partial:
        Image.fromarray(overlay).save(partial)
    narrow = narrow_lens_report(lens, robot.camera_fov_deg, FOV_SLACK_DEG)
    warnings: list[str] = []
    if args.write_scene:
        scene = scene_for(cell, fix.camera, lens)
        scene = with_wrist_camera(trained_scene, scene) if args.wrist else scene
        write_whole(args.write_scene, scene.to_yaml())
        stored = policy.info.env_settings | whereabouts(args) | {"scene": scene.given}
        moved = make_cell(robot.task, stored, args.task_file, policy.path.parent)
        warnings = view_warnings(moved, policy.image_size_px)

    errors = correction.errors | (
        {"fov_error_deg": robot.camera_fov_deg - lens.fov_deg} if narrow else {}
    )
    if args.wrist:
        errors = {_OF_WRIST.get(name, name): error for name, error in errors.items()}
    limits = {name: policy.info.tolerance.get(name) for name in errors}
    beyond = [name for name, limit in limits.items() if limit is not None and errors[name] > limit]
    result = {
        "position_m": (fix.camera.position_m + (0, 0, robot.table_height_m)).tolist(),
        "orientation_xyzw": fix.camera.orientation_xyzw.tolist(),
        "sheet_at_m": centre_m,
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
        "retrain": _train_command(policy, cell, args) if args.write_scene else None,
    }
    (output.print_json if args.json else _print)(result)
    # Without joints the arm may be anywhere, and a tool that goes unseen may be the policy's fault.
    is_contradicted = options.joints_rad and arm.error_m is not None and not arm.agrees
    return 1 if warnings or is_contradicted or (beyond and not args.write_scene) else 0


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


def _write_sheet(args: argparse.Namespace) -> int:
    check_new_file(args.write_sheet, (".pdf", ".png"))
    sheet.write_sheet(args.pattern, args.write_sheet)
    if args.json:
        output.print_json({"sheet": str(args.write_sheet)})
    else:
        output.stdout.print(
            f"Wrote {args.write_sheet}. Print it at 100%, and tape it to the table with its lines "
            "along the x and y of the arm's base. --sheet-at-m then says where its centre is."
        )
    return 0


def _picture(args: argparse.Namespace, options: _Options, policy: Policy) -> tuple[Any, Lens]:
    lens = None
    if options.image_topic:
        rgb, lens = _from_ros(options.image_topic, policy)
    else:
        rgb = read_picture(args.photo)
    if args.calibration:
        lens = read_calibration(args.calibration, args.camera, options.image_topic or "")
    elif options.fov_deg:
        lens = Lens.ideal(rgb.shape[1], rgb.shape[0], options.fov_deg)
    if lens is None:
        raise InputError("the lens is unknown; give --calibration FILE, or at least --fov-deg")
    return rgb, lens.resized(rgb.shape[1], rgb.shape[0])


def _from_ros(topic: str, policy: Policy) -> tuple[np.ndarray, Lens | None]:
    if find_spec("rclpy") is None:
        raise InputError("--image-topic needs ROS 2; run `source /opt/ros/$ROS_DISTRO/setup.bash`")
    from t2rd_ros.survey import survey

    snapshot = diagnostics.Snapshot(robot_of(policy), {}, diagnostics.Topic(topic))
    survey(snapshot, None, _LISTEN_S, "/", use_sim_time=False)
    if snapshot.rgb is None:
        others = ", ".join(snapshot.image_topics) or "none"
        problem = snapshot.picture_problem or f"nothing came; the image topics are {others}"
        raise InputError(f"no picture from {snapshot.images.name}: {problem}")
    if snapshot.lens_problem:
        output.stderr.print(f"Ignoring CameraInfo: {snapshot.lens_problem}")
    return snapshot.rgb, None if snapshot.lens_problem else snapshot.lens


def _train_command(policy: Policy, cell: Cell, args: argparse.Namespace) -> str:
    stored = policy.info.env_settings | whereabouts(args)
    words = [
        "t2rd-train",
        "--task",
        str(args.task_file or cell.robot.task),
        "--scene",
        str(args.write_scene),
    ]
    for name in ("robot", "tool_frame", "base_frame"):
        words += [f"--{name.replace('_', '-')}", stored[name]] if name in stored else []
    return shlex.join([*words, "--out", f"runs/{args.write_scene.stem}"])


def _print(result: dict[str, Any]) -> None:
    say = output.stdout.print
    say(
        "With the sheet's centre at ({:g}, {:g}) m, ".format(*result["sheet_at_m"])
        + "the camera is at ({:.3f}, {:.3f}, {:.3f}) m ".format(*result["position_m"])
        + f"({result['corners']} corners fit to {result['misfit_px']:.2f} px)."
    )
    for note in result["notes"]:
        say(f"{note[0].upper()}{note[1:]}.")
    say("To put it where it was in training, stand behind it and:")
    for line in result["advice"] or ["leave it"]:
        say(f"  {line}")
    rows = [
        (
            name,
            f"{error:.3f}" if name.endswith("_m") else f"{error:.1f}",
            "unknown" if result["limits"][name] is None else f"{result['limits'][name]:g}",
            "too much" if name in result["beyond_limits"] else "",
        )
        for name, error in result["errors"].items()
    ]
    output.print_table(("", "error", "the policy's limit", ""), rows)
    if None in result["limits"].values():
        say("`t2rd tolerance POLICY --write FILE` measures the limits.")
    say(f"The overlay is {result['overlay']}.")
    if result["retrain"]:
        for warning in result["warnings"]:
            say(f"From where it is: {warning}")
        say(f"To train for where it is: {result['retrain']}")
    elif result["beyond_limits"]:
        say("Or leave it, and retrain with the file that --write-scene writes.")
