import subprocess
import sys

import numpy as np
import pytest
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rig import BEST_EFFORT, FakeArm, FakeCamera, asking, wait_for
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from stand_ins import compress, encode, image_asking, robot, write_policy
from std_srvs.srv import Trigger

from t2rd_core.cameras.annotation import ARROW_RGB
from t2rd_core.cameras.encodings import decode
from t2rd_core.recordings.videos import VideoWriter
from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.providers import CUDA
from t2rd_ros import messages


def drive_at(rig, velocity_m_s):
    rig.drive_until(lambda: np.allclose(rig.speed_m_s(), velocity_m_s, atol=0.005))


def wait_for_warning(rig, text):
    wait_for(lambda: text in rig.diagnostics()["message"], text)


def test_it_computes_and_shows_but_commands_nothing_until_enabled(rig):
    arm = FakeArm(rig)
    FakeCamera(rig, asking(x=0.8))
    node = rig.start_policy(arm="sim", output="trajectory")
    shown = rig.listen(Image, "t2rd_policy/debug_image")
    wait_for(lambda: shown, "a debug image")
    assert (decode(shown[0]) == ARROW_RGB).all(axis=2).any()
    report = rig.diagnostics()
    assert report["provider"] == Policy(str(rig.folder / "tiny.onnx")).provider
    assert report["provider"] in node.log
    assert float(report["frame_rate_hz"]) > 0 and float(report["latency_median_ms"]) > 0
    assert rig.state.startswith("disabled") and not arm.commands and not rig.twists


def test_images_alone_give_a_twist_whose_speed_can_be_changed(rig):
    rig.start_policy()
    assert rig.enable().message.startswith("waiting")  # perhaps still for its clock's first tick
    wait_for(lambda: rig.state == "waiting: for the first image", "the state")
    FakeCamera(rig, asking(x=0.8, y=-0.4))
    drive_at(rig, [0.2, -0.1, 0])

    def set_parameter(name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return rig.call(SetParameters, "set_parameters", parameters=parameters).results[0]

    assert set_parameter("speed_scale", 0.5).successful
    assert "speed_scale is 25" in set_parameter("speed_scale", 25).reason
    assert not set_parameter("latch_faults", False).successful
    drive_at(rig, [0.1, -0.05, 0])
    assert rig.call(Trigger, "home").message == "no arm is configured"

    times_s = [messages.seconds(twist.header.stamp) for twist in rig.twists]
    speeds_m_s = [twist.twist.linear.x for twist in rig.twists]
    gains_m_s2 = np.diff(speeds_m_s) / np.diff(times_s)
    assert gains_m_s2.max() < robot().max_acceleration_m_s2 * 1.01


def test_type_and_qos_come_from_the_graph_even_when_the_driver_changes(rig):
    rig.start_policy()
    camera = FakeCamera(rig, lambda: compress(image_asking(y=0.8), ".png"), CompressedImage)
    drive_at(rig, [0, 0.2, 0])
    (reader,) = rig.node.get_subscriptions_info_by_topic("image")
    assert reader.qos_profile.reliability.name == "RELIABLE"
    camera.close()
    wait_for(lambda: not rig.node.count_publishers("image"))
    FakeCamera(rig, lambda: encode(image_asking(x=-0.8), "bgra8", padding=8), qos=BEST_EFFORT)
    drive_at(rig, [-0.2, 0, 0])


def test_bad_frames_are_dropped_with_one_message_and_the_node_lives_on(rig):
    truncated = asking()()
    truncated.data = truncated.data[:100]
    camera = FakeCamera(rig, lambda: truncated)
    node = rig.start_policy(start_enabled=True)
    wait_for_warning(rig, "truncated")
    assert rig.state.startswith("waiting") and not rig.twists
    assert node.log.count("truncated") < int(rig.diagnostics()["control_ticks"]) / 3
    camera.source = asking(x=0.4)
    drive_at(rig, [0.1, 0, 0])


def test_camera_info_crops_the_view_and_odd_images_are_reported(rig):
    def framed():
        image = image_asking(x=-0.8, shape=(120, 160))
        image[30:90, 50:110] = image_asking(x=0.8, shape=(60, 60))
        return encode(image, "rgb8")

    def calibrate(fov_deg):
        infos.publish(messages.camera_info_message(rig.header(), Lens.ideal(160, 120, fov_deg)))

    camera = FakeCamera(rig, framed)
    infos = rig.node.create_publisher(CameraInfo, "camera_info", messages.LATCHED)
    calibrate(90.0)
    rig.start_policy()
    drive_at(rig, [0.2, 0, 0])
    calibrate(40.0)
    wait_for_warning(rig, "too narrow")
    camera.source = asking(-0.9, -0.9, -0.9)
    wait_for_warning(rig, "far too dark")


def test_enable_is_refused_until_home_has_brought_the_tool_into_the_trained_region(rig):
    arm = FakeArm(rig)
    home_m = arm.flange_m
    arm.joints_rad[1] -= 0.15
    FakeCamera(rig, asking())
    rig.start_policy(arm="sim", output="trajectory", proprio=True)
    wait_for(lambda: "outside the trained region: z is" in rig.enable().message)
    assert not arm.commands

    def is_home():
        if rig.state != "disabled: at the start pose" and not rig.state.startswith("homing"):
            rig.call(Trigger, "home")
        return rig.state == "disabled: at the start pose"

    wait_for(is_home)
    np.testing.assert_allclose(arm.flange_m, home_m, atol=0.005)
    rig.drive_until(lambda: rig.speed_m_s()[0] > 0.08)  # this policy adds the tool's x
    assert not arm.rejections


def test_a_video_file_serves_as_a_camera(rig):
    with VideoWriter(rig.folder / "clip.mp4", 30) as video:
        for _ in range(150):  # it must outlast discovery, which can take seconds
            video.write(image_asking(x=0.8))
    rig.start_policy(start_enabled=True, latch_faults=False, refuse_frozen=False)
    infos = rig.listen(CameraInfo, "camera_info")
    camera = rig.start("camera_node", camera_device=str(rig.folder / "clip.mp4"), camera_fov_deg=60)
    assert camera.exit_status() == 0 and "the video has ended" in camera.log
    assert max(twist.twist.linear.x for twist in rig.twists) == pytest.approx(0.2, abs=0.02)
    assert Lens.from_camera_info(infos[0], "image").fov_deg == pytest.approx(60)


@pytest.mark.parametrize(
    ("executable", "parameters", "cause"),
    [
        ("policy_node", {"model": "absent.onnx"}, "no policy file at absent.onnx"),
        ("policy_node", {"arm": "franka", "calibration": "gone.yaml"}, "cannot read gone.yaml"),
        ("policy_node", {"device": "cuda"}, "pip install 'onnxruntime-gpu"),
        ("policy_node", {"tool_offset_m": [0, 0, 0.1]}, "tool_offset_m"),  # ROS: mixed types
        ("camera_node", {"camera_device": "absent.mp4"}, "cannot open camera_device absent.mp4"),
    ],
)
def test_bad_settings_end_a_node_with_their_cause(rig, executable, parameters, cause):
    model = write_policy(rig.folder / "tiny.onnx")
    if parameters.get("device") and Policy(model).provider == CUDA:
        pytest.skip("CUDA works here")
    node = rig.start(executable, **{"model": model} | parameters)
    assert node.exit_status() == 2
    assert cause in node.log and "Traceback" not in node.log


def test_a_robot_needs_neither_torch_nor_the_simulator():
    program = (
        "import sys, t2rd_ros.policy_node, t2rd_ros.camera_node, t2rd_ros.launch_plan,"
        "t2rd_ros.survey, t2rd_cli.commands.doctor; print(*sys.modules)"
    )
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"torch", "mujoco", "gymnasium", "t2rd_sim", "cv_bridge", "scipy"} & set(imported)
    assert "av" not in imported
