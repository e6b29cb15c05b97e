"""Settings that users type: checked once, with one line for each thing that is wrong."""

from __future__ import annotations

import difflib
import reprlib
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from t2rd_core.errors import InputError
from t2rd_core.typed import reader_for

_Settings = TypeVar("_Settings", bound="CheckedSettings")
_MOST_PROBLEMS = 10
_brief = reprlib.Repr()
_brief.maxstring = 120


class CheckedSettings(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        str_strip_whitespace=True,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        return _reader(cls, info.field_name)(value)

    @classmethod
    def checked(cls: type[_Settings], values: Mapping[str, Any], source: str) -> _Settings:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = "; ".join(map(cls._describe, error.errors()[:_MOST_PROBLEMS]))
            raise InputError(f"{source}: {problems}") from error

    @classmethod
    def _describe(cls, problem: Mapping[str, Any]) -> str:
        message = problem["msg"].removeprefix("Value error, ")
        if not problem["loc"]:
            return message
        key = str(problem["loc"][0])
        if key not in cls.model_fields:
            close = difflib.get_close_matches(key, list(cls.model_fields), n=1)
            return f"unknown key {key!r}" + (f" (did you mean {close[0]}?)" if close else "")
        if problem["type"] == "missing" and len(problem["loc"]) == 1:
            what = str(cls.model_fields[key].description).partition(".")[0]
            return f"{key} must be given ({what[:1].lower()}{what[1:]})"
        given = getattr(problem["input"], "spelling", None) or _brief.repr(problem["input"])
        return f"{key} is {given}, but {message[:1].lower()}{message[1:]}"


@cache
def _reader(settings: type[BaseModel], name: str) -> Callable[[Any], Any]:
    return reader_for(settings.model_fields[name].annotation)
