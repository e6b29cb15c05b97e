from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from t2rd_core.errors import InputError
from t2rd_core.recordings.videos import VideoWriter, read_video

WHITE = np.zeros((48, 64), bool)
WHITE[:16, :16] = True


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def film(name, frames=range(20), stretch=1, turn_deg=0):
    """A white square in the top left corner, in these frames of a 20 Hz clock."""
    grey = 255 * WHITE[:, ::stretch].astype(np.uint8)
    with av.open(name, "w") as container:
        stream = container.add_stream("libx264", 20, height=48, width=grey.shape[1])
        stream.codec_context.sample_aspect_ratio = Fraction(stretch)
        stream.set_display_rotation(turn_deg)
        for number in frames:
            frame = av.VideoFrame.from_ndarray(grey, "gray")
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return Path(name)


@pytest.mark.parametrize("quarter_turns", range(4))
def test_a_video_is_upright_and_has_square_pixels(quarter_turns):
    turn_deg = 90 * quarter_turns  # anticlockwise, as NumPy turns
    for _, as_rgb in read_video(film("turned.mov", stretch=2, turn_deg=turn_deg)):
        np.testing.assert_array_equal(as_rgb()[..., 1] > 128, np.rot90(WHITE, quarter_turns))


@pytest.mark.parametrize(
    ("name", "frames"),
    [
        ("varying.mkv", [0, 1, 2, 3, 5, 10, 15]),
        ("last_frames_have_no_stamps.avi", range(20)),
        ("starts_late.ts", range(2000, 2020)),
    ],
)
def test_each_frame_comes_at_its_own_time(name, frames):
    times_s = [time_s for time_s, _ in read_video(film(name, frames))]
    assert times_s == pytest.approx(np.subtract(frames, frames[0]) / 20, abs=0.002)


def test_tags_that_are_not_in_utf_8_do_no_harm():
    video = film("tagged.mkv")
    content = video.read_bytes()
    assert b"Lavf" in content  # in the muxer's name
    video.write_bytes(content.replace(b"Lavf", "Café".encode("latin-1")))
    assert len(list(read_video(video))) == 20


def test_a_stream_with_no_stamps_plays_at_a_steady_rate():
    steps_s = np.diff([time_s for time_s, _ in read_video(film("raw.h264"))])
    assert len(steps_s) == 19 and np.allclose(steps_s, steps_s[0]) and 0.03 < steps_s[0] < 0.051


def test_a_video_that_is_cut_short_gives_its_first_frames_or_a_message():
    for path in (film("cut.mkv", range(100)), film("cut.mp4")):
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert 10 < len(list(read_video(Path("cut.mkv")))) < 100
    Path("empty.mp4").touch()
    for name in ("cut.mp4", "empty.mp4"):
        with pytest.raises(InputError, match=name):
            next(read_video(Path(name)))


def test_a_video_is_written_whole_or_not_at_all(tmp_path):
    image = np.zeros((47, 63, 3), np.uint8)
    with pytest.raises(KeyboardInterrupt), VideoWriter("stopped.mp4", 10) as video:
        video.write(image)
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
    Path(".full.partial.mp4").symlink_to("/dev/full")  # the name that it is written under
    with (
        pytest.raises(OSError, match="No space left.*/full.mp4"),
        VideoWriter("full.mp4", 10) as video,
    ):
        video.write(image)
    assert not list(tmp_path.iterdir())
    with VideoWriter("odd.mp4", 10) as video:
        video.write(image)
    assert [as_rgb().shape for _, as_rgb in read_video(Path("odd.mp4"))] == [(48, 64, 3)]
