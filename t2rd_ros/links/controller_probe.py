"""Ask whoever listens for our commands how it is set up."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

from rcl_interfaces.msg import Parameter as ParameterMessage
from rcl_interfaces.srv import GetParameters
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.task import Future

# For a listener's services to be discovered, and for an answer before the question is repeated.
_PATIENCE_S = 2.0


class ControllerProbe:
    """Call `refresh` now and then; it follows a controller that starts late or is restarted."""

    def __init__(self, node: Node, topic: str, names: Sequence[str]) -> None:
        self._node, self._topic, self._names = node, topic, names
        self._listeners: dict[bytes, ParameterQuery] = {}

    @property
    def has_listener(self) -> bool:
        return bool(self._listeners)

    def refresh(self) -> dict[str, Any] | None:
        """The listeners' parameters, or None while one of them has yet to answer."""
        node = self._node
        # A policy node listens to its own command topic, for competitors.
        senders = set(map(_full_name, node.get_publishers_info_by_topic(self._topic)))
        found = {
            bytes(info.endpoint_gid): _full_name(info)
            for info in node.get_subscriptions_info_by_topic(self._topic)
            if _full_name(info) not in senders and "_UNKNOWN_" not in info.node_name
        }
        for gone in self._listeners.keys() - found.keys():
            node.destroy_client(self._listeners.pop(gone).client)
        for new in found.keys() - self._listeners.keys():
            self._listeners[new] = ParameterQuery(node, found[new], self._names)
        parameters: dict[str, Any] = {}
        answers = [listener.answer() for listener in self._listeners.values()]
        for answer in answers:
            parameters |= answer or {}
        return None if None in answers else parameters


class ParameterQuery:
    """Asks the node of this name. Call `answer` until it is no longer None."""

    def __init__(self, node: Node, name: str, names: Sequence[str]) -> None:
        self.client = node.create_client(GetParameters, f"{name}/get_parameters")
        self._unanswered = list(names)
        self._values: dict[str, Any] = {}
        self._futures: dict[str, Future] = {}
        self._found_s, self._asked_s = time.monotonic(), -float("inf")

    def answer(self) -> dict[str, Any] | None:
        for name in [name for name, future in self._futures.items() if future.done()]:
            self._unanswered.remove(name)
            for value in self._futures.pop(name).result().values:
                message = ParameterMessage(name=name, value=value)
                if (plain := Parameter.from_parameter_msg(message).value) is not None:
                    self._values[name] = plain
        if not self._unanswered:
            return self._values
        now_s = time.monotonic()
        if not self.client.service_is_ready():
            return {} if now_s - self._found_s > _PATIENCE_S else None
        if now_s - self._asked_s > _PATIENCE_S:
            self._asked_s = now_s
            # One at a time, since a single unknown name empties the whole answer.
            for name in self._unanswered:
                if name in self._futures:
                    self.client.remove_pending_request(self._futures[name])
                self._futures[name] = self.client.call_async(GetParameters.Request(names=[name]))
        return None


def _full_name(info: Any) -> str:
    return f"{info.node_namespace.rstrip('/')}/{info.node_name}"
