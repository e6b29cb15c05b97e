"""Settings from and to YAML, with messages that name what is wrong."""

from __future__ import annotations

from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from t2rd_core.errors import InputError
from t2rd_core.settings import RunSettings, Settings, preset_values

FORMAT_VERSION = 1
Model = TypeVar("Model", bound=BaseModel)


def resolve(given: dict[str, Any]) -> Settings:
    """Lay the given values over their preset."""
    chosen = validated(RunSettings, {key: given[key] for key in ("preset", "task") if key in given})
    return validated(Settings, preset_values(chosen.preset, chosen.task) | given)


def validated(model: type[Model], values: dict[str, Any]) -> Model:
    """Numbers may be text, as flags are, and as `3e-4` is to YAML."""
    for key in values:
        if key not in model.model_fields:
            close = get_close_matches(key, model.model_fields, n=1)
            hint = f"did you mean {close[0]!r}?" if close else "`t2rd-train --help` lists them all"
            raise InputError(f"unknown setting {key!r}; {hint}")
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise InputError("; ".join(map(_describe, error.errors()))) from None


def read_config(path: Path) -> dict[str, Any]:
    try:
        values = yaml.safe_load(path.expanduser().read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict | None):
        raise InputError(f"{path} must hold lines of the form `setting: value`")
    # Keys may be spelled like the flags.
    values = {str(key).replace("-", "_"): value for key, value in (values or {}).items()}
    version = values.pop("format_version", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this T2RD reads {FORMAT_VERSION}; "
            "upgrade T2RD"
        )
    return values


def to_yaml(settings: Settings) -> str:
    values = {"format_version": FORMAT_VERSION, **settings.model_dump()}
    return yaml.safe_dump(values, sort_keys=False)


def _describe(problem: Any) -> str:
    if not problem["loc"]:
        return str(problem["ctx"]["error"])
    return f"{problem['loc'][0]} is {problem['input']!r}: {problem['msg'].lower()}"
