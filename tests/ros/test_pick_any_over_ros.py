"""The shipped pick-any on the simulated cell, by the launch and by the examples."""

import sys
from pathlib import Path
from types import SimpleNamespace

from geometry_msgs.msg import PointStamped
from rig import wait_for
from sensor_msgs.msg import Image

from t2rd_ros.launch_plan import SIM_NAMESPACE, plan_launch

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_launch_points_at_the_simulated_objects(rig):
    seen = rig.listen(PointStamped, f"{SIM_NAMESPACE}/t2rd_policy/seen_object")
    policy, _ = map(rig.launch, plan_launch({"model": "pick-any", "look": "plain"}))
    point = wait_for(lambda: seen, "the object's sighting")[0].point
    assert 0.4 < point.x < 0.7 and abs(point.y) < 0.25 and "following the policy" in policy.log
    images = rig.listen(Image, f"{SIM_NAMESPACE}/image", 1)
    assert wait_for(lambda: images, "an image")[0].height >= 320


def test_the_examples_detect_a_part_pick_it_and_insert_it(rig):
    def start(name):
        words = [sys.executable, EXAMPLES / name, "--ros-args", "-r", f"__ns:={rig.namespace}"]
        return rig.launch(SimpleNamespace(executable=name, command=lambda: words))

    rig.start("sim_node", task="pick-and-insert", look="plain", episode_s=600.0, frame_rate_hz=10.0)
    relaxed = {"refuse_frozen": False, "latch_faults": False}
    node = rig.start("policy_node", arm="sim", output="trajectory", **relaxed)
    detector = start("ros_detector.py")
    wait_for(lambda: "disabled" in node.log, "the node")
    program = start("ros_pick_and_insert.py")
    wait_for(lambda: "following the policy" in node.log or program.log, "the pick")
    detector.process.terminate()
    assert program.process.wait(180) == 0
    assert "pick-any: arrived" in program.log and "insert: arrived" in program.log
