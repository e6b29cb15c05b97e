import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from t2rd_core.errors import InputError
from t2rd_core.photos import find_images, read_image
from t2rd_core.settings.catalogue import CELL_LOOKS
from t2rd_core.settings.randomisation import Variation
from t2rd_core.settings.resolve import resolve
from t2rd_core.studies.tolerance import SIZES
from t2rd_sim import ENV_IDS
from t2rd_sim.factory import make_env
from t2rd_sim.randomisation import photos
from t2rd_sim.randomisation.looks import Look
from t2rd_sim.randomisation.textures import random_texture

REACH = ENV_IDS["reach"]
GREEN = (20, 200, 40)


def first_image(seed=0, **settings):
    with make_env(REACH, **settings) as env:
        return env.reset(seed=seed)[0].astype(int)


def test_every_look_gives_its_own_image():
    images = [first_image(look=look) for look in CELL_LOOKS.every]
    for index, image in enumerate(images):
        assert all(np.abs(image - other).mean() > 5 for other in images[:index])


def test_test_photos_are_kept_apart_from_validation_and_training(monkeypatch):
    tests = {*photos.unseen_photos(), *(photos.table_photo(f"test{n}") for n in range(1, 5))}
    assert len(photos.unseen_photos()) >= 12
    assert not {p.read_bytes() for p in tests} & {
        p.read_bytes() for p in photos.validation_photos()
    }
    with pytest.raises(InputError, match="trains in one of the looks plain, random"):
        resolve({"look": "unseen"})
    monkeypatch.setattr(photos, "load_photo", lambda path: pytest.fail(f"training read {path}"))
    first_image(look="random", paired=True)


@pytest.mark.parametrize("is_missing", [False, True])
def test_a_photo_that_an_upgrade_changed_is_named_with_the_remedy(tmp_path, is_missing):
    (folder := tmp_path / "skimage/data").mkdir(parents=True)
    (folder.parent / "__init__.py").touch()
    for path in photos.unseen_photos():
        shutil.copy(path, folder)
    (folder / "moon.png").unlink()
    if not is_missing:
        Image.new("RGB", (8, 8)).save(folder / "moon.png")
    code = "from t2rd_sim.randomisation.looks import Look; Look('validation'); Look('unseen')"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert re.search(r"InputError: .*data/moon\.png .*pip install .*scikit-image<=", done.stderr)


def test_the_random_look_moves_the_camera_by_up_to_two_centimetres():
    look, rng = Look("random"), np.random.default_rng(0)
    shifts_m = [np.linalg.norm(look.sample(rng).camera.shift_m) for _ in range(40)]
    assert 0.018 < max(shifts_m) <= 0.02


def test_procedural_textures_repeat_from_their_seed():
    rounds = [[random_texture(np.random.default_rng(seed)) for seed in range(60)] for _ in range(2)]
    assert np.array_equal(*rounds)


def test_both_views_show_the_goal_at_its_keypoint_in_different_scenery():
    errors = {
        "camera_shift_m": 0.05,
        "camera_tilt_deg": 5,
        "camera_roll_deg": 9,
        "fov_error_deg": 4,
    }
    with make_env(REACH, paired=True, labels=True, image_size_px=96, variation=errors) as env:
        for seed in range(5):
            env.reset(seed=seed)
            image, *_, info = env.step(np.zeros(2))
            x, y = ((info["keypoints"][-1] + 1) * 48).astype(int)
            for view in (image, info["paired_image"]):
                assert view[y, x, 0] > 140 and view[y, x, 1:].max() < 30
            assert np.abs(image.astype(int) - info["paired_image"]).mean() > 10


# test_bench_errors.py has the factors that end so.
@pytest.mark.parametrize(
    "factor",
    [name for name in Variation.model_fields if not name.endswith(("_error_m", "size_error"))],
)
def test_each_factor_changes_the_episode(factor):
    of_wrist = factor.startswith("wrist_")
    keywords = {"look": "plain", "variation_at_bounds": True, "scene": {"wrist_camera": of_wrist}}

    def second_image(variation):
        with make_env(REACH, variation=variation, **keywords) as env:
            env.reset(seed=0)
            env.step(np.ones(2))
            seen = env.step(np.ones(2))[0]
            return (seen["wrist_image"] if of_wrist else seen).astype(int)

    assert np.abs(second_image({factor: SIZES[factor][0]}) - second_image({})).max() > 8


@pytest.mark.parametrize("name", ["IMG_1.JPG", "IMG_2.HEIC", "shot.png", "sub folder/é [1].webp"])
def test_the_users_photos_cover_the_table(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    Image.new("RGB", (1200, 900), GREEN).save(tmp_path / name)
    (tmp_path / "._IMG_1.JPG").write_bytes(b"what macOS leaves on a memory stick")
    (tmp_path / "clip.MOV").write_bytes(b"a live photo's video")
    red, green, blue = first_image(look="unseen", textures=str(tmp_path))[-2, 24]
    assert green > 120 and max(red, blue) < 60


@pytest.mark.parametrize("mode", ["L", "P", "RGBA", "CMYK", "I;16"])
def test_every_pixel_format_reads_as_the_same_grey(tmp_path, mode):
    if mode == "I;16":
        image = Image.new(mode, (40, 30), 102 * 257)
    else:
        image = Image.new("RGB", (40, 30), (102, 102, 102)).convert(mode)
    image.save(tmp_path / "a.tif")
    pixels = read_image(tmp_path / "a.tif", 15)
    assert pixels.shape == (15, 20, 3)
    assert np.abs(pixels.astype(int) - 102).max() <= 1


def test_a_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (40, 20)).save(tmp_path / "a.jpg", exif=exif)
    assert read_image(tmp_path / "a.jpg", 20).shape == (40, 20, 3)


def test_bad_folders_and_images_are_named(tmp_path):
    with pytest.raises(InputError, match="not a folder"):
        find_images(tmp_path / "absent")
    with pytest.raises(InputError, match="holds no images"):
        find_images(tmp_path)
    (tmp_path / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    with pytest.raises(InputError, match="cut.jpg"):
        first_image(textures=str(tmp_path))
