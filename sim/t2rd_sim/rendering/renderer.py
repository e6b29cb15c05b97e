"""Draws a MuJoCo model from one of its cameras."""

from __future__ import annotations

import atexit
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from t2rd_sim.gl import mujoco, open_context

_SPARE_GEOMS = 300  # for what `decorate` adds
_open: set[Renderer] = set()


class Renderer:
    """Holds a GL context, so use it from the thread that made it."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._gl = open_context()
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        self.scene = mujoco.MjvScene(model, maxgeom=model.ngeom + _SPARE_GEOMS)
        self._options = mujoco.MjvOption()
        self._view = mujoco.MjvCamera()
        self._view.type = mujoco.mjtCamera.mjCAMERA_FIXED
        self.size_px, self._own_geoms = (0, 0), 0
        # EGL shuts down at exit, after which freeing a context would print errors. The last handler
        # runs first, and dm_control may have added a shutdown of its own since the last renderer.
        _open.add(self)
        atexit.unregister(_close_all)
        atexit.register(_close_all)

    def set_texture(self, name: str, pixels: np.ndarray) -> None:
        """The model's texture must have room. A smaller image uses its start and loads faster."""
        model, index = self._model, self._model.texture(name).id
        model.tex_height[index], model.tex_width[index] = pixels.shape[:2]
        start = model.tex_adr[index]
        model.tex_data[start : start + pixels.size] = pixels.ravel()
        self._gl.make_current()
        mujoco.mjr_uploadTexture(model, self._context, index)

    def reload_mesh(self, index: int) -> None:
        """After its vertices have changed in the model."""
        self._gl.make_current()
        mujoco.mjr_uploadMesh(self._model, self._context, index)

    def render(
        self,
        data: Any,
        width_px: int,
        height_px: int,
        decorate: Callable[[], None] = lambda: None,
        camera: str | int = 0,
    ) -> np.ndarray:
        """A uint8 RGB image whose height spans the field of view. `decorate` adds to `scene`."""
        self._gl.make_current()
        if self.size_px != (width_px, height_px):
            self.size_px = (width_px, height_px)
            mujoco.mjr_resizeOffscreen(width_px, height_px, self._context)
            mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self._view.fixedcamid = self._model.camera(camera).id
        mujoco.mj_camlight(self._model, data)
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(
            self._model, data, self._options, None, self._view, everything, self.scene
        )
        self._own_geoms = self.scene.ngeom
        decorate()
        return self._draw()

    def bodies(self) -> np.ndarray:
        """The body in each pixel of the last image. It is 0 for what `decorate` added."""
        flags = [int(mujoco.mjtRndFlag.mjRND_SEGMENT), int(mujoco.mjtRndFlag.mjRND_IDCOLOR)]
        bodies = np.zeros(self.scene.ngeom + 1, int)  # a pixel has its geom's number plus 1
        for number, geom in enumerate(self.scene.geoms[: self.scene.ngeom]):
            geom.segid = number
            if number < self._own_geoms and geom.objtype == mujoco.mjtObj.mjOBJ_GEOM:
                bodies[number + 1] = self._model.geom_bodyid[geom.objid]
        self._gl.make_current()
        self.scene.flags[flags] = True
        numbers = self._draw()[..., :2] @ np.array([1, 256])
        self.scene.flags[flags] = False
        return bodies[numbers.clip(max=self.scene.ngeom)]

    def depths_m(self, pixels_xy: np.ndarray | None = None) -> np.ndarray:
        """The last image's depth along the optical axis, at [N, 2] pixels, or all."""
        width_px, height_px = self.size_px
        bottom_up = np.empty((height_px, width_px), np.float32)
        self._gl.make_current()
        viewport = mujoco.MjrRect(0, 0, width_px, height_px)
        mujoco.mjr_readPixels(None, bottom_up, viewport, self._context)
        near_m, far_m = self.scene.camera[0].frustum_near, self.scene.camera[0].frustum_far
        buffered = bottom_up[::-1]
        if pixels_xy is not None:
            buffered = buffered[pixels_xy[:, 1], pixels_xy[:, 0]]
        return near_m / (1 - buffered * (1 - near_m / far_m))

    def close(self) -> None:
        _open.discard(self)
        if self._gl is not None:
            self._gl.make_current()
            self._context.free()
            self._gl.free()
            self._gl = None

    def _draw(self) -> np.ndarray:
        width_px, height_px = self.size_px
        viewport = mujoco.MjrRect(0, 0, width_px, height_px)
        mujoco.mjr_render(viewport, self.scene, self._context)
        bottom_up = np.empty((height_px, width_px, 3), np.uint8)
        mujoco.mjr_readPixels(bottom_up, None, viewport, self._context)
        return cv2.flip(bottom_up, 0)


def _close_all() -> None:
    for renderer in list(_open):
        renderer.close()
