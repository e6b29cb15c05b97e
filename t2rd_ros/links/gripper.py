"""Sends the gripper's goals, to an action server or a topic. It never cancels one.

ros2_control answers a cancel by holding the present position, which ends the squeeze.
"""

from __future__ import annotations

import pkgutil
import time
from typing import Any

from rclpy.action import ActionClient
from rclpy.node import Node
from rclpy.task import Future

from t2rd_core.arms.gripper_goals import Goal, force_notice, force_parameters, goal_for
from t2rd_core.arms.settings import ArmSettings
from t2rd_core.control.gripper import STUCK_S
from t2rd_core.errors import Problem
from t2rd_core.runtime.parts import Jaws
from t2rd_ros.links.controller_probe import ParameterQuery


class GripperLink:
    """Any thread may set `wanted`, a position of the joint. The executor's calls `flush`."""

    def __init__(self, node: Node, arm: ArmSettings, jaws: Jaws, joint: str) -> None:
        self._arm, self._joint = arm, joint
        self.suit(jaws)
        self._kinds = {goal.name: _message_type(goal) for goal in self._goals.values()}
        self._is_action = arm.gripper != "position"
        self._ends: dict[str, Any] = {
            name: ActionClient(node, kind, name)
            if self._is_action
            else node.create_publisher(kind, name, 1)
            for name, kind in self._kinds.items()
        }
        # The Franka Hand takes one command at a time; ros2_control lets a new one take over.
        self._patience_s = STUCK_S if arm.gripper == "franka" else 0.0
        self.wanted: float | None = None
        self._sent: float | None = None  # in this run
        self._last_sent: float | None = None
        controller = str(arm.gripper_topic).rpartition("/")[0] or "~"
        self._query = ParameterQuery(node, controller, force_parameters(arm, joint))
        self._busy_until_s = 0.0

    def suit(self, jaws: Jaws) -> None:
        """For another policy. Nothing is sent."""
        self._closed = jaws.closed
        self._goals = {
            position: goal_for(self._arm, self._joint, float(position), opens=position == jaws.open)
            for position in (jaws.closed, jaws.open)
        }

    @property
    def missing(self) -> str | None:
        """The action or the topic that nobody serves."""
        is_there = {
            name: end.server_is_ready() if self._is_action else end.get_subscription_count()
            for name, end in self._ends.items()
        }
        return next((name for name, is_served in is_there.items() if not is_served), None)

    def force_notice(self) -> str | None:
        """Call it now and then. Until the controller has answered, it is taken to have no limit."""
        return force_notice(self._arm, (not self.missing and self._query.answer()) or {})

    def flush(self, is_on_object: bool = False) -> None:
        """A goal that has not left when the run stops never does."""
        if self.wanted is None:
            self._sent = None
        elif (
            self._arm.gripper == "franka"
            and is_on_object
            and self._last_sent == self.wanted == self._closed
        ):
            self._sent = self.wanted  # a second Grasp would block the Franka Hand, or open it
        elif self.wanted != self._sent and time.monotonic() >= self._busy_until_s:
            self._sent = self._last_sent = self.wanted
            goal = self._goals[self.wanted]
            kind, end = self._kinds[goal.name], self._ends[goal.name]
            if not self._is_action:
                end.publish(_filled(kind(), goal.fields))
                return
            self._busy_until_s = time.monotonic() + self._patience_s
            end.send_goal_async(_filled(kind.Goal(), goal.fields)).add_done_callback(
                self._on_answer
            )

    def _on_answer(self, answer: Future) -> None:
        """The result says little: by default a gripper that stalls on its object aborts."""
        if answer.result().accepted:
            answer.result().get_result_async().add_done_callback(self._on_end)
        else:
            self._on_end(answer)

    def _on_end(self, _: Future) -> None:
        self._busy_until_s = 0.0


def _message_type(goal: Goal) -> Any:
    package, kind, name = goal.type_name.split("/")
    try:
        return pkgutil.resolve_name(f"{package}.{kind}:{name}")
    except (ImportError, AttributeError):
        raise Problem(
            f"this gripper takes {goal.type_name}, which is not installed",
            f"source the workspace that has {package}, or correct `gripper` in the arm's file",
        ) from None


def _filled(message: Any, fields: dict[str, Any]) -> Any:
    for name, value in fields.items():
        setattr(
            message,
            name,
            _filled(getattr(message, name), value) if isinstance(value, dict) else value,
        )
    return message
