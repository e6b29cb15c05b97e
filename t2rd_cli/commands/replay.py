"""`t2rd replay`: run a policy over a ROS 2 bag, a video or pictures, without ROS."""

from __future__ import annotations

import argparse
from pathlib import Path

from t2rd_cli import output
from t2rd_core.arms.settings import load_arm
from t2rd_core.cameras.perception import robot_of
from t2rd_core.errors import InputError
from t2rd_core.files import user_path
from t2rd_core.recordings.bag_files import absolute_topic
from t2rd_core.recordings.frames import paired, read_frames
from t2rd_core.recordings.replay import CSV_NAME, VIDEO_NAME, replay
from t2rd_core.runtime.policy import DEVICES, Policy


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("policy", help="a policy file, or a shipped one such as reach")
    parser.add_argument(
        "recording",
        type=Path,
        help="a ROS bag or its folder, a video, a picture or a folder of pictures",
    )
    parser.add_argument("--out", type=Path, help="the folder to write to; default: NAME_replay")
    parser.add_argument("--topic", help="the image topic, if the bag has several")
    parser.add_argument("--wrist-topic", help="that of the second camera, if the policy has two")
    parser.add_argument(
        "--arm", help="an arm's YAML file: compare the seen tool with the bag's joints"
    )
    parser.add_argument("--device", choices=DEVICES, default="auto")
    output.add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    policy = Policy(args.policy, args.device)
    robot = robot_of(policy)
    if robot.from_wrist and not (args.topic and args.wrist_topic):
        raise InputError("this policy has two cameras; give a bag, --topic and --wrist-topic")
    if args.wrist_topic and not robot.from_wrist:
        raise InputError("--wrist-topic is for a second camera, and this policy has only one")
    if args.wrist_topic and absolute_topic(args.wrist_topic) == absolute_topic(args.topic):
        raise InputError("--topic and --wrist-topic must be two cameras")
    arm = load_arm(args.arm, robot) if args.arm else None
    recording = user_path(args.recording)
    folder = user_path(args.out or f"./{recording.resolve().stem}_replay")
    left_out: list[str] = []
    frames = read_frames(recording, args.topic, arm, robot.control_rate_hz, warn=left_out.append)
    if args.wrist_topic:
        frames = paired(
            frames, read_frames(recording, args.wrist_topic, None, warn=left_out.append)
        )
    try:
        summary = replay(policy, frames, folder, arm.gripper_joint if arm else None)
    except InputError:
        for warning in dict.fromkeys(left_out):  # what was left out may be why
            output.stderr.print(warning)
        raise
    summary.warnings.update(left_out)
    table, video = folder / CSV_NAME, folder / VIDEO_NAME
    if args.json:
        output.print_json({**vars(summary), "csv": str(table), "video": str(video)})
        return 0
    output.stdout.print(f"{summary.commands} commands from {summary.frames} frames")
    for name, count in summary.seen.items():
        output.stdout.print(f"the policy sees the {name} in {count / summary.commands:.0%} of them")
    if summary.seen_tool_error_mm:
        output.stdout.print(
            "the seen tool is {median:.0f} mm from where the joints and the trained camera put it "
            "(median; {p95:.0f} mm at the 95th percentile)".format(**summary.seen_tool_error_mm)
        )
    elif arm:
        cause = "the joints never put the tool in the picture"
        if not policy.spec.keypoints:
            cause = "this policy gives no keypoints"
        output.stdout.print(f"the seen tool is not compared with the joints: {cause}")
    for warning, count in summary.warnings.items():
        output.stdout.print(f"{count} times: {warning}" if count > 1 else f"once: {warning}")
    output.stdout.print(f"wrote {table} and {video}")
    return 0
