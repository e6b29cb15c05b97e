import pytest

from t2rd_core.errors import InputError
from t2rd_core.files import read_yaml, refuse_lfs_pointer
from t2rd_core.learning.vision.keypoint_encoder import read_weights
from t2rd_core.photos import find_images, read_image
from t2rd_core.recordings.frames import read_frames

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 812345\n"


def frames_of(path):
    return list(read_frames(path, None, None))


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("photo.jpg", read_image),
        ("photo.png", lambda path: find_images(path.parent)),
        ("clip.mp4", frames_of),
        ("bag.mcap", frames_of),
        ("bag.db3", lambda path: frames_of(path.parent)),
        ("scene.yaml", read_yaml),
        ("encoder.safetensors", lambda path: read_weights(str(path), 32)),
    ],
)
def test_each_reader_names_a_pointer(tmp_path, name, read):
    (tmp_path / name).write_text(POINTER, newline="\r\n")
    with pytest.raises(InputError, match=f"{name} is a Git LFS pointer.*git lfs pull"):
        read(tmp_path / name)


def test_other_faults_are_left_to_the_reader(tmp_path):
    refuse_lfs_pointer(tmp_path)
    with pytest.raises(InputError, match="cannot read .*absent.yaml: No such file"):
        read_yaml(tmp_path / "absent.yaml")
