"""The devices that can run a policy, and how ONNX Runtime opens a session on each."""

from __future__ import annotations

import ctypes
import sys
from functools import cache
from importlib.util import find_spec
from typing import Any, Literal, get_args

import onnxruntime as ort

Device = Literal["auto", "cpu", "cuda", "tensorrt", "webgpu"]
DEVICES: tuple[str, ...] = get_args(Device)
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
TENSORRT, WEBGPU = "TensorrtExecutionProvider", "WebGpuExecutionProvider"
PROVIDERS = {"cpu": CPU, "cuda": CUDA, "tensorrt": TENSORRT, "webgpu": WEBGPU}
REMEDIES = {
    "cuda": (
        "CUDA was demanded, but ONNX Runtime could not load it. Choose the device cpu or auto, or "
        "check `nvidia-smi` and install CUDA's libraries. On a robot's computer, run "
        "`scripts/install-robot --onnxruntime 'onnxruntime-gpu[cuda,cudnn]'`. In a full install, "
        "run `pip install 'onnxruntime-gpu[cuda,cudnn]'` with no plain onnxruntime beside it. "
        "docs/guides/robot.md covers Jetsons and older cards"
    ),
    "tensorrt": (
        "TensorRT was demanded, but ONNX Runtime could not load it. Choose another device, or "
        "check that the device cuda works, and install the TensorRT release that your "
        "onnxruntime-gpu was built for. docs/guides/robot.md covers Jetsons"
    ),
    "webgpu": (
        "WebGPU was demanded, but ONNX Runtime could not load it. Choose another device, or run "
        "`pip install onnxruntime-ep-webgpu` and install libvulkan1 and your GPU's Vulkan driver. "
        "It needs Python 3.11 and ONNX Runtime 1.24.4, or later ones"
    ),
}
# Each provider leaves the nodes that it cannot run to the next.
_CHAINS = {"cpu": [CPU], "cuda": [CUDA, CPU], "tensorrt": [TENSORRT, CUDA, CPU]}
_ONLY_FATAL_LOGS = 4


def is_installed(device: str) -> bool:
    """Whether it is worth trying. It may still fail to load."""
    if device == "webgpu":
        return find_spec("onnxruntime_ep_webgpu") is not None
    if device != "cpu":
        try:
            ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        except OSError:
            return False
    return PROVIDERS[device] in ort.get_available_providers()


def open_session(content: bytes, device: str) -> ort.InferenceSession:
    """ONNX Runtime may open it on another provider in silence, so check which one it has."""
    options = ort.SessionOptions()
    # The default, a spinning thread on every core, would starve an arm's real-time controller.
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # With a fixed batch the arithmetic on shapes, which a GPU leaves to the CPU, folds away.
    options.add_free_dimension_override_by_name("N", 1)
    # A provider that cannot load logs in red and carries on; we report the outcome ourselves.
    ort.set_default_logger_severity(_ONLY_FATAL_LOGS)
    if device == "webgpu":
        if not (adapters := _webgpu_adapters()):
            raise RuntimeError("the plugin finds no GPU")
        options.add_provider_for_devices(adapters[:1], {})
    elif device != "cpu" and hasattr(ort, "preload_dlls"):
        ort.preload_dlls()
    session = ort.InferenceSession(content, options, providers=_CHAINS.get(device))
    session.disable_fallback()
    return session


@cache  # a process may register the plugin only once
def _webgpu_adapters() -> list[Any]:
    import onnxruntime_ep_webgpu as plugin

    ort.register_execution_provider_library("webgpu", plugin.get_library_path())
    return [adapter for adapter in ort.get_ep_devices() if adapter.ep_name == WEBGPU]
