"""How a table's values are written for reading."""

from analytics.results import Column, Row, Table

NOTHING = "–"


def shown_columns(table: Table) -> list[Column]:
    return [c for c in table.columns if c.style != "reason" or any(row[c.keys[0]] for row in table.rows)]


def is_numeric(column: Column) -> bool:
    return column.style not in ("text", "reason", "scan")


def cells(column: Column, rows: list[Row]) -> list[str]:
    if not is_numeric(column):
        return [str(row[column.keys[0]]) for row in rows]
    if column.style == "p":
        values = [row[column.keys[0]] for row in rows]
        return [NOTHING if p is None else "< 0.0001" if p < 0.0001 else f"{p:.4f}" for p in values]
    factor, sign = (100, "%") if column.style.startswith("percent") else (1, "")
    style = f"z.{column.digits}f"
    first, *others = (
        [NOTHING if row[key] is None else format(row[key] * factor, style) for row in rows] for key in column.keys
    )
    first = [text if text == NOTHING else text + sign for text in first]
    if not others:
        return first
    pattern = "{} ± {}" if column.style == "mean_sd" else "{} ({} to {})"
    return [
        texts[0] if texts[0] == NOTHING or texts[1] == texts[-1] == NOTHING else pattern.format(*texts)
        for texts in zip(first, *others, strict=True)
    ]
