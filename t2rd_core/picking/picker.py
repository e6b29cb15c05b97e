"""One run of pick-any, step by step: look, grasp, lift, carry, let go, and look again."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from t2rd_core.picking.grasps import Grasp, NoGrasp, choose_grasp, recentred
from t2rd_core.picking.moves import (
    LOOKS,
    ROUGHLY_M,
    THERE_M,
    UNSEEN_M,
    Aim,
    Ending,
    Frame,
    Moves,
    NoRoute,
    Slip,
    Steps,
)
from t2rd_core.picking.places import Goal, Load, choose_release
from t2rd_core.picking.routes import Waypoint
from t2rd_core.picking.stereo import Surface, is_flat, sideways_m, surface_of
from t2rd_core.picking.window import CLOSE_M, WIDE_M, WIDEST_M, Outline, top_of_m
from t2rd_core.runtime.robot import PALM_ABOVE_TIP_M, RobotSpec
from t2rd_core.runtime.spec import IMAGE, WRIST_IMAGE

MOST_GRASPS = 3
_OVER_OBJECT_M, _CARRIED_OVER_M = 0.035, 0.17
_ASIDE_M = 0.04
_OUT_OF_REACH_M = 0.03  # beyond the workspace; nearer, the look from above decides
_ROLLED_M, _WAITS = 0.004, 3  # in half a second, and how many of those an object gets to settle
_CORRECTION_M = 0.01  # of the height, after a miss or a contact
_ON_TOP_M = 0.012  # a finger that lands so near the top needs a better aim, not a higher grasp
_HELD_FRAMES = 10  # for a poor grasp to give way, before a run ends with the object in the hand
_MOVED_M, _SAME_AREA = (0.012, 0.05), (0.7, 1.4)  # as the fixed camera follows the object
_SEARCHED_M, _CLEARLY_ALIKE, _UNLIKE = 0.07, 0.4, 1.5  # the last two of `Outline.unlikeness`
_MOST_OF_IT = 0.8  # of a thing's width; with less, a part of it is hidden or out of view
_SAME_LEVELS = 7.0  # of 255, for an image to show the same object still
_YAW_STEP_RAD, _YAW_MARGIN_RAD = math.radians(7.5), 0.1


class Request(NamedTuple):
    """In the policy's frame. A point that was a pixel lies anywhere on that pixel's ray."""

    object_m: np.ndarray | None  # None puts down what the hand holds
    goal_m: np.ndarray | None  # None holds on to the object
    goal_is_pixel: bool = False
    grasp_height_m: float | None = None


class Picker(Moves):
    """`step` raises `Ending` when the run is over, with the outcome's name."""

    def __init__(self, robot: RobotSpec, request: Request, frame: Frame, load: Load | None) -> None:
        assert robot.fingers is not None
        super().__init__(robot, frame, load)
        self._request, self._overhang_m = request, robot.fingers.overhang_m
        steps = int(min(robot.max_yaw_rad - _YAW_MARGIN_RAD, math.pi / 2) / _YAW_STEP_RAD + 1e-6)
        self._yaws_rad = _YAW_STEP_RAD * np.arange(-steps, steps + 1)
        self.goal: Goal | None = None
        self.object_m: np.ndarray | None = None  # its middle, while it lies on the table
        self.touches_below_m = 0.0  # the tool may meet something from this height down
        self._steps = self._run()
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
        self._obstacles = skyline.obstacles()
        if first:
            if far and self.goal and goal_m is not None:
                with suppress(NoRoute):  # then the fixed camera's view has to do
                    self.goal = yield from self._survey(self.goal, far, goal_m)
            above = yield from self._approach(first)
            self._obstacles = skyline.obstacles(without=first)
            yield from self._fetch(first, above)
        if not self._frame.holds:
            raise Slip
        if not (self.goal and self.load):
            raise Ending("arrived", "the object is lifted, and in the hand")
        yield from self._deliver(self.load, self.goal)

    # Finding.

    def _find(self, point_m: np.ndarray) -> Steps[Outline]:
        self._check_reach("object", point_m, WIDE_M)
        outline = yield from self._look(IMAGE, point_m, WIDE_M)
        if not outline.is_found and outline.is_middle_hidden:
            raise Ending("object_lost", "the fixed camera does not show the object's place")
        if not outline.is_found:
            raise Ending("object_lost", "there is no object where it was pointed at")
        outline = yield from self._whole(IMAGE, outline)
        self.object_m = outline.middle_m
        self._check_reach("object", outline.middle_m, _OUT_OF_REACH_M)
        return outline

    def _find_goal(self, point_m: np.ndarray) -> Steps[Outline]:
        self._check_reach("goal", point_m, WIDE_M)
        far = yield from self._look(IMAGE, point_m, WIDEST_M)
        self.goal = Goal.of(far, far.pointed_m if self._request.goal_is_pixel else point_m)
        self._check_reach("goal", self.goal.place_m, _OUT_OF_REACH_M / 2)
        if far.is_middle_hidden and self.load:
            raise Ending("goal_lost", "the fixed camera does not show the goal's place")
        return far

    def _check_reach(self, name: str, place_m: np.ndarray, slack_m: float) -> None:
        if (beyond_m := math.dist(place_m[:2], self._within(place_m)[:2])) > slack_m:
            reason = f"the {name} is out of reach, {100 * beyond_m:.0f} cm outside the workspace"
            raise Ending("refused", reason)

    def _survey(self, goal: Goal, far: Outline, point_m: np.ndarray) -> Steps[Goal]:
        """A free hand also looks from above, at a container's inside or where the arm was."""
        if goal.rim_m is None and not far.is_middle_hidden:
            return goal
        ahead_m = np.array([far.size_m[1] / 3 if far.is_found else 0, 0, 0])  # it looks backwards
        yield from self._travel(goal.place_m + ahead_m, self._hover_m, 0.0, ROUGHLY_M)
        near = yield from self._look(WRIST_IMAGE, goal.place_m, WIDEST_M)
        if not near.is_found:
            return goal if goal.rim_m is not None else Goal.of(near, goal.place_m)
        # Aimed at a container's floor, the outliner takes that for something that lies in it.
        aim_m = near.far_edge_m
        wall = yield from self._look(WRIST_IMAGE, aim_m, WIDEST_M)
        if wall.is_found and Goal.of(wall, near.middle_m).rim_m is not None:
            near = max(near, wall, key=lambda view: view.size_m[0] * view.size_m[1])
        aim_m = aim_m if near is wall else goal.place_m
        near = near.with_top(top_of_m(far, near)) if goal.rim_m is not None else near
        sides, _ = yield from self._from_the_sides(near, aim_m, ahead_m)
        if is_flat(near, sides):  # a pattern on the table
            return Goal.on_table(point_m, near.others_m)
        top_m, points_m = surface_of(near, sides)
        near, seen = near.with_top(top_m), Goal.container(points_m, near.others_m)
        if goal.rim_m is None:
            return (
                seen
                if seen.has(goal.place_m)
                else goal._replace(surroundings_m=seen.surroundings_m)
            )
        is_same = near.size_m[0] > _MOST_OF_IT * far.size_m[0] and near.unlikeness(far) < 1
        return seen if is_same and goal.has(seen.place_m) else goal

    def _hover_over(self, place_m: np.ndarray) -> Steps[None]:
        """Turned aside, if the hand has no room as it usually stands."""
        for yaw_rad in (0.0, self._yaws_rad[0], self._yaws_rad[-1]):
            with suppress(NoRoute):
                return (yield from self._travel(place_m, self._hover_m, yaw_rad, ROUGHLY_M / 2))
        raise NoRoute

    def _approach(self, first: Outline) -> Steps[Outline]:
        """To above the object, which the fixed camera follows for as long as it is in full view."""
        seen = first
        while True:
            self.order = self.order._replace(aim=Aim(IMAGE, seen.anchor_m, WIDE_M))
            self.object_m = middle_m = seen.middle_m
            for _ in self._hover_over(middle_m):
                yield
                if (now := self._frame.outline) and now.is_found and not now.is_partly_hidden:
                    is_same = _SAME_AREA[0] < now.mask.sum() / first.mask.sum() < _SAME_AREA[1]
                    if is_same and _MOVED_M[0] < math.dist(now.middle_m, middle_m) < _MOVED_M[1]:
                        seen = now
                        break
            else:
                return (yield from self._from_above(seen.anchor_m, first))

    def _candidates(self, point_m: np.ndarray, like: Outline) -> Steps[list[Outline]]:
        """What the wrist camera finds there. Unless that is clearly it, the neighbours too."""
        found = [(yield from self._look(WRIST_IMAGE, point_m, WIDE_M))]
        if not (found[0].is_found and found[0].unlikeness(like) < _CLEARLY_ALIKE):
            for other_m in found[0].neighbours_m(point_m, _SEARCHED_M)[:2]:
                found.append((yield from self._look(WRIST_IMAGE, other_m, WIDE_M)))
            # Closer, a pattern on the table is less often taken for a part of the object.
            found.append((yield from self._look(WRIST_IMAGE, point_m, CLOSE_M)))
            found[-1] = replace(found[-1], around=found[0])
        return [one for one in found if one.is_found]

    def _from_above(self, point_m: np.ndarray, first: Outline) -> Steps[Outline]:
        """The fixed camera's place may be some centimetres off, so the object's looks count too."""

        def doubt(one: Outline) -> float:
            aside_m = np.hypot(*(one.points_m - point_m)[:, :2].T).min()
            return float(one.unlikeness(first) + aside_m / _SEARCHED_M)

        for is_last in (False, True):
            best = min((yield from self._candidates(point_m, first)), key=doubt, default=None)
            if best and best.unlikeness(first) < _UNLIKE:
                break
            if is_last:
                yield from self._check_camera()  # which would be the better reason
                raise Ending("object_lost", "the wrist camera does not find that object there")
            # From elsewhere, it stands before another part of the table.
            aside_m = _ASIDE_M * np.sign(self._robot.middle_m - point_m) * (0, 1, 0)
            yield from self._hover_over(point_m + aside_m)
        assert best is not None
        best = yield from self._whole(WRIST_IMAGE, best)
        if best.size_m[1] < CLOSE_M / 3:  # its shape needs more pixels than its neighbours do
            close = yield from self._look(WRIST_IMAGE, best.middle_m, CLOSE_M)
            if close.is_found and close.unlikeness(best) < _CLEARLY_ALIKE:
                best = replace(close, around=best)
        best = best.with_top(top_of_m(first, best))
        self.object_m = best.middle_m
        return best

    def _from_the_sides(
        self, above: Outline, aim_m: np.ndarray, ahead_m: np.ndarray | float = 0.0
    ) -> Steps[tuple[list[Outline], np.ndarray]]:
        """More views of the same thing, and points on more of its neighbours.

        The hand does not turn, so that an error of the camera's mount cancels.
        """
        views, yaw_rad, height_m = [], self.order.yaw_rad, self.order.tip_m[2]
        aside_m, others_m = sideways_m(self._robot, above, yaw_rad), [np.empty((0, 3))]
        width_m = min(max(2 * above.size_m[1], CLOSE_M), WIDEST_M)
        for side_m in (aside_m, -aside_m):
            with suppress(NoRoute):
                place_m = above.middle_m + ahead_m + side_m
                yield from self._travel(place_m, height_m, yaw_rad, ROUGHLY_M)
                views.append((yield from self._look(WRIST_IMAGE, aim_m, width_m)))
                beside = yield from self._look(WRIST_IMAGE, aim_m + side_m, WIDE_M, looks=1)
                others_m += [beside.others_m, beside.points_m]
        return views, np.vstack(others_m)

    # Picking.

    def _fetch(self, first: Outline, above: Outline) -> Steps[None]:
        lowest_m, highest_m, grasps = 0.0, math.inf, 0  # as contacts and misses have shown
        failed_rad: list[float] = []  # yaws at which the hand met a neighbour, or lost the object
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
                elif below_top_m > min(surface.top_m / 2, _ON_TOP_M):
                    lowest_m = min(self._touched_m, grasp.tip_m[2] + UNSEEN_M) + _CORRECTION_M / 2
            else:
                lower_m = UNSEEN_M
                if self._frame.holds:
                    points_m = surface.points_m + reached.tip_m - grasp.tip_m
                    if (yield from self._lift(Load.of(points_m, above, reached))):
                        return (yield from self._check_is_gone(first, reached))
                    failed_rad, lower_m = [*failed_rad, grasp.yaw_rad], _CORRECTION_M
                lowest_m, highest_m, grasps = 0.0, grasp.tip_m[2] - lower_m, grasps + 1
            self.order = self.order._replace(tip_m=self._frame.tool_m)
            yield from self._open()
            yield from self._rise(self._hover_m)
            if grasps == MOST_GRASPS:
                raise Ending("stalled", f"the fingers did not keep the object in {grasps} grasps")
            yield from self._hover_over(above.middle_m)
            above = yield from self._from_above(above.anchor_m, first)

    def _plan(
        self, surface: Surface, above: Outline, around_m: np.ndarray, failed_rad: list[float]
    ) -> Grasp:
        """A grasp from which the object can be carried to the goal."""
        # What is seen from further off is placed only roughly, so only what is tall rules it out.
        for least_m in (PALM_ABOVE_TIP_M + UNSEEN_M, self._hover_m):
            others_m = np.vstack([above.others_m, around_m[around_m[:, 2] > least_m]])
            try:
                grasp = choose_grasp(
                    self._robot, surface.points_m, others_m, self._yaws_rad, failed_rad
                )
                break
            except NoGrasp as why:
                refusal = Ending("refused", str(why))
        else:
            raise refusal
        if self.goal:
            load = Load.of(surface.points_m, above, grasp)
            self._release(load, self.goal, Waypoint(grasp.tip_m, grasp.yaw_rad))
        return grasp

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

    def _carry_m(self, load: Load) -> float:
        height_m = max(_CARRIED_OVER_M - load.box.bottom_m, self._hover_m)
        return min(height_m, self._robot.workspace_max_m[2])

    def _check_is_gone(self, first: Outline, grasp: Grasp) -> Steps[None]:
        """If the fixed camera still shows what was pointed at, this is another. It goes back."""
        window = first.window
        distance_m = math.dist(window.pose.position_m, first.anchor_m)
        point_m = window.pose.shifted(np.array([0, 0, distance_m])).position_m
        now = yield from self._look(IMAGE, point_m, 2 * window.half_view * distance_m, looks=1)
        is_same = np.median(first.change_to(now)) < _SAME_LEVELS
        if is_same and now.is_found and now.mask[first.mask].mean() > 0.7:
            yield from self._let_go(grasp._replace(tip_m=grasp.tip_m + (0, 0, THERE_M)))
            raise Ending("object_lost", "the hand took another object, and has put it back")

    # Placing.

    def _release(self, load: Load, goal: Goal, start: Waypoint) -> Grasp:
        """Where to let go. It refuses a place that the load cannot be brought to."""
        if not (release := choose_release(self._robot, goal, load, start.yaw_rad)):
            raise Ending("refused", "the goal is out of reach with this object in the hand")
        tall_m = self._obstacles.sure_m[self._obstacles.sure_m[:, 2] > self._hover_m + UNSEEN_M]
        if len(tall_m):
            beside = goal._replace(surroundings_m=np.vstack([goal.surroundings_m, tall_m]))
            other = choose_release(self._robot, beside, load, start.yaw_rad)
            if not other or other.tip_m[2] > release.tip_m[2] + UNSEEN_M:
                raise Ending("refused", "something tall stands too close to the goal; move it away")
            release = other
        over_m = np.append(release.tip_m[:2], self._carry_m(load))
        self._route(start, Waypoint(over_m, release.yaw_rad), load)
        return release

    def _deliver(self, load: Load, goal: Goal) -> Steps[None]:
        release = self._release(load, goal, Waypoint(self._frame.tool_m, self._frame.yaw_rad))
        highest_m = goal.surroundings_m[:, 2].max(initial=0.0)
        self.touches_below_m = highest_m - load.box.bottom_m + UNSEEN_M / 2
        carry_m = max(self._carry_m(load), release.tip_m[2])
        try:
            yield from self._travel(release.tip_m, carry_m, release.yaw_rad)
            yield from self._check_camera()
        except Slip:
            if not goal.has(self._frame.tool_m):
                raise
        yield from self._let_go(release)
        middle_m = release.tip_m[:2] + load.middle_m(release.yaw_rad)
        yield from self._confirm(load, goal, np.append(middle_m, load.outline.top_m / 2))

    def _let_go(self, release: Grasp) -> Steps[None]:
        with suppress(Slip):  # what slips out over the goal may still lie in it
            yield from self._lower(release)
        yield from self._open()
        self.load = None
        yield from self._rise(self._hover_m)

    def _lower(self, release: Grasp) -> Steps[None]:
        tip_m = release.tip_m
        while not (yield from self._go(tip_m, release.yaw_rad)):
            # It may hang at a slant. Much higher up, it has met a rim, and would fall off that.
            raised_m = min(self._touched_m - tip_m[2], 2 * UNSEEN_M)
            tip_m = tip_m + (0, 0, max(raised_m, 0.0) + _CORRECTION_M)

    def _at_rest(self, seen: Outline) -> Steps[Outline | None]:
        """A ball may be on its way out of the goal."""
        width_m = WIDEST_M if seen.size_m[1] > WIDE_M / 2 else WIDE_M
        for _ in range(_WAITS):
            before = yield from self._look(WRIST_IMAGE, seen.anchor_m, width_m)
            for _ in range(LOOKS):
                yield
            after = yield from self._look(WRIST_IMAGE, seen.anchor_m, width_m)
            if not (before.is_found and after.is_found):
                return None
            # An outline may flicker on an image that does not change.
            is_same = np.quantile(before.change_to(after), 0.95) < _SAME_LEVELS
            if is_same or math.dist(before.points_m.mean(0), after.points_m.mean(0)) < _ROLLED_M:
                slack_m = max(_MOVED_M[0], seen.size_m[1] / 5)  # a long one's ends come and go
                return seen if math.dist(seen.middle_m, after.middle_m) < slack_m else after
            seen = after
        return None

    def _confirm(self, load: Load, goal: Goal, point_m: np.ndarray) -> Steps[None]:
        """Something that looks like the object must lie in the goal. It may have rolled."""
        like = load.outline
        found = yield from self._candidates(point_m, like)
        for one in sorted(found, key=lambda one: one.unlikeness(like)):
            seen = yield from self._at_rest((yield from self._whole(WRIST_IMAGE, one)))
            if not seen or (goal.rim_m is None and not goal.has(seen.middle_m)):
                continue
            # In a container the outliner misjudges a height, and so a size and a place.
            for view in (seen.with_top(like.top_m), seen):
                is_all_of_it = view.size_m[1] > _MOST_OF_IT**2 * like.size_m[1]
                if is_all_of_it and view.unlikeness(like) < 1 and goal.has(view.middle_m):
                    self.object_m = view.middle_m
                    away_mm = 1000 * math.dist(view.middle_m[:2], goal.place_m[:2])
                    raise Ending("arrived", f"placed; the object is {away_mm:.0f} mm from the goal")
        raise Ending("dropped", "the object was let go at the goal, but is not seen lying there")
