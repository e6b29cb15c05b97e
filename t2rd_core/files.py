"""Users' paths, the files that we write, whole or not at all, and the YAML files that we read."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from t2rd_core.errors import InputError
from t2rd_core.migrations import Format
from t2rd_core.yaml_text import MAX_BYTES, dump_yaml, parse_yaml

Place = str | os.PathLike[str]
FIGURE_MARK = b"Matplotlib"  # in a figure's header, which tells it from a photo of the same name
_MAX_NAME_BYTES, _MAX_PATH_BYTES = 255, 4000
_LFS_POINTER_START, _MAX_LFS_POINTER_BYTES = b"version https://git-lfs.github.com/spec/", 1024


def user_path(given: Place) -> Path:
    """With `~` filled in. What could be no file's name is refused."""
    try:
        path = Path(given).expanduser()
        spelled = os.fsencode(path)
    except RuntimeError:
        raise InputError(f"{given} begins with the home of a user that does not exist") from None
    except UnicodeError:
        raise InputError(f"{given!r} cannot be the name of a file") from None
    longest = max(map(len, spelled.split(b"/")))
    if b"\0" in spelled or longest > _MAX_NAME_BYTES or len(spelled) > _MAX_PATH_BYTES:
        raise InputError(f"{os.fspath(given)[:80]!r} cannot be the name of a file")
    return path


def has_content(path: Path) -> bool:
    """An empty file is what a full disk leaves, and must not block the next try."""
    return path.is_file() and path.stat().st_size > 0


def refuse_lfs_pointer(path: Path) -> None:
    """For readers of the user's files. Any other fault, such as a missing file, is left to them."""
    with suppress(OSError):
        is_small = path.is_file() and path.stat().st_size < _MAX_LFS_POINTER_BYTES
        if is_small and path.read_bytes().startswith(_LFS_POINTER_START):
            raise InputError(
                f"{path} is a Git LFS pointer, and not the file itself; run `git lfs install` and "
                "`git lfs pull` in its repository, or download the file again"
            )


def output_path(
    given: Place, suffixes: Collection[str], inputs: Iterable[Place | None] = (), mark: bytes = b""
) -> Path:
    """Where a command may write, asked before its work begins.

    A file that is there is replaced only if it may be an earlier output: it has one of `suffixes`,
    if there are any, has `mark` near its start, and is none of the command's `inputs`.
    """
    path = user_path(given)
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file in it")
    if not (above := next(x for x in path.absolute().parents if x.exists())).is_dir():
        raise InputError(f"cannot write {path}: {above} is a file, not a folder")
    if has_content(path):
        if any(x and user_path(x).exists() and path.samefile(user_path(x)) for x in inputs):
            raise InputError(f"{path} is an input of this command; write to another name")
        with path.open("rb") as file:
            if (suffixes and path.suffix.lower() not in suffixes) or mark not in file.read(4096):
                raise InputError(
                    f"{path} exists, and is no output of this command; move it or write elsewhere"
                )
    return path


def check_new_file(path: Path | None, suffixes: tuple[str, ...] = ()) -> None:
    """Called before the work, so that neither it nor an earlier file is lost."""
    if path is None:
        return
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"{path} must end in one of {', '.join(suffixes)}")
    if has_content(path):
        raise InputError(f"{path} exists already; remove it or choose another name")
    output_path(path, suffixes).parent.mkdir(parents=True, exist_ok=True)


@contextmanager
def replacing_path(path: Path) -> Iterator[Path]:
    """A name to write under, with the same suffix. It becomes `path` once it is all on disk."""
    if path.parent == Path("/dev") or path.is_fifo():  # such as /dev/stdout
        yield path
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.stem}.partial{path.suffix}")
    try:
        yield partial
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from None  # by its true name
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is completely on disk."""
    with replacing_path(path) as partial, partial.open("wb") as file:
        yield file


def write_whole(path: Path, content: str | bytes) -> None:
    with replacing(path) as file:
        file.write(content.encode(errors="replace") if isinstance(content, str) else content)


def read_yaml(
    path: Path, version: Format | None = None, first_of_many: bool = False
) -> dict[str, Any]:
    """Keys may be spelled like flags. A file that names no version is taken for this one.

    `first_of_many` is for a file with a document for each message, as `ros2 topic echo` gives.
    """
    refuse_lfs_pointer(user_path(path))
    try:
        with user_path(path).open("rb") as file:
            values = parse_yaml(file.read(MAX_BYTES + 1), path, first_of_many)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if not isinstance(values, dict | None):
        raise InputError(f"{path} must hold lines of the form `setting: value`")
    values = like_settings(values or {}, path)
    return version.upgraded(version.stamped(values), path) if version else values


def like_settings(values: dict[Any, Any], source: object = "it") -> dict[str, Any]:
    named: dict[str, Any] = {}
    for key, value in values.items():
        if (name := str(key).replace("-", "_")) in named:
            raise InputError(f"{source} gives {name} twice; keep one")
        named[name] = value
    return named


def to_versioned_yaml(values: dict[str, Any], version: int) -> str:
    versioned = {"format_version": version, **values}
    # Lists of numbers go on one line, but a file with no list must not become one line itself.
    has_parts = any(isinstance(value, list | tuple | dict) for value in values.values())
    return dump_yaml(versioned, default_flow_style=None if has_parts else False)
