"""`t2rd align`."""

from __future__ import annotations

from typing import Annotated

from t2rd.workflows.align import AlignOptions, align
from t2rd.workflows.options import Report, UserPath, one_of, option
from t2rd_cli import output
from t2rd_core.calibration import sheet
from t2rd_core.files import check_new_file


class Options(AlignOptions):
    policy: str = option("A policy file, a run folder, or a shipped policy such as reach.", "")
    write_sheet: UserPath | None = option(
        "Write the sheet to print, as a PDF or PNG file, and do nothing else.", None, "FILE"
    )
    pattern: Annotated[str, one_of(*sheet.PATTERNS)] = option(
        "The pattern on that sheet. Either pattern is recognised later.",
        "aruco",
        "|".join(sheet.PATTERNS),
    )


def run(options: Options) -> output.Result:
    if options.write_sheet:
        check_new_file(options.write_sheet, (".pdf", ".png"))
        sheet.write_sheet(options.pattern, options.write_sheet)
        output.stdout.print(
            f"Wrote {options.write_sheet}. Print it at 100%, and tape it to the table with its "
            "lines along the x and y of the arm's base. --sheet-at-m then says where its centre is."
        )
        return output.Result({"sheet": str(options.write_sheet)})
    report = align(options, output.stderr.print)
    _print(report)
    return output.Result(report, failed=not report["passed"])


def _print(report: Report) -> None:
    say = output.stdout.print
    say(
        "With the sheet's centre at ({:g}, {:g}) m, ".format(*report["sheet_at_m"])
        + "the camera is at ({:.3f}, {:.3f}, {:.3f}) m ".format(*report["position_m"])
        + f"({report['corners']} corners fit to {report['misfit_px']:.2f} px)."
    )
    for note in report["notes"]:
        say(f"{note[0].upper()}{note[1:]}.")
    say("To put it where it was in training, stand behind it and:")
    for line in report["advice"] or ["leave it"]:
        say(f"  {line}")
    rows = [
        (
            name,
            f"{error:.3f}" if name.endswith("_m") else f"{error:.1f}",
            "unknown" if report["limits"][name] is None else f"{report['limits'][name]:g}",
            "too much" if name in report["beyond_limits"] else "",
        )
        for name, error in report["errors"].items()
    ]
    output.print_table(("", "error", "the policy's limit", ""), rows)
    if None in report["limits"].values():
        say("`t2rd tolerance POLICY --write FILE` measures the limits.")
    say(f"The overlay is {report['overlay']}.")
    if report["retrain"]:
        for warning in report["warnings"]:
            say(f"From where it is: {warning}")
        say(f"To train for where it is: {report['retrain']}")
    elif report["beyond_limits"]:
        say("Or leave it, and retrain with the file that --write-scene writes.")
