"""`t2rd adapt`: fit a policy to a recording of the real cell."""

from __future__ import annotations

import argparse
import json
import shutil
import time
from contextlib import ExitStack, closing
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from t2rd_cli import output
from t2rd_cli.scoring import at_least
from t2rd_cli.world import add_moved_robot_flag, add_task_flag, whereabouts
from t2rd_core.errors import InputError
from t2rd_core.files import user_path, write_whole
from t2rd_core.settings.groups import MAX_EPISODES

if TYPE_CHECKING:
    from t2rd_core.adapting.procedure import Adapted, Scores
    from t2rd_core.runtime.policy import Policy

POLICY_NAME, SCENE_NAME, REPORT_NAME = "policy.onnx", "scene.yaml", "report.json"
LOOK = "validation"  # it chooses between policies, which no test look may do
_FIGURES = {
    "tool_error_mm": ("held out: error of the tool", "{:.1f} mm"),
    "tool_found_share": ("held out: tool found", "{:.0%}"),
    "goal_error_mm": ("held out: error of a painted goal", "{:.1f} mm"),
    "goal_found_share": ("held out: painted goal found", "{:.0%}"),
    "total_error_mm": ("held out: total error", "{:.1f} mm"),
    "success_rate": ("simulation: success", "{:.0%}"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("policy", help="a policy file, a run's folder, or reach or peg")
    add("recording", type=Path, help="a bag, best with joint states; a video; or pictures")
    add("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    add("--topic", help="the image topic, if the bag has several")
    add("--arm", help="an arm's YAML file, if the bag's joints have other names than the policy's")
    add("--without-goal", action="store_true", help="the recording shows none, only look-alikes")
    add("--steps", type=at_least(1, 20_000), default=600, help="of tuning (%(default)s)")
    episodes = at_least(1, MAX_EPISODES)
    add("--episodes", type=episodes, default=24, help="to compare in simulation (%(default)s)")
    add("--seed", type=at_least(0), default=0)
    add("--no-t2rd-losses", dest="t2rd_losses", action="store_false", help="keypoints' loss alone")
    add_moved_robot_flag(parser)
    add_task_flag(parser)
    output.add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    started_s, folder = time.monotonic(), user_path(args.out)
    if folder.exists() and (not folder.is_dir() or any(folder.glob("[!.]*"))):
        raise InputError(f"{folder} holds something already; choose another folder with --out")
    from t2rd_core.runtime.policy import Policy

    policy = Policy(args.policy, "cpu")
    with ExitStack() as until_written:
        adapted = _adapt(policy, args, folder, until_written)
        elapsed_s = round(time.monotonic() - started_s)
        report = _report(adapted, policy, folder) | {"elapsed_s": elapsed_s}
        _write(adapted, report, policy, folder)
    for warning in adapted.warnings:
        output.warn(warning)
    if args.json:
        output.print_json(report)
    else:
        _print(report)
    return 0


def _adapt(policy: Policy, args: argparse.Namespace, folder: Path, stack: ExitStack) -> Adapted:
    from t2rd_core.adapting.footage import collect
    from t2rd_core.adapting.network import Network
    from t2rd_core.adapting.procedure import Options, adapt
    from t2rd_core.arms.settings import load_arm
    from t2rd_core.cameras.perception import robot_of
    from t2rd_core.learning.hardware import keep_freed_memory
    from t2rd_core.recordings.frames import read_frames
    from t2rd_core.settings.randomisation import Variation
    from t2rd_core.settings.resolve import resolve
    from t2rd_core.training.run_folder import RunFolder
    from t2rd_sim.factory import rebuild_cell, rebuild_env
    from t2rd_sim.twin import CellTwin

    network, robot = Network(policy), robot_of(policy)
    names = load_arm(args.arm, robot).joint_names if args.arm else robot.joint_names
    recording, warn = user_path(args.recording), cache(output.warn)  # each cause once
    frames = read_frames(recording, args.topic, None, joint_names=names, warn=warn)
    footage = collect(policy, frames)
    if args.arm and not footage.joint_log:
        raise InputError(f"the recording has no joint states of {', '.join(names)}; drop --arm")
    where: dict[str, Any] = whereabouts(args) | {"folder": policy.path.parent}
    defaults: dict[str, Any] = resolve({}).variation
    cell, variation = rebuild_cell(policy.info, **where), Variation(**defaults)
    options = Options(args.steps, args.episodes, args.seed, args.t2rd_losses, not args.without_goal)
    make_env = partial(rebuild_env, look=LOOK, **where)
    keep_freed_memory()
    with closing(CellTwin(cell, variation, policy.image_size_px, args.seed)) as twin:
        # Only now, so that a command that is refused leaves no folder.
        stack.callback(RunFolder(folder).claim(resume=False).release)
        return adapt(policy, network, footage, twin, make_env, options, output.stderr.print)


def _report(adapted: Adapted, policy: Policy, folder: Path) -> dict[str, Any]:
    from t2rd_core.adapting.twin import View
    from t2rd_core.calibration.advice import Correction
    from t2rd_core.cameras.perception import robot_of

    def figures(scores: Scores) -> dict[str, Any]:
        return {"held_out": asdict(scores.held_out), "simulation": scores.simulation.to_dict()}

    camera = None
    if (fit := adapted.camera) and (scene := adapted.scene):
        correction = Correction.between(fit.view.pose, View.trained(robot_of(policy)).pose)
        camera = {
            "position_m": scene.camera_position_m,
            "orientation_xyzw": scene.camera_orientation_xyzw,
            "fov_deg": scene.camera_fov_deg,
            "errors": correction.errors,
            "advice": correction.in_words(),
            "lag_s": fit.lag_s,
            "match": round(fit.match, 3),
        }
    return {
        "format_version": 1,
        "policy": str(folder / POLICY_NAME),
        "adapted": adapted.rejected is None,
        "frames": adapted.frames,
        "before": figures(adapted.before),
        "after": figures(adapted.after),
        "rejected": figures(adapted.rejected) if adapted.rejected else None,
        "camera": camera,
        "scene": str(folder / SCENE_NAME) if camera else None,
        "warnings": adapted.warnings,
    }


def _write(adapted: Adapted, report: dict[str, Any], policy: Policy, folder: Path) -> None:
    from t2rd_core.settings.catalogue import DRAWN_ARM_FILE

    if (arm := policy.path.parent / DRAWN_ARM_FILE).is_file():
        shutil.copy(arm, folder)
    contents = {SCENE_NAME: adapted.scene.to_yaml().encode()} if adapted.scene else {}
    contents |= {POLICY_NAME: adapted.content, REPORT_NAME: json.dumps(report, indent=1).encode()}
    for name, content in contents.items():
        write_whole(folder / name, content)


def _print(report: dict[str, Any]) -> None:
    say = output.stdout.print
    say("Learned from {learned_from} frames, and held out {held_out}.".format(**report["frames"]))
    if camera := report["camera"]:
        say(
            "The camera is {camera_shift_m:.3f} m from its trained place, turned by "
            "{camera_tilt_deg:.1f}° and rolled by {camera_roll_deg:.1f}°. ".format(
                **camera["errors"]
            )
            + f"{report['scene']} has it where it is."
        )
    else:
        say("With no usable joint states, the camera is taken to stand where it was trained.")
    columns = ("before", "after" if report["adapted"] else "rejected")
    values = [report[column]["held_out"] | report[column]["simulation"] for column in columns]
    rows = [
        (words, *(form.format(value[name]) for value in values))
        for name, (words, form) in _FIGURES.items()
        if values[0][name] is not None
    ]
    output.print_table(("", *columns), rows)
    if report["adapted"]:
        say(f"Wrote {report['policy']} after {report['elapsed_s']} s.")
    else:
        say(f"Tuning made it worse, so {report['policy']} is the given policy, unchanged.")
