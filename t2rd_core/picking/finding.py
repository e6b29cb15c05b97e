"""How a run of pick-any finds what was pointed at: from afar, from above and from the sides."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from t2rd_core.picking.hand_shape import grasp_yaws_rad
from t2rd_core.picking.moves import (
    ROUGHLY_M,
    Aim,
    Ending,
    Frame,
    Moves,
    NoRoute,
    Steps,
)
from t2rd_core.picking.places import Goal, Load
from t2rd_core.picking.stereo import is_flat, sideways_m, surface_of
from t2rd_core.picking.window import CLOSE_M, WIDE_M, WIDEST_M, Outline, top_of_m
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.runtime.spec import IMAGE, WRIST_IMAGE

MOVED_M, _SAME_AREA = (0.012, 0.05), (0.7, 1.4)  # as the fixed camera follows the object
_MOST_OF_IT = 0.8  # of a thing's width; with less, a part of it is hidden or out of view
_MOST_LONGER = 1.4  # a container from above, as a multiple of how the fixed camera shows it
_ASIDE_M, _BESIDE_RIM_M = 0.04, 0.005
_OUT_OF_REACH_M = 0.03  # beyond the workspace; nearer, the look from above decides
_SEARCHED_M, _CLEARLY_ALIKE, _UNLIKE = 0.07, 0.4, 1.5  # the last two of `Outline.unlikeness`
_OF_OUTSIDE = 0.6  # no more, since the fixed camera may be some centimetres off


class Request(NamedTuple):
    """In the policy's frame. A point that was a pixel lies anywhere on that pixel's ray."""

    object_m: np.ndarray | None  # None puts down what the hand holds
    goal_m: np.ndarray | None  # None holds on to the object
    goal_is_pixel: bool = False
    grasp_height_m: float | None = None


class Finding(Moves):
    def __init__(self, robot: RobotSpec, request: Request, frame: Frame, load: Load | None) -> None:
        super().__init__(robot, frame, load)
        self._request, self._yaws_rad = request, grasp_yaws_rad(robot)
        self.goal: Goal | None = None
        self.object_m: np.ndarray | None = None  # its middle, while it lies on the table

    def _find(self, point_m: np.ndarray) -> Steps[Outline]:
        self._check_reach("object", point_m, WIDE_M)
        outline = yield from self._look(IMAGE, point_m, self._wide_m)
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
        far = yield from self._look(IMAGE, point_m, self._wide_m * WIDEST_M / WIDE_M)
        self.goal = Goal.of(far, far.pointed_m if self._request.goal_is_pixel else point_m)
        # A free hand has yet to see whether that is a container, or a pattern on the table.
        if self.load or self._beyond_m(point_m) > 0:
            self._check_reach("goal", self.goal.place_m, _OUT_OF_REACH_M / 2)
        if far.is_middle_hidden and self.load:
            raise Ending("goal_lost", "the fixed camera does not show the goal's place")
        if self.load:
            _check_unsurveyed(self.goal, far, point_m)
        return far

    def _beyond_m(self, place_m: np.ndarray) -> float:
        return math.dist(place_m[:2], self._within(place_m)[:2])

    def _check_reach(self, name: str, place_m: np.ndarray, slack_m: float) -> None:
        if (beyond_m := self._beyond_m(place_m)) > slack_m:
            reason = f"the {name} is out of reach, {100 * beyond_m:.0f} cm outside the workspace"
            raise Ending("refused", reason)

    def _survey(self, goal: Goal, far: Outline, point_m: np.ndarray) -> Steps[Goal]:
        """A free hand also looks from above, at a container's inside or where the arm was."""
        if goal.rim_m is None and not far.is_middle_hidden:
            return goal
        ahead_m = np.array([far.size_m[1] / 3 if far.is_found else 0, 0, 0])  # it looks backwards
        try:
            yield from self._travel(goal.place_m + ahead_m, self._hover_m, 0.0, ROUGHLY_M)
        except NoRoute:
            _check_unsurveyed(goal, far, point_m)
            return goal
        near = yield from self._look(WRIST_IMAGE, goal.place_m, WIDEST_M)
        if not near.is_found:
            return (
                Goal.of(near, goal.place_m) if goal.rim_m is None else goal.doubted(point_m, near)
            )
        near, aim_m = yield from self._with_its_wall(near, goal.place_m)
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
        is_pointed_at = any(seen.inside_m(m) > -_BESIDE_RIM_M for m in (point_m, far.pointed_m))
        is_confirmed = _is_same_container(near, far) and is_pointed_at and goal.has(seen.place_m)
        return seen if is_confirmed else goal.doubted(point_m, near)

    def _with_its_wall(self, near: Outline, aim_m: np.ndarray) -> Steps[tuple[Outline, np.ndarray]]:
        """Aimed at a container's floor, the outliner takes that for something that lies in it.

        So it also aims at the edge. This gives the larger outline, and the aim that found it.
        """
        wall = yield from self._look(WRIST_IMAGE, near.far_edge_m, WIDEST_M)
        is_container = wall.is_found and Goal.of(wall, near.middle_m).rim_m is not None
        if is_container and math.prod(wall.size_m) > math.prod(near.size_m):
            return wall, near.far_edge_m
        return near, aim_m

    def _hover_over(self, place_m: np.ndarray) -> Steps[None]:
        """Turned aside, if the hand has no room as it usually stands."""
        for yaw_rad in (0.0, *self._yaws_rad[[0, -1]].clip(-math.pi / 2, math.pi / 2)):
            with suppress(NoRoute):
                return (yield from self._travel(place_m, self._hover_m, yaw_rad, ROUGHLY_M / 2))
        raise NoRoute

    def _approach(self, first: Outline) -> Steps[Outline]:
        """To above the object, which the fixed camera follows for as long as it is in full view."""
        seen = first
        while True:
            self.order = self.order._replace(aim=Aim(IMAGE, seen.anchor_m, self._wide_m))
            self.object_m = middle_m = seen.middle_m
            for _ in self._hover_over(middle_m):
                yield
                if (now := self._frame.outline) and now.is_found and not now.is_partly_hidden:
                    is_same = _SAME_AREA[0] < now.mask.sum() / first.mask.sum() < _SAME_AREA[1]
                    if is_same and MOVED_M[0] < math.dist(now.middle_m, middle_m) < MOVED_M[1]:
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

    def _from_above(
        self, point_m: np.ndarray, first: Outline, untouched: Outline | None = None
    ) -> Steps[Outline]:
        """The fixed camera's place may be some centimetres off, so the object's looks count too.

        `untouched` shows it before a miss, which may have pushed it away from a neighbour like it.
        """

        def mismatch(one: Outline) -> float:
            return one.unlikeness(first) + _OF_OUTSIDE * first.share_outside(one)

        def doubt(one: Outline) -> float:
            aside_m = np.hypot(*(one.points_m - point_m)[:, :2].T).min()
            return float(mismatch(one) + aside_m / _SEARCHED_M)

        for is_last in (False, True):
            found = yield from self._candidates(point_m, first)
            found = [one for one in found if not (untouched and untouched.has_as_neighbour(one))]
            best = min(found, key=doubt, default=None)
            if best and mismatch(best) < _UNLIKE:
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


def _is_same_container(near: Outline, far: Outline) -> bool:
    """An outline may lack a part, or take in a pattern on the table beside it."""
    shares = np.divide(near.size_m, far.size_m)
    return bool(shares[0] > _MOST_OF_IT and shares[1] < _MOST_LONGER and near.unlikeness(far) < 1)


def _check_unsurveyed(goal: Goal, far: Outline, point_m: np.ndarray) -> None:
    """What only the fixed camera shows as a container may be a pattern beside the pointed place."""
    if goal.rim_m is not None and not any(map(goal.is_near, (point_m, far.pointed_m))):
        reason = "the goal seems to be in a container that the hand cannot look into"
        raise Ending("refused", f"{reason}; point at its middle, or at a place clear of it")
