"""How a table's values are written for reading."""

from analytics.results import Column, Row, Table

NOTHING = "–"


def shown_columns(table: Table) -> list[Column]:
    return [c for c in table.columns if c.style != "reason" or any(row[c.keys[0]] for row in table.rows)]


def is_numeric(column: Column) -> bool:
    return column.style not in ("text", "reason", "scan")


def cell(column: Column, row: Row) -> str:
    value, *others = (row[key] for key in column.keys)
    if value is None:
        return NOTHING
    if not is_numeric(column):
        return str(value)
    if column.style == "p":
        return "< 0.0001" if value < 0.0001 else f"{value:.4f}"
    factor, sign = (100, "%") if column.style.startswith("percent") else (1, "")
    first, *rest = (NOTHING if each is None else f"{each * factor:z.{column.digits}f}" for each in (value, *others))
    if all(each is None for each in others):
        return first + sign
    return f"{first} ± {rest[0]}" if column.style == "mean_sd" else f"{first}{sign} ({rest[0]} to {rest[1]})"
