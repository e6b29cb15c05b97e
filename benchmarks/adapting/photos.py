"""Does adapting on half of some real photographs lower the error on the other half?

python -m benchmarks.adapting.photos POLICY FOLDER --out DIR [--json] [flags of t2rd adapt]

FOLDER is as for real.photos. The command gets a bag of every second photograph, with the lens
and joints, and never the camera's true pose. The errors are measured by the true camera.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.adapting.bags import write_bag
from benchmarks.adapting.runs import ROWS, adapted, camera_errors, print_rows
from benchmarks.real.photos import NEAR_M, Album, Photo
from t2rd_cli import output
from t2rd_core.cameras.perception import Perception
from t2rd_core.errors import InputError
from t2rd_core.geometry.kinematics import Kinematics
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.policy import Policy
from t2rd_sim.arms import panda

APART_S = 5.0


def joints_rad(flange: Pose) -> np.ndarray:
    """The photographs come with no joints. Their elbow may be elsewhere than this one."""
    frames = (panda.BASE_FRAME, panda.FLANGE_FRAME)
    kinematics = Kinematics(panda.urdf(), panda.JOINT_NAMES, *frames, (0, 0, 0))
    pose_rad = np.array(panda.READY_POSE_RAD)
    for _ in range(100):
        pose_rad += 0.2 * kinematics.joint_step_rad(pose_rad, flange)
    return pose_rad


def errors(policy: Policy, album: Album, photos: list[Photo]) -> dict[str, Any]:
    """Of the fingertips, by the true camera."""
    perception = Perception(policy)
    perception.lens, robot = album.lens, album.seen_by_its_camera(perception.robot)
    seen = [perception.decide(p.rgb, APART_S * n, p.tool_m) for n, p in enumerate(photos)]
    pairs = zip(seen, photos, strict=True)
    errors_m = np.array([robot.seen_tool_error_m(one.keypoints, p.tool_m) for one, p in pairs])
    return {
        "median_error_mm": 1000 * float(np.median(errors_m)),
        "worst_error_mm": 1000 * float(errors_m.max()),
        "within_3_cm": int((errors_m <= NEAR_M).sum()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", help="a policy file, a run's folder, or reach")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--half", type=int, choices=(0, 1), default=0, help="to adapt on")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    output.add_json_flag(parser)
    args, more_flags = parser.parse_known_args()
    try:
        album = Album(args.folder)
    except InputError as error:
        parser.error(str(error))
    given, scored = album.photos[args.half :: 2], album.photos[1 - args.half :: 2]
    out, rows = args.out / f"half_{args.half}", {}
    if not (out / "bag").exists():
        out.mkdir(parents=True, exist_ok=True)
        frames = ((APART_S * n, joints_rad(p.flange), p.rgb) for n, p in enumerate(given))
        write_bag(out / "bag", frames, panda.JOINT_NAMES, album.lens)
    for name in args.rows:
        policy, figures = args.policy, {}
        if (flags := ROWS[name]) is not None:
            policy = out / name
            report = adapted(args.policy, out / "bag", policy, flags + more_flags)
            figures = camera_errors(report, album.camera)
        rows[name] = errors(Policy(policy, "cpu"), album, scored) | figures
    print_rows(rows, args.json)


if __name__ == "__main__":
    main()
