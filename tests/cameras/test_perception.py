from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from stand_ins import encode, image_asking, robot, scene, write_policy

from t2rd_core.cameras.annotation import ARROW_RGB, DOUBTED_RGB, SIDE_PX, TOOL_RGB, annotate
from t2rd_core.cameras.encodings import decode
from t2rd_core.cameras.image_checks import find_unfamiliar
from t2rd_core.cameras.perception import Decision, FreezeTimer, Perception, RateLimiter
from t2rd_core.errors import InputError
from t2rd_core.runtime.images import prepare_image
from t2rd_core.runtime.lens import Lens, camera_info_topic, rectify
from t2rd_core.runtime.policy import Policy

WIDE = Lens(640, 480, (330.0, 335.0), (335.0, 228.0), "plumb_bob", (-0.25, 0.06, 0.001, 0.0, 0.0))
FISHEYE = replace(WIDE, model="equidistant", distortion=(0.05, -0.01, 0.0, 0.0))


@pytest.fixture
def perception(tmp_path):
    return Perception(Policy(write_policy(tmp_path / "tiny.onnx"), "cpu"))


def photograph(ideal_image, fov_deg, lens):
    """What `lens` sees of the scene in an ideal image."""
    pixels = np.dstack(np.meshgrid(np.arange(640.0), np.arange(480.0))).reshape(-1, 1, 2)
    rays = lens.opencv.undistortPoints(pixels, lens.matrix, np.array(lens.distortion))
    ideal = Lens.ideal(*ideal_image.shape[1::-1], fov_deg)
    places = (rays.reshape(480, 640, 2) * ideal.focal_px + ideal.centre_px).astype(np.float32)
    return cv2.remap(ideal_image, places, None, cv2.INTER_LINEAR)


def camera_info(lens, **fields):
    roi = SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0)
    given = {"k": lens.matrix.ravel(), "d": lens.distortion, "p": np.zeros(12), "roi": roi}
    return SimpleNamespace(width=640, height=480, distortion_model=lens.model, **given | fields)


@pytest.mark.parametrize("lens", [WIDE, FISHEYE, Lens.ideal(640, 480, 70.0)])
def test_a_wide_bent_lens_gives_the_trained_view(lens):
    trained = prepare_image(scene(look="random"), 48).astype(int)
    photo = photograph(scene(look="random"), 50.0, lens)
    assert np.abs(prepare_image(photo, 48) - trained).mean() > 20
    assert np.abs(prepare_image(rectify(photo, lens, 50.0, 48), 48) - trained).mean() < 1.5


def test_a_narrow_lens_is_reported_and_keeps_the_trained_scale(perception):
    perception.lens = narrow = Lens.ideal(640, 480, 42.0)
    assert "too narrow: it sees 42.0 degrees" in perception.lens_warning()
    view = perception.view(photograph(scene(), 50.0, narrow)).astype(int)
    assert np.abs(view - prepare_image(scene(), 16))[2:-2, 2:-2].mean() < 1.5
    perception.lens = WIDE
    assert perception.lens_warning() is None


def test_calibration_follows_binning_but_not_another_aspect(perception):
    assert WIDE.resized(320, 240).fov_deg == pytest.approx(WIDE.fov_deg)
    perception.lens = WIDE
    with pytest.raises(InputError, match="for 640x480, but the images are 64x36"):
        perception.view(image_asking(shape=(36, 64)))


def test_camera_info_is_read_by_its_conventions():
    assert Lens.from_camera_info(camera_info(WIDE), "/image_raw") == WIDE
    assert Lens.from_camera_info(camera_info(WIDE, k=np.zeros(9)), "/image_raw") is None
    ideal = Lens.ideal(640, 480, 60.0)
    projection = np.column_stack([ideal.matrix, np.zeros(3)]).ravel()
    assert Lens.from_camera_info(camera_info(WIDE, p=projection), "/image_rect_color") == ideal
    assert Lens.from_camera_info(camera_info(WIDE, p=projection), "/color/image_rect_raw") == WIDE
    window = SimpleNamespace(x_offset=100, y_offset=40, width=400, height=400)
    assert Lens.from_camera_info(camera_info(WIDE, roi=window), "/image").centre_px == (235, 188)
    with pytest.raises(InputError, match="impossible"):
        Lens.from_camera_info(camera_info(WIDE, d=[np.nan]), "/image")
    assert camera_info_topic("/cam/image_raw/compressed") == "/cam/camera_info"


def test_a_drivers_odd_camera_info_is_read_or_questioned(perception):
    info = camera_info(FISHEYE, d=[*FISHEYE.distortion, 0.0])  # as RealSense's fisheye has five
    info.distortion_model = "fisheye"
    assert Lens.from_camera_info(info, "/image") == FISHEYE
    with pytest.raises(InputError, match="transposed"):
        Lens.from_camera_info(camera_info(WIDE, k=WIDE.matrix.T.ravel()), "/image")
    info.width, info.height = 1280, 960
    perception.lens = Lens.from_camera_info(info, "/image").resized(640, 480)
    assert "may not be for 1280x960" in perception.lens_warning()


@pytest.mark.parametrize("camera_hz", [10, 15, 25, 29.97, 30, 60])
def test_the_policy_runs_at_its_own_rate_whatever_the_camera_does(camera_hz):
    rate_limiter, count = RateLimiter(10.0), round(100 * camera_hz)
    arrivals_s = np.arange(count) / camera_hz + np.random.default_rng(0).uniform(0, 0.01, count)
    assert sum(map(rate_limiter.accepts, arrivals_s)) == pytest.approx(1000, abs=20)
    assert rate_limiter.periods_without_frame == 0


def test_the_periods_that_a_slow_camera_leaves_empty_are_counted():
    rate_limiter = RateLimiter(10.0)
    assert all(map(rate_limiter.accepts, np.arange(100) / 5))
    assert rate_limiter.periods_without_frame / rate_limiter.periods == pytest.approx(0.5, abs=0.01)


def test_one_changed_pixel_shows_that_a_camera_lives():
    timer, frame_rgb = FreezeTimer(), image_asking()
    assert [timer.unchanged_for_s(frame_rgb.copy(), time_s) for time_s in (1, 2)] == [0, 1]
    frame_rgb[5, 5, 0] ^= 1
    assert timer.unchanged_for_s(frame_rgb, 3) == 0


def test_stacked_frames_are_forgotten_after_a_gap(tmp_path):
    perception = Perception(Policy(write_policy(tmp_path / "stack.onnx", frames=2), "cpu"))
    steps = [(0.8, 0.0), (-0.8, 0.1), (0.4, 1.0)]
    speeds = [perception.decide(image_asking(x), time_s).velocity_m_s[0] for x, time_s in steps]
    assert speeds == pytest.approx([0.2, 0.2, 0.1], abs=0.005)


def test_a_benchmark_policy_is_refused(tmp_path):
    with pytest.raises(InputError, match="no arm to drive"):
        Perception(Policy(write_policy(tmp_path / "walker.onnx", robot=None), "cpu"))


@pytest.mark.parametrize("task", ["reach", "peg"])
def test_unfamiliar_images_are_named(task):
    image, goal_rgb = prepare_image(scene(task), 48), robot(task).goal_rgb
    finger = cv2.GaussianBlur(image, (0, 0), 12) // 4 + np.uint8([150, 60, 50])
    images = {None: image, "dark": image // 10, "covered": finger, "swapped": image[..., ::-1]}
    images["colourless"] = image[..., [1, 1, 1]]
    mislabelled = encode(image, "uyvy")
    mislabelled.encoding = "yuyv"
    images["garbled"] = decode(mislabelled)
    assert [find_unfamiliar(frame_rgb, goal_rgb) for frame_rgb in images.values()] == list(images)


@pytest.mark.parametrize(("velocity_m_s", "axis"), [((0.2, 0, 0), 0), ((0, 0.2, 0), 1)])
def test_the_arrow_points_where_the_tool_would_go(velocity_m_s, axis):
    """The camera faces the arm, so +x is down the image and +y is to its right."""
    centres = []
    for sign in (-1, 1):
        decision = Decision(np.zeros((48, 48, 3), np.uint8), sign * np.array(velocity_m_s))
        arrow = (annotate(decision, robot(), "") == ARROW_RGB).all(axis=2)
        centres.append(np.argwhere(arrow).mean(axis=0))
    shift_px = centres[1] - centres[0]
    assert shift_px[axis] > SIDE_PX / 16
    assert abs(shift_px[1 - axis]) < 2


@pytest.mark.parametrize(("confidence", "rgb"), [(0.9, TOOL_RGB), (0.1, DOUBTED_RGB)])
def test_the_seen_tool_is_ringed(confidence, rgb):
    image, keypoints = np.zeros((48, 48, 3), np.uint8), np.array([[0.5, -0.25], [-0.5, 0.5]])
    decision = Decision(image, np.zeros(3), keypoints, np.array([confidence, 1]))
    ring = (annotate(decision, robot(), "")[:-20] == rgb).all(axis=2)
    assert np.argwhere(ring).mean(axis=0) / SIDE_PX == pytest.approx([0.375, 0.75], abs=0.005)
