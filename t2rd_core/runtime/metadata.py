"""The JSON that a policy file carries under the metadata key `t2rd`."""

from __future__ import annotations

import base64
import json
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from t2rd_core.errors import InputError
from t2rd_core.runtime.robot import RobotSpec

METADATA_KEY = "t2rd"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class KnownCase:
    """One input with its output, which shows at load that this runtime computes the same."""

    image_base64: str
    tool_position_m: list[float] | None
    action: list[float]

    @classmethod
    def of(
        cls, image: np.ndarray, tool_position_m: np.ndarray | None, action: np.ndarray
    ) -> KnownCase:
        position = None if tool_position_m is None else tool_position_m.tolist()
        return cls(base64.b64encode(image.tobytes()).decode(), position, action.tolist())

    def image(self, shape: tuple[int, ...]) -> np.ndarray:
        return np.frombuffer(base64.b64decode(self.image_base64), np.uint8).reshape(shape)


@dataclass(frozen=True)
class PolicyInfo:
    method: str
    env_id: str
    env_settings: dict[str, Any]
    crop_px: int  # side of the central window that the network reads; the file cuts it itself
    known_case: KnownCase
    robot: RobotSpec | None = None
    results: dict[str, Any] = field(default_factory=dict)  # look -> score
    # Factor -> the largest error at which the policy still worked, from `t2rd tolerance`.
    tolerance: dict[str, float] = field(default_factory=dict)

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str) -> PolicyInfo:
        try:
            fields = dict(json.loads(text))
            version = fields.pop("format_version")
            if version == FORMAT_VERSION:
                fields["known_case"] = KnownCase(**fields["known_case"])
                if fields.get("robot") is not None:
                    fields["robot"] = RobotSpec(**_lists_to_tuples(fields["robot"]))
                return cls(**fields)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(f"its metadata is damaged ({error}); export it again") from error
        raise InputError(
            f"it has format version {version}, and this T2RD reads {FORMAT_VERSION}; upgrade T2RD"
        )


def _lists_to_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}
