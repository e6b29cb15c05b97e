"""The files that we write, whole or not at all and each with a version, and YAML's way in."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import yaml

from t2rd_core.errors import InputError
from t2rd_core.migrations import Format


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is completely on disk."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_version(path: Path, found: object, known: int) -> None:
    if found != known:
        raise InputError(
            f"{path} has format version {found}, and this T2RD reads {known}; upgrade T2RD"
        )


def read_yaml(path: Path, version: int | Format | None = None) -> dict[str, Any]:
    """Keys may be spelled like flags. A file that names no version is taken for this one."""
    try:
        values = yaml.safe_load(path.expanduser().read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict | None):
        raise InputError(f"{path} must hold lines of the form `setting: value`")
    values = like_settings(values or {})
    if isinstance(version, Format):
        return version.upgraded(version.stamped(values), path)
    if version is not None:
        check_version(path, values.pop("format_version", version), version)
    return values


def like_settings(values: dict[Any, Any]) -> dict[str, Any]:
    return {str(key).replace("-", "_"): value for key, value in values.items()}


def to_versioned_yaml(values: dict[str, Any], version: int) -> str:
    versioned = {"format_version": version, **values}
    # Lists of numbers go on one line, but a file with no list must not become one line itself.
    has_parts = any(isinstance(value, list | tuple | dict) for value in values.values())
    return yaml.safe_dump(
        versioned, sort_keys=False, default_flow_style=None if has_parts else False
    )
