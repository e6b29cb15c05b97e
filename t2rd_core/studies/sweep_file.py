"""A sweep's YAML file, and the runs that it stands for."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from importlib import resources
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field

from t2rd_core.errors import InputError
from t2rd_core.files import like_settings, read_yaml, user_path
from t2rd_core.migrations import SWEEP
from t2rd_core.settings.groups import Count
from t2rd_core.settings.idle import idle_settings
from t2rd_core.settings.resolve import resolve, with_absolute_paths
from t2rd_core.settings.schema import Settings
from t2rd_core.typed import as_text, kinds_in
from t2rd_core.validation import CheckedSettings
from t2rd_core.yaml_text import plain

T = TypeVar("T")
MAX_RUNS = 2_000
# Which a list with commas and no brackets cannot tell from two values.
_ONE_NUMBER = {float: r"(^|\s)-?\d+,\d+(,?\s|$)", int: r"\d,0\d\d(\D|$)"}


def _as_list(value: Any) -> Any:
    """`sac, drq` and a lone value mean what the list would."""
    if type(value) is str:
        return [item.strip() for item in value.split(",")]
    return value if isinstance(value, list) else [value]


def _as_settings(value: Any) -> Any:
    return like_settings(value or {}) if isinstance(value, dict | None) else value


def _as_grid(value: Any) -> Any:
    grid = _as_settings(value)
    for name, given in grid.items() if isinstance(grid, dict) else ():
        if isinstance(given, str) and name in Settings.model_fields:
            kinds = kinds_in(Settings.model_fields[name].annotation)
            if any(re.search(_ONE_NUMBER[kind], given) for kind in kinds & _ONE_NUMBER.keys()):
                raise ValueError("write one number as 0.5 or 16000, and several as [0, 5]")
    return grid


Several = Annotated[list[T], BeforeValidator(_as_list), Field(min_length=1)]
Values = Annotated[dict[str, Any], BeforeValidator(_as_settings)]


class SweepFile(CheckedSettings):
    """The keys of a sweep file. It stands for every combination of task, seed, row and grid
    point."""

    tasks: Several[str] = ["reach"]
    """The tasks to train on. Your own task goes by the name of its file, such as `push.py`."""
    seeds: Several[Count] = [0]
    """The seeds, listed one by one. Ranges such as `0-2` are refused."""
    methods: Annotated[list[str], BeforeValidator(_as_list)] = []
    """The methods to compare, each of which is a row of the report. Your own method goes by the
    name of its file."""
    variants: Annotated[dict[str, Values], BeforeValidator(lambda value: value or {})] = {}
    """Further rows. Each maps the row's name to the training settings that it changes."""
    grid: Annotated[dict[str, Several[Any]], BeforeValidator(_as_grid)] = {}
    """Training settings, each with a list of values. Every row is trained with every
    combination."""
    settings: Values = {}
    """Training settings for every run. A variant, the grid and `--set` override them, in that
    order."""


@dataclass(frozen=True)
class PlannedRun:
    name: str  # its folder within the sweep's
    variant: str
    settings: Settings
    given: dict[str, Any] = field(default_factory=dict, compare=False)  # what the sweep sets
    flags: tuple[str, ...] = ()  # that load the user's own task and method


def sweeps_folder() -> Path:
    return Path(str(resources.files("t2rd_config"))) / "sweeps"


def shipped_sweeps() -> dict[str, Path]:
    return {path.stem: path for path in sorted(sweeps_folder().glob("*.yaml"))}


def find_sweep(name: str) -> Path:
    shipped, path = shipped_sweeps(), user_path(name)
    if not path.is_file() and name not in shipped:
        raise InputError(f"no sweep file at {path}; give one, or any of {', '.join(shipped)}")
    return path if path.is_file() else shipped[name]


def plan(path: Path, overrides: dict[str, Any], only: Collection[str] = ()) -> list[PlannedRun]:
    """Seed by seed, so that a sweep that is cut short has every row. Overrides beat the file."""
    lists = {key: overrides[key] for key in ("tasks", "seeds") if key in overrides}
    sweep = SweepFile.checked(read_yaml(path, SWEEP) | lists, str(path))
    common = {key: value for key, value in overrides.items() if key not in lists}
    variants = {method: {"method": method} for method in sweep.methods} | sweep.variants
    for values in (sweep.settings, sweep.grid, common, *variants.values()):
        if key := next((key for key in ("task", "seed") if key in values), None):
            raise InputError(f"{path}: a sweep takes its {key}s from `{key}s`, and not `{key}`")
    lengths = [sweep.seeds, sweep.tasks, variants or [""], *sweep.grid.values()]
    if (count := prod(map(len, lengths))) > MAX_RUNS:
        raise InputError(f"{path} stands for {count:,} runs, and a sweep has {MAX_RUNS:,} at most")
    points = [dict(zip(sweep.grid, x, strict=True)) for x in product(*sweep.grid.values())]
    runs = []
    for seed, task, point in product(sweep.seeds, sweep.tasks, points):
        for variant, own in (variants or {"": {}}).items():
            given = sweep.settings | own | point | common | {"task": task, "seed": seed}
            variant = variant or str(given.get("method", "t2rd"))
            at_point = [f"{key}={_in_label(value)}" for key, value in point.items()]
            label = " ".join([variant, *at_point])
            given = {"label": label, "video_episodes": 0} | with_absolute_paths(given)
            if given["label"] != label and "label" not in point:
                # A label that several rows get would make them one row of a report.
                is_shared = len(variants) > 1 and ("label" in common or "label" not in own)
                if apart := [variant] * is_shared + at_point * (len(points) > 1):
                    given["label"] = " ".join([str(as_text(given["label"])), *apart])
            settings = resolve(given, f"{path}, {label}")
            name = f"{_folder_name(settings.task)}/{_folder_name(label)}/seed-{seed}"
            runs.append(PlannedRun(name, variant, settings, given))
    name, count = Counter(run.name for run in runs).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path}: {count} runs would share the folder {name}; rename or drop one")
    rows = Counter((run.settings.task, run.settings.label, run.settings.seed) for run in runs)
    (_, label, _), count = rows.most_common(1)[0]
    if count > 1:
        raise InputError(f"{path}: {count} rows would share the label {label}; give each its own")
    names = list(dict.fromkeys(run.variant for run in runs))
    if unknown := [name for name in only if name not in names]:
        raise InputError(f"{path} has no {unknown[0]!r}, only {', '.join(names)}")
    return [run for run in runs if run.variant in (only or names)]


def with_own_code(runs: list[PlannedRun], files: dict[str, list[str]]) -> list[PlannedRun]:
    """`files` has the paths that were given for `task` and `method`. A sweep has only names."""
    flags = {
        (kind, Path(file).name): f"--{kind}={user_path(file).absolute()}"
        for kind, given in files.items()
        for file in given
    }
    wanted = [[(kind, getattr(run.settings, kind)) for kind in files] for run in runs]
    named = {key for keys in wanted for key in keys}
    if unused := flags.keys() - named:
        kind, name = min(unused)
        raise InputError(f"no run of this sweep has the {kind} {name}; add it to `{kind}s`")
    for kind, name in sorted(named - flags.keys()):
        if name.endswith(".py"):
            raise InputError(f"say where {name} is with --{kind} FILE.py; a sweep loads no code")
    return [
        replace(run, flags=tuple(flags[key] for key in keys if key in flags))
        for run, keys in zip(runs, wanted, strict=True)
    ]


def warnings_about(runs: list[PlannedRun]) -> list[str]:
    """Rows that cannot be compared, and values that have no effect on any run that gets them."""
    lines = []
    for task in dict.fromkeys(run.settings.task for run in runs):
        rows: dict[str, dict[str, None]] = defaultdict(dict)
        for run in (run for run in runs if run.settings.task == task):
            rows[run.settings.protocol][run.settings.label] = None
        if len(rows) > 1:
            groups = (f"{', '.join(labels)} under {protocol}" for protocol, labels in rows.items())
            lines.append(
                f"on {task} the rows differ in protocol, and cannot be compared: "
                f"{'; '.join(groups)}. --set protocol=papers puts all on the same terms"
            )
    reasons: dict[tuple[str, str], list[str | None]] = defaultdict(list)
    for run in runs:
        idle = idle_settings(run.settings)
        for name, value in run.given.items():
            reasons[name, str(value)].append(idle.get(name))
    lines += [f"{name} has no effect: {why[0]}" for (name, _), why in reasons.items() if all(why)]
    return list(dict.fromkeys(lines))


def _in_label(value: Any) -> Any:
    """A rate keeps its exponent, as in 1e-3. Folders are named by this, so it must not change."""
    spelling = getattr(value, "spelling", "")
    return spelling if re.fullmatch(r"[-+]?\d+[eE].*|.*\.\d*[eE]\d+", spelling) else plain(value)


def _folder_name(label: str) -> str:
    return re.sub(r"[^\w.=]+", "-", label.lower()).strip("-.")[:120] or "run"
