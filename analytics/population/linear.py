"""Linear models of many variables at once, tested by flipping the signs of whole subjects.

Shuffling subjects between groups assumes that the groups vary equally, and patients vary more than controls. The
standardised sign-flip score test does not (Hemerik, Goeman & Finos 2020; De Santis et al. 2022). Without covariates it
is the exact test of a mean, or of paired differences.
"""

from dataclasses import dataclass

import numpy as np

from analytics import groups
from analytics.arrays import FloatArray, IntArray
from analytics.errors import NotEstimable
from analytics.inference import TTest

# Numbers that are worked on at a time: enough to keep matrix products fast, and few enough to need no memory.
BATCH = 3_000_000


@dataclass(frozen=True)
class FlipTest:
    """estimate: (n_terms, n_sites, d). p: of all sites together.

    p_corrected: of each site, against the largest statistic of each flip (Westfall & Young 1993).
    r_squared: the share that the terms explain of what the covariates leave. n_subjects: who have each site.
    """

    estimate: FloatArray
    p: float
    p_corrected: FloatArray
    r_squared: float
    n_subjects: IntArray


class Model:
    """terms: (n_rows, n_terms), which are tested together. covariates: (n_rows, n), with the intercept if there is one.

    subject: where subjects have several rows, their codes from 0. Each subject is then its own control.
    blocks: codes from 0 for rows that are not independent, such as a family's. They are flipped together.
    """

    def __init__(
        self, terms: FloatArray, covariates: FloatArray, subject: IntArray | None = None, blocks: IntArray | None = None
    ) -> None:
        self.is_paired = subject is not None
        self.subject = np.arange(len(terms)) if subject is None else subject
        self.blocks = self.subject if blocks is None else blocks
        self._first = groups.codes(self.subject)[1]
        self.n_subjects = len(self._first)
        if (n_blocks := groups.n_distinct(self.blocks)) < min(self.n_subjects, 3):
            raise NotEstimable(f"A test needs 3 unrelated subjects or families; there are {n_blocks}.")
        scale = np.linalg.norm(terms, axis=0)
        covariates = covariates / np.maximum(np.linalg.norm(covariates, axis=0), 1e-300)
        directions, lengths, _ = np.linalg.svd(self._within(covariates), full_matrices=False)
        self._covariates = directions[:, lengths > 1e-8]
        terms = self._within(terms)
        self._terms, triangle = np.linalg.qr(terms - self._covariates @ (self._covariates.T @ terms))
        self._basis = np.column_stack([self._covariates, self._terms])
        if len(terms) - self.is_paired * self.n_subjects <= self._basis.shape[1]:
            raise NotEstimable(f"{self.n_subjects} subjects are too few for so many groups and covariates.")
        if (np.abs(np.diag(triangle)) <= 1e-8 * scale).any():
            raise NotEstimable("What is compared does not vary, or cannot be told apart from the covariates.")
        self._to_terms = np.linalg.inv(triangle)
        self.weights: FloatArray = self._terms @ self._to_terms.T  # of each row in each term's estimate

    @classmethod
    def of_mean(cls, n_subjects: int, blocks: IntArray | None = None) -> "Model":
        return cls(np.ones((n_subjects, 1)), np.zeros((n_subjects, 0)), blocks=blocks)

    @property
    def n_effective(self) -> FloatArray:
        """How many equally weighted, unrelated subjects each term's estimate is worth."""
        shares = groups.membership(self.blocks) @ self.weights**2
        return np.asarray(shares.sum(axis=0) ** 2 / (shares**2).sum(axis=0))

    def coefficients(self, values: FloatArray) -> TTest:
        """Return (n_terms, n_variables) estimates from complete values, with HC3 standard errors."""
        values, members = self._within(values), groups.membership(self.blocks)
        residual = values - self._basis @ (self._basis.T @ values)
        leverage = (members @ (self._basis**2).sum(axis=1))[self.blocks]
        if self.is_paired:
            leverage /= np.bincount(self.subject)[self.subject] - 1
        residual /= np.maximum(1 - leverage, 1e-6)[:, None]
        variance = np.array([((members @ (each[:, None] * residual)) ** 2).sum(axis=0) for each in self.weights.T])
        df = np.maximum(np.minimum(self.n_effective - 1, self.n_subjects - self._basis.shape[1]), 1)[:, None]
        ones = np.ones(variance.shape, dtype=int)
        return TTest(self.weights.T @ values, np.sqrt(variance), df * ones, self.n_subjects * ones)

    def test(self, values: FloatArray, *, n_flips: int, seed: int) -> FlipTest:
        """Test (n_rows, n_sites, d) values. A site may have gaps, and is then fitted on the rows that have it."""
        n_rows, n_sites, n_axes = values.shape
        n_terms, flat = self._terms.shape[1], values.reshape(n_rows, -1)
        residual, estimate = np.empty(flat.shape, flat.dtype), np.empty((n_terms, flat.shape[1]))
        total, step = np.empty(flat.shape[1]), max(BATCH // n_rows, 1)
        counts = np.empty(flat.shape[1], dtype=int)
        for start in range(0, flat.shape[1], step):
            some = slice(start, start + step)
            estimate[:, some], residual[:, some], total[some], counts[some] = self._fit(flat[:, some].astype(float))
        total = total.reshape(n_sites, n_axes).sum(axis=1)

        rng, step = np.random.default_rng(seed), max(BATCH // (n_terms * max(flat.shape)), 1)
        observed = self._explained(np.ones((1, n_rows)), residual, n_axes)[0]
        total_or_1, sums, largest = np.where(total > 0, total, 1), [], []
        for start in range(0, n_flips, step):
            signs = rng.integers(2, size=(min(step, n_flips - start), self.blocks.max() + 1), dtype=np.int8) * 2 - 1
            explained = self._explained(signs[:, self.blocks], residual, n_axes)
            sums.append(explained.sum(axis=1))
            largest.append((explained / total_or_1).max(axis=1))
        return FlipTest(
            estimate.reshape(n_terms, n_sites, n_axes),
            float(p_from(np.concatenate(sums), observed.sum())),
            p_from(np.concatenate(largest), observed / total_or_1),
            float(groups.ratio(observed.sum(), total.sum())),
            counts[::n_axes],
        )

    def _within(self, values: FloatArray) -> FloatArray:
        """A subject with a gap in one row has no difference to give, so the gap spreads to the others."""
        if not self.is_paired:
            return values
        means = (groups.membership(self.subject) @ values) / np.bincount(self.subject)[:, None]
        return np.asarray(values - means[self.subject])

    def _fit(self, values: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray, IntArray]:
        """Return the terms' estimates, what the covariates leave (0 in gaps), its sum of squares, and the subjects."""
        size, values = np.nansum(values**2, axis=0), self._within(values)
        known, n_covariates, n = ~np.isnan(values), self._covariates.shape[1], self._basis.shape[1]
        values[~known] = 0
        full = self._basis.T @ values
        reduced = full[:n_covariates].copy()
        if len(gappy := np.flatnonzero(~known.all(axis=0))):
            products = (self._basis[:, :, None] * self._basis[:, None]).reshape(len(values), -1)
            gram = (known[:, gappy].T @ products).reshape(-1, n, n) + 1e-12 * np.eye(n)
            for fitted in (reduced, full):
                own = gram[:, : len(fitted), : len(fitted)]
                fitted[:, gappy] = np.linalg.solve(own, fitted[:, gappy].T[..., None])[..., 0].T
        values -= self._covariates @ reduced
        values *= known
        total = np.einsum("ij,ij->j", values, values)
        is_real = total > 1e-13 * size  # or else rounding is all that is left
        return self._to_terms @ full[n_covariates:], values * is_real, total * is_real, known[self._first].sum(axis=0)

    def _explained(self, signs: np.ndarray, residual: FloatArray, n_axes: int) -> FloatArray:
        """Return the (n_flips, n_sites) sums of squares that the flipped terms explain."""
        flipped = signs[:, None] * self._terms.T
        if self._covariates.size:
            # A flipped term overlaps the covariates, and only the rest of it can explain anything.
            overlap = flipped @ self._covariates
            left, axes = np.linalg.eigh(np.eye(flipped.shape[1]) - overlap @ overlap.swapaxes(1, 2))
            flipped = (axes * ((left > 1e-6) / np.sqrt(np.maximum(left, 1e-6)))[:, None]).swapaxes(1, 2) @ flipped
        scores = flipped.reshape(-1, len(residual)).astype(residual.dtype, copy=False) @ residual
        return np.asarray((scores**2).reshape(len(signs), flipped.shape[1], -1, n_axes).sum(axis=(1, 3)))


def p_from(null: FloatArray, observed: FloatArray | float) -> FloatArray:
    """Return the share of resampled statistics that are as large, counting the observed one and ties by rounding."""
    n_smaller = np.searchsorted(np.sort(null), observed - 1e-5 * np.abs(observed))
    return np.asarray((len(null) - n_smaller + 1) / (len(null) + 1))
