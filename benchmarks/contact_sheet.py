"""Many pictures on one page, for the benchmarks."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from PIL import Image


def write_sheet(path: Path, pictures: list[np.ndarray], columns: int) -> None:
    """The pictures are uint8 RGB, all of one size."""
    cells = pictures + [np.zeros_like(pictures[0])] * (-len(pictures) % columns)
    rows = [np.hstack(cells[first : first + columns]) for first in range(0, len(cells), columns)]
    Image.fromarray(np.vstack(rows)).save(path)
