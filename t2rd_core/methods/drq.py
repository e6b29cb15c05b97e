"""DrQ (Kostrikov et al.) with K = M = 1: SAC on images that are each shifted at random."""

from __future__ import annotations

from t2rd_core.errors import InputError
from t2rd_core.learning.method import Method, Sizes
from t2rd_core.settings.schema import Settings


class Drq(Method):
    """`Method.sac_views` already gives the two images of a transition separate windows."""

    needs_pixel_critics = True

    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        if not settings.network.shift_px and settings.window_px == settings.episodes.image_size_px:
            raise InputError("drq with neither shift nor crop is sac; set shift_px")
        super().__init__(settings, sizes)


METHOD = Drq
