"""Settings from and to YAML, with messages that name what is wrong."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import yaml

from t2rd_core.errors import InputError
from t2rd_core.settings import RunSettings, Settings, preset_values

FORMAT_VERSION = 1


def resolve(given: dict[str, Any]) -> Settings:
    """Lay the given values over their preset. Numbers may be text, as flags and `3e-4` are."""
    choice: dict[str, Any] = {key: given[key] for key in ("preset", "task") if key in given}
    chosen = RunSettings.checked(choice, "settings")
    return Settings.checked(preset_values(chosen.preset, chosen.task) | given, "settings")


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
