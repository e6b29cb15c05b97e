"""Turn the image messages that camera drivers send into RGB images, without cv_bridge.

Messages are read by their fields, so those of rclpy and those from a bag are served alike.
"""

from __future__ import annotations

import io
from typing import Any

import cv2
import numpy as np
from PIL import Image, JpegImagePlugin, PngImagePlugin

from t2rd_core.errors import Problem

RAW_TYPE, COMPRESSED_TYPE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
IMAGE_TYPES = (RAW_TYPE, COMPRESSED_TYPE)
MAX_PIXELS = 8192 * 4320  # 8K

# Name without its bit depth -> (samples a pixel, conversion to RGB).
_FAMILIES: dict[str, tuple[int, int | None]] = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    # OpenCV names a mosaic by its second row and column, ROS by its first.
    "bayer_rggb": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2RGB),
}
# Encoding -> (samples a pixel, bytes a sample, conversion to RGB).
_INTERLEAVED: dict[str, tuple[int, int, int | None]] = {
    **{
        f"{family}{8 * sample_bytes}": (samples, sample_bytes, conversion)
        for family, (samples, conversion) in _FAMILIES.items()
        for sample_bytes in (1, 2)
    },
    "uyvy": (2, 1, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422": (2, 1, cv2.COLOR_YUV2RGB_UYVY),
    "yuyv": (2, 1, cv2.COLOR_YUV2RGB_YUY2),
    "yuv422_yuy2": (2, 1, cv2.COLOR_YUV2RGB_YUY2),
}
_HALF_CHROMA = {"nv12": cv2.COLOR_YUV2RGB_NV12, "nv21": cv2.COLOR_YUV2RGB_NV21}
ENCODINGS = (*_INTERLEAVED, *_HALF_CHROMA, "nv24")
_DEPTH_ENCODINGS = ("16UC1", "32FC1")
# BT.601 with video levels, which is what OpenCV applies to the other YUV encodings.
_YUV_TO_RGB = np.array([[1.164, 0.0, 1.596], [1.164, -0.391, -0.813], [1.164, 2.018, 0.0]])
_YUV_TO_RGB_AFFINE = np.column_stack([_YUV_TO_RGB, -_YUV_TO_RGB @ [16, 128, 128]])
_PNG_SIGNATURE = b"\x89PNG"


class BadFrame(Problem):
    """One frame cannot be used. The next may be fine."""


def encoding_of(message: Any) -> str:
    return message.encoding if hasattr(message, "encoding") else message.format or "jpeg"


def decode(message: Any) -> np.ndarray:
    """The uint8 RGB [H, W, 3] image in an Image or a CompressedImage."""
    encoding = encoding_of(message)
    if encoding.startswith(_DEPTH_ENCODINGS) or "compressedDepth" in encoding:
        raise BadFrame(f"{encoding!r} is a depth image", "choose the camera's colour topic")
    try:
        return _decode_raw(message) if hasattr(message, "encoding") else _decode_compressed(message)
    except cv2.error as error:
        raise BadFrame(f"OpenCV cannot convert this {encoding} frame ({error.err})") from error


def as_rgb(image: Any) -> np.ndarray:
    """Of an image message, or of an array that is a uint8 RGB image already."""
    if not isinstance(image, np.ndarray):
        if hasattr(image, "data") and (hasattr(image, "encoding") or hasattr(image, "format")):
            return decode(image)
        raise BadFrame(f"it is a {type(image).__name__}", "give a uint8 RGB array [H, W, 3]")
    if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
        raise BadFrame(f"it is {image.dtype} {list(image.shape)}", "give uint8 RGB [H, W, 3]")
    return image


def _decode_raw(message: Any) -> np.ndarray:
    encoding, width, height, step = message.encoding, message.width, message.height, message.step
    if encoding not in ENCODINGS:
        raise BadFrame(f"unknown encoding {encoding!r}", "set the driver to rgb8, bgr8 or yuyv")
    _check_size(width, height)
    data = np.frombuffer(message.data, np.uint8)
    if encoding in _HALF_CHROMA:
        return cv2.cvtColor(_rows(data, height * 3 // 2, step, width), _HALF_CHROMA[encoding])
    if encoding == "nv24":
        luma = _rows(data, height, step, width)
        chroma = _rows(data, height, 2 * step, 2 * width, start=height * step)
        yuv = np.dstack([luma, chroma.reshape(height, width, 2)])
        return cv2.transform(yuv, _YUV_TO_RGB_AFFINE)

    samples, sample_bytes, conversion = _INTERLEAVED[encoding]
    rows = _rows(data, height, step, width * samples * sample_bytes)
    if sample_bytes == 2:
        high_byte = 0 if message.is_bigendian else 1
        rows = np.ascontiguousarray(rows[:, high_byte::2])
    pixels = rows.reshape(height, width, samples)
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def _rows(data: np.ndarray, count: int, step: int, row_bytes: int, start: int = 0) -> np.ndarray:
    """`count` rows that lie `step` bytes apart, without their padding."""
    end = start + count * step
    if step < row_bytes:
        raise BadFrame(
            f"its step is {step} bytes, but a row takes {row_bytes}", "fix the publisher"
        )
    if len(data) < end:
        raise BadFrame(f"its data is truncated: {len(data)} bytes of {end}", "fix the publisher")
    return data[start:end].reshape(count, step)[:, :row_bytes]


def _decode_compressed(message: Any) -> np.ndarray:
    # Pillow, because OpenCV allocates before the size can be checked, and fills a cut-off JPEG
    # with grey. The format field is free text, so the bytes say which kind this is.
    data = bytes(message.data)
    is_png = data.startswith(_PNG_SIGNATURE)
    reader = PngImagePlugin.PngImageFile if is_png else JpegImagePlugin.JpegImageFile
    try:
        image: Image.Image = reader(io.BytesIO(data))
        _check_size(*image.size)
        image.load()
    except BadFrame:
        raise
    except (OSError, SyntaxError, ValueError) as error:
        raise BadFrame(f"its data is truncated, or neither JPEG nor PNG ({error})") from error
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow's own conversion would clip
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    source = message.format.split(";")[0]
    if image.mode == "L" and source.startswith("bayer") and source in _INTERLEAVED:
        return cv2.cvtColor(np.asarray(image), _INTERLEAVED[source][2] or 0)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _check_size(width: int, height: int) -> None:
    if width * height == 0:
        raise BadFrame(f"it is empty ({width}x{height})", "fix the publisher")
    if width * height > MAX_PIXELS:
        raise BadFrame(f"{width}x{height} is larger than 8K", "lower the camera's resolution")
