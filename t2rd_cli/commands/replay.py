"""`t2rd replay`."""

from __future__ import annotations

from t2rd.workflows.replay import ReplayOptions as Options
from t2rd.workflows.replay import replay_recording
from t2rd_cli import output
from t2rd_core.runtime.spec import IMAGE


def run(options: Options) -> output.Result:
    report, say = replay_recording(options, output.stderr.print), output.stdout.print
    if report["lacking"]:
        say("looked at {steps} of {frames} frames; commands would need {lacking}".format(**report))
        if report["cameras"] == [IMAGE] and "--wrist-topic" in report["lacking"]:
            say("the images were taken for the fixed camera's; for the wrist's, add --wrist-only")
    else:
        say("{commands} commands from {frames} frames".format(**report))
    for name, count in report["seen"].items():
        say(f"the policy sees the {name} in {count / report['steps']:.0%} of them")
    if report["seen_tool_error_mm"]:
        say(
            "the seen tool is {median:.0f} mm from where the joints and the trained camera put it "
            "(median; {p95:.0f} mm at the 95th percentile)".format(**report["seen_tool_error_mm"])
        )
    elif options.arm and not options.wrist_only:
        cause = "the joints never put the tool in the image"
        if not report["has_keypoints"]:
            cause = "this policy gives no keypoints"
        say(f"the seen tool is not compared with the joints: {cause}")
    for warning, count in report["warnings"].items():
        say(f"{count} times: {warning}" if count > 1 else f"once: {warning}")
    say("wrote {csv} and {video}".format(**report))
    return output.Result(report)
