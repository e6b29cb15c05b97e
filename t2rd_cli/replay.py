"""`t2rd replay`: run a policy over a ROS 2 bag or a video, without ROS."""

from __future__ import annotations

import argparse
from pathlib import Path

from t2rd_cli import output
from t2rd_core.runtime.arm import load_arm
from t2rd_core.runtime.perception import robot_of
from t2rd_core.runtime.policy import DEVICES, Policy
from t2rd_core.runtime.recordings import read_frames
from t2rd_core.runtime.replay import CSV_NAME, VIDEO_NAME, replay


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("policy", help="a policy file, or reach or peg")
    parser.add_argument("recording", type=Path, help="a bag's folder, .mcap or .db3, or a video")
    parser.add_argument("--out", type=Path, help="the folder to write to; default: NAME_replay")
    parser.add_argument("--topic", help="the image topic, if the bag has several")
    parser.add_argument("--arm", help="an arm's YAML file: read the tool's position from the bag")
    parser.add_argument("--device", choices=DEVICES, default="auto")
    output.add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    policy = Policy(args.policy, args.device)
    arm = load_arm(args.arm, robot_of(policy)) if args.arm else None
    recording = args.recording.expanduser()
    folder = (args.out or Path(f"{recording.resolve().stem}_replay")).expanduser()
    summary = replay(policy, read_frames(recording, args.topic, arm), folder)
    table, video = folder / CSV_NAME, folder / VIDEO_NAME
    if args.json:
        output.print_json({**vars(summary), "csv": str(table), "video": str(video)})
        return 0
    output.stdout.print(f"{summary.commands} commands from {summary.frames} frames")
    for warning, count in summary.warnings.items():
        output.stdout.print(f"{count} times: {warning}")
    output.stdout.print(f"wrote {table} and {video}")
    return 0
