"""`t2rd tolerance`."""

from __future__ import annotations

from t2rd.workflows.tolerance import ToleranceOptions as Options
from t2rd.workflows.tolerance import tolerance
from t2rd_cli import output
from t2rd_core.studies.tolerance import WORKS


def run(options: Options) -> output.Result:
    report = tolerance(options, output.stderr.print)
    rows = [
        (
            factor if point["size"] == 0 else "",
            f"{point['size']:g}",
            f"{point['success_rate']:.0%}",
            "{:.0%} to {:.0%}".format(*point["ci95"] or (0, 0)),
            "limit" if point["size"] == report["limits"][factor] else "",
        )
        for factor, points in report["curves"].items()
        for point in points
    ]
    output.print_table(("factor", "size", "success", "95% interval", ""), rows)
    output.stdout.print(
        f"A limit is the last size with {WORKS:.0%} success. Plot: {report['plot']}"
    )
    return output.Result(report)
