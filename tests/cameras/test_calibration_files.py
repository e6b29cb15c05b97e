import random
import re
from dataclasses import replace

import cv2
import numpy as np
import pytest

from t2rd_core.cameras.calibration_files import read_calibration
from t2rd_core.errors import InputError
from t2rd_core.runtime.lens import Lens, rectify
from t2rd_core.settings.scene import load_scene

LENS = Lens(640, 480, (430.5, 431.0), (319.5, 239.5), "plumb_bob", (-0.25, 0.07, 1e-3, -2e-3, 0.0))
FISHEYE = replace(LENS, model="equidistant", distortion=LENS.distortion[:4])
K, D = "430.5, 0., 319.5, 0., 431., 239.5, 0., 0., 1.", "-0.25, 0.07, 1e-03, -0.002, 0.0"
FOUR = D.removesuffix(", 0.0")
EIGHT = "0.52, -2.7, 0.0008, -0.0003, 1.6, 0.4, -2.5, 1.5"
RATIONAL = replace(
    LENS, model="rational_polynomial", distortion=tuple(map(float, EIGHT.split(",")))
)


def ros(model="distortion_model: plumb_bob", k=K, d=D, size=(640, 480)):
    return (
        f"image_width: {size[0]}\nimage_height: {size[1]}\ncamera_name: narrow stereo\n"
        f"camera_matrix:\n  rows: 3\n  cols: 3\n  data: [{k}]\n{model}\n"
        f"distortion_coefficients:\n  rows: 1\n  cols: 5\n  data: [{d}]\n"
    )


def kalibr(name="cam0", model="radtan", projection="pinhole"):
    return (
        f"{name}:\n  cam_overlaps: []\n  camera_model: {projection}\n"
        f"  distortion_coeffs: [{FOUR}]\n  distortion_model: {model}\n"
        "  intrinsics: [430.5, 431.0, 319.5, 239.5]\n  resolution: [640, 480]\n"
        f"  rostopic: /{name}/image_raw\n"
    )


def opencv(suffix, **values):
    file = cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    usual = {"image_width": 640, "image_height": 480, "calibration_time": "Mon 5 May, 10:01"}
    usual |= {"camera_matrix": LENS.matrix, "distortion_coefficients": np.array([LENS.distortion])}
    for name, value in (usual | values).items():
        file.write(name, value)
    return file.releaseAndGetString()


def block(name, numbers):
    return f"{name}:\n" + "".join(f"- {float(number)}\n" for number in numbers.split(","))


ECHO = (
    "header:\n  stamp:\n    sec: 1\n    nanosec: 5\n  frame_id: ''\nheight: 480\nwidth: 640\n"
    f"distortion_model: plumb_bob\n{block('d', D)}{block('k', K)}"
    f"{block('p', '400, 0, 320, 0, 0, 400, 240, 0, 0, 0, 1, 0')}binning_x: 0\nbinning_y: 0\n"
    "roi:\n  x_offset: 0\n  y_offset: 0\n  height: 0\n  width: 0\n  do_rectify: false\n---\n"
)
GOOD = {
    "ros": (ros(), LENS),
    "radtan": (ros("distortion_model: radtan", d=FOUR), LENS),
    "camera_model": (ros("camera_model: fisheye", d=FOUR), FISHEYE),
    "fisheye of five": (ros("distortion_model: fisheye"), FISHEYE),
    "eight as plumb_bob": (ros(d=EIGHT), RATIONAL),
    "eight unnamed": (ros("", d=EIGHT), RATIONAL),
    "fourteen": (
        ros(d=EIGHT + ", 0.01" * 6),
        replace(RATIONAL, distortion=RATIONAL.distortion + (0.01,) * 6),
    ),
    "kalibr": (kalibr(), LENS),
    "kalibr equi": (kalibr(model="equidistant"), FISHEYE),
    "echo": (ECHO * 2 + ECHO[:150], LENS),
    "echo after a loss": (
        f"A message was lost!!!\n\ttotal count change:1\n\ttotal count: 1---\n{ECHO}",
        LENS,
    ),
    "echo of ROS 1": (f"height: 480\nwidth: 640\nD: [{D}]\nK: [{K}]\n---\n", LENS),
    **{suffix: (opencv(suffix), LENS) for suffix in (".yml", ".xml", ".json")},
    "opencv 4": ("%YAML:1.0\n" + opencv(".yml").partition("\n")[2], LENS),
    "opencv's flat array": (
        opencv(".yml", distortion_coefficients=np.array(LENS.distortion)),
        LENS,
    ),
    "opencv's tutorial": (
        f'{{"mtx": {LENS.matrix.tolist()}, "dist": [[{D}]], "image_size": [640, 480]}}',
        LENS,
    ),
    "opencv fisheye": (
        opencv(".xml", fisheye_model=1, distortion_coefficients=np.array([FISHEYE.distortion]).T),
        FISHEYE,
    ),
    "opencv's interactive tool": (
        "<?xml version='1.0'?><opencv_storage><cameraResolution>\n640 480</cameraResolution>"
        f"<cameraMatrix><data>{K}</data></cameraMatrix><dist_coeffs><data>{D}</data></dist_coeffs>"
        "</opencv_storage>".replace(",", ""),
        LENS,
    ),
}


@pytest.fixture
def read(tmp_path):
    def read(text, *choice):
        (path := tmp_path / "camera").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_calibration(path, *choice)

    return read


@pytest.mark.parametrize("name", GOOD)
def test_each_format_gives_its_lens(read, name):
    text, lens = GOOD[name]
    for saved in (text, "\ufeff" + text.replace("\n", "\r\n")):
        assert read(saved) == lens and read(saved).doubt is None


def test_one_of_several_cameras_is_chosen_by_its_name_or_its_topic(read):
    chain = kalibr() + kalibr("cam1", "equidistant")
    assert read(chain, "cam1") == read(chain, None, "/cam1/image_raw/compressed") == FISHEYE
    with pytest.raises(InputError, match=r"--camera: cam0 \(/cam0/image_raw\), cam1"):
        read(chain)


def test_a_saved_camera_info_keeps_its_window_and_its_projection(read):
    window = ECHO.replace("x_offset: 0", "x_offset: 100").replace("  width: 0", "  width: 400")
    assert read(window) == replace(LENS, width_px=400, centre_px=(219.5, 239.5))
    assert read(ECHO, None, "/image_rect") == Lens(640, 480, (400, 400), (320, 240))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ros(d="-0,25, 0,07, 0,001, -0,002, 0,0"), "no distortion model has 10 coefficients"),
        (ros(d="-0,25, 0,07, 0,001, -0,002"), "no lens bends as much"),
        (ros(k=K.replace("430.5", "430,5")), "10 numbers, not 9"),
        (ros(k=K.replace("430.5", "3.6").replace("431.", "3.6")), "not in millimetres"),
        (ros(k="430, 0, 0, 0, 431, 0, 319.5, 239.5, 1"), "transposed"),
        (ros(k=K.replace("0.,", "40,", 1)), "skew"),
        (ros(k="0, " * 9), "camera_matrix of zeros"),
        (ros(size=(".inf", 480)), "image_width holds impossible numbers"),
        (ros(size=("true", 480)), "image_width holds 'True'"),
        (ros(size=(240, 180)), "outside the 240x180 image"),
        (ros("distortion_model: equidistant", d=EIGHT), "has 4 coefficients, not 8"),
        (ros("camera_model: fisheye\ndistortion_model: plumb_bob"), "both a fisheye model and"),
        (ros().replace("coefficients", "coefficents"), "no distortion_coefficients"),
        (kalibr(projection="omni"), "omni model is not supported"),
        (kalibr(model="fov"), "unknown distortion model 'fov'"),
        ("# oST version 5.0 parameters\n\n[image]\n\nwidth\n640\n", "give the ost.yaml"),
        ("", "it is no calibration"),
    ],
    ids=lambda value: value if "\n" not in value else "",
)
def test_a_lens_that_cannot_be_is_refused(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_an_unlikely_lens_is_questioned(read, tmp_path, caplog):
    assert "for a fisheye, add" in read(ros("", d=FOUR)).doubt
    assert "may not be for 1280x960" in read(ros(size=(1280, 960))).doubt
    load_scene({"camera_calibration": str(tmp_path / "camera")})
    assert "may not be for 1280x960" in caplog.text


@pytest.mark.filterwarnings("error")
def test_any_file_gives_a_lens_that_works_or_an_input_error(read):
    rng, lenses = random.Random(0), 0
    odd = "0 -1 3 1e308 -1e308 1e-320 .nan .inf 010 yes ~ [] {} [[1]] {data:1} *a &a , : - < &#0;"
    words = [*odd.split(), "", "9" * 400, "[" * 200, "\n", "\0", "é", "fisheye", "roi", "cam0", "k"]
    for _ in range(1200):
        parts = re.split(r"([\w.+-]+)", rng.choice(list(GOOD.values()))[0])
        for _ in range(rng.randint(1, 3)):
            place = rng.randrange(len(parts)) | (rng.random() < 0.8)
            parts[place : place + 1] = [rng.choice(rng.choice([words, words, parts]))]
        text = "".join(parts).encode()
        try:
            lens = read(text[: rng.randrange(len(text))] if rng.random() < 0.1 else text)
        except InputError:
            continue
        lenses += 1
        assert 0 <= lens.fov_deg <= 180, text
        image = np.zeros((lens.height_px, lens.width_px, 3), np.uint8)
        assert rectify(image, lens, 50.0, 8).size
    assert 100 < lenses < 1000
