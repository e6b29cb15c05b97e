"""One file per method. A file's `METHOD` becomes available as `--method FILE_NAME`."""

from __future__ import annotations

import importlib
import pkgutil
from typing import TYPE_CHECKING

from t2rd_core.errors import InputError

if TYPE_CHECKING:
    from t2rd_core.learning.method import Method


def method_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]


def check_method(name: str) -> None:
    if name not in (names := method_names()):
        raise InputError(f"unknown method {name!r}; choose from {', '.join(names)}")


def find_method(name: str) -> type[Method]:
    check_method(name)
    return importlib.import_module(f"{__name__}.{name}").METHOD
