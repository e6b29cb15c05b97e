"""Saves the studies' figures, whole or not at all."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from t2rd_core.files import replacing_path

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PNG_MARK = b"Matplotlib"  # in a figure's header, which tells it from a photo of the same name


def save_figure(figure: Figure, path: Path, dpi: int) -> None:
    with replacing_path(path) as partial:
        figure.savefig(partial, dpi=dpi)
