"""Pointed at real cubes, bowls and discs in other labs' videos, does pick-any outline them?

python -m benchmarks.real.outlines FOLDER [--sheet sheet.png]

FOLDER is that of real.frames. Each labelled place gets a window 24 cm wide, as from a camera a
metre away and 35 degrees above the table. Judge the outlines by eye, on the sheet. The script only
counts those that are found, have the label inside, and are of a plausible size.

For refusals, it is pointed at two random places in the lower half of each frame that have no edge
within 4 cm.
"""

from __future__ import annotations

import argparse
import json
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks.contact_sheet import write_sheet
from t2rd_core.cameras.annotation import draw_outline
from t2rd_core.photos import read_image
from t2rd_core.picking.window import WINDOW_PX, Outline, view_of, window_on
from t2rd_core.runtime.policy import Policy

WIDTH_MM, CLEAR_MM, _UP_RAD = 240.0, 40.0, math.radians(35)
SIZES_MM = {"object_px": (20, 100), "bowl_px": (80, 260), "discs_px": (25, 120)}
_WINDOW = window_on(np.zeros(3), np.array([math.cos(_UP_RAD), 0, math.sin(_UP_RAD)]), 0.24)


def outline_at(policy: Policy, rgb: np.ndarray, pixel: np.ndarray, mm_per_px: float) -> Outline:
    side_px = round(WIDTH_MM / mm_per_px)
    shift = np.column_stack([np.eye(2), side_px / 2 - pixel])
    image = cv2.warpAffine(rgb, shift, (side_px, side_px))
    image = cv2.resize(image, (WINDOW_PX, WINDOW_PX), interpolation=cv2.INTER_AREA)
    case = policy.info.known_case
    others = case.others(policy.spec) | {"window": image, "window_view": view_of(_WINDOW)}
    seen = policy.observe(case.image(policy.image_shape), np.array(case.tool_position_m), **others)
    return Outline(_WINDOW, image, seen.outline, float(seen.presence[0]))


def bare_places(rgb: np.ndarray, frame: dict, rng: np.random.Generator) -> np.ndarray:
    x, y, side = frame["crop_px"]
    edges = cv2.Canny(cv2.GaussianBlur(rgb, (0, 0), 1.5), 20, 50)
    clear_mm = frame["mm_per_px"] * cv2.distanceTransform(255 - edges, cv2.DIST_L2, 3)
    rows, columns = np.nonzero(clear_mm[y + side // 2 : y + side, x : x + side] > CLEAR_MM)
    return rng.permutation(np.column_stack([x + columns, y + side // 2 + rows]))[:2]


def outlines(policy: Policy, folder: Path) -> Iterator[tuple[str, Outline]]:
    rng = np.random.default_rng(0)
    for path in sorted(folder.glob("*/labels.json")):
        lab = json.loads(path.read_text())
        for frame in lab["frames"]:
            rgb = read_image(path.parent / frame["file"])
            frame["empty_px"] = bare_places(rgb, frame, rng).tolist()
            for label in (*SIZES_MM, "empty_px"):
                for pixel in np.reshape(frame.get(label) or [], (-1, 2)):
                    yield label, outline_at(policy, rgb, pixel, frame["mm_per_px"])


def is_plausible(label: str, outline: Outline) -> bool:
    if not outline.is_found:
        return False
    _, _, *sides_px = cv2.boundingRect(outline.mask.view(np.uint8))
    middle = slice(WINDOW_PX // 2 - 2, WINDOW_PX // 2 + 2)
    least_mm, most_mm = SIZES_MM[label]
    is_of_size = least_mm <= max(sides_px) * WIDTH_MM / WINDOW_PX <= most_mm
    return bool(is_of_size and outline.mask[middle, middle].any())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--policy", default="pick-any")
    parser.add_argument("--sheet", type=Path, help="write the labelled windows with their outlines")
    args, totals, rights, sheet = parser.parse_args(), Counter(), Counter(), []
    for label, outline in outlines(Policy(args.policy, "cpu"), args.folder):
        is_empty = label == "empty_px"
        totals[label] += 1
        rights[label] += not outline.is_found if is_empty else is_plausible(label, outline)
        if outline.is_found or not is_empty:
            sheet.append(
                cv2.resize(draw_outline(outline), (128, 128), interpolation=cv2.INTER_AREA)
            )
    for label, total in totals.items():
        verdict = "are refused" if label == "empty_px" else "have a plausible outline"
        print(f"{label.removesuffix('_px')}: {rights[label]} of {total} {verdict}")
    if args.sheet:
        write_sheet(args.sheet, sheet, columns=10)


if __name__ == "__main__":
    main()
