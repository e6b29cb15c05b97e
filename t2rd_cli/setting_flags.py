"""A flag for every training setting."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from t2rd_core.settings.resolve import resolve
from t2rd_core.settings.schema import GROUPS

# By how a setting's name ends. The first that fits is taken.
_VALUE_NAMES = {
    "task": "TASK", "method": "METHOD", "look": "LOOK", "looks": "LOOK,...", "_frame": "LINK",
    "robot": "FILE", "scene": "FILE", "_weights": "FILE", "overlays": "DIR", "videos": "DIR",
    "textures": "DIR", "pretrained": "shipped|none|FILE",
    "_arguments": "YAML", "_settings": "YAML", "_m": "METRES", "_s": "SECONDS", "_px": "PIXELS",
    "_deg": "DEGREES", "_stops": "STOPS", "_levels": "LEVELS", "_share": "SHARE", "_rate": "RATE",
    "_probability": "SHARE", "_weight": "WEIGHT",
}  # fmt: skip


def add_setting_flags(parser: argparse.ArgumentParser) -> None:
    fast, paper = resolve({}), resolve({"preset": "paper"})
    for group in GROUPS.values():
        defaults = {}
        for name in group.model_fields:
            value, in_paper = (_as_typed(getattr(settings, name)) for settings in (fast, paper))
            same = value == in_paper or name == "preset"
            defaults[name] = value if same else f"{value}, or {in_paper} in the preset paper"
        _add_group(parser, group, defaults)


def add_own_flags(
    parser: argparse.ArgumentParser, group: type[BaseModel], names: Iterable[str]
) -> None:
    _add_group(parser, group, {name: group.model_fields[name].default for name in names})


def _add_group(
    parser: argparse.ArgumentParser, group: type[BaseModel], defaults: dict[str, Any]
) -> None:
    section = parser.add_argument_group((group.__doc__ or "").rstrip("."))
    for name, default in defaults.items():
        field = group.model_fields[name]
        options: dict[str, Any] = {"metavar": _value_name(name, field.annotation)}
        if field.annotation is bool:
            options = {"action": argparse.BooleanOptionalAction}
        usual = "" if default in (None, "") else f" The default is {default}."
        text = f"{field.description or ''}{usual}".replace("%", "%%")
        flag = f"--{name.replace('_', '-')}"
        section.add_argument(flag, default=argparse.SUPPRESS, help=text, **options)


def _value_name(name: str, kind: Any) -> str:
    if get_origin(kind) is Literal:
        return "|".join(map(str, get_args(kind)))
    by_ending = (value_name for ending, value_name in _VALUE_NAMES.items() if name.endswith(ending))
    return next(by_ending, {int: "N", float: "NUMBER"}.get(kind, "NAME"))


def _as_typed(value: object) -> object:
    if isinstance(value, dict):
        return None
    return ",".join(value) if isinstance(value, tuple) else value
