import subprocess
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest

from t2rd_core.errors import InputError
from t2rd_core.recordings.video_reader import Video
from t2rd_core.recordings.video_writer import VideoWriter

# A white square in the top left corner, for a second at 20 Hz.
SOURCE = "-f lavfi -i color=black:64x48:r=20:d=1,drawbox=0:0:16:16:white:fill"


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ffmpeg(arguments):
    subprocess.run([imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", *arguments.split()], check=True)
    return Path(arguments.split()[-1])


@pytest.mark.parametrize("quarter_turns", range(4))
def test_a_video_is_upright_and_has_square_pixels(quarter_turns):
    ffmpeg(f"{SOURCE} -vf scale=32:48,setsar=2 squeezed.mp4")
    turn = f"-display_rotation {90 * quarter_turns}"  # anticlockwise, as NumPy turns
    video = Video(ffmpeg(f"{turn} -i squeezed.mp4 -c copy turned.mov"))
    white = np.zeros((48, 64), bool)
    white[:16, :16] = True
    _, stored = next(iter(video))
    np.testing.assert_array_equal(
        video.as_rgb(stored)[..., 1] > 128, np.rot90(white, quarter_turns)
    )


@pytest.mark.parametrize(
    ("output", "frames"),
    [
        ("-vf select=lt(n\\,4)+not(mod(n\\,5)) -fps_mode vfr varying.mkv", [0, 1, 2, 3, 5, 10, 15]),
        ("-c:v libx264 last_frames_have_no_stamps.avi", range(20)),
        ("-c:v libx264 -output_ts_offset 100 starts_late.ts", range(20)),
    ],
)
def test_each_frame_comes_at_its_own_time(output, frames):
    times_s = [time_s for time_s, _ in Video(ffmpeg(f"{SOURCE} {output}"))]
    assert times_s == pytest.approx(np.divide(frames, 20), abs=0.002)


def test_a_stream_with_no_stamps_plays_at_a_steady_rate():
    steps_s = np.diff([time_s for time_s, _ in Video(ffmpeg(f"{SOURCE} raw.h264"))])
    assert len(steps_s) == 19 and np.allclose(steps_s, steps_s[0]) and 0.03 < steps_s[0] < 0.051


def test_a_video_is_written_whole_or_not_at_all(tmp_path):
    picture = np.zeros((47, 63, 3), np.uint8)
    with pytest.raises(KeyboardInterrupt), VideoWriter("stopped.mp4", 10) as video:
        video.write(picture)
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
    Path(".full.partial.mp4").symlink_to("/dev/full")  # the name that it is written under
    with pytest.raises(InputError, match="No space left"), VideoWriter("full.mp4", 10) as video:
        video.write(picture)
    assert not list(tmp_path.iterdir())
    with VideoWriter("odd.mp4", 10) as video:
        video.write(picture)
    assert [stored.shape for _, stored in Video(Path("odd.mp4"))] == [(48, 64, 3)]
