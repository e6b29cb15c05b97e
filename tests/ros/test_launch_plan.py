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


@pytest.mark.parametrize(
    ("model", "output"), [("reach", "twist"), ("peg", "trajectory"), ("reach", "pose")]
)
def test_the_shipped_policies_drive_the_simulated_arm_inside_its_namespace(rig, model, output):
    policy, sim = map(rig.launch, plan(model=model, output=output, episodes="2"))
    wait_for(lambda: "following the policy" in policy.log, "the first episode")
    wait_for(lambda: rig.node.count_publishers(f"{SIM_NAMESPACE}/arm/{output}"))
    topics = [name for name, _ in rig.node.get_topic_names_and_types()]
    outside = {name for name in topics if not name.startswith(f"{SIM_NAMESPACE}/")}
    assert outside <= {"/rosout", "/parameter_events"}
    assert sim.exit_status() == 0
    assert re.search(r"\b[12]/2 episodes succeeded", sim.log)


def test_the_simulated_arm_has_a_force_sensor(rig):
    policy, sim = map(rig.launch, plan(model="peg", max_force_n="200", episodes="2"))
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
    policy, _ = map(rig.launch, plan(model=model))
    wait_for(lambda: "following the policy" in policy.log, "a run on the simulator's two cameras")


def test_a_real_arm_keeps_every_safeguard(rig):
    (policy,) = plan(camera="topic", image_topic="camera/image_raw", **FRANKA)
    assert policy.remappings == {"image": "/camera/image_raw"}
    assert not {"start_enabled", "latch_faults", "refuse_frozen"} & policy.parameters.keys()
    node = rig.launch(policy)
    wait_for(lambda: rig.node.count_publishers("/panda_arm_controller/joint_trajectory"))
    wait_for(lambda: "disabled" in node.log)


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
        ({"camera": "device", "arm": "franka"}, "table_height_m must be given"),
        ({"camera": "device", "table_height_m": "0"}, "no effect without an arm"),
        ({"camera": "device", "output": "pose", **FRANKA}, "in its YAML file"),
        ({"camera": "device", "max_force_n": "20", **FRANKA}, "needs wrench_topic"),
        ({"camera": "device", "wrench_topic": "wrench"}, "no effect without an arm"),
        ({"camera": "device", "wrist_image_topic": "/wrist"}, "needs a policy with two cameras"),
        ({"use_sim_time": "true"}, "needs camera:=topic"),
        ({"episodes": "many"}, "episodes is 'many'"),
        ({"model": "absent.onnx"}, "no policy file"),
    ],
)
def test_bad_arguments_fail_before_anything_starts(given, cause):
    with pytest.raises(InputError, match=cause):
        plan(**given)
