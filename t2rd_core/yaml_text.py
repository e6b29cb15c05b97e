"""YAML as every file of ours is read and written: by version 1.2's rules for numbers and words.

PyYAML parses, since every ROS installation has it. Its own values follow YAML 1.1, where 010 is 8
and 1:5 is 65, so we make the values from its nodes. A number remembers how it was typed, for only
a setting's type can tell whether 010 is ten or a name, and whether 16.000 is sixteen.
"""

from __future__ import annotations

import re
from datetime import date
from io import BytesIO
from typing import Any

import yaml

from t2rd_core.errors import InputError

MAX_BYTES = 1_000_000
_MAX_VALUES, _MAX_DEPTH = 50_000, 30
_TAG = "tag:yaml.org,2002:"
_UNQUOTED = "!unquoted"
_WHOLE = re.compile(r"[-+]?([0-9]+(_[0-9]+)*|0x[0-9a-fA-F]+)")
_DECIMAL = re.compile(r"[-+]?([0-9]+(_[0-9]+)*\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|nan)", re.IGNORECASE)
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Spelled:
    """A value whose usual spelling is not the one in the file."""

    spelling: str


class _Whole(Spelled, int):
    pass


class _Decimal(Spelled, float):
    pass


class _Switch(Spelled, str):
    """Such as an unquoted `no`: text, unless a setting takes it for true or false."""


def plain(value: Any) -> Any:
    """The bool, int or float that a `Spelled` value stands for. Any other is left as it is."""
    if isinstance(value, _Switch):
        return _SWITCHES[value.lower()]
    if isinstance(value, Spelled):
        return int(value) if isinstance(value, _Whole) else float(value)  # type: ignore[arg-type]
    return value


def parse_yaml(text: bytes, source: object, first_of_many: bool = False) -> Any:
    """Mappings with text for keys, lists, text, numbers, bools and None, or an `InputError`.

    With `first_of_many`, what follows the first document is not read, and so may be cut short.
    """
    if len(text) > MAX_BYTES and not first_of_many:
        raise InputError(f"{source} is over {MAX_BYTES // 10**6} MB, so it is no file of settings")
    text = text.replace(b"%YAML:", b"#YAML:", 1)  # OpenCV's first line is no valid directive
    try:
        found = []
        builder = _Builder()
        for node in yaml.compose_all(BytesIO(text), _Composer):
            if (value := builder.value(node, 0)) is not None:
                found.append(value)
                if first_of_many:
                    break
    except yaml.reader.ReaderError:
        raise InputError(f"{source} is not valid YAML: save it as plain text in UTF-8") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise InputError(f"{source} is not valid YAML{line}: {cause}") from None
    except (ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"{source} is not valid YAML: {error}") from None
    if len(found) > 1:
        raise InputError(f"{source} holds {len(found)} documents; keep one, or drop the --- lines")
    return found[0] if found else None


def dump_yaml(values: Any, **options: Any) -> str:
    """Text that `parse_yaml` and a YAML 1.1 reader both read back as `values`."""
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, **options)


class _Composer(yaml.BaseLoader):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        is_unquoted = kind is yaml.ScalarNode and implicit[0]
        return _UNQUOTED if is_unquoted else super().resolve(kind, value, implicit)


class _Builder:
    """Aliases are copied out, and count each time, so that a few lines cannot fill the memory."""

    def __init__(self) -> None:
        self._count = 0

    def value(self, node: yaml.Node, depth: int) -> Any:
        self._count += 1 + len(node.value) // 100
        if self._count > _MAX_VALUES or depth > _MAX_DEPTH:
            most = f"{_MAX_VALUES} values, {_MAX_DEPTH} deep"
            raise _refusal(node, f"with its aliases it holds more than {most}")
        kind = (node.id, node.tag.removeprefix(_TAG))  # type: ignore[attr-defined]
        if kind in (("mapping", "map"), ("mapping", "opencv-matrix")):
            return self._mapping(node, depth + 1)
        if kind == ("sequence", "seq"):
            return [self.value(item, depth + 1) for item in node.value]
        if kind == ("scalar", "str"):
            return node.value
        if kind[0] == "scalar" and kind[1] in (_UNQUOTED, "int", "float", "bool", "null"):
            return _unquoted(node)
        raise _refusal(node, f"the tag {node.tag.replace(_TAG, '!!')} is not allowed")

    def _mapping(self, node: yaml.Node, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for key, item in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _refusal(key, "a key must be a name")
            if key.value in own:
                raise _refusal(key, f"it gives {key.value} twice; keep one")
            self._count += len(key.value) // 100
            own[key.value] = self.value(item, depth)
        merged: dict[str, Any] = {}
        bases = own.pop("<<", [])
        for base in reversed(bases if isinstance(bases, list) else [bases]):
            if not isinstance(base, dict):
                raise _refusal(node, "<< takes the alias of a mapping")
            merged |= base
        return merged | own


def _unquoted(node: yaml.Node) -> Any:
    text = node.value
    value: Any
    if text in ("", "~", "null", "Null", "NULL"):
        return None
    if text in ("true", "false"):
        return text == "true"
    if text.lower() in _SWITCHES and text in (text.lower(), text.title(), text.upper()):
        value = _Switch(text)
    elif _WHOLE.fullmatch(text):
        value = _Whole(text, 16 if "x" in text else 10)
    elif _DECIMAL.fullmatch(text):
        value = _Decimal(text)
    elif _NOT_FINITE.fullmatch(text):
        value = _Decimal(text.replace(".", ""))
    else:
        if _DATE.fullmatch(text):
            try:
                date.fromisoformat(text)
            except ValueError:
                raise _refusal(node, f"{text} is no date; correct it, or quote it") from None
        return text
    value.spelling = text
    return plain(value) if repr(value) == text else value


def _refusal(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


class _Dumper(yaml.SafeDumper):
    def represent_data(self, data: Any) -> Any:
        if isinstance(data, Spelled):
            tag = self.resolve(yaml.ScalarNode, data.spelling, (True, False))
            return yaml.ScalarNode(tag, data.spelling)
        return super().represent_data(data)


# Text that only we would take for a number, such as 1e-3 or 089, is quoted too.
_Dumper.add_implicit_resolver(
    f"{_TAG}float", re.compile(rf"({_DECIMAL.pattern}|(?i:{_NOT_FINITE.pattern}))$"), None
)
