"""What a run of pick-any is made of: looking, travelling past obstacles, and working the fingers.

Each of these is a generator. It sets `order` and yields, and goes on when `frame` is the next one.
"""

from __future__ import annotations

import math
from collections.abc import Generator
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from t2rd_core.picking.hand_shape import Box, gap_m, gaps_m, hand_boxes
from t2rd_core.picking.places import Load
from t2rd_core.picking.routes import BESIDE_M, Waypoint, choose_route
from t2rd_core.picking.skyline import LEAST_HOVER_M, NO_OBSTACLES, Obstacles, Skyline
from t2rd_core.picking.window import CLOSE_M, WIDE_M, WIDEST_M, Outline
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.runtime.spec import IMAGE, WRIST_IMAGE

THERE_M, ROUGHLY_M, _THERE_RAD = 0.002, 0.008, 0.03
LOOKS = 5  # frames in which to find something
UNSEEN_M = 0.02  # how far things may be from where they are seen
_DOUBT_M = 0.004  # so that the hand passes what may be nothing about as fast as it homes
_OVER, _TALL = 0.1, 1.3  # of the height of travel: a silhouette's error, and one that bars a way
_LEAST_KEPT = 0.7  # of an outline's length, in a wider window
_BEYOND = 1.5  # of the way from an outline's middle to where it is hidden
_HOVERS_IN_A_WINDOW = 2.5  # of the fixed camera, so that a small arm's small objects show


class Aim(NamedTuple):
    camera: str
    point_m: np.ndarray
    width_m: float


class Order(NamedTuple):
    """What the picker asks for, until its next step."""

    tip_m: np.ndarray
    yaw_rad: float
    opens: bool | None  # None leaves the fingers as they are
    aim: Aim | None = None


class Frame(NamedTuple):
    """What it is told at each step."""

    tool_m: np.ndarray  # now
    yaw_rad: float
    is_still: bool  # since before the images were taken
    outline: Outline | None  # for the last order's aim
    opening: float  # from -1 to 1
    holds: bool
    is_empty: bool  # the fingers have closed on nothing
    contacts: int  # in this run
    is_camera_checked: bool  # the fixed camera has shown the hand well enough to judge it


class Ending(Exception):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__(reason)
        self.name, self.reason = name, reason


class Slip(Ending):
    def __init__(self) -> None:
        super().__init__("dropped", "the object has slipped out of the fingers")


class NoRoute(Ending):
    def __init__(self) -> None:
        reason = "something stands in the way that the hand can go neither over nor round"
        super().__init__("refused", f"{reason}; move it away")


_T = TypeVar("_T")
Steps = Generator[None, None, _T]


class Moves:
    def __init__(self, robot: RobotSpec, frame: Frame, load: Load | None) -> None:
        """`load` is what the hand holds from an earlier run."""
        self._robot, self._frame, self._boxes = robot, frame, hand_boxes(robot)
        self._hover_m = float(robot.start_position_m[2])
        self._wide_m = min(max(_HOVERS_IN_A_WINDOW * self._hover_m, CLOSE_M), WIDE_M)
        self._first_pose = frame.tool_m, frame.yaw_rad
        self._avoid(NO_OBSTACLES)
        self._touched_m = 0.0  # the tool's height just before its last contact
        self.touches_below_m = 0.0  # the tool may meet something from this height down
        self.load = load if frame.holds else None
        self.order = Order(frame.tool_m, frame.yaw_rad, False if frame.holds else None)

    @property
    def gap_m(self) -> float:
        """From the hand, or what it holds, to the nearest obstacle."""
        tool_m, yaw_rad, *_ = self._frame
        sure_m, doubtful_m, possible_m, _, unseen_m = self._obstacles
        boxes, to_m = self._boxes_with(self.load), partial(gap_m, tip_m=tool_m, yaw_rad=yaw_rad)
        each_m = [to_m(boxes, sure_m), to_m(boxes, doubtful_m) + _DOUBT_M]
        # It goes down only where the wrist camera has looked. A load gives way, unlike the hand.
        if self.order.tip_m[2] >= self._hover_m:
            widened = [box.widened(UNSEEN_M) for box in self._boxes]
            each_m += [to_m(widened, possible_m), to_m(self._boxes, unseen_m) + _DOUBT_M]
        return min(each_m)

    def _boxes_with(self, load: Load | None) -> list[Box]:
        return self._boxes + ([load.box] if load else [])

    # Looking.

    def _look(
        self, camera: str, point_m: np.ndarray, width_m: float, looks: int = LOOKS
    ) -> Steps[Outline]:
        """From where the hand is. The outline may have found nothing."""
        self.order = self.order._replace(aim=Aim(camera, point_m, width_m))
        while True:
            yield
            outline = self._frame.outline
            if outline is None or (camera == WRIST_IMAGE and not self._frame.is_still):
                continue
            if (looks := looks - 1) == 0 or outline.is_found:
                self.order = self.order._replace(aim=None)
                return outline

    def _whole(self, camera: str, first: Outline) -> Steps[Outline]:
        """Again from over an end that was out of view, or through a wider window."""
        seen, edge_m = first, first.hidden_edge_m
        edge_width_m = math.hypot(*np.ptp(edge_m[:, :2], axis=0)) if len(edge_m) else 0.0
        if camera == WRIST_IMAGE and edge_width_m > first.size_m[0] / 2:  # more than a corner
            way_m, (tip_m, yaw_rad, *_) = edge_m.mean(0) - first.middle_m, self.order
            with suppress(NoRoute):
                yield from self._travel(tip_m + _BEYOND * way_m, tip_m[2], yaw_rad, ROUGHLY_M)
                again = yield from self._look(camera, first.anchor_m + way_m / 3, WIDE_M)
                if again.is_found and again.unlikeness(first) < 1:
                    seen = max(first, again, key=lambda view: view.size_m[1])
        if not seen.is_cut_off:
            return seen
        wider = yield from self._look(camera, seen.anchor_m, WIDEST_M)
        if not (wider.is_found and wider.unlikeness(seen) < 1):
            return seen
        # A thin handle may be lost among the larger pixels.
        return wider if wider.size_m[1] > _LEAST_KEPT * seen.size_m[1] else seen

    def _look_around(self) -> Steps[Skyline]:
        boxes = self._boxes_with(self.load)
        radius_m = max(np.abs([box.x_m, box.y_m]).max() for box in boxes)
        below_m = min(box.bottom_m for box in boxes) - UNSEEN_M / 2
        skyline = Skyline(self._robot, self._frame.tool_m + (0, 0, below_m), radius_m)
        for aim_m in skyline.aims_m:
            skyline.add((yield from self._look(IMAGE, aim_m, self._wide_m, looks=1)))
        return skyline

    def _stand(self) -> Steps[None]:
        yield
        while not self._frame.is_still:
            yield

    def _check_camera(self) -> Steps[None]:
        """Before the hand goes down. It shows itself where it is, and elsewhere if need be."""
        here = Waypoint(self.order.tip_m, self.order.yaw_rad)
        corners_m = np.array([self._robot.workspace_min_m, self._robot.workspace_max_m])
        for shares in (None, (0.5, 0.65), (0.5, 0.35), (0.25, 0.5)):
            if self._frame.is_camera_checked:
                break
            if shares:
                place_m = corners_m[0, :2] + np.ptp(corners_m[:, :2], axis=0) * shares
                with suppress(NoRoute):
                    yield from self._travel(place_m, here.tip_m[2], 0.0, ROUGHLY_M)
            yield from self._stand()
        if not self._frame.is_camera_checked:
            reason = "the fixed camera does not show the hand over the middle of the table"
            raise Ending("tool_lost", f"{reason}; move what hides it, or call ~/calibrate")
        yield from self._travel(here.tip_m, here.tip_m[2], here.yaw_rad, ROUGHLY_M)

    # Moving.

    def _within(self, place_m: np.ndarray) -> np.ndarray:
        return np.clip(place_m, self._robot.workspace_min_m, self._robot.workspace_max_m)

    def _is_at(self, order: Order, slack_m: float) -> bool:
        is_turned = abs(self._frame.yaw_rad - order.yaw_rad) < _THERE_RAD * slack_m / THERE_M
        return is_turned and math.dist(self._frame.tool_m, order.tip_m) < slack_m

    def _go(self, tip_m: np.ndarray, yaw_rad: float, slack_m: float = THERE_M) -> Steps[bool]:
        """False if the tool met something. The supervisor then backs off, and lifts it."""
        self.order = self.order._replace(tip_m=self._within(tip_m), yaw_rad=yaw_rad)
        contacts = self._frame.contacts
        while not self._is_at(self.order, slack_m):
            if self._is_at(self.order, ROUGHLY_M):  # servos that stick never get quite there
                slack_m += THERE_M / 20
            self._touched_m = float(self._frame.tool_m[2])
            yield
            if self._frame.contacts > contacts:
                return False
            if self.order.opens is False and not self._frame.holds:
                raise Slip
        return True

    def _rise(self, height_m: float) -> Steps[None]:
        x, y, z = self._frame.tool_m
        yield from self._go(np.array([x, y, max(z, height_m)]), self._frame.yaw_rad, ROUGHLY_M)

    def _avoid(self, obstacles: Obstacles) -> None:
        sure_m, doubtful_m, possible_m, fronts_m, _ = self._obstacles = obstacles
        # A silhouette may seem to reach the place where the hand has stood all along.
        possible_m, fronts_m = (
            m[gaps_m(self._boxes, m, *self._first_pose) > BESIDE_M] + (0, 0, _OVER * self._hover_m)
            for m in (possible_m, fronts_m)
        )
        tall_m = fronts_m[fronts_m[:, 2] > _TALL * max(self._hover_m, LEAST_HOVER_M)]
        self._anything_m = np.vstack([sure_m, doubtful_m, possible_m, fronts_m])
        self._tall_m = np.vstack([sure_m - (0, 0, UNSEEN_M), tall_m])

    def _route(self, start: Waypoint, end: Waypoint, load: Load | None) -> list[Waypoint]:
        """Clear of all that may be there, or else high up and clear of what is seen to be tall."""
        highest = end._replace(tip_m=end.tip_m + (0, 0, math.inf))
        for obstacles_m, (tip_m, yaw_rad) in ((self._anything_m, end), (self._tall_m, highest)):
            to = Waypoint(self._within(tip_m), yaw_rad)
            if route := choose_route(self._robot, self._boxes_with(load), obstacles_m, start, to):
                return route
        raise NoRoute

    def _travel(
        self, place_m: np.ndarray, height_m: float, yaw_rad: float, slack_m: float = THERE_M
    ) -> Steps[None]:
        """Up first, and then across, at this height or as much higher as obstacles need."""
        while True:
            here = Waypoint(self._frame.tool_m, self._frame.yaw_rad)
            end = Waypoint(np.append(place_m[:2], height_m), yaw_rad)
            route = self._route(here, end, self.load)
            yield from self._rise(route[0].tip_m[2])
            for point in route:
                if not (yield from self._go(*point, slack_m if point is route[-1] else ROUGHLY_M)):
                    break
            else:
                return
            height_m = self._robot.workspace_max_m[2]  # it has met something that was not seen

    def _halt(self) -> Steps[None]:
        """Before the fingers move. While the tool sinks, their jolt would pass for a contact."""
        # To sink on would also press the object on the table.
        self.order = self.order._replace(tip_m=self._frame.tool_m + (0, 0, THERE_M / 2))
        yield from self._stand()

    def _open(self) -> Steps[None]:
        self.order = self.order._replace(opens=True)
        while self._frame.opening < 0.9:
            yield

    def _close(self) -> Steps[bool]:
        """False if the tool meets something instead. The fingers may have closed on nothing."""
        contacts = self._frame.contacts
        yield from self._halt()
        if self._frame.contacts > contacts:
            return False
        self.order = self.order._replace(opens=False)
        yield
        while not (self._frame.holds or self._frame.is_empty or self._frame.contacts > contacts):
            yield
        return self._frame.holds or self._frame.contacts == contacts
