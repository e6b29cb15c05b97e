"""A flag for every field of a command's options. The model checks the values, not argparse."""

from __future__ import annotations

import argparse
from typing import Any, cast, get_origin

from t2rd.workflows.options import CommandOptions


def add_flags(parser: argparse.ArgumentParser, options: type[CommandOptions]) -> None:
    for name, field in options.model_fields.items():
        how = dict(cast("dict[str, Any]", field.json_schema_extra))
        flag = how.pop("flag") or f"--{name.replace('_', '-')}"
        text = str(field.description)
        if name in options.positional:
            flag, how["nargs"] = name, None if field.is_required() else "?"
        elif field.annotation is bool:
            how = {"action": argparse.BooleanOptionalAction if field.default else "store_true"}
        elif how["nargs"]:
            how["action"] = "extend" if get_origin(field.annotation) is list else "store"
        elif get_origin(field.annotation) is list:
            how["action"], text = "append", f"{text} It may be repeated."
        elif field.is_required():
            how["required"] = True
        elif field.default is not None:
            text += f" The default is {field.default}."
        if flag != name:
            how["dest"] = name
        parser.add_argument(flag, default=argparse.SUPPRESS, help=text.replace("%", "%%"), **how)
