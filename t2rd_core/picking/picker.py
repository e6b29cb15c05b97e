"""One run of pick-any, step by step: look, grasp, lift, carry, let go, and look again.

The steps are a generator. It asks for a waypoint and a window, and is given the next frame.
"""

from __future__ import annotations

import math
from collections.abc import Generator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from t2rd_core.picking.grasps import Grasp, NoGrasp, choose_grasp, recentred
from t2rd_core.picking.places import Goal, Load, choose_release
from t2rd_core.picking.window import Outline
from t2rd_core.runtime.robot import PALM_ABOVE_TIP_M, RobotSpec
from t2rd_core.runtime.spec import IMAGE, WRIST_IMAGE

MOST_GRASPS = 3
_WIDE_M, _CLOSE_M, _WIDEST_M = 0.24, 0.17, 0.34  # of a window
_THERE_M, _ROUGHLY_M, _THERE_RAD = 0.002, 0.008, 0.03
_LOOKS = 5  # frames in which to find something
_OVER_OBJECT_M, _CARRIED_OVER_M = 0.035, 0.17
_OUT_OF_REACH_M = 0.03  # beyond the workspace; nearer, the look from above decides
_ROLLED_M = 0.004  # in half a second
_CORRECTION_M = 0.01  # of the height, after a miss or a contact
_MOVED_M, _SAME_AREA = (0.012, 0.05), (0.7, 1.4)  # as the fixed camera follows the object
_SEARCHED_M, _CLEARLY_ALIKE, _UNLIKE = 0.07, 0.4, 1.5  # the last two of `Outline.unlikeness`
_MOST_OF_IT = 0.8  # of a thing's width; with less, a part of it is hidden or out of view
_SAME_LEVELS = 7.0  # of 255, in the median, for an image to show the same object still
_YAW_STEP_RAD, _YAW_MARGIN_RAD = math.radians(7.5), 0.1
_UNSEEN_M = 0.02  # how much higher things may be than they are seen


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


class Request(NamedTuple):
    """In the policy's frame. A point that was a pixel lies anywhere on that pixel's ray."""

    object_m: np.ndarray | None  # None puts down what the hand holds
    goal_m: np.ndarray | None  # None holds on to the object
    goal_is_pixel: bool = False
    grasp_height_m: float | None = None


class Ending(Exception):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__(reason)
        self.name, self.reason = name, reason


_T = TypeVar("_T")
Steps = Generator[Order, Frame, _T]


class Picker:
    """`step` raises `Ending` when the run is over, with the outcome's name."""

    def __init__(self, robot: RobotSpec, request: Request, frame: Frame, load: Load | None) -> None:
        """`load` is what the hand holds from an earlier run."""
        assert robot.fingers is not None
        self._robot, self._request, self._frame = robot, request, frame
        self._hover_m, self._overhang_m = robot.start_position_m[2], robot.fingers.overhang_m
        steps = int(min(robot.max_yaw_rad - _YAW_MARGIN_RAD, math.pi / 2) / _YAW_STEP_RAD + 1e-6)
        self._yaws_rad = _YAW_STEP_RAD * np.arange(-steps, steps + 1)
        self.load = load if frame.holds else None
        self.goal: Goal | None = None
        self.object_m: np.ndarray | None = None  # its middle, while it lies on the table
        self._touched_m = 0.0  # the tool's height just before its last contact
        self.touches_below_m = 0.0  # the tool may meet something from this height down
        self.order = Order(frame.tool_m, frame.yaw_rad, False if frame.holds else None)
        self._steps = self._run()
        self.order = next(self._steps)

    def step(self, frame: Frame) -> None:
        self._frame = frame
        self.order = self._steps.send(frame)

    def _run(self) -> Steps[None]:
        object_m, goal_m, *_ = self._request
        if self._frame.holds and not self.load:
            raise Ending("refused", "the hand holds something unknown; open it with its own driver")
        if object_m is not None and self._frame.holds:
            raise Ending("refused", "the hand holds something; give only a goal, to put it down")
        if object_m is None and not self._frame.holds:
            raise Ending("refused", "the hand holds nothing; point at an object")
        first = None if object_m is None else (yield from self._find(object_m))
        if goal_m is not None:
            self.goal = yield from self._survey(goal_m, is_hand_free=first is not None)
        if first is not None:
            yield from self._fetch(first)
        if not self._frame.holds:
            raise Ending("dropped", "the object has slipped out of the fingers")
        if not (self.goal and self.load):
            raise Ending("arrived", "the object is lifted, and in the hand")
        yield from self._deliver(self.load, self.goal)

    # Looking.

    def _look(self, camera: str, point_m: np.ndarray, width_m: float) -> Steps[Outline]:
        """From where the hand is. The outline may have found nothing."""
        self.order = self.order._replace(aim=Aim(camera, point_m, width_m))
        looks = 0
        while True:
            frame = yield self.order
            if frame.outline is None or (camera == WRIST_IMAGE and not frame.is_still):
                continue
            if frame.outline.is_found or (looks := looks + 1) == _LOOKS:
                self.order = self.order._replace(aim=None)
                return frame.outline

    def _whole(self, camera: str, first: Outline) -> Steps[Outline]:
        """Again through a wider window, if it did not fit."""
        if not first.is_cut_off:
            return first
        second = yield from self._look(camera, first.anchor_m, _WIDEST_M)
        return second if second.is_found and second.unlikeness(first) < 1 else first

    def _find(self, point_m: np.ndarray) -> Steps[Outline]:
        self._check_reach("object", point_m, _WIDE_M)
        outline = yield from self._look(IMAGE, point_m, _WIDE_M)
        if not outline.is_found and outline.is_middle_hidden:
            raise Ending("object_lost", "the fixed camera does not show the object's place")
        if not outline.is_found:
            raise Ending("object_lost", "there is no object where it was pointed at")
        outline = yield from self._whole(IMAGE, outline)
        self.object_m = outline.middle_m
        self._check_reach("object", outline.middle_m, _OUT_OF_REACH_M)
        return outline

    def _survey(self, point_m: np.ndarray, is_hand_free: bool) -> Steps[Goal]:
        """A free hand also looks from above, at a container's inside or where the arm was."""
        self._check_reach("goal", point_m, _WIDE_M)
        far = yield from self._look(IMAGE, point_m, _WIDEST_M)
        place_m = far.pointed_m if self._request.goal_is_pixel else point_m
        self.goal = goal = Goal.of(far, place_m)
        self._check_reach("goal", goal.place_m, _OUT_OF_REACH_M / 2)
        if far.is_middle_hidden and not is_hand_free:
            raise Ending("goal_lost", "the fixed camera does not show the goal's place")
        if not is_hand_free or (goal.rim_m is None and not far.is_middle_hidden):
            return goal
        ahead_m = np.array([far.size_m[1] / 3 if far.is_found else 0, 0, 0])  # it looks backwards
        yield from self._travel(goal.place_m + ahead_m, self._hover_m, 0.0, _ROUGHLY_M)
        if goal.rim_m is None:
            return Goal.of((yield from self._look(WRIST_IMAGE, place_m, _WIDEST_M)), place_m)
        near = yield from self._look(WRIST_IMAGE, goal.place_m, _WIDEST_M)
        is_whole = near.is_found and near.size_m[0] > _MOST_OF_IT * far.size_m[0]
        is_whole = is_whole and abs(near.top_m - far.top_m) < _UNSEEN_M
        is_same = is_whole and near.unlikeness(far) < 1 and goal.has(near.middle_m)
        return Goal.of(near, near.middle_m) if is_same else goal

    def _check_reach(self, name: str, place_m: np.ndarray, slack_m: float) -> None:
        if (beyond_m := math.dist(place_m[:2], self._within(place_m)[:2])) > slack_m:
            reason = f"the {name} is out of reach, {100 * beyond_m:.0f} cm outside the workspace"
            raise Ending("refused", reason)

    # Moving.

    def _within(self, place_m: np.ndarray) -> np.ndarray:
        return np.clip(place_m, self._robot.workspace_min_m, self._robot.workspace_max_m)

    def _is_at(self, order: Order, slack_m: float) -> bool:
        is_turned = abs(self._frame.yaw_rad - order.yaw_rad) < _THERE_RAD * slack_m / _THERE_M
        return is_turned and math.dist(self._frame.tool_m, order.tip_m) < slack_m

    def _go(self, tip_m: np.ndarray, yaw_rad: float, slack_m: float = _THERE_M) -> Steps[bool]:
        """False if the tool met something. The supervisor then backs off, and lifts it."""
        self.order = self.order._replace(tip_m=self._within(tip_m), yaw_rad=yaw_rad)
        contacts = self._frame.contacts
        while not self._is_at(self.order, slack_m):
            if self._is_at(self.order, _ROUGHLY_M):  # servos that stick never get quite there
                slack_m += _THERE_M / 20
            self._touched_m = float(self._frame.tool_m[2])
            if (yield self.order).contacts > contacts:
                return False
            if self.order.opens is False and not self._frame.holds:
                raise Ending("dropped", "the object has slipped out of the fingers")
        return True

    def _rise(self, height_m: float) -> Steps[None]:
        x, y, z = self._frame.tool_m
        yield from self._go(np.array([x, y, max(z, height_m)]), self._frame.yaw_rad, _ROUGHLY_M)

    def _travel(
        self, place_m: np.ndarray, height_m: float, yaw_rad: float, slack_m: float = _THERE_M
    ) -> Steps[None]:
        """Up first, and then across."""
        while True:
            yield from self._rise(height_m)
            if (yield from self._go(np.append(place_m[:2], height_m), yaw_rad, slack_m)):
                return

    def _open(self) -> Steps[None]:
        self.order = self.order._replace(opens=True)
        while self._frame.opening < 0.9:
            yield self.order

    def _close(self) -> Steps[bool]:
        """Whether the fingers hold something."""
        # To sink on while the fingers close would press the object on the table.
        self.order = self.order._replace(
            tip_m=self._frame.tool_m + (0, 0, _THERE_M / 2), opens=False
        )
        while not ((frame := (yield self.order)).holds or frame.is_empty):
            pass
        return frame.holds

    # Picking.

    def _approach(self, seen: Outline) -> Steps[Outline]:
        """To above the object, which the fixed camera follows for as long as it is in full view."""
        yield from self._rise(self._hover_m)
        anchor_m, middle_m, area = seen.anchor_m, seen.middle_m, len(seen.points_m)
        while True:
            above_m = self._within(np.append(middle_m[:2], self._hover_m))
            self.order = Order(above_m, 0.0, True, Aim(IMAGE, anchor_m, _WIDE_M))
            if self._is_at(self.order, _ROUGHLY_M / 2):
                break
            now = (yield self.order).outline
            if now and now.is_found and not now.is_partly_hidden:
                is_same = _SAME_AREA[0] < len(now.points_m) / area < _SAME_AREA[1]
                if is_same and _MOVED_M[0] < math.dist(now.middle_m, middle_m) < _MOVED_M[1]:
                    anchor_m, self.object_m = now.anchor_m, (middle_m := now.middle_m)
        return (yield from self._from_above(anchor_m, seen))

    def _candidates(self, point_m: np.ndarray, like: Outline) -> Steps[list[Outline]]:
        """What the wrist camera finds there. Unless that is clearly it, the neighbours too."""
        found = [(yield from self._look(WRIST_IMAGE, point_m, _WIDE_M))]
        if not (found[0].is_found and found[0].unlikeness(like) < _CLEARLY_ALIKE):
            for other_m in found[0].neighbours_m(point_m, _SEARCHED_M)[:2]:
                found.append((yield from self._look(WRIST_IMAGE, other_m, _WIDE_M)))
        return [one for one in found if one.is_found]

    def _from_above(self, point_m: np.ndarray, first: Outline) -> Steps[Outline]:
        """The fixed camera's place may be some centimetres off, so the object's looks count too."""

        def doubt(one: Outline) -> float:
            aside_m = np.hypot(*(one.points_m - point_m)[:, :2].T).min()
            return float(one.unlikeness(first) + aside_m / _SEARCHED_M)

        best = min((yield from self._candidates(point_m, first)), key=doubt, default=None)
        if best is None or best.unlikeness(first) > _UNLIKE:
            raise Ending("object_lost", "the wrist camera does not find that object there")
        best = yield from self._whole(WRIST_IMAGE, best)
        if best.size_m[1] < _CLOSE_M / 3:  # its shape needs more pixels than its neighbours do
            close = yield from self._look(WRIST_IMAGE, best.middle_m, _CLOSE_M)
            if close.is_found and close.unlikeness(best) < _CLEARLY_ALIKE:
                best = replace(close, around=best)
        best = best.with_top(_top_m(first, best))
        self.object_m = best.middle_m
        return best

    def _fetch(self, first: Outline) -> Steps[None]:
        yield from self._open()
        above, grasps = (yield from self._approach(first)), 0
        lowest_m, highest_m = 0.0, math.inf  # as contacts and misses have shown
        while True:
            grasp = self._plan(above, self._yaws_rad)
            yield from self._travel(grasp.tip_m, self._hover_m, grasp.yaw_rad)
            grasp = yield from self._line_up(grasp, above, first)
            height_m = self._request.grasp_height_m or grasp.tip_m[2]
            height_m = max(min(height_m, highest_m), lowest_m)
            grasp = grasp._replace(tip_m=self._within(np.append(grasp.tip_m[:2], height_m)))
            if not (yield from self._go(grasp.tip_m, grasp.yaw_rad)):
                lowest_m = min(self._touched_m, height_m + _UNSEEN_M) + _CORRECTION_M / 2
            elif (yield from self._close()) and (yield from self._lift(Load.of(above, grasp))):
                yield from self._check_is_gone(first, grasp)
                return
            else:
                highest_m, grasps = height_m - _CORRECTION_M, grasps + 1
                yield from self._open()
            yield from self._rise(self._hover_m)
            if grasps == MOST_GRASPS:
                raise Ending("stalled", f"the fingers did not keep the object in {grasps} grasps")
            yield from self._travel(above.middle_m, self._hover_m, 0.0)
            above = yield from self._from_above(above.anchor_m, first)

    def _plan(self, above: Outline, yaws_rad: np.ndarray) -> Grasp:
        points_m = above.points_m
        tops_m = np.append(above.others_m[:, 2] - PALM_ABOVE_TIP_M, points_m[:, 2].max())
        self.touches_below_m = float(tops_m.max()) + self._overhang_m + _UNSEEN_M / 2
        try:
            grasp = choose_grasp(self._robot, points_m, above.others_m, yaws_rad)
        except NoGrasp as why:
            raise Ending("refused", str(why)) from None
        load = Load.of(above, grasp)
        if self.goal and not choose_release(self._robot, self.goal, load, grasp.yaw_rad):
            raise Ending("refused", "the goal is out of reach with this object in the hand")
        return grasp

    def _line_up(self, grasp: Grasp, above: Outline, first: Outline) -> Steps[Grasp]:
        """From just over the object, where an error of the camera's mount matters least."""
        over_m = min(max(above.top_m, grasp.tip_m[2]) + _OVER_OBJECT_M, self._hover_m)
        if not (yield from self._go(np.append(grasp.tip_m[:2], over_m), grasp.yaw_rad)):
            return grasp
        width_m = _CLOSE_M if above.size_m[1] < _CLOSE_M / 2 else _WIDE_M
        near = yield from self._look(WRIST_IMAGE, above.anchor_m, width_m)
        if near.is_found and near.unlikeness(above) < 1:
            top_m = _top_m(first, above, near)
            with suppress(Ending):  # then the first plan stands
                grasp = self._plan(above.with_top(top_m), np.array([grasp.yaw_rad]))
            grasp = recentred(self._robot, grasp, near.with_top(top_m).points_m)
        yield from self._go(np.append(grasp.tip_m[:2], over_m), grasp.yaw_rad)
        return grasp

    def _lift(self, load: Load) -> Steps[bool]:
        """Whether the object has come along."""
        self.load, self.object_m = load, None
        try:
            yield from self._rise(self._carry_m(-load.box.bottom_m))
        except Ending:
            self.load = None
        return self.load is not None

    def _carry_m(self, hanging_m: float) -> float:
        return min(max(hanging_m + _CARRIED_OVER_M, self._hover_m), self._robot.workspace_max_m[2])

    def _check_is_gone(self, first: Outline, grasp: Grasp) -> Steps[None]:
        """If the fixed camera still shows what was pointed at, this is another. It goes back."""
        window = first.window
        distance_m = math.dist(window.pose.position_m, first.anchor_m)
        point_m = window.pose.shifted(np.array([0, 0, distance_m])).position_m
        self.order = self.order._replace(aim=Aim(IMAGE, point_m, 2 * window.half_view * distance_m))
        while (now := (yield self.order).outline) is None:
            pass
        self.order = self.order._replace(aim=None)
        change = np.abs(now.image.astype(int) - first.image).max(axis=2)[first.mask]
        if np.median(change) < _SAME_LEVELS and now.is_found and now.mask[first.mask].mean() > 0.7:
            yield from self._let_go(grasp._replace(tip_m=grasp.tip_m + (0, 0, _THERE_M)))
            raise Ending("object_lost", "the hand took another object, and has put it back")

    # Placing.

    def _deliver(self, load: Load, goal: Goal) -> Steps[None]:
        if not (release := choose_release(self._robot, goal, load, self._frame.yaw_rad)):
            raise Ending("refused", "the goal is out of reach with this object in the hand")
        highest_m = goal.surroundings_m[:, 2].max(initial=0.0)
        self.touches_below_m = highest_m - load.box.bottom_m + _UNSEEN_M / 2
        carry_m = max(self._carry_m(-load.box.bottom_m), release.tip_m[2])
        yield from self._travel(release.tip_m, carry_m, release.yaw_rad)
        yield from self._let_go(release)
        middle_m = release.tip_m[:2] + load.middle_m(release.yaw_rad)
        yield from self._confirm(load, goal, np.append(middle_m, load.outline.top_m / 2))

    def _let_go(self, release: Grasp) -> Steps[None]:
        with suppress(Ending):  # what slips out over the goal may still lie in it
            yield from self._lower(release)
        yield from self._open()
        self.load = None
        yield from self._rise(self._hover_m)

    def _lower(self, release: Grasp) -> Steps[None]:
        tip_m = release.tip_m
        while not (yield from self._go(tip_m, release.yaw_rad)):
            # It may hang at a slant. Much higher up, it has met a rim, and would fall off that.
            raised_m = min(self._touched_m - tip_m[2], 2 * _UNSEEN_M)
            tip_m = tip_m + (0, 0, max(raised_m, 0.0) + _CORRECTION_M)

    def _lies_still(self, seen: Outline) -> Steps[bool]:
        """A ball may be on its way out of the goal."""
        before = yield from self._look(WRIST_IMAGE, seen.anchor_m, _WIDE_M)
        for _ in range(_LOOKS):
            yield self.order
        after = yield from self._look(WRIST_IMAGE, seen.anchor_m, _WIDE_M)
        is_there = before.is_found and after.is_found
        return is_there and math.dist(before.points_m.mean(0), after.points_m.mean(0)) < _ROLLED_M

    def _confirm(self, load: Load, goal: Goal, point_m: np.ndarray) -> Steps[None]:
        """Something that looks like the object must lie in the goal. It may have rolled."""
        for seen in (yield from self._candidates(point_m, load.outline)):
            seen = yield from self._whole(WRIST_IMAGE, seen)
            if not (yield from self._lies_still(seen)):
                continue
            is_all_of_it = seen.size_m[1] > _MOST_OF_IT**2 * load.outline.size_m[1]
            if is_all_of_it and seen.unlikeness(load.outline) < 1 and goal.has(seen.middle_m):
                self.object_m = seen.middle_m
                away_mm = 1000 * math.dist(seen.middle_m[:2], goal.place_m[:2])
                raise Ending("arrived", f"placed; the object is {away_mm:.0f} mm from the goal")
        raise Ending("dropped", "the object was let go at the goal, but is not seen lying there")


def _top_m(*views: Outline) -> float:
    """The flatter a camera looks at an object, the more it sees of its height."""
    weights = [(1 - view.window.pose.rotation[2, 2] ** 2) + 0.01 for view in views]
    weights *= np.where([view.is_partly_hidden for view in views], 0.5, 1.0)
    return float(np.average([view.top_m for view in views], weights=weights))
