"""Does `t2rd adapt` bring a policy back in a path-traced cell that it was not made for?

python -m benchmarks.adapting.traced reach --out DIR [--episodes 12] [--json]

It records the arm being jogged, adapts with T2RD's losses and without them, and scores each policy
in closed loop. DIR keeps every step, so a second call does only what is missing. It needs what
benchmarks.path_traced.policies needs.

The cell has a black hand, blue fingers, a hard sun, and a camera that is 48 cm from its trained
place, turned by 34 degrees and rolled by 30. The bag has two minutes of jogging at 5 Hz.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.adapting.bags import write_bag
from benchmarks.adapting.runs import ROWS, adapted, camera_errors, print_rows
from benchmarks.arguments import at_least
from benchmarks.contact_sheet import write_sheet
from benchmarks.path_traced.camera import SIDE_PX
from benchmarks.path_traced.lab import Lab
from benchmarks.path_traced.policies import BLENDER_PROBES, measure
from t2rd_cli import output
from t2rd_core.cameras.perception import robot_of
from t2rd_core.evaluation import Score
from t2rd_core.files import replacing_path, write_whole
from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.spec import IMAGE

RECORDING_S, RECORDING_SEED = 120.0, 10**6  # no episode has that seed


def row(name: str, lab: Lab, args: argparse.Namespace) -> dict[str, Any]:
    policy, figures, robot = args.policy, {}, lab.cell.robot
    if (flags := ROWS[name]) is not None:
        if not (bag := args.out / "bag").exists():
            frames = list(lab.jog(RECORDING_S, args.rate_hz, RECORDING_SEED))
            lens = Lens.ideal(SIDE_PX, SIDE_PX, robot.camera.fov_deg)
            write_bag(bag, frames, robot.joint_names, lens)
        report = adapted(policy, bag, args.out / name, flags)
        policy, figures = args.out / name, {"elapsed_s": report["elapsed_s"]}
        figures |= camera_errors(report, lab.cell.mounts[IMAGE])
    if not (scores := args.out / f"{name}_{args.episodes}.json").exists():
        episodes, images = measure(Policy(policy, "cpu"), [], range(args.episodes), lab=lab)
        with replacing_path(scores.with_suffix(".png")) as sheet:
            write_sheet(sheet, images, columns=min(8, len(images)))
        write_whole(scores, json.dumps(Score.of(episodes).to_dict()))
    score = json.loads(scores.read_text())
    error_mm = np.round(1000 * score["final_error_m"]["median"], 1)
    return {"success_rate": score["success_rate"], "final_error_mm": error_mm} | figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", help="a policy file, or reach or peg")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--episodes", type=at_least(1), default=12)
    parser.add_argument("--rate-hz", type=at_least(1), default=5, help="of the recording")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--probe", type=Path, default=Path(BLENDER_PROBES, "interior.exr"))
    output.add_json_flag(parser)
    args = parser.parse_args()
    if not args.probe.is_file():
        parser.error(f"there is no {args.probe}; install blender-data, or give --probe FILE.exr")
    lab = Lab(robot_of(Policy(args.policy, "cpu")).task, args.probe)
    rows = {name: row(name, lab, args) for name in args.rows}
    print_rows(rows, args.json)


if __name__ == "__main__":
    main()
