import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from t2rd_core.errors import InputError
from t2rd_core.recordings.videos import VideoWriter
from t2rd_core.settings.catalogue import BENCHMARK_LOOKS, BENCHMARK_REPEATS
from t2rd_sim import BENCHMARK_IDS
from t2rd_sim.factory import make_env
from t2rd_sim.randomisation import photos

WALKER = BENCHMARK_IDS["walker-walk"]
SKY, FLOOR = (2, 2), (80, 2)


def first_frames(look, steps=0, seed=0, **settings):
    with make_env(WALKER, look=look, frames=1, **settings) as env:
        frames = [env.reset(seed=seed)[0]]
        return frames + [env.step(np.zeros(6))[0] for _ in range(steps)]


def write_clip(path, colours):
    path.parent.mkdir(exist_ok=True)
    with VideoWriter(path, 10) as video:
        for rgb in colours:
            video.write(np.full((32, 48, 3), rgb, np.uint8))


@pytest.mark.parametrize("task", BENCHMARK_IDS)
def test_a_task_is_dm_controls_with_its_action_repeated(task):
    from dm_control import suite

    with gymnasium.make(BENCHMARK_IDS[task], image_size_px=32) as env:
        stack, _ = env.reset(seed=0)
        assert stack.shape == (32, 32, 9) and (stack[..., :3] == stack[..., 6:]).all()
        stock, ours = suite.load(*task.split("-")), env.unwrapped.physics
        stock.reset()
        stock.physics.model.geom_pos[:] = ours.model.geom_pos  # reacher's target
        with stock.physics.reset_context():
            stock.physics.set_state(ours.get_state())
        action = np.full(env.action_space.shape, 0.5, np.float32)
        expected = sum(stock.step(action).reward for _ in range(BENCHMARK_REPEATS[task]))
        assert env.step(action)[1] == pytest.approx(expected, abs=1e-4)
        assert ours.get_state() == pytest.approx(stock.physics.get_state(), abs=1e-3)


def test_an_episode_is_a_thousand_simulator_steps_and_the_api_is_gymnasiums():
    with make_env(BENCHMARK_IDS["cartpole-swingup"], image_size_px=16, action_repeat=300) as env:
        check_env(env.unwrapped, skip_render_check=True)
        env.reset(seed=0)
        assert [env.step(np.zeros(1))[2:4] for _ in range(4)] == [(False, False)] * 3 + [
            (False, True)
        ]
        assert env.unwrapped.physics.time() == pytest.approx(10)


def test_every_look_is_another_image_of_the_same_state():
    with make_env(WALKER) as env:
        env.reset(seed=0)
        stack = [env.step(np.ones(6))[0] for _ in range(3)][-1].astype(int)
        images = {look: env.unwrapped.redraw(look, 1) for look in BENCHMARK_LOOKS.every}
        assert np.abs(env.unwrapped.redraw("train", 0) - stack).mean() < 0.1
    assert len({image.tobytes() for image in images.values()}) == len(images)
    walker = stack[..., 6] > stack[..., 8] + 80
    for look in ("video_hard", "natural_video"):
        assert np.median(np.abs(images[look] - stack)[walker][:, 6:]) == 0


def test_hard_colours_stray_twice_as_far_as_easy_ones():
    with make_env(WALKER, image_size_px=16, frames=1) as env:
        env.reset(seed=0)
        rgb, strays = env.unwrapped.physics.model.ptr.material("self").rgba[:3], []
        for look in ("color_easy", "color_hard"):
            draws = [(env.unwrapped.redraw(look, seed), rgb.copy())[1] for seed in range(12)]
            strays.append(np.abs(np.array(draws) - (0.7, 0.5, 0.3)).mean())
    assert strays == pytest.approx([0.08, 0.16], rel=0.3)


def test_the_users_clips_play_in_turn_a_frame_a_step_and_loop(tmp_path):
    red, white, blue = (200, 0, 0), (250, 250, 250), (0, 0, 200)
    write_clip(tmp_path / "video_hard" / "a.mp4", [red, white])
    write_clip(tmp_path / "video_hard" / "b größer.MP4", [blue])
    write_clip(tmp_path / "video_easy" / "c.mp4", [white])
    (tmp_path / "video_hard" / "._a.mp4").write_bytes(b"a Mac's twin")
    hard = first_frames("video_hard", steps=2, videos=str(tmp_path))
    for place in (SKY, FLOOR):
        assert np.allclose([frame[place] for frame in hard], [red, white, red], atol=8)
    assert np.allclose(
        first_frames("video_hard", seed=1, videos=str(tmp_path))[0][SKY], blue, atol=8
    )
    (easy,) = first_frames("video_easy", videos=str(tmp_path))
    assert np.allclose(easy[SKY], white, atol=8) and easy[FLOOR].max() < 150
    grey, colour = (
        first_frames(look, videos=str(tmp_path / "video_hard"))[0][SKY]
        for look in ("natural_video", "natural_video_color")
    )
    assert np.ptp(grey) == 0 and np.ptp(colour) > 150


def test_training_looks_read_no_test_photo(monkeypatch):
    monkeypatch.setattr(photos, "load_photo", lambda path: pytest.fail(f"read {path}"))
    for look in BENCHMARK_LOOKS.training[1:]:
        first, second = first_frames(look, steps=1, image_size_px=42)
        assert (first[:8] != second[:8]).any()


def test_wrong_looks_and_clips_are_named(tmp_path):
    with pytest.raises(InputError, match="unknown look 'unseen'"):
        first_frames("unseen")
    with pytest.raises(InputError, match="holds no videos"):
        first_frames("video_easy", videos=str(tmp_path))
    (tmp_path / "cut.mp4").write_bytes(b"no video")
    with pytest.raises(InputError, match=r"cannot read the video .*cut\.mp4"):
        first_frames("video_easy", videos=str(tmp_path))
