from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from stand_ins import compress, encode, scene

from t2rd_core.cameras.encodings import ENCODINGS, BadFrame, decode
from t2rd_core.cameras.perception import Perception
from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.policy import Policy

COLOUR = [name for name in ENCODINGS if not name.startswith("mono")]
LOSSLESS = [name for name in COLOUR if name.startswith(("rgb", "bgr"))]
SMALL = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)


@pytest.fixture(scope="module")
def perception():
    return Perception(Policy("reach", "cpu"))


def assert_same_command(perception, message, lossless):
    expected = perception.decide(scene(), 0.0)
    decision = perception.decide(decode(message), 1.0)
    assert np.abs(decision.image.astype(int) - expected.image).mean() <= (0 if lossless else 1)
    assert np.abs(decision.velocity_m_s - expected.velocity_m_s).max() <= (0 if lossless else 0.02)


@pytest.mark.parametrize("encoding", COLOUR)
def test_every_colour_encoding_gives_the_same_command(perception, encoding):
    assert_same_command(perception, encode(scene(), encoding), encoding in LOSSLESS)


@pytest.mark.parametrize(
    ("suffix", "format_field"),
    [(".jpg", "rgb8; jpeg compressed bgr8"), (".jpg", ""), (".png", "png"), (".png", "jpeg")],
)
def test_compressed_images_give_the_same_command(perception, suffix, format_field):
    assert_same_command(perception, compress(scene(), suffix, format_field), suffix == ".png")


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_padded_rows_and_byte_order_change_nothing(encoding):
    awkward = encode(SMALL, encoding, padding=10, big_endian=True)
    np.testing.assert_array_equal(decode(awkward), decode(encode(SMALL, encoding)))


def test_mono_becomes_grey_at_either_depth():
    grey = cv2.cvtColor(SMALL, cv2.COLOR_RGB2GRAY)
    deep_png = compress(grey.astype(np.uint16) * 257, ".png", "mono16; png compressed")
    for message in (encode(SMALL, "mono8"), encode(SMALL, "mono16"), deep_png):
        np.testing.assert_array_equal(decode(message), np.dstack([grey] * 3))


def test_a_compressed_mosaic_is_still_demosaiced():
    raw = encode(SMALL, "bayer_grbg8")
    mosaic = np.frombuffer(raw.data, np.uint8).reshape(48, 64)
    message = compress(mosaic, ".png", "bayer_grbg8; png compressed")
    np.testing.assert_array_equal(decode(message), decode(raw))


def changed(message, **fields):
    return SimpleNamespace(**{**vars(message), **fields})


RGB, JPEG = encode(SMALL, "rgb8"), compress(SMALL, ".jpg")


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (changed(RGB, encoding="16UC1"), "depth"),
        (changed(RGB, encoding="32FC1"), "depth"),
        (changed(JPEG, format="16UC1; compressedDepth png"), "depth"),
        (changed(RGB, encoding="8UC3"), "unknown encoding '8UC3'"),
        (changed(RGB, data=RGB.data[:-1]), "truncated"),
        (changed(encode(SMALL, "nv24"), data=RGB.data[:6000]), "truncated"),
        (changed(JPEG, data=JPEG.data[:1000]), "truncated"),
        (changed(JPEG, data=b""), "truncated"),
        (changed(RGB, step=64), "step"),
        (changed(RGB, width=0), "empty"),
        (changed(RGB, width=10000, height=10000), "larger than 8K"),
        (compress(np.zeros((6000, 6000), np.uint8), ".png"), "larger than 8K"),
        (changed(encode(SMALL, "nv21"), width=63), "cannot convert"),
    ],
)
def test_a_bad_frame_is_refused_with_its_cause(message, cause):
    with pytest.raises(BadFrame, match=cause):
        decode(message)


def test_coefficients_beyond_those_of_plumb_bob_are_not_dropped():
    def fov_deg(model):
        info = SimpleNamespace(width=640, height=480, distortion_model=model, p=[0] * 12)
        info.k, info.d = [500, 0, 320, 0, 500, 240, 0, 0, 1], [2.0, 0, 0, 0, 0, 2.2, 0, 0]
        info.roi = SimpleNamespace(width=0, height=0, x_offset=0, y_offset=0)
        return Lens.from_camera_info(info, "image").fov_deg

    assert fov_deg("plumb_bob") == pytest.approx(fov_deg("rational_polynomial"))
