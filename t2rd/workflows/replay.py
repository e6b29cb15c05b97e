"""Run a policy over a ROS bag, a LeRobot data set, a video or images, without ROS."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Annotated

from t2rd.workflows.options import Report, Say, UserPath, one_of, option
from t2rd.workflows.recording import RecordingOptions, urdf_for
from t2rd_core.arms.settings import load_arm, policy_for
from t2rd_core.cameras.perception import robot_of
from t2rd_core.errors import InputError
from t2rd_core.recordings.frames import paired, read_frames
from t2rd_core.recordings.replay import CSV_NAME, VIDEO_NAME, Given, replay
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.providers import DEVICES
from t2rd_core.runtime.spec import IMAGE, WRIST_IMAGE


class ReplayOptions(RecordingOptions):
    """The options of `t2rd replay`."""

    positional = ("policy", "recording")
    policy: str = option("A policy file, a run folder, or a shipped policy such as reach.", ...)
    recording: UserPath = option(
        "A bag or its folder, a LeRobot data set, a video, an image, or a folder of images.", ...
    )
    out: UserPath | None = option(
        "The folder for the results. The default is RECORDING_replay. Earlier results are never "
        "overwritten.",
        None,
        "DIR",
    )
    wrist_topic: str | None = option(
        "The second camera, for a policy with two cameras. It is named as for --topic.",
        None,
        "TOPIC",
    )
    wrist_only: bool = option(
        "Say that the recording, or its --topic, is from the second camera and not the first.",
        False,
    )
    arm: str | None = option(
        "An arm file, with which the tool's position is read from the recording's joints. A "
        "policy that takes the tool's position as an input gives no commands without it.",
        None,
        "FILE",
    )
    urdf: UserPath | None = option(
        "The arm's description, for --arm. The default is a bag's robot_description, and for a "
        "data set the arm that the policy was trained with.",
        None,
        "FILE",
    )
    device: Annotated[str, one_of(*DEVICES)] = option(
        "Where the policy runs.", "auto", "|".join(DEVICES)
    )


def replay_recording(options: ReplayOptions, say: Say) -> Report:
    policy = Policy(policy_for(str(options.policy), options.arm), options.device)
    recording = options.recording
    robot = robot_of(policy)
    arm = load_arm(options.arm, robot) if options.arm else None
    given = Given(_cameras(options, policy), arm is not None, arm.gripper_joint if arm else None)
    if (lacking := given.lacking(policy)) and not policy.spec.keypoints:
        raise InputError(f"this policy needs {lacking}")
    for name in ("urdf", "joint_unit"):
        if getattr(options, name) and not arm:
            raise InputError(f"--{name.replace('_', '-')} is for the joints, which need --arm")
    folder = options.out or Path(f"{recording.resolve().stem}_replay")
    left_out: list[str] = []
    read = partial(
        read_frames, recording, image_rate_hz=robot.control_rate_hz, warn=left_out.append
    )
    try:
        urdf = urdf_for(recording, options.urdf, policy) if arm else None
        frames = read(options.topic, arm, joint_unit=options.joint_unit, urdf=urdf)
        if options.wrist_topic:
            frames = paired(robot.cameras, (frames, read(options.wrist_topic, None)))
        summary = replay(policy, frames, folder, given)
    except InputError:
        for warning in dict.fromkeys(left_out):  # what was left out may be why
            say(warning)
        raise
    summary.warnings.update(left_out)
    paths = {"csv": str(folder / CSV_NAME), "video": str(folder / VIDEO_NAME)}
    about = {"has_keypoints": bool(policy.spec.keypoints), "cameras": given.cameras}
    return vars(summary) | paths | about | {"lacking": lacking or None}


def _cameras(options: ReplayOptions, policy: Policy) -> list[str]:
    """The inputs that the recording's cameras feed."""
    first, second = options.topic, options.wrist_topic
    if (second or options.wrist_only) and not robot_of(policy).wrist_camera:
        flag = "--wrist-topic" if second else "--wrist-only"
        raise InputError(f"{flag} is for a second camera, and this policy has only one")
    if not second:
        return [WRIST_IMAGE if options.wrist_only else IMAGE]
    if options.wrist_only or not first:
        raise InputError("give --topic and --wrist-topic, or --topic and --wrist-only")
    shorter, longer = sorted((first.strip("/"), second.strip("/")), key=len)
    if longer == shorter or longer.endswith(f".{shorter}"):
        raise InputError("--topic and --wrist-topic must be two cameras")
    return [IMAGE, WRIST_IMAGE]
