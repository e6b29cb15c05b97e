"""YAML 1.2, as every file of ours is read and written.

ruamel.yaml parses it and types its scalars. We make the values from its nodes, so that a number
remembers how it was typed: only a setting's type can tell whether 010 is ten or a name, and
whether 16.000 is sixteen.
"""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import date
from io import BytesIO, StringIO
from typing import Any

from ruamel.yaml import YAML, Node, SafeRepresenter, ScalarNode
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from t2rd_core.errors import InputError

MAX_BYTES = 1_000_000
_MAX_VALUES, _MAX_DEPTH = 50_000, 30
_TAG = "tag:yaml.org,2002:"
_DIRECTIVE = re.compile(rb"^(\xef\xbb\xbf)?%YAML", re.MULTILINE)
_SCALAR_TAGS = ("str", "int", "float", "bool", "null", "timestamp", "merge", "value")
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
    text = _DIRECTIVE.sub(rb"\1#YAML", text)  # every file is read as 1.2, even OpenCV's %YAML:1.0
    yaml, builder, found = YAML(typ="safe", pure=True), _Builder(), []
    try:
        for node in yaml.compose_all(BytesIO(text)):
            if (value := builder.value(node, 0)) is not None:
                found.append(value)
                if first_of_many:
                    break
    except ReaderError:
        raise InputError(f"{source} is not valid YAML: save it as plain text in UTF-8") from None
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise InputError(f"{source} is not valid YAML{line}: {cause}") from None
    except (ValueError, OverflowError, RecursionError, AssertionError) as error:  # of the parser
        raise InputError(f"{source} is not valid YAML: {error}") from None
    if len(found) > 1:
        raise InputError(f"{source} holds {len(found)} documents; keep one, or drop the --- lines")
    return found[0] if found else None


def dump_yaml(values: Any, default_flow_style: bool | None = False) -> str:
    """Text that `parse_yaml` and a YAML 1.1 reader both read back as `values`."""
    yaml, text = YAML(typ="safe", pure=True), StringIO()
    yaml.Representer, yaml.default_flow_style = _Representer, default_flow_style
    yaml.allow_unicode = yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(values, text)
    return text.getvalue()


class _Builder:
    """Aliases are copied out, and count each time, so that a few lines cannot fill the memory."""

    def __init__(self) -> None:
        self._count = 0

    def value(self, node: Node, depth: int) -> Any:
        self._count += 1 + len(node.value) // 100
        if self._count > _MAX_VALUES or depth > _MAX_DEPTH:
            most = f"{_MAX_VALUES} values, {_MAX_DEPTH} deep"
            raise _refusal(node, f"with its aliases it holds more than {most}")
        kind = (node.id, str(node.tag).removeprefix(_TAG))  # type: ignore[attr-defined]
        if kind[0] == "mapping" and re.fullmatch("map|opencv-[a-z-]+", kind[1]):  # or a matrix
            return self._mapping(node, depth + 1)
        if kind == ("sequence", "seq"):
            return [self.value(item, depth + 1) for item in node.value]
        if isinstance(node, ScalarNode) and kind[1] in _SCALAR_TAGS:
            return _scalar(node, kind[1])
        raise _refusal(node, f"the tag {str(node.tag).replace(_TAG, '!!')} is not allowed")

    def _mapping(self, node: Node, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for key, item in node.value:
            if not isinstance(key, ScalarNode):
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


def _scalar(node: ScalarNode, tag: str) -> Any:
    text = value = node.value
    if tag == "null":
        return None
    if tag == "bool" and text in ("true", "false"):
        return text == "true"
    if not node.style and text.lower() in _SWITCHES:
        value = _Switch(text)
    elif tag == "timestamp":
        try:
            date(*map(int, re.findall(r"\d+", text)[:3]))
        except (ValueError, TypeError):
            raise _refusal(node, f"{text} is no date; correct it, or quote it") from None
    elif tag in ("int", "float"):
        with suppress(ValueError):  # such as 0o17, since no number of ours is octal
            digits = re.sub(r"(?i)\.(inf|nan)", r"\1", text)
            value = _Decimal(digits) if tag == "float" else _Whole(text, 16 if "x" in text else 10)
    if not isinstance(value, Spelled):
        return value
    value.spelling = text
    return plain(value) if repr(value) == text else value


def _refusal(node: Node, problem: str) -> MarkedYAMLError:
    return MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


class _Representer(SafeRepresenter):
    """YAML 1.1 would not read a bare `no` or `1:5` as text, nor `1e-05` as a number."""

    def represent_data(self, data: Any) -> Any:
        if isinstance(data, Spelled):
            tag = self.dumper.resolver.resolve(ScalarNode, data.spelling, (True, False))
            return ScalarNode(tag, data.spelling)
        node = super().represent_data(data)
        if isinstance(data, str) and (data.lower() in _SWITCHES or re.match(r"[-+.\d]", data)):
            node.style = "'"
        elif isinstance(data, float) and "." not in node.value:
            node.value = node.value.replace("e", ".0e")
        return node
