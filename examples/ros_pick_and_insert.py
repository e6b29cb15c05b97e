"""Chain two policies over ROS: pick-any fetches a part, and insert puts it into its fixture.

It takes the part's place from the detector. To try it on the simulated cell, on a ROS_DOMAIN_ID
that no robot uses, start each of these in a shell of its own:

t2rd-sim-node --ros-args -p task:=pick-and-insert -p look:=plain -p episode_s:=3600
t2rd-policy-node --ros-args -p arm:=sim -p output:=trajectory -p refuse_frozen:=false
python examples/ros_detector.py
python examples/ros_pick_and_insert.py
"""

import sys

import rclpy
from geometry_msgs.msg import PointStamped
from rclpy.action import ActionClient
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rclpy.task import Future
from t2rd_interfaces.action import RunPolicy

STICKS_OUT_M = 0.05  # the shipped insert expects this much of the part below the fingers


def wait(node: Node, future: Future):
    while not future.done():
        rclpy.spin_once(node, timeout_sec=0.1)
    return future.result()


def run(node: Node, client: ActionClient, **goal) -> bool:
    """One leaf of a behaviour tree: send a goal, wait for its result, and cancel it if halted."""
    handle = wait(node, client.send_goal_async(RunPolicy.Goal(**goal)))
    ending = handle.get_result_async()
    try:
        wait(node, ending)
    except KeyboardInterrupt:
        handle.cancel_goal_async()
    result = wait(node, ending).result
    print(f"{goal['policy']}: {result.outcome}: {result.reason}", flush=True)
    return result.outcome == "arrived"


def pick_and_insert(node: Node, client: ActionClient) -> bool:
    found = Future()
    detections = node.create_subscription(PointStamped, "t2rd_policy/object", found.set_result, 1)
    part = {"object_point": wait(node, found), "grasp_height_m": STICKS_OUT_M}
    node.destroy_subscription(detections)
    # With no goal, pick-any ends holding the part, and the switch to insert leaves the hand shut.
    has_part = run(node, client, policy="pick-any", home_first=True, **part)
    return has_part and run(node, client, policy="insert", home_first=True)


def main() -> int:
    # rclpy's own handler of Ctrl-C would shut ROS down before the goal can be cancelled.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = Node("pick_and_insert")
    client = ActionClient(node, RunPolicy, "t2rd_policy/run_policy")
    client.wait_for_server()
    return 0 if pick_and_insert(node, client) else 1


if __name__ == "__main__":
    sys.exit(main())
