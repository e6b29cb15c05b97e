"""How a run of pick-any carries its load to the goal, lets go, and looks at the result."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np

from t2rd_core.picking.finding import MOVED_M, Finding
from t2rd_core.picking.grasps import Grasp
from t2rd_core.picking.moves import (
    LOOKS,
    UNSEEN_M,
    Ending,
    NoRoute,
    Slip,
    Steps,
)
from t2rd_core.picking.places import Goal, Load, releases
from t2rd_core.picking.routes import Waypoint
from t2rd_core.picking.window import WIDE_M, WIDEST_M, Outline
from t2rd_core.runtime.spec import WRIST_IMAGE

CORRECTION_M = 0.01  # of the height, after a miss or a contact
SAME_LEVELS = 7.0  # of 255, for an image to show the same object still
_CARRIED_OVER_M = 0.17
_ROLLED_M, _WAITS = 0.004, 3  # in half a second, and how many of those an object gets to settle


class Placing(Finding):
    def _carry_m(self, load: Load) -> float:
        height_m = max(_CARRIED_OVER_M - load.box.bottom_m, self._hover_m)
        return min(height_m, self._robot.workspace_max_m[2])

    def _release(self, load: Load, goal: Goal, start: Waypoint) -> Grasp:
        """Where to let go. It refuses a place that the load cannot be brought to."""
        if not (poses := releases(self._robot, goal, load, start.yaw_rad)):
            raise Ending("refused", "the goal is out of reach with this object in the hand")
        highest_m = poses[0].tip_m[2] + UNSEEN_M  # from higher up, the object would fall
        tall_m = self._obstacles.sure_m[self._obstacles.sure_m[:, 2] > self._hover_m + UNSEEN_M]
        if len(tall_m):
            beside = goal._replace(surroundings_m=np.vstack([goal.surroundings_m, tall_m]))
            poses = releases(self._robot, beside, load, start.yaw_rad)
        if not (poses := [pose for pose in poses if pose.tip_m[2] <= highest_m]):
            raise Ending("refused", "something tall stands too close to the goal; move it away")
        for release in poses:
            over_m = np.append(release.tip_m[:2], self._carry_m(load))
            with suppress(NoRoute):
                self._route(start, Waypoint(over_m, release.yaw_rad), load)
                return release
        raise NoRoute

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
            # The object lies below now, so the hand opens where it is.
            release = release._replace(tip_m=self._frame.tool_m, yaw_rad=self._frame.yaw_rad)
        yield from self._let_go(release)
        middle_m = release.tip_m[:2] + load.middle_m(release.yaw_rad)
        yield from self._confirm(load, goal, np.append(middle_m, load.outline.top_m / 2))

    def _let_go(self, release: Grasp) -> Steps[None]:
        with suppress(Slip):  # what slips out over the goal may still lie in it
            yield from self._lower(release)
        yield from self._halt()
        yield from self._open()
        self.load = None
        yield from self._rise(self._hover_m)

    def _lower(self, release: Grasp) -> Steps[None]:
        tip_m = release.tip_m
        while not (yield from self._go(tip_m, release.yaw_rad)):
            # It may hang at a slant. Much higher up, it has met a rim, and would fall off that.
            raised_m = min(self._touched_m - tip_m[2], 2 * UNSEEN_M)
            tip_m = tip_m + (0, 0, max(raised_m, 0.0) + CORRECTION_M)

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
            is_same = np.quantile(before.change_to(after), 0.95) < SAME_LEVELS
            if is_same or math.dist(before.points_m.mean(0), after.points_m.mean(0)) < _ROLLED_M:
                slack_m = max(MOVED_M[0], seen.size_m[1] / 5)  # a long one's ends come and go
                has_stayed = math.dist(seen.middle_m, after.middle_m) < slack_m
                has_stayed |= bool(np.quantile(seen.change_to(after), 0.75) < 2 * SAME_LEVELS)
                alike = [view for view in (before, after) if view.unlikeness(seen) < 1]
                views = [seen] * has_stayed + alike
                return max(views, key=lambda view: view.size_m[1], default=None)
            seen = after
        return None

    def _confirm(self, load: Load, goal: Goal, point_m: np.ndarray) -> Steps[None]:
        """Something that looks like the object must lie in the goal. It may have rolled."""
        like = load.outline
        found = yield from self._candidates(point_m, like)
        for one in sorted(found, key=lambda one: one.unlikeness(like)):
            seen = yield from self._at_rest((yield from self._whole(WRIST_IMAGE, one)))
            if seen and (middle_m := goal.place_of(load, seen)) is not None:
                self.object_m, away_mm = middle_m, 1000 * math.dist(middle_m[:2], goal.place_m[:2])
                raise Ending("arrived", f"placed; the object is {away_mm:.0f} mm from the goal")
        raise Ending("dropped", "the object was let go at the goal, but is not seen lying there")
