"""What every group of training settings is made of.

The groups import no torch, so that `--help` and a typing error are answered at once. To add a
setting, add a field with a docstring to a group, and run scripts/reference/generate.py.
"""

from __future__ import annotations

from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, JsonValue

from t2rd_core.errors import InputError
from t2rd_core.typed import reader_for, whole_number
from t2rd_core.validation import CheckedSettings
from t2rd_core.yaml_text import parse_yaml

# Far above any use, so that they catch only a slip.
MAX_EPISODES, MAX_BATCH_SIZE = 100_000, 16_384
SAC_LEARNERS = ("pixel_sac", "privileged_sac")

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


class Group(CheckedSettings):
    # A run has the group only if its `world`, `learner` or `method` is one of those listed here.
    needs: ClassVar[dict[str, tuple[str, ...]]] = {}


class MethodSettings(Group):
    """The base of the settings that the user's own method adds."""
