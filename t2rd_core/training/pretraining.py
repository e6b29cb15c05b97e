"""Pretrain a keypoint detector for each camera on rendered images, for a set time."""

from __future__ import annotations

import math
import multiprocessing
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import save
from torch import Tensor

from t2rd_core.files import replacing
from t2rd_core.learning.keypoint_trainer import KeypointTrainer
from t2rd_core.learning.vision.detector import RIGHT_WITHIN_CLOSE_UP, Detector
from t2rd_core.learning.vision.keypoint_encoder import KeypointEncoder, Labelled
from t2rd_core.migrations import ENCODER, VERSION_KEY
from t2rd_core.runtime.keypoints import mirrored
from t2rd_core.runtime.spec import IMAGE, WRIST_IMAGE

_WINDOW_PX = 96
IMAGE_PX = _WINDOW_PX + 8  # so that each window of it is another image
_IMAGES_PER_CELL = 250
_MUON_RATE, _ADAM_RATE, _WARM_UP = 0.015, 3e-3, (0.01, 0.02)
_REPORTS = 10
_TIME_SHARES = {IMAGE: 0.64, WRIST_IMAGE: 0.36}
# The largest zoom and turn of a window. A wrist camera's distance and roll hardly vary.
_WARPS = {IMAGE: (0.25, math.radians(8)), WRIST_IMAGE: (0.05, math.radians(1))}

# From a seed, a count and a size in pixels to each camera's images, keypoints and what is in view.
# It must be picklable.
Draw = Callable[[int, int, int], Mapping[str, Sequence[np.ndarray]]]
Say = Callable[[str], None]


def collect(draw: Draw, most: int, seconds: float, processes: int, say: Say) -> dict[str, Labelled]:
    """For each camera, as many images as the time allows, and up to `most`."""
    count, deadline_s = min(most, _IMAGES_PER_CELL), time.monotonic() + seconds
    parts: dict[str, list[Labelled]] = defaultdict(list)
    # Spawned, because a GL display does not survive a fork.
    with multiprocessing.get_context("spawn").Pool(processes) as pool:
        jobs = [(draw, seed, count, IMAGE_PX) for seed in range(math.ceil(most / count))]
        results = pool.imap_unordered(_call, jobs)
        with suppress(StopIteration, multiprocessing.TimeoutError):
            while not parts or time.monotonic() < deadline_s:
                drawn = results.next(max(0, deadline_s - time.monotonic()) if parts else None)
                for camera, columns in drawn.items():
                    parts[camera].append(Labelled(*map(torch.from_numpy, columns)))
                if len(parts[IMAGE]) % 200 == 0:
                    say(f"Rendered {len(parts[IMAGE]) * count} poses.")
    return {camera: Labelled.joined(parts.pop(camera)) for camera in list(parts)}


def _call(job: tuple[Draw, int, int, int]) -> Mapping[str, Sequence[np.ndarray]]:
    return job[0](*job[1:])


def fit(
    examples: Labelled, camera: str, channels: int, seconds: float, device: torch.device, say: Say
) -> tuple[Detector, int]:
    """This camera's detector, and how many images it passed over. Rates follow the clock.

    It takes its share of `seconds`, which are for both cameras.
    """
    images, keypoints, in_view = (column.to(device) for column in examples)
    on_gpu = device.type == "cuda"
    torch.backends.cudnn.benchmark = True
    batch_size = min(len(images), 768 if on_gpu else 48)
    encoder = KeypointEncoder(1, channels, _WINDOW_PX, keypoints.shape[1])
    encoder.to(device=device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    encoder.in_bfloat16 = on_gpu and torch.cuda.is_bf16_supported(including_emulation=False)
    if camera == WRIST_IMAGE:
        encoder.detector.right_within = RIGHT_WITHIN_CLOSE_UP
    twins, across = (torch.tensor(x, device=device) for x in (mirrored(camera), (-1, 1)))

    def next_loss() -> Tensor:
        chosen = torch.randint(len(images), (batch_size,), device=device)
        windows, truth = _warped(images[chosen], keypoints[chosen], *_WARPS[camera])
        shown, half = in_view[chosen], batch_size // 2
        windows[:half], truth[:half] = windows[:half].flip(-1), truth[:half, twins] * across
        shown[:half] = shown[:half, twins]
        windows = _degraded(windows).contiguous(memory_format=torch.channels_last)
        return encoder.loss(Labelled(windows, truth, shown))

    trainer = KeypointTrainer([encoder], _MUON_RATE * (0.5 if on_gpu else 1), _ADAM_RATE)
    progress = _shares_of(seconds * _TIME_SHARES[camera])
    steps = trainer.fit(next_loss, progress, _WARM_UP, _REPORTS, say)
    return encoder.detector.eval(), steps * batch_size


def _shares_of(seconds: float) -> Iterator[float]:
    yield 0.0  # on a GPU, the first step takes seconds to choose its kernels
    started_s = time.monotonic()
    while (done := (time.monotonic() - started_s) / seconds) < 1:
        yield done


def write_weights(detectors: Mapping[str, Detector], path: Path) -> None:
    weights = {
        f"{camera}.{name}".removeprefix(f"{IMAGE}."): weight.cpu().contiguous()
        for camera, detector in detectors.items()
        for name, weight in detector.state_dict().items()
    }
    with replacing(path) as file:
        file.write(save(weights, {VERSION_KEY: str(ENCODER.version)}))


def _warped(
    images: Tensor, keypoints: Tensor, most_zoom: float, most_turn_rad: float
) -> tuple[Tensor, Tensor]:
    """Random windows. Half are cut along whole pixels, and so stay as sharp as a camera's image."""
    count, device, spare_px = len(images), images.device, IMAGE_PX - _WINDOW_PX
    is_warped = torch.rand(count, device=device) < 0.5
    zoom, turn = is_warped * (2 * torch.rand(2, count, device=device) - 1)
    side, turn_rad = _WINDOW_PX / IMAGE_PX * (1 + most_zoom * zoom), most_turn_rad * turn
    c, s = turn_rad.cos(), turn_rad.sin()
    turning = torch.stack([c, -s, s, c], dim=1).view(count, 2, 2)
    centres = (2 * torch.randint(spare_px + 1, (count, 1, 2), device=device) - spare_px) / IMAGE_PX
    line = (2 * torch.arange(_WINDOW_PX, device=device) + 1) / _WINDOW_PX - 1
    across, down = (side[:, None, None, None] * axis[:, None, None] for axis in turning.unbind(2))
    grid = centres[:, None] + line[:, None] * across + line[:, None, None] * down
    # Its edges repeat, as they do where a real lens is too narrow.
    windows = F.grid_sample(images.permute(0, 3, 1, 2).float(), grid, "bilinear", "border", False)
    return windows, (keypoints - centres) @ turning / side[:, None, None]


def _degraded(windows: Tensor) -> Tensor:
    """In new tones and sharpness, so that an image that comes round again is not the same."""
    # Some come from smaller images, which a policy file enlarges.
    small = F.interpolate(windows[::14], _WINDOW_PX // 2, mode="area")
    windows[::14] = F.interpolate(small, _WINDOW_PX, mode="bilinear")
    sharpened, greyed = windows[1::5], windows[2::5]
    strengths = torch.rand(len(windows), 1, 1, 1, device=windows.device)
    detail = sharpened - F.avg_pool2d(sharpened, 3, 1, 1, count_include_pad=False)
    sharpened.add_(1.2 * strengths[1::5] * detail).clamp_(0, 255)
    greyed.lerp_(greyed.mean(1, keepdim=True), 0.4 * strengths[2::5])
    windows[::2] = retoned(windows[::2]).clamp(0, 255)
    return windows


def retoned(windows: Tensor) -> Tensor:
    """Float images with another gamma, gain, tint, black level and noise each. Not clamped."""
    count, device = len(windows), windows.device
    gamma, gain, lift, noise = torch.rand(4, count, 1, 1, 1, device=device)
    tint = 1 + 0.04 * torch.randn(count, 3, 1, 1, device=device)
    windows = 255 * (windows / 255) ** (0.8 + 0.45 * gamma) * (0.75 + 0.4 * gain) * tint
    return windows + 25 * lift**3 + 4 * noise**2 * torch.randn_like(windows)
