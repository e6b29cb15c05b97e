"""Pretrain a keypoint detector for each camera on rendered images, for a set time."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from t2rd_core.errors import InputError
from t2rd_core.learning import hardware
from t2rd_core.learning.data.photometric import degraded
from t2rd_core.learning.keypoint_trainer import KeypointTrainer, shares_of
from t2rd_core.learning.vision.detector import RIGHT_WITHIN_CLOSE_UP
from t2rd_core.learning.vision.keypoint_encoder import KeypointEncoder, Labelled, read_weights
from t2rd_core.learning.vision.weights_file import Weights
from t2rd_core.runtime.keypoints import BOX, HAND, PRETRAINED, mirrored
from t2rd_core.runtime.spec import IMAGE, WRIST_IMAGE
from t2rd_core.training.rendered_set import RenderedSet

WINDOW_PX = 96
IMAGE_PX = WINDOW_PX + 8  # so that each window of it is another image
_MUON_RATE, _ADAM_RATE, _WARM_UP = 0.015, 3e-3, (0.01, 0.02)
_REPORTS = 20
_WORTH_COMPILING_S = 600  # it takes a minute, and then saves a third of each step on a CPU
_BATCH_SIZES, _TIMES_ON_GPU = {IMAGE: 48, WRIST_IMAGE: 28}, 20
# The largest zoom and turn of a window. A wrist camera's distance and roll hardly vary.
_WARPS = {IMAGE: (0.25, math.radians(8)), WRIST_IMAGE: (0.05, math.radians(1))}


def read_start(name: str, channels: int) -> dict[str, Weights]:
    """Each camera's detector in an earlier file, for `fit` to go on from."""
    start = {camera: read_weights(name, channels, camera) for camera in PRETRAINED}
    if any(len(start[x]["votes.bias"]) != 3 * len(PRETRAINED[x]) for x in PRETRAINED):
        raise InputError(f"{name} has the keypoints of an earlier release; start from `shipped`")
    return start


def fit(
    examples: RenderedSet,
    channels: int,
    seconds: float,
    device: torch.device,
    say: Callable[[str], None],
    start: Mapping[str, Weights] | None = None,
    cameras: Collection[str] = tuple(PRETRAINED),
) -> tuple[Weights, int]:
    """The cameras' detectors, and how many images they passed over. Rates follow the clock.

    Only those of `cameras` learn. Any other stays as it is in `start`.
    """
    examples.wait_for(cameras)
    on_gpu, encoders = device.type == "cuda", {}
    torch.backends.cudnn.benchmark = True
    for camera in (name for name in cameras if name in examples.counts):
        encoders[camera] = encoder = KeypointEncoder(
            1, channels, WINDOW_PX, len(PRETRAINED[camera])
        )
        if start:
            encoder.detector.load_state_dict(start[camera])
        encoder.to(device=device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        encoder.in_bfloat16 = hardware.has_bfloat16(device)
        if camera == WRIST_IMAGE:
            encoder.detector.right_within = RIGHT_WITHIN_CLOSE_UP
        else:
            row_of = PRETRAINED[camera].index
            encoder.detector.alike = [slice(row_of(x[0]), row_of(x[-1]) + 1) for x in (HAND, BOX)]
    sizes = {name: _BATCH_SIZES[name] * (_TIMES_ON_GPU if on_gpu else 1) for name in encoders}
    twins = {name: torch.tensor(mirrored(name), device=device) for name in encoders}
    losses = {name: encoder.loss for name, encoder in encoders.items()}
    if not on_gpu and seconds >= _WORTH_COMPILING_S and hardware.can_compile(device):
        losses = {name: torch.compile(loss, dynamic=False) for name, loss in losses.items()}

    def loss_of(camera: str) -> Tensor:
        images, keypoints, shown = examples.sample(camera, sizes[camera])
        windows, truth = _warped(images, keypoints, *_WARPS[camera])
        half = slice(len(images) // 2)
        windows[half], truth[half] = windows[half].flip(-1), truth[half, twins[camera]]
        truth[half, :, 0] *= -1
        shown[half] = shown[half, twins[camera]]
        windows = degraded(windows).contiguous(memory_format=torch.channels_last)
        return losses[camera](Labelled(windows, truth, shown))

    trainer = KeypointTrainer([*encoders.values()], _MUON_RATE * (0.5 if on_gpu else 1), _ADAM_RATE)
    steps = trainer.fit(
        lambda: torch.stack(list(map(loss_of, encoders))).sum(),
        shares_of(seconds),
        _WARM_UP,
        _REPORTS,
        lambda line: say(f"{line}, {examples.counts[IMAGE]} poses"),
    )
    learned = {camera: encoder.detector.state_dict() for camera, encoder in encoders.items()}
    weights = {
        f"{camera}.{name}".removeprefix(f"{IMAGE}."): weight
        for camera, detector in {**(start or {}), **learned}.items()
        for name, weight in detector.items()
    }
    return weights, steps * sum(sizes.values())


def _warped(
    images: Tensor, keypoints: Tensor, most_zoom: float, most_turn_rad: float
) -> tuple[Tensor, Tensor]:
    """Random windows. Half are cut along whole pixels, and so stay as sharp as a camera's image."""
    count, device, spare_px = len(images), images.device, IMAGE_PX - WINDOW_PX
    is_warped = torch.rand(count, device=device) < 0.5
    zoom, turn = is_warped * (2 * torch.rand(2, count, device=device) - 1)
    side, turn_rad = WINDOW_PX / IMAGE_PX * (1 + most_zoom * zoom), most_turn_rad * turn
    c, s = turn_rad.cos(), turn_rad.sin()
    turning = torch.stack([c, -s, s, c], dim=1).view(count, 2, 2)
    centres = (2 * torch.randint(spare_px + 1, (count, 1, 2), device=device) - spare_px) / IMAGE_PX
    line = (2 * torch.arange(WINDOW_PX, device=device) + 1) / WINDOW_PX - 1
    across, down = (side[:, None, None, None] * axis[:, None, None] for axis in turning.unbind(2))
    grid = centres[:, None] + line[:, None] * across + line[:, None, None] * down
    # Its edges repeat, as they do where a real lens is too narrow.
    windows = F.grid_sample(images.permute(0, 3, 1, 2).float(), grid, "bilinear", "border", False)
    return windows, (keypoints - centres) @ turning / side[:, None, None]
