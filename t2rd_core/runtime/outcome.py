"""How a run ends, or why it cannot begin."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from t2rd_core.runtime.safety import Fault


@dataclass(frozen=True)
class Outcome:
    """How a run ended. docs/reference/ros.md lists the names."""

    name: str
    reason: str
    figures: Mapping[str, float] = field(default_factory=dict)

    @property
    def arrived(self) -> bool:
        return self.name == "arrived"

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"


class Refusal(Exception):
    """A request that cannot be granted now; the message says why."""

    def __init__(self, why: str | Fault) -> None:
        super().__init__(str(why))
        fault = why if isinstance(why, Fault) else Fault("refused", why)
        self.outcome = Outcome(fault.cause, fault.detail)
