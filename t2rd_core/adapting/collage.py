"""Labelled images put together from real frames and the simulator's layers.

A few hundred of each make many thousand images, and nothing is rendered while learning.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from t2rd_core.adapting.labelling import RealFrames
from t2rd_core.adapting.twin import GOAL, TOOL, Images, Layers

_NEAR_GOAL_SHARE, _NEAR_GOALS = 0.5, 10  # a policy spends most of its time at the goal
_AROUND_GOAL = 0.04  # of the image's side


class Picks(NamedTuple):
    frames: np.ndarray
    tables: np.ndarray


def pick_tables(tips: np.ndarray, tables: Layers, rng: np.random.Generator) -> np.ndarray:
    """One for each place of the tool's tip, often with its goal or its object close by."""
    goals = tables.centres[:, rng.integers(GOAL.start, tables.centres.shape[1])]
    nearest = np.linalg.norm(goals - tips[:, None], axis=2).argsort(1)
    is_near = rng.random(len(tips)) < _NEAR_GOAL_SHARE
    ranks = rng.integers(np.where(is_near, min(_NEAR_GOALS, len(goals)), len(goals)))
    return nearest[np.arange(len(tips)), ranks]


def real_images(
    real: RealFrames,
    tables: Layers,
    picks: Picks,
    background: np.ndarray,
    elsewhere: np.ndarray,
    rng: np.random.Generator,
) -> Images:
    """Goal and clutter are painted in. Where `elsewhere`, the real arm is moved to their table."""
    frames = real.image[picks.frames].astype(np.float32)
    cover = real.cover[picks.frames][..., None]
    moved = frames * cover + tables.image[picks.tables] * (1 - cover)
    # The arm's real shadow falls on what is painted in.
    shade = ((frames.sum(3) + 20) / (background.sum(2) + 20)).clip(0.25, 1)
    shade = np.where(elsewhere[:, None, None] | (cover[..., 0] > 0), np.float32(1), shade)
    under = np.where(elsewhere[:, None, None, None], moved, frames)
    return _furnished(under, real, tables, picks, shade, rng)


def twin_images(
    arms: Layers, tables: Layers, picks: Picks, background: np.ndarray, rng: np.random.Generator
) -> Images:
    """The simulated arm, before the recording's background."""
    cover = arms.cover[picks.frames]
    under = arms.cutout[picks.frames] + background * (1 - cover[..., None])
    return _furnished(under, arms, tables, picks, np.ones_like(cover), rng)


def _furnished(
    under: np.ndarray,
    arms: RealFrames | Layers,
    tables: Layers,
    picks: Picks,
    shade: np.ndarray,
    rng: np.random.Generator,
) -> Images:
    count, side_px = under.shape[:2]
    hidden = arms.cover[picks.frames] * (arms.depth_m[picks.frames] < tables.depth_m[picks.tables])
    cover, shown = tables.cover[picks.tables][..., None], 1 - hidden[..., None]
    # Real things are often darker than drawn ones, and gloss washes their colours out.
    gain, gloss = rng.random((2, count, 1, 1, 1), np.float32)
    things = (0.55 + 0.6 * gain) * tables.cutout[picks.tables] + 70 * gloss**2 * cover
    images = under * (1 - cover * shown) + things * shade[..., None] * shown

    keypoints, in_view = tables.keypoints[picks.tables], tables.in_view[picks.tables]
    keypoints[:, TOOL], in_view[:, TOOL] = arms.keypoints[picks.frames][:, TOOL], 1.0
    window = (2 * round(_AROUND_GOAL * side_px) + 1,) * 2
    for index, centres in enumerate(tables.centres[picks.tables].clip(-1, 1)):
        for keypoint in range(GOAL.start, len(centres)):
            centre_px = ((centres[keypoint] + 1) / 2 * (side_px - 1)).tolist()
            share = cv2.getRectSubPix(arms.cover[picks.frames[index]], window, centre_px).mean()
            most = 0.0 if share > 0.97 else 0.5 if share > 0.7 else 1.0
            in_view[index, keypoint] = min(in_view[index, keypoint], most)
    return Images(images.clip(0, 255).astype(np.uint8), keypoints, in_view)
