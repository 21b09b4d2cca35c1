"""What an analysis gives: sections of plain words, tables and figures, all of which can be stored as JSON."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from analytics.arrays import FloatArray, IntArray
from analytics.attachments import Attachment
from analytics.cohort import Scans
from analytics.inference import Interval, bonferroni

Style = Literal["text", "reason", "scan", "number", "percent", "p", "mean_sd", "interval", "percent_interval"]
Row = dict[str, Any]
SIMULATED = "These faces and annotators are simulated."


@dataclass(frozen=True)
class Column:
    """One column as it is shown. It may show several of a row's values, as in 1.20 (0.95 to 1.45)."""

    label: str
    keys: list[str]
    style: Style = "text"
    digits: int = 2


@dataclass(frozen=True)
class Table:
    """Rows hold values at full precision, None where there is none. A `detail` table starts folded away."""

    key: str
    title: str
    columns: list[Column]
    rows: list[Row]
    note: str = ""
    detail: bool = False

    @property
    def keys(self) -> list[str]:
        return [key for column in self.columns for key in column.keys]


@dataclass(frozen=True)
class Figure:
    key: str
    title: str
    plot: dict[str, Any]
    caption: str = ""


@dataclass(frozen=True)
class Section:
    """`answer` comes first on a page. `alerts` need attention. `used` says what the estimates rest on and left out."""

    answer: str = ""
    tables: list[Table] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    alerts: list[str] = field(default_factory=list)
    used: str = ""
    methods: str = ""
    not_estimable: str = ""
    key: str = ""
    title: str = ""
    attachments: list[Attachment] = field(default_factory=list)

    @property
    def statement(self) -> str:
        return f"Not estimable. {self.not_estimable}" if self.not_estimable else self.answer


@dataclass(frozen=True)
class Result:
    """`frame` holds the cohort's mean shape in the frame that the coordinates were analysed in, by landmark."""

    analysis: str
    title: str
    parameters: dict[str, Any]
    sections: list[Section]
    used: str = ""
    dropped: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    methods: str = ""
    is_simulated: bool = False
    has_estimates: bool = False  # of skeletal points, from photographs
    frame: dict[str, list[float | None]] = field(default_factory=dict)

    @property
    def tables(self) -> dict[str, Table]:
        return {table.key: table for section in self.sections for table in section.tables}

    @property
    def marks(self) -> dict[str, bool]:
        """What each of its files must say of itself."""
        return {"is_simulated": self.is_simulated, "has_estimates": self.has_estimates}

    @property
    def alerts(self) -> list[str]:
        return [alert for section in self.sections for alert in section.alerts]

    @property
    def attachments(self) -> list[Attachment]:
        return [each for section in self.sections for each in section.attachments]

    def attachment(self, name: str, *, with_faces: bool) -> Attachment | None:
        """Return the fullest file of this name that a reader may have."""
        allowed = [each for each in self.attachments if each.name == name and (with_faces or not each.shows_faces)]
        return max(allowed, key=lambda each: each.shows_faces, default=None)

    def export(self) -> dict[str, Any]:
        """Return the words and the numbers, without what serves only to show them."""
        sections = [
            {name: value for name, value in vars(section).items() if name not in ("figures", "methods")}
            | {"tables": [table.key for table in section.tables]}
            | {"attachments": [each.name for each in section.attachments if each.title]}
            for section in self.sections
        ]
        return vars(self) | {"sections": sections, "tables": {key: table.rows for key, table in self.tables.items()}}

    def to_dict(self) -> dict[str, Any]:
        sections = [
            vars(section)
            | {
                "tables": [vars(each) | {"columns": [vars(c) for c in each.columns]} for each in section.tables],
                "figures": [vars(figure) for figure in section.figures],
                "attachments": [each.to_dict() for each in section.attachments],
            }
            for section in self.sections
        ]
        return vars(self) | {"sections": sections}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        sections = []
        for section in data["sections"]:
            tables = [Table(**each | {"columns": [Column(**c) for c in each["columns"]]}) for each in section["tables"]]
            figures = [Figure(**figure) for figure in section["figures"]]
            attachments = [Attachment.from_dict(each) for each in section.get("attachments", ())]
            sections.append(Section(**section | {"tables": tables, "figures": figures, "attachments": attachments}))
        return replace(cls(**data), sections=sections)


Filled = tuple[Column, list[Iterable[Any]]]


def table(key: str, title: str, *columns: Filled, note: str = "", detail: bool = False) -> Table:
    """Build a table from columns made by the functions below."""
    keys = [key for column, _ in columns for key in column.keys]
    values = [plain(each) for _, parts in columns for each in parts]
    rows = [dict(zip(keys, row, strict=True)) for row in zip(*values, strict=True)]
    return Table(key, title, [column for column, _ in columns], rows, note, detail)


def text(key: str, label: str, values: Iterable[Any]) -> Filled:
    return Column(label, [key]), [values]


def reasons(values: Iterable[str]) -> Filled:
    """Why a row is not estimable. The column is shown only where some row has a reason."""
    return Column("Not estimable", ["not_estimable"], "reason"), [values]


def scan_link(scans: Scans, indices: IntArray) -> Filled:
    """Name scans. On a page each leads to its scan, and to the row's `landmark` if it has one."""
    labels, keys = [scans.labels[i] for i in indices], [scans.keys[i] if scans.keys else None for i in indices]
    return Column("Scan", ["scan", "scan_id"], "scan"), [labels, keys]


def count(key: str, label: str, values: Any) -> Filled:
    return Column(label, [key], "number", 0), [np.asarray(values, dtype=int)]


def number(key: str, label: str, values: Any, digits: int = 2) -> Filled:
    return Column(label, [key], "number", digits), [values]


def precise(key: str, label: str, values: Any) -> Filled:
    """Numbers of any magnitude, shown to five digits of the largest."""
    largest = np.nanmax(np.abs(np.asarray(values, dtype=float)), initial=0)
    return number(key, label, values, int(np.clip(4 - np.floor(np.log10(largest or 1)), 0, 12)))


def percent(key: str, label: str, shares: Any) -> Filled:
    return Column(label, [key], "percent", 1), [shares]


def p_value(key: str, label: str, values: Any) -> Filled:
    return Column(label, [key], "p"), [values]


def p_values(values: FloatArray, n_tests: int | None = None) -> tuple[Filled, Filled]:
    """Return the columns of p as it is, and after Bonferroni's correction."""
    return p_value("p", "p", values), p_value("p_corrected", "Corrected p", bonferroni(values, n_tests))


def mean_sd(key: str, label: str, means: Any, sds: Any) -> Filled:
    return Column(label, [key, f"{key}_sd"], "mean_sd"), [means, sds]


def estimate(key: str, label: str, values: Interval, digits: int = 2, style: Style = "interval") -> Filled:
    column = Column(f"{label} (95% CI)", [key, f"{key}_lower", f"{key}_upper"], style, digits)
    return column, [values.estimate, values.lower, values.upper]


def estimates_in(rows: list[Row], key: str) -> Interval:
    """Read back a column that `estimate` made."""
    return Interval(*np.array([[row[key + end] for end in ("", "_lower", "_upper")] for row in rows], dtype=float).T)


def phrase(value: Interval, unit: str, digits: int = 2) -> str:
    """Put one estimate into a sentence: '1.26 mm (95% CI 1.20 to 1.33)'."""
    estimate = f"{value.estimate:z.{digits}f}{' ' * (unit not in ('', '%', '°'))}{unit}"
    if np.isnan(value.lower + value.upper):
        return f"{estimate} (too few subjects for an interval)"
    return f"{estimate} (95% CI {value.lower:z.{digits}f} to {value.upper:z.{digits}f})"


def plain(values: Iterable[Any]) -> list[Any]:
    """Return Python's own types, with None for what JSON cannot hold."""
    items = values.tolist() if isinstance(values, np.ndarray) else [_python(value) for value in values]
    return [None if isinstance(item, float) and not math.isfinite(item) else item for item in items]


def _python(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic | np.ndarray) else value
