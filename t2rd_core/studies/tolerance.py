"""Success against each sim-to-real error alone, out to where the policy fails."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from t2rd_core.evaluation import Score
from t2rd_core.files import replacing_path

WORKS, FAILS = 0.8, 0.5  # success rates

# Each factor's sizes rise until it breaks any policy, or as far as the factor goes.
SIZES: dict[str, tuple[float, ...]] = {
    "camera_shift_m": (0.03, 0.05, 0.08, 0.12, 0.2, 0.3),
    "camera_tilt_deg": (3, 6, 10, 15, 25, 45),
    "camera_roll_deg": (3, 8, 15, 25, 45, 90),
    "fov_error_deg": (2, 5, 10, 20, 40),
    "wrist_shift_m": (0.005, 0.01, 0.02, 0.04, 0.1),
    "wrist_tilt_deg": (2, 4, 8, 15, 45),
    "exposure_stops": (0.5, 1, 2, 3, 5),
    "white_balance": (0.15, 0.3, 0.6, 1),
    "blur_px": (0.7, 1.2, 2, 3, 6),
    "noise_levels": (10, 25, 50, 100, 255),
    "light_tilt_deg": (60, 90),
    "shadow_share": (1,),
    "arm_shade": (0.4, 0.7, 1),
    "goal_shade": (0.2, 0.35, 0.6, 1),
    "clutter": (5, 15, 40, 100),
    "fov_wider_deg": (8, 15, 30),
    "tone_curve": (0.5, 1, 2),
    "soft_shadow": (0.5, 1),
    "highlights": (0.6, 1),
    "arm_finish": (0.2, 0.5, 1),
    "hand_tilt_deg": (5, 10, 15, 20, 30),
    "hand_turn_deg": (10, 20, 30, 45),
    "attachments": (5, 15, 30),
    "dull_share": (1,),
    "look_alikes": (3, 10, 30),
    "goal_cover": (0.3, 0.5, 0.75),
    "table_error_m": (0.002, 0.005, 0.01, 0.02, 0.03),
    "tool_error_m": (0.002, 0.005, 0.01, 0.02, 0.03),
    "object_size_error": (0.05, 0.1, 0.25, 0.5),
    "finger_error_m": (0.001, 0.002, 0.004, 0.008, 0.02),
    "joint_error_deg": (0.25, 0.5, 1, 2, 3),
    "sag_m": (0.002, 0.005, 0.01, 0.015, 0.02),
    "delay_s": (0.1, 0.2, 0.3, 0.4, 0.6, 1),
    "speed_error": (0.3, 0.6, 0.9),
    "lag_s": (0.1, 0.25, 0.5, 1, 2),
}


@dataclass(frozen=True)
class Curve:
    factor: str
    points: list[tuple[float, Score]]  # starts with no error

    @property
    def limit(self) -> float:
        """The largest size at which the policy works, as it does at every smaller one."""
        working = takewhile(lambda point: (point[1].success_rate or 0) >= WORKS, self.points)
        return max((size for size, _ in working), default=0.0)


def sweep(factors: list[str], score: Callable[[dict[str, float]], Score]) -> Iterator[Curve]:
    """`score` measures the policy under errors of exactly the given sizes."""
    undisturbed = score({})
    for factor in factors:
        points = [(0.0, undisturbed)]
        for size in SIZES[factor]:
            if (points[-1][1].success_rate or 0) < FAILS:
                break
            points.append((size, score({factor: size})))
        yield Curve(factor, points)


def plot(curves: list[Curve], path: Path) -> None:
    from matplotlib.figure import Figure  # slow to import

    columns = min(4, len(curves))
    rows = -(-len(curves) // columns)
    figure = Figure(figsize=(2.8 * columns, 2.1 * rows), layout="constrained")
    for index, curve in enumerate(curves):
        axes = figure.add_subplot(rows, columns, index + 1, xlabel=curve.factor, ylim=(0, 102))
        sizes = [size for size, _ in curve.points]
        low, high = zip(*(score.ci95 or (0, 0) for _, score in curve.points), strict=True)
        axes.fill_between(sizes, [100 * x for x in low], [100 * x for x in high], alpha=0.25)
        axes.plot(sizes, [100 * (score.success_rate or 0) for _, score in curve.points], "o-")
        axes.axhline(100 * WORKS, color="grey", linestyle=":")
        if index % columns == 0:
            axes.set_ylabel("success (%)")
    with replacing_path(path) as partial:
        figure.savefig(partial, dpi=90)
