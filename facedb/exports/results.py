"""A result as files: the printable report, CSV and xlsx. Pages, API and command all use these. No Django."""

import csv
import io
from datetime import datetime
from html import escape
from importlib.resources import files

from analytics.attachments import Attachment
from analytics.lazy import xlsxwriter
from analytics.reports.html import result_html
from analytics.results import SIMULATED, Result, Table
from facedb import __version__
from landmarking.formats.csv_writing import csv_bytes, safe_cell

STATIC = files("facedb") / "static"
# The report may be opened anywhere, so it may load nothing and send nothing.
POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
PAPER = """
body { max-width: 62rem; margin: 2rem auto; padding: 0 1rem; font: 14px/1.45 Helvetica, Arial, sans-serif; }
a { color: #0b6b8a; text-decoration: none; }
.panel { margin-top: 1.5rem; border-top: 1px solid #b9c4cc; }
.alert { padding: 0.6rem 0.9rem; border-left: 4px solid #e69f00; background: #fff6e0; }
@page { margin: 15mm; }
"""


def report_html(result: Result, *, subject: str, made_at: datetime) -> bytes:
    """Return one self-contained page. subject: the study and centres, or the file, that the result is of."""
    plotly = (files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
    figures = (STATIC / "analyses" / "figures.js").read_text(encoding="utf-8")
    style = (STATIC / "css" / "analyses.css").read_text(encoding="utf-8")
    title = escape(f"{result.title}: {subject}")
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY}"><title>{title}</title><style>{PAPER}{style}</style></head>
<body data-print><h1>{title}</h1><p>Computed by FaceDB {__version__} on {made_at:%Y-%m-%d at %H:%M %Z}.</p>
{result_html(result)}
<script>{plotly}</script><script type="module">{figures}</script></body></html>
""".encode()


def _marks(is_simulated: bool, has_estimates: bool) -> list[str]:
    """Columns of ones, which say on every row what a reader must not miss."""
    return ["simulated"] * is_simulated + ["has_estimates"] * has_estimates


def table_csv(table: Table, *, is_simulated: bool, has_estimates: bool = False) -> bytes:
    mark = dict.fromkeys(_marks(is_simulated, has_estimates), 1)
    return csv_bytes([*table.keys, *mark], ([*(row[key] for key in table.keys), *mark.values()] for row in table.rows))


def attachment_file(attachment: Attachment, *, is_simulated: bool, has_estimates: bool = False) -> bytes:
    if not (separator := {"csv": ",", "tsv": "\t"}.get(attachment.name.rpartition(".")[2])):
        return attachment.content
    header, labels, values = attachment.sheet()
    mark = _marks(is_simulated, has_estimates)
    writer = csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\n")
    writer.writerow(map(safe_cell, header + mark))
    pattern = " ".join(["%.7g" if values.itemsize == 4 else "%.15g"] * values.shape[1])
    for texts, row in zip(labels.tolist(), values, strict=True):
        numbers = (pattern % tuple(row.tolist())).replace("nan", "NA").split()
        writer.writerow([*map(safe_cell, texts), *numbers, *["1"] * len(mark)])
    return text.getvalue().encode()


def workbook(result: Result) -> bytes:
    """Return every table on a sheet of its own, after one with the findings and the methods."""
    output = io.BytesIO()
    as_text = {"strings_to_formulas": False, "strings_to_urls": False, "in_memory": True}
    with xlsxwriter.Workbook(output, as_text) as book:
        bold, wrapped = book.add_format({"bold": True, "valign": "top"}), book.add_format({"text_wrap": True})
        about = book.add_worksheet("about")
        about.set_column(0, 0, 40, bold)
        about.set_column(1, 1, 120, wrapped)
        lines = [(result.title, SIMULATED * result.is_simulated), ("Data", result.used)]
        lines += [("Dropped", each) for each in result.dropped] + [("Caution", each) for each in result.cautions]
        for section in result.sections:
            lines.append((section.title, f"{section.statement} {section.used}"))
            lines += [("Needs attention", alert) for alert in section.alerts]
            lines += [(f"Sheet {table.key}", f"{table.title}. {table.note}") for table in section.tables]
        for number, line in enumerate([*lines, ("Methods", result.methods)]):
            for position, text in enumerate(line):
                about.write_string(number, position, text)
        for table in result.tables.values():
            sheet, keys = book.add_worksheet(table.key[:31]), table.keys
            sheet.write_row(0, 0, keys, bold)
            sheet.freeze_panes(1, 0)
            sheet.set_column(0, len(keys) - 1, 16)
            for number, row in enumerate(table.rows, start=1):
                for position, key in enumerate(keys):
                    # `write` would make an array formula of text in braces, whatever the options say.
                    write = sheet.write_string if isinstance(row[key], str) else sheet.write
                    write(number, position, row[key])
    return output.getvalue()
