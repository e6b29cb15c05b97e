"""`t2rd report`."""

from __future__ import annotations

import argparse
from pathlib import Path

from t2rd_cli import output
from t2rd_core.errors import InputError
from t2rd_core.files import output_path, write_whole


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="a sweep's folder, or any that holds runs")
    parser.add_argument("--html", type=Path, metavar="FILE", help="(FOLDER/report.html)")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="(FOLDER/report.csv)")
    output.add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    from t2rd_core.studies.report import CSV_MARK, HTML_MARK, records, success_text, to_csv, to_html
    from t2rd_core.studies.results import Row, gather, looks_in, who_had_labels

    def cell(row: Row, look: str) -> str:
        if not row.scores(look):
            return ""
        return f"{success_text(row, look)} {row.mean_return(look).mean:.1f}".strip()

    folder = args.folder
    results, name = gather(folder), folder.resolve().name
    page = output_path(args.html or folder / "report.html", (), mark=HTML_MARK)
    table = output_path(args.csv or folder / "report.csv", (), mark=CSV_MARK)
    if page.absolute() == table.absolute() and not page.is_char_device():
        raise InputError(f"the page and the CSV would both be {page}; give each its own name")
    lines = records(results, name)
    write_whole(page, to_html(results, name))
    write_whole(table, to_csv(lines))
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
