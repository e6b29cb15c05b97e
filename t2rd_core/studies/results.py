"""Gathers the runs below a folder into tables: a row for each set of settings, over its seeds."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from t2rd_core.errors import InputError
from t2rd_core.evaluation.scores import Score, wilson_interval
from t2rd_core.settings.idle import idle_settings
from t2rd_core.settings.schema import INCIDENTAL, Settings
from t2rd_core.training.run_folder import RunFolder, Scores


class Estimate(NamedTuple):
    """Over seeds. One seed has no spread."""

    mean: float
    ci95: float | None  # half the width of Student's interval
    sd: float | None

    @classmethod
    def of(cls, values: list[float]) -> Estimate:
        if len(values) == 1:
            return cls(values[0], None, None)
        sd = float(np.std(values, ddof=1))
        half_width = stats.t.ppf(0.975, len(values) - 1) * sd / len(values) ** 0.5
        return cls(float(np.mean(values)), float(half_width), sd)


class Run(NamedTuple):
    settings: Settings
    scores: Scores
    metrics: list[dict[str, float]]


@dataclass(frozen=True)
class Row:
    label: str
    runs: list[Run]
    adapted: bool = False  # its scores are those with learning at test time

    @property
    def settings(self) -> Settings:
        return self.runs[0].settings

    def scores(self, look: str) -> dict[int, Score]:
        """By seed."""
        by_seed = {
            run.settings.seed: run.scores.adapted if self.adapted else run.scores.exported
            for run in self.runs
        }
        return {seed: scores[look] for seed, scores in sorted(by_seed.items()) if look in scores}

    def mean_return(self, look: str) -> Estimate:
        return Estimate.of([score.mean_return for score in self.scores(look).values()])

    def success(self, look: str) -> Estimate | None:
        rates = [s.success_rate for s in self.scores(look).values() if s.success_rate is not None]
        if not rates:
            return None
        estimate, (low, high) = Estimate.of(rates), self.success_interval(look)
        if estimate.ci95 is None:
            return estimate
        return estimate._replace(ci95=max(estimate.ci95, estimate.mean - low, high - estimate.mean))

    def success_interval(self, look: str) -> tuple[float, float]:
        """Spans Student's over the seeds and Wilson's over all episodes, since few may agree."""
        scores = self.scores(look).values()
        over_seeds = Estimate.of([score.success_rate or 0.0 for score in scores])
        mean, half_width = over_seeds.mean, over_seeds.ci95 or 0.0
        episodes = sum(score.episodes for score in scores)
        low, high = wilson_interval(round(mean * episodes), episodes)
        return max(0.0, min(low, mean - half_width)), min(1.0, max(high, mean + half_width))


class TableKey(NamedTuple):
    task: str
    training_look: str
    preset: str
    protocol: str


@dataclass
class Results:
    tables: dict[TableKey, list[Row]] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # folder -> why


def looks_in(rows: list[Row]) -> list[str]:
    return list(dict.fromkeys(look for r in rows for run in r.runs for look in run.scores.exported))


def who_had_labels(rows: list[Row]) -> str:
    """For a table's heading. Labels are the simulator's true state and keypoints."""
    taught = [row.label for row in rows if row.settings.uses_labels]
    if len(taught) in (0, len(rows)):
        return "with the simulator's labels" if taught else "with no labels"
    return f"with the simulator's labels only for {', '.join(taught)}"


def what_is_learned(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(mode="json", exclude={"seed", *INCIDENTAL, *idle_settings(settings)})


def identity(settings: Settings, ignored: Iterable[str] = ()) -> str:
    """Equal for runs that differ only in their seed. It is text, as some settings are mappings."""
    learned = what_is_learned(settings)
    return json.dumps({key: learned[key] for key in learned.keys() - ignored}, sort_keys=True)


def gather(root: Path) -> Results:
    if not root.is_dir():
        raise InputError(f"{root} is not a folder; give a sweep's folder, or one that holds runs")
    results = Results()
    groups: dict[TableKey, dict[tuple, dict[int, Run]]] = defaultdict(lambda: defaultdict(dict))
    for folder in (RunFolder(config.parent) for config in sorted(root.rglob("config.yaml"))):
        try:
            settings, scores = folder.read_settings(), folder.read_scores()
            if scores is None:
                raise InputError("not finished")
            key = TableKey(settings.task, settings.look, settings.preset, settings.protocol)
            seeds = groups[key][settings.label, identity(settings)]
            if settings.seed in seeds:
                raise InputError("repeats the settings and the seed of another run")
            seeds[settings.seed] = Run(settings, scores, folder.read_metrics())
        except InputError as error:
            results.left_out[str(folder.path.relative_to(root))] = str(error)
    for key, table in groups.items():
        if rows := _labelled([list(seeds.values()) for seeds in table.values() if seeds]):
            results.tables[key] = rows
    if not results.tables:
        why = [f"; {folder}: {cause}" for folder, cause in results.left_out.items()]
        raise InputError(f"{root} holds no finished run{''.join(why[:3])}")
    return results


def _labelled(groups: list[list[Run]]) -> list[Row]:
    """Rows that would have the same name also show the settings in which they differ."""
    named = [
        (g[0].settings.label or g[0].settings.method, what_is_learned(g[0].settings))
        for g in groups
    ]
    rows = []
    for runs, (name, own) in zip(groups, named, strict=True):
        namesakes = [values for other, values in named if other == name]
        differing = [
            key for key in own if any(values.get(key, own[key]) != own[key] for values in namesakes)
        ]
        label = " ".join([name, *(f"{key}={own[key]}" for key in differing)])
        rows.append(Row(label, runs))
        if runs[0].scores.adapted:
            rows.append(Row(f"{label}, adapting", runs, adapted=True))
    return sorted(rows, key=lambda row: row.label)
