import csv
import json
import shutil

import numpy as np
import pytest
from lerobot_sets import made, write_dataset
from PIL import Image
from pyarrow import parquet
from stand_ins import image_asking, robot, write_policy

from t2rd_cli.main import main
from t2rd_core.errors import InputError
from t2rd_core.recordings.frames import read_frames

SO101 = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll"]
RANGES = np.array([[745, 3294], [830, 3133], [902, 3107], [861, 3148], [0, 4095]])
COUNTS = RANGES.mean(1).round() + np.random.default_rng(0).integers(-900, 900, (20, 5))
# As LeRobot's MotorsBus._normalize has them.
DEGREES = (COUNTS - RANGES.mean(1)) * 360 / 4095
NORMALISED = (COUNTS - RANGES[:, 0]) / np.ptp(RANGES, axis=1) * 200 - 100


def greys(levels):
    return [np.full((64, 64, 3), level, np.uint8) for level in levels]


def counting(root, **how):
    """Three episodes, in which the front's grey level and the one joint both count the frames."""
    cameras = {"front": greys(range(20, 200, 20)), "wrist": greys([240] * 9)}
    return write_dataset(root, cameras, np.arange(9)[:, None] / 10, ["a"], [4, 2, 3], **how)


def read(path, camera="front", names=("a",), **keywords):
    said = []
    frames = read_frames(path, camera, None, joint_names=names, warn=said.append, **keywords)
    return list(frames), " ".join(said)


def assert_in_step(frames, counts):
    assert [round(frame.decode().mean() / 20) - 1 for frame in frames] == counts
    assert [round(10 * frame.joints_rad[0]) for frame in frames] == counts


@pytest.mark.parametrize(
    ("version", "kept"),
    [
        ("v3.0", "libsvtav1"),
        ("v3.0", "embedded"),
        ("v3.0", "files"),
        ("v2.1", "libx264"),
        ("v2.1", "files"),
    ],
)
def test_each_image_comes_with_its_joints_and_episodes_lie_apart(tmp_path, version, kept):
    frames, said = read(counting(tmp_path, version=version, kept=kept))
    assert_in_step(frames, list(range(9)))
    assert [frame.episode for frame in frames[3:7]] == [(0, 3), (1, 0), (1, 1), (2, 0)]
    gaps_s = np.diff([frame.time_s for frame in frames])
    assert gaps_s == pytest.approx([10 if i in (3, 5) else 1 / 30 for i in range(8)]) and not said
    with pytest.raises(InputError, match="--topic: observation.images.front, .*wrist"):
        read(tmp_path, None)


def test_an_episode_that_was_dropped_from_the_tables_is_passed_over_in_the_video(tmp_path):
    path = counting(tmp_path, kept="libx264") / "data/chunk-000/file-000.parquet"
    parquet.write_table(parquet.read_table(path).take([6, 7, 8, 0, 1, 2, 3]), path)
    assert_in_step(read(tmp_path / "meta/info.json")[0], [6, 7, 8, 0, 1, 2, 3])


def test_what_is_missing_or_damaged_is_named_and_the_rest_is_read(tmp_path):
    counting(tmp_path, version="v2.1", kept="libx264")
    videos = tmp_path / "videos/chunk-000/observation.images.front"
    (videos / "episode_000000.mp4").unlink()
    table = tmp_path / "data/chunk-000/episode_000001.parquet"
    table.write_bytes(table.read_bytes()[:-20])
    frames, said = read(tmp_path)
    assert_in_step(frames, [6, 7, 8])
    assert "episode_000000.mp4 is missing" in said and "episode_000001.parquet is damaged" in said
    for path in (videos / "episode_000002.mp4", table):
        path.write_text("version https://git-lfs.github.com/spec/v1\n")
        with pytest.raises(InputError, match=f"{path.name} is a Git LFS pointer"):
            read(tmp_path)
    (tmp_path / "meta/info.json").write_text('{"features": {}}')
    with pytest.raises(InputError, match="no LeRobot data set: fps"):
        read(tmp_path)


def so101(root, values, robot="so101_follower"):
    half_open = 50 if np.abs(values).max() > 7 else 0.7854
    states = np.column_stack([np.full(len(values), half_open), values[:, ::-1]])
    names, cameras = ["gripper", *SO101[::-1]], {"front": greys([9] * len(values))}
    return write_dataset(root, cameras, states, names, robot=robot)


def write_calibration(path, ranges):
    motors = [{"drive_mode": 0, "range_min": a, "range_max": b} for a, b in ranges.tolist()]
    path.write_text(json.dumps(dict(zip(SO101, motors, strict=True))))
    return str(path)


@pytest.mark.parametrize("values", [DEGREES, NORMALISED, np.radians(DEGREES)], ids=["deg", "%", ""])
def test_the_unit_is_told_from_the_values(tmp_path, values):
    frames, said = read(so101(tmp_path, values), names=SO101)
    np.testing.assert_allclose([x.joints_rad for x in frames], np.radians(DEGREES), atol=1e-5)
    assert ("normalised" in said) == (values is NORMALISED)
    assert frames[0].every_joint["gripper"] == pytest.approx(0.7854, abs=1e-4)


def test_normalised_values_that_hide_their_range_need_the_calibration(tmp_path):
    so101(tmp_path / "short", NORMALISED[:3])
    so101(tmp_path / "rounded", NORMALISED.round(1))
    for name in ("short", "rounded"):
        with pytest.raises(InputError, match="normalised.*without the arm's calibration"):
            read(tmp_path / name, names=SO101)
    own = write_calibration(tmp_path / "follower.json", RANGES)
    frames, said = read(tmp_path / "short", names=SO101, joint_unit=own)
    np.testing.assert_allclose([x.joints_rad for x in frames], np.radians(DEGREES[:3]), atol=1e-5)
    other = write_calibration(tmp_path / "leader.json", RANGES + [0, 31])
    assert not said and "leader's" in read(tmp_path / "short", names=SO101, joint_unit=other)[1]
    frames, _ = read(tmp_path / "short", names=SO101, joint_unit="degrees")
    np.testing.assert_allclose(frames[0].joints_rad, np.radians(NORMALISED[0]), atol=1e-5)


def test_joints_of_another_arm_are_listed(tmp_path):
    frames, said = read(so101(tmp_path, DEGREES), names=["joint1"])
    assert frames[0].joints_rad is None and "joints are gripper, wrist_roll," in said


def test_replay_takes_both_cameras_and_the_arm_from_a_data_set(tmp_path, capsys):
    cameras = {"front": [image_asking(x=0.4)] * 12, "wrist": [image_asking(y=-0.2)] * 12}
    states = [np.degrees(robot().start_joint_positions_rad)] * 12
    root = write_dataset(tmp_path / "set", cameras, states, robot().joint_names, [6, 6])
    policy = write_policy(tmp_path / "two.onnx", wrist=True, proprio=True)
    flags = f"--topic front --wrist-topic wrist --arm sim --out {tmp_path / 'out'}"
    assert main(["replay", policy, str(root), *flags.split()]) == 0, capsys.readouterr().err
    with (tmp_path / "out/commands.csv").open() as table:
        rows = list(csv.DictReader(table))
    wanted_m_s = robot().velocity_m_s(robot().start_position_m[:2] + (0.4, -0.2))[:2]
    for row in rows:
        assert [float(row["vx_m_s"]), float(row["vy_m_s"])] == pytest.approx(wanted_m_s, abs=0.005)
    assert [row["episode"] for row in rows if row["frame"] == "0"] == ["0", "1"]


def test_a_data_set_with_only_its_images_is_read_at_its_rate(tmp_path):
    shutil.rmtree(counting(tmp_path, kept="files") / "data")
    with pytest.raises(InputError, match="images of 2 cameras"):
        read(tmp_path, None)
    frames, said = read(tmp_path, "wrist")
    assert len(frames) == 9 and frames[1].time_s == 1 / 30 and "holds no joints" in said


def write_images(folder, form, cameras):
    for level, camera in enumerate(cameras):
        for episode, index in np.ndindex(2, 3):
            path = folder / form.format(camera=camera, episode=episode, index=3 * episode + index)
            Image.fromarray(greys([100 * level + 3 * episode + index])[0]).save(made(path))


@pytest.mark.parametrize(
    "form",
    [
        "{camera}/{index}.png",
        "{camera}/episode-{episode}/frame-{index}.png",
        "episode_{episode}/{camera}/{index}.png",
        "{camera}_{index:04d}.png",
        "{index}_{camera}.png",
    ],
)
@pytest.mark.parametrize("cameras", [("front", "wrist"), ("cam0", "cam1")])
def test_the_images_of_two_cameras_are_joined_only_on_request(tmp_path, form, cameras):
    write_images(tmp_path, form, cameras)
    with pytest.raises(InputError, match=f"2 cameras.*--topic: {', '.join(cameras)}"):
        read(tmp_path, None)
    frames, _ = read(tmp_path, cameras[1])
    assert [frame.decode().mean() for frame in frames] == list(range(100, 106))
    assert len({frame.time_s for frame in read(tmp_path, "*")[0]}) == 12
