import csv
import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from recorded import TYPES, camera_info, image, message, write_bag
from rosbags.rosbag2 import StoragePlugin
from seeing import write_seeing_policy
from stand_ins import compress, encode, image_asking, robot, scene, write_policy

from t2rd_cli.main import main
from t2rd_core.recordings.frames import read_frames
from t2rd_core.recordings.videos import VideoWriter
from t2rd_core.runtime.policy import Policy
from t2rd_sim.arms import panda
from t2rd_sim.factory import rebuild_env

# One second asking for +x, then one asking for -y, at 30 Hz.
IMAGES = [image_asking(x=0.8)] * 30 + [image_asking(y=-0.4)] * 30


@pytest.fixture
def policy(tmp_path):
    return write_policy(tmp_path / "tiny.onnx")


@pytest.fixture
def replay(policy, tmp_path, capsys):
    def replay(recording, *flags, policy=policy):
        status = main(["replay", policy, str(recording), "--out", str(tmp_path / "out"), *flags])
        return status, capsys.readouterr()

    return replay


def read_commands(folder):
    with (folder / "commands.csv").open() as table:
        return np.array([row[:4] for row in list(csv.reader(table))[1:]], float)


def assert_replayed(folder):
    commands = read_commands(folder)
    assert len(commands) in (20, 21)
    np.testing.assert_allclose(commands[0], [0, 0.2, 0, 0], atol=0.01)
    np.testing.assert_allclose(commands[-1], [1.97, 0, -0.1, 0], atol=0.07)
    assert commands[-1, 2] == pytest.approx(-0.1, abs=0.01)
    video = cv2.VideoCapture(str(folder / "annotated.mp4"))
    assert video.get(cv2.CAP_PROP_FRAME_COUNT) == len(commands)


@pytest.mark.parametrize("storage", [StoragePlugin.MCAP, StoragePlugin.SQLITE3])
@pytest.mark.parametrize("pattern", [".", "bag*"])
def test_a_bag_is_replayed_from_its_folder_or_its_file(replay, tmp_path, storage, pattern):
    frames = [image(encode(frame_rgb, "yuyv")) for frame_rgb in IMAGES]
    bag = write_bag(tmp_path / "bag", {"/image_raw": frames}, storage)
    status, printed = replay(bag if pattern == "." else next(bag.glob(pattern)), "--json")
    assert (status, json.loads(printed.out)["frames"]) == (0, 60)
    assert_replayed(tmp_path / "out")


def test_a_video_is_replayed_without_ros_torch_or_mujoco(policy, tmp_path):
    with VideoWriter(tmp_path / "clip.mp4", 30) as video:
        for frame_rgb in IMAGES:
            video.write(frame_rgb)
    program = (
        "import sys; sys.modules.update(rclpy=None, torch=None, mujoco=None);"
        "from t2rd_cli.main import main; sys.exit(main())"
    )
    command = [sys.executable, "-c", program, "replay", policy, "clip.mp4"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert_replayed(tmp_path / "clip_replay")


def test_topics_are_offered_and_earlier_results_are_kept(replay, tmp_path):
    colour = [image(compress(frame_rgb, ".png")) for frame_rgb in IMAGES]
    depth = encode(IMAGES[0], "mono16")
    depth.encoding = "16UC1"
    bag = write_bag(tmp_path / "bag", {"/colour": colour, "/depth": [image(depth)]})
    for flags, cause in [([], "--topic: /colour, /depth"), (["--topic", "depth"], "depth image")]:
        status, printed = replay(bag, *flags)
        assert status == 2 and cause in printed.err
        assert not (tmp_path / "out").exists()
    assert replay(bag, "--topic", "/colour")[0] == 0
    status, printed = replay(bag, "--topic", "/colour")
    assert status == 2 and "exists already" in printed.err
    assert_replayed(tmp_path / "out")


def write_bag_of_arm_at_start(path, frame_rgb):
    joints = {"position": np.array(robot().start_joint_positions_rad)}
    joints |= {"name": list(panda.JOINT_NAMES), "velocity": np.zeros(0), "effort": np.zeros(0)}
    topics = {
        "/robot_description": [TYPES.types["std_msgs/msg/String"](panda.urdf())],
        "/joint_states": [message("JointState", **joints)],
        "/image": [image(encode(frame_rgb, "rgb8"))] * 10,
    }
    return write_bag(path, topics)


def read_rows(folder):
    with (folder / "commands.csv").open() as table:
        return list(csv.DictReader(table))


@pytest.mark.parametrize("bump_m", [0.0, 0.05])
def test_the_seen_tool_is_compared_with_the_joints(replay, tmp_path, bump_m):
    x, y = robot().camera.pinhole.project(robot().start_position_m + (0, bump_m, 0))
    bag = write_bag_of_arm_at_start(tmp_path / "bag", image_asking(x, y, 0.8))
    policy = write_seeing_policy(tmp_path / "seeing.onnx")
    result = json.loads(replay(bag, "--arm", "sim", "--json", policy=policy)[1].out)
    assert result["seen_tool_error_mm"]["median"] == pytest.approx(1000 * bump_m, abs=3)
    assert result["seen"] == {"tool": result["commands"], "goal": 0}
    row = read_rows(tmp_path / "out")[-1]
    assert list(row)[:5] == ["time_s", "vx_m_s", "vy_m_s", "vz_m_s", "warning"]
    expected = {"tool_x": x, "goal_y": -y, "tool_confidence": 0.9, "goal_confidence": 0.1}
    assert {name: float(row[name]) for name in expected} == pytest.approx(expected, abs=0.01)
    assert float(row["seen_tool_error_mm"]) == pytest.approx(1000 * bump_m, abs=3)


def test_every_image_of_a_folder_is_replayed_in_order(replay, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for name, x in [("10.png", 0.8), ("2.jpg", -0.4), ("=1+1.png", 0.0)]:
        cv2.imwrite(str(folder / name), image_asking(x)[..., ::-1])
    (folder / "3.png").write_bytes(b"cut short")
    status, printed = replay(folder)
    assert status == 0 and "3.png" in printed.out
    assert [row["picture"] for row in read_rows(tmp_path / "out")] == [
        "2.jpg",
        "10.png",
        "'=1+1.png",
    ]
    np.testing.assert_allclose(read_commands(tmp_path / "out")[:, 1], [-0.1, 0.2, 0], atol=0.01)


def test_a_policy_that_reads_the_tool_gets_it_from_the_bag(replay, tmp_path):
    policy = write_policy(tmp_path / "proprio.onnx", proprio=True)
    bag = write_bag_of_arm_at_start(tmp_path / "bag", image_asking())
    status, printed = replay(bag, policy=policy)
    assert status == 2 and "--arm" in printed.err
    assert replay(bag, "--arm", "sim", policy=policy)[0] == 0
    expected_m_s = robot().velocity_m_s(robot().start_position_m[:2])
    np.testing.assert_allclose(read_commands(tmp_path / "out")[-1, 1:], expected_m_s, atol=0.003)


@pytest.mark.parametrize("name", ["absent", "noise.mcap", "noise.db3", "noise.mp4", "."])
def test_an_unreadable_recording_is_named(replay, tmp_path, name):
    if name.startswith("noise"):
        (tmp_path / name).write_bytes(b"not a recording" * 100)
    status, printed = replay(tmp_path / name)
    assert status == 2 and str(tmp_path / name) in printed.err


def test_the_reason_for_using_no_frame_is_the_one_that_dropped_them(replay, tmp_path):
    frame = encode(IMAGES[0], "rgb8")
    frame.encoding = "8UC3"
    topics = {"/camera_info": [camera_info(200.0)], "/image": [image(frame)] * 9}
    status, printed = replay(write_bag(tmp_path / "bag", topics))
    assert status == 2 and "no frame could be used: unknown encoding '8UC3'" in printed.err


def test_what_is_left_out_of_a_bag_is_said(replay, tmp_path):
    frames = [image(encode(frame_rgb, "rgb8")) for frame_rgb in IMAGES]
    bag = write_bag(tmp_path / "bag", {"/camera_info": [camera_info(0.4)], "/image": frames})
    status, printed = replay(bag, "--json")
    assert status == 0 and "ignoring CameraInfo: no lens has" in printed.out
    assert_replayed(tmp_path / "out")


def test_frames_that_lost_their_colours_are_named_with_their_encoding(replay, tmp_path):
    rgb = cv2.resize(scene(), (64, 48), interpolation=cv2.INTER_AREA)
    grey = compress(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), ".jpg", "yuyv; jpeg compressed mono8")
    mislabelled = encode(rgb, "yuyv")
    mislabelled.encoding = "uyvy"
    bag = write_bag(tmp_path / "bag", {"/grey": [image(grey)], "/pink": [image(mislabelled)]})
    for topic, word, said in [
        ("grey", "colourless", "compressed mono8' frames, the image has no colour"),
        ("pink", "garbled", "in 'uyvy' frames, the image is green and pink"),
    ]:
        out = tmp_path / topic
        result = json.loads(replay(bag, "--topic", topic, "--out", str(out), "--json")[1].out)
        assert [said in warning for warning in result["warnings"]] == [True]
        assert read_rows(out)[0]["warning"] == word


def test_one_image_is_a_recording_and_a_file_is_no_folder_to_write_to(replay, tmp_path):
    cv2.imwrite(photo := str(tmp_path / "photo.png"), IMAGES[0][..., ::-1])
    status, printed = replay(photo, "--out", photo)
    assert status == 2 and "is a file, not a folder" in printed.err
    assert replay(photo)[0] == 0
    np.testing.assert_allclose(read_commands(tmp_path / "out"), [[0, 0.2, 0, 0]], atol=0.01)


def test_joints_of_other_names_are_listed(tmp_path):
    bag, said = write_bag_of_arm_at_start(tmp_path / "bag", image_asking()), []
    list(read_frames(bag, None, None, joint_names=["elbow"], warn=said.append))
    assert [", ".join(panda.JOINT_NAMES) in text and "--arm" in text for text in said] == [True]


@pytest.mark.parametrize("camera", ["image", "wrist_image"])
def test_pick_shows_what_one_camera_sees_and_gives_no_commands(replay, tmp_path, camera):
    with rebuild_env(Policy("pick", "cpu").info, look="plain") as env:
        seen, _ = env.reset(seed=0)
        for _ in range(0 if camera == "image" else 15):  # until the wrist camera is over the object
            seen, *_ = env.step(env.unwrapped.expert_action())
    (folder := tmp_path / "photos").mkdir()
    for name, rgb in [("1.png", seen[camera]), ("2.png", np.full_like(seen[camera], 128))]:
        cv2.imwrite(str(folder / name), rgb[..., ::-1])
    status, printed = replay(folder, *["--wrist-only"] * (camera != "image"), policy="pick")
    assert status == 0 and "commands would need both cameras" in printed.out
    shown, empty = read_rows(tmp_path / "out")
    assert shown["vx_m_s"] == "" and "gripper" not in shown
    places = [name for name in shown if name.endswith("_x")]
    assert {name.startswith("wrist_") for name in places} == {camera == "wrist_image"}
    assert float(shown["tool_confidence"]) > 0.5 > float(empty["tool_confidence"])
    assert float(empty["goal_confidence"]) < 0.5
    assert camera != "image" or float(shown["goal_confidence"]) > 0.5
