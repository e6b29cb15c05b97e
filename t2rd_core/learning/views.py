"""The pictures of one batch, each made at most once and only if a loss asks for it."""

from __future__ import annotations

from functools import cached_property

import torch
from torch import Tensor

from t2rd_core.learning.augment import Overlay, cut_windows, random_convolution
from t2rd_core.learning.replay import Batch
from t2rd_core.settings import Settings


class Views:
    """All views of a transition share one window, since an unknown offset is noise to a loss."""

    def __init__(self, batch: Batch, settings: Settings, overlay: Overlay) -> None:
        self.batch = batch
        self._settings = settings
        self._overlay = overlay

    @cached_property
    def clean(self) -> Tensor:
        return self._cut(self.batch.now("image"))

    @cached_property
    def next_clean(self) -> Tensor:
        return self._cut(self.batch.next("image"))

    @cached_property
    def augmented(self) -> Tensor:
        """The paper's o': the same state in another style."""
        if not self.batch.has("paired_image"):
            return self.strongly_augmented(self.clean)
        images = self._cut(self.batch.now("paired_image"))
        if count := round(len(images) * self._settings.strong_share):
            images[:count] = self.strongly_augmented(images[:count])
        return images

    def strongly_augmented(self, images: Tensor) -> Tensor:
        """The combined augmentation: one choice for the whole batch, made on the host."""
        if self.batch.rng.random() < self._settings.overlay_probability:
            return self._overlay(images)
        return random_convolution(images)

    def partly_augmented(self, share: float) -> Tensor:
        count = round(len(self.batch) * share)
        return torch.cat([self.augmented[:count], self.clean[count:]]) if count else self.clean

    @property
    def keypoints(self) -> Tensor:
        """The true keypoints in the window's coordinates."""
        places_px = (self.batch.now("keypoints") + 1) / 2 * self._settings.image_size_px
        return (places_px - self._corners_xy[:, None]) / self._settings.window_px * 2 - 1

    @cached_property
    def _corners_xy(self) -> Tensor:
        settings = self._settings
        last = settings.image_size_px - settings.window_px + settings.shift_px
        shape = (len(self.batch), 2)
        return torch.randint(-settings.shift_px, last + 1, shape, device=self._overlay.device)

    def _cut(self, images: Tensor) -> Tensor:
        return cut_windows(images, self._corners_xy, self._settings.window_px)
