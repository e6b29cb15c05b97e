"""`t2rd eval`."""

from __future__ import annotations

from t2rd.workflows.evaluate import EvalOptions as Options
from t2rd.workflows.evaluate import evaluate
from t2rd_cli import output


def run(options: Options) -> output.Result:
    score, report = evaluate(options, output.stderr.print)
    where = options.textures or report["look"]
    where += f" in {options.scene}" if options.scene else ""
    where += " as the node" if options.as_node else ""
    note = output.STAND_IN_NOTE if report["stand_in"] else ""
    for line in (f"{options.policy} on {where}: {score}{note}", *score.details()):
        output.stdout.print(line)
    return output.Result(report)
