"""What the policy node tells people and programs: its state, outcomes, warnings and diagnostics."""

from __future__ import annotations

import time
from collections import deque
from pathlib import Path

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from std_msgs.msg import String

from t2rd_core.control.controller import Controller
from t2rd_core.control.supervisor import Mode, Outcome
from t2rd_ros import messages
from t2rd_ros.process import T2rdNode

DISCOVERY_S = 5.0  # the other end of a topic may take this long to start and be found
_REPEAT_WARNING_S = 10.0
_LATENCY_SAMPLES = 6000  # ten minutes at 10 Hz


class Reporter:
    def __init__(self, node: T2rdNode, controller: Controller) -> None:
        self._node, self._controller = node, controller
        self._state_publisher = node.create_publisher(String, "~/state", messages.LATCHED)
        self._outcome_publisher = node.create_publisher(
            DiagnosticStatus, "~/outcome", messages.LATCHED
        )
        self._outcome: Outcome | None = None
        # Relative, so that it is /diagnostics on a robot and stays in the simulator's namespace.
        self._diagnostics_publisher = node.create_publisher(DiagnosticArray, "diagnostics", 1)
        self._state = ""
        self._recording: Path | None = None
        self._warnings: dict[str, str] = {}
        self._since_s: dict[str, float] = {}
        self._warned_s: dict[str, float] = {}
        self._latencies_s: deque[float] = deque(maxlen=_LATENCY_SAMPLES)
        self._frames, self._counting_since_s = 0, time.monotonic()
        self._stamp_age_s = float("nan")

    def count_frame(self, stamp_age_s: float) -> None:
        self._frames += 1
        self._stamp_age_s = stamp_age_s

    def count_latency(self, latency_s: float) -> None:
        self._latencies_s.append(latency_s)

    def set_warning(self, subject: str, text: str | None, after_s: float = 0.0) -> None:
        """Shown once it has lasted `after_s`, until it is set to None, and logged sparingly."""
        if text is None:
            self._warnings.pop(subject, None)
            self._since_s.pop(subject, None)
            return
        now_s = time.monotonic()
        if now_s - self._since_s.setdefault(subject, now_s) < after_s:
            return
        self._warnings[subject] = text
        if now_s - self._warned_s.get(subject, -np.inf) > _REPEAT_WARNING_S:
            self._warned_s[subject] = now_s
            self._node.get_logger().warning(text)

    def publish_state(self) -> None:
        supervisor = self._controller.supervisor
        # Only after the last stop, which would otherwise cancel the next program's first command.
        if supervisor.is_stopping:
            return
        if supervisor.outcome is not None and supervisor.outcome is not self._outcome:
            self._publish_outcome(supervisor.outcome)
        if supervisor.state == self._state:
            return
        self._state = supervisor.state
        self._state_publisher.publish(String(data=self._state))
        if supervisor.mode is Mode.FAULT:
            self._node.get_logger().error(f"{self._state}; stopped until enabled again")
        else:
            self._node.get_logger().info(self._state)

    def publish_diagnostics(self) -> None:
        supervisor, warnings = self._controller.supervisor, list(self._warnings.values())
        level = DiagnosticStatus.OK
        if supervisor.mode is Mode.FAULT:
            level = DiagnosticStatus.ERROR
        elif warnings or supervisor.mode is Mode.WAITING:
            level = DiagnosticStatus.WARN
        values = self._values()
        status = DiagnosticStatus(
            level=level,
            name=self._node.get_name(),
            message="; ".join([supervisor.state, *warnings]),
            hardware_id=self._controller.policy.path.name,
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        report = DiagnosticArray(header=self._node.header(), status=[status])
        self._diagnostics_publisher.publish(report)

    def _publish_outcome(self, outcome: Outcome) -> None:
        self._outcome = outcome
        level = DiagnosticStatus.OK if outcome.arrived else DiagnosticStatus.WARN
        status = DiagnosticStatus(
            level=DiagnosticStatus.ERROR if self._controller.mode is Mode.FAULT else level,
            name=outcome.name,
            message=outcome.reason,
            hardware_id=self._controller.policy.path.name,
            values=[KeyValue(key=k, value=f"{v:.4f}") for k, v in outcome.figures.items()],
        )
        self._outcome_publisher.publish(status)
        if self._controller.mode is Mode.FINISHED:
            self._node.get_logger().info(str(outcome))
        if (path := self._controller.recording) and path is not self._recording:
            self._recording = path
            self._node.get_logger().info(f"saving the run's last seconds as {path}")

    def _values(self) -> dict[str, object]:
        now_s, rate_limiter = time.monotonic(), self._controller.rate_limiter
        frame_rate_hz = self._frames / (now_s - self._counting_since_s)
        self._frames, self._counting_since_s = 0, now_s
        median_s, p99_s = np.percentile(list(self._latencies_s) or [np.nan], [50, 99])
        return {
            "provider": self._controller.policy.provider,
            "frame_rate_hz": f"{frame_rate_hz:.1f}",
            "latency_median_ms": f"{median_s * 1e3:.2f}",
            "latency_p99_ms": f"{p99_s * 1e3:.2f}",
            "stamp_age_ms": f"{self._stamp_age_s * 1e3:.0f}",
            "control_ticks": rate_limiter.periods,
            "ticks_without_fresh_frame": rate_limiter.periods_without_frame,
            "speed_scale": self._controller.supervisor.speed_scale,
            "faults": self._controller.supervisor.faults,
            "stop_reason": self._controller.supervisor.last_stop,
        }
