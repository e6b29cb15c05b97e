"""Settings that users type: checked once, with one line for each thing that is wrong."""

from __future__ import annotations

import difflib
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from t2rd_core.errors import InputError

_Settings = TypeVar("_Settings", bound="CheckedSettings")


class CheckedSettings(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        str_strip_whitespace=True,
        coerce_numbers_to_str=True,
    )

    @classmethod
    def checked(cls: type[_Settings], values: Mapping[str, Any], source: str) -> _Settings:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = "; ".join(cls._describe(problem) for problem in error.errors())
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
            return f"{key} must be given ({cls.model_fields[key].description})"
        return f"{key} is {problem['input']!r}, but {message[0].lower()}{message[1:]}"
