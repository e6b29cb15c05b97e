"""What an episode came to, and the score of many."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Episode(NamedTuple):
    success: bool | None
    total_reward: float
    final_speed_m_s: float | None  # the mean over the last steps


@dataclass(frozen=True)
class Score:
    """Figures that a task does not define are None."""

    success_rate: float | None
    ci95: tuple[float, float] | None  # Wilson's interval
    mean_return: float
    episodes: int
    final_speed_m_s: float | None  # the median over successful episodes

    @classmethod
    def of(cls, episodes: list[Episode]) -> Score:
        from scipy.stats import binomtest  # slow to import, and no worker needs it

        count, mean_return = len(episodes), float(np.mean([e.total_reward for e in episodes]))
        if episodes[0].success is None:
            return cls(None, None, mean_return, count, None)
        successes = [episode for episode in episodes if episode.success]
        low, high = binomtest(len(successes), count).proportion_ci(method="wilson")
        speeds = [e.final_speed_m_s for e in successes if e.final_speed_m_s is not None]
        speed = float(np.median(speeds)) if speeds else None
        return cls(len(successes) / count, (float(low), float(high)), mean_return, count, speed)

    def __str__(self) -> str:
        if self.success_rate is None or self.ci95 is None:
            return f"return {self.mean_return:.1f} over {self.episodes} episodes"
        return (
            f"{self.success_rate:.1%} success over {self.episodes} episodes "
            f"(95% interval {self.ci95[0]:.1%} to {self.ci95[1]:.1%}), "
            f"return {self.mean_return:.1f}"
        )
