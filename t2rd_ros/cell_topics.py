"""Publishes the cell as the controller believes it to be: as markers, points and a file's text."""

from __future__ import annotations

from itertools import combinations, product

import numpy as np
from geometry_msgs.msg import PointStamped
from std_msgs.msg import ColorRGBA, Header, String
from visualization_msgs.msg import Marker, MarkerArray

from t2rd_core.calibration.views import flange_at_start
from t2rd_core.control.controller import Controller
from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.parts import CameraSpec
from t2rd_ros import messages
from t2rd_ros.process import T2rdNode

_MEASURED_RGB, _ASSUMED_RGB, _WORKSPACE_RGB = (0.1, 0.8, 0.3), (1.0, 0.6, 0.1), (0.3, 0.6, 1.0)
_FRUSTUM_M, _WRIST_FRUSTUM_M, _LINE_M, _TEXT_M, _TABLE_MARGIN_M = 0.15, 0.05, 0.003, 0.03, 0.1
_SEEN_RGB, _SEEN_M = {"object": (1.0, 0.0, 1.0), "goal": (0.0, 0.9, 0.9)}, 0.025
_CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])


class CellTopics:
    """What was measured is green, and what is only assumed is orange."""

    def __init__(self, node: T2rdNode, controller: Controller, base_frame: str) -> None:
        self._node, self._controller, self._base_frame = node, controller, base_frame
        self._seen_m: dict[str, list[float]] = {}
        self._points = {
            name: node.create_publisher(PointStamped, f"~/seen_{name}", 1) for name in _SEEN_RGB
        }
        self._markers = node.create_publisher(MarkerArray, "~/markers", messages.LATCHED)
        self._texts = node.create_publisher(String, "~/calibration", messages.LATCHED)
        self._publish()

    def publish_if_changed(self) -> None:
        controller = self._controller
        if controller.calibration is not self._published or controller.policy is not self._policy:
            self._publish()

    def publish_seen(self) -> None:
        """Only a new sighting is published, so that a stamp is never much later than it."""
        found_m, before_m = self._controller.seen_m, self._seen_m
        self._seen_m = {name: found_m[name].tolist() for name in found_m.keys() & _SEEN_RGB}
        for name, place_m in self._seen_m.items():
            if place_m != before_m.get(name):
                header, point = self._node.header(self._base_frame), messages.point_message(place_m)
                self._points[name].publish(PointStamped(header=header, point=point))
        if self._seen_m != before_m:
            self._publish_markers()

    def _publish(self) -> None:
        self._published = calibration = self._controller.calibration
        self._policy = self._controller.policy
        if calibration:
            self._texts.publish(String(data=calibration.to_yaml()))
        robot, arm = self._controller.robot, self._controller.arm
        table_m = arm.table_origin_m if arm else np.array([0.0, 0.0, robot.table_height_m])
        box_m = (robot.workspace_min_m + table_m, robot.workspace_max_m + table_m)
        box_m = arm.workspace_m(robot) if arm else box_m
        self._cell = [self._table(box_m[0], box_m[1], table_m[2]), self._workspace(*box_m)]
        for camera in robot.cameras:
            self._cell += self._camera(camera, table_m)
        self._publish_markers()

    def _publish_markers(self) -> None:
        """Always all of them, since a late subscriber gets only the last message."""
        markers = [Marker(action=Marker.DELETEALL), *self._cell]
        for name, place_m in self._seen_m.items():
            markers.append(ball := _marker(self._base_frame, name, Marker.SPHERE, _SEEN_RGB[name]))
            ball.pose.position = messages.point_message(place_m)
            ball.scale.x = ball.scale.y = ball.scale.z = _SEEN_M
        self._markers.publish(MarkerArray(markers=markers))

    def _table(self, low_m: np.ndarray, high_m: np.ndarray, height_m: float) -> Marker:
        is_measured = self._published is not None and "table_height_m" in self._published.errors
        rgb = _MEASURED_RGB if is_measured else _ASSUMED_RGB
        marker = _marker(self._base_frame, "table", Marker.CUBE, rgb, opacity=0.4)
        middle_m = np.append((low_m + high_m)[:2] / 2, height_m - _LINE_M / 2)
        marker.pose.position = messages.point_message(middle_m)
        marker.scale.x, marker.scale.y = ((high_m - low_m)[:2] + 2 * _TABLE_MARGIN_M).tolist()
        marker.scale.z = _LINE_M
        return marker

    def _workspace(self, low_m: np.ndarray, high_m: np.ndarray) -> Marker:
        corners = np.array(list(product((0, 1), repeat=3)))
        edges = np.array(
            [pair for pair in combinations(corners, 2) if np.ptp(pair, axis=0).sum() == 1]
        )
        return _lines(
            self._base_frame, "workspace", _WORKSPACE_RGB, low_m + edges * (high_m - low_m)
        )

    def _camera(self, camera: CameraSpec, table_m: np.ndarray) -> list[Marker]:
        """Its frustum and its name. A wrist camera's are in the flange's frame."""
        robot, arm, calibration = self._controller.robot, self._controller.arm, self._published
        frame, pose = self._base_frame, camera.pinhole.pose
        if not camera.on_wrist:
            pose = Pose(pose.position_m + table_m, pose.rotation)
        elif arm:
            frame, flange = arm.flange_frame, flange_at_start(robot, arm.tool_offset_m)
            pose = flange.inverse().carrying(pose)
        else:
            return []
        view, rgb = Pinhole(pose, camera.fov_deg), _ASSUMED_RGB
        if calibration and camera.name in calibration.poses:
            fov_deg = calibration.fovs_deg[camera.name] or camera.fov_deg
            view, rgb = Pinhole(calibration.poses[camera.name], fov_deg), _MEASURED_RGB
        name, centre_m = f"{camera.label or 'fixed'} camera", view.pose.position_m
        ends_m = centre_m + view.rays(_CORNERS) * (
            _WRIST_FRUSTUM_M if camera.on_wrist else _FRUSTUM_M
        )
        edges_m = [
            *((centre_m, end_m) for end_m in ends_m),
            *zip(ends_m, np.roll(ends_m, 1, 0), strict=True),
        ]
        label = _marker(frame, f"{name} label", Marker.TEXT_VIEW_FACING, rgb)
        label.pose.position, label.text, label.scale.z = (
            messages.point_message(centre_m),
            name,
            _TEXT_M,
        )
        return [_lines(frame, name, rgb, np.array(edges_m)), label]


def _marker(
    frame: str, name: str, kind: int, rgb: tuple[float, ...], opacity: float = 1.0
) -> Marker:
    """With no stamp, RViz takes the frame's newest pose."""
    colour = ColorRGBA(r=rgb[0], g=rgb[1], b=rgb[2], a=opacity)
    return Marker(
        header=Header(frame_id=frame), ns=name, type=kind, color=colour, frame_locked=True
    )


def _lines(frame: str, name: str, rgb: tuple[float, ...], edges_m: np.ndarray) -> Marker:
    marker = _marker(frame, name, Marker.LINE_LIST, rgb)
    marker.points, marker.scale.x = (
        list(map(messages.point_message, edges_m.reshape(-1, 3))),
        _LINE_M,
    )
    return marker
