"""`t2rd doctor`."""

from __future__ import annotations

from t2rd.workflows.doctor import DoctorOptions as Options
from t2rd.workflows.doctor import doctor
from t2rd_cli import output


def run(options: Options) -> output.Result:
    report, say = doctor(options), output.stdout.print
    measured = report["measured"]
    output.print_table(("measured", ""), [(name, _cell(x)) for name, x in measured.items()])
    if measured["picture"] and measured["fov_deg"] is None:
        say("\nThere is no calibrated CameraInfo, so the lens was not checked.")
    for notice in report["notices"]:
        say(f"\nNote: {notice}.")
    for finding in report["findings"]:
        say(f"\n{finding['check']}: {finding['problem']}", style="bold")
        say(f"  remedy: {finding['remedy']}")
    if not report["findings"]:
        say("\nNothing wrong was found.")
    return output.Result(report, failed=bool(report["findings"]))


def _cell(value: object) -> str:
    return "unknown" if value is None else f"{value:.3f}" if type(value) is float else str(value)
