"""Bags as recorders, crashes and converters leave them."""

import random
import shutil
import sqlite3
from contextlib import closing, suppress

import numpy as np
import pytest
import zstandard
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from recorded import TYPES, camera_info, image, message, write_bag
from rosbags import rosbag1
from rosbags.convert import convert
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin
from rosbags.typesys import Stores, get_typestore
from stand_ins import encode

from t2rd_core.errors import InputError
from t2rd_core.recordings.bag_files import Topic
from t2rd_core.recordings.frames import read_frames

LEVELS = list(range(0, 200, 10))
FRAMES = [image(encode(np.full((48, 64, 3), level, np.uint8), "rgb8")) for level in LEVELS]
TOPICS = {"/cam/camera_info": [camera_info(50.0)], "/cam/image": FRAMES}
STORAGES = pytest.mark.parametrize("storage", [StoragePlugin.MCAP, StoragePlugin.SQLITE3])


def read(path):
    """The grey level of each frame, and the warnings."""
    warnings = []
    frames = list(read_frames(path, None, None, warn=warnings.append))
    assert frames[-1].lens.focal_px == (50, 50)
    return [frame.decode()[0, 0, 0] for frame in frames], warnings


def storage_file(bag):
    return next(path for path in bag.iterdir() if path.name != "metadata.yaml")


def write_mcap(path, compression=CompressionType.NONE):
    """In many chunks, beside topics that we cannot read, and an image topic with no message."""
    with path.open("wb") as file:
        bag = McapWriter(file, chunk_size=20_000, compression=compression)
        bag.start("ros2")
        service = bag.register_schema("demo/srv/Ping_Event", "ros2msg", b"int32 a\n---\nint32 b")
        for channel in (("/ping", "cdr", service), ("/notes", "json", 0)):
            bag.add_message(bag.register_channel(*channel), 0, b"{}", 0)
        for topic, items in TOPICS.items():
            type_name = items[0].__msgtype__
            schema = bag.register_schema(type_name, "unknown", b"")
            bag.register_channel(f"{topic}_silent", "cdr", schema)
            channel = bag.register_channel(topic, "cdr", schema)
            for index, item in enumerate(items):
                bag.add_message(channel, index, bytes(TYPES.serialize_cdr(item, type_name)), index)
        bag.finish()
    return path


def test_only_the_topics_that_are_needed_must_be_readable(tmp_path):
    assert read(write_mcap(tmp_path / "run.mcap")) == (LEVELS, [])


def test_a_file_is_known_for_a_bag_whatever_its_name(tmp_path):
    assert read(write_mcap(tmp_path / "run.mcap (copy)")) == (LEVELS, [])


@STORAGES
@pytest.mark.parametrize("metadata", [None, "", "rosbag2_bagfile_information: [", "reindexed"])
def test_a_folder_needs_neither_a_usual_name_nor_its_metadata(tmp_path, storage, metadata):
    bag = write_bag(tmp_path / "bag", TOPICS, storage).rename(tmp_path / "run #1?.bag")
    text = (file := bag / "metadata.yaml").read_text()
    file.unlink()
    if metadata == "reindexed":
        metadata = text.replace(f"identifier: {storage.name.lower()}", "identifier: ''")
    if metadata is not None:
        file.write_text(metadata)
    (bag / "._bag.mcap").write_bytes(b"macOS's twin")
    assert read(bag) == (LEVELS, [])


@STORAGES
@pytest.mark.parametrize("mode", [CompressionMode.FILE, CompressionMode.MESSAGE])
def test_a_compressed_bag_is_read_from_its_folder_or_its_file(tmp_path, storage, mode):
    bag = write_bag(tmp_path / "bag", TOPICS, storage, (mode, CompressionFormat.ZSTD))
    assert read(file := storage_file(bag)) == (LEVELS, [])
    if mode is CompressionMode.FILE:
        file.with_suffix("").write_bytes(zstandard.open(file).read())
    assert read(bag) == (LEVELS, [])


@pytest.mark.parametrize("kind", ["one chunk", "chunks", "zstd chunks", "sqlite"])
def test_a_file_that_is_cut_short_gives_the_frames_before_the_cut(tmp_path, kind):
    if "chunks" in kind:
        compression = CompressionType.ZSTD if "zstd" in kind else CompressionType.NONE
        file = write_mcap(tmp_path / "run.mcap", compression)
    else:
        storage = StoragePlugin.SQLITE3 if kind == "sqlite" else StoragePlugin.MCAP
        file = storage_file(write_bag(tmp_path / "bag", TOPICS, storage))
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    levels, [warning] = read(file)
    assert 5 <= len(levels) < len(LEVELS) and levels == LEVELS[: len(levels)]
    assert "unfinished or damaged" in warning


def test_a_damaged_chunk_costs_only_its_own_frames(tmp_path):
    file = write_mcap(tmp_path / "run.mcap")
    file.write_bytes(file.read_bytes().replace(bytes([LEVELS[10]] * 100), bytes(100), 1))
    levels, [warning] = read(file)
    assert levels == LEVELS[:9] + LEVELS[12:] and "damaged" in warning


def test_a_killed_recorders_log_is_read_and_left_as_it_is(tmp_path):
    file = storage_file(write_bag(tmp_path / "bag", TOPICS, StoragePlugin.SQLITE3))
    with closing(sqlite3.connect(file, isolation_level=None)) as recorder:
        recorder.execute("PRAGMA journal_mode = WAL")
        recorder.execute(
            "INSERT INTO messages SELECT id + 1, topic_id, timestamp + 1, data FROM messages "
            "ORDER BY id DESC LIMIT 1"
        )
        killed = shutil.copytree(file.parent, tmp_path / "killed")
    before = {path: path.read_bytes() for path in killed.iterdir()}
    assert read(killed) == ([*LEVELS, LEVELS[-1]], [])
    assert {path: path.read_bytes() for path in killed.iterdir()} == before


def test_the_parts_of_a_split_bag_follow_each_other_in_time(tmp_path):
    (bag := tmp_path / "bag").mkdir()
    for number in (9, 10):
        part = write_bag(tmp_path / f"bag_{number}", TOPICS, start_ns=number * 10**9)
        shutil.move(storage_file(part), bag)
    (bag / "bag_11.mcap").touch()
    levels, [warning] = read(bag)
    assert levels == 2 * LEVELS and "bag_11.mcap: it is empty" in warning
    times_s = [frame.time_s for frame in read_frames(bag, None, None)]
    assert times_s == sorted(times_s) and times_s[len(LEVELS)] == pytest.approx(1)
    with pytest.raises(InputError, match="lacks bag_10.mcap"):
        read(part)


def write_ros1(path):
    old_types = get_typestore(Stores.ROS1_NOETIC)
    with rosbag1.Writer(path) as bag:
        for topic, items in TOPICS.items():
            type_name = items[0].__msgtype__
            connection = bag.add_connection(topic[1:], type_name, typestore=old_types)
            for index, item in enumerate(items):
                data = TYPES.cdr_to_ros1(TYPES.serialize_cdr(item, type_name), type_name)
                bag.write(connection, 10**9 + index, data)
    return path


def test_a_ros_1_bag_is_read_as_it_is_and_converted(tmp_path):
    assert read(old := write_ros1(tmp_path / "old.bag")) == (LEVELS, [])
    convert([old], tmp_path / "new", "mcap", 9, None, "file", None, None, [], [], [], [])
    assert b"float64[9] K" in storage_file(tmp_path / "new").read_bytes()
    assert read(tmp_path / "new") == (LEVELS, [])
    old.write_bytes(old.read_bytes()[:-500])
    with pytest.raises(InputError, match="ROS 1 bag.*rosbag reindex"):
        read(old)


def test_one_bad_message_costs_one_frame(tmp_path):
    file = storage_file(write_bag(tmp_path / "bag", TOPICS, StoragePlugin.SQLITE3))
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        database.execute("UPDATE messages SET data = substr(data, 1, 30) WHERE id = 2")
    levels, [warning] = read(file)
    assert levels == LEVELS[1:] and "a message on /cam/image" in warning


WRITERS = {
    "mcap": write_mcap,
    "zstd": lambda path: write_mcap(path, CompressionType.ZSTD),
    "sqlite": lambda path: storage_file(write_bag(path, TOPICS, StoragePlugin.SQLITE3)),
    "ros1": write_ros1,
}


@pytest.mark.parametrize("kind", WRITERS)
def test_any_damage_gives_frames_or_a_message(tmp_path, kind, count=20):
    file, rng, read_some = WRITERS[kind](tmp_path / "run.bag"), random.Random(0), False
    whole = file.read_bytes()
    # Not the pixels, since nothing depends on them.
    places = [at for at in range(len(whole)) if whole[at : at + 9] != whole[at : at + 1] * 9]
    for _ in range(count):
        content = bytearray(whole[: rng.choice([None, None, rng.choice(places)])])
        for at in rng.sample(places, rng.randint(1, 8)):
            content[at : at + 1] = rng.randbytes(1)
        file.write_bytes(content)
        with suppress(InputError):
            read_some |= bool(list(read_frames(file, None, None, warn=lambda _: None)))
    assert read_some


@pytest.mark.parametrize("kind", WRITERS)
def test_a_mistake_of_ours_is_not_blamed_on_the_bag(tmp_path, monkeypatch, kind):
    file = WRITERS[kind](tmp_path / "run.bag")
    monkeypatch.setattr(Topic, "of", lambda *_, **__: {}["ours"])
    with pytest.raises(KeyError, match="ours"):
        read(file)


def test_joints_are_found_by_their_names_with_no_arm(tmp_path):
    none = np.zeros(0)
    states = [
        message("JointState", name=["b", "a"], position=np.array(x), velocity=none, effort=none)
        for x in ([0.2, 0.1], [0.21, 0.11])
    ]
    bag = write_bag(tmp_path / "bag", {"/arm/states": states, "/image": FRAMES[:2]})
    frames = list(read_frames(bag, None, None, joint_names=["a", "b"]))
    assert [frame.joints_rad.tolist() for frame in frames] == [[0.1, 0.2], [0.11, 0.21]]
    assert next(read_frames(bag, None, None, joint_names=["a", "c"])).joints_rad is None
