"""A failed run's last seconds: what is kept, what is saved, and what is removed."""

import csv
import logging
import threading

import pytest
from mcap.reader import make_reader
from rosbags.highlevel import AnyReader
from stand_ins import image_asking, robot, write_policy

import t2rd
from t2rd_cli.main import main
from t2rd_core.errors import InputError
from t2rd_core.recordings import failure_files, failures
from t2rd_core.runtime.lens import Lens
from t2rd_sim.arms import panda

ARM = {"arm": "franka", "table_height_m": 0, "tool_offset_m": (0, 0, 0.1034)}


@pytest.fixture
def model(tmp_path):
    return write_policy(tmp_path / "tiny.onnx", sees=True)


@pytest.fixture
def handed_over(monkeypatch):
    """What the writing process would get."""
    monkeypatch.setattr(failures, "_save", (found := []).append)
    return found


def run(controller, until=lambda now_s: False, shape=(48, 64), start_s=0.0):
    """On an arm that obeys at once. The goal vanishes when `until` says so."""
    controller.enable(start_s, wait=True)
    joints_rad, tick = robot().start_joint_positions_rad, 0
    image, blue = image_asking(x=0.5, shape=shape), image_asking(z=1, shape=shape)
    while controller.is_busy:
        now_s, tick = start_s + tick * 0.02, tick + 1
        image[0, 0] = blue[0, 0] = tick % 256  # the caller refills one array
        frame = None if tick % 5 else blue if until(now_s - start_s) else image
        frames = dict.fromkeys(controller.perception.views, frame)
        command = controller.step(
            now_s, joints_rad=joints_rad if controller.arm else None, **frames
        )
        if command and command.joints_rad is not None:
            joints_rad = command.joints_rad
    controller.await_recordings()
    return controller.outcome


def test_a_failure_is_a_bag_that_replay_and_a_ros_reader_open(tmp_path, model):
    folder, lens = tmp_path / "new" / "folder", Lens.ideal(640, 480, 50)
    controller = t2rd.Controller(model, urdf=panda.urdf(), lens=lens, recordings=folder, **ARM)
    assert run(controller, lambda time_s: time_s > 0.8, (480, 640)).name == "goal_lost"
    assert list(folder.iterdir()) == [controller.recording]

    with AnyReader([controller.recording]) as reader:  # by the definitions in the file
        last = {
            end.topic: reader.deserialize(data, end.msgtype) for end, _, data in reader.messages()
        }
    assert last["/outcome"].name == "goal_lost" and last["/goal_confidence"].data < 0.5
    assert len(last["/keypoints"].polygon.points) == 2 and last["/camera_info"].width == 320
    assert last["/policy_twist"].twist.linear.x == pytest.approx(0, abs=0.01)
    assert last.keys() >= {"/debug_image", "/twist", "/joint_commands", "/robot_description"}
    with controller.recording.open("rb") as file:
        assert make_reader(file).get_header().profile == "ros2"

    (arm := tmp_path / "arm.yaml").write_text(
        "preset: franka\ntable_height_m: 0\ntool_offset_m: [0, 0, 0.1034]"
    )
    out = tmp_path / "out"
    flags = ["--arm", str(arm), "--out", str(out)]
    assert main(["replay", model, str(controller.recording), *flags]) == 0
    rows = list(csv.DictReader((out / "commands.csv").read_text().splitlines()))
    assert float(rows[0]["vx_m_s"]) == pytest.approx(0.5 * robot().max_speed_m_s, abs=0.005)
    assert float(rows[0]["goal_confidence"]) > 0.5 > float(rows[-1]["goal_confidence"])
    assert len(rows) >= 10 and rows[0]["seen_tool_error_mm"]


def test_only_the_last_seconds_are_kept_and_only_failures_are_saved(
    tmp_path, model, handed_over, monkeypatch
):
    controller = t2rd.Controller(model, recordings=tmp_path, max_run_s=12.0)
    assert run(controller).name == "timed_out"
    ((_, looks, ticks, *_),) = handed_over
    for events in (looks, ticks):
        assert events[-1].time_s - events[0].time_s == pytest.approx(failures.KEPT_S, abs=0.11)
    assert len({look.images["image"][0, 0, 0] for look in looks}) == len(looks)

    run(controller, lambda time_s: time_s > 0.5 and controller.disable(), start_s=20.0)
    assert len(handed_over) == 1 and controller.recording is None

    monkeypatch.setattr(failures, "_MOST_IMAGE_BYTES", 5 * 270 * 480 * 3)
    run(controller, lambda time_s: time_s > 0.5, (1080, 1920), start_s=30.0)
    assert [look.images["image"].shape for look in handed_over[1].looks] == [(270, 480, 3)] * 5


def test_old_recordings_make_room_and_nothing_else_is_removed(tmp_path, handed_over):
    folder = tmp_path / "failures"
    two = write_policy(tmp_path / "two.onnx", wrist=True)
    run(t2rd.Controller(two, recordings=folder, max_run_s=0.5))
    (failure,) = handed_over

    def save(year, most_bytes=1e9):
        path = folder / f"{year}{failure.path.name[4:]}"
        failure_files.save(failure._replace(path=path, most_folder_bytes=most_bytes))
        return path

    renamed, oldest, newer = save(2001).rename(folder / "keep.mcap"), save(2002), save(2004)
    (foreign := folder / f"2000{failure.path.name[4:]}").write_bytes(
        b"\x89MCAP0\r\n" + bytes(10**6)
    )
    (link := folder / f"1999{failure.path.name[4:]}").symlink_to(renamed)
    with pytest.raises(InputError, match="more than max_recordings_mb"):
        save(2005, 100)
    assert oldest.exists()
    last = save(1970, 2.5 * newer.stat().st_size)  # a robot's clock may have been reset
    assert set(folder.iterdir()) == {renamed, foreign, link, newer, last}
    flags = ["--topic", "image", "--wrist-topic", "wrist/image", "--out", str(tmp_path / "out")]
    assert main(["replay", two, str(last), *flags]) == 0


def test_a_folder_that_cannot_be_written_costs_only_a_warning(tmp_path, model, caplog):
    (tmp_path / "file").touch()
    controller = t2rd.Controller(model, recordings=tmp_path / "file" / "folder", max_run_s=0.3)
    with caplog.at_level(logging.WARNING):
        assert run(controller).name == "timed_out"
    assert "cannot save the failed run" in caplog.text and "Not a directory" in caplog.text


def test_a_disk_that_hangs_holds_up_no_run_and_no_more_than_two_recordings(
    tmp_path, model, monkeypatch
):
    freed, saving = threading.Event(), []
    monkeypatch.setattr(failures, "_save", lambda failure: saving.append(failure) or freed.wait())
    controller = t2rd.Controller(model, recordings=tmp_path, max_run_s=0.3)
    monkeypatch.setattr(controller, "await_recordings", lambda: None)
    try:
        assert {run(controller, start_s=start_s).name for start_s in (0, 1, 2)} == {"timed_out"}
        assert len(saving) == 2 and controller.recording is None
    finally:
        freed.set()


def test_the_users_folder_is_the_default_but_not_for_the_simulated_arm(
    tmp_path, model, handed_over, monkeypatch
):
    def folder(**settings):
        controller = t2rd.Controller(model, max_run_s=0.3, **settings)
        run(controller)
        return controller.recording and controller.recording.parent

    assert folder() is None  # in this suite
    monkeypatch.delenv(failures.FOLDER_VARIABLE)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert folder() == tmp_path / ".t2rd" / "failures"
    assert folder(recordings="None") is None
    assert folder(arm="sim", urdf=panda.urdf(), output="trajectory") is None
    assert len(handed_over) == 1
