"""Pretrain the keypoint detector on rendered images, for a set time."""

from __future__ import annotations

import math
import multiprocessing
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import save
from torch import Tensor

from t2rd_core.files import replacing
from t2rd_core.learning.data.augment import cut_windows
from t2rd_core.learning.keypoint_trainer import KeypointTrainer
from t2rd_core.learning.vision.detector import Detector
from t2rd_core.learning.vision.keypoint_encoder import KeypointEncoder, Labelled
from t2rd_core.migrations import ENCODER, VERSION_KEY
from t2rd_core.settings.privileged_sac import PRETRAINED_CHANNELS, PRETRAINED_PX

IMAGE_PX = PRETRAINED_PX + 8  # so that each window of it is another image
_IMAGES_PER_CELL = 500
_MUON_RATE, _ADAM_RATE, _WARM_UP = 0.015, 3e-3, (0.01, 0.02)
_REPORTS = 20

# From a seed, a count and a size in pixels to images, keypoints and what is in view. Picklable.
Draw = Callable[[int, int, int], tuple[np.ndarray, ...]]
Say = Callable[[str], None]


def collect(draw: Draw, most: int, seconds: float, processes: int, say: Say) -> list[Tensor]:
    """The columns of as many images as the time allows, up to `most`."""
    count, deadline_s = min(most, _IMAGES_PER_CELL), time.monotonic() + seconds
    parts: list[tuple[np.ndarray, ...]] = []
    # Spawned, because a GL display does not survive a fork.
    with multiprocessing.get_context("spawn").Pool(processes) as pool:
        jobs = [(draw, seed, count, IMAGE_PX) for seed in range(math.ceil(most / count))]
        results = pool.imap_unordered(_call, jobs)
        with suppress(StopIteration, multiprocessing.TimeoutError):
            while True:
                parts.append(results.next(max(0, deadline_s - time.monotonic()) if parts else None))
                if len(parts) % 100 == 0:
                    say(f"Rendered {len(parts) * count} images.")
    return [torch.from_numpy(np.concatenate(column)) for column in zip(*parts, strict=True)]


def _call(job: tuple[Draw, int, int, int]) -> tuple[np.ndarray, ...]:
    return job[0](*job[1:])


def fit(
    columns: list[Tensor], mirrored: Sequence[int], seconds: float, device: torch.device, say: Say
) -> tuple[Detector, int]:
    """The detector, and how many images it passed over. Rates follow the clock.

    `mirrored` says which keypoint each one becomes in a mirror.
    """
    images, keypoints, in_view = (column.to(device) for column in columns)
    on_gpu = device.type == "cuda"
    torch.backends.cudnn.benchmark = True
    batch_size = min(len(images), 512 if on_gpu else 48)
    encoder = KeypointEncoder(1, PRETRAINED_CHANNELS, PRETRAINED_PX, keypoints.shape[1])
    encoder.to(device=device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    encoder.in_bfloat16 = on_gpu and torch.cuda.is_bf16_supported(including_emulation=False)
    twins, across = (torch.tensor(values, device=device) for values in (mirrored, (-1, 1)))

    def next_loss() -> Tensor:
        chosen = torch.randint(len(images), (batch_size,), device=device)
        windows, truth = _augmented(images[chosen], keypoints[chosen])
        shown, half = in_view[chosen], batch_size // 2
        windows[:half], truth[:half] = windows[:half].flip(-1), truth[:half, twins] * across
        shown[:half] = shown[:half, twins]
        return encoder.loss(Labelled(windows, truth, shown))

    trainer = KeypointTrainer([encoder], _MUON_RATE, _ADAM_RATE)
    steps = trainer.fit(next_loss, _shares_of(seconds), _WARM_UP, _REPORTS, say)
    return encoder.detector.eval(), steps * batch_size


def _shares_of(seconds: float) -> Iterator[float]:
    started_s, done = time.monotonic(), 0.0
    while done < 1:
        yield done
        done = (time.monotonic() - started_s) / seconds


def write_weights(detector: Detector, path: Path) -> None:
    weights = {name: weight.cpu().contiguous() for name, weight in detector.state_dict().items()}
    with replacing(path) as file:
        file.write(save(weights, {VERSION_KEY: str(ENCODER.version)}))


def _augmented(images: Tensor, keypoints: Tensor) -> tuple[Tensor, Tensor]:
    """Random windows in new tones, so that an image that comes round again is not the same."""
    count, device = len(images), images.device
    corners_xy = torch.randint(IMAGE_PX - PRETRAINED_PX + 1, (count, 2), device=device)
    truth = ((keypoints + 1) / 2 * IMAGE_PX - corners_xy[:, None]) / PRETRAINED_PX * 2 - 1
    windows = retoned(cut_windows(images, corners_xy, PRETRAINED_PX))
    # Some come from smaller images, which a policy file enlarges.
    few = windows[: count // 12]
    if len(few):
        small = F.interpolate(few, PRETRAINED_PX * 3 // 5, mode="bilinear", antialias=True)
        few.copy_(F.interpolate(small, PRETRAINED_PX, mode="bilinear"))
    return windows.clamp(0, 255), truth


def retoned(windows: Tensor) -> Tensor:
    """Float images with another gamma, gain, tint, black level and noise each. Not clamped."""
    count, device = len(windows), windows.device
    gamma, gain, lift, noise = torch.rand(4, count, 1, 1, 1, device=device)
    tint = 1 + 0.04 * torch.randn(count, 3, 1, 1, device=device)
    windows = 255 * (windows / 255) ** (0.8 + 0.45 * gamma) * (0.75 + 0.4 * gain) * tint
    return windows + 25 * lift**3 + 4 * noise**2 * torch.randn_like(windows)
