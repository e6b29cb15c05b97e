"""What the two benchmarks of `t2rd adapt` share."""

from __future__ import annotations

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from t2rd_cli.adapt import REPORT_NAME
from t2rd_cli.main import main

ROWS = {"before": None, "adapted": [], "no_t2rd_losses": ["--no-t2rd-losses"]}


def adapted(policy: str, recording: Path, folder: Path, flags: list[str]) -> dict[str, Any]:
    """The command's report. A folder that has one is not made again."""
    if not (folder / REPORT_NAME).exists():
        with redirect_stdout(sys.stderr):
            if status := main(["adapt", policy, str(recording), "--out", str(folder), *flags]):
                sys.exit(status)
    return json.loads((folder / REPORT_NAME).read_text())
