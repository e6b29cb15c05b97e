"""Read a camera's calibration, as ROS, OpenCV or Kalibr wrote it."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from xml.etree import ElementTree

import numpy as np

from t2rd_core.errors import InputError
from t2rd_core.files import user_path
from t2rd_core.geometry.intrinsics import ros_model
from t2rd_core.runtime.lens import Lens
from t2rd_core.yaml_text import MAX_BYTES, parse_yaml, plain

# What the formats call each thing. Case and underscores do not count.
_WIDTH, _HEIGHT = ("image_width", "width"), ("image_height", "height")
_SIZE = ("resolution", "camera_resolution", "image_size")
_MATRIX = ("camera_matrix", "k", "mtx")
_COEFFICIENTS = (
    "distortion_coefficients", "distortion_coeffs", "dist_coeffs", "dist_coeff", "dist", "d",
)  # fmt: skip
_WINDOW = ("width", "height", "x_offset", "y_offset")
# `ros2 topic echo` prints this between the messages.
_LOST_NOTICE = re.compile(rb"A message was lost!!!\s+total count change: ?\d+\s+total count: \d+")
_FORMATS = (
    "camera_calibration's YAML, a saved CameraInfo, OpenCV's FileStorage or Kalibr's camchain"
)


def read_calibration(path: Path, camera: str | None = None, image_topic: str = "") -> Lens:
    """A file with several cameras needs the name of one, or the topic that it was calibrated on.

    As with a live CameraInfo, a topic that is rectified already gets the projection matrix.
    """
    values = _parse(path)
    try:
        if not isinstance(values, dict):
            raise InputError(f"it is no calibration; give {_FORMATS}")
        return _lens(_one_camera(values, camera, image_topic), image_topic)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _parse(path: Path) -> Any:
    try:
        with user_path(path).open("rb") as file:
            text = file.read(MAX_BYTES)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if b"# oST version" in text[:100] or path.name.endswith(".tar.gz"):
        raise InputError(f"{path} is not YAML; give the ost.yaml from calibrationdata.tar.gz")
    if b"<opencv_storage" in text[:200]:
        try:
            return _from_xml(ElementTree.fromstring(text))
        except (ElementTree.ParseError, LookupError, ValueError, RecursionError) as error:
            raise InputError(f"{path} is not OpenCV's XML: {error}") from None
    return parse_yaml(_LOST_NOTICE.sub(b"", text), path, first_of_many=True)


def _from_xml(element: ElementTree.Element) -> Any:
    """The values that OpenCV would have written to YAML."""
    if len(element):
        return {child.tag: _from_xml(child) for child in element}
    words: list[Any] = (element.text or "").replace('"', "").split()
    try:
        words = [float(word) for word in words]
    except ValueError:
        return " ".join(words)
    return words[0] if len(words) == 1 else words


def _one_camera(values: dict[str, Any], name: str | None, image_topic: str) -> dict[str, Any]:
    """Kalibr's are called cam0, cam1 and so on."""
    cameras = {
        key: value
        for key, value in values.items()
        if isinstance(value, dict) and _find(value, ("intrinsics", *_MATRIX)) is not None
    }
    if not name and (not cameras or _find(values, _MATRIX) is not None):
        return values
    if not name:
        on_topic = [key for key in cameras if _is_on(cameras[key], image_topic)]
        name = on_topic[0] if len(on_topic) == 1 else [*cameras][0] if len(cameras) == 1 else None
    if name not in cameras:
        listed = ", ".join(
            f"{key} ({camera['rostopic']})" if "rostopic" in camera else key
            for key, camera in cameras.items()
        )
        raise InputError(
            f"leave one camera in it, or choose one with align's --camera: {listed}"
            if cameras
            else "it holds one camera, so leave out --camera"
        )
    return cameras[name]


def _is_on(camera: dict[str, Any], image_topic: str) -> bool:
    own = str(camera.get("rostopic")).removesuffix("/compressed").strip("/")
    return own == image_topic.removesuffix("/compressed").strip("/")


def _lens(values: dict[str, Any], image_topic: str) -> Lens:
    model = _model(values)
    if _find(values, _MATRIX) is None and _find(values, ("intrinsics",)) is not None:
        fx, fy, cx, cy = _numbers(values, ("intrinsics",), 4)
        matrix = [fx, 0, cx, 0, fy, cy, 0, 0, 1]
    else:
        matrix = _numbers(values, _MATRIX, 9)
    if _find(values, _WIDTH) is None and _find(values, _SIZE) is not None:
        width_px, height_px = _pixels(values, _SIZE, 2)
    else:
        width_px, height_px = _pixels(values, _WIDTH) + _pixels(values, _HEIGHT)
    roi = _find(values, ("roi",))
    window = dict.fromkeys(_WINDOW, 0) | (roi if isinstance(roi, dict) else {})
    projection = ("projection_matrix", "p")
    is_rectified = "_rect" in image_topic and _find(values, projection) is not None
    coefficients = _numbers(values, _COEFFICIENTS)
    info = SimpleNamespace(
        width=width_px,
        height=height_px,
        k=matrix,
        p=_numbers(values, projection, 12) if is_rectified else [0],
        d=coefficients,
        distortion_model="plumb_bob" if model is None else model,
        roi=SimpleNamespace(**{name: _pixels(window, (name,))[0] for name in _WINDOW}),
    )
    if (lens := Lens.from_camera_info(info, image_topic)) is None:
        raise InputError("it has a camera_matrix of zeros; calibrate the camera")
    if model is None and len(coefficients) == 4 and any(coefficients) and not lens.doubt:
        doubt = (
            "the calibration names no model for its 4 coefficients, and is read as plumb_bob; "
            "for a fisheye, add `distortion_model: equidistant`"
        )
        return replace(lens, doubt=doubt)
    return lens


def _model(values: dict[str, Any]) -> str | None:
    """`camera_model` is Kalibr's projection, but in some of ROS's files it is the distortion's."""
    names = [_find(values, (key,)) for key in ("distortion_model", "camera_model")]
    if str(names[1]).lower() == "pinhole":
        names.pop()
    elif names[1] in ("omni", "ds", "eucm"):
        raise InputError(
            f"Kalibr's {names[1]} model is not supported; calibrate as pinhole-radtan or "
            "pinhole-equi"
        )
    if (is_fisheye := _find(values, ("fisheye_model",))) is not None:  # OpenCV's sample program
        names.append("fisheye" if plain(is_fisheye) else "plumb_bob")
    models = [ros_model(str(name)) for name in names if name is not None]
    if len({model == "equidistant" for model in models}) > 1:
        raise InputError("it names both a fisheye model and another; keep the right one")
    return models[0] if models else None


def _find(values: dict[str, Any], names: tuple[str, ...]) -> Any:
    def bare(name: str) -> str:
        return re.sub("[-_]", "", name).lower()

    for name in names:
        found = [value for key, value in values.items() if bare(key) == bare(name)]
        if len(found) > 1:
            raise InputError(f"it gives {name} twice; keep one")
        if found:
            return found[0]
    return None


def _numbers(values: dict[str, Any], names: tuple[str, ...], count: int | None = None) -> list[Any]:
    """From a number, a list, a list of rows, or a matrix with `data`."""
    if (found := _find(values, names)) is None:
        raise InputError(f"it has no {names[0]}; give {_FORMATS}")
    if isinstance(found, dict):  # `rows` and `cols` are often wrong, so only the data count
        found = found.get("data")
    rows = found if isinstance(found, list) else [found]
    items = [item for row in rows for item in (row if isinstance(row, list) else [row])]
    numbers = []
    for item in items:
        try:
            numbers.append(float(str(item)))  # by its text, since true is no number
        except ValueError:
            raise InputError(f"{names[0]} holds {str(item)[:40]!r}, which is no number") from None
    if count and len(numbers) != count:
        raise InputError(
            f"{names[0]} holds {len(numbers)} numbers, not {count}; look for a decimal comma"
        )
    if not np.isfinite(numbers).all():
        raise InputError(f"{names[0]} holds impossible numbers; each must be finite")
    return numbers


def _pixels(values: dict[str, Any], names: tuple[str, ...], count: int = 1) -> list[int]:
    numbers = _numbers(values, names, count)
    if not all(0 <= number < 2**16 and number.is_integer() for number in numbers):
        raise InputError(f"{names[0]} must be a whole number of pixels, below 65536")
    return [int(number) for number in numbers]
