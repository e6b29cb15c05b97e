"""`t2rd report`."""

from __future__ import annotations

from t2rd.workflows.options import CommandOptions, UserPath, option
from t2rd_cli import output
from t2rd_core.errors import InputError
from t2rd_core.files import output_path, write_whole


class Options(CommandOptions):
    positional = ("folder",)
    folder: UserPath = option("A sweep's folder, or any other folder that holds runs.", ...)
    html: UserPath | None = option(
        "The web page to write. The default is FOLDER/report.html.", None, "FILE"
    )
    csv: UserPath | None = option(
        "The table to write. The default is FOLDER/report.csv.", None, "FILE"
    )


def run(options: Options) -> output.Result:
    from t2rd_core.studies.report import CSV_MARK, HTML_MARK, records, success_text, to_csv, to_html
    from t2rd_core.studies.results import Row, gather, looks_in, who_had_labels

    def cell(row: Row, look: str) -> str:
        if not row.scores(look):
            return ""
        return f"{success_text(row, look)} {row.mean_return(look).mean:.1f}".strip()

    folder = options.folder
    results, name = gather(folder), folder.resolve().name
    page = output_path(options.html or folder / "report.html", (), mark=HTML_MARK)
    table = output_path(options.csv or folder / "report.csv", (), mark=CSV_MARK)
    if page.absolute() == table.absolute() and not page.is_char_device():
        raise InputError(f"the page and the CSV would both be {page}; give each its own name")
    lines = records(results, name)
    write_whole(page, to_html(results, name))
    write_whole(table, to_csv(lines))
    for left_out, why in results.left_out.items():
        output.stderr.print(f"Left out {left_out}: {why}")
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
    paths = {"html": str(page), "csv": str(table)}
    return output.Result(paths | {"rows": lines, "left_out": results.left_out})
