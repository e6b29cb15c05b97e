"""The JSON that a policy file carries under the metadata key `t2rd`."""

from __future__ import annotations

import base64
import json
from dataclasses import asdict, field
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.dataclasses import dataclass

from t2rd_core import migrations
from t2rd_core.errors import InputError
from t2rd_core.runtime.parts import STORED, Point
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.runtime.spec import PolicySpec, Side

METADATA_KEY = "t2rd"
_ONLY_WITH_AN_ARM = {"drawing", "tolerant", "proprio", "robot", "tool_frame", "base_frame"}
Probability = Annotated[float, Field(gt=0, lt=1)]
_ONLY_WITHOUT_AN_ARM = {"action_repeat", "gym_id", "gym_camera", "gym_arguments"}


class _EnvSettings(BaseModel):
    """The keywords that rebuild the task, as far as a wrong one could do harm."""

    model_config = ConfigDict(strict=True)

    image_size_px: int = Field(48, ge=16, le=256)
    frames: int = Field(1, ge=1, le=8)
    action_repeat: int = Field(1, ge=1, le=100)
    drawing: int = Field(1, ge=1)
    tolerant: bool = True
    proprio: bool = False
    robot: str | None = None
    tool_frame: str | None = None
    base_frame: str | None = None
    gym_id: str | None = None
    gym_camera: str | None = None
    gym_arguments: dict[str, Any] | None = None


def _checked(settings: dict[str, Any]) -> dict[str, Any]:
    _EnvSettings.model_validate(settings)
    return settings


@dataclass(frozen=True, config=STORED)
class KnownCase:
    """One set of inputs with its action.

    Loading runs the case, to show that this runtime computes what training did, and fails on a
    difference above 0.02.
    """

    image_base64: str
    """The bytes of the input `image`, in Base64."""
    tool_position_m: Point | None
    """The input `tool_position`, or null if the policy has none."""
    action: Annotated[list[float], Field(min_length=1)]
    """The action that the network gave for these inputs."""
    others_base64: dict[str, str] = field(default_factory=dict)
    """The bytes of any further inputs, in Base64, by name."""
    mu: list[float] = field(default_factory=list)
    """The output `mu`, if the action does not depend on all the weights."""

    @classmethod
    def of(
        cls,
        image: np.ndarray,
        tool_position_m: np.ndarray | None,
        action: np.ndarray,
        **others: np.ndarray,
    ) -> KnownCase:
        position = None if tool_position_m is None else tuple(tool_position_m.tolist())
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


@dataclass(frozen=True, config=STORED)
class PolicyInfo:
    """The metadata of a policy file."""

    method: str
    """The method that trained the policy."""
    env_id: str
    """The Gymnasium id of the task. An id is looked up, and never imported."""
    env_settings: Annotated[dict[str, Any], AfterValidator(_checked)]
    """The keywords that rebuild the task, such as `image_size_px`, `frames`, `scene` and the path
    of your arm's file. They must suit the kind of task, and keep the limits of the training
    settings."""
    crop_px: Side
    """The side of the central window that the network reads. The file crops the image itself."""
    known_case: KnownCase
    """A test case that is run whenever the file is loaded."""
    robot: RobotSpec | None = None
    """The description of the cell. It is null for a benchmark or Gymnasium task, and the node
    refuses such a file."""
    results: dict[str, Any] = field(default_factory=dict)
    """The scores by look, as `t2rd eval --json` gives them."""
    tolerance: dict[str, Annotated[float, Field(ge=0)]] = field(default_factory=dict)
    """The largest error at which the policy still worked, by factor, from `t2rd tolerance --write`.
    Each is 0 or more."""
    spec: PolicySpec | None = None
    """The network's inputs and outputs. If it is null, they are worked out from the graph."""
    thresholds: dict[Literal["confidence", "arrival"], Probability] = field(default_factory=dict)
    """The value from which each of these outputs of the graph means yes. It is 0.5 unless it is
    given here. `t2rd.Policy` scales the output's odds so that it lies at 0.5."""

    def __post_init__(self) -> None:
        foreign = _ONLY_WITHOUT_AN_ARM if self.robot else _ONLY_WITH_AN_ARM
        if strays := foreign & self.env_settings.keys():
            raise ValueError(f"env_settings has {min(strays)}, which is for another kind of task")

    def to_json(self) -> str:
        return json.dumps(migrations.POLICY.stamped(asdict(self)))

    @classmethod
    def from_json(cls, text: str) -> PolicyInfo:
        try:
            fields = migrations.POLICY.upgraded(json.loads(text), "it")
            return TypeAdapter(cls).validate_json(json.dumps(fields), strict=True)
        except InputError:
            raise
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            cause = first_problem(error) if isinstance(error, ValidationError) else error
            raise InputError(f"its metadata is damaged ({cause}); export it again") from error


def first_problem(error: ValidationError) -> str:
    """The first problem, with the name of the field at fault."""
    problem = error.errors()[0]
    place, cause = ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")
    return f"{place}: {cause[:1].lower()}{cause[1:]}".removeprefix(": ")


def _encoded(array: np.ndarray) -> str:
    return base64.b64encode(array.tobytes()).decode()


def _decoded(text: str, dtype: str, shape: tuple[int, ...]) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), dtype).reshape(shape)
