"""The launch file is a shell over `plan_launch`; these tests start what that plans."""

import re

import pytest
from rig import wait_for
from stand_ins import write_policy

from t2rd_core.errors import InputError
from t2rd_ros.launch_plan import ARGUMENTS, SIM_NAMESPACE, plan_launch

FRANKA = {"arm": "franka", "table_height_m": "-2e-2", "tool_offset_m": "[0, 0, 0.1034]"}


def plan(**given):
    return plan_launch(dict.fromkeys(ARGUMENTS, "") | given)


def topics_of_our_nodes(node):
    """Not those of the whole graph, where the rig and its earlier actions may appear."""
    ours = [names for names in node.get_node_names_and_namespaces() if names[0].startswith("t2rd")]
    asks = node.get_publisher_names_and_types_by_node, node.get_subscriber_names_and_types_by_node
    return [topic for ask in asks for names in ours for topic, _ in ask(*names)]


@pytest.mark.parametrize(
    ("model", "output"), [("reach", "twist"), ("peg", "trajectory"), ("reach", "pose")]
)
def test_the_shipped_policies_drive_the_simulated_arm_inside_its_namespace(rig, model, output):
    policy, sim = map(rig.launch, plan(model=model, arm_output=output, episodes="2"))
    wait_for(lambda: "following the policy" in policy.log, "the first episode")
    wait_for(lambda: rig.node.count_publishers(f"{SIM_NAMESPACE}/arm/{output}"))
    wait_for(lambda: f"{SIM_NAMESPACE}/arm/{output}" in topics_of_our_nodes(rig.node), "discovery")
    topics = topics_of_our_nodes(rig.node)
    outside = {name for name in topics if not name.startswith(f"{SIM_NAMESPACE}/")}
    assert outside <= {"/rosout", "/parameter_events"}
    assert sim.exit_status() == 0
    assert re.search(r"\b[12]/2 episodes succeeded", sim.log)


def test_the_simulated_arm_has_a_force_sensor(rig):
    policy, sim = map(rig.launch, plan(model="peg", episodes="1"))
    wait_for(lambda: rig.node.count_subscribers(f"{SIM_NAMESPACE}/wrench"), "the subscription")
    assert sim.exit_status() == 0 and "following the policy" in policy.log


def test_a_policy_with_two_cameras_gets_both(rig):
    model = write_policy(rig.folder / "two.onnx", wrist=True)
    real = {"model": model, "camera": "topic", "image_topic": "front/image_raw"}
    with pytest.raises(InputError, match="add wrist_image_topic"):
        plan(**real)
    with pytest.raises(InputError, match="must be two cameras"):
        plan(**real, wrist_image_topic="/front/image_raw")
    (policy,) = plan(**real, wrist_image_topic="hand/image_raw")
    assert policy.remappings == {"image": "/front/image_raw", "wrist/image": "/hand/image_raw"}
    (for_later,) = plan(**real | {"model": "reach"}, wrist_image_topic="hand/image_raw")
    assert for_later.remappings == policy.remappings
    policy, _ = map(rig.launch, plan(model=model))
    wait_for(lambda: "following the policy" in policy.log, "a run on the simulator's two cameras")


def test_a_real_arm_keeps_every_safeguard(rig):
    (policy,) = plan(camera="topic", image_topic="camera/image_raw", **FRANKA)
    assert policy.remappings == {"image": "/camera/image_raw"}
    assert not {"start_enabled", "latch_faults", "refuse_frozen"} & policy.parameters.keys()
    node = rig.launch(policy)
    wait_for(lambda: rig.node.count_publishers("/panda_arm_controller/joint_trajectory"))
    wait_for(lambda: "disabled" in node.log)


def test_another_launch_files_output_is_not_ours_and_ours_is_still_read():
    assert "output" not in ARGUMENTS
    assert "output" not in plan(output="screen", camera_name="d435")[0].parameters
    assert plan(output="pose")[0].parameters["output"] == "pose"
    assert plan(output="screen", arm_output="pose")[0].parameters["output"] == "pose"


def test_only_the_simulated_arms_nodes_end_the_whole_launch():
    assert all(node.ends_launch for node in plan())
    assert not any(node.ends_launch for node in plan(camera="device", **FRANKA))


def test_a_limit_of_force_needs_a_sensor(tmp_path):
    (tmp_path / "arm.yaml").write_text("format_version: 1\npreset: franka\nwrench_topic:\n")
    with pytest.raises(InputError, match="needs wrench_topic"):
        plan(camera="device", max_force_n="20", **FRANKA | {"arm": str(tmp_path / "arm.yaml")})


def test_a_webcam_gets_a_camera_node_and_no_arm():
    policy, camera = plan(camera="device", camera_device="2")
    assert policy.parameters == {"arm": "none", "use_sim_time": False}
    assert policy.remappings == camera.remappings
    assert camera.ros_arguments()[-2:] == ["-p", 'camera_device:="2"']


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (FRANKA, "must not drive another arm"),
        ({"camera": "usb"}, "'sim', 'topic' or 'device'"),
        ({"camera": "topic"}, "go together"),
        ({"image_topic": "/image_raw"}, "go together"),
        ({"camera_device": "0"}, "needs camera:=device"),
        ({"camera": "device", "episodes": "3"}, "episodes needs the simulated arm"),
        ({"camera": "device", "arm": "franka", "calibration": "gone.yaml"}, "cannot read gone"),
        ({"camera": "device", "table_height_m": "0"}, "no effect without an arm"),
        ({"camera": "device", "output": "pose", **FRANKA}, "in its YAML file"),
        ({"camera": "device", "wrench_topic": "wrench"}, "no effect without an arm"),
        ({"wrist_image_topic": "/wrist"}, "needs real cameras"),
        ({"camera": "device", "wrist_camera_info_topic": "/info"}, "add wrist_image_topic"),
        ({"use_sim_time": "true"}, "needs camera:=topic"),
        ({"episodes": "many"}, "episodes is 'many'"),
        ({"model": "absent.onnx"}, "no policy file"),
    ],
)
def test_bad_arguments_fail_before_anything_starts(given, cause):
    with pytest.raises(InputError, match=cause):
        plan(**given)
