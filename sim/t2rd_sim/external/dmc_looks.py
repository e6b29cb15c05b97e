"""The looks of the DMControl Generalization Benchmark, and SPD's distractors."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np

from t2rd_core.settings.catalogue import BENCHMARK_LOOKS, DISTRACTOR_LOOKS, VIDEO_LOOKS
from t2rd_sim.external import clips
from t2rd_sim.rendering.renderer import Renderer

_COLOUR_SD = {"color_easy": 0.1, "color_hard": 0.2}
_PALETTES = 100
# The agent, the floor's darker squares and the top of the sky.
_STOCK_RGB = np.array([(0.7, 0.5, 0.3), (0.1, 0.2, 0.3), (0.4, 0.6, 0.8)])
_GREEN_RGB = (51, 204, 51)
# OpenCV's full-range hues run to 255: these are 100 and 185 degrees.
_KEY_LOW_HSV, _KEY_HIGH_HSV = (71, 80, 70), (131, 255, 255)
_STAND_IN_SPEEDS = {"video_easy": 0.4, "video_hard": 1.0}


class Painter:
    """Recolours a model, always starting from its stock colours."""

    def __init__(self, model: Any, renderer: Renderer) -> None:
        self._model, self._renderer = model, renderer
        self._stock = {name: model.texture(name).data.copy() for name in ("skybox", "grid")}
        self._painted: tuple[str, int] = ("train", 0)

    def paint(self, look: str, rng: np.random.Generator) -> None:
        palette = int(rng.integers(_PALETTES)) if look in _COLOUR_SD else 0
        scheme = look if look in (*_COLOUR_SD, *_STAND_IN_SPEEDS) else "train"
        if (scheme, palette) == self._painted:
            return
        self._painted = (scheme, palette)
        noise = np.random.default_rng(palette).standard_normal(_STOCK_RGB.shape)
        agent_rgb, floor_rgb, sky_rgb = (_STOCK_RGB + _COLOUR_SD.get(look, 0) * noise).clip(0, 1)
        self._model.material("self").rgba[:3] = agent_rgb
        if look in _STAND_IN_SPEEDS:
            sky: np.ndarray = np.full((6, 1, 3), _GREEN_RGB, np.uint8)  # the six faces of a cube
        else:
            stock = self._stock["skybox"]
            sky = cv2.transform(stock, np.diag(sky_rgb / _STOCK_RGB[2]))  # it fades to black
            cv2.copyTo(stock, cv2.inRange(stock, (255,) * 3, (255,) * 3), sky)  # the stars
        floor = self._stock["grid"].copy()
        squares = floor[1:-1, 1:-1]  # the edge is the grid's lines
        squares[:] = (squares + 255 * (floor_rgb - _STOCK_RGB[1])).round().clip(0, 255)
        if look == "video_hard":
            floor[:] = _GREEN_RGB
        self._renderer.set_texture("skybox", sky)
        self._renderer.set_texture("grid", floor)


class Backdrop:
    """The video of one look, and the rule by which it replaces the background."""

    def __init__(self, look: str, videos: str | None, side_px: int) -> None:
        BENCHMARK_LOOKS.check(look)
        self.look, self._side_px = look, side_px
        self._clips = clips.find_clips(videos, look) if videos and look in VIDEO_LOOKS else []
        self._frames: clips.Frames | None = None
        self._frame: np.ndarray | None = None

    def begin_episode(self, rng: np.random.Generator, seed: int | None) -> None:
        """A distractor plays on across episodes, unless a seed asks for a repeatable one."""
        look, side_px = self.look, self._side_px
        if look in _STAND_IN_SPEEDS and self._clips:
            # Test episodes have successive seeds, so they take the clips in rotation.
            turn = int(rng.integers(2**31)) if seed is None else seed
            self._frames = clips.looping_clip(self._clips[turn % len(self._clips)], side_px)
        elif look in _STAND_IN_SPEEDS:
            self._frames = clips.moving_photo(rng, side_px, _STAND_IN_SPEEDS[look])
        elif look in DISTRACTOR_LOOKS and (self._frames is None or seed is not None):
            if look in VIDEO_LOOKS:
                self._frames = clips.natural_video(self._clips, rng, side_px)
            else:
                self._frames = clips.bouncing_discs(rng, side_px)

    def advance(self) -> None:
        if self._frames is not None:
            self._frame = frame = next(self._frames)
            if self.look in DISTRACTOR_LOOKS and not self.look.endswith("_color"):
                self._frame = cv2.cvtColor(
                    cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB
                )

    def behind(self, image: np.ndarray) -> np.ndarray:
        if self._frame is None:
            return image
        if self.look in DISTRACTOR_LOOKS:
            red, green, blue = cv2.split(image)
            keyed = cv2.compare(blue, cv2.max(red, green), cv2.CMP_GT)
        else:
            hsv = cv2.cvtColor(image, cv2.COLOR_RGB2HSV_FULL)
            keyed = cv2.inRange(hsv, _KEY_LOW_HSV, _KEY_HIGH_HSV)
        return cv2.copyTo(cv2.resize(self._frame, image.shape[:2]), keyed, image)
