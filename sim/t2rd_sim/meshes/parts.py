"""The drawn surface of an arm, as plain arrays that go into a MuJoCo model or into a file."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, BinaryIO
from zipfile import BadZipFile

import numpy as np

from t2rd_sim.gl import mujoco

HIDDEN_GROUP = 3  # of geoms that only touch or weigh
UNREADABLE = (OSError, EOFError, KeyError, TypeError, ValueError, BadZipFile)
_ARRAYS = ("vertices_m", "faces", "normals", "uv", "texture")
_CACHE_VERSION = 1  # raise it with any change to the result, or old caches will be used


@dataclass(frozen=True, eq=False)
class Part:
    """What one link has in one material."""

    link: int
    rgb: tuple[float, ...]
    vertices_m: np.ndarray  # [V, 3], in the link's frame
    faces: np.ndarray  # [F, 3]
    normals: np.ndarray | None = None  # [V, 3]
    uv: np.ndarray | None = None  # [V, 2], from the texture's top left corner
    texture: np.ndarray | None = None  # uint8 RGB


def draw(spec: Any, body: Any, parts: Sequence[Part], name: str, **placement: Any) -> None:
    """Add the parts to the body as geoms `name_0`, `name_1`..., which weigh and touch nothing."""
    for index, part in enumerate(parts):
        geom, asset = f"{name}_{index}", f"arm_{name}_{index}"
        mesh = spec.add_mesh(name=asset, inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL)
        mesh.uservert, mesh.userface = part.vertices_m.ravel().tolist(), part.faces.ravel().tolist()
        if part.normals is not None:
            mesh.usernormal = part.normals.ravel().tolist()
        material = spec.add_material(name=asset, rgba=(*part.rgb, 1))
        if part.texture is not None and part.uv is not None:
            mesh.usertexcoord = part.uv.ravel().tolist()
            height_px, width_px, _ = part.texture.shape
            kind = mujoco.mjtTexture.mjTEXTURE_2D
            texture = spec.add_texture(name=asset, type=kind, width=width_px, height=height_px)
            texture.data = part.texture.tobytes()
            material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = asset
        look = {"meshname": asset, "material": asset}
        body.add_geom(spec.find_default("arm"), name=geom, density=0, **look, **placement)


def write_parts(file: BinaryIO | Any, parts: Sequence[Part], facts: Any = None) -> None:
    """An .npz file. `facts` is whatever JSON can hold."""
    arrays: dict[str, Any] = {
        f"{index}.{name}": array
        for index, part in enumerate(parts)
        for name in _ARRAYS
        if (array := getattr(part, name)) is not None
    }
    header = {"parts": [(part.link, part.rgb) for part in parts], "facts": facts}
    np.savez_compressed(file, header=json.dumps(header), **arrays)


def read_parts(path: Path) -> tuple[list[Part], Any]:
    """Raises one of `UNREADABLE`."""
    with path.open("rb") as opened, np.load(opened, allow_pickle=False) as file:
        header = json.loads(str(file["header"]))
        parts = [
            Part(link, tuple(rgb), *(file.get(f"{index}.{name}") for name in _ARRAYS))
            for index, (link, rgb) in enumerate(header["parts"])
        ]
    return parts, header["facts"]


def cached(key: bytes, make: Callable[[], list[Part]]) -> list[Part]:
    """Decimation takes seconds, and every worker of every run needs the same result."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "t2rd", "meshes")
    path = folder / f"{_CACHE_VERSION}-{sha256(key).hexdigest()[:32]}.npz"
    with suppress(*UNREADABLE):
        return read_parts(path)[0]
    parts = make()
    with suppress(OSError):  # a read-only home only costs time
        folder.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=folder, suffix=".partial", delete=False) as file:
            write_parts(file, parts)
        os.replace(file.name, path)
    return parts
