"""Two kinds of subscription: one that suits itself to the publisher, and one that is polled."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription


class MatchedSubscription:
    """Call `refresh` now and then; it follows a driver that starts late or comes back changed.

    No fixed choice serves: a reliable subscriber gets nothing from a best-effort camera, and a
    best-effort one loses many of a reliable camera's large frames.
    """

    def __init__(
        self,
        node: Node,
        topic: str,
        classes: Mapping[str, type],
        callback: Callable[[Any], None],
        depth: int = 1,
        takes_latched: bool = False,
    ) -> None:
        self._node, self._topic, self._classes, self._callback = node, topic, classes, callback
        self._depth, self._takes_latched = depth, takes_latched
        self._subscription: Subscription | None = None
        self._matched: tuple[str, bool, bool] | None = None

    def refresh(self) -> bool:
        """Whether anyone publishes one of the wanted types."""
        publishers = self._node.get_publishers_info_by_topic(self._topic)
        types = sorted({info.topic_type for info in publishers} & self._classes.keys())
        if not types:
            return False
        offers = [info.qos_profile for info in publishers if info.topic_type == types[0]]
        reliable = all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in offers)
        latched = self._takes_latched and all(
            qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in offers
        )
        if self._matched != (types[0], reliable, latched):
            self._matched = (types[0], reliable, latched)
            self._subscribe(*self._matched)
        return True

    def close(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)

    def _subscribe(self, type_name: str, reliable: bool, latched: bool) -> None:
        self.close()
        qos = QoSProfile(
            depth=self._depth,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        self._subscription = self._node.create_subscription(
            self._classes[type_name], self._topic, self._callback, qos
        )


class Mailbox:
    """A subscription that never wakes the executor; `take` empties it.

    The executor takes one message each time round, so behind a fast topic it would use a whole core
    and still hand over only the oldest in the queue.
    """

    def __init__(self, node: Node, kind: type, topic: str, qos: QoSProfile) -> None:
        self._kind, self._depth = kind, qos.depth
        self._subscription = node.create_subscription(
            kind, topic, lambda _: None, qos, callback_group=_Unattended()
        )

    def take(self) -> Iterator[Any]:
        handle = self._subscription.handle
        for _ in range(self._depth):
            with handle:
                taken = handle.take_message(self._kind, False)
            if taken is None:
                return
            yield taken[0]


class _Unattended(ReentrantCallbackGroup):
    def can_execute(self, entity: Any) -> bool:
        return False
