"""What this process may use of the machine."""

from __future__ import annotations

import ctypes
import logging
import platform
from pathlib import Path

import psutil
import torch

from t2rd_core.errors import InputError
from t2rd_core.settings.schema import Settings

_CGROUP_MEMORY_LIMIT = Path("/sys/fs/cgroup/memory.max")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3

_log = logging.getLogger(__name__)


def pick_device(name: str) -> torch.device:
    """A GPU that torch lists may still lack its kernels, its cuDNN or any free memory."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise InputError(
            "CUDA was demanded, but torch finds no GPU. Check `nvidia-smi` and that torch is a "
            "CUDA build, or use --device cpu"
        )
    if not (failure := _trial_failure(torch.device("cuda"), compiled=False)):
        return torch.device("cuda")
    if name == "cuda":
        raise InputError(f"the GPU failed its first kernel ({failure}); try --device cpu")
    _log.warning("The GPU failed its first kernel (%s), so this runs on the CPU.", failure)
    return torch.device("cpu")


def uses_bfloat16(settings: Settings, device: torch.device) -> bool:
    """On a CPU the smallest images gain little."""
    if settings.precision != "auto":
        return settings.precision == "bfloat16"
    is_small = settings.encoder in ("small", "spatial_softmax")
    gains = settings.encoder == "paper" or (is_small and settings.window_px > 40)
    return (gains or device.type == "cuda") and has_bfloat16(device)


def has_bfloat16(device: torch.device) -> bool:
    """In hardware, since emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16", False))


def compiles(settings: Settings, device: torch.device) -> bool:
    if settings.compile != "auto" or device.type != "cuda":
        return settings.compile == "always"
    return can_compile(device)


def can_compile(device: torch.device) -> bool:
    if failure := _trial_failure(device, compiled=True):
        _log.warning("torch.compile failed (%s), so this trains uncompiled.", failure)
    return not failure


def _trial_failure(device: torch.device, compiled: bool) -> str | None:
    """Tries a convolution and a product, forwards and backwards. It draws no random number."""

    def loss(images: torch.Tensor) -> torch.Tensor:
        maps = torch.nn.functional.conv2d(images, images[:, :, :3, :3]).relu().flatten(1)
        return (maps @ maps.T).tanh().sum()

    try:
        images = torch.ones(8, 8, 16, 16, device=device, requires_grad=True)
        value = (torch.compile(loss, dynamic=False) if compiled else loss)(images)
        torch.autograd.grad(value, images)[0].cpu()
    except Exception as error:  # drivers, cuDNN, Triton and the C compiler each have their own
        return str(error).strip().partition("\n")[0][:200] or type(error).__name__
    return None


def free_memory_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    available = psutil.virtual_memory().available
    # In a container the host's memory is not ours to take.
    if (
        _CGROUP_MEMORY_LIMIT.exists()
        and (limit := _CGROUP_MEMORY_LIMIT.read_text().strip()) != "max"
    ):
        return min(available, int(limit))
    return available


def keep_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, and page faults then slow every pass."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)
