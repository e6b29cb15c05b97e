"""Writes results as a CSV, and as one HTML page that needs no other file."""

from __future__ import annotations

import base64
import csv
import io
import re
import textwrap
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from t2rd_core.studies.published import Published, published_beside
from t2rd_core.studies.results import Estimate, Results, Row, Run, looks_in, who_had_labels

_PANELS_ACROSS = 5
_CURVE_POINTS = 100
# By these an earlier report is known, which is all that a new one replaces.
CSV_MARK, HTML_MARK = b"task,training_look,preset,protocol,", b": T2RD report</title>"
_USERS_TEXT = ("task", "label", "method", "look")
# A spreadsheet runs `-dynamics` or `=1` as a formula. Set up for semicolons, it takes no notice of
# our quotes, so a cell may also begin after one of those, a tab or a line's end.
_BEFORE_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[-=+@])""")


def records(results: Results, name: str) -> list[dict[str, Any]]:
    """One for each row and look. `name` is the study's, which picks among the papers' tables."""
    return [
        key._asdict() | _record(row, look, published_beside(row, look, name))
        for key, rows in results.tables.items()
        for row in rows
        for look in looks_in(rows)
        if row.scores(look)
    ]


def success_text(row: Row, look: str) -> str:
    """With its 95% interval, or nothing for a task that defines no success."""
    if (estimate := row.success(look)) is None:
        return ""
    low, high = row.success_interval(look)
    return f"{estimate.mean:.0%} ({100 * low:.0f}–{100 * high:.0f})"


def to_csv(lines: list[dict[str, Any]]) -> str:
    guarded = [
        line | {name: _BEFORE_FORMULA.sub(r"\1'", line[name]) for name in _USERS_TEXT}
        for line in lines
    ]
    return _csv_line(lines[0]) + "".join(_csv_line(line.values()) for line in guarded)


def _csv_line(cells: Iterable[Any]) -> str:
    """The writer quotes a carriage return only if its own lines end in one."""
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue().removesuffix("\r\n") + "\n"


def to_html(results: Results, name: str) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("t2rd_core.studies", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return templates.get_template("report.html").render(
        name=name,
        results=results,
        looks_in=looks_in,
        who_had_labels=who_had_labels,
        success=success_text,
        published=partial(published_beside, preferred_source=name),
        curves=_curves,
    )


def _record(row: Row, look: str, published: Published | None) -> dict[str, Any]:
    scores, settings = row.scores(look), row.settings
    record: dict[str, Any] = {
        "label": row.label,
        "method": settings.method,
        "steps": settings.steps,
        "look": look,
        "stand_in": settings.uses_stand_in(look),
        "seeds": " ".join(map(str, scores)),
        "episodes": min(score.episodes for score in scores.values()),
    }
    figures: dict[str, tuple[Estimate | None, Callable[[Any], float], int]] = {
        "return": (row.mean_return(look), lambda score: score.mean_return, 2),
        "success": (row.success(look), lambda score: score.success_rate, 3),
    }
    for figure, (estimate, of_seed, digits) in figures.items():
        for part, value in zip(Estimate._fields, estimate or (None,) * 3, strict=True):
            record[f"{figure}_{part}"] = None if value is None else round(value, digits)
        by_seed = [str(round(x, digits)) for x in map(of_seed, scores.values()) if x is not None]
        # Brackets keep several from being summed, but a spreadsheet takes (0.17) for -0.17.
        listed = f"({' '.join(by_seed)})" if len(by_seed) > 1 else "".join(by_seed)
        record[f"{figure}_by_seed"] = listed or None
    for part, known in zip(Published._fields, published or (None,) * 3, strict=True):
        record[f"published_{part}"] = known
    low, high = row.success_interval(look) if row.success(look) else (None, None)
    for name, bound in (("success_low", low), ("success_high", high)):
        record[name] = None if bound is None else round(float(bound), 3)
    return record | {"had_labels": settings.uses_labels}


def _curves(rows: list[Row]) -> dict[str, str]:
    """Base64 SVGs by caption. Test curves exist only for runs with `test_every`."""
    metrics = {"Return in training, while exploring": "train/return"}
    metrics |= {f"Return on {look}": f"test/{look}/return" for look in looks_in(rows)}
    images = {}
    for caption, metric in metrics.items():
        curves = {row.label: _curve(row.runs, metric) for row in rows if not row.adapted}
        if drawn := {label: curve for label, curve in curves.items() if curve is not None}:
            images[caption] = _panels(drawn)
    return images


def _curve(runs: list[Run], metric: str) -> tuple[np.ndarray, np.ndarray] | None:
    """Steps, and every seed's values at them."""
    series = [np.array([(m["step"], m[metric]) for m in r.metrics if metric in m]) for r in runs]
    if min(map(len, series)) < 2:
        return None
    first, last = max(s[0, 0] for s in series), min(s[-1, 0] for s in series)
    steps = np.linspace(first, last, _CURVE_POINTS)
    return steps, np.array([np.interp(steps, *s.T) for s in series])


def _panels(curves: dict[str, tuple[np.ndarray, np.ndarray]]) -> str:
    """A panel for each row, with the other rows in grey, since a dozen colours cannot be read."""
    across = min(len(curves), _PANELS_ACROSS)
    down = -(-len(curves) // across)
    figure = Figure(figsize=(2.4 * across + 0.4, 1.9 * down + 0.3), layout="constrained")
    panels = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).ravel()
    for panel, (label, (steps, values)) in zip(panels, curves.items(), strict=False):
        for other_steps, others in curves.values():
            panel.plot(other_steps / 1000, others.mean(0), color="0.85", linewidth=0.7, zorder=0)
        panel.fill_between(steps / 1000, values.min(0), values.max(0), alpha=0.3, linewidth=0)
        panel.plot(steps / 1000, values.mean(0))
        title = "".join(x if x.isprintable() else " " for x in label)  # or the SVG is invalid
        panel.set_title(textwrap.fill(title, 32), fontsize=9, parse_math=False)
        panel.tick_params(labelsize=8, labelbottom=True)
        panel.spines[["top", "right"]].set_visible(False)
    for panel in panels[len(curves) :]:
        panel.set_visible(False)
    figure.supxlabel("thousands of steps", fontsize=9)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return base64.b64encode(svg.getvalue()).decode()
