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
    from t2rd_core.studies.report import records, to_csv, to_html
    from t2rd_core.studies.results import gather, looks_in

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
        output.stdout.print(f"Mean return on {key.task}, trained in {key.training_look}:")
        cells = (
            [row.label, *(f"{row.mean_return(x).mean:.1f}" if row.scores(x) else "" for x in looks)]
            for row in rows
        )
        output.print_table(("", *looks), cells)
    if stand_ins := dict.fromkeys(line["look"] for line in lines if line["stand_in"]):
        output.stdout.print(f"{', '.join(stand_ins)}{output.STAND_IN_NOTE}")
    output.stdout.print(f"Intervals and curves are in {page} and {table}")
    return 0
