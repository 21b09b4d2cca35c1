"""The restricted likelihood of a reliability study, at a cost that does not grow with the number of ratings.

Repeats nest in cells (one annotator on one scan), cells in scans and scans in subjects, so that part of the covariance
inverts in closed form, level by level. Units with the same pattern of counts get the same weights, so their cross
products are summed once, beforehand. Centres and annotators are few, and enter through one small dense system.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from analytics import groups
from analytics.arrays import BoolArray, FloatArray, IntArray
from analytics.lazy import sparse

COMPONENTS = ("centre", "annotator", "subject", "scan", "scan_by_annotator", "residual")
CENTRE, ANNOTATOR, SUBJECT, SCAN, CELL, RESIDUAL = range(6)


@dataclass(frozen=True)
class _Level:
    """Each term multiplies the weights of two slots, within units of one pattern."""

    pattern: IntArray
    first: IntArray
    second: IntArray


class Likelihood:
    def __init__(self, values: FloatArray, design: IntArray, *, fixed_annotators: bool = False) -> None:
        """values: (n_ratings, n_variables), no gaps. design: rows of codes for centre, annotator, subject, scan."""
        centre, annotator, subject, scan = design
        cell, first = groups.codes(scan, annotator)
        centre, annotator, subject, scan = (groups.codes(key[first])[0] for key in (centre, annotator, subject, scan))
        n_repeats = np.bincount(cell)
        self.n, n_cells = len(values), len(first)
        self.n_centres, self.n_annotators = int(centre.max()) + 1, int(annotator.max()) + 1
        first_of_scan = groups.codes(scan)[1]
        scan_subject = subject[first_of_scan]
        n_scans, n_subjects = len(scan_subject), int(subject.max()) + 1

        crossed = n_cells > n_scans
        self.present: BoolArray = np.array(
            [1 < self.n_centres < n_subjects, crossed, True, n_scans > n_subjects, crossed and self.n > n_cells, True]
        )
        self.present[ANNOTATOR] &= not fixed_annotators
        self._fixed = np.zeros(1 + self.n_centres + self.n_annotators, dtype=bool)
        self._fixed[0], self._fixed[2 + self.n_centres :] = True, fixed_annotators
        self.n_fixed = int(self._fixed.sum())
        # For each component, the most levels of each finer one that lie within one of its own.
        self._inner = np.diag(np.ones(6))
        for row, outer in enumerate((centre, annotator, subject, scan, np.arange(n_cells))):
            self._inner[row, RESIDUAL] = 1 / np.bincount(outer, n_repeats).max()
            self._inner[row, CELL] = 1 / np.bincount(outer).max()
        self._inner[SUBJECT, SCAN] = 1 / np.bincount(scan_subject).max()
        self._inner[CENTRE, SCAN] = 1 / np.bincount(centre[first_of_scan]).max()
        self._inner[CENTRE, SUBJECT] = 1 / np.bincount(centre[groups.codes(subject)[1]]).max()

        y = groups.membership(cell) @ values / n_repeats[:, None]
        self._ss_within = ((values - y[cell]) ** 2).sum(axis=0)
        self.df_within = self.n - n_cells
        columns = [np.zeros(n_cells, dtype=int), centre, annotator]
        z = sparse.csr_array(sparse.vstack([groups.membership(key) for key in columns]).T)
        self._q = z.shape[1]

        size, size_first = groups.codes(n_repeats)
        self._sizes, self._n_of_size = n_repeats[size_first], np.bincount(size)
        scan_pattern, self._scan_counts = _patterns(scan, size)
        subject_pattern, self._subject_counts = _patterns(scan_subject, scan_pattern)
        self._n_of_scan_pattern, self._n_of_subject_pattern = np.bincount(scan_pattern), np.bincount(subject_pattern)
        slot, slot_first = groups.codes(scan_pattern[scan], size)
        self._slot_pattern, self._slot_size = scan_pattern[scan][slot_first], size[slot_first]

        parts = [
            _cross_products(z, y, np.arange(n_cells), size, size),
            _cross_products(z, y, scan, scan_pattern, size),
            _cross_products(z, y, subject, subject_pattern, slot),
        ]
        self._levels = [part[0] for part in parts]
        zz = sparse.csr_array(sparse.vstack([part[1] for part in parts]))
        self._zz = zz.toarray() if zz.nnz > 0.05 * np.prod(zz.shape) else zz
        self._zy = np.concatenate([part[2] for part in parts], axis=1)
        self._yy = np.concatenate([part[3] for part in parts], axis=1)

    def scales(self, variances: FloatArray) -> FloatArray:
        """Return how far each component can fall below zero before the covariance stops being one, roughly."""
        return variances @ self._inner.T

    def __call__(self, variances: FloatArray, variables: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return log|V| + log|X'V⁻¹X| and r'V⁻¹r, for (len(variables), n_trials, 6) variances."""
        step = max(1, 2_000_000 // (variances.shape[1] * max(self._yy.shape[1], self._q**2)))
        parts = [
            self._evaluate(variances[i : i + step], variables[i : i + step]) for i in range(0, len(variables), step)
        ]
        return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])

    def _evaluate(self, variances: FloatArray, variables: IntArray) -> tuple[FloatArray, FloatArray]:
        centre, annotator, subject, scan, cell, residual = (variances[..., [index]] for index in range(6))
        weight = 1 / (cell + residual / self._sizes)
        scan_weight = weight @ self._scan_counts.T
        scan_shrink = 1 / (1 + scan * scan_weight)
        subject_shrink = 1 / (1 + subject * ((scan_shrink * scan_weight) @ self._subject_counts.T))
        slot_weight = scan_shrink[..., self._slot_pattern] * weight[..., self._slot_size]
        cells, scans, subjects = self._levels
        terms = np.concatenate(
            [
                weight[..., cells.pattern],
                -(scan * scan_shrink)[..., scans.pattern] * weight[..., scans.first] * weight[..., scans.second],
                -(subject * subject_shrink)[..., subjects.pattern]
                * slot_weight[..., subjects.first]
                * slot_weight[..., subjects.second],
            ],
            axis=-1,
        )
        zz = (terms.reshape(-1, terms.shape[-1]) @ self._zz).reshape(*terms.shape[:2], self._q, self._q)
        zy = terms @ self._zy[variables]
        yy = (terms @ self._yy[variables, :, None])[..., 0]
        prior = np.where(self._fixed, 1, np.where(np.arange(self._q) <= self.n_centres, centre, annotator))
        system = zz * prior[..., None, :] + np.diag(~self._fixed)
        log_determinant = (
            self.df_within * np.log(residual[..., 0])
            + np.log(self._sizes / weight) @ self._n_of_size
            - np.log(scan_shrink) @ self._n_of_scan_pattern
            - np.log(subject_shrink) @ self._n_of_subject_pattern
            + np.linalg.slogdet(system)[1]
        )
        explained = (prior * zy * np.linalg.solve(system, zy[..., None])[..., 0]).sum(axis=-1)
        return log_determinant, self._ss_within[variables, None] / residual[..., 0] + yy - explained


def _patterns(unit: IntArray, kind: IntArray) -> tuple[IntArray, FloatArray]:
    """Return each unit's pattern, and how many members of each kind each pattern has."""
    counts = sparse.csr_array((np.ones(len(unit), dtype=np.int64), (unit, kind)))
    fingerprint = counts @ np.random.default_rng(0).integers(2**62, size=counts.shape[1])
    _, first, pattern = np.unique(np.asarray(fingerprint), return_index=True, return_inverse=True)
    return pattern, counts[first].toarray().astype(float)


def _cross_products(
    z: sparse.csr_array, y: FloatArray, unit: IntArray, pattern: IntArray, slot: IntArray
) -> tuple[_Level, sparse.csr_array, FloatArray, FloatArray]:
    """Sum the cells of each unit by slot, and the products of those sums by the unit's pattern and the two slots."""
    entry, first = groups.codes(unit, slot)
    members = groups.membership(entry)
    z, y, unit, slot = sparse.csr_array(members @ z), members @ y, unit[first], slot[first]
    a, b = groups.matches(unit, unit)
    keys = pattern[unit[a]], np.minimum(slot[a], slot[b]), np.maximum(slot[a], slot[b])
    term, term_first = groups.codes(*keys)
    n_terms, q = len(term_first), z.shape[1]
    left = z[a].tocoo()
    spread = sparse.csr_array((left.data, (term[left.row] * q + left.col, b[left.row])), shape=(n_terms * q, len(y)))
    zz = sparse.csr_array((spread @ z).reshape((n_terms, q * q)))
    zy = np.moveaxis((spread @ y).reshape(n_terms, q, -1), -1, 0)
    yy = np.array([np.bincount(term, column[a] * column[b]) for column in np.ascontiguousarray(y.T)], dtype=float)
    return _Level(*(key[term_first] for key in keys)), zz, zy, yy
