"""The JSON that a policy file carries under the metadata key `t2rd`."""

from __future__ import annotations

import base64
import json
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from t2rd_core import migrations
from t2rd_core.errors import InputError
from t2rd_core.runtime.metadata_checks import check_metadata
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.runtime.spec import PolicySpec

METADATA_KEY = "t2rd"
FORMAT_VERSION = migrations.POLICY.version


@dataclass(frozen=True)
class KnownCase:
    """One input with its output, which shows at load that this runtime computes the same."""

    image_base64: str
    tool_position_m: list[float] | None
    action: list[float]
    others_base64: dict[str, str] = field(default_factory=dict)  # any further inputs, by name

    @classmethod
    def of(
        cls,
        image: np.ndarray,
        tool_position_m: np.ndarray | None,
        action: np.ndarray,
        **others: np.ndarray,
    ) -> KnownCase:
        position = None if tool_position_m is None else tool_position_m.tolist()
        return cls(
            _encoded(image), position, action.tolist(), {k: _encoded(v) for k, v in others.items()}
        )

    def image(self, shape: tuple[int, ...]) -> np.ndarray:
        return _decoded(self.image_base64, "uint8", shape)

    def others(self, spec: PolicySpec) -> dict[str, np.ndarray]:
        return {
            item.name: _decoded(self.others_base64[item.name], item.dtype, item.shape)
            for item in spec.inputs
            if item.name in self.others_base64
        }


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
    spec: PolicySpec | None = None  # `Policy.spec` has it even where the file does not

    def to_json(self) -> str:
        return json.dumps(migrations.POLICY.stamped(asdict(self)))

    @classmethod
    def from_json(cls, text: str) -> PolicyInfo:
        try:
            fields = migrations.POLICY.upgraded(json.loads(text), "it")
            check_metadata(fields)
            fields["known_case"] = KnownCase(**fields["known_case"])
            if fields.get("robot") is not None:
                fields["robot"] = RobotSpec.from_dict(fields["robot"])
            if fields.get("spec") is not None:
                fields["spec"] = PolicySpec.from_dict(fields["spec"])
            return cls(**fields)
        except InputError:
            raise
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            raise InputError(f"its metadata is damaged ({error}); export it again") from error


def _encoded(array: np.ndarray) -> str:
    return base64.b64encode(array.tobytes()).decode()


def _decoded(text: str, dtype: str, shape: tuple[int, ...]) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), dtype).reshape(shape)
