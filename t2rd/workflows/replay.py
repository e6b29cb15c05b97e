"""Run a policy over a ROS bag, a video or images, without ROS."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from t2rd.workflows.options import CommandOptions, Report, Say, UserPath, one_of, option
from t2rd_core.arms.settings import load_arm
from t2rd_core.cameras.perception import robot_of
from t2rd_core.errors import InputError
from t2rd_core.recordings.bag_files import absolute_topic
from t2rd_core.recordings.frames import paired, read_frames
from t2rd_core.recordings.replay import CSV_NAME, VIDEO_NAME, replay
from t2rd_core.runtime.policy import DEVICES, Policy


class ReplayOptions(CommandOptions):
    """The options of `t2rd replay`."""

    positional = ("policy", "recording")
    policy: str = option("A policy file, a run folder, or a shipped policy such as reach.", ...)
    recording: UserPath = option(
        "A bag or its folder, a video, an image, or a folder of images.", ...
    )
    out: UserPath | None = option(
        "The folder for the results. The default is RECORDING_replay. Earlier results are never "
        "overwritten.",
        None,
        "DIR",
    )
    topic: str | None = option("The image topic, if the bag has several.")
    wrist_topic: str | None = option(
        "The second camera's topic, for a policy with two cameras. It needs a bag and --topic.",
        None,
        "TOPIC",
    )
    arm: str | None = option(
        "An arm file, with which the tool's position is read from the bag's joint states. A "
        "policy that takes the tool's position as an input needs it.",
        None,
        "FILE",
    )
    device: Annotated[str, one_of(*DEVICES)] = option(
        "Where the policy runs.", "auto", "|".join(DEVICES)
    )


def replay_recording(options: ReplayOptions, say: Say) -> Report:
    policy = Policy(options.policy, options.device)
    robot = robot_of(policy)
    if robot.wrist_camera and not (options.topic and options.wrist_topic):
        raise InputError("this policy has two cameras; give a bag, --topic and --wrist-topic")
    if options.wrist_topic and not robot.wrist_camera:
        raise InputError("--wrist-topic is for a second camera, and this policy has only one")
    if options.wrist_topic and absolute_topic(options.wrist_topic) == absolute_topic(
        options.topic or ""
    ):
        raise InputError("--topic and --wrist-topic must be two cameras")
    arm = load_arm(options.arm, robot) if options.arm else None
    recording = options.recording
    folder = options.out or Path(f"{recording.resolve().stem}_replay")
    left_out: list[str] = []
    frames = read_frames(recording, options.topic, arm, robot.control_rate_hz, warn=left_out.append)
    if options.wrist_topic:
        from_wrist = read_frames(recording, options.wrist_topic, None, warn=left_out.append)
        frames = paired(robot.cameras, (frames, from_wrist))
    try:
        summary = replay(policy, frames, folder, arm.gripper_joint if arm else None)
    except InputError:
        for warning in dict.fromkeys(left_out):  # what was left out may be why
            say(warning)
        raise
    summary.warnings.update(left_out)
    paths = {"csv": str(folder / CSV_NAME), "video": str(folder / VIDEO_NAME)}
    return vars(summary) | paths | {"has_keypoints": bool(policy.spec.keypoints)}
