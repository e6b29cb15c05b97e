"""Do the policies find real hands, bowls, cubes and discs in other labs' videos, and no others?

python -m benchmarks.real.frames FOLDER [--reach POLICY] [--pick POLICY] [--sheet sheet.png]

FOLDER has a folder for each lab, with its frames and labels.json. That file has `gripper`, `view`
and `frames`. Each frame has its `file`, the square `crop_px` (x, y, side) that the policy is given,
the scale `mm_per_px`, and `hand`: down, odd, absent or unclear. It may have the pixels `tip_px`,
`bowl_px`, `object_px` and a list `discs_px`. A place is null if there is no such thing in the crop,
and is left out if that is unclear. Our labels are model-labelled, to about 5 to 8 mm.

A thing is found if its keypoint is within 3 cm, whatever its confidence, and is also trusted if
that confidence is 0.5 or more. An absent thing is imagined if its confidence is 0.5 or more.
Frames from a wrist camera are left out, since these are the fixed camera's keypoints.
"""

from __future__ import annotations

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks.contact_sheet import write_sheet
from t2rd_core.cameras.perception import Decision, Perception
from t2rd_core.photos import read_image
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.spec import IN_VIEW

NEAR_MM = 30.0
# For each label, the index of its keypoint.
KEYPOINTS = {
    "reach": {"tip_px": 0, "discs_px": 3},
    "pick": {"tip_px": 0, "bowl_px": 3, "object_px": 4},
}
_SHEET_PX = 192


def frames_in(folder: Path) -> Iterator[tuple[str, dict[str, Any], np.ndarray]]:
    """The gripper, the labels and the crop of each frame."""
    for path in sorted(folder.glob("*/labels.json")):
        lab = json.loads(path.read_text())
        for frame in lab["frames"] if lab["view"] != "wrist" else ():
            x, y, side = frame["crop_px"]
            crop = read_image(path.parent / frame["file"])[y : y + side, x : x + side]
            yield lab["gripper"], frame, crop


def judged(frame: dict[str, Any], label: str, place: np.ndarray, confidence: float) -> list[str]:
    if frame[label] is None:
        return ["absent", *["imagined"] * (confidence >= IN_VIEW)]
    x, y, side = frame["crop_px"]
    misses_px = np.reshape(frame[label], (-1, 2)) - (x, y) - (place + 1) / 2 * side
    is_near = np.hypot(*misses_px.T).min() * frame["mm_per_px"] <= NEAR_MM
    verdict = "trusted" if is_near else "wrongly trusted"
    return ["present", *["found"] * bool(is_near), *[verdict] * (confidence >= IN_VIEW)]


def measure(task: str, policy: Policy, folder: Path) -> tuple[dict[str, Counter], list[np.ndarray]]:
    counts, images = defaultdict(Counter), []
    for gripper, frame, crop in frames_in(folder):
        perception = Perception(policy)
        decision = perception.look(crop, perception.robot.start_position_m)
        for label, index in KEYPOINTS[task].items():
            if label in frame and not (label == "tip_px" and frame["hand"] == "unclear"):
                name = label.removesuffix("_px")
                if label == "tip_px":
                    name += f", {gripper}, {frame['hand']}"
                # The controller goes by these two, which need not be those of the keypoints.
                own = {"tip_px": decision.confidence[0], "discs_px": decision.confidence[1]}
                confidence = float(own.get(label, decision.keypoint_confidence[index]))
                counts[name].update(judged(frame, label, decision.keypoints[index], confidence))
        images.append(_marked(crop, decision, KEYPOINTS[task]))
    return counts, images


def _marked(crop: np.ndarray, decision: Decision, keypoints: dict[str, int]) -> np.ndarray:
    image = cv2.resize(crop, (_SHEET_PX, _SHEET_PX), interpolation=cv2.INTER_AREA)
    for label, index in keypoints.items():
        if decision.keypoint_confidence[index] >= IN_VIEW:
            place_px = ((decision.keypoints[index] + 1) / 2 * _SHEET_PX).astype(int).tolist()
            cv2.circle(image, place_px, 3, (0, 255, 0), -1)
            cv2.putText(image, label[0], place_px, cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 255, 0))
    return image


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for task in KEYPOINTS:
        parser.add_argument(f"--{task}", default=task, metavar="POLICY")
    parser.add_argument("--sheet", type=Path, help="write the frames with the trusted keypoints")
    args, sheet = parser.parse_args(), []
    for task in KEYPOINTS:
        counts, images = measure(task, Policy(getattr(args, task), "cpu"), args.folder)
        sheet += images
        for name, count in sorted(counts.items()):
            print(f"{task}, {name}: " + ", ".join(f"{n} {what}" for what, n in count.items()))
        total = sum(counts.values(), Counter())
        print(f"{task}: {total['imagined']} of {total['absent']} absent things are imagined\n")
    if args.sheet:
        write_sheet(args.sheet, sheet, columns=12)


if __name__ == "__main__":
    main()
