"""The copies that a run keeps of the user's meshes and code, since the originals may change."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from t2rd_core.errors import InputError
from t2rd_core.files import Place, user_path, write_whole
from t2rd_core.settings.scene import MESH_KEYS

FOLDER = "inputs"


def keep_inputs(run: Path, scene: Mapping[str, Any], code_files: Iterable[Place]) -> None:
    """A copy that is there already is the one that the run began with, and stays."""
    copies = {_mesh_copy(run, key, file): Path(file) for key, file in _meshes(scene).items()}
    copies |= {_code_copy(run, file): user_path(file) for file in code_files}
    for copy, original in copies.items():
        if not copy.exists():
            write_whole(copy, original.read_bytes())


def with_kept_meshes(scene: Mapping[str, Any], run: Place) -> dict[str, Any]:
    copies = {key: _mesh_copy(Path(run), key, file) for key, file in _meshes(scene).items()}
    return {**scene, **{key: str(copy) for key, copy in copies.items() if copy.is_file()}}


def warn_of_changed_meshes(run: Path, scene: Mapping[str, Any]) -> None:
    for key, file in _meshes(scene).items():
        copy = _mesh_copy(run, key, file)
        if copy.is_file() and Path(file).is_file() and copy.read_bytes() != Path(file).read_bytes():
            logging.getLogger(__name__).warning(
                "%s has changed since this run began, so the run uses its own copy, %s.", file, copy
            )


def find_changed_code(run: Path, code_files: Iterable[Place]) -> str | None:
    """A sentence on the first file that differs from the run's copy. The copy is never run."""
    for file in map(user_path, code_files):
        copy = _code_copy(run, file)
        if copy.is_file() and file.is_file() and _lines(copy) != _lines(file):
            return f"{file} has changed since this run began, and the run's copy is {copy}"
    return None


def check_code(run: Path, code_files: Iterable[Place]) -> None:
    if change := find_changed_code(run, code_files):
        raise InputError(f"{change}; give that copy instead, or delete it to accept the change")


def _meshes(scene: Mapping[str, Any]) -> dict[str, str]:
    return {key: scene[key] for key in MESH_KEYS if isinstance(scene.get(key), str)}


def _mesh_copy(run: Path, key: str, file: str) -> Path:
    return run.absolute() / FOLDER / f"{key}{Path(file).suffix}"


def _code_copy(run: Path, file: Place) -> Path:
    return run / FOLDER / Path(file).name


def _lines(path: Path) -> list[bytes]:
    """So that another system's line endings are no change."""
    return path.read_bytes().splitlines()
