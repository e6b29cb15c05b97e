"""The files that we write: either whole or absent, and each with a version."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from t2rd_core.errors import InputError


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
