"""Meshes and photos that our dependencies ship."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path

from t2rd_core.errors import InputError


def package_folder(name: str) -> Path:
    """Found without importing the package, which would be slow and print notices."""
    spec = find_spec(name)
    if spec is None or spec.origin is None:
        raise InputError(f"the simulator needs the package {name}; run `pip install .` in T2RD")
    return Path(spec.origin).parent


def robotics_assets() -> Path:
    return package_folder("gymnasium_robotics") / "envs" / "assets"
