"""Finds a method by its name. Only the chosen one is imported, and torch with it.

The user's own method goes by the name of its file, such as steady.py. A name may come from a
stored file, so it never loads that code: only `load_method` does.
"""

from __future__ import annotations

import importlib
import importlib.util
import pkgutil
import sys
from pathlib import Path
from typing import Any

from t2rd_core.errors import InputError
from t2rd_core.files import user_path
from t2rd_core.settings.catalogue import DAGGER
from t2rd_core.settings.groups import MethodSettings

_BASE = "t2rd_core.learning.method:Method"
_LOADED: dict[str, Any] = {}  # its subclasses, by name


def method_names() -> list[str]:
    """The variants of SAC. DAGGER has a learner of its own."""
    modules = pkgutil.iter_modules([str(Path(__file__).parents[1] / "methods")])
    return [module.name for module in modules]


def is_own_method(name: str) -> bool:
    return name.endswith(".py")


def check_method(name: str) -> None:
    if name in _LOADED or name in (names := [*method_names(), DAGGER]):
        return
    if is_own_method(name):
        raise InputError(
            f"the method comes from {name}, and code is run only when you ask for it; "
            "say where it is with --method FILE.py"
        )
    raise InputError(f"unknown method {name!r}; choose from {', '.join(names)}, or give a FILE.py")


def find_method(name: str) -> Any:
    check_method(name)
    if name == DAGGER:
        raise InputError(f"this is for the variants of SAC, and the run's method is {DAGGER}")
    return _LOADED.get(name) or importlib.import_module(f"t2rd_core.methods.{name}").METHOD


def find_settings(name: str) -> type[MethodSettings]:
    """Those that the user's own method adds, which are known only once it is loaded."""
    return _LOADED[name].Settings if name in _LOADED else MethodSettings


def load_method(file: str | Path) -> str:
    """Runs the user's file, and gives the name by which its `METHOD` is found from now on."""
    path = user_path(file)
    spec = importlib.util.spec_from_file_location(f"t2rd_own_method_{path.stem}", path)
    if not (path.is_file() and spec and spec.loader):
        raise InputError(f"there is no Python file at {path}")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    kind = getattr(module, "METHOD", None)
    if not (isinstance(kind, type) and issubclass(kind, pkgutil.resolve_name(_BASE))):
        raise InputError(
            f"{path} must end with `METHOD = ` and a subclass of t2rd_core.learning.method.Method"
        )
    _LOADED[path.name] = kind
    return path.name
