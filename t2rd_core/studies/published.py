"""The papers' own figures, and which of our rows they may stand beside."""

from __future__ import annotations

import csv
from functools import cache
from typing import NamedTuple

from t2rd_core.settings.schema import PATHS
from t2rd_core.studies.results import Row, identity
from t2rd_core.studies.sweep_file import plan, sweeps_folder

_IGNORED = (*PATHS, "drawing")


class Published(NamedTuple):
    mean: float
    sd: float
    source: str  # the name of the sweep that regenerates its table


def published_beside(row: Row, look: str, preferred_source: str = "") -> Published | None:
    """Only for the very settings of a shipped sweep, and never for stand-in clips."""
    settings = row.settings
    if settings.preset != "paper" or settings.uses_stand_in(look):
        return None
    if settings.uses_stand_in(settings.look) or row.adapted != bool(row.runs[0].scores.adapted):
        return None
    found = _figures().get((identity(settings, _IGNORED), look), [])
    return min(found, key=lambda figure: figure.source != preferred_source, default=None)


@cache
def _figures() -> dict[tuple[str, str], list[Published]]:
    lines = list(csv.DictReader((sweeps_folder() / "published.csv").read_text().splitlines()))
    identities = {
        (source, run.variant, run.settings.task): identity(run.settings, _IGNORED)
        for source in {line["sweep"] for line in lines}
        for run in plan(sweeps_folder() / f"{source}.yaml", {"seeds": 0})
    }
    figures: dict[tuple[str, str], list[Published]] = {}
    for line in lines:
        key = (identities[line["sweep"], line["variant"], line["task"]], line["look"])
        figure = Published(float(line["mean"]), float(line["sd"]), line["sweep"])
        figures.setdefault(key, []).append(figure)
    return figures
