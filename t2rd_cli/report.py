"""`t2rd report`."""

from __future__ import annotations

import argparse
from pathlib import Path

from t2rd_cli import output
from t2rd_core.files import replacing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="a sweep's folder, or any that holds runs")
    parser.add_argument("--html", type=Path, metavar="FILE", help="(FOLDER/report.html)")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="(FOLDER/report.csv)")
    output.add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    from t2rd_core.studies.report import records, success_text, to_csv, to_html
    from t2rd_core.studies.results import Row, gather, looks_in, who_had_labels

    def cell(row: Row, look: str) -> str:
        if not row.scores(look):
            return ""
        return f"{success_text(row, look)} {row.mean_return(look).mean:.1f}".strip()

    folder = args.folder.expanduser()
    results, name = gather(folder), folder.resolve().name
    lines = records(results, name)
    page, table = args.html or folder / "report.html", args.csv or folder / "report.csv"
    for path, text in ((page, to_html(results, name)), (table, to_csv(lines))):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(text.encode())
    for left_out, why in results.left_out.items():
        output.stderr.print(f"Left out {left_out}: {why}")
    if args.json:
        paths = {"html": str(page), "csv": str(table)}
        output.print_json(paths | {"rows": lines, "left_out": results.left_out})
        return 0
    for key, rows in results.tables.items():
        looks = looks_in(rows)
        has_success = any(row.success(look) for row in rows for look in looks)
        what = "Success (95% interval) and mean return" if has_success else "Mean return"
        output.stdout.print(
            f"{what} on {key.task}, trained in {key.training_look} ({key.preset} preset, "
            f"{key.protocol} protocol), {who_had_labels(rows)}:"
        )
        cells = ([row.label, *(cell(row, look) for look in looks)] for row in rows)
        output.print_table(("", *looks), cells)
    if stand_ins := dict.fromkeys(line["look"] for line in lines if line["stand_in"]):
        output.stdout.print(f"{', '.join(stand_ins)}{output.STAND_IN_NOTE}")
    output.stdout.print(f"Intervals and curves are in {page} and {table}")
    return 0
