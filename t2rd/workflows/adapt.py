"""Fit a policy to a recording of the real cell."""

from __future__ import annotations

import json
import shutil
import time
from contextlib import ExitStack, closing
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from t2rd.workflows.options import MAX_SEED, PolicyOptions, Report, Say, UserPath, option
from t2rd.workflows.recording import RecordingOptions
from t2rd_core.arms.settings import policy_for
from t2rd_core.calibration.advice import Correction
from t2rd_core.cameras.perception import robot_of
from t2rd_core.control.arm_setup import ArmSetup
from t2rd_core.errors import InputError
from t2rd_core.files import write_whole
from t2rd_core.runtime.policy import Policy
from t2rd_core.settings.catalogue import DRAWN_ARM_FILE
from t2rd_core.settings.groups import MAX_EPISODES
from t2rd_core.settings.resolve import resolve

if TYPE_CHECKING:
    from t2rd_core.adapting.procedure import Adapted, Scores

POLICY_NAME, SCENE_NAME, REPORT_NAME = "policy.onnx", "scene.yaml", "report.json"
LOOK = "validation"  # it chooses between policies, which no test look may do


class AdaptOptions(RecordingOptions, PolicyOptions):
    """The options of `t2rd adapt`."""

    positional = ("policy", "recording")
    recording: UserPath = option(
        "A bag, a LeRobot data set, a video or a folder of images. One with joints works best.", ...
    )
    out: UserPath = option("A new or empty folder for the results.", ..., "DIR")
    arm: str | None = option(
        "An arm file, if the bag's joints have other names than the policy's.", None, "FILE"
    )
    without_goal: bool = option(
        "Say that the recording shows no goal. Objects of the goal's colour then stay in the "
        "images, and the policy learns to ignore them.",
        False,
    )
    steps: int = option(
        "The number of fine-tuning steps. The number of rendered images grows with it.",
        600,
        "N",
        ge=1,
        le=20_000,
    )
    episodes: int = option(
        "The number of simulated episodes in which each policy is scored, before and after.",
        24,
        "N",
        ge=1,
        le=MAX_EPISODES,
    )
    seed: int = option("The random seed of fine-tuning.", 0, "N", ge=0, le=MAX_SEED)
    t2rd_losses: bool = option(
        "Fine-tune with T2RD's losses, as is the default, or with the keypoint loss alone.", True
    )


def adapt(options: AdaptOptions, say: Say) -> Report:
    started_s, folder = time.monotonic(), options.out
    if folder.exists() and (not folder.is_dir() or any(folder.glob("[!.]*"))):
        raise InputError(f"{folder} holds something already; choose another folder with --out")
    policy = Policy(policy_for(str(options.policy), options.arm), "cpu")
    if policy.is_pointed:
        raise InputError("pick-any cannot be adapted; its outliner learns from no recording")
    warn = cache(lambda text: say(f"Warning: {text}."))
    with ExitStack() as until_written:
        adapted = _tune(policy, options, until_written, say, warn)
        elapsed_s = round(time.monotonic() - started_s)
        report = _report(adapted, policy, folder) | {"elapsed_s": elapsed_s}
        _write(adapted, report, policy, folder)
    for warning in adapted.warnings:
        warn(warning)
    return json.loads(json.dumps(report))  # with lists for tuples, as in the file


def _tune(policy: Policy, options: AdaptOptions, stack: ExitStack, say: Say, warn: Say) -> Adapted:
    # Torch and MuJoCo load only now, so that --help and a wrong option are answered at once.
    import torch

    from t2rd_core.adapting import procedure
    from t2rd_core.adapting.footage import collect
    from t2rd_core.adapting.network import Network
    from t2rd_core.learning.hardware import keep_freed_memory
    from t2rd_core.recordings.frames import read_frames
    from t2rd_core.training.run_folder import RunFolder
    from t2rd_sim.factory import rebuild_cell, rebuild_env
    from t2rd_sim.twin import CellTwin

    stack.enter_context(torch.random.fork_rng(devices=[]))  # the caller keeps its random state
    network, robot = Network(policy), robot_of(policy)
    names = (ArmSetup(options.arm, robot, {}).settings if options.arm else robot).joint_names
    frames = read_frames(
        options.recording,
        options.topic,
        None,
        joint_names=names,
        warn=warn,
        joint_unit=options.joint_unit,
    )
    footage = collect(policy, frames)
    if options.arm and not footage.joint_log:
        raise InputError(f"the recording has no joint states of {', '.join(names)}; drop --arm")
    where = options.sources(policy.path)
    cell, variation = rebuild_cell(policy.info, **where), resolve({}).randomisation
    tuning = procedure.Options(
        options.steps, options.episodes, options.seed, options.t2rd_losses, not options.without_goal
    )
    make_env = partial(rebuild_env, look=LOOK, **where)
    keep_freed_memory()
    with closing(CellTwin(cell, variation, policy.image_size_px, options.seed)) as twin:
        # Only now, so that a command that is refused leaves no folder.
        stack.callback(RunFolder(options.out).claim(resume=False).release)
        return procedure.adapt(policy, network, footage, twin, make_env, tuning, say)


def _report(adapted: Adapted, policy: Policy, folder: Path) -> Report:

    def figures(scores: Scores) -> dict[str, Any]:
        return {"held_out": asdict(scores.held_out), "simulation": scores.simulation.to_dict()}

    camera = None
    if (fit := adapted.camera) and (scene := adapted.scene):
        correction = Correction.between(fit.view.pose, robot_of(policy).camera.pinhole.pose)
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


def _write(adapted: Adapted, report: Report, policy: Policy, folder: Path) -> None:

    if (arm := policy.path.parent / DRAWN_ARM_FILE).is_file():
        shutil.copy(arm, folder)
    contents = {SCENE_NAME: adapted.scene.to_yaml().encode()} if adapted.scene else {}
    contents |= {POLICY_NAME: adapted.content, REPORT_NAME: json.dumps(report, indent=1).encode()}
    for name, content in contents.items():
        write_whole(folder / name, content)
