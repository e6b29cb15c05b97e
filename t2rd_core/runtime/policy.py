"""Load a policy file and run it with ONNX Runtime."""

from __future__ import annotations

import io
import logging
import re
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, fields
from importlib import resources
from pathlib import Path

import numpy as np
import onnxruntime as ort
from pydantic import ValidationError

from t2rd_core.errors import CheckFailed, InputError
from t2rd_core.files import refuse_lfs_pointer, user_path
from t2rd_core.runtime.images import resize_square
from t2rd_core.runtime.metadata import METADATA_KEY, PolicyInfo
from t2rd_core.runtime.providers import DEVICES, PROVIDERS, REMEDIES, is_installed, open_session
from t2rd_core.runtime.robot import CAMERA
from t2rd_core.runtime.spec import (
    ACTION,
    CONFIDENCE,
    IMAGE,
    KEYPOINTS,
    MU,
    TOOL_POSITION,
    WINDOW,
    Input,
    PolicySpec,
)

SHIPPED = ("reach", "peg", "insert", "pick", "reach-pixels", "peg-pixels", "pick-any")
SHIPPED_FOR_OTHER_ARMS = tuple(
    f"{task}-{arm}" for arm in ("ur5e", "so101") for task in ("reach", "pick", "pick-any")
)
# Loose enough for a GPU's reduced-precision convolutions, far below any real damage.
KNOWN_CASE_TOLERANCE = 0.02
# How protobuf writes a tensor's `external_data` entry with the key `location`.
_EXTERNAL_DATA = re.compile(rb"j[\x80-\xff]?.\n\x08location\x12", re.DOTALL)


@dataclass(frozen=True)
class PolicyOutput:
    """Each field is the file's output of that name, or None. It unpacks to the first three."""

    action: np.ndarray  # in [-1, 1]
    keypoints: np.ndarray | None = None  # [K, 2], the image's edges at -1 and 1; the tool first
    confidence: np.ndarray | None = None  # from 0 to 1, that the tool and the goal are in view
    wrist_keypoints: np.ndarray | None = None  # as `keypoints`, in a second camera's image
    offsets: np.ndarray | None = None  # [T, 2]: metres from the tool to the robot's other `things`
    offset_confidence: np.ndarray | None = None  # [T]: that each of those is in view
    keypoint_confidence: np.ndarray | None = None  # [K]: that each is in view and rightly placed
    arrival: np.ndarray | None = None  # [1], from 0 to 1: that the task is done; with no keypoints
    outline: np.ndarray | None = None  # of pick-any: `Outline.maps` for the input `window`
    presence: np.ndarray | None = None  # [1], from 0 to 1: that the window has an object

    def __iter__(self) -> Iterator[np.ndarray | None]:
        return iter((self.action, self.keypoints, self.confidence))


def find_policy(name: str | Path) -> Path:
    """The file that a path, or the name of a shipped policy, stands for."""
    if name in (*SHIPPED, *SHIPPED_FOR_OTHER_ARMS):
        return Path(str(resources.files("t2rd_models") / f"{name}.onnx"))
    path = user_path(name)
    if path.is_dir():
        path /= "policy.onnx"
    if not path.is_file():
        raise InputError(
            f"no policy file at {path}; give an .onnx file, or one of {', '.join(SHIPPED)}"
        )
    return path


class Policy:
    """A checked, warmed-up policy. `provider` names what really runs it."""

    def __init__(self, name: str | Path, device: str = "auto") -> None:
        if device not in DEVICES:
            raise InputError(f"unknown device {device!r}; choose from {', '.join(DEVICES)}")
        self.path = find_policy(name)
        content = _read_model(self.path)
        if device == "cpu" or (device == "auto" and not is_installed("cuda")):
            self._load(content, "cpu")
        elif device != "auto":
            if cause := self._load_on_gpu(content, device):
                raise InputError(f"{REMEDIES[device]} ({cause})")
        elif cause := self._load_on_gpu(content, "cuda"):
            logging.getLogger(__name__).warning("CUDA failed, so the CPU runs it: %s", cause)

    def observe(
        self, image: np.ndarray, tool_position_m: np.ndarray | None = None, **others: np.ndarray
    ) -> PolicyOutput:
        """For one square uint8 RGB image of any size. `others` are further inputs, by name."""
        outputs = self.run(self._outputs, image, tool_position_m, **others)
        for name in self.info.thresholds.keys() & outputs.keys():
            outputs[name] = _centred(outputs[name], self.info.thresholds[name])
        return PolicyOutput(**outputs)

    def run(
        self,
        outputs: list[str],
        image: np.ndarray,
        tool_position_m: np.ndarray | None = None,
        **others: np.ndarray,
    ) -> dict[str, np.ndarray]:
        """As `observe`, but gives any outputs of the file by name, such as `mu`."""
        given = {IMAGE: image, TOOL_POSITION: tool_position_m, **others}
        # With IO binding, a provider that copies an input when it is bound would miss every update.
        batches = {item.name: _fitted(item, given.get(item.name)) for item in self.spec.inputs}
        for name in self.optional_inputs & given.keys():
            if given[name] is not None:
                batches[name] = np.array([given[name]], np.float32)
        answers = zip(outputs, self._session.run(outputs, batches), strict=True)
        return {name: batch[0] for name, batch in answers}

    def act(
        self, image: np.ndarray, tool_position_m: np.ndarray | None = None, **others: np.ndarray
    ) -> np.ndarray:
        """The action of `observe`."""
        return self.observe(image, tool_position_m, **others).action

    def _load_on_gpu(self, content: bytes, device: str) -> str | None:
        """Gives the reason if another provider has to run it instead."""
        # ONNX Runtime reports missing libraries only by printing, which would break --json.
        with redirect_stdout(io.StringIO()) as printed:
            try:
                if not is_installed(device):
                    raise RuntimeError("its package or its driver is not installed")
                self._load(content, device)
            except Exception as error:  # a missing cuDNN shows only at the first convolution
                self._load(content, "cpu")  # which raises if the fault is the file's
                print(error.__cause__ or error)
        if self.provider == PROVIDERS[device]:
            return None
        return " ".join(printed.getvalue().split()) or "ONNX Runtime gave no reason"

    def _load(self, content: bytes, device: str) -> None:
        try:
            self._session = open_session(content, device)
        except Exception as error:  # ONNX Runtime's errors share no narrower base class.
            raise InputError(f"{self.path} is not a readable ONNX file: {error}") from error
        self.provider: str = self._session.get_providers()[0]
        self.info, self.spec = _read_metadata(self._session, self.path)
        shapes, given = self.spec.shapes, {output.name for output in self._session.get_outputs()}
        given -= {KEYPOINTS, CONFIDENCE} - shapes.keys()
        self._outputs = [field.name for field in fields(PolicyOutput) if field.name in given]
        self.image_shape = shapes[IMAGE]
        self.image_size_px = self.image_shape[0]
        self.frames = self.image_shape[2] // 3
        self.needs_tool_position = TOOL_POSITION in shapes
        self.optional_inputs = {item.name for item in self._session.get_overridable_initializers()}
        self.is_pointed = WINDOW in self.optional_inputs
        self.takes_cameras = self.is_pointed or CAMERA in self.optional_inputs
        self._check_known_case()

    def _check_known_case(self) -> None:
        """Doubles as the warm-up: on a GPU the first call finds or compiles its kernels."""
        case = self.info.known_case
        try:
            position = None if case.tool_position_m is None else np.array(case.tool_position_m)
            image, others = case.image(self.image_shape), case.others(self.spec)
            # A provider that kept its first inputs would give this answer again.
            self.act(0 * image, position, **{name: 0 * value for name, value in others.items()})
            action = self.act(image, position, **others)
            same = np.allclose(action, case.action, rtol=0, atol=KNOWN_CASE_TOLERANCE)
            if case.mu:
                mu = self.run([MU], image, position, **others)[MU]
                same &= np.allclose(mu, case.mu, rtol=0, atol=KNOWN_CASE_TOLERANCE)
        except (ValueError, TypeError) as error:
            raise InputError(f"{self.path} is damaged ({error}); export it again") from error
        if not same:
            raise CheckFailed(
                f"{self.path} answers its stored test image with {action.round(3).tolist()} on "
                f"{self.provider}, not {np.round(case.action, 3).tolist()}; the file is damaged, "
                "so export or copy it again"
            )


def _fitted(item: Input, value: np.ndarray | None) -> np.ndarray:
    """A batch of one, as the graph takes it."""
    if value is None:
        if item.name == TOOL_POSITION:
            raise InputError("this policy was trained with --proprio and needs the tool position")
        raise InputError(f"this policy also needs the input {item.name}")
    if not item.is_image:
        return np.array([value], np.float32)
    side_px, _, channels = item.shape
    if value.dtype != np.uint8 or value.shape[1:] != (len(value), channels):
        raise InputError(
            f"{item.name} must be a square uint8 image with {channels} channels, not "
            f"{value.dtype} {list(value.shape)}; `prepare_image` cuts one from a camera's"
        )
    return np.ascontiguousarray(resize_square(value, side_px)[None])


def _read_metadata(session: ort.InferenceSession, path: Path) -> tuple[PolicyInfo, PolicySpec]:
    inputs = {item.name: tuple(item.shape[1:]) for item in session.get_inputs()}
    outputs = {item.name: tuple(item.shape[1:]) for item in session.get_outputs()}
    metadata = session.get_modelmeta().custom_metadata_map
    if METADATA_KEY not in metadata or IMAGE not in inputs or ACTION not in outputs:
        raise InputError(f"{path} is not a T2RD policy; make one with `t2rd-train`")
    try:
        info = PolicyInfo.from_json(metadata[METADATA_KEY])
    except InputError as error:
        raise InputError(f"cannot use {path}: {error}") from error
    # The graph need not state the action's length, but the stored case shows it.
    outputs[ACTION] = (len(info.known_case.action),)
    with suppress(ValidationError):  # of a graph whose shapes no policy has
        spec = info.spec or PolicySpec.of(inputs, outputs, info.robot)
        if _describes(info, spec, PolicySpec.of(inputs, outputs, None)):
            return info, spec
    raise InputError(f"the metadata of {path} describes another network; export it again")


def _describes(info: PolicyInfo, spec: PolicySpec, graph: PolicySpec) -> bool:
    shape = graph.shapes[IMAGE]
    if len(shape) != 3:
        return False
    side_px, _, channels = shape
    settings, robot, entries = info.env_settings, info.robot, len(graph.action)
    return (
        {(x.name, x.dtype, x.shape) for x in spec.inputs}
        == {(x.name, x.dtype, x.shape) for x in graph.inputs}
        and spec.shapes.items() <= graph.shapes.items()
        and (robot is None or len(robot.action_axes) + len(robot.extra_actions) == entries)
        and info.crop_px <= side_px == settings.get("image_size_px", side_px)
        and 3 * settings.get("frames", channels / 3) == channels
    )


def _read_model(path: Path) -> bytes:
    refuse_lfs_pointer(path)
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if _EXTERNAL_DATA.search(content):
        raise InputError(
            f"{path} keeps its weights in another file (ONNX external data), and a policy must be "
            "one whole file; export it again, or load it with onnx.load and save it with onnx.save"
        )
    return content


def _centred(probability: np.ndarray, threshold: float) -> np.ndarray:
    """Scales the odds so that the threshold lies at a half, where every reader expects it."""
    weighted = probability * (1 - threshold)
    return weighted / (weighted + (1 - probability) * threshold)
