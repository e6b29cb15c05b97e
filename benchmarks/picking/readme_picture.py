"""Film pick-any for the README: python -m benchmarks.picking.readme_picture [--seed 0]

Each scenery shows the first of its runs that arrives and is a true success. All runs are printed.
"""

from __future__ import annotations

import argparse
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from t2rd.demo.stage import Stage
from t2rd_core.runtime.policy import Policy

PICTURE = Path(__file__).parents[2] / "docs/images/pick_any.gif"
LOOKS, TRIES = ("table4", "test3", "unseen"), 4
SIDE_PX, FRAME_S, SPEED, MOST_BYTES = 320, 0.1, 4, 1_600_000
ARROW_PX = np.array([(0, 0), (0, 21), (5, 16), (9, 24), (12, 22), (9, 15), (15, 15)])
FONT = ImageFont.load_default(15)


def frame(stage: Stage, text: str, pointer_px: np.ndarray, clicks_px: list) -> Image.Image:
    image = Image.new("RGB", (2 * SIDE_PX + 4, SIDE_PX + 26), "#11151c")
    image.paste(Image.fromarray(stage.view(3 * SIDE_PX)).reduce(3))
    panel = "outline" if stage.controller.decision.outline else "wrist_image"
    image.paste(Image.fromarray(stage.panels()[panel]), (SIDE_PX + 4, 0))
    draw = ImageDraw.Draw(image)
    for at_px in clicks_px:
        draw.ellipse([*(at_px - 8), *(at_px + 8)], outline="black", width=5)
        draw.ellipse([*(at_px - 7), *(at_px + 7)], outline="white", width=3)
    draw.polygon((pointer_px + ARROW_PX).ravel().tolist(), "white", "black")
    for words, x_px in ((text, 0.5 * SIDE_PX), ("What the policy sees", 1.5 * SIDE_PX)):
        draw.text((x_px, SIDE_PX + 13), words, "white", FONT, "mm")
    return image


def film(stage: Stage) -> list[Image.Image]:
    frames, clicks_px, pointer_px = [], [], np.array([0.5, 0.9]) * SIDE_PX
    side_px = stage.env.cell.task.least_image_px
    for text, pixel in zip(("Pick this", "Put it here"), stage.env.points().values(), strict=True):
        share = (pixel + 0.5) / side_px
        way_px, pointer_px = np.linspace(pointer_px, share * SIDE_PX, 6), share * SIDE_PX
        frames += [frame(stage, text, at_px, clicks_px) for at_px in way_px]
        clicks_px.append(pointer_px)
        frames += 4 * [frame(stage, text, pointer_px, clicks_px)]
        stage.point_at(tuple(2 * share - 1))
    away_px = np.full(2, -SIDE_PX)
    while not stage.is_still:
        stage.advance(SPEED * FRAME_S)
        frames.append(frame(stage, f"Simulated, at {SPEED} times the speed", away_px, []))
    return frames + 6 * frames[-1:]


def in_one_palette(frames: list[Image.Image]) -> list[Image.Image]:
    """And with no dithering, so that the file need not store again what stands still."""
    palette = Image.fromarray(np.vstack(frames[::5])).quantize(128, Image.Quantize.FASTOCTREE)
    return [one.quantize(palette=palette, dither=Image.Dither.NONE) for one in frames]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    frames = []
    with closing(Stage(Policy("pick-any", "cpu"), "plain", parser.parse_args().seed)) as stage:
        for look in LOOKS:
            for _ in range(TRIES):
                stage.change_look(look)
                run, is_true = film(stage), stage.env.cell.succeeded()
                print(f"{look}: a {'success' if is_true else 'failure'}, {stage.outcome}")
                is_kept = is_true and stage.outcome.arrived
                stage.new_scene()
                if is_kept:
                    frames += in_one_palette(run)
                    break
            else:
                raise SystemExit(f"none of {TRIES} runs succeeded in the look {look}")
    first, *others = frames
    first.save(PICTURE, save_all=True, append_images=others, duration=1000 * FRAME_S, loop=0)
    print(f"Wrote {PICTURE}: {(size := PICTURE.stat().st_size):,} bytes.")
    if size > MOST_BYTES:
        raise SystemExit("that is too large for the README; try another --seed")


if __name__ == "__main__":
    main()
