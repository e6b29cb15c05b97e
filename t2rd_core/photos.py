"""Folders of the user's photos, as phones and cameras save them."""

from __future__ import annotations

from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from pillow_heif import register_heif_opener

from t2rd_core.errors import InputError
from t2rd_core.files import refuse_lfs_pointer, user_path

SUFFIXES = (".jpg", ".jpeg", ".png", ".heic", ".heif", ".avif", ".webp", ".bmp", ".tif", ".tiff")

register_heif_opener()
Image.MAX_IMAGE_PIXELS = 250_000_000  # phones save 200 megapixels, which Pillow refuses by default


def find_images(folder: str | Path) -> list[Path]:
    return find_files(folder, SUFFIXES, "images")


def find_files(folder: str | Path, suffixes: tuple[str, ...], kind: str) -> list[Path]:
    """All such files in and below a folder, leaving out hidden ones such as macOS's `._` twins."""
    root = user_path(folder)
    if not root.is_dir():
        raise InputError(f"{root} is not a folder; give a folder of {kind}")
    paths = sorted(
        path
        for path in root.rglob("*")
        if path.suffix.lower() in suffixes
        and not any(part.startswith(".") for part in path.relative_to(root).parts)
    )
    if not paths:
        raise InputError(f"{root} holds no {kind} ({', '.join(suffixes)})")
    refuse_lfs_pointer(paths[0])  # a clone has only pointers or none, and this is asked early
    return paths


def read_image(
    path: Path, short_side_px: int | None = None, content: bytes | None = None
) -> np.ndarray:
    """Upright uint8 RGB, scaled so that its shorter side is `short_side_px` if that is given.

    With `content`, the file's bytes, `path` only names it.
    """
    refuse_lfs_pointer(path)
    try:
        with Image.open(BytesIO(content) if content else path) as file:
            side_px = short_side_px or min(file.size)
            size = (side_px, side_px)
            file.draft("RGB", size)  # JPEG decodes much faster small
            image = ImageOps.exif_transpose(file)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read the image {path} ({error}); remove or replace it") from None
    if image.mode.startswith("I;16"):
        image = image.point(lambda level: level / 257)  # `convert` would clip it to white
    return np.asarray(ImageOps.cover(image.convert("RGB"), size))
