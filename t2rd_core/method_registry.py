"""Finds a method by its name. Only the chosen one is imported, and torch with it."""

from __future__ import annotations

import importlib
import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING

from t2rd_core.errors import InputError

if TYPE_CHECKING:
    from t2rd_core.learning.method import Method


def method_names() -> list[str]:
    modules = pkgutil.iter_modules([str(Path(__file__).with_name("methods"))])
    return [module.name for module in modules if module.name != "settings"]


def check_method(name: str) -> None:
    if name not in (names := method_names()):
        raise InputError(f"unknown method {name!r}; choose from {', '.join(names)}")


def find_method(name: str) -> type[Method]:
    check_method(name)
    return importlib.import_module(f"t2rd_core.methods.{name}").METHOD
