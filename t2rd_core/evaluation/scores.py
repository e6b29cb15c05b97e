"""What an episode came to, and the score of many."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import asdict, dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BeforeValidator

GENTLE_FORCE_N = 30.0
_NanIfNone = Annotated[float, BeforeValidator(lambda value: math.nan if value is None else value)]


def wilson_interval(successes: int, episodes: int) -> tuple[float, float]:
    from scipy.stats import binomtest  # slow to import, and no worker needs it

    low, high = binomtest(successes, episodes).proportion_ci(method="wilson")
    return float(low), float(high)


class Episode(NamedTuple):
    success: bool | None
    total_reward: float
    final_speed_m_s: float | None  # the mean over the last steps
    final_error_m: float | None = None  # from the tool to the goal
    peak_force_n: float | None = None
    outcome: str | None = None  # the node's word for how the run ended, if it ran as the node


@dataclass(frozen=True)
class Spread:
    median: float
    p95: float

    @classmethod
    def of(cls, values: list[float]) -> Spread | None:
        return cls(*np.percentile(values, (50, 95)).tolist()) if values else None


@dataclass(frozen=True)
class Score:
    """Figures that a task does not define are None."""

    success_rate: float | None
    ci95: tuple[float, float] | None  # Wilson's interval
    mean_return: _NanIfNone  # a run as the node earns none
    episodes: int
    final_speed_m_s: float | None  # the median over successful episodes
    final_error_m: Spread | None = None
    peak_force_n: Spread | None = None
    gentle_share: float | None = None  # of episodes that stay under GENTLE_FORCE_N
    outcomes: dict[str, int] | None = None  # episodes by `Episode.outcome`
    false_arrivals: int | None = None  # failures that the node took for successes

    @classmethod
    def of(cls, episodes: list[Episode]) -> Score:
        count, mean_return = len(episodes), float(np.mean([e.total_reward for e in episodes]))
        if episodes[0].success is None:
            return cls(None, None, mean_return, count, None)
        successes = [episode for episode in episodes if episode.success]
        speeds = [e.final_speed_m_s for e in successes if e.final_speed_m_s is not None]
        errors_m = [e.final_error_m for e in episodes if e.final_error_m is not None]
        forces_n = [e.peak_force_n for e in episodes if e.peak_force_n is not None]
        outcomes = Counter(e.outcome for e in episodes if e.outcome)
        false_arrivals = sum(e.outcome == "arrived" and not e.success for e in episodes)
        return cls(
            success_rate=len(successes) / count,
            ci95=wilson_interval(len(successes), count),
            mean_return=mean_return,
            episodes=count,
            final_speed_m_s=float(np.median(speeds)) if speeds else None,
            final_error_m=Spread.of(errors_m),
            peak_force_n=Spread.of(forces_n),
            gentle_share=float(np.mean(np.less(forces_n, GENTLE_FORCE_N))) if forces_n else None,
            outcomes=dict(outcomes.most_common()) or None,
            false_arrivals=false_arrivals if outcomes else None,
        )

    def to_dict(self) -> dict[str, Any]:
        """For JSON, which has no NaN."""
        return asdict(self) | ({"mean_return": None} if math.isnan(self.mean_return) else {})

    def details(self) -> list[str]:
        """A sentence for each figure that `str` leaves out."""
        lines = []
        if error := self.final_error_m:
            lines.append(
                f"Final error: {1000 * error.median:.1f} mm median, "
                f"{1000 * error.p95:.1f} mm at the 95th percentile."
            )
        if force := self.peak_force_n:
            lines.append(
                f"Peak force: {force.median:.0f} N median, {force.p95:.0f} N at the 95th "
                f"percentile; under {GENTLE_FORCE_N:.0f} N in {self.gentle_share:.0%} of episodes."
            )
        if self.final_speed_m_s is not None:
            speed_mm_s = 1000 * self.final_speed_m_s
            lines.append(f"In the last second of a success it moves at {speed_mm_s:.1f} mm/s.")
        if self.outcomes:
            counts = ", ".join(f"{count} {name}" for name, count in self.outcomes.items())
            lines.append(f"The node's outcomes: {counts}; {self.false_arrivals} falsely arrived.")
        return lines

    def __str__(self) -> str:
        if self.success_rate is None or self.ci95 is None:
            return f"return {self.mean_return:.1f} over {self.episodes} episodes"
        return (
            f"{self.success_rate:.1%} success over {self.episodes} episodes "
            f"(95% interval {self.ci95[0]:.1%} to {self.ci95[1]:.1%})"
        ) + ("" if math.isnan(self.mean_return) else f", return {self.mean_return:.1f}")
