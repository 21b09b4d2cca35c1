"""The six classical forms of ICC, between annotators and within each."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from analytics import groups
from analytics import results as r
from analytics.analysis import Analysis, Options, part, without_zoom
from analytics.arrays import IntArray
from analytics.cohort import Cohort, in_words, plural
from analytics.errors import NotEstimable
from analytics.inference import Interval
from analytics.reliability.icc import FORMS, icc

MEAN_SQUARES = ("subjects", "raters", "error", "within")


@dataclass(frozen=True)
class Block:
    """A complete table. rows: (n_subjects, n_columns) positions in the cohort."""

    name: str
    rows: IntArray


def complete_block(cohort: Cohort, rows: IntArray, column: IntArray) -> IntArray:
    """Return the largest complete table that these placements hold, with one scan for each subject.

    column: each placement's annotator or repeat; a scan has at most one placement in each.
    """
    scan, first = groups.codes(cohort.scan[rows])
    grid = np.full((len(first), int(column.max(initial=0)) + 1), -1)
    grid[scan, column] = rows
    subject, filled = cohort.subject[rows][first], grid >= 0
    common = Counter(row.tobytes() for row in filled[filled.sum(axis=1) > 1]).most_common(20)
    candidates = [np.frombuffer(pattern, dtype=bool) for pattern, _ in common]
    if not candidates:
        return grid[:0]
    columns = max(candidates, key=lambda c: (groups.n_distinct(subject[filled[:, c].all(axis=1)]) - 1) * c.sum())
    whole = filled[:, columns].all(axis=1)
    return grid[whole][groups.positions(subject[whole]) == 0][:, columns]


@part("icc_forms", "The six forms of ICC")
@without_zoom
def forms(cohort: Cohort, options: Options) -> r.Section:
    rated = cohort.is_person & ~np.isnan(cohort.ratings).all(axis=1)
    firsts = np.flatnonzero(rated & (cohort.repeat == 0))
    between = complete_block(cohort, firsts, groups.codes(cohort.source[firsts])[0])
    names = [cohort.sources[index].label for index in cohort.source[between[:1].ravel()]]
    blocks = [Block(f"between {in_words(names)}", between)]
    for person in sorted(cohort.sources_of("person"), key=lambda index: cohort.sources[index].label):
        own = np.flatnonzero(rated & (cohort.source == person))
        blocks.append(Block(f"within {cohort.sources[person].label}", complete_block(cohort, own, cohort.repeat[own])))
    blocks = [block for block in blocks if len(block.rows) > 1]
    if not blocks:
        raise NotEstimable("ICC needs 2 subjects who were rated by the same 2 annotators, or twice by one.")

    several = len(cohort.variables) > 1
    lead = blocks[0]
    tables = _tables(cohort, "icc", f"ICC {lead.name}", [lead], detail=several)
    if len(blocks) > 1:
        tables += _tables(cohort, "icc_within", "ICC within each annotator", blocks[1:], detail=True)[:1]
    agreement = [row for row in tables[0].rows if row["form"] == "ICC2" and row["icc"] is not None]
    if not agreement:
        raise NotEstimable(tables[0].rows[0]["not_estimable"])
    values = r.estimates_in(agreement, "icc")
    answer = f"The ICC for absolute agreement {lead.name}, ICC(2,1), is {r.phrase(values[0], '', 3)}."
    if several:
        answer = (
            f"The ICC for absolute agreement {lead.name}, ICC(2,1), has a median of {np.median(values.estimate):.2f} "
            f"over {plural(len(agreement), 'variable')}."
        )
    used = f"The ICC {lead.name} used {cohort.describe(lead.rows.ravel())}."
    if n_left := int(rated.sum()) - lead.rows.size:
        used += (
            f" These forms need a complete table with one scan for each subject, so {n_left:,} more were left out: "
            "repeats, further scans, and subjects that an annotator lacks. Nothing was averaged. The variance "
            "components use them all."
        )
    return r.Section(
        answer=answer,
        tables=tables,
        used=used,
        methods="The six intraclass correlations of Shrout and Fleiss, with F tests and 95% intervals after McGraw and "
        "Wong, were computed on complete tables with one scan for each subject: of the annotators' first placements, "
        "and of each annotator's repeats.",
    )


def _tables(cohort: Cohort, key: str, title: str, blocks: list[Block], detail: bool) -> list[r.Table]:
    """Return the forms and the mean squares. A subject with a gap is dropped for that variable alone."""
    n_variables, n_forms = len(cohort.variables), len(FORMS)
    numbers = np.full((len(blocks), n_variables, n_forms, 7), np.nan)
    squares, sizes = np.full((len(blocks), n_variables, 4), np.nan), np.zeros((len(blocks), n_variables, 2))
    reasons = np.full((len(blocks), n_variables), "", dtype=object)
    for index, block in enumerate(blocks):
        ratings = cohort.ratings[block.rows]
        for rows, columns in groups.columns_by_gaps(ratings.sum(axis=1)):
            sizes[index, columns] = len(rows), ratings.shape[1]
            try:
                found = icc(ratings[:, :, columns][rows])
            except NotEstimable as reason:
                reasons[index, columns] = str(reason)
                continue
            squares[index, columns] = np.transpose([getattr(found, f"ms_{name}") for name in MEAN_SQUARES])
            for position, form in enumerate(found.forms.values()):
                parts = (form.icc.estimate, form.icc.lower, form.icc.upper, form.f, form.df1, form.df2, form.p)
                numbers[index, columns, position] = np.transpose(np.broadcast_arrays(*parts))
    reasons[(squares == 0).all(axis=2)] = "The values do not vary."
    estimate, lower, upper, f, df1, df2, p = numbers.reshape(-1, 7).T
    variables, n_rows = [variable.name for variable in cohort.variables] * len(blocks), len(blocks) * n_variables
    comparison = r.text("comparison", "Comparison", np.repeat([block.name for block in blocks], n_variables * n_forms))
    return [
        r.table(
            key,
            title,
            *([comparison] if key != "icc" else []),
            r.text("variable", "Variable", np.repeat(variables, n_forms)),
            r.text("form", "Form", list(FORMS) * n_rows),
            r.text("model", "Model", list(FORMS.values()) * n_rows),
            r.count("n_subjects", "Subjects", np.repeat(sizes[..., 0], n_forms)),
            r.count("k", "k", np.repeat(sizes[..., 1], n_forms)),
            r.estimate("icc", "ICC", Interval(estimate, lower, upper), 3),
            r.number("f", "F", f),
            r.number("df1", "df1", df1, 0),
            r.number("df2", "df2", df2, 0),
            r.p_value("p", "p", p),
            r.reasons(np.repeat(reasons, n_forms)),
            note="The interval of ICC2 is approximate. With two or three raters whose offsets are large it is too "
            "narrow: then report the one from the variance components.",
            detail=detail,
        ),
        r.table(
            f"{key}_mean_squares",
            "Mean squares",
            r.text("variable", "Variable", variables),
            *(r.number(f"ms_{n}", n.capitalize(), squares[..., i].ravel(), 4) for i, n in enumerate(MEAN_SQUARES)),
            detail=True,
        ),
    ]


ANALYSIS = Analysis("icc", "ICC", "The six intraclass correlations, with F tests and intervals.", (forms,), "ratings")
