"""Writes the reference of settings, commands and files in docs/reference from the schemas.

Each page has a template in this folder. A description is changed in its schema, and not here.
"""

from __future__ import annotations

import argparse
import importlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from pathlib import Path
from typing import Annotated, Any, get_args

import jinja2
from pydantic import TypeAdapter
from pydantic.fields import FieldInfo

from t2rd_cli import flags
from t2rd_cli.commands import train
from t2rd_cli.main import COMMANDS
from t2rd_core import migrations
from t2rd_core.arms.settings import PRESETS, ArmSettings
from t2rd_core.calibration.result import CameraDetails, Details
from t2rd_core.runtime.metadata import PolicyInfo
from t2rd_core.settings.idle import idle_settings
from t2rd_core.settings.resolve import resolve
from t2rd_core.settings.scene import Scene
from t2rd_core.settings.schema import GROUPS, Settings
from t2rd_core.studies.sweep_file import MAX_RUNS, SweepFile
from t2rd_ros.launch_plan import ARGUMENT_FIELDS
from t2rd_ros.node_settings import CameraSettings, PolicySettings, SimSettings

TEMPLATES = Path(__file__).parent
PAGES = TEMPLATES.parents[1] / "docs" / "reference"
COMMAND = "python scripts/reference/generate.py"

Fields = Mapping[str, FieldInfo]

_TRAINING_PRESETS = get_args(Settings.model_fields["preset"].annotation)
# A group that reach does not read by default shows its values for this run instead.
_EXAMPLES = {
    "benchmark": {"task": "cartpole-swingup"},
    "gym": {"task": "gym:ID"},
    "pixel_sac": {"protocol": "papers"},
    "dagger": {"task": "pick"},
}
_KINDS = {
    "integer": ("integer", "integers"),
    "number": ("number", "numbers"),
    "string": ("text", "names"),
    "boolean": ("true or false", "booleans"),
    "object": ("mapping", "mappings"),
}
# Behind a validator, pydantic leaves a limit under its own name.
_LIMITS = {
    "≥": ("minimum", "ge"),
    ">": ("exclusiveMinimum", "gt"),
    "≤": ("maximum", "le"),
    "<": ("exclusiveMaximum", "lt"),
}


def pages() -> dict[Path, str]:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals |= {
        "groups": GROUPS,
        "commands": {name: summary for name, (_, summary) in COMMANDS.items()},
        "launch_arguments": ARGUMENT_FIELDS,
        "nodes": {
            "policy_node": PolicySettings,
            "sim_node": SimSettings,
            "camera_node": CameraSettings,
        },
        "schemas": {"scene": Scene, "arm": ArmSettings, "sweep": SweepFile}
        | {"calibration": Details, "calibrated_camera": CameraDetails},
        "metadata": list(records(PolicyInfo)),
        "formats": migrations,
        "arm_presets": PRESETS,
        "max_runs": MAX_RUNS,
    }
    helpers = (
        intro,
        as_flags,
        example_for,
        keys_table,
        flags_table,
        settings_table,
        differences_table,
    )
    environment.globals |= {helper.__name__: helper for helper in helpers}
    note = f"<!-- Do not edit this page. `{COMMAND}` writes it from the schemas. -->\n\n"
    return {
        PAGES / path.stem: note + environment.get_template(path.name).render()
        for path in sorted(TEMPLATES.glob("*.md.jinja"))
    }


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [
        "| " + " | ".join(x.replace("|", r"\|") for x in row) + " |" for row in (columns, *rows)
    ]
    return "\n".join([lines[0], "|---" * len(columns) + "|", *lines[1:]])


def as_text(words: str) -> str:
    """One line, in which only backticks are markup."""
    pieces = re.split("(`[^`]*`)", " ".join(words.split()))
    pieces[::2] = [
        re.sub(r"([\\*]|\b_|\](?=[(\[]))", r"\\\1", x).replace("&", "&amp;").replace("<", "&lt;")
        for x in pieces[::2]
    ]
    return re.sub(r"`[^`]*`|(?<![\w-])(--\w[\w-]*)", _flag_as_code, "".join(pieces))


def _flag_as_code(match: re.Match[str]) -> str:
    return f"`{match[1]}`" if match[1] else match[0]


def described(name: str, description: str | None) -> str:
    text = (description or "").strip()
    if not re.fullmatch(r"[A-Z].*\.", text, re.DOTALL):
        raise ValueError(f"{name} needs a description in full sentences; then run `{COMMAND}`")
    return as_text(text)


def intro(schema: type) -> str:
    return described(schema.__name__, schema.__doc__)


def spelled(value: Any) -> str:
    """The value as it would be typed in YAML."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {spelled(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(spelled, value))}]"
    if isinstance(value, float):
        return f"{value:.10g}"
    return json.dumps(value) if isinstance(value, bool) else str(value)


def value_cell(value: Any) -> str:
    return "" if value in (None, "", (), [], {}) else f"`{spelled(value)}`"


def default_cell(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    return value_cell(field.get_default(call_default_factory=True))


def type_cell(field: FieldInfo) -> str:
    """The type or the choices, with the limits."""
    kind = Annotated[(field.annotation, *field.metadata)] if field.metadata else field.annotation
    return _in_words(TypeAdapter(kind).json_schema()).replace("<", "&lt;")


def _in_words(schema: dict[str, Any], is_plural: bool = False) -> str:
    if "anyOf" in schema:
        rest = {key: value for key, value in schema.items() if key != "anyOf"}
        return " or ".join(_in_words(x | rest) for x in schema["anyOf"] if x != {"type": "null"})
    if "enum" in schema:
        *first, last = (f"`{choice}`" for choice in schema["enum"])
        return f"{', '.join(first)} or {last}"
    if schema.get("type") == "array":
        least = schema.get("minItems", schema.get("min_length"))
        items = _in_words(schema["items"], is_plural=True)
        if least and least == schema.get("maxItems"):
            return f"{least} {items}"
        return f"{least} or more {items}" if least else f"list of {items}"
    kind = (
        "path"
        if schema.get("format") == "path"
        else _KINDS[schema.get("type", "object")][is_plural]
    )
    limits = {
        sign: spelled(schema[x]) for sign, keys in _LIMITS.items() for x in keys if x in schema
    }
    if "≥" in limits and ">" in limits:
        del limits["≥" if float(limits["≥"]) <= float(limits[">"]) else ">"]
    if limits.keys() == {"≥", "≤"}:
        return "{} from {} to {}".format(kind, *limits.values())
    return f"{kind} {' and '.join(f'{sign} {limit}' for sign, limit in limits.items())}".strip()


def keys_table(heading: str, fields: Fields) -> str:
    rows = [
        (f"`{name}`", type_cell(field), default_cell(field), described(name, field.description))
        for name, field in fields.items()
    ]
    return table((heading, "Type", "Default", "Description"), rows)


def records(record: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """A dataclass and all that it holds, each with the keys that lead to it."""
    yield path, record
    for name, field in record.__pydantic_fields__.items():
        for inner in _dataclasses_in(field.annotation):
            yield from records(inner, f"{path}.{name}".lstrip("."))


def _dataclasses_in(kind: Any) -> list[Any]:
    if is_dataclass(kind):
        return [kind]
    return [found for part in get_args(kind) for found in _dataclasses_in(part)]


class _Recorder(argparse.ArgumentParser):
    """Keeps the flags that are added to it, but not those of groups, which are the settings."""

    def __init__(self) -> None:
        super().__init__(add_help=False)
        self.added: list[argparse.Action] = []

    def add_argument(self, *names: Any, **how: Any) -> argparse.Action:
        self.added.append(super().add_argument(*names, **how))
        return self.added[-1]


def _typed(action: argparse.Action) -> str:
    """The flag with its placeholder. Choices have a column of their own."""
    if not action.option_strings:
        return f"`{action.dest.upper()}`"
    value = action.metavar or action.dest.upper()
    if action.nargs == 0 or "|" in value:
        return ", ".join(f"`{flag}`" for flag in action.option_strings)
    values = [value] if isinstance(value, str) else list(value)
    return f"`{' '.join([*action.option_strings, *values, *['...'] * (action.nargs == '+')])}`"


def flags_table(command: str) -> str:
    parser = _Recorder()
    if command == "train":
        train.add_arguments(parser)
        rows = [(_typed(action), described(action.dest, action.help)) for action in parser.added]
        return table(("Argument", "Description"), rows)
    options = importlib.import_module(f"t2rd_cli.commands.{COMMANDS[command][0]}").Options
    flags.add_flags(parser, options)
    rows = []
    for action in sorted(parser.added, key=lambda action: bool(action.option_strings)):
        field = options.model_fields[action.dest]
        kind, text = type_cell(field), described(action.dest, field.description)
        if field.annotation is bool:
            kind = "switch"
        elif "|" in str(action.metavar):
            kind = _in_words({"enum": str(action.metavar).split("|")})
        elif kind.startswith("list") and action.nargs is None:
            kind = "text, repeatable"
        rows.append((_typed(action), kind, default_cell(field), text))
    return table(("Argument", "Type", "Default", "Description"), rows)


def example_for(group: Any) -> dict[str, str]:
    """The choices of a run that reads this group of settings."""
    for choice, wanted in group.needs.items():
        if getattr(resolve({}).run, choice) not in wanted:
            return _EXAMPLES.get(wanted[0], {choice: wanted[0]})
    return {}


def as_flags(choices: dict[str, str]) -> str:
    return "`" + " ".join(f"--{name} {value}" for name, value in choices.items()) + "`"


def settings_table(group: Any) -> str:
    runs = [resolve(example_for(group) | {"preset": preset}) for preset in _TRAINING_PRESETS]
    rows = [
        (
            f"`{name}`",
            type_cell(field),
            *(value_cell(getattr(run, name)) for run in runs),
            described(name, field.description),
        )
        for name, field in group.model_fields.items()
    ]
    return table(("Setting", "Type", *_TRAINING_PRESETS, "Description"), rows)


def differences_table(preset: str, choices: Sequence[dict[str, str]]) -> str:
    """The values in which these runs differ from reach, other than those that have no effect."""
    usual = resolve({"preset": preset}).model_dump()
    columns = []
    for given in choices:
        run = resolve(given | {"preset": preset})
        left_out = {"task", *idle_settings(run)}
        values = run.model_dump().items()
        columns.append({k: x for k, x in values if x != usual[k] and k not in left_out})
    rows = [
        (f"`{name}`", *(f"`{spelled(x[name])}`" if name in x else "" for x in columns))
        for name in usual
        if any(name in column for column in columns)
    ]
    return table(("Setting", *map(as_flags, choices)), rows)


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8")
