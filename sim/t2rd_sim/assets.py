"""Meshes and photos that our dependencies ship."""

from __future__ import annotations

from importlib.metadata import PackageNotFoundError, distribution
from importlib.util import find_spec
from pathlib import Path

from t2rd_core.errors import InputError


def package_folder(name: str) -> Path:
    """Found without importing the package, which would be slow and print notices."""
    spec = find_spec(name)
    if spec is None or spec.origin is None:
        raise _missing(name)
    return Path(spec.origin).parent


def robotics_assets() -> Path:
    return package_folder("gymnasium_robotics") / "envs" / "assets"


def example_robots() -> Path:
    """The folder of example-robot-data's descriptions. It has no module to be found by."""
    share = "cmeel.prefix/share/example-robot-data/robots"
    try:
        return Path(str(distribution("example-robot-data").locate_file(share)))
    except PackageNotFoundError:
        raise _missing("example-robot-data") from None


def _missing(name: str) -> InputError:
    return InputError(f"the simulator needs the package {name}; run `pip install .` in T2RD")
