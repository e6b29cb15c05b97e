"""A run as an action, for a behaviour tree. It needs the package t2rd_interfaces."""

from __future__ import annotations

import time
from collections.abc import Callable

from geometry_msgs.msg import PointStamped
from rclpy.action import ActionServer, CancelResponse
from rclpy.action.server import ServerGoalHandle
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future
from t2rd_interfaces.action import RunPolicy

from t2rd_core.control.controller import Controller
from t2rd_core.control.supervisor import AT_HOME
from t2rd_core.errors import InputError
from t2rd_core.runtime.outcome import Outcome, Refusal
from t2rd_core.runtime.safety import Fault
from t2rd_ros import messages
from t2rd_ros.links.points import Points, PointTopics
from t2rd_ros.process import T2rdNode

_FEEDBACK_PERIOD_S = 0.2


class RunAction:
    """All of it runs on the executor's thread, which calls `wake` after each tick.

    Every goal is accepted, since a rejection could not carry its reason. `switch` changes the
    policy, and `request` makes a request of the controller. Both raise `Refusal`.
    """

    def __init__(
        self,
        node: T2rdNode,
        controller: Controller,
        points: PointTopics,
        switch: Callable[[str], None],
        request: Callable[[Callable[[float], None]], None],
    ) -> None:
        self._node, self._controller, self._points = node, controller, points
        self._switch, self._request = switch, request
        self._owner: ServerGoalHandle | None = None  # the goal that has the arm
        self._sleepers: list[Future] = []
        self._stops = 0
        ActionServer(
            node,
            RunPolicy,
            "~/run_policy",
            self._execute,
            callback_group=ReentrantCallbackGroup(),
            cancel_callback=self._on_cancel,
        )

    @property
    def has_arm(self) -> bool:
        """Also between a goal's homing and its run."""
        return self._owner is not None

    def note_stop(self) -> None:
        """No goal that has come by now may start a motion."""
        self._stops += 1

    def wake(self) -> None:
        sleepers, self._sleepers = self._sleepers, []
        for sleeper in sleepers:
            sleeper.set_result(None)

    def _on_cancel(self, handle: ServerGoalHandle) -> CancelResponse:
        if handle is self._owner:
            self._request(lambda _: self._controller.disable("the goal was cancelled"))
        return CancelResponse.ACCEPT

    async def _execute(self, handle: ServerGoalHandle) -> RunPolicy.Result:
        stops, controller = self._stops, self._controller
        # A tree that halts one goal sends the next at once, while the arm is still being stopped.
        while controller.supervisor.is_stopping or (
            self._owner and self._owner.is_cancel_requested
        ):
            await self._sleep()
        try:
            if self.has_arm or controller.is_busy:
                raise Refusal("the arm is busy; wait for it, or cancel or disable first")
            self._check_is_wanted(handle, stops)
            points = self._points_of(handle.request)
            if handle.request.policy:
                self._switch(handle.request.policy)
            controller.check_points(points)  # before anything moves
            self._owner = handle
            outcome = await self._carry_out(handle, points, stops)
        except Refusal as refusal:
            outcome = refusal.outcome
        except InputError as error:
            outcome = Outcome("refused", str(error))
        finally:
            self._owner = None if self._owner is handle else self._owner
        if outcome.arrived:
            handle.succeed()
        elif handle.is_cancel_requested:
            handle.canceled()
        else:
            handle.abort()
        return RunPolicy.Result(
            outcome=outcome.name,
            reason=outcome.reason,
            figure_names=list(outcome.figures),
            figures=list(map(float, outcome.figures.values())),
            recording=str(controller.recording or "") if outcome is controller.outcome else "",
        )

    def _check_is_wanted(self, handle: ServerGoalHandle, stops: int) -> None:
        if handle.is_cancel_requested or stops != self._stops or self._node.done:
            raise Refusal(Fault("disabled", "stopped before the run began"))

    async def _carry_out(self, handle: ServerGoalHandle, points: Points, stops: int) -> Outcome:
        controller, since_s = self._controller, time.monotonic()
        if handle.request.home_first:
            self._request(lambda now_s: controller.home(now_s, wait=True))
            await self._see_through(handle, since_s)
            if not (reason := controller.supervisor.reason).startswith(AT_HOME):
                return controller.outcome or Outcome("disabled", reason)
            self._check_is_wanted(handle, stops)
        self._request(lambda now_s: controller.enable(now_s, wait=True, **points))
        await self._see_through(handle, since_s)
        assert controller.outcome is not None
        return controller.outcome

    async def _see_through(self, handle: ServerGoalHandle, since_s: float) -> None:
        state, told_s = "", since_s
        while self._controller.is_busy:
            now_s = time.monotonic()
            if state != self._controller.state or now_s - told_s > _FEEDBACK_PERIOD_S:
                state, told_s = self._controller.state, now_s
                handle.publish_feedback(self._feedback(now_s - since_s))
            await self._sleep()

    async def _sleep(self) -> None:
        self._sleepers.append(sleeper := Future())
        await sleeper

    def _points_of(self, goal: RunPolicy.Goal) -> Points:
        points: Points = {"grasp_height_m": goal.grasp_height_m or None}
        for name in ("object", "goal"):
            point, pixel = getattr(goal, f"{name}_point"), list(getattr(goal, f"{name}_px"))
            has_point = point.header.frame_id or any(messages.xyz(point.point))
            if has_point and pixel:
                raise InputError(f"give {name}_point or {name}_px, and not both")
            if has_point:
                points |= self._points.of_message(name, point)
            elif pixel:
                points[f"{name}_px"] = pixel
        return points

    def _feedback(self, elapsed_s: float) -> RunPolicy.Feedback:
        controller, arm = self._controller, self._controller.arm
        places_m = {f"seen_{name}": place_m for name, place_m in controller.seen_m.items()}
        if arm and (tool_m := controller.tool_position_m) is not None:
            places_m["tool"] = tool_m + arm.table_origin_m
        header = self._node.header(arm.base_frame if arm else "")
        points = {
            name: PointStamped(header=header, point=messages.point_message(places_m[name]))
            for name in places_m.keys() & {"tool", "seen_object", "seen_goal"}
        }
        return RunPolicy.Feedback(
            state=controller.state, elapsed_s=elapsed_s, holding=controller.holds, **points
        )
