"""A result as an HTML fragment: the body of a dashboard, and of the printable report. All text is escaped."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from html import escape

from analytics.reports.cells import cells, is_numeric, shown_columns
from analytics.results import SIMULATED, Column, Figure, Result, Row, Section, Table

MAX_ROWS = 150
EXPLORER, ANY_SCAN = "explorer.json", "00000000-0000-0000-0000-000000000000"


@dataclass(frozen=True)
class Links:
    """Where a page leads: from a table's key to its CSV, from a scan's key and a landmark to the scan, and from an
    attachment's name to its download.
    """

    table: Callable[[str], str]
    scan: Callable[[str, str], str]
    file: Callable[[str], str] = str


def result_html(result: Result, links: Links | None = None) -> str:
    """Without links, every table is unfolded, as on paper."""
    parts = [_paragraph(SIMULATED, "alert alert-warning")] if result.is_simulated and not links else []
    parts += [_paragraph(caution, "alert alert-warning") for caution in result.cautions]
    reasons = {section.not_estimable for section in result.sections}
    sections = result.sections[:1] if len(reasons) == 1 and all(reasons) else result.sections  # say it once
    if len(sections) > 1:
        parts.append(_summary(result))
    parts += [_section(section, result, links) for section in sections]
    if result.used or result.dropped:
        dropped = "".join(f"<li>{escape(each)}</li>" for each in result.dropped)
        said = f"<p>Dropped:</p><ul>{dropped}</ul>" if dropped else "<p>Nothing was dropped before the analysis.</p>"
        used = _paragraph(result.used and f"The selection holds {result.used}.")
        parts.append(f'<section class="panel" id="data"><h2>Data</h2>{used}{said}</section>')
    if result.methods:
        parts.append(f'<section class="panel" id="methods"><h2>Methods</h2>{_paragraph(result.methods)}</section>')
    return f'<div class="analysis">{"".join(parts)}</div>'


def _summary(result: Result) -> str:
    alerts = "".join(f"<li>{escape(alert)}</li>" for alert in result.alerts)
    attention = f'<div class="alert alert-warning"><strong>Needs attention</strong><ul>{alerts}</ul></div>'
    answers = "".join(
        f'<dt><a href="#{section.key}">{escape(section.title)}</a></dt>'
        f'<dd class="{"muted" * bool(section.not_estimable)}">{escape(section.statement)}</dd>'
        for section in result.sections
    )
    return f'<section class="panel summary">{attention * bool(alerts)}<dl>{answers}</dl></section>'


def _section(section: Section, result: Result, links: Links | None) -> str:
    parts = [f"<h2>{escape(section.title)}</h2>"]
    parts.append(_paragraph(section.statement, "muted" if section.not_estimable else "answer"))
    parts += [_paragraph(alert, "alert alert-warning") for alert in section.alerts]
    figures = [_figure(figure, result) for figure in section.figures]
    # A section with nothing else to show opens its first table.
    is_bare = not (figures or section.attachments) and all(table.detail for table in section.tables)
    tables = [_table(table, links, is_bare and not index) for index, table in enumerate(section.tables)]
    if links and any(each.name == EXPLORER for each in section.attachments):
        simulated = " data-simulated" * result.is_simulated
        source, scan = escape(links.file(EXPLORER)), escape(links.scan(ANY_SCAN, "").replace(ANY_SCAN, "SCAN"))
        parts.append(f'<div class="explorer" data-source="{source}" data-scan="{scan}"{simulated}></div>')
    parts += [*figures[:1], *tables[:1], *figures[1:], *tables[1:], _files(section, links)]
    return f'<section class="panel" id="{section.key}">{"".join(parts)}{_paragraph(section.used, "note")}</section>'


def _files(section: Section, links: Links | None) -> str:
    items = [
        f'<li><a href="{escape(links.file(each.name))}">{escape(each.name)}</a>: {escape(each.title)}'
        f"{' It could show a face, so it needs that permission and consent to sharing.' * each.shows_faces}</li>"
        for each in section.attachments
        if links and each.title
    ]
    return f'<ul class="files">{"".join(items)}</ul>' * bool(items)


def _figure(figure: Figure, result: Result) -> str:
    plot = json.dumps(figure.plot, separators=(",", ":")).replace("<", "\\u003c")
    height = figure.plot["layout"]["height"]
    return (
        f'<figure data-figure="{figure.key}"{" data-simulated" * result.is_simulated}>'
        f'<div class="caption"><h3>{escape(figure.title)}</h3><button type="button" class="download">SVG</button></div>'
        f'<div class="plot" role="img" aria-label="{escape(figure.title)}" data-height="{height}">'
        f'</div><script type="application/json">{plot}</script>{_paragraph(figure.caption, "note")}</figure>'
    )


def _table(table: Table, links: Links | None, is_open: bool) -> str:
    columns = shown_columns(table)
    kinds = [' class="number"' * is_numeric(column) for column in columns]
    head = "".join(f'<th scope="col"{k}>{_heading(c)}</th>' for c, k in zip(columns, kinds, strict=True))
    # A folded table is a preview. One in the open, or on paper, is cut only where it would run to many pages.
    rows = table.rows[: MAX_ROWS if links and table.detail else 5 * MAX_ROWS]
    by_column = [_cells(column, rows, links) for column in columns]
    body = "".join(f"<tr>{''.join(row)}</tr>" for row in zip(*by_column, strict=True))
    cut = f"These are the first {len(rows)} of {len(table.rows):,} rows. The downloads have them all. "
    note = _paragraph(cut * (len(rows) < len(table.rows)) + table.note, "note")
    grid = f'<div class="scroll" tabindex="0"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'
    download = f'<a class="download" href="{escape(links.table(table.key))}">CSV</a>' if links else ""
    return (
        f'<details id="table-{table.key}"{" open" * (is_open or not table.detail or not links)}>'
        f"<summary><h3>{escape(table.title)}</h3></summary>{download}{grid}{note}</details>"
    )


def _heading(column: Column) -> str:
    return escape(column.label).replace("95% CI", "95%&nbsp;CI")


def _cells(column: Column, rows: list[Row], links: Links | None) -> list[str]:
    if is_numeric(column):
        return [f'<td class="number">{text.replace("<", "&lt;")}</td>' for text in cells(column, rows)]
    texts = list(map(escape, cells(column, rows)))
    if column.style == "scan" and links:
        addresses = [escape(links.scan(row["scan_id"], row.get("landmark", ""))) for row in rows]
        texts = [f'<a href="{address}">{text}</a>' for address, text in zip(addresses, texts, strict=True)]
    return [f"<td>{text}</td>" for text in texts]


def _paragraph(text: str, kind: str = "") -> str:
    return f'<p class="{kind}">{escape(text)}</p>' if text else ""
