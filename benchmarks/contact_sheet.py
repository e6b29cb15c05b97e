"""Many images on one page, for the benchmarks."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from PIL import Image


def write_sheet(path: Path, images: list[np.ndarray], columns: int) -> None:
    """The images are uint8 RGB, all of one size."""
    cells = images + [np.zeros_like(images[0])] * (-len(images) % columns)
    rows = [np.hstack(cells[first : first + columns]) for first in range(0, len(cells), columns)]
    Image.fromarray(np.vstack(rows)).save(path)
