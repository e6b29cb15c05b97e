"""What pick-any is pointed at: by a detector, from RViz, or by clicks in rqt_image_view."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from geometry_msgs.msg import Point, PointStamped

from t2rd_core.cameras.annotation import SIDE_PX
from t2rd_core.control.controller import Controller
from t2rd_core.control.supervisor import Mode
from t2rd_core.errors import InputError
from t2rd_core.runtime.outcome import Refusal
from t2rd_core.runtime.spec import IMAGE
from t2rd_ros import messages
from t2rd_ros.process import T2rdNode

Points = dict[str, Any]  # keywords of `Controller.enable`
_REPEAT_S = 30.0  # a detector speaks at every frame


class _Given(NamedTuple):
    time_s: float
    points: Points
    place: np.ndarray | None = None  # in the policy's view
    problem: str = ""  # which stays, or a run would go ahead without this point


class PointTopics:
    """Keeps the newest object and goal until a run uses them, or until they are too old."""

    def __init__(
        self,
        node: T2rdNode,
        controller: Controller,
        optical_frames: Mapping[str, str],  # of the newest images, by input
        max_age_s: float,
    ) -> None:
        self._node, self._controller, self._optical_frames = node, controller, optical_frames
        self._max_age_s = max_age_s
        self._given: dict[str, _Given] = {}
        self._forgotten_s = -math.inf
        for name in ("object", "goal"):
            node.create_subscription(PointStamped, f"~/{name}", partial(self._on_point, name), 1)
        # rqt_image_view adds this ending to the image's topic.
        node.create_subscription(Point, "~/debug_image_mouse_left", self._on_click, 10)

    def forget(self) -> None:
        """Also those that are still on their way from an image of before."""
        self._given, self._forgotten_s = {}, time.monotonic()

    def for_run(self) -> Points:
        """Or raises `Refusal`. Both then have to be given anew, so that no half request is left."""
        if not self._given:
            raise Refusal("point at an object first, on ~/object or by a click on ~/debug_image")
        for name, given in self._given.items():
            problem = given.problem
            if not (problem or self._is_fresh(given)):
                age_s = time.monotonic() - given.time_s
                problem = f"the {name}'s point is {age_s:.0f} s old, beyond max_point_age_s"
            if problem:
                self._given = {}
                raise Refusal(f"{problem}; the object and the goal are forgotten")
        return {key: value for one in self._given.values() for key, value in one.points.items()}

    def places(self) -> dict[str, np.ndarray]:
        """Of the points that wait for a run, in the policy's view. Any thread may ask."""
        fresh = {name: one for name, one in dict(self._given).items() if self._is_fresh(one)}
        return {name: one.place for name, one in fresh.items() if one.place is not None}

    def of_message(self, name: str, message: PointStamped) -> Points:
        """Raises `InputError`. Of a point in the camera's frame, only the direction counts."""
        arm, perception = self._controller.arm, self._controller.perception
        if arm is None:
            raise InputError("points are of no use without an arm; choose one with `arm`")
        frame, point_m = message.header.frame_id.lstrip("/"), messages.xyz(message.point)
        if not np.isfinite(point_m).all():
            raise InputError(f"the {name}'s point is {point_m}")
        if frame == arm.base_frame:
            return {f"{name}_m": point_m}
        frames = {key: own.lstrip("/") for key, own in self._optical_frames.items()}
        optical = frames.pop(IMAGE, "")
        known = [arm.base_frame, *[optical] * bool(optical and optical not in frames.values())]
        if frame not in known:
            raise InputError(
                f"the {name}'s point is in the frame {frame!r}, and the node reads no tf; give it "
                f"in {' or '.join(known)}"
            )
        if not (perception.lens and perception.has_frame):
            raise InputError(f"a point in {frame} needs that camera's images and its CameraInfo")
        if point_m[2] <= 0:
            raise InputError(f"the {name}'s point is not before the camera, which looks along z")
        return {f"{name}_px": perception.pixel_along(np.array(point_m)).tolist()}

    def _of_click(self, name: str, click: Point) -> Points:
        perception = self._controller.perception
        if not (0 <= click.x <= SIDE_PX and 0 <= click.y <= SIDE_PX and perception.has_frame):
            raise InputError(f"click on the {name} in the first panel of ~/debug_image")
        place = (2 * click.x / SIDE_PX - 1, 2 * click.y / SIDE_PX - 1)
        return {f"{name}_px": perception.pixel_of(place).tolist()}

    def _on_point(self, name: str, message: PointStamped) -> None:
        time_s = time.monotonic() - max(0.0, self._node.age_s(message.header))
        self._keep(name, time_s, partial(self.of_message, name, message))

    def _on_click(self, click: Point) -> None:
        """The object, then the goal, and then anew. A full hand needs only a goal."""
        usable = {name for name, one in self._given.items() if one.points and self._is_fresh(one)}
        name = "goal" if usable == {"object"} or self._controller.holds else "object"
        self._given = {"object": self._given["object"]} if usable == {"object"} else {}
        self._keep(name, time.monotonic(), partial(self._of_click, name, click))

    def _keep(self, name: str, time_s: float, read: Callable[[], Points]) -> None:
        log = self._node.get_logger()
        if self._controller.supervisor.purpose is Mode.RUNNING or time_s < self._forgotten_s:
            ignored = f"ignoring a point for the {name}, since it dates from before a run ended"
            log.info(ignored, throttle_duration_sec=_REPEAT_S)
            return
        try:
            points = read()
            self._given[name] = _Given(time_s, points, self._place_of(name, points))
        except InputError as error:
            self._given[name] = _Given(time_s, {}, problem=str(error))
            log.warning(str(error), throttle_duration_sec=_REPEAT_S)

    def _place_of(self, name: str, points: Points) -> np.ndarray:
        controller = self._controller
        if pixel := points.get(f"{name}_px"):
            return controller.perception.place_of(pixel)
        assert controller.arm is not None
        point_m = points[f"{name}_m"] - controller.arm.table_origin_m
        return controller.robot.camera.pinhole.project(point_m)

    def _is_fresh(self, given: _Given) -> bool:
        return time.monotonic() - given.time_s <= self._max_age_s
