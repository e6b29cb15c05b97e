"""What plays behind a benchmark task: the user's clips, or stand-ins that need no download."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain, count, cycle, islice
from pathlib import Path

import cv2
import numpy as np

from t2rd_core.errors import InputError
from t2rd_core.files import refuse_lfs_pointer
from t2rd_core.photos import find_files
from t2rd_core.recordings.videos import read_video
from t2rd_sim.randomisation import photos
from t2rd_sim.randomisation.textures import random_texture

Frames = Iterator[np.ndarray]  # square uint8 RGB images, without end

_SUFFIXES = (".mp4", ".avi", ".mkv", ".mov", ".webm", ".m4v")
_DISTRACTOR_FRAMES = 1000
_STAND_IN_CLIP_FRAMES = 250
_DISCS, _DISC_RADIUS_PX, _DISC_FIELD_PX, _DISC_STEP_S = 10, 4, 64, 0.01


def find_clips(videos: str, look: str) -> list[Path]:
    """The benchmark's own data folder has a subfolder for each look."""
    folder = Path(videos).expanduser()
    own = folder / look.removesuffix("_color")
    return find_files(own if own.is_dir() else folder, _SUFFIXES, "videos")


def looping_clip(path: Path, side_px: int) -> Frames:
    return cycle(_decoded(path, side_px))


def moving_photo(rng: np.random.Generator, side_px: int, speed: float) -> Frames:
    """The stand-in for the test looks' clips."""
    paths = photos.unseen_photos()
    photo = photos.load_photo(paths[rng.integers(len(paths))])
    return _tour(photos.random_cut(photo, rng), rng, side_px, speed)


def natural_video(clips: list[Path], rng: np.random.Generator, side_px: int) -> Frames:
    """A loop of 1,000 frames. This is a training look too, so its stand-in shows no photos."""

    def clip() -> Frames:
        if clips:
            return _decoded(clips[rng.integers(len(clips))], side_px)
        return islice(_tour(random_texture(rng), rng, side_px, 1.0), _STAND_IN_CLIP_FRAMES)

    return _short_loop(clip)


def bouncing_discs(rng: np.random.Generator, side_px: int) -> Frames:
    def clip() -> Frames:
        starts, speeds = rng.random((_DISCS, 2)), rng.uniform(-1, 1, (_DISCS, 2))
        levels = rng.integers(256, size=(_DISCS, 1), dtype=np.uint8)
        colours = cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)[:, 0, ::-1].tolist()
        for frame in count():
            places = np.abs((starts + speeds * frame * _DISC_STEP_S + 1) % 2 - 1)  # bounces
            field = np.zeros((_DISC_FIELD_PX, _DISC_FIELD_PX, 3), np.uint8)
            for centre, rgb in zip((places * _DISC_FIELD_PX).astype(int), colours, strict=True):
                cv2.circle(field, centre.tolist(), _DISC_RADIUS_PX, rgb, cv2.FILLED)
            yield cv2.resize(field, (side_px, side_px))

    return _short_loop(clip)


def _short_loop(clip: Callable[[], Frames]) -> Frames:
    frames = chain.from_iterable(clip() for _ in count())
    return cycle(islice(frames, _DISTRACTOR_FRAMES))


def _decoded(path: Path, side_px: int) -> Frames:
    refuse_lfs_pointer(path)
    try:
        for _, as_rgb in read_video(path):
            yield cv2.resize(as_rgb(), (side_px, side_px))
    except InputError as error:
        raise InputError(f"cannot read the video {path}; remove or replace it") from error


def _tour(image: np.ndarray, rng: np.random.Generator, side_px: int, speed: float) -> Frames:
    """A camera that pans, zooms and rolls smoothly over a square image."""
    phases, rates = rng.uniform(0, 2 * np.pi, 4), speed * rng.uniform(0.01, 0.04, 4)
    size_px = len(image)
    for frame in count():
        x, y, zoom, roll = np.sin(phases + rates * frame)
        centre = size_px * (0.5 + 0.2 * np.array([x, y]))
        view = cv2.getRotationMatrix2D(centre.tolist(), 10 * roll, (1.4 + 0.3 * zoom))
        view[:, 2] = view[:, 2] + (size_px / 2 - centre)
        cut = cv2.warpAffine(image, view, (size_px, size_px), borderMode=cv2.BORDER_REFLECT)
        yield cv2.resize(cut, (side_px, side_px), interpolation=cv2.INTER_AREA)
