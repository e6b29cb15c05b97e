"""What every group of training settings is made of, and the choices that their defaults follow.

A group lies beside the class that it configures, in a module of its own that imports no torch, so
that `--help` and a typing error are answered at once. To add a setting, add a field to a group.
"""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import BeforeValidator, JsonValue

from t2rd_core.errors import InputError
from t2rd_core.settings.catalogue import GYM_PREFIX, is_cell_task
from t2rd_core.settings.randomisation import Variation
from t2rd_core.typed import reader_for, whole_number
from t2rd_core.validation import CheckedSettings
from t2rd_core.yaml_text import parse_yaml

# Far above any use, so that they catch only a slip. docs/training.md lists every limit.
MAX_EPISODES, MAX_BATCH_SIZE = 100_000, 16_384

Values = dict[str, Any]
Count = Annotated[int, BeforeValidator(whole_number)]
Names = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda x: x.replace(",", " ").split() if isinstance(x, str) else x),
]


def _as_mapping(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return reader_for(JsonValue)(parse_yaml(value.encode(), "it"))
    except InputError as error:
        raise ValueError(f"{error}; it should look like {{name: value, other: value}}") from None


Mapping = Annotated[dict[str, JsonValue], BeforeValidator(_as_mapping)]


class Choices(NamedTuple):
    """`look` and `scene` are what the user gave, if anything."""

    task: str
    preset: str
    protocol: str
    look: str | None
    scene: Values

    @property
    def in_cell(self) -> bool:
        return is_cell_task(self.task)


def gym_id_of(task: str) -> str | None:
    return task.removeprefix(GYM_PREFIX) if task.startswith(GYM_PREFIX) else None


class Group(CheckedSettings):
    model_config = Variation.model_config

    @classmethod
    def defaults(cls, choices: Choices) -> Values:
        """What choosing this task, learner or method lays over the fields' own defaults."""
        return {}


class MethodSettings(Group):
    deploys: ClassVar[bool] = False  # `fast` trains it with labels unless told otherwise
    augments: ClassVar[bool] = True  # it looks at a strongly augmented view
    has_auxiliary_loss: ClassVar[bool] = True
    paper: ClassVar[Values] = {}  # its sizes and rates in the paper preset
    published: ClassVar[Values] = {}  # its augmentation and losses under the papers' protocol

    @classmethod
    def defaults(cls, choices: Choices) -> Values:
        values = cls.paper if choices.preset == "paper" else {}
        return values | (cls._published(choices) if choices.protocol == "papers" else {})

    @classmethod
    def _published(cls, choices: Choices) -> Values:
        return cls.published
