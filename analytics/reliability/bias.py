"""Find who places a point elsewhere than the others do, and whose habit changes with time.

Every test is on one value per subject. One offender makes those compared with it look biased too, the other way, so
`attribute` takes offenders out one at a time, the largest first, and tests the rest again.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from analytics import groups, inference
from analytics.arrays import BoolArray, FloatArray, IntArray, slices
from analytics.inference import TTest

MIN_SUBJECTS = 5
MIN_DAYS = 7

Test = Callable[[BoolArray, IntArray], TTest]
"""Takes which of (n_groups, n_columns) may serve for comparison, and the columns. Gives a test of that shape."""


@dataclass(frozen=True)
class Ratings:
    """values: (n_rows, n_variables). The rest have an entry per row; annotators are numbered from 0."""

    values: FloatArray
    scan: IntArray
    annotator: IntArray
    subject: IntArray

    def by_cell(self) -> "Ratings":
        """Return each annotator's mean on each scan."""
        cell, first = groups.codes(self.annotator, self.scan)
        return Ratings(groups.means(self.values, cell), self.scan[first], self.annotator[first], self.subject[first])


def annotator_test(cells: Ratings) -> Test:
    """Each annotator's offset from the mean of the others on the same scans."""

    def test(trusted: BoolArray, columns: IntArray) -> TTest:
        offsets = cells.values[:, columns] - others_mean(cells, trusted, columns)
        return _stack([inference.mean_test(own) for own in _by_subject(offsets, cells.annotator, cells.subject)])

    return test


def others_mean(cells: Ratings, trusted: BoolArray, columns: IntArray) -> FloatArray:
    usable = np.where(trusted[cells.annotator], cells.values[:, columns], np.nan)
    total, count = groups.sums_and_counts(usable, cells.scan)
    count = count[cells.scan] - ~np.isnan(usable)
    return (total[cells.scan] - np.nan_to_num(usable, copy=False)) / np.where(count > 0, count, np.nan)


def group_test(offsets: FloatArray, group: IntArray, subject: IntArray) -> Test:
    """Each centre's or device's offset from a common yardstick, less that of the others (Welch's test)."""
    own = _by_subject(offsets, group, subject)
    pooled, owner = np.concatenate(own), np.repeat(np.arange(len(own)), [len(each) for each in own])

    def test(trusted: BoolArray, columns: IntArray) -> TTest:
        rest = np.where(trusted[owner], pooled[:, columns], np.nan)
        return _stack([inference.welch_test(each[:, columns], rest[owner != i]) for i, each in enumerate(own)])

    return test


def drift_test(offsets: Callable[[BoolArray, IntArray], FloatArray], ratings: Ratings, day: FloatArray) -> Test:
    """The change in each annotator's offset from the first day of their work to the last, by a straight line."""

    def test(trusted: BoolArray, columns: IntArray) -> TTest:
        values = offsets(trusted, columns) + 0 * day[:, None]
        days = _by_subject(day[:, None] + 0 * values, ratings.annotator, ratings.subject)
        tests = []
        for when, own in zip(days, _by_subject(values, ratings.annotator, ratings.subject), strict=True):
            span = np.nanmax(when, axis=0, initial=-np.inf) - np.nanmin(when, axis=0, initial=np.inf)
            span[span < MIN_DAYS] = np.nan
            slope = inference.slope_test(when, own, robust=True)
            tests.append(TTest(slope.estimate * span, slope.se * span, slope.df, slope.n))
        return _stack(tests)

    return test


def trusting_all(test: Test, n_groups: int, n_columns: int) -> TTest:
    """Run a test with nobody suspected yet, a few columns at a time to spare memory."""
    chunks = [np.arange(n_columns)[some] for some in slices(n_columns, 12)]
    tests = [vars(test(np.ones((n_groups, len(columns)), dtype=bool), columns)) for columns in chunks]
    return TTest(**{name: np.concatenate([each[name] for each in tests], axis=1) for name in tests[0]})


def attribute(
    test: Test, first: TTest, alarming: Callable[[TTest], BoolArray], astray: FloatArray | float
) -> tuple[TTest, BoolArray]:
    """Return the offsets from those who are not offenders, and who the offenders are.

    first: the test with everyone trusted. astray: of those who tie, whoever has the most is the offender.
    """
    parts = {name: np.array(values) for name, values in vars(first).items()}
    offender = np.zeros(first.estimate.shape, dtype=bool)
    current, columns = first, np.arange(len(offender.T))
    while (suspect := alarming(current) & ~offender[:, columns]).any():
        size = np.where(suspect, np.abs(current.estimate), 0)[:, suspect.any(axis=0)]
        columns = columns[suspect.any(axis=0)]
        # Two who are compared only with each other tie, and rounding must not choose between them.
        is_largest = size >= size.max(axis=0) * (1 - 1e-7)
        offender[np.where(is_largest, np.broadcast_to(astray, offender.shape)[:, columns], -1).argmax(0), columns] = (
            True
        )
        current = test(~offender[:, columns], columns)
        for name, part in parts.items():
            part[:, columns] = np.where(np.isnan(current.se), part[:, columns], getattr(current, name))
    return TTest(**parts), offender


def _by_subject(values: FloatArray, group: IntArray, subject: IntArray) -> list[FloatArray]:
    """Return each group's (n_subjects, n_columns) means."""
    code, first = groups.codes(group, subject)
    return np.split(groups.means(values, code), np.searchsorted(group[first], np.arange(1, group.max() + 1)))


def _stack(tests: list[TTest]) -> TTest:
    n = np.array([test.n for test in tests])
    estimate, se, df = (np.array([getattr(test, part) for test in tests]) for part in ("estimate", "se", "df"))
    return TTest(estimate, np.where(n >= MIN_SUBJECTS, se, np.nan), df, n)
