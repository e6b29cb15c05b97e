"""What every command prints: tables for people, or one JSON object for programs."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from rich.console import Console
from rich.table import Table

# Markup is off, so that brackets in a user's file name stay text.
stdout = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
stderr = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)
STAND_IN_NOTE = " (on stand-in clips; --videos takes the benchmark's own)"


class Result(NamedTuple):
    report: dict[str, Any]  # what --json prints
    failed: bool = False  # makes the exit status 1


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print the result as one JSON object.")


@contextmanager
def only_json(is_wanted: bool) -> Iterator[None]:
    """A command always prints for people, and this silences it."""
    stdout.quiet = is_wanted
    try:
        yield
    finally:
        stdout.quiet = False


def warn(text: str) -> None:
    stderr.print(f"Warning: {text}.")


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    stdout.print(table, soft_wrap=False)
