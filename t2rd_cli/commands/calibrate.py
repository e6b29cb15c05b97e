"""`t2rd calibrate`."""

from __future__ import annotations

from t2rd.workflows.calibrate import CalibrateOptions as Options
from t2rd.workflows.calibrate import calibrate
from t2rd_cli import output


def run(options: Options) -> output.Result:
    report = calibrate(options, output.stderr.print)
    for part in report["summary"].split("; "):
        output.stdout.print(f"{part[0].upper()}{part[1:]}.")
    output.stdout.print(f"Wrote {report['file']}. Give it to the next launch as calibration:=.")
    if report["problem"]:
        output.warn(f"the node's policy cannot run, since {report['problem']}")
    return output.Result(report, failed=bool(report["problem"]))
