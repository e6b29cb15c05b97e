"""A value as someone typed it, in a file or after a flag, taken as its setting's type needs it."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import JsonValue

from t2rd_core.yaml_text import Spelled, plain

_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,'’ \xa0][0-9]{3})+")
_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]*,[0-9]+")
_RANGE = re.compile(r"[0-9]+ *(-|–|:|\.\.+) *[0-9]+")


def reader_for(annotation: Any) -> Callable[[Any], Any]:
    """A function of the typed value. Its ValueError says how to write what it cannot take."""
    kinds = kinds_in(annotation)
    if Any in kinds:
        return lambda value: value  # it goes on to settings that know its type
    readers: dict[Any, Callable[[Any], Any]] = {str: as_text, int: whole_number, float: _number}
    reader = readers.get(next(iter(kinds)), plain) if len(kinds) == 1 else plain
    # A list that is given as one text is split by its own setting.
    is_list = re.search(r"\b(list|tuple)\[", str(annotation))
    return lambda value: value if is_list and type(value) is str else _each(value, reader)


def kinds_in(annotation: Any) -> set[Any]:
    """The types of the single values in it, such as float for a point or None."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if annotation is JsonValue:
        return {object}
    if origin is Literal:
        return set(map(type, parts))
    if origin is None:
        return {annotation} - {type(None), ...}
    parts = parts[:1] if origin is Annotated else parts[1:] if origin is dict else parts
    return {kind for part in parts for kind in kinds_in(part)}


def _each(value: Any, reader: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _each(item, reader) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_each(item, reader) for item in value)
    return reader(value)


def as_text(value: Any) -> Any:
    if isinstance(value, Spelled):
        return value.spelling
    return str(value).lower() if isinstance(value, int | float) else value


def _number(value: Any) -> Any:
    if isinstance(value := plain(value), bool):  # it would pass for 0 or 1
        raise ValueError("it should be a number")
    if isinstance(value, str) and _DECIMAL_COMMA.fullmatch(value.strip()):
        raise ValueError("decimals follow a point, as in 0.5")
    return value


def whole_number(value: Any) -> Any:
    text = str(as_text(value)).strip()
    if _THOUSANDS.fullmatch(text):
        digits = re.sub(r"[^-0-9]", "", text)
        raise ValueError(f"it should be a whole number with no separator, such as {digits}")
    if _RANGE.fullmatch(text):
        raise ValueError("a range is not read; in a sweep, list the numbers, as in [0, 1, 2]")
    if isinstance(value := _number(value), str):
        try:
            return int(value) if text.lstrip("-").isdecimal() else float(value)  # such as 5e5
        except ValueError:
            raise ValueError("it should be a whole number") from None
    return value
