"""Load a policy file and run it with ONNX Runtime."""

from __future__ import annotations

import ctypes
import sys
from importlib import resources
from pathlib import Path

import numpy as np
import onnxruntime as ort

from t2rd_core.errors import CheckFailed, InputError
from t2rd_core.runtime.metadata import METADATA_KEY, PolicyInfo

SHIPPED = ("reach", "peg")
DEVICES = ("auto", "cpu", "cuda")
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
CUDA_REMEDY = (
    "CUDA was demanded, but ONNX Runtime could not load it. Check `nvidia-smi`, run "
    "`pip install 'onnxruntime-gpu[cuda,cudnn]'` with no plain onnxruntime beside it, "
    "or choose the device cpu or auto"
)
# Loose enough for a GPU's reduced-precision convolutions, far below any real damage.
KNOWN_CASE_TOLERANCE = 0.02
_ONLY_FATAL_LOGS = 4


def find_policy(name: str | Path) -> Path:
    """The file that a path, or the name of a shipped policy, stands for."""
    if name in SHIPPED:
        return Path(str(resources.files("t2rd_models") / f"{name}.onnx"))
    path = Path(name).expanduser()
    if path.is_dir():
        path /= "policy.onnx"
    if not path.is_file():
        raise InputError(f"no policy file at {path}; give an .onnx file, or {' or '.join(SHIPPED)}")
    return path


class Policy:
    """A checked, warmed-up policy. `provider` names what really runs it."""

    def __init__(self, name: str | Path, device: str = "auto") -> None:
        if device not in DEVICES:
            raise InputError(f"unknown device {device!r}; choose from {', '.join(DEVICES)}")
        self.path = find_policy(name)
        self._session = _open_session(self.path, device)
        self.provider: str = self._session.get_providers()[0]
        if device == "cuda" and self.provider != CUDA:
            raise InputError(CUDA_REMEDY)
        self._binding = self._session.io_binding()
        self._bound: dict[str, ort.OrtValue] = {}

        inputs = {item.name: item.shape for item in self._session.get_inputs()}
        metadata = self._session.get_modelmeta().custom_metadata_map
        if METADATA_KEY not in metadata or "image" not in inputs:
            raise InputError(f"{self.path} is not a T2RD policy; make one with `t2rd-train`")
        try:
            self.info = PolicyInfo.from_json(metadata[METADATA_KEY])
        except InputError as error:
            raise InputError(f"cannot use {self.path}: {error}") from error
        self.image_shape: tuple[int, ...] = tuple(inputs["image"][1:])
        self.image_size_px = self.image_shape[0]
        self.frames = self.image_shape[2] // 3
        self.needs_tool_position = "tool_position" in inputs
        self._check_known_case()

    def act(self, image: np.ndarray, tool_position_m: np.ndarray | None = None) -> np.ndarray:
        """The action in [-1, 1] for one uint8 RGB image of `image_shape`."""
        inputs = {"image": np.ascontiguousarray(image[None])}
        if self.needs_tool_position:
            if tool_position_m is None:
                raise InputError(
                    "this policy was trained with --proprio and needs the tool position"
                )
            inputs["tool_position"] = np.array([tool_position_m], np.float32)
        self._bind(inputs)
        self._session.run_with_iobinding(self._binding)
        return self._binding.copy_outputs_to_cpu()[0][0]

    def _bind(self, inputs: dict[str, np.ndarray]) -> None:
        """Inputs keep their place on the device, so that a call allocates nothing there."""
        place = "cuda" if self.provider == CUDA else "cpu"
        for name, value in inputs.items():
            if name in self._bound:
                self._bound[name].update_inplace(value)
            else:
                self._bound[name] = ort.OrtValue.ortvalue_from_numpy(value.copy(), place, 0)
                self._binding.bind_ortvalue_input(name, self._bound[name])
        self._binding.bind_output("action")

    def _check_known_case(self) -> None:
        """Doubles as the warm-up: on CUDA the first call searches for convolution kernels."""
        case = self.info.known_case
        try:
            position = None if case.tool_position_m is None else np.array(case.tool_position_m)
            action = self.act(case.image(self.image_shape), position)
            same = np.allclose(action, case.action, rtol=0, atol=KNOWN_CASE_TOLERANCE)
        except (ValueError, TypeError) as error:
            raise InputError(f"{self.path} is damaged ({error}); export it again") from error
        if not same:
            raise CheckFailed(
                f"{self.path} answers its stored test picture with {action.round(3).tolist()} on "
                f"{self.provider}, not {np.round(case.action, 3).tolist()}; the file is damaged, "
                "so export or copy it again"
            )


def _open_session(path: Path, device: str) -> ort.InferenceSession:
    options = ort.SessionOptions()
    # The default, a spinning thread on every core, would starve an arm's real-time controller.
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # A CUDA provider that cannot load logs in red and carries on; we report the outcome ourselves.
    ort.set_default_logger_severity(_ONLY_FATAL_LOGS)
    providers = [CPU]
    if device != "cpu" and CUDA in ort.get_available_providers() and _has_nvidia_driver():
        if hasattr(ort, "preload_dlls"):
            ort.preload_dlls()
        providers.insert(0, CUDA)
    try:
        # From bytes, so that the file cannot pull in other files as external weights.
        session = ort.InferenceSession(path.read_bytes(), options, providers=providers)
    except Exception as error:  # ONNX Runtime's errors share no narrower base class.
        raise InputError(f"{path} is not a readable ONNX file: {error}") from error
    session.disable_fallback()
    return session


def _has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
