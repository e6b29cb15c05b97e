"""One line on many runs: their outcomes, false arrivals and forces."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

SPEED_SCALES = (0.25, 1.0)  # the presets', and full speed


class Played(NamedTuple):
    outcome: str
    reason: str
    success: bool  # the truth
    peak_force_n: float
    final_force_n: float  # a second after the end


def summary(runs: Sequence[Played]) -> str:
    outcomes = Counter(run.outcome for run in runs).most_common()
    false = sum(run.outcome == "arrived" and not run.success for run in runs)
    peak_n = max(run.peak_force_n for run in runs)
    left_n = max(run.final_force_n for run in runs)
    names = ", ".join(f"{count} {name}" for name, count in outcomes)
    return f"{names}; {false} false, peak {peak_n:.0f} N, {left_n:.0f} N left"
