"""Each test breaks one thing in a healthy graph, and must get that finding alone."""

import itertools
import json
import math
import time

import pytest
from rclpy.time import Time
from rig import FakeArm, FakeCamera, FakeSensor
from sensor_msgs.msg import CameraInfo
from stand_ins import encode, image_asking, write_policy
from std_msgs.msg import Header

from t2rd_cli.main import main
from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.providers import CUDA
from t2rd_ros import messages
from t2rd_sim.arms import panda
from t2rd_sim.controllers import HumbleServo

PERIOD_NS = 10**9 // 30


def graph(rig, every=1, lose=(), offset_s=0.0, encoding="rgb8", fov_deg=60, topic="image", **arm):
    """Stamps follow the camera's schedule, so that a busy computer loses no frame by them."""
    frames = itertools.count()
    start_ns = time.time_ns()

    def source():
        index = next(frames)
        if index % every or index % 5 in lose:
            return None
        fields = encode(image_asking(), "mono16" if encoding == "16UC1" else encoding)
        stamp_ns = start_ns + index * PERIOD_NS - round(offset_s * 1e9)
        fields.encoding, fields.header = encoding, Header(stamp=Time(nanoseconds=stamp_ns).to_msg())
        return fields

    FakeCamera(rig, source, topic=topic)
    infos = rig.node.create_publisher(CameraInfo, "camera_info", messages.LATCHED)
    infos.publish(messages.camera_info_message(rig.header(), Lens.ideal(64, 48, fov_deg)))
    return FakeArm(rig, **{"output": "twist"} | arm)


def doctor(rig, *flags, **info):
    model = write_policy(rig.folder / "tiny.onnx", **info)
    place = ["--namespace", rig.namespace, "--arm", "sim"]
    return main(["doctor", "--model", model, "--seconds", "1.5", *place, *flags])


def findings(rig, capsys, *flags, **info):
    status = doctor(rig, "--json", *flags, **info)
    found = json.loads(capsys.readouterr().out)["findings"]
    assert status == bool(found)
    assert all(finding["remedy"] for finding in found)
    return [(finding["check"], f"{finding['problem']}; {finding['remedy']}") for finding in found]


def test_a_healthy_graph_passes_and_is_never_commanded(rig, capsys):
    arm = graph(rig)
    assert doctor(rig) == 0
    printed = capsys.readouterr().out
    assert "64x48 rgb8" in printed and "Nothing wrong" in printed
    assert not arm.commands


@pytest.mark.parametrize(
    ("fault", "check", "words"),
    [
        ({"topic": "camera/image_raw"}, "no_publisher", "/camera/image_raw"),
        ({"qos": messages.LATCHED}, "qos", "demands transient local"),
        ({"encoding": "16UC1"}, "encoding", "depth image"),
        ({"encoding": "mono8"}, "encoding", "no colour"),
        ({"lose": (1, 2)}, "lost_frames", "make the publisher reliable"),
        ({"every": 6}, "rate", "5.0 Hz"),
        ({"offset_s": 0.6}, "stamp_offset", "after their stamps"),
        ({"offset_s": -2.0}, "stamp_offset", "in the future"),
        ({"offset_s": 1e9}, "mixed_clocks", "use_sim_time"),
        ({"fov_deg": 42}, "field_of_view", "42.0 degrees"),
        ({"names": [f"fr3_joint{n}" for n in range(1, 8)]}, "joint_names", "fr3_joint7"),
        ({"urdf": panda.urdf().replace("link8", "hand")}, "robot_description", "panda_link8"),
        ({"output": "pose"}, "no_listener", "arm/twist"),
    ],
)
def test_one_fault_gives_one_finding(rig, capsys, fault, check, words):
    graph(rig, **fault)
    ((found, text),) = findings(rig, capsys)
    assert found == check and words in text


def test_cuda_that_is_demanded_but_absent_is_a_finding(rig, capsys):
    if Policy(write_policy(rig.folder / "probe.onnx")).provider == CUDA:
        pytest.skip("CUDA works here")
    graph(rig)
    ((found, text),) = findings(rig, capsys, "--device", "cuda")
    assert found == "cuda" and "nvidia-smi" in text


def test_the_policy_says_how_much_delay_and_lens_error_it_stands(rig, capsys):
    graph(rig, offset_s=0.4, fov_deg=45)
    assert findings(rig, capsys, tolerance={"delay_s": 1.0, "fov_error_deg": 6.0}) == []
    found = findings(rig, capsys, tolerance={"delay_s": 0.3, "fov_error_deg": 4.0})
    assert [check for check, _ in found] == ["stamp_offset", "field_of_view"]


def test_a_controller_that_cannot_follow_is_named_with_its_settings(rig, capsys):
    graph(rig, make=lambda *at: HumbleServo(*at, "unitless"))
    assert doctor(rig, "--json") == 1
    report = json.loads(capsys.readouterr().out)
    (finding,) = report["findings"]
    assert finding["check"] == "controller" and "output: trajectory" in finding["remedy"]
    assert report["measured"]["moveit_servo.command_in_type"] == "unitless"
    assert report["measured"]["inference_ms"] > 0


def test_the_seen_tool_is_compared_with_the_joints(rig, capsys):
    arm = graph(rig)
    start_m = arm.flange_m
    arm.joints_rad[0] += 0.4  # the policy goes on seeing the tool at the start
    assert doctor(rig, "--json", sees=True) == 1
    report = json.loads(capsys.readouterr().out)
    assert [finding["check"] for finding in report["findings"]] == ["camera_moved"]
    moved_mm = 1000 * math.dist(arm.flange_m, start_m)
    assert report["measured"]["seen_tool_error_mm"] == pytest.approx(moved_mm, rel=0.05)


@pytest.mark.parametrize(("force_n", "check"), [(None, "no_publisher"), (math.nan, "rate")])
def test_a_wrench_topic_that_gives_no_force(rig, capsys, force_n, check):
    graph(rig)
    if force_n is not None:
        FakeSensor(rig, force_n)
    arm = rig.folder / "arm.yaml"
    arm.write_text(
        "format_version: 1\npreset: sim\nwrench_topic: wrench\n"
        "table_height_m: 0\ntool_offset_m: [0, 0, 0.1034]\n"
    )
    ((found, words),) = findings(rig, capsys, "--arm", str(arm))
    assert found == check and "/wrench" in words


def test_a_second_camera_is_examined_too(rig, capsys):
    graph(rig)
    ((check, words),) = findings(rig, capsys, wrist=True)
    assert check == "no_publisher" and words.startswith("from the wrist") and "wrist/image" in words
    FakeCamera(rig, lambda: encode(image_asking(), "mono8"), topic="hand/image")
    found = findings(rig, capsys, "--wrist-image-topic", "hand/image", wrist=True)
    assert "encoding" in dict(found)
