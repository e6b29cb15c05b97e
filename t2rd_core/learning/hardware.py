"""What this process may use of the machine."""

from __future__ import annotations

import ctypes
import platform
from pathlib import Path

import psutil
import torch

from t2rd_core.errors import InputError
from t2rd_core.settings import Settings

_CGROUP_MEMORY_LIMIT = Path("/sys/fs/cgroup/memory.max")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def pick_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "CUDA was demanded, but torch finds no GPU. Check `nvidia-smi` and that torch is a "
            "CUDA build, or use --device cpu"
        )
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def uses_bfloat16(settings: Settings, device: torch.device) -> bool:
    """Emulated bfloat16 is slower than float32, and small encoders gain little on a CPU."""
    if settings.precision != "auto":
        return settings.precision == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return settings.encoder == "paper" and torch.cpu._is_avx512_bf16_supported()


def compiles(settings: Settings, device: torch.device) -> bool:
    return settings.compile == "always" or (settings.compile == "auto" and device.type == "cuda")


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
