"""One run of pick-any, step by step: look, grasp, lift, carry, let go, and look again."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np

from t2rd_core.picking.finding import Request
from t2rd_core.picking.grasps import Grasp, NoGrasp, choose_grasp, recentred
from t2rd_core.picking.moves import (
    ROUGHLY_M,
    THERE_M,
    UNSEEN_M,
    Ending,
    Frame,
    NoRoute,
    Slip,
    Steps,
)
from t2rd_core.picking.places import Load
from t2rd_core.picking.placing import CORRECTION_M, SAME_LEVELS, Placing
from t2rd_core.picking.routes import Waypoint
from t2rd_core.picking.stereo import Surface, surface_of
from t2rd_core.picking.window import CLOSE_M, WIDE_M, Outline
from t2rd_core.runtime.robot import PALM_ABOVE_TIP_M, RobotSpec
from t2rd_core.runtime.spec import IMAGE, WRIST_IMAGE

MOST_GRASPS = 3
_OVER_OBJECT_M, _WIDER_M = 0.035, 0.002
_OF_LONG_SIDE = 0.75  # an outline is some millimetres too large, so its short side may mislead
_NOT_ACROSS_RAD = (-0.8, 0.0, 0.8)  # from a yaw; with these ruled out, a quarter turn is left
_OTHER_YAW_RAD = 0.6  # from one at which the hand has no room
_ON_TOP_M = 0.012
_TIGHT = 0.7  # of the open fingers' gap, for an object that nearly fills the hand
_HELD_FRAMES = 10  # for a poor grasp to give way, before a run ends with the object in the hand


class Picker(Placing):
    """`step` raises `Ending` when the run is over, with the outcome's name."""

    def __init__(self, robot: RobotSpec, request: Request, frame: Frame, load: Load | None) -> None:
        assert robot.fingers is not None
        super().__init__(robot, request, frame, load)
        self._overhang_m, self._steps = robot.fingers.overhang_m, self._run()
        next(self._steps)

    def step(self, frame: Frame) -> None:
        self._frame = frame
        next(self._steps)

    def _run(self) -> Steps[None]:
        object_m, goal_m, *_ = self._request
        if self._frame.holds and not self.load:
            raise Ending("refused", "the hand holds something unknown; open it with its own driver")
        if object_m is not None and self._frame.holds:
            raise Ending("refused", "the hand holds something; give only a goal, to put it down")
        if object_m is None and not self._frame.holds:
            raise Ending("refused", "the hand holds nothing; point at an object")
        first = None if object_m is None else (yield from self._find(object_m))
        far = None if goal_m is None else (yield from self._find_goal(goal_m))
        if first:
            yield from self._open()
        skyline = yield from self._look_around()
        self._avoid(skyline.obstacles())
        if first:
            if far and self.goal and goal_m is not None:
                self.goal = yield from self._survey(self.goal, far, goal_m)
            above = yield from self._approach(first)
            self._avoid(skyline.obstacles(without=first))
            yield from self._fetch(first, above)
        if not self._frame.holds:
            raise Slip
        if not (self.goal and self.load):
            raise Ending("arrived", "the object is lifted, and in the hand")
        yield from self._deliver(self.load, self.goal)

    def _fetch(self, first: Outline, above: Outline) -> Steps[None]:
        lowest_m, highest_m, grasps = 0.0, math.inf, 0  # as contacts and misses have shown
        failed_rad: list[float] = []  # yaws at which the hand met a neighbour, or lost the object
        untouched = above
        while True:
            sides, around_m = yield from self._from_the_sides(above, above.anchor_m)
            surface = surface_of(above, sides)
            above, around_m = (
                above.with_top(surface.top_m),
                np.vstack([around_m, self._obstacles.sure_m]),
            )
            away_m = np.hypot(*(around_m - above.middle_m)[:, :2].T)
            around_m = around_m[(away_m > above.size_m[1] / 2 + UNSEEN_M) & (away_m < WIDE_M * 0.6)]
            grasp = self._plan(surface, above, around_m, failed_rad)
            others_m = np.vstack([above.others_m, around_m])
            tops_m = np.append(others_m[:, 2] - PALM_ABOVE_TIP_M, surface.top_m)
            self.touches_below_m = float(tops_m.max()) + self._overhang_m + UNSEEN_M / 2
            height_m = self._request.grasp_height_m or grasp.tip_m[2]
            grasp.tip_m[2] = max(min(height_m, highest_m), lowest_m, self._robot.workspace_min_m[2])
            yield from self._travel(grasp.tip_m, self._hover_m, grasp.yaw_rad, ROUGHLY_M / 2)
            yield from self._check_camera()
            reached = yield from self._descend(grasp, above)
            if not (reached and (yield from self._close())):
                below_top_m = surface.top_m + self._overhang_m - self._touched_m
                if below_top_m < -UNSEEN_M:
                    failed_rad.append(grasp.yaw_rad)
                elif below_top_m > min(surface.top_m / 2, self._shoulder_m(grasp)):
                    lowest_m = min(self._touched_m, grasp.tip_m[2] + UNSEEN_M) + CORRECTION_M / 2
            elif not grasps and self._holds_the_long_way(above):
                failed_rad, grasps = [grasp.yaw_rad + turn for turn in _NOT_ACROSS_RAD], 1
            else:
                lower_m = UNSEEN_M
                if self._frame.holds:
                    points_m = surface.points_m + reached.tip_m - grasp.tip_m
                    if (yield from self._lift(Load.of(self._robot, points_m, above, reached))):
                        return (yield from self._check_is_gone(first, reached))
                    failed_rad, lower_m = [*failed_rad, grasp.yaw_rad], CORRECTION_M
                lowest_m, highest_m, grasps = 0.0, grasp.tip_m[2] - lower_m, grasps + 1
            self.order = self.order._replace(tip_m=self._frame.tool_m)
            yield from self._open()
            yield from self._rise(self._hover_m)
            if grasps == MOST_GRASPS:
                raise Ending("stalled", f"the fingers did not keep the object in {grasps} grasps")
            yield from self._hover_over(above.middle_m)
            above = yield from self._from_above(above.anchor_m, first, untouched)

    def _shoulder_m(self, grasp: Grasp) -> float:
        """Down to this far below the top, a finger has landed on the object and not beside it.

        That needs a better aim. A higher grasp would pinch a ball's cap, and wedge the ball.
        """
        assert self._robot.fingers is not None
        is_tight = grasp.width_m > _TIGHT * self._robot.fingers.gap_m
        return grasp.width_m / 2 if is_tight else _ON_TOP_M

    def _holds_the_long_way(self, above: Outline) -> bool:
        """A grasp of a given height is for another policy, which expects the narrow way."""
        assert self._robot.fingers is not None
        width_m = self._robot.fingers.gap_m * (self._frame.opening + 1) / 2
        most_m = min(above.size_m[0] + _WIDER_M, _OF_LONG_SIDE * above.size_m[1])
        return bool(self._request.grasp_height_m) and width_m > most_m

    def _plan(
        self, surface: Surface, above: Outline, around_m: np.ndarray, failed_rad: list[float]
    ) -> Grasp:
        """A grasp that the hand can get to, and from which it can carry the object to the goal."""
        here, yaws_rad = Waypoint(self._frame.tool_m, self._frame.yaw_rad), self._yaws_rad
        while len(yaws_rad):
            try:
                grasp = self._grasp(surface, above, around_m, yaws_rad, failed_rad)
            except NoGrasp as why:
                if len(yaws_rad) < len(self._yaws_rad):
                    break
                raise Ending("refused", str(why)) from None
            over = Waypoint(np.append(grasp.tip_m[:2], self._hover_m), grasp.yaw_rad)
            with suppress(NoRoute):
                self._route(here, over, None)
                if self.goal:
                    load = Load.of(self._robot, surface.points_m, above, grasp)
                    self._release(load, self.goal, Waypoint(grasp.tip_m, grasp.yaw_rad))
                return grasp
            yaws_rad = yaws_rad[np.abs(yaws_rad - grasp.yaw_rad) > _OTHER_YAW_RAD]
        raise NoRoute

    def _grasp(
        self,
        surface: Surface,
        above: Outline,
        around_m: np.ndarray,
        yaws_rad: np.ndarray,
        failed_rad: list[float],
    ) -> Grasp:
        def clear_of(least_m: float) -> Grasp:
            others_m = np.vstack([above.others_m, around_m[around_m[:, 2] > least_m]])
            return choose_grasp(self._robot, surface.points_m, others_m, yaws_rad, failed_rad)

        with suppress(NoGrasp):
            return clear_of(PALM_ABOVE_TIP_M + UNSEEN_M)
        # What is seen from further off is placed only roughly, so only what is tall rules it out.
        return clear_of(self._hover_m)

    def _descend(self, grasp: Grasp, above: Outline) -> Steps[Grasp | None]:
        """It lines up just over the object, where an error of the camera's mount matters least."""
        over_m = min(max(above.top_m, grasp.tip_m[2]) + _OVER_OBJECT_M, self.order.tip_m[2])
        if not (yield from self._go(np.append(grasp.tip_m[:2], over_m), grasp.yaw_rad)):
            return None
        width_m = CLOSE_M if above.size_m[1] < CLOSE_M / 2 else WIDE_M
        near = yield from self._look(WRIST_IMAGE, above.anchor_m, width_m)
        if near.is_found and near.unlikeness(above) < 1:
            grasp = recentred(self._robot, grasp, near.with_top(above.top_m).points_m)
        for height_m in (over_m, grasp.tip_m[2]):
            if not (yield from self._go(np.append(grasp.tip_m[:2], height_m), grasp.yaw_rad)):
                return None
        return grasp

    def _lift(self, load: Load) -> Steps[bool]:
        """Whether the object has come along."""
        self.load, self.object_m = load, None
        try:
            yield from self._rise(self._carry_m(load))
            for _ in range(0 if self.goal else _HELD_FRAMES):
                yield
                if not self._frame.holds:
                    raise Slip
        except Slip:
            self.load = None
        return self.load is not None

    def _check_is_gone(self, first: Outline, grasp: Grasp) -> Steps[None]:
        """If the fixed camera still shows what was pointed at, this is another. It goes back."""
        window = first.window
        distance_m = math.dist(window.pose.position_m, first.anchor_m)
        point_m = window.pose.shifted(np.array([0, 0, distance_m])).position_m
        now = yield from self._look(IMAGE, point_m, 2 * window.half_view * distance_m, looks=1)
        is_same = np.median(first.change_to(now)) < SAME_LEVELS
        if is_same and now.is_found and now.mask[first.mask].mean() > 0.7:
            yield from self._let_go(grasp._replace(tip_m=grasp.tip_m + (0, 0, THERE_M)))
            raise Ending("object_lost", "the hand took another object, and has put it back")
