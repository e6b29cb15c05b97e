"""The images of one batch, each made at most once and only if a loss asks for it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from t2rd_core.learning.data.augment import Augmenter, Restyle, cut_windows, swap_backgrounds
from t2rd_core.learning.data.replay_buffer import Batch
from t2rd_core.settings.schema import Settings

_MEDIAN_SAMPLES = 15


class Views:
    """All views of a transition share one window, since an unknown offset is noise to a loss."""

    def __init__(
        self, batch: Batch, settings: Settings, augmenter: Augmenter, centred: bool = False
    ) -> None:
        self.batch = batch
        self._settings, self._augmenter, self._centred = settings, augmenter, centred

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
            return self._unpaired(self.clean)
        return self._paired(self.batch.now("paired_image"), lambda: self.clean)

    @cached_property
    def next_augmented(self) -> Tensor:
        """With the same overlay image or kernel as `augmented`."""
        if not self.batch.has("paired_image"):
            return self._unpaired(self.next_clean)
        return self._paired(self.batch.next("paired_image"), lambda: self.next_clean)

    def of_camera(self, name: str) -> Tensor:
        return self._cut(self.batch.now(name))

    def partly_augmented(self, share: float) -> Tensor:
        count = round(len(self.batch) * share)
        return torch.cat([self.augmented[:count], self.clean[count:]]) if count else self.clean

    def again(self, centred: bool = False) -> Views:
        """The same transitions with new augmentations, in new windows or in the central one."""
        return Views(self.batch, self._settings, self._augmenter, centred)

    def following(self) -> Views:
        """The next images as `clean`, in windows and augmentations of their own."""
        return Views(self.batch.following(), self._settings, self._augmenter)

    @property
    def keypoints(self) -> Tensor:
        """The true keypoints in the window's coordinates."""
        return self._in_window(self.batch.now("keypoints"))

    @property
    def poses(self) -> tuple[Tensor, Tensor]:
        """The free poses that are stored beside these steps, as still stacks, and their labels."""
        frames = self._settings.episodes.frames
        images = self._cut(self.batch.now("pose_image")).tile(1, frames, 1, 1)
        return images, self._in_window(self.batch.now("pose_keypoints"))

    def _in_window(self, keypoints: Tensor) -> Tensor:
        places_px = (keypoints + 1) / 2 * self._settings.episodes.image_size_px
        return (places_px - self._corners_xy[:, None]) / self._settings.window_px * 2 - 1

    @cached_property
    def _restyle(self) -> Restyle:
        share, rng = self._settings.augmentation.paste_share, self.batch.rng
        if share and not self.batch.has("paired_image") and rng.random() < share:
            return self._augmenter.paste(self._still_scene)
        return self._augmenter.draw(self._restyled_count, rng)

    @property
    def _still_scene(self) -> Tensor:
        """What a fixed camera mostly sees at each pixel, in each sample's window."""
        newest = self.batch.now("image")[:_MEDIAN_SAMPLES, ..., -3:]
        median = newest.median(dim=0, keepdim=True).values
        return self._cut(median.expand(len(self.batch), -1, -1, -1))

    @property
    def _restyled_count(self) -> int:
        share = self._settings.augmentation.strong_share if self.batch.has("paired_image") else 1.0
        return round(len(self.batch) * share)

    def _unpaired(self, clean: Tensor) -> Tensor:
        images, settings = self._restyle(clean), self._settings
        if count := round(len(clean) * settings.t2rd.distil_clean_share * settings.distils):
            images[:count] = clean[:count]
        return images

    def _paired(self, stacks: Tensor, clean: Callable[[], Tensor]) -> Tensor:
        images = self._cut(stacks)
        share = self._settings.augmentation.swap_share * self._settings.cell.plain_episodes
        if count := round(len(images) * share):
            images[-count:] = swap_backgrounds(images[-count:], clean()[-count:])
        if count := self._restyled_count:
            images[:count] = self._restyle(images[:count])
        return images

    @cached_property
    def _corners_xy(self) -> Tensor:
        settings, shape, device = self._settings, (len(self.batch), 2), self._augmenter.device
        spare_px = settings.episodes.image_size_px - settings.window_px
        if self._centred:
            return torch.full(shape, spare_px // 2, device=device)
        high = spare_px + settings.network.shift_px + 1
        return torch.randint(-settings.network.shift_px, high, shape, device=device)

    def _cut(self, images: Tensor) -> Tensor:
        return cut_windows(images, self._corners_xy, self._settings.window_px)
