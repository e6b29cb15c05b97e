"""What the two benchmarks of `t2rd adapt` share."""

from __future__ import annotations

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from t2rd.workflows.adapt import REPORT_NAME
from t2rd_cli import output
from t2rd_cli.main import main
from t2rd_core.calibration.advice import Correction
from t2rd_core.geometry.pose import Pose

ROWS = {"before": None, "adapted": [], "no_t2rd_losses": ["--no-t2rd-losses"]}


def adapted(policy: str, recording: Path, folder: Path, flags: list[str]) -> dict[str, Any]:
    """The command's report. A folder that has one is not made again."""
    if not (folder / REPORT_NAME).exists():
        with redirect_stdout(sys.stderr):
            if status := main(["adapt", policy, str(recording), "--out", str(folder), *flags]):
                sys.exit(status)
    return json.loads((folder / REPORT_NAME).read_text())


def camera_errors(report: dict[str, Any], truth: Pose) -> dict[str, float]:
    """Of the camera that the command found, if it found one."""
    if not (camera := report["camera"]):
        return {}
    found = Pose.of(camera["position_m"], camera["orientation_xyzw"])
    return Correction.between(found, truth).errors


def print_rows(rows: dict[str, dict[str, Any]], as_json: bool) -> None:
    if as_json:
        output.print_json(rows)
    else:
        for name, figures in rows.items():
            output.stdout.print(name, *(f"{key} {value:.3g}" for key, value in figures.items()))
