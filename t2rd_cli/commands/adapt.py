"""`t2rd adapt`."""

from __future__ import annotations

from t2rd.workflows.adapt import AdaptOptions as Options
from t2rd.workflows.adapt import adapt
from t2rd.workflows.options import Report
from t2rd_cli import output

_FIGURES = {
    "tool_error_mm": ("held out: error of the tool", "{:.1f} mm"),
    "tool_found_share": ("held out: tool found", "{:.0%}"),
    "goal_error_mm": ("held out: error of a painted goal", "{:.1f} mm"),
    "goal_found_share": ("held out: painted goal found", "{:.0%}"),
    "total_error_mm": ("held out: total error", "{:.1f} mm"),
    "success_rate": ("simulation: success", "{:.0%}"),
}


def run(options: Options) -> output.Result:
    report = adapt(options, output.stderr.print)
    _print(report)
    return output.Result(report)


def _print(report: Report) -> None:
    say = output.stdout.print
    say("Learned from {learned_from} frames, and held out {held_out}.".format(**report["frames"]))
    if camera := report["camera"]:
        say(
            "The camera is {camera_shift_m:.3f} m from its trained place, turned by "
            "{camera_tilt_deg:.1f}° and rolled by {camera_roll_deg:.1f}°. ".format(
                **camera["errors"]
            )
            + f"{report['scene']} has it where it is."
        )
    else:
        say("With no usable joint states, the camera is taken to stand where it was trained.")
    columns = ("before", "after" if report["adapted"] else "rejected")
    values = [report[column]["held_out"] | report[column]["simulation"] for column in columns]
    rows = [
        (words, *(form.format(value[name]) for value in values))
        for name, (words, form) in _FIGURES.items()
        if values[0][name] is not None
    ]
    output.print_table(("", *columns), rows)
    if report["adapted"]:
        say(f"Wrote {report['policy']} after {report['elapsed_s']} s.")
    else:
        say(f"Tuning made it worse, so {report['policy']} is the given policy, unchanged.")
