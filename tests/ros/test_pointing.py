"""Points for pick-any over real topics, to a controller in this process."""

import math
import time
from types import SimpleNamespace

import numpy as np
import pytest
import rclpy
from geometry_msgs.msg import Point, PointStamped
from rclpy.executors import SingleThreadedExecutor
from rig import wait_for
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

import t2rd
from t2rd_core.control.diagnostics import Snapshot, Topic, examine
from t2rd_core.runtime.lens import Lens
from t2rd_ros import messages
from t2rd_ros.cell_topics import CellTopics
from t2rd_ros.links.points import PointTopics
from t2rd_ros.process import T2rdNode

BASE = "panda_link0"


@pytest.fixture(scope="module")
def policy():
    return t2rd.Policy("pick-any", "cpu")


@pytest.fixture
def cell(rig, policy):
    """`send` returns once the node has handled the message."""
    node = T2rdNode("t2rd_policy", namespace=rig.namespace, context=rig.node.context)
    controller = t2rd.Controller(policy, "sim", lens=Lens.ideal(640, 480, 60))
    controller.perception.view(np.zeros((480, 640, 3), np.uint8))
    frames = {"image": "front_optical", "wrist_image": "wrist_optical"}
    points = PointTopics(node, controller, frames, max_age_s=30.0)
    executor = SingleThreadedExecutor(context=node.context)
    executor.add_node(node)
    kinds = {"object": PointStamped, "goal": PointStamped, "debug_image_mouse_left": Point}
    ends = {
        name: rig.node.create_publisher(kind, f"t2rd_policy/{name}", 1)
        for name, kind in kinds.items()
    }
    wait_for(lambda: all(end.get_subscription_count() for end in ends.values()), "discovery")

    def send(topic, message):
        ends[topic].publish(message)
        assert ends[topic].wait_for_all_acked(rclpy.duration.Duration(seconds=30))
        for _ in range(3):
            executor.spin_once(timeout_sec=0.02)

    def point(name, xyz, frame=BASE, age_s=0.0):
        stamp = rclpy.time.Time(seconds=time.time() - age_s).to_msg()
        header = Header(frame_id=frame, stamp=stamp)
        send(name, PointStamped(header=header, point=messages.point_message(xyz)))

    def click(x, y):
        send("debug_image_mouse_left", Point(x=float(x), y=float(y)))

    yield SimpleNamespace(**locals())
    node.destroy_node()


def test_points_come_in_the_base_frame_or_as_the_cameras_rays(cell):
    cell.point("object", (0.1, -0.05, 0.8), "/front_optical")
    cell.point("goal", (0.5, 0.1, 0.0))
    given, focal_px = cell.points.for_run(), 240 / math.tan(math.radians(30))
    assert given.keys() == {"object_px", "goal_m"} and given["goal_m"] == [0.5, 0.1, 0.0]
    assert given["object_px"] == pytest.approx((319.5 + focal_px / 8, 239.5 - focal_px / 16))
    assert cell.points.places().keys() == {"object", "goal"}

    for xyz, frame, cause in [
        ((0.5, 0, 0), "map", f"'map'.*give it in {BASE} or front_optical"),
        ((0.5, 0, 0), "", "in the frame ''"),
        ((0, 0, 0.3), "wrist_optical", "'wrist_optical'"),
        ((0, 0, -1), "front_optical", "not before the camera"),
        ((math.nan, 0, 0), BASE, "nan"),
    ]:
        cell.point("object", (0.5, 0, 0))
        cell.point("goal", xyz, frame)
        with pytest.raises(t2rd.Refusal, match=cause):  # and does not run without the goal
            cell.points.for_run()
        with pytest.raises(t2rd.Refusal, match="point at an object first"):
            cell.points.for_run()

    cell.frames["wrist_image"] = "front_optical"  # two webcams with their driver's default name
    cell.point("object", (0, 0, 1), "front_optical")
    with pytest.raises(t2rd.Refusal, match=f"give it in {BASE};"):
        cell.points.for_run()


def test_a_point_serves_no_much_later_run_and_no_second_one(cell):
    cell.point("goal", (0.5, 0.1, 0), age_s=45)
    cell.point("object", (0.5, 0, 0))
    with pytest.raises(t2rd.Refusal, match=r"the goal's point is \d+ s old"):
        cell.points.for_run()

    cell.controller.enable(0.0, wait=True, object_m=(0.5, 0, 0))
    cell.point("object", (0.5, 0, 0))  # from a detector that goes on during the run
    cell.controller.disable()
    with pytest.raises(t2rd.Refusal, match="point at an object first"):
        cell.points.for_run()
    cell.points.forget()
    cell.point("object", (0.5, 0, 0), age_s=20)  # from a slow one, of an image of before
    with pytest.raises(t2rd.Refusal, match="point at an object first"):
        cell.points.for_run()


def test_clicks_give_the_object_then_the_goal_and_then_begin_anew(cell):
    cell.click(160, 160)
    assert cell.points.for_run() == {"object_px": pytest.approx((319.5, 239.5))}
    cell.click(240, 160)
    right_px = 120 * cell.controller.robot.camera.pinhole.half_view / math.tan(math.radians(30))
    assert cell.points.for_run()["goal_px"] == pytest.approx((319.5 + right_px, 239.5))
    assert cell.points.places()["goal"] == pytest.approx((0.5, 0))
    cell.click(100, 200)
    assert cell.points.for_run().keys() == {"object_px"}
    cell.click(400, 200)
    with pytest.raises(t2rd.Refusal, match="click on the goal in the first panel"):
        cell.points.for_run()

    cell.controller.supervisor.gripper.holds = True
    for _ in range(2):
        cell.click(100, 200)
        assert cell.points.for_run().keys() == {"goal_px"}


def test_the_doctor_misses_no_goal_that_has_yet_to_be_pointed_at(policy):
    snapshot = Snapshot(policy.info.robot, {}, Topic("image"), confidence=np.zeros(2))
    assert [finding.check for finding in examine(snapshot)] == ["no_publisher", "tool_lost"]


def test_sightings_are_published_once_and_stay_among_the_markers(rig, cell, monkeypatch):
    seen_m = {"object": np.array([0.5, 0.1, 0.02])}
    monkeypatch.setattr(type(cell.controller), "seen_m", seen_m)
    topics = CellTopics(cell.node, cell.controller, BASE)
    sightings = rig.listen(PointStamped, "t2rd_policy/seen_object")
    markers = rig.listen(MarkerArray, "t2rd_policy/markers", messages.LATCHED)
    wait_for(lambda: markers, "the cell")

    def shown():
        return {marker.ns: marker for marker in markers[-1].markers}

    def is_heard():
        seen_m["object"][2] += 1e-6
        topics.publish_seen()
        return sightings and "object" in shown()

    wait_for(is_heard, "the object")
    assert sightings[-1].header.frame_id == BASE and "workspace" in shown()
    for point in (sightings[-1].point, shown()["object"].pose.position):
        assert messages.xyz(point) == pytest.approx(seen_m["object"], abs=0.005)
    seen_m["object"][0] = 0.6
    for _ in range(3):
        topics.publish_seen()
    seen_m.clear()
    topics.publish_seen()
    wait_for(lambda: "object" not in shown() and sightings[-1].point.x == 0.6, "the last one")
    assert [one.point.x for one in sightings].count(0.6) == 1
    assert markers[-1].markers[0].action == Marker.DELETEALL
