"""A camera's topics for a node that was built on T2RD 0.1, around a bare `Supervisor`.

It lacks the checks that `Controller` adds. A new node should use `camera_topics`, as ours does.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from sensor_msgs.msg import Image

from t2rd_core.runtime import familiarity
from t2rd_core.runtime.annotation import annotate
from t2rd_core.runtime.encodings import BadFrame, decode
from t2rd_core.runtime.perception import Decision, FreezeTimer, Pacer, Perception
from t2rd_core.runtime.supervisor import TICK_S, Supervisor
from t2rd_ros import messages
from t2rd_ros.camera_stream import CameraStream
from t2rd_ros.process import T2rdNode
from t2rd_ros.reporter import Reporter
from t2rd_ros.worker import NewestOnlyWorker


class CameraLink:
    """Keeps the supervisor's readings of the camera and the policy up to date, under `lock`.

    `locate_tool` and `on_wish` are called with the lock held, on the inference thread.
    """

    def __init__(
        self,
        node: T2rdNode,
        camera_info_topic: str | None,
        perception: Perception,
        supervisor: Supervisor,
        reporter: Reporter,
        lock: threading.Lock,
        locate_tool: Callable[[], np.ndarray | None],
        on_wish: Callable[[], None],
    ) -> None:
        self._node, self._perception, self._supervisor = node, perception, supervisor
        self._reporter, self._lock = reporter, lock
        self._locate_tool, self._on_wish = locate_tool, on_wish
        self._readings = supervisor.readings
        self.pacer = Pacer(perception.robot.control_rate_hz)
        self._freeze_timer = FreezeTimer()
        self._worker = NewestOnlyWorker(self._act_on)
        self._debug_publisher = node.create_publisher(Image, "~/debug_image", 1)
        self._stream = CameraStream(
            node, "", camera_info_topic, perception, reporter, self._on_image
        )

    def refresh(self) -> None:
        self._stream.refresh()

    def close(self) -> None:
        self._worker.close(timeout_s=1.0)

    def _on_image(self, message: Any) -> None:
        arrival_s = time.monotonic()
        self._reporter.count_frame(self._node.clock_s() - messages.seconds(message.header.stamp))
        with self._lock:
            is_dropping = self._readings.dropped_because is not None
            if not is_dropping:
                self._readings.image_s = arrival_s
        if self.pacer.accepts(arrival_s) or is_dropping:  # after a bad frame, try the very next
            self._worker.submit((message, arrival_s), patience_s=TICK_S / 2)

    def _act_on(self, frame: tuple[Any, float]) -> None:
        message, arrival_s = frame
        try:
            decision = self._decide(message, arrival_s)
        except BadFrame as error:
            with self._lock:
                self._readings.dropped_because = str(error)
                self._readings.image_s = self._readings.decided_s
            warning = f"dropping frames from {self._stream.topic}: {error}"
            self._reporter.set_warning("frame", warning)
        except Exception as error:  # whatever it was, the arm must stop and the node must say so
            with self._lock:
                self._readings.inference_error = " ".join(str(error).split()) or repr(error)
                self._on_wish()
        else:
            self._reporter.set_warning("frame", None)
            if decision is not None:
                self._show(decision, message)

    def _decide(self, message: Any, arrival_s: float) -> Decision | None:
        rgb, tool_m = decode(message), None
        if self._perception.policy.needs_tool_position:
            with self._lock:
                tool_m = self._locate_tool()
            if tool_m is None:
                return None
        decision = self._perception.decide(rgb, arrival_s, tool_m)
        unchanged_for_s = self._freeze_timer.unchanged_for_s(rgb, arrival_s)
        with self._lock:
            self._readings.note_wish(decision.velocity_m_s, arrival_s, unchanged_for_s)
            self._on_wish()
        self._reporter.count_latency(time.monotonic() - arrival_s)
        return decision

    def _show(self, decision: Decision, message: Any) -> None:
        robot = self._perception.robot
        oddity = familiarity.find_unfamiliar(decision.image, robot.goal_rgb)
        warning = familiarity.WARNINGS[oddity] if oddity else None
        self._reporter.set_warning("picture", warning, familiarity.WARN_AFTER_S)
        if self._debug_publisher.get_subscription_count():
            with self._lock:
                tool_m = self._locate_tool()
            picture = annotate(decision, robot, self._supervisor.mode.value, tool_m)
            self._debug_publisher.publish(messages.image_message(message.header, picture))
