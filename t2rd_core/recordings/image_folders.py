"""A folder of images as a recording: which camera took each, and in what order."""

from __future__ import annotations

import re
from collections import Counter
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path

from t2rd_core import photos
from t2rd_core.errors import InputError

# No frame stack spans such a gap, and joints that are interpolated hardly feel what lies across it.
EPISODE_GAP_S = 10.0
_EPISODE = re.compile(r"ep(isode)?[-_ ]?\d+", re.IGNORECASE)
_NUMBER = re.compile(r"(cam(?:era)?[-_]?\d\d?)(?!\d)|\d+", re.IGNORECASE)  # or a camera's name
_LEAST_SERIES = 3  # images whose names differ only in their numbers


def camera_images(folder: Path, wanted: str | None, rate_hz: float) -> list[tuple[float, Path]]:
    """The images of one camera, with times that those of the folder's other cameras share."""
    paths = sorted(photos.find_images(folder), key=_in_order)
    cameras = _cameras_of([path.relative_to(folder) for path in paths])
    names = sorted(set(cameras))
    if wanted and "*" in wanted and (matches := [x for x in names if fnmatchcase(x, wanted)]):
        chosen = dict.fromkeys(matches, matches[0])
    else:
        remedy = "; if one camera took them all, give --topic '*'"
        name = choose_camera(names, wanted, folder, remedy)
        chosen = {name: name}
    counts: Counter[tuple[str, str]] = Counter()
    timed = []
    for path, camera in zip(paths, cameras, strict=True):
        episode = "/".join(filter(_EPISODE.fullmatch, path.relative_to(folder).parts[:-1]))
        if camera in chosen:
            timed.append((episode, counts[episode, chosen[camera]] / rate_hz, path))
        counts[episode, chosen.get(camera, camera)] += 1
    episodes = sorted({episode for episode, _ in counts}, key=_in_order)
    starts_s = {episodes[0]: 0.0}
    for before, episode in pairwise(episodes):
        longest = max(counts[before, name] for name in names)
        starts_s[episode] = starts_s[before] + longest / rate_hz + EPISODE_GAP_S
    return sorted((starts_s[episode] + time_s, path) for episode, time_s, path in timed)


def choose_camera(names: list[str], wanted: str | None, folder: Path, remedy: str = "") -> str:
    """`wanted` may be the last part of a name, as `front` is of `observation.images.front`."""
    if wanted is None and len(names) == 1:
        return names[0]
    if wanted and (ending := wanted.strip("/")):
        matches = [name for name in names if name.endswith((f".{ending}", f"/{ending}"))]
        if ending in names or len(matches) == 1:
            return ending if ending in names else matches[0]
    if len(names) == 1:
        raise InputError(f"{folder} has one camera, {names[0]}, and none called {wanted}")
    raise InputError(
        f"{folder} holds the images of {len(names)} cameras; choose one with --topic: "
        f"{', '.join(names)}{remedy}"
    )


def _cameras_of(paths: list[Path]) -> list[str]:
    """By the folder, but for episodes' folders, and by the file's name where one mixes series."""
    folders = [Path(*(x for x in path.parts[:-1] if not _EPISODE.fullmatch(x))) for path in paths]
    series = [_NUMBER.sub(r"\1", path.stem).strip("-_. ") or "numbered" for path in paths]
    pairs = list(zip(folders, series, strict=True))
    long = Counter(folder for (folder, _), n in Counter(pairs).items() if n >= _LEAST_SERIES)
    return [str(folder / name if long[folder] > 1 else folder) for folder, name in pairs]


def _in_order(path: Path | str) -> str:
    """So that 2.png comes before 10.png."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(path))
